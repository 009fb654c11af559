"""Find the plugins in a folder: by marketplace, by manifest or, failing both, by what they hold."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ..._errors import AgentPluginError
from ...documents import DocumentError
from .._files.names import FIXTURES, inside, is_internal
from .._report import Failure, Note, RemotePlugin
from .dialects import COMPONENT_KEYS, Declaration, Dialect, as_list, read_object
from .folders import Folder, Folders
from .marketplace import locate


@dataclass
class Candidate:
    """A plugin to convert. Links in it may lead anywhere within `boundary`."""

    root: Path
    boundary: Path
    manifests: list[tuple[str, Dialect]] = field(default_factory=list)
    entries: list[Declaration] = field(default_factory=list)
    is_subset: bool = False  # its entry picks some components of a folder that other entries may share
    is_one_skill: bool = False  # a subset without the folder's commands, agents, servers and hooks
    skip: frozenset[Path] = frozenset()  # what lies in `root` but is not to be looked at
    nested: list[str] = field(default_factory=list)  # folders that are converted as plugins of their own


@dataclass
class Found:
    top: Folder
    candidates: list[Candidate] = field(default_factory=list)
    remote: list[RemotePlugin] = field(default_factory=list)
    failed: list[Failure] = field(default_factory=list)
    left_behind: list[Note] = field(default_factory=list)


def find_candidates(source: Path, skip: Collection[Path]) -> Found:
    """Find every plugin at or below `source`, a resolved path, leaving out the folders in `skip`."""
    search = _Search(source, skip)
    search.visit(search.top, None)
    search.gather_unlisted()
    roots = dict.fromkeys(candidate.root for candidate in search.found.candidates)
    nested: dict[Path, list[str]] = defaultdict(list)
    for root in roots:
        for parent in filter(roots.__contains__, root.parents):
            nested[parent].append(root.relative_to(parent).as_posix())
    for candidate in search.found.candidates:
        candidate.skip = candidate.skip.union(skip)
        candidate.nested = nested[candidate.root]
    return search.found


class _Search:
    def __init__(self, source: Path, skip: Collection[Path]) -> None:
        self.source = source
        self._listed: set[Path] = set()  # the roots that marketplaces name
        self._shared: set[Path] = set()  # those of them that are no plugin as a whole
        self._picked: set[Path] = set()  # what entries take from shared roots
        self._unlisted: dict[Path, list[Path]] = defaultdict(list)  # by marketplace, the skills in none of its plugins
        self._folders = Folders(source, skip)
        self.top = self._folders[source]
        self.found = Found(self.top)

    def visit(self, folder: Folder, marketplace: Path | None) -> None:
        """Search a folder. Below a `marketplace`, it is a plugin only if it is listed or has a manifest."""
        if folder.marketplaces:
            marketplace = folder.path
            self._read_marketplaces(folder)
        if folder.path in self._listed:
            if folder.path in self._shared:
                self._visit_unlisted(folder, marketplace or folder.path)
        elif folder.manifests and not self._is_foreign(folder):
            self.found.candidates.append(Candidate(folder.path, marketplace or folder.path, folder.manifests))
            if folder.marketplaces:
                for child in folder.children:
                    if child.manifests or child.holds_plugins:
                        self.visit(child, marketplace)
        elif marketplace:
            self._visit_unlisted(folder, marketplace)
        elif self._is_collection(folder):
            self._visit_collection(folder)
        elif folder.components or any(
            below.is_skill or (below.links and folder is self.top) for below in folder.walk()
        ):
            self.found.candidates.append(Candidate(folder.path, folder.path))

    def gather_unlisted(self) -> None:
        """Make one more plugin of the skills that a marketplace does not list, unless a plugin has them."""
        wholes = {candidate.root for candidate in self.found.candidates if not candidate.is_subset}
        for marketplace, skills in self._unlisted.items():
            if marketplace not in wholes:
                self._add_loose(marketplace, skills)

    def _add_loose(self, root: Path, skills: list[Path]) -> None:
        """Add a plugin that holds only these skills below `root`."""
        ways = {folder for skill in skills for folder in skill.parents if folder.is_relative_to(root)}
        beside = {folder / name for folder in ways for name in self._folders[folder].names}
        self.found.candidates.append(Candidate(root, root, skip=frozenset(beside.difference(ways, skills))))

    def _is_foreign(self, folder: Folder) -> bool:
        """Whether a `plugin.json` is another program's: below the top, it needs a name and no `id`."""
        if folder is self.top or [place for place, _ in folder.manifests] != ["plugin.json"]:
            return False
        try:
            data = read_object(folder.path / "plugin.json", folder.path)
        except DocumentError:
            return False
        return not (folder.components or "agent-plugins.org" in str(data.get("$schema"))) and (
            "name" not in data or "id" in data
        )

    def _is_collection(self, folder: Folder) -> bool:
        if folder.holds_plugins or (folder is self.top and any(child.manifests for child in folder.children)):
            return True
        plain = [child for child in folder.children if not (child.is_skill or child.path.name.startswith("."))]
        return not (folder.is_skill or folder.components) and sum(bool(child.components) for child in plain) > 1

    def _visit_collection(self, folder: Folder) -> None:
        loose = []
        self._note_components(folder, "not converted: it lies beside the plugins, not in one")
        for child in folder.children:
            if child.manifests or child.marketplaces or child.holds_plugins:
                self.visit(child, None)
            elif child.path.name in FIXTURES or child.path.name.startswith("."):
                self._pass_over(child, "not converted: it lies among test fixtures or a project's own settings")
            elif child.is_skill:
                loose.append(child.path)
            else:
                self.visit(child, None)
        if loose:
            self._add_loose(folder.path, loose)
        for link in folder.links:
            if not link.is_file():
                self._note(link, "refused: this symlink is not followed in the search for plugins. Convert its target.")

    def _visit_unlisted(self, folder: Folder, marketplace: Path) -> None:
        reason = "not converted: it is in no plugin of the marketplace"
        if folder.is_skill:
            place = folder.path.relative_to(marketplace).as_posix()
            if not (is_internal(place) or self._is_picked(folder.path)):
                self._unlisted[marketplace].append(folder.path)
                return
            self._note(folder.path, reason)
        self._note_components(folder, reason)
        for child in folder.children:
            if child.path.name in FIXTURES and not child.manifests:
                self._pass_over(child, reason)
            else:
                self.visit(child, marketplace)

    def _note_components(self, folder: Folder, reason: str) -> None:
        for name in folder.components:
            if name != "skills":  # those are found one by one
                self._note(folder.path / name, reason)

    def _pass_over(self, folder: Folder, reason: str) -> None:
        if folder.path in self._listed:
            return
        if folder.is_skill or folder.manifests:
            self._note(folder.path, reason)
        for child in folder.children:
            self._pass_over(child, reason)

    def _read_marketplaces(self, folder: Folder) -> None:
        listed: dict[Path, list[Declaration]] = defaultdict(list)
        for place, dialect in folder.marketplaces:
            for root, entry in self._entries_of(folder.path, place, dialect):
                listed[root].append(entry)
        for root, declarations in listed.items():
            if root not in self._listed:
                self._listed.add(root)
                self._add_listed(self._folders[root], folder.path, declarations)

    def _entries_of(self, root: Path, place: str, dialect: Dialect) -> Iterator[tuple[Path, Declaration]]:
        file = self._relative(root / place)
        try:
            marketplace = read_object(root / place, root)
            if not isinstance(marketplace.get("plugins"), list):
                raise DocumentError(root / place, 1, 'the marketplace has no list "plugins"', "Add one.")
        except DocumentError as error:
            self.found.failed.append(Failure(file, file, str(error)))
            return
        for number, entry in enumerate(marketplace["plugins"], 1):
            entry = entry if isinstance(entry, dict) else {"source": entry}
            try:
                where = locate(entry, marketplace, root)
            except AgentPluginError as error:
                self.found.failed.append(Failure(str(entry.get("name", f"entry {number}")), file, f"{file}: {error}"))
                continue
            if isinstance(where, Path):
                seen_from_plugin = Path(os.path.relpath(root / place, where)).as_posix()
                yield where, Declaration(seen_from_plugin, dialect, entry, is_entry=True)
            else:
                self.found.remote.append(where)

    def _add_listed(self, folder: Folder, marketplace: Path, declarations: list[Declaration]) -> None:
        """Add the entries for one folder as one plugin, unless they pick different components from it."""
        by_name: dict[str, list[Declaration]] = defaultdict(list)
        for entry in declarations:
            by_name[str(entry.data.get("name"))].append(entry)
        may_be_shared = folder.path == marketplace or len(by_name) > 1
        whole: list[Declaration] = []
        for same in by_name.values():
            if may_be_shared and any(entry.data.get(key) for entry in same for key in COMPONENT_KEYS):
                self.found.candidates.append(
                    Candidate(folder.path, marketplace, folder.manifests, same, is_subset=True)
                )
                self._picked.update(folder.path / path for path in _picked_paths(same))
            else:
                whole += same
        if whole:
            self.found.candidates.append(Candidate(folder.path, marketplace, folder.manifests, whole))
        else:
            self._shared.add(folder.path)

    def _note(self, path: Path, message: str) -> None:
        if not self._is_picked(path):
            self.found.left_behind.append(Note(self._relative(path), message))

    def _is_picked(self, path: Path) -> bool:
        is_within = not self._picked.isdisjoint([path, *path.parents])
        return is_within or any(picked.parent == path for picked in self._picked)

    def _relative(self, path: Path) -> str:
        return path.relative_to(self.source).as_posix()


def _picked_paths(entries: list[Declaration]) -> Iterator[str]:
    yield from (".mcp.json", "mcp.json", "hooks")
    for key in COMPONENT_KEYS:
        written = [path for entry in entries for path in as_list(entry.data.get(key)) if isinstance(path, str)]
        yield from [path for path in map(inside, written) if path is not None] or [key]
