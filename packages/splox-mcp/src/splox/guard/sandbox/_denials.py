"""What the sandbox kept a program from doing, for hosts and paths alike."""

import os
import stat
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Literal

from .._network.hosts import Blocked, grant_for, join
from ._paths import Access, View, with_parents

MAX_DENIALS = 100
MAX_SHOWN = 8
_VERBS = {"network": "connecting to", "read": "reading", "write": "writing"}

Attempt = Literal["look", "read", "write", "name", "mkdir", "code"]
"""To look a path up; to read it; to change its content; to make, move or remove it; or to write a protected name."""

# Programs try these as a matter of course, and do without them.
_OPTIONAL = (
    "/proc* /sys* /dev/tty /dev/pts* /dev/log /run/systemd* /run/nscd* */__pycache__ */__pycache__/* /etc/selinux* "
    "/etc/resolv.conf /etc/host.conf /etc/gai.conf /etc/hostname /etc/machine-id /etc/ld.so.* /etc/locale.* "
    "/etc/profile* /etc/bash.bashrc /etc/inputrc /etc/terminfo* /etc/gnutls* /etc/gcrypt* /etc/*[-_]release "
    "/etc/debian_version /etc/perl* /etc/pip.conf /etc/xdg* /etc/gitattributes /etc/ldap* */etc/npmrc "
    "/var/cache /var/cache/fontconfig* */openssl.cnf"
)
# Tools look for these in every folder above the one that they work in.
_SOUGHT_ABOVE = (
    "package.json node_modules tsconfig.json .npmrc pyproject.toml pyvenv.cfg setup.cfg setup.py tox.ini pytest.ini "
    "conftest.py __init__.py uv.toml .python-version .tool-versions .editorconfig .git .gitignore .ignore .hg .svn HEAD"
)


@dataclass(frozen=True)
class Denial:
    permission: Literal["network", "read", "write"]
    target: str
    """The path, or the `host[:port]`."""
    grant: str | None
    """The narrowest host or path whose grant would allow it. None if no grant can."""
    reason: str = ""
    """Why, if the cause is more than a missing grant."""
    tentative: bool = False
    """It may only have been finding its way: it looked the path up, or tried to make a temporary file there."""

    @staticmethod
    def of(blocked: Blocked) -> "Denial":
        host = join(blocked.host, blocked.port)
        is_plain = blocked.grant == grant_for(blocked.host, blocked.port)
        return Denial("network", blocked.grant if is_plain else host, blocked.grant, "" if is_plain else blocked.reason)

    def describe(self, subject: str) -> str:
        """Return the line that tells a person or a model of it. `subject` begins the sentence."""
        return f"{subject} was kept from {_VERBS[self.permission]} {self.target}. {self.reason}".strip()


def shortened(lines: Sequence[str]) -> list[str]:
    """Return the first `MAX_SHOWN` lines of denials, and a last one that says where the others are."""
    more = [f"`splox audit --denied` lists {len(lines) - MAX_SHOWN} more."] if len(lines) > MAX_SHOWN else []
    return [*lines[:MAX_SHOWN], *more]


class Denials:
    """Collects the denials of one run, from any thread."""

    def __init__(self, on_blocked: Callable[[Blocked], None] | None = None) -> None:
        self.catch_up: Callable[[], None] = lambda: None
        """Set by the backend: adds the denials that are still on their way."""
        self.explain: Callable[[Sequence[Denial]], str] = lambda denials: ""
        """Set by the caller: words the denials, with the command that allows them."""
        self._on_blocked, self._lock = on_blocked, threading.Lock()
        self._pending: dict[Denial, None] = {}
        self._hosts: set[str] = set()

    def add(self, denial: Denial) -> None:
        with self._lock:
            if sum(one.permission == denial.permission for one in self._pending) < MAX_DENIALS:
                self._pending[denial] = None

    def add_blocked(self, blocked: Blocked) -> None:
        self.add(Denial.of(blocked))
        if self._on_blocked and blocked.grant not in self._hosts and len(self._hosts) < MAX_DENIALS:
            self._hosts.add(blocked.grant)
            self._on_blocked(blocked)

    def take(self) -> list[Denial]:
        """Return the denials since the last call, without the lookups that only led to another of them."""
        self.catch_up()
        with self._lock:
            pending, self._pending = [*self._pending], {}
        return [
            one
            for one in pending
            if not one.tentative or not any(other != one and _leads_to(one, other) for other in pending)
        ]

    def drop_tentative(self) -> None:
        """Forget what a server only tried on its way to a successful start."""
        self.catch_up()
        with self._lock:
            self._pending = {one: None for one in self._pending if not one.tentative}

    def report(self, *, succeeded: bool = False) -> str:
        """Say what was denied since the last call, and how to allow it. Empty if nothing was.

        If the program `succeeded`, the system's public settings are left out, since it did without them.
        """
        self.catch_up()
        if not self._pending:
            return ""
        denials = [denial for denial in self.take() if not (succeeded and _reads_public_settings(denial))]
        return self.explain(denials) if denials else ""


def _reads_public_settings(denial: Denial) -> bool:
    with suppress(OSError):
        if denial.permission == "read" and denial.target.startswith(("/etc/", "/usr/etc/", "/usr/local/etc/")):
            return bool(Path(denial.target).stat().st_mode & stat.S_IROTH)
    return False


def _leads_to(lookup: Denial, other: Denial) -> bool:
    return other.permission != "network" and Path(other.target).is_relative_to(lookup.target)


@dataclass
class PathJudge:
    """Tells the attempts that a grant would change from those that would fail anyway, or that do not matter."""

    _view: View
    _cwd: Path
    _search_path: str

    @cached_property
    def _programs(self) -> list[Path]:
        return [Path(os.path.realpath(folder)) for folder in self._search_path.split(os.pathsep)]

    @cached_property
    def _above(self) -> set[Path]:
        """The folders on the way to what the program may read."""
        visible = [*filter(self._view.access, self._view.paths), *self._view.links]
        return {parent for path in visible for parent in path.parents}.union(with_parents(self._cwd))

    def denial(self, attempt: Attempt, path: Path) -> Denial | None:
        """`path` is as the program's sandbox resolves it, which may not have all of the machine's links."""
        view = self._view
        named = str(path := path.parent if path in view.existing else path)  # it is of no use without its folder
        if attempt == "code":
            reason = "It makes other programs run code, so a grant of its folder does not cover it."
            return Denial("write", named, named, reason)
        real, reads = Path(os.path.realpath(path)), attempt in ("look", "read")
        if attempt in ("name", "mkdir"):
            real = Path(os.path.realpath(path.parent), path.name)
        if not os.path.lexists(real if reads else real.parent) or self._is_probe(attempt, path):
            return None
        permission: Literal["read", "write"] = "read" if reads else "write"
        if view.access(real) >= (Access.READ if reads else Access.WRITE):
            reason = f"The link that leads to {real} is not granted. Name that path itself."
            return Denial(permission, named, None, reason, attempt == "look") if real != path else None
        # A grant of a path that is missing makes a folder there, so a new file needs its folder.
        needs_folder = attempt == "name" or (attempt == "write" and not os.path.lexists(real))
        is_temporary = attempt == "write" and (os.path.isdir(real) or fnmatchcase(real.name, "tmp????????"))  # noqa: PTH112
        tentative = attempt == "look" or is_temporary
        return Denial(permission, named, str(real.parent if needs_folder else real), tentative=tentative)

    def _is_probe(self, attempt: Attempt, path: Path) -> bool:
        if any(fnmatchcase(str(path), pattern) for pattern in _OPTIONAL.split()):
            return True
        if attempt == "look" and (path in self._above or path in self._programs or path in self._view.links):
            return True
        if attempt not in ("look", "read"):
            return False
        if str(path) in ("/", "/etc"):  # lsof and pip list them
            return True
        if path.name == "src" and str(path) in sys.path:  # a checkout of ours, which our Python lists as it starts
            return True
        if path.parent in self._programs:  # harmless if the search goes on to find that program
            return any(self._view.access(each) and os.path.lexists(each / path.name) for each in self._programs)
        sought = next(each for each in with_parents(path) if each.parent in self._above)
        return sought.name in _SOUGHT_ABOVE.split()
