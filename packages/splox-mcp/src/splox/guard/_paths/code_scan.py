"""Find the files that make other programs run code in some folders."""

import os
import re
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from splox.machine import Machine
from splox.machine._stamps import SETTLED_NS

from ..sandbox._paths import trace
from ..sandbox._supervisor.code_files import (
    GIT_CONFIGS,
    IN_HOME,
    LAST_NAMES,
    OF_CLIENTS,
    SKIPPED,
    CodeFiles,
    is_git_folder,
)
from .places import hidden_places, in_home, real, sealed_places, tree_code, within

MAX_BYTES = 8 * 2**20

# `core.hooksPath` and `include.path`. In any section and anywhere in a line, as a path too many only protects more.
_NAMED_PATH = re.compile(r'(?:^|\])[ \t]*(hooks)?path[ \t]*=((?:"[^"\n]*"|[^"#;\n])*)', re.IGNORECASE | re.MULTILINE)
# A folder's stamp, the folders to enter, and the entries that the table must judge, each with its file type.
_Listing = tuple[object, tuple[str, ...], tuple[tuple[str, int], ...]]


class Version(NamedTuple):
    mode: int
    content: bytes | None
    """A file's bytes or a link's target. None for a file that is too large to hold, or cannot be read."""
    stamp: str = ""
    """What tells two versions without content apart."""


def version(path: str | Path) -> Version | None:
    """What is at `path`, unless that is nothing or a folder."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    if stat.S_ISDIR(status.st_mode):
        return None
    with suppress(OSError):
        if stat.S_ISLNK(status.st_mode):
            return Version(status.st_mode, os.readlink(os.fsencode(path)))  # noqa: PTH115 (its very bytes)
        if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_BYTES:
            flags = os.O_NOFOLLOW | os.O_NONBLOCK  # it may have been swapped by now
            with open(path, "rb", opener=lambda name, usual: os.open(name, usual | flags)) as file:
                return Version(status.st_mode, file.read(MAX_BYTES))
    return Version(status.st_mode, None, f"{status.st_ino} {status.st_size} {status.st_ctime_ns}")


def fixed_places(machine: Machine) -> list[str]:
    """The places that count whatever their names: the start-up files of the home folder, and the tree's own code."""
    # A link into a repository of dotfiles, or a variable, gives a client's settings a name that the table lacks.
    table = CodeFiles(["/"], [])
    renamed = [place for place in map(real, in_home(machine, OF_CLIENTS)) if not table.name(place.as_posix())]
    places = [*in_home(machine, IN_HOME), *renamed, *tree_code(machine)]
    return sorted({each.as_posix() for place in places for each in (place, real(place))})


def is_code_file(machine: Machine, path: Path) -> bool:
    """Whether `path` is in the table, and by its name a file rather than a folder."""
    if path.parent.name == "hooks" and is_git_folder(path.parent.parent.as_posix()):
        return True
    is_file = "." in path.name[1:] or path.name.endswith(("rc", "config", "profile"))
    return is_file and bool(CodeFiles([path.parent.as_posix()], fixed_places(machine)).name(path.as_posix()))


def find_code_files(machine: Machine, folders: Sequence[Path]) -> tuple[list[str], list[str]]:
    """Return the places that count besides the table of names, and all such files in `folders`."""
    names, places = [folder.as_posix() for folder in folders], fixed_places(machine)
    found = set(scan(machine, names, places))
    above = {parent / name for folder in folders for parent in folder.parents for name in (".git", ".git/config")}
    unread = {*map(Path, found), *above}
    while True:  # a hook in the folder that a config names may be a link in turn
        named = {place.as_posix() for path in unread for place in _named_by(machine, path) if within(place, folders)}
        if not (more := sorted(named.difference(places, found))):
            return places, sorted(found)
        places += more
        new = set(scan(machine, names, places, only=more)) - found
        found, unread = found | new, set(map(Path, new))


def _named_by(machine: Machine, path: Path) -> Iterator[Path]:
    """Where a link leads, and the hook folders and further configs that a repository's settings name."""
    if os.path.islink(path) and path.name != ".git":  # noqa: PTH114 (never raises)
        yield from _route(path)
    if path.name == ".git" and (pointer := text_at(path)).startswith("gitdir: "):  # a linked work tree or a submodule
        top, own = path.parent, path.parent / pointer.removeprefix("gitdir: ")
        unread = [own / "config.worktree", own / text_at(own / "commondir") / "config"]
    elif path.name in GIT_CONFIGS and is_git_folder(path.parent.as_posix()) and os.path.exists(path):  # noqa: PTH110
        top, unread = path.parent.parent if path.parent.name == ".git" else path.parent, [path]
    else:
        return
    unread += in_home(machine, [".gitconfig", ".config/git/config"])
    seen = set()
    while unread:
        if (place := real(config := unread.pop())) in seen:
            continue
        seen.add(place)
        for is_hooks, value in _NAMED_PATH.findall(text_at(place).replace("\\\n", "")):
            if written := value.strip().replace('"', ""):
                named = machine.path(written, start=top if is_hooks else config.parent)
                unread += [] if is_hooks else [named]
                yield from _route(named)


def text_at(path: Path) -> str:
    """The text of one of git's files, or nothing if there is none. Others may have put anything there."""
    held = version(real(path))
    return os.fsdecode(held.content or b"").replace("\0", "").strip() if held else ""


def _route(path: Path) -> list[Path]:
    """Where `path` leads, and the links on the way."""
    links: dict[Path, str] = {}
    trace(path, links)
    return [real(path), *links]


def scan(
    machine: Machine, folders: list[str], places: list[str], *, only: Sequence[str] = (), since: int | None = None
) -> list[str]:
    """Find such files, or those on the way to and inside the paths `only`.

    A folder that was made unreadable after the time `since` is made readable.
    """
    closed = {place.as_posix() for place in (*hidden_places(machine), *sealed_places(machine))}
    listings, table = _listings(tuple(folders)), CodeFiles(folders, places)
    on_the_way = {parent.as_posix().casefold() for path in only for parent in Path(path).parents}
    wanted, settled = tuple(f"{path.casefold()}/" for path in only), time.time_ns() - SETTLED_NS
    own_places = {place.casefold() for place in places}
    holders = {place.rpartition("/")[0] or "/" for place in own_places}
    paths: list[str] = []
    counting: set[str] = set()  # the folders in which every file counts
    pending = [*folders]
    while pending:  # for each folder of a project, so it does little besides the system calls
        folded = (folder := pending.pop()).casefold()
        if folder in closed or (only and folded not in on_the_way and not f"{folded}/".startswith(wanted)):
            continue
        closed.add(folder)  # one of `folders` may lie in another
        above, _, name = folded.rpartition("/")
        if (name in LAST_NAMES or above in counting or folded in own_places) and table.name(f"{folder}/any"):
            counting.add(folded)
        try:
            status = os.lstat(folder)
            if since and status.st_ctime_ns >= since and ~status.st_mode & (stat.S_IRUSR | stat.S_IXUSR):
                Path(folder).chmod(status.st_mode | stat.S_IRWXU)
            # What is in a hooks folder counts as soon as a HEAD lies beside that.
            every_file = folded in counting or folded in holders
            stamp = (status.st_ino, status.st_ctime_ns, every_file)
            if (listing := listings.get(folder)) is None or listing[0] != stamp:
                listing = _list(folder, stamp, every_file)
                if status.st_ctime_ns < settled:
                    listings[folder] = listing
        except OSError:
            continue
        _, inner, others = listing
        pending += inner
        for path, mode in others:
            if table.name(path, link=mode == stat.S_IFLNK):
                (pending if mode == stat.S_IFDIR else paths).append(path)
    return sorted(paths)


@lru_cache(maxsize=8)
def _listings(folders: tuple[str, ...]) -> dict[str, _Listing]:
    """What `_list` gave for each folder, so that an unchanged one costs a single `stat`."""
    return {}


def _list(folder: str, stamp: object, every_file: bool) -> _Listing:
    inner, others = [], []
    with os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name
            if entry.is_symlink():
                others.append((entry.path, stat.S_IFLNK))
            elif not entry.is_dir():
                if every_file or name.casefold() in LAST_NAMES:
                    others.append((entry.path, stat.S_IFREG))
            elif name in SKIPPED and "/.git/" not in entry.path:
                if name == "__pycache__":
                    others.append((entry.path, stat.S_IFDIR))
            elif name != "objects" or not folder.endswith("/.git"):
                inner.append(entry.path)
    return stamp, tuple(inner), tuple(others)  # the garbage collector soon leaves tuples alone
