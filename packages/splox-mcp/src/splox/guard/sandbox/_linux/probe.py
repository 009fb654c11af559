"""The mechanisms that may work on this kernel, and the gaps of each."""

import compileall
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .._gaps import Gap
from .._plan import SUPERVISOR
from .._spec import Mechanism, Support
from .._supervisor.linux import kernel
from .landlock import ABI_REFER, ABI_SCOPES, ABI_UNIX
from .launch import counts_per_namespace
from .seccomp import ARCHITECTURES

_INSTALL = "Install bubblewrap (`sudo apt install bubblewrap`, `sudo dnf install bubblewrap`)."
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


def offers(bwrap: str | None) -> Iterator[Support]:
    compileall.compile_dir(SUPERVISOR, quiet=2)  # it cannot write its bytecode from inside
    machine = os.uname().machine
    if machine not in ARCHITECTURES or sys.maxsize < 2**32:
        problem = f"Splox has no system call filter for this Python on {machine}."
        yield Support(None, (problem,), fix=f"Run a 64-bit Python on {' or '.join(ARCHITECTURES)}.")
        return
    abi = kernel.landlock_abi()
    mediates = abi >= ABI_REFER  # before Linux 5.19, a signal can restart a call that the supervisor has made
    if bwrap:
        for mode in dict.fromkeys([mediates, False]):  # a container or WSL may intercept calls already
            yield offer("bubblewrap", abi, mediates=mode)
    else:
        yield Support(
            None, ("Bubblewrap cannot be used: it is not installed among the system's programs.",), fix=_INSTALL
        )
    if abi:
        yield offer("landlock", abi, mediates=mediates)
    else:
        yield Support(None, ("Landlock cannot be used: the kernel lacks it or has it switched off.",))


def offer(mechanism: Mechanism, abi: int, *, mediates: bool) -> Support:
    fallback = mechanism == "landlock"
    gaps = {
        Gap.PROCESS_BURST: fallback or not counts_per_namespace(),
        Gap.EXISTENCE: fallback,
        Gap.NAMES: fallback,
        Gap.CODE_FILES: not mediates,
        Gap.KEYCHAIN: fallback or abi < ABI_SCOPES,
        Gap.DENIALS: not mediates,
        Gap.OWN_SOCKETS: fallback or abi < ABI_UNIX,
        Gap.LISTEN: fallback,
        Gap.BESIDE_PROTECTED: fallback and not mediates,
        Gap.RENAME: fallback and abi < ABI_REFER,
    }
    declared = tuple(gap for gap, applies in gaps.items() if applies)
    return Support(mechanism, (), declared, None if fallback else _allow_namespaces(), abi, mediates)


def _allow_namespaces() -> str:
    with suppress(OSError):
        if _APPARMOR_SWITCH.read_text().strip() == "1":
            return "Let bubblewrap create user namespaces: give it an AppArmor profile with the rule `userns,`."
    return (
        "Allow user namespaces: `sudo sysctl user.max_user_namespaces=15000`, or, in a container, a security "
        "profile that permits them."
    )
