"""Choose the backend for this operating system, and the best of its mechanisms that passes the self-test."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from ._backend import Backend
from ._gaps import Leak, describe_leaks
from ._record import Record
from ._spec import Confinement, SandboxUnavailable, Support

if TYPE_CHECKING:
    from ._launch import Launch

_OF_THE_NETWORK = (Leak.CONNECTION, Leak.SERVICE)

_known: dict[tuple[Backend, str | None], Support] = {}


def confine(
    command: Sequence[str], env: Mapping[str, str], cwd: Path, confinement: Confinement
) -> AbstractContextManager["Launch"]:
    """Prepare one run of `command`, with `env` as its whole environment. Leaving the block ends all that it started.

    Raises `SandboxUnavailable` if this machine has no sandbox, or one that failed the self-test in something that
    `confinement` relies on. Raises `SploxError` if the confinement cannot be set up.
    """
    backend, found = _backend(), support()
    if backend is None or found.mechanism is None:
        raise SandboxUnavailable(" ".join(["This machine has no sandbox.", *found.problems, found.fix or ""]))
    if leaks := tuple(leak for leak in found.leaks if not (confinement.open_network and leak in _OF_THE_NETWORK)):
        raise SandboxUnavailable(f"This machine's sandbox does not hold. {describe_leaks(leaks)} See `splox doctor`.")
    return backend.launch(command, env, cwd, confinement, found)


def support(*, fresh: bool = False) -> Support:
    """Say what this machine enforces. The self-test runs if `fresh` is set, or the system or Splox has changed."""
    if backend := _backend():
        return _tested(backend, fresh)
    problem = f"Splox confines programs on Linux and macOS, and this is {os.uname().sysname}."
    return Support(None, (problem,), fix="Run Splox on Linux: in a virtual machine or a container.")


def _backend() -> Backend | None:
    backend: Backend | None = None
    if sys.platform == "linux":
        from ._linux import backend as linux

        backend = linux
    elif sys.platform == "darwin":
        from ._nono import backend as nono

        backend = nono
    return backend


def _tested(backend: Backend, fresh: bool) -> Support:
    if (key := (backend, backend.helper())) not in _known or fresh:
        record = Record(backend)
        if fresh or (found := record.read()) is None:
            from ._self_test import best_of

            found, passed = best_of(backend)
            record.write(found, passed=passed)
        _known[key] = found
    return _known[key]
