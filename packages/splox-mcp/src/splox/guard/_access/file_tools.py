"""Check the paths of an agent's file tools. They run in our process, so no sandbox stops them."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from splox.machine import Machine, Package, current

from .._audit.log import refusal
from .._base.errors import Reason
from .._base.safe_open import write_place
from .._paths.code_watch import approved_write, runs_code
from .._paths.places import (
    covers,
    frozen_places,
    granted_places,
    is_private,
    may_be_within,
    real,
    sealed_places,
    secret_places,
    within,
)
from .._permissions.model import Permissions
from .._shell.boundary import Boundary
from .._shell.grants import is_isolated
from .._shell.questions import ask_beyond, grant_command
from .denials import how_to_allow
from .plugin import standing

_TEMPORARY = ("$TMPDIR", "${TMPDIR}")

Objector = Callable[[Path], str | None]


@dataclass(frozen=True)
class Reached:
    """A path that a file tool may use."""

    place: Path
    asked: bool
    """Whether the person has just agreed to it."""

    def write(self, data: bytes) -> None:
        with approved_write(current(), self.place) if self.asked else nullcontext():
            write_place(self.place, data)


def place_of(path: str | os.PathLike[str]) -> Path:
    """Return the real path of a file tool's `path`, which may start in the workspace, `~` or `$TMPDIR`."""
    machine, given = current(), Path(path)
    if given.parts[:1] and given.parts[0] in _TEMPORARY:
        return real(_temporary(machine).joinpath(*given.parts[1:]))
    if given.parts[:2] == ("/", "tmp") and not os.path.lexists(given):
        # Under bubblewrap, the shell sees its temporary folder there.
        ours = _temporary(machine).joinpath(*given.parts[2:])
        if os.path.isfile(ours):  # noqa: PTH113 (never raises)
            return real(ours)
    return real(machine.path(given))


def check_path(path: str | os.PathLike[str], write: bool = False, package: Package | None = None) -> Path:
    """Return the real path of `path` if a file tool may use it without asking. Raises `Refused` otherwise.

    `package` is the one whose agent makes the call. An installed plugin's agent must stay inside its grants.
    """
    machine, place = current(), place_of(path)
    _require(_objector(machine, write, package), path, place, write, package)
    if write and _runs_code(machine, place, package):
        _require(lambda _: "it makes other programs run code.", path, place, write, package)
    return place


async def reach_path(tool: str, path: str | os.PathLike[str], write: bool, package: Package | None) -> Reached:
    """Like `check_path`, but ask the person about a path beyond the boundary."""
    import asyncio

    machine = current()
    if _is_installed(package) or machine.is_relayed:
        return Reached(await asyncio.to_thread(check_path, path, write, package), asked=False)
    place = grantable_place(path, write=write)
    if not Boundary(machine).allows(place, write=write):
        await ask_beyond(tool, _permission(place, write))
    elif write and await asyncio.to_thread(_runs_code, machine, place, None):
        await ask_beyond(tool, _permission(place, write), why="That file makes other programs run code.")
    else:
        return Reached(place, asked=False)
    return Reached(place, asked=True)


def grantable_place(path: str | os.PathLike[str], *, write: bool = False) -> Path:
    """Return the real path of `path`. Raises `Refused` if no grant could open it."""
    place = place_of(path)
    _require(_closed(current(), write), path, place, write, None)
    return place


def path_filter(package: Package | None = None) -> Callable[[Path], bool]:
    """Return a test of whether an absolute path may be read, for a tool that walks many. It logs nothing."""
    objection = _objector(current(), False, package)
    return lambda path: objection(real(path)) is None


def _require(objection: Objector, path: str | os.PathLike[str], place: Path, write: bool, by: Package | None) -> None:
    if reason := objection(place):
        message = f"{os.fspath(path)} cannot be {'written' if write else 'read'}: {reason}"
        raise refusal("file", current(), message, Reason.SANDBOX, plugin=by and by.name)


def _runs_code(machine: Machine, place: Path, package: Package | None) -> bool:
    boundary = Boundary(machine)
    if package and _is_installed(package):
        folders = granted_places(machine, package, standing(machine, package).permissions or Permissions())[1]
    elif boundary.grants.everything or machine.is_relayed:  # the command around a script is watched
        return False
    elif boundary.is_frozen(place):
        return True
    else:
        folders = boundary.writable
    return runs_code(machine, place, folders)


def _temporary(machine: Machine) -> Path:
    in_shell = machine.is_relayed and machine.environ.get("TMPDIR")
    return Path(in_shell) if in_shell else Boundary(machine).temporary


def _is_installed(package: Package | None) -> bool:
    return package is not None and package.kind == "installed"


def _permission(place: Path, write: bool) -> Permissions:
    return Permissions(write=[str(place)]) if write else Permissions(read=[str(place)])


def _objector(machine: Machine, write: bool, package: Package | None) -> Objector:
    if package and _is_installed(package):
        return _for_plugin(machine, write, package)
    closed, boundary = _closed(machine, write), Boundary(machine)
    if machine.is_relayed:  # we run inside the shell's sandbox, and cannot see its grants
        return closed

    def beyond(place: Path) -> str | None:
        if boundary.allows(place, write=write):
            return None
        if is_isolated(machine) or not str(place).isprintable() or "${" in str(place):
            return "it is beyond the workspace."
        return f"it is beyond the workspace. A person can allow it with: {grant_command(_permission(place, write))}"

    return lambda place: closed(place) or beyond(place)


def _closed(machine: Machine, write: bool) -> Objector:
    own = [real(_temporary(machine)), Boundary(machine).caches, *([] if write else [Boundary(machine).skills])]
    forbidden = _forbidden(machine, sealed_places(machine) if write else [])
    return lambda place: None if within(place, own) else forbidden(place)


def _forbidden(machine: Machine, frozen: list[Path]) -> Objector:
    private = is_private(machine)

    def objection(place: Path) -> str | None:
        if private(place):
            return "it is private."
        if may_be_within(place, frozen):
            return "it belongs to a plugin, to the lock or to Splox, which only a person may change."
        return None

    return objection


def _for_plugin(machine: Machine, write: bool, package: Package) -> Objector:
    plugin = standing(machine, package)
    plugin.require()
    readable, writable = granted_places(machine, package, plugin.permissions or Permissions())
    own, secrets = [real(machine.data_dir(package))], secret_places(machine)
    granted = writable if write else [*readable, *writable, real(package.path)]
    forbidden = _forbidden(machine, frozen_places(machine, package, writable) if write else [])

    def objection(place: Path) -> str | None:
        if within(place, own):
            return None
        if (reason := forbidden(place)) or covers(granted, place, secrets):
            return reason
        fix = how_to_allow(plugin, {"write" if write else "read": [str(place)]})
        return f"{package.name} was not granted it. A person can allow it with: {fix}"

    return objection
