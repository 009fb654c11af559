"""Work out a confined program's access to each path. Every mechanism starts from this."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache, cached_property
from pathlib import Path

from splox.machine import SploxError

from ._spec import Confinement

DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
"""Every program may read and write these."""

_MAX_LINKS = 40
_DATA_VOLUME = "/System/Volumes/Data"


class Access(IntEnum):
    NONE = 0
    READ = 1
    WRITE = 2


def with_parents(path: Path) -> Iterator[Path]:
    yield path
    yield from path.parents


@dataclass(frozen=True)
class View:
    """A confinement's paths, with no links left in them."""

    read: frozenset[Path] = frozenset()
    write: frozenset[Path] = frozenset()
    hidden: frozenset[Path] = frozenset()
    frozen: frozenset[Path] = frozenset()
    own_read: frozenset[Path] = frozenset()
    own_write: frozenset[Path] = frozenset()
    links: dict[Path, str] = field(default_factory=dict)
    """The links on the way to those paths, with their targets."""
    existing: frozenset[Path] = frozenset()
    _known: dict[Path, Access] = field(default_factory=dict, init=False, repr=False, compare=False)

    @cached_property
    def protected(self) -> frozenset[Path]:
        return self.hidden | self.frozen

    @cached_property
    def paths(self) -> list[Path]:
        """Every path at which access may change, parents first."""
        return sorted(self.read | self.write | self.own_read | self.own_write | self.protected)

    def access(self, path: Path) -> Access:
        if path not in self._known:
            self._known[path] = self._judge(path)
        return self._known[path]

    def inherited(self, path: Path) -> Access:
        """The access that `path` would inherit."""
        return Access.NONE if path == path.parent else self.access(path.parent)

    def whole_parts(self) -> Iterator[tuple[Path, Access]]:
        """For rules that know no exceptions: each granted path, with the least access of anything beneath it.

        A folder with something protected in it is followed by its entries.
        """
        pending = list(self.paths)
        while pending:
            if access := self.access(path := pending.pop()):
                least = min([access, *(self.access(inner) for inner in self.protected if path in inner.parents)])
                yield path, least
                if least < access:
                    with suppress(OSError):
                        pending += [entry for entry in path.iterdir() if not entry.is_symlink()]

    def _judge(self, path: Path) -> Access:
        if path in self.hidden:
            return Access.NONE
        access, granted = self.inherited(path), path in self.read or path in self.write
        if path in self.own_write or (path in self.write and self.protected.isdisjoint(path.parents)):
            access = Access.WRITE
        elif path in self.own_read or (granted and self.hidden.isdisjoint(path.parents)):
            access = max(access, Access.READ)
        return min(access, Access.READ) if path in self.frozen else access


def trace(path: Path, links: dict[Path, str]) -> Path:
    """Resolve `path`, and note in `links` each link that was followed."""
    here, ahead, followed = Path("/"), list(reversed(path.absolute().parts[1:])), 0
    while ahead:
        step = here.parent if (part := ahead.pop()) == ".." else here / part
        try:
            target = os.readlink(step)  # noqa: PTH115 (the link's text is wanted as it is)
        except (OSError, ValueError):
            here = step
            continue
        if (followed := followed + 1) > _MAX_LINKS:
            return step
        links[step] = target
        here = Path("/") if target.startswith("/") else here
        ahead += reversed([part for part in target.split("/") if part])
    return as_on_disk(here)


def as_on_disk(place: Path) -> Path:
    """Spell a path without links as the disk does. On macOS, `/users/me` is `/Users/me`, and must compare equal."""
    if sys.platform == "darwin":
        for existing in with_parents(place):
            if stored := _system_realpath()(existing):
                place = Path(stored, place.relative_to(existing))
                return Path("/", place.relative_to(_DATA_VOLUME)) if _is_firmlinked(place) else place
    return place


def _is_firmlinked(place: Path) -> bool:
    """macOS shows /Users and other folders both at the top and in the volume that holds them."""
    if not place.parent.is_relative_to(_DATA_VOLUME):
        return False
    with suppress(OSError):
        existing = next(filter(os.path.exists, with_parents(place)))
        return existing.samefile(Path("/", existing.relative_to(_DATA_VOLUME)))
    return False


@cache
def _system_realpath() -> Callable[[Path], str | None]:
    """Unlike Python's, the system's asks the file system for each name. It gives None for what does not exist."""
    import ctypes

    realpath = ctypes.CDLL(None).realpath
    realpath.restype = ctypes.c_char_p

    def stored_name(path: Path) -> str | None:
        found = realpath(os.fsencode(path), buffer := ctypes.create_string_buffer(4096))
        return os.fsdecode(buffer.value) if found else None

    return stored_name


def resolve_view(confinement: Confinement, programs: Iterable[Path], links: dict[Path, str]) -> View:
    """Resolve the paths of `confinement`. `programs` are resolved already, by way of `links`."""
    routes: dict[Path, dict[Path, str]] = {}

    def resolved(paths: Iterable[Path]) -> frozenset[Path]:
        return frozenset(trace(Path(path), routes.setdefault(Path(path), {})) for path in paths)

    def present(paths: Iterable[Path]) -> frozenset[Path]:
        return frozenset(filter(os.path.exists, resolved(paths)))

    view = View(
        read=present(confinement.read) | frozenset(programs),
        write=present(confinement.write),
        hidden=resolved(confinement.hidden),
        frozen=resolved(confinement.frozen),
        own_read=present(confinement.own_read),
        own_write=present(confinement.own_write),
        links=links | {link: target for route in routes.values() for link, target in route.items()},
        existing=frozenset(confinement.existing),
    )
    writable = view.write | view.own_write
    for path, route in routes.items():
        for link in route:
            # A link that the program can point elsewhere would choose its next grant, or escape a protection.
            real = trace(path, {})
            harmless = real not in view.protected and not writable.isdisjoint(real.parents)
            if view.inherited(link) is Access.WRITE and not harmless:
                raise SploxError(
                    f"{link} is a link in a folder that the confined program may change, so it cannot be trusted to "
                    f"lead to {real}. Name {real} itself, or put it in the link's place."
                )
    return view
