"""The `Backend` of Linux."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from splox.machine import current

from .._spec import Confinement, Support

if TYPE_CHECKING:
    from .._launch import Launch

_OF_THE_SYSTEM = re.compile(r"(/usr|/usr/local|/(nix|gnu)/store/.+|/home/linuxbrew/\.linuxbrew/.+)?/s?bin/bwrap")
_SETTINGS = (
    *("sys/kernel/random/boot_id", "sys/user/max_user_namespaces", "sys/kernel/unprivileged_userns_clone"),
    *("sys/kernel/apparmor_restrict_unprivileged_userns", "self/attr/current", "self/status"),
)


def probe() -> Iterator[Support]:
    from .probe import offers

    return offers(helper())


def launch(
    command: Sequence[str], env: Mapping[str, str], cwd: Path, confinement: Confinement, found: Support
) -> AbstractContextManager["Launch"]:
    from .launch import launch

    bwrap = helper() if found.mechanism == "bubblewrap" else None
    return launch(command, env, cwd, confinement, bwrap=bwrap, abi=found.landlock_abi, mediates=found.mediates)


def helper() -> str | None:
    """Only the system's own: it runs unconfined, and confined programs can write some folders of `PATH`."""
    for folder in os.get_exec_path(current().environ):
        if os.access(path := f"{folder}/bwrap", os.X_OK) and _OF_THE_SYSTEM.fullmatch(place := os.path.realpath(path)):
            return place
    return None


def conditions() -> list[object]:
    """The kernel's settings, and our own restrictions."""
    facts: list[object] = []
    for name in _SETTINGS:
        with suppress(OSError):
            lines = Path("/proc", name).read_bytes().splitlines()
            facts += [line for line in lines if len(lines) == 1 or line.startswith((b"Seccomp", b"NoNew", b"CapEff"))]
    with suppress(OSError):
        facts += [Path("/proc/self/ns", kind).readlink() for kind in ("user", "mnt")]
    return facts
