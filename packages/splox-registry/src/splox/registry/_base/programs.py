"""Run uv, npm and git, and wait for them."""

import os
import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from pathlib import Path
from tempfile import TemporaryFile
from threading import Event
from time import monotonic
from typing import IO

from splox.guard import mask_text
from splox.machine import SploxError

from . import progress

MAX_SECONDS = 30 * 60
_MAX_OUTPUT = 16 * 2**20
_TAIL = 3000
_AT_ONCE = 4

_abandoned: ContextVar[Event] = ContextVar("abandoned")


def uv() -> str:
    from uv import find_uv_bin

    return find_uv_bin()


def run(command: Sequence[str], variables: Mapping[str, str], cwd: Path, failure: str) -> str:
    """Return the command's stdout. If it fails, raise `SploxError` with `failure` and the end of its stderr."""
    # Files rather than pipes, since a build may print without end.
    with TemporaryFile() as output, TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                command, env=variables, cwd=cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=errors
            )
        except FileNotFoundError as error:
            raise SploxError(f"{failure}: {command[0]} is not installed. Install it, and try again.") from error
        if (code := _wait(process, errors)) is None:
            raise SploxError(f"{failure}: it took over {MAX_SECONDS // 60} minutes, which is the limit.")
        if code:
            raise SploxError(f"{failure}:\n{_tail(errors) or f'exit code {code}'}")
        if output.seek(0, os.SEEK_END) > _MAX_OUTPUT:  # a part of a list of pins would pass for all of it
            raise SploxError(f"{failure}: it printed over {_MAX_OUTPUT >> 20} MiB, which is the limit.")
        output.seek(0)
        return output.read().decode(errors="replace")


@contextmanager
def side_by_side(jobs: Iterable[Callable[[], None]]) -> Iterator[list[Future[None]]]:
    """Do jobs in threads, since uv and npm wait much for the network. Leaving the block ends what they `run`."""
    pool, context = ThreadPoolExecutor(_AT_ONCE), copy_context()
    context.run(_abandoned.set, abandoned := Event())
    try:
        yield [pool.submit(context.copy().run, job) for job in jobs]
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


def _wait(process: subprocess.Popen[bytes], errors: IO[bytes]) -> int | None:
    """Report the last line of its stderr meanwhile. Return None if it had to be ended."""
    deadline, abandoned = monotonic() + MAX_SECONDS, _abandoned.get(Event())
    try:
        with progress.long_step() as report:
            while (left := deadline - monotonic()) > 0 and not abandoned.is_set():
                with suppress(subprocess.TimeoutExpired):
                    return process.wait(min(left, progress.SECONDS))
                report(_tail(errors).rpartition("\n")[2])
        return None
    finally:
        process.kill()
        process.wait()


def _tail(file: IO[bytes]) -> str:
    """It does not move the file's position, which the program shares."""
    data = os.pread(file.fileno(), _TAIL, max(0, os.fstat(file.fileno()).st_size - _TAIL))
    return mask_text(data.decode(errors="replace").strip(), _TAIL)
