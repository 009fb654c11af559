"""Runs shared among workers on several machines, through a DBOS queue in Postgres.

DBOS hands each run to one worker. The coordinator queues again whatever is held by one that is no longer present.
"""

import asyncio
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import AsyncExitStack, contextmanager
from itertools import islice
from typing import Any
from weakref import WeakSet

import psycopg
from dbos import DBOS, DBOSConfig, DBOSPortableJSONSerializer, SetWorkflowID

from agent_plugins import AgentPluginError
from splox.agents.hosting import LiveWorkers
from splox.machine import InputError, SploxError, current, sole_cause

from .._results.plan import Job, Options, Plan, now
from .._results.schema import RunResult
from .._results.store import Finished, trace_path
from .._suite.evaluation import Evaluation, scratch_folder
from .runner import Runner
from .scheduler import Scheduler, sigterm_interrupts

QUEUE = "splox-eval"
SCHEMA = "splox_eval"
LOCKS = 0x73706C78  # the class of our advisory locks: "splx"
HANDED_BACK = "handed back"  # the output of a run whose worker was stopped
POLL_SECONDS = 0.1
PATIENCE_SECONDS = 600
"""How long a coordinator waits while no worker is connected."""


@contextmanager
def _joined(url: str, make_run: Callable[[str, Job], str] | None) -> Iterator[tuple[psycopg.Connection[Any], Any]]:
    """A connection and the queue's workflow. Only with `make_run` is this process a worker."""
    if not url.startswith(("postgresql://", "postgres://")):
        raise InputError("--database-url must start with postgresql://")
    identity = secrets.randbelow(2**31)
    config: DBOSConfig = {
        "name": "splox-eval",
        "system_database_url": url,
        "dbos_system_schema": SCHEMA,
        "application_version": "2",  # of what goes through the queue
        "executor_id": str(identity),
        "serializer": DBOSPortableJSONSerializer(),  # not pickles, which would run what the database says
        "log_level": "ERROR",
    }
    try:
        with psycopg.connect(url, autocommit=True, connect_timeout=15) as connection:
            workers = LiveWorkers(connection, LOCKS)
            if cause := workers.why_unusable(SCHEMA):
                raise InputError(f"The database cannot be used: {cause}.")
            if make_run:
                workers.join(identity)
            DBOS(config=config)

            @DBOS.workflow(name="splox_eval_run")
            def workflow(plan: str, job: list[Any]) -> str:
                assert make_run is not None
                return make_run(plan, Job(*job))

            try:
                DBOS.listen_queues([QUEUE] if make_run else [])
                DBOS.launch()
                yield connection, workflow
            finally:
                DBOS.destroy(destroy_registry=True)
    except psycopg.Error as error:
        raise InputError(f"The database cannot be used: {str(error).strip().splitlines()[0]}") from None


def coordinate(scheduler: Scheduler, url: str, say: Callable[[str], None]) -> None:
    """Queue the missing runs, a few ahead of the workers, and collect them."""
    plan, concurrency = scheduler.plan.model_dump_json(), scheduler.plan.options.concurrency
    jobs = scheduler.jobs()
    waiting: dict[str, Job] = {}
    again: list[Job] = []
    workers: set[str] | None = None
    last_seen = time.monotonic()
    with _joined(url, None) as (connection, workflow):
        queue = DBOS.register_queue(
            QUEUE, worker_concurrency=concurrency, polling_interval_sec=POLL_SECONDS, on_conflict="always_update"
        )
        while True:
            room = max(0, concurrency * (len(workers or ()) + 1) - len(waiting) - len(again))
            due, again = [*again, *islice(jobs, room)], []
            for job in due:
                name = f"{scheduler.plan.id}/{job.stem}"  # so that --resume finds what was finished meanwhile
                with SetWorkflowID(name):
                    queue.enqueue(workflow, plan, list(job))
                waiting[name] = job
            if not waiting:
                return
            time.sleep(POLL_SECONDS)
            scheduler.progress.tick()
            statuses = DBOS.list_workflows(workflow_ids=list(waiting), load_input=False)
            before, workers = workers, LiveWorkers(connection, LOCKS).present()
            if workers != before:
                say(
                    f"Workers connected: {len(workers)}."
                    + " Start one with `splox plugin eval worker`." * (not workers)
                )
            if orphans := [s.workflow_id for s in statuses if s.status == "PENDING" and s.executor_id not in workers]:
                DBOS.resume_workflows(orphans, queue_name=QUEUE)
            ended = [status for status in statuses if status.status not in ("PENDING", "ENQUEUED")]
            for status in ended:
                job = waiting.pop(status.workflow_id)
                if status.output == HANDED_BACK:
                    again.append(job)
                elif status.output:
                    scheduler.accept(Finished.model_validate_json(status.output))
                else:
                    scheduler.accept(_failed(job, f"its worker failed: {status.error or status.status}"))
            if ended:
                DBOS.delete_workflows([status.workflow_id for status in ended])
            last_seen = time.monotonic() if workers else last_seen
            if time.monotonic() - last_seen > PATIENCE_SECONDS:
                say(f"No worker came for {PATIENCE_SECONDS} s.")
                return


def _failed(job: Job, error: str) -> Finished:
    run = RunResult(number=job.number, started_at=now(), trace_path=trace_path(job), error=error)
    return Finished(case=job.case, arm=job.arm, run=run)


def work(url: str, typed: Options, say: Callable[[str], None]) -> None:
    """Make runs until interrupted. `typed` has this machine's path of the plugin, and what the person allows here."""
    worker, stopping = _Worker(typed, say), threading.Event()
    with sigterm_interrupts(), asyncio.Runner() as main:
        loop = main.get_loop()

        def make_run(plan: str, job: Job) -> str:
            making = asyncio.run_coroutine_threadsafe(worker.run(Plan.model_validate_json(plan), job), loop)
            while not (making.done() or stopping.is_set()):
                wait([making], timeout=1)
            return HANDED_BACK if making.cancelled() or not making.done() else making.result().model_dump_json()

        async def serve(connection: psycopg.Connection[Any]) -> None:
            async with worker.stack:
                try:
                    while True:  # without its lock, this worker's runs are being given to others
                        await asyncio.to_thread(connection.execute, "SELECT 1")
                        await asyncio.sleep(5)
                finally:
                    stopping.set()
                    await worker.stop()

        with _joined(url, make_run) as (connection, _):
            say("Waiting for runs.")
            main.run(serve(connection))


class _Worker:
    def __init__(self, typed: Options, say: Callable[[str], None]) -> None:
        self.stack = AsyncExitStack()
        self._typed, self._say = typed, say
        self._runners: dict[str, Runner] = {}
        self._preparing = asyncio.Lock()
        self._running: WeakSet[asyncio.Task[Any]] = WeakSet()
        self._stopped = False

    async def stop(self) -> None:
        """End the runs before their folders go, or they would be scored on what is left."""
        self._stopped = True
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    async def run(self, plan: Plan, job: Job) -> Finished:
        task = asyncio.current_task()
        if self._stopped or task is None:
            raise asyncio.CancelledError
        self._running.add(task)
        try:
            async with self._preparing:
                key = plan.model_dump_json()
                runner = self._runners[key] = self._runners.get(key) or await self._prepare(plan)
            finished = await runner.run(job)
        except* (SploxError, AgentPluginError) as group:
            finished = _failed(job, f"the worker on {socket.gethostname()} cannot make it: {sole_cause(group)}")
        self._say(f"{job.stem}: {finished.run.error or finished.run.score}")
        return finished

    async def _prepare(self, plan: Plan) -> Runner:
        typed, asked = self._typed, plan.options
        # Whoever can write to the database wrote the plan, so it allows nothing by itself.
        if lacking := asked.rights_beyond(typed):
            raise InputError(f"the evaluation has {' '.join(lacking)}. To accept that, start the worker with it too.")
        path = typed.path or asked.path
        if path and asked.package and path != current().tree and not typed.trust_plugin:
            raise InputError(
                f"{path} would count as a tree of yours. Set SPLOX_TREE_DIR to it, or pass --trust-plugin."
            )
        if asked.record or asked.replay:
            raise InputError("a worker neither records nor replays.")
        options = asked.model_copy(update={"path": path, "yes": typed.yes, "unattended": True})
        evaluation = Evaluation(options, self.stack.enter_context(scratch_folder()))
        if changed := plan.identity.model_copy(update=evaluation.digests()).differences(plan.identity):
            raise InputError(f"its copy of {changed} at {evaluation.target.root} differs. Check out the same commit.")
        await evaluation.try_code()
        runner = Runner(evaluation, plan.identity)
        await self.stack.enter_async_context(runner.connected())
        return runner
