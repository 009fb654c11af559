"""Convert everything in a folder or an archive, one plugin at a time."""

import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from .._errors import AgentPluginError
from .._plan.plan import STAGED
from .._read.loader import LoadedPlugin, load
from ..documents import did_you_mean, first_few, printable
from ._draft.draft import Draft
from ._draft.variables import UserValues
from ._files.archive import unpack
from ._files.names import slug, unused
from ._files.tree import Tree, scan, write
from ._find.dialects import NATIVE, is_manifest_folder, is_staged
from ._find.one_skill import as_candidate, skills_named, skills_of
from ._find.search import Found, find_candidates
from ._parts.agents import AGENTS
from ._plugin import Identity, draft_plugin, identify
from ._report import ConvertedPlugin, Failure, Note, Report


def convert(
    src: str | os.PathLike[str],
    dest: str | os.PathLike[str],
    *,
    only: str | None = None,
    default_name: str | None = None,
    force: bool = False,
    variables: Mapping[str, str] | None = None,
    keep_personal: bool = False,
) -> Report:
    """Write each plugin in `src` to `dest/<name>/`, in the Agent Plugins format.

    Args:
        src: A folder, or a zip or tar archive.
        only: The one plugin to convert, or else one skill, by its name or path. A remote plugin is only reported.
        default_name: The plugin's name for skills without a manifest. The default is the name of `src`.
        force: Replace a folder in `dest` that has other content.
        variables: Values to write into servers' entries in place of `${NAME}`.
        keep_personal: Keep Claude Code's personal files in a valid plugin, for a signature or a lock that covers them.

    Returns:
        The outcome for each plugin. One that cannot be written is in `failed`, and does not stop the others.

    Raises:
        AgentPluginError: `src` cannot be read, holds no plugin, or holds none named `only`.
    """
    src, dest = Path(src), Path(dest)
    try:
        if not src.exists():
            raise AgentPluginError(printable(f"{src} does not exist. Give a folder, or a zip or tar archive."))
        if dest.exists() and not dest.is_dir():
            raise AgentPluginError(printable(f"{dest} is not a folder. Give a folder to write the plugins into."))
        source, dest = src.resolve(), dest.resolve()
        if source == dest:
            raise AgentPluginError(printable(f"{src} is both source and destination. Write to another folder."))
        if is_manifest_folder(source) or source.name in ("plugin.json", "marketplace.json", "SKILL.md"):
            raise AgentPluginError(
                printable(f"{src} is only a part of a plugin. Give the folder at the plugin's root.")
            )
        with ExitStack() as stack:
            if not source.is_dir():
                scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="agent-plugins-"))
                source = unpack(src, Path(scratch, re.sub(r"(?<=[^.])(\.tar)?\.\w+$", "", src.name)))
            if is_staged(source / STAGED) and not (source / "plugin.json").exists():
                source /= STAGED
            given = UserValues(variables or {})
            return _Run(src, source, dest, default_name or source.name, force, given, keep_personal).convert(only)
    except OSError as error:
        raise AgentPluginError(printable(_explain(error))) from error


@dataclass
class _Run:
    _src: Path  # as the user gave it
    _source: Path
    _dest: Path
    _default_name: str
    _force: bool
    _given: UserValues
    _keep_personal: bool

    def __post_init__(self) -> None:
        self._scan = lru_cache(maxsize=1)(scan)  # the entries that share a folder come one after another
        self._failed: list[Failure] = []

    def convert(self, only: str | None) -> Report:
        found = find_candidates(self._source, {self._dest})
        self._failed += [replace(failure, message=self._as_given(failure.message)) for failure in found.failed]
        plugins = _unique_names(self._identify(found))
        if not (plugins or found.remote or self._failed):
            reasons = "".join(f"; {note}" for note in found.left_behind[:3])
            message = f"{self._src} holds no plugin: found no manifest, marketplace entry or SKILL.md{reasons}"
            raise AgentPluginError(printable(message))
        if only is not None:
            plugins = self._pick(only, plugins, found)
        written = []
        for name, identity in plugins.items():
            try:
                written.append(self._convert_one(identity, name))
            except (AgentPluginError, OSError) as error:
                self._fail(name, identity.candidate.root, error)
        written.sort(key=lambda plugin: plugin.name)
        found.left_behind += [Note(".", f"no server uses the variable {name}") for name in sorted(self._given.unused)]
        return Report(
            tuple(written), tuple(self._failed), tuple(dict.fromkeys(found.remote)), _unique_notes(found.left_behind)
        )

    def _identify(self, found: Found) -> list[Identity]:
        identities = []
        for candidate in found.candidates:
            folder_name = self._default_name if candidate.root == self._source else candidate.root.name
            try:
                identities.append(identify(candidate, folder_name))
            except AgentPluginError as error:
                name = candidate.entries[0].data.get("name") if candidate.entries else None
                self._fail(str(name or folder_name), candidate.root, error)
        return identities

    def _pick(self, only: str, plugins: dict[str, Identity], found: Found) -> dict[str, Identity]:
        """Narrow everything down to `only`, which is a folder's name in the destination or any name of a plugin."""
        known = [*plugins, *(remote.name for remote in found.remote), *(failure.name for failure in self._failed)]
        unreadable = [failure for failure in self._failed if failure.name.endswith("marketplace.json")]
        listed = [
            name
            for name, identity in plugins.items()
            if any(entry.data.get("name") == only for entry in identity.candidate.entries)
        ]
        aliased = [name for name, identity in plugins.items() if only in identity.names]
        names = listed or [name for name in (only, slug(only, dots=True)) if name in plugins] or aliased
        self._failed = [] if names else [failure for failure in self._failed if failure.name == only]
        found.remote = [] if names else [remote for remote in found.remote if remote.name == only][:1]
        found.left_behind = []
        if names or self._failed or found.remote:
            return {name: plugins[name] for name in names[:1]}
        if unreadable:  # it may list a plugin of this name
            raise AgentPluginError(printable(f"{self._src} has no plugin named {only!r}. {unreadable[0].message}"))
        return self._pick_skill(only, found, known)

    def _pick_skill(self, only: str, found: Found, plugins: list[str]) -> dict[str, Identity]:
        skills = skills_of(found)
        match skills_named(only, skills):
            case [skill]:
                identity = identify(as_candidate(skill, found, {self._dest}), self._default_name)
                return {identity.name: identity}
            case []:
                known = list(dict.fromkeys([*sorted(plugins), *sorted(skill.names[0] for skill in skills)]))
                hint = did_you_mean(only, known).strip() or f"It has: {first_few(known)}."
                message = f"has no plugin or skill named {only!r}. {hint}"
            case several:
                places = first_few([skill.place for skill in several])
                message = f"has {len(several)} skills named {only!r}. Give --only the path of one: {places}."
        raise AgentPluginError(printable(f"{self._src} {message}"))

    def _convert_one(self, identity: Identity, name: str) -> ConvertedPlugin:
        candidate, target = identity.candidate, self._dest / name
        if candidate.root.is_relative_to(target):
            raise AgentPluginError(f"writing to {target} would replace the source. Write to another folder.")
        source = self._scan(candidate.root, candidate.boundary, candidate.skip)
        draft = draft_plugin(identity, name, source, self._given, keep_personal=self._keep_personal)
        plugin = write(Tree(draft.files, _empty_folders(draft)), target, check=_load_valid, force=self._force)
        agents = sorted(path.stem for path in (target / AGENTS).glob("*.yaml"))
        return ConvertedPlugin(
            name=name,
            path=target,
            source=self._relative(candidate.root),
            dialects=tuple(dialect.name for dialect in identity.dialects),
            skills=tuple(plugin.skills),
            servers=tuple(plugin.servers),
            agents=tuple(agents),
            repairs=_unique_notes(draft.repairs),
            left_behind=_unique_notes(draft.left_behind),
        )

    def _fail(self, name: str, root: Path, error: Exception) -> None:
        message = _explain(error) if isinstance(error, OSError) else str(error)
        self._failed.append(Failure(name, self._relative(root), self._as_given(message)))

    def _as_given(self, message: str) -> str:
        """Rewrite paths in a message to start at `src`, not in the folder that an archive was unpacked to."""
        return message.replace(str(self._source), str(self._src))

    def _relative(self, path: Path) -> str:
        return path.relative_to(self._source).as_posix()


def _unique_names(identities: list[Identity]) -> dict[str, Identity]:
    """Name each plugin. In a clash, one in the standard format wins, then a listed one. Others get a suffix."""
    ranked = sorted(identities, key=lambda identity: (NATIVE not in identity.dialects, not identity.candidate.entries))
    first = {identity.name: identity for identity in reversed(ranked)}
    taken = set(first)
    plugins = {}
    for identity in identities:
        name = (
            identity.name
            if first[identity.name] is identity
            else unused(identity.name, taken, identity.dialects[0].name)
        )
        taken.add(name)
        plugins[name] = identity
    return plugins


def _empty_folders(draft: Draft) -> list[str]:
    """List the empty folders to keep, since a server may need one as its `cwd`. A subset keeps none."""
    return [] if draft.is_subset else [draft.new_place(folder.rstrip("/")) for folder in draft.source.empty_folders]


def _load_valid(stage: Path) -> LoadedPlugin:
    plugin = load(stage)
    for finding in plugin.findings:
        if finding.severity == "error":
            problem = str(finding).replace(f"{stage}{os.sep}", "")
            raise AgentPluginError(f"the result would not be valid: {problem}")
    return plugin


def _unique_notes(notes: Iterable[Note]) -> tuple[Note, ...]:
    return tuple(sorted(dict.fromkeys(notes), key=lambda note: note.path))


def _explain(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}" if error.filename else str(error)
