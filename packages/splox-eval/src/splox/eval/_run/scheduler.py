"""Start the runs that an evaluation still lacks, store them, and stop when there is reason to."""

import asyncio
import secrets
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager
from itertools import cycle, islice
from typing import Protocol

from splox.machine import InputError

from .._results.plan import Identity, Job, Plan, now
from .._results.schema import PartialReason
from .._results.store import Finished, Store
from .._suite.evaluation import Evaluation
from .processes import Helper, helpers
from .runner import Runner

ERRORS_IN_A_ROW = 25
"""After this many runs without a score, nothing is gained by asking the provider for more."""


class Watcher(Protocol):
    def __call__(self, finished: Finished) -> None: ...

    def tick(self) -> None:
        """Called about once a second."""


class Scheduler:
    def __init__(self, evaluation: Evaluation, plan: Plan, store: Store, progress: Watcher) -> None:
        self.evaluation, self.plan, self.store = evaluation, plan, store
        self.stop: PartialReason | None = None
        self.signal: int | None = None
        self.progress = progress
        self._errors_in_a_row = 0
        self.started = time.monotonic()

    def missing(self) -> Iterator[Job]:
        return (job for job in self.evaluation.jobs() if not self.store.has_score(job))

    def jobs(self) -> Iterator[Job]:
        """Yield the missing runs, until the cost ceiling or a fault stops the evaluation."""
        ceiling = self.plan.options.max_cost
        for job in self.missing():
            if ceiling is not None and self.store.spent >= ceiling:
                self.stop = self.stop or "cost_ceiling"
            if self.stop:
                return
            yield job

    def accept(self, finished: Finished) -> None:
        self.store.add(finished)
        self._errors_in_a_row = self._errors_in_a_row + 1 if finished.run.score is None else 0
        keeps_failing = self._errors_in_a_row >= ERRORS_IN_A_ROW
        self.stop = self.stop or finished.stop or ("provider_failed" if keeps_failing else None)
        self.progress(finished)

    def run_here(self, runner: Runner) -> None:
        jobs, concurrency = self.jobs(), self.plan.options.concurrency

        async def work(maker: Runner | Helper) -> None:
            for job in jobs:
                self.accept(await maker.run(job))

        async def keep_time() -> None:
            while True:
                await asyncio.sleep(1)
                self.progress.tick()

        async def work_side_by_side(makers: list[Runner | Helper]) -> None:
            async with AsyncExitStack() as stack:
                for maker in makers:
                    await stack.enter_async_context(maker.connected())
                stack.callback(asyncio.create_task(keep_time()).cancel)
                async with asyncio.TaskGroup() as group:
                    for maker in islice(cycle(makers), concurrency):
                        group.create_task(work(maker))

        with helpers(runner, sum(1 for _ in self.missing()), concurrency) as others:
            asyncio.run(work_side_by_side([*others, runner]))

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Ctrl-C, or the SIGTERM of a CI timeout, ends the runs and leaves a partial result."""
        with sigterm_interrupts() as received:
            try:
                yield
            except KeyboardInterrupt:
                self.stop, self.signal = "interrupted", received[0] if received else signal.SIGINT


@contextmanager
def sigterm_interrupts() -> Iterator[list[int]]:
    """Within the block SIGTERM acts as Ctrl-C does, and is noted in the list."""
    received: list[int] = []

    def terminated(number: int, frame: object) -> None:
        received.append(number)
        handler = signal.getsignal(signal.SIGINT)  # asyncio's, which cancels in good order
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, None)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, terminated))
        yield received


def make_plan(evaluation: Evaluation, identity: Identity, earlier: Plan | None) -> Plan:
    if earlier is None:
        return Plan(id=secrets.token_hex(8), started_at=now(), options=evaluation.options, identity=identity)
    if changed := identity.differences(earlier.identity):
        raise InputError(f"This evaluation cannot be resumed, as {changed} changed since it began. Leave out --resume.")
    return earlier.model_copy(update={"options": evaluation.options})
