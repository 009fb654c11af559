"""The `Backend` of Linux."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from splox.machine import current

from .._spec import Confinement, Support

if TYPE_CHECKING:
    from .._launch import Launch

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
    return shutil.which("bwrap", path=current().environ.get("PATH", os.defpath))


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
