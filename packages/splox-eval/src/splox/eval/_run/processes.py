"""Spread a large evaluation over cores. A run costs milliseconds of Python, so one process makes under 100 a second.

The helpers are forks, which have the seconds of imports behind them. Each takes jobs and gives results as lines on a
socket, and ends when that closes, however this process went.
"""

import asyncio
import json
import os
import signal
import socket
import sys
import threading
import traceback
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from splox.machine import SploxError, sole_cause
from splox.plugins import stop_servers

from .._results.plan import Job
from .._results.store import Finished
from .runner import Runner

RUNS_AT_ONCE = 16
"""How many runs one process can keep going at once, when the model is fast."""
RUNS_TO_PAY_OFF = 100
_LONGEST_LINE = 2**32


class Helper:
    """Makes runs as a `Runner` does, in another process."""

    def __init__(self, channel: socket.socket) -> None:
        self.channel = channel
        self._waiting: dict[Job, asyncio.Future[Finished]] = {}

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        reader, self._writer = await asyncio.open_connection(sock=self.channel, limit=_LONGEST_LINE)
        try:
            async with asyncio.TaskGroup() as group:
                listening = group.create_task(self._listen(reader))
                yield
                listening.cancel()
        finally:
            self._writer.close()

    async def run(self, job: Job) -> Finished:
        self._waiting[job] = asyncio.get_running_loop().create_future()
        self._writer.write(json.dumps(job).encode() + b"\n")
        return await self._waiting[job]

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        while (text := await reader.readline()).endswith(b"}\n"):
            finished = Finished.model_validate_json(text)
            if not (waiter := self._waiting.pop(finished.job)).cancelled():
                waiter.set_result(finished)
        raise SploxError(
            json.loads(text) if text.endswith(b'"\n') else "A process of the evaluation died. Go on with --resume."
        )


@contextmanager
def helpers(runner: Runner, runs: int, concurrency: int) -> Iterator[list[Helper]]:
    """Fork as many processes as pay off, mostly none. That is safe only on Linux, and with one thread."""
    count = 0
    if sys.platform == "linux" and threading.active_count() == 1 and not runner.is_local:
        count = min(len(os.sched_getaffinity(0)), concurrency // RUNS_AT_ONCE, runs // RUNS_TO_PAY_OFF) - 1
    started: dict[int, Helper] = {}
    try:
        for _ in range(count):
            ours, theirs = socket.socketpair()
            if not (pid := os.fork()):
                for channel in (ours, *(helper.channel for helper in started.values())):
                    channel.close()
                _help(runner, theirs)
            theirs.close()
            started[pid] = Helper(ours)
        yield list(started.values())
    finally:
        for helper in started.values():
            helper.channel.close()
        for pid in started:
            os.waitpid(pid, 0)


def _help(runner: Runner, channel: socket.socket) -> None:
    try:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: None)  # the parent decides; an ignored signal would be handed on to tools
        asyncio.run(_serve(runner, channel))
        stop_servers()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)  # never back into the parent's code


async def _serve(runner: Runner, channel: socket.socket) -> None:
    reader, writer = await asyncio.open_connection(sock=channel)

    async def make(job: Job) -> None:
        try:
            reply = (await runner.run(job)).model_dump_json()
        except* (SploxError, OSError) as group:
            reply = json.dumps(str(sole_cause(group)))
        writer.write(reply.encode() + b"\n")

    async with runner.connected(), asyncio.TaskGroup() as group:
        making: set[asyncio.Task[None]] = set()
        with suppress(ConnectionError):
            async for text in reader:
                making.add(task := group.create_task(make(Job(*json.loads(text)))))
                task.add_done_callback(making.discard)
        for task in making:
            task.cancel()
