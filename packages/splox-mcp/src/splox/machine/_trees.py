"""`trees.json`: where each tree of a home lies, and which data folder each of its packages has."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from pathlib import Path

from agent_plugins import AgentPluginError
from agent_plugins.documents import read_json, write_atomic

from ._errors import SploxError, refuse_newer
from ._locks import file_lock
from ._stamps import read_cached

VERSION = 1
OWN = "own"
ANY = "any"

_NUMBERED = re.compile(r".+\+[0-9a-f]{8}")


@dataclass
class Tree:
    path: str
    """Empty for a tree that is known only by its id, until it is next used."""
    inode: int = 0
    mount: str = "/"
    generations: dict[str, int] = field(default_factory=dict)
    """By name, which of the plugins ever installed under it is there now."""
    data: dict[str, str] = field(default_factory=dict)
    """Folders of `data/`, by `own/NAME` or `GENERATION/NAME`. `any/NAME` is an older one, not claimed yet."""

    @property
    def is_gone(self) -> bool:
        """Whether it was moved or deleted. A tree on a disk that is not mounted is neither."""
        return not os.path.lexists(self.path) and os.path.ismount(self.mount)

    @property
    def packages(self) -> set[str]:
        return {*(f"installed/{name}" for name in self.generations), *(key for key in self.data if is_own(key))}


@dataclass
class Trees:
    trees: dict[str, Tree] = field(default_factory=dict)
    """By the name of the tree's folder in `trees/`."""
    by_name: list[str] = field(default_factory=list)
    """The data folders from before this file, which all trees shared."""

    def holders(self, folder: str) -> list[str]:
        return [key for tree in self.trees.values() for key, held in tree.data.items() if held == folder]

    def at(self, path: Path) -> str | None:
        return next((key for key, tree in self.trees.items() if tree.path == str(path)), None)

    def unused_id(self, path: Path) -> str:
        parts = [str(path)]
        while (key := short_digest(parts)) in self.trees and self.trees[key].path:
            parts.append("again")  # the tree that lay here has moved, and kept its id
        return key


def is_own(key: str) -> bool:
    return key.startswith(f"{OWN}/")


def short_digest(parts: list[str]) -> str:
    return hashlib.sha256(json.dumps(parts, separators=(",", ":")).encode()).hexdigest()[-24:]


def tree_id(home: Path, path: Path, packages: Callable[[], Collection[str]]) -> str:
    """Return the id of the tree at `path`. A new tree takes over that of a vanished one with the same `packages`."""
    try:
        known = read_trees(home)
    except AgentPluginError as error:
        if isinstance(error.__cause__, PermissionError):  # in a sandbox, from which the tree's state is hidden too
            return Trees().unused_id(path)
        raise
    if key := known.at(path):
        return key
    if not _moved_from(known, path, packages):
        return known.unused_id(path)
    with editing_trees(home) as draft:
        return enter(draft, path, draft.at(path) or _moved_from(draft, path, packages))


def remember(home: Path, path: Path, key: str) -> None:
    tree = read_trees(home).trees.get(key)
    if not (tree and tree.inode):
        with editing_trees(home) as draft:
            enter(draft, path, key)


def _moved_from(known: Trees, path: Path, packages: Callable[[], Collection[str]]) -> str | None:
    gone = {key: tree for key, tree in known.trees.items() if tree.path and tree.is_gone}
    if not gone or not path.is_dir():
        return None
    here, inode, likeness = packages(), path.stat().st_ino, {}
    for key, tree in gone.items():
        shared = len(tree.packages.intersection(here))
        if shared and (tree.inode == inode or 2 * shared > len(tree.packages)):
            likeness[key] = tree.inode == inode, shared
    return max(reversed(likeness), key=likeness.__getitem__, default=None)


def enter(draft: Trees, path: Path, key: str | None = None) -> str:
    """Record that a tree lies at `path`, and return its id."""
    key = key or draft.at(path) or draft.unused_id(path)
    tree = draft.trees.setdefault(key, Tree(str(path)))
    tree.path, tree.inode = str(path), path.stat().st_ino if path.is_dir() else 0
    tree.mount = str(next((each for each in path.parents if os.path.ismount(each)), path.anchor))
    return key


def read_trees(home: Path) -> Trees:
    """Return the cached content of `trees.json`. Do not modify it."""
    path = home / "trees.json"
    return read_cached(path, _parse) if os.path.exists(path) else _before_this_file(home)  # noqa: PTH110 (never raises)


@contextmanager
def editing_trees(home: Path) -> Iterator[Trees]:
    """Yield a copy to change, and store it unless the block raises."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    (home / "locks").mkdir(exist_ok=True)
    with file_lock(home / "locks" / "trees"):
        draft = deepcopy(read_trees(home))
        if not (home / "trees.json").exists():
            _divide_shared(home / "data", draft)
        for key, tree in list(draft.trees.items()):
            if not tree.data and tree.is_gone and not (home / "trees" / key).exists():
                del draft.trees[key]
        yield draft
        write_atomic(
            home / "trees.json", json.dumps({"version": VERSION, **asdict(draft)}, indent=2) + "\n", mode=0o600
        )


def _parse(path: Path) -> Trees:
    document = read_json(path)
    refuse_newer(document, VERSION)
    match document.data:
        case {"version": 1, "trees": dict(trees), "by_name": list(by_name)}:
            with suppress(TypeError):
                known = Trees({key: Tree(**tree) for key, tree in trees.items()}, by_name)
                if all(map(_is_sound, known.trees.values())):
                    return known
    raise document.error((), "this is not a list of trees and their data folders", "Restore it from a backup.")


def _is_sound(tree: Tree) -> bool:
    return (
        tuple(map(type, vars(tree).values())) == (str, int, str, dict, dict)
        and all(type(generation) is int for generation in tree.generations.values())
        and all(re.fullmatch(r"[^./\\\0][^/\\\0]*", folder) for folder in tree.data.values())
    )


def _before_this_file(home: Path) -> Trees:
    """Find the trees of a home that has no `trees.json` yet, from their consent and tool lists."""
    known = Trees()
    for state in sorted(home.glob("trees/*/")):
        tree = Tree("", mount="", generations={folder.name: 0 for folder in state.glob("tools/[!_]*/")})
        with suppress(AgentPluginError):
            match read_json(state / "consent.json").data:
                case {"tree": str(path), "plugins": dict(plugins)}:
                    tree.path, tree.mount = path, Path(path).anchor
                    tree.generations |= dict.fromkeys(plugins, 0)
        known.trees[state.name] = tree
    return known


def _divide_shared(data: Path, draft: Trees) -> None:
    """Give each tree that used a shared data folder all of it: the first keeps the folder, the others get a copy."""
    folders = [path.name for path in data.glob("[!.]*/") if not _NUMBERED.fullmatch(path.name)]
    draft.by_name = sorted(folders)
    for key, tree in sorted(draft.trees.items(), key=lambda item: not os.path.lexists(item[1].path)):
        for name in sorted(tree.generations.keys() & folders):
            if folder := numbered(name, key) if draft.holders(name) else "":
                copy_folder(data / name, data / folder)
            tree.data[f"{ANY}/{name}"] = folder or name


def numbered(name: str, *owner: str) -> str:
    """Return the name of a data folder for a package whose plain name is taken."""
    return f"{name}+{short_digest(list(owner))[:8]}"


def copy_folder(source: Path, target: Path) -> None:
    """Replace `target` with a copy. No package uses it until `trees.json` says so, so a crash loses nothing."""
    import shutil

    def special(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if (path := Path(folder, name)).is_socket() or path.is_fifo()]

    shutil.rmtree(target, ignore_errors=True)
    try:
        shutil.copytree(source, target, symlinks=True, ignore=special)
    except shutil.Error as error:
        shutil.rmtree(target, ignore_errors=True)
        raise SploxError(
            f"Several trees use {source}, and it cannot be copied for each: {error.args[0][0][2]}"
        ) from None
