"""The transport to a host in a child process, with one message on each line of its stdin and stdout."""

import os
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, cast

from a2e._wire import MAX_LINE_BYTES, TEARDOWN_SECONDS, read_lines
from a2e.core.transports._base import OnClose, OnLine, Transport
from a2e.core.transports._pipe import Pipe

_EXIT_SECONDS = TEARDOWN_SECONDS + 1


class SubprocessTransport(Transport):
    """Starts the host with `command`. `env` is added to this process's environment. Plugins print to our stderr."""

    def __init__(
        self,
        command: str | Sequence[str | os.PathLike[str]],
        logger: object = None,
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
    ) -> None:
        """`logger` is not used: it is there for code written for the protocol's Python SDK."""
        self._command = command if isinstance(command, str) else shlex.join(os.fspath(part) for part in command)
        self._env = env or {}
        self._cwd = cwd
        self._stdin: Pipe | None = None
        self.process: subprocess.Popen[bytes] | None = None

    def start(self, on_line: OnLine, on_close: OnClose) -> None:
        if self.process:
            raise ConnectionError("This transport is in use. Each client needs its own.")
        try:
            self.process = subprocess.Popen(
                shlex.split(self._command) or [""],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={**os.environ, **self._env},
                cwd=self._cwd,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise ConnectionError(f"Cannot start {self._command}: {error}") from None
        self._stdin = Pipe(cast(IO[bytes], self.process.stdin))
        threading.Thread(
            target=self._read, args=(self.process, on_line, on_close), name="a2e-stdout", daemon=True
        ).start()

    def send(self, line: bytes, patience: float | None = None) -> None:
        if (process := self.process) is None or self._stdin is None:
            raise ConnectionError("The transport is not started.")
        try:
            taken = self._stdin.write(line + b"\n", patience)
        except (OSError, ValueError):
            raise ConnectionError(self._reap(process, 1)) from None
        if not taken:
            raise TimeoutError(f"The host ({self._command}) did not take the request within {patience:g} s.")

    def stop(self) -> None:
        process, self.process = self.process, None
        if process is None or self._stdin is None:
            return
        self._stdin.close()
        self._reap(process, _EXIT_SECONDS)

    def _read(self, process: subprocess.Popen[bytes], on_line: OnLine, on_close: OnClose) -> None:
        with cast(IO[bytes], process.stdout) as stdout:
            for line in read_lines(stdout, MAX_LINE_BYTES):
                on_line(line)
        on_close(self._reap(process, _EXIT_SECONDS))

    def _reap(self, process: subprocess.Popen[bytes], seconds: float) -> str:
        """Give the host time to exit, end it and what it has left behind, and say how it ended."""
        if process.returncode is None:  # else that is done, and its id may be another's by now
            with suppress(subprocess.TimeoutExpired):
                process.wait(seconds)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        return f"The host ({self._command}) exited with status {process.wait()}."


def a2e_command(*arguments: str) -> list[str]:
    """Build an `a2e` command line for this interpreter that imports nothing from the working directory."""
    return [sys.executable, "-P", "-m", "a2e", *arguments]
