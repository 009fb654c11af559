"""The build plan: which files of a project ship as its plugin."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from .._errors import AgentPluginError
from .._paths import is_junk
from .ignore import PERSONAL_FILES, Ignores, NoIgnores, Reason
from .settings import Settings, find_project, read_settings
from .walk import Walk

STAGED = ".agent-plugin"
"""The folder of an sdist that holds the plugin, whose root may have lain outside the project."""

_MAX_PATHS_NAMED = 10


@dataclass(frozen=True, slots=True)
class FileMapping:
    """A file on disk, and its path inside the shipped plugin."""

    source: Path
    target: PurePosixPath


@dataclass(frozen=True, slots=True)
class BuildPlan:
    """The files that a project ships as its plugin, ordered by target."""

    project: Path
    root: Path
    files: tuple[FileMapping, ...]


@dataclass(frozen=True, slots=True)
class Selection:
    """A project's `plan`, with the reasons for what it leaves out."""

    plan: BuildPlan
    _left_out: Mapping[str, Reason] = field(default_factory=dict, repr=False)

    def warnings(self) -> Iterator[str]:
        """Yield a warning for each omission that may surprise the author."""
        # Caches and the paths in `exclude` are left out on purpose.
        surprises = [
            f"{reason.explain(path)}."
            for path, reason in self._left_out.items()
            if reason.kind == "git" or (reason.kind == "junk" and re.search(r"(^|/)(\.env[^/]*|node_modules)$", path))
        ]
        yield from surprises[:_MAX_PATHS_NAMED]
        if (more := len(surprises) - _MAX_PATHS_NAMED) > 0:
            yield f"{more:,} more paths are left out. `agent-plugins plan` lists what ships."
        staged = self.plan.project / STAGED
        if self.plan.root == staged and not (self.plan.project / "PKG-INFO").is_file():
            yield f"the configured root has no plugin.json, so the copy in {staged} ships."
        elif self.plan.root != staged and (staged / "plugin.json").is_file():
            yield f"{staged} is left over from an sdist and is not used. Remove it."

    def withholds(self, path: str) -> bool:
        """Whether this file of the project must stay out of an sdist, though another backend packed it.

        Outside `skills/` that holds only for junk, transcripts and personal settings: any other file that the plugin
        leaves out may be needed to build the package.
        """
        file, root = self.plan.project / path, self.plan.root
        if file == root or not file.is_relative_to(root):
            return False
        target = PurePosixPath(file.relative_to(root))
        top = target.parts[0]
        reasons = filter(None, (self._left_out.get(str(step)) for step in (target, *target.parents)))
        is_private = "/evals/results/" in f"/{target}/" or any(map(target.match, PERSONAL_FILES))
        return is_junk(top) or is_private or any(reason.kind == "junk" or top == "skills" for reason in reasons)


def build_plan(project: str | os.PathLike[str] = ".") -> BuildPlan:
    """Select the files that `[tool.agent-plugins]` in the project's pyproject.toml asks for, without reading them.

    Raises:
        AgentPluginError: The table is missing or wrong, or a selected file cannot ship.
    """
    return select(project).plan


def select(project: str | os.PathLike[str] = ".") -> Selection:
    """Build the plan as `build_plan` does, and keep the reason for each requested path that is left out."""
    with _readable():
        folder = Path(os.path.realpath(project))
        settings = read_settings(folder)
        is_sdist = _is_sdist(folder, settings)
        walk = Walk(folder / STAGED, ["**"], NoIgnores()) if is_sdist else _walk_sources(folder, settings)
    files = tuple(FileMapping(walk.sources[target], PurePosixPath(target)) for target in sorted(walk.sources))
    return Selection(BuildPlan(folder, walk.root, files), walk.left_out)


def shipped_files(root: Path) -> frozenset[str]:
    """List the files of the plugin in `root` that would ship: its project's plan, or else all not ignored."""
    with _readable():
        root = Path(os.path.realpath(root))
        if project := find_project(root):
            return frozenset(_walk_sources(project, read_settings(project)).sources)
        return frozenset(Walk(root, ["**"], Ignores.of_root(root, root, ())).sources)


def _is_sdist(project: Path, settings: Settings) -> bool:
    """Whether to ship the staged copy. One that was left behind in a checkout must not replace the sources."""
    if not (project / STAGED / "plugin.json").is_file() or (project / STAGED).is_symlink():
        return False
    return (project / "PKG-INFO").is_file() or not (settings.root / "plugin.json").is_file()


def _walk_sources(project: Path, settings: Settings) -> Walk:
    root = settings.root
    if not root.is_dir():
        raise AgentPluginError(f"{settings.file}: the plugin root {root} is not a folder. Correct root, or create it.")
    if (root / "skills").is_file():
        raise AgentPluginError(f"{root / 'skills'}: must be a folder, with one folder in it for each skill.")
    if (root / "mcp.json").is_dir():
        raise AgentPluginError(f"{root / 'mcp.json'}: must be a file, not a folder.")

    # In gitignore syntax, "from the root" is spelled `/docs`; people also type `./docs`.
    exclude = [re.sub(r"^(!?)\./", r"\1/", pattern) for pattern in settings.exclude]
    walk = Walk(root, ["plugin.json", "mcp.json", "skills", *settings.include], Ignores.of_root(root, project, exclude))

    if "plugin.json" not in walk.sources:
        cause = _blocked(walk, "plugin.json") or f"{root} has no file named plugin.json. Create it, or correct root"
        raise AgentPluginError(f"{settings.file}: the plugin needs its manifest, but {cause}.")
    for pattern in settings.include:
        if pattern not in walk.matched:
            cause = _blocked(walk, pattern) or f"it matches no file in {root}. Correct or remove it"
            raise AgentPluginError(f"{settings.file}: include pattern {pattern!r} ships nothing: {cause}.")
    return walk


def _blocked(walk: Walk, pattern: str) -> str | None:
    path = walk.blocked.get(pattern)
    return walk.left_out[path].explain(path) if path else None


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AgentPluginError(f"{error.filename}: cannot be read: {error.strerror}.") from None
