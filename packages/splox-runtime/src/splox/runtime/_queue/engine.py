"""DBOS, which queues the turns, holds their records, and starts them again after a crash.

A turn's workflow has one step, and keeps its journal as events. DBOS lets only the workflow's current owner write
those, so a worker that was taken for dead can start nothing new.
"""

import asyncio
import logging
import secrets
import sqlite3
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import ExitStack, closing, nullcontext
from contextvars import Context
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dbos import DBOS, DBOSConfig, DBOSPortableJSONSerializer, SetWorkflowID, WorkflowStatus
from sqlalchemy import URL

from splox.agents.hosting import LiveWorkers
from splox.machine import SploxError, database_error, file_lock

from .._turn.scopes import digest

if TYPE_CHECKING:
    import psycopg

VERSION = 1
"""The records' format. It is DBOS's application version, so that any build which reads them takes over the turns."""

QUEUE = "turns"
WORKERS_LOCK = 0x73706C72  # "splr"
TAKEOVER_POLL_SECONDS = 1

_FINISHED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]

log = logging.getLogger("splox.runtime")


class Engine:
    def __init__(
        self,
        run_turn: Callable[[str, str], Coroutine[Any, Any, None]],
        run_command: Callable[[str], Coroutine[Any, Any, str]],
        report_command: Callable[[dict[str, Any], str], Awaitable[None]],
    ) -> None:
        # Stored turns name their workflows and steps, so these names never change.
        @DBOS.workflow(name="turn", max_recovery_attempts=None)
        async def turn(chat_id: str, turn_id: str) -> None:
            await DBOS.run_step_async({"name": "turn"}, run_turn, chat_id, turn_id)

        @DBOS.workflow(name="command", max_recovery_attempts=None)
        async def command(name: str, details: dict[str, Any]) -> None:
            output = await DBOS.run_step_async({"name": "run"}, run_command, name)
            await report_command(details, output)

        self._turn, self._command = turn, command
        self._workers: LiveWorkers | None = None
        self._held = ExitStack()  # for as long as this process lives
        self._writing: asyncio.Lock | nullcontext[None] = nullcontext()

    async def open(self, folder: Path, machine_id: str, url: str | None, turns: int) -> None:
        name = digest(machine_id)[:12]
        schema = f"splox_runtime_{name}"
        if url:
            self._workers = LiveWorkers(await asyncio.to_thread(_connect, url, schema), WORKERS_LOCK)
            executor = str(await asyncio.to_thread(self._workers.join, secrets.randbelow(2**31)))
        else:
            url, executor = await self._claim(folder / f"{name}.db"), "daemon"
        config: DBOSConfig = {
            "name": "splox-runtime",
            "system_database_url": url,
            "dbos_system_schema": schema,
            "application_version": str(VERSION),
            "executor_id": executor,
            "serializer": DBOSPortableJSONSerializer(),  # not pickles, which would run what the database says
            "log_level": "WARNING",
        }
        DBOS(config=config)
        DBOS.launch()  # here, so that recovered workflows run on this loop
        versions = [version["version_name"] for version in await DBOS.list_application_versions_async()]
        if (newest := max(map(int, versions))) > VERSION:
            raise SploxError(f"The turns are stored in format {newest}, and this Splox reads {VERSION}. Upgrade Splox.")
        self._queue = await DBOS.register_queue_async(QUEUE, worker_concurrency=turns, on_conflict="always_update")

    async def enqueue(self, chat_id: str, turn_id: str) -> bool:
        """Queue the turn, unless it is queued or running. Return False if it has finished."""
        name = _workflow_id(chat_id, turn_id)
        if status := await DBOS.get_workflow_status_async(name):
            return status.status not in _FINISHED
        async with self._writing:
            with SetWorkflowID(name):
                await self._queue.enqueue_async(self._turn, chat_id, turn_id)
        DBOS.wake_queue(QUEUE)
        return True

    async def start_command(self, chat_id: str, name: str, details: dict[str, Any]) -> None:
        async def start() -> None:
            with SetWorkflowID(f"{digest(chat_id)}/command/{name}"):
                await DBOS.start_workflow_async(self._command, name, details)

        await asyncio.create_task(start(), context=Context())  # outside the turn's workflow, which it outlives

    async def records(self, chat_id: str, turn_id: str) -> dict[str, str]:
        return await DBOS.get_all_events_async(_workflow_id(chat_id, turn_id))

    async def store(self, key: str, record: str) -> None:
        """Add to the records of the turn that calls."""
        async with self._writing:
            await DBOS.set_event_async(key, record)

    async def inherited(self, chat_id: str, turn_id: str, key: str) -> str | None:
        """The record `key` of the chat's latest other turn that has one. What is finished and older is deleted."""
        earlier = await _workflows_of(chat_id)
        for index, status in enumerate(earlier):
            if status.name != "turn" or status.workflow_id == _workflow_id(chat_id, turn_id):
                continue
            record: str | None = await DBOS.get_event_async(status.workflow_id, key, timeout_seconds=0)
            if record is not None:
                await self._delete_finished(earlier[index + 1 :])
                return record
        return None

    async def forget(self, chat_id: str) -> bool:
        """Delete a chat's records. False while some must stay, since their turn or command has not ended."""
        return await self._delete_finished(await _workflows_of(chat_id))

    async def watch(self) -> None:
        """Take over the turns of dead workers. Raises SploxError if this one loses its database connection."""
        if self._workers is None:
            return
        import psycopg

        while True:
            try:
                await asyncio.to_thread(self._workers.present)
                # In this order: whoever held a workflow had joined before, so one that is absent now is dead.
                held = await DBOS.list_workflows_async(status="PENDING", load_input=False, load_output=False)
                present = await asyncio.to_thread(self._workers.present)
            except psycopg.Error as error:
                raise SploxError(f"The connection to the database was lost: {_first_line(error)}") from None
            if dead := sorted({str(status.executor_id) for status in held} - present):
                taken = await DBOS.recover_workflows_async(dead)
                log.info("Took over %d turns and commands from %d workers that are gone.", len(taken), len(dead))
                DBOS.wake_queue(QUEUE)
            await asyncio.sleep(TAKEOVER_POLL_SECONDS)

    async def _delete_finished(self, workflows: list[WorkflowStatus]) -> bool:
        """Delete those that have finished, and return whether all had."""
        if finished := [workflow.workflow_id for workflow in workflows if workflow.status in _FINISHED]:
            async with self._writing:
                await DBOS.delete_workflows_async(finished)
        return len(finished) == len(workflows)

    async def _claim(self, path: Path) -> str:
        """Wait for the process that had the link before to end, and make the database ours."""
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        await asyncio.to_thread(self._held.enter_context, file_lock(path.with_suffix(".lock")))
        try:
            with closing(sqlite3.connect(path)) as database:
                database.execute("PRAGMA journal_mode = WAL")
        except sqlite3.Error as error:
            raise database_error(path, error) from error
        self._writing = asyncio.Lock()  # SQLite makes a second writer sleep and retry, which is slower
        return URL.create("sqlite", database=str(path)).render_as_string()


def _workflow_id(chat_id: str, turn_id: str) -> str:
    return f"{digest(chat_id)}/turn/{turn_id}"


async def _workflows_of(chat_id: str) -> list[WorkflowStatus]:
    """Return a chat's turns and commands, the latest first."""
    prefix = f"{digest(chat_id)}/"
    return await DBOS.list_workflows_async(
        workflow_id_prefix=prefix, sort_desc=True, load_input=False, load_output=False
    )


def _connect(url: str, schema: str) -> "psycopg.Connection[Any]":
    """Also refuses the databases on which DBOS would fail with a traceback."""
    import psycopg

    try:
        connection = psycopg.connect(url, autocommit=True, connect_timeout=15)
    except psycopg.Error as error:
        raise SploxError(f"The database cannot be used: {_first_line(error)}") from None
    if not (cause := LiveWorkers(connection, WORKERS_LOCK).why_unusable(schema)):
        return connection
    connection.close()
    raise SploxError(f"The database cannot be used: {cause}.")


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
