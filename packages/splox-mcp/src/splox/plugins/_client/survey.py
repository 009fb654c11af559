"""List the tools of many servers at once. One that fails is left out, and is waited for only the first time."""

import asyncio
import errno
import os
import shlex
import time
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from agent_plugins import AgentPluginError
from splox.machine import Machine, SploxError, warn_once

from .._address.errors import ServerError
from .._address.resolve import Endpoint
from .connection import _direct_session, cached_tools
from .failures import Failure, last_failure, remember_failure
from .loop import run_async

QUICK_SECONDS = 2.0
"""A server that failed within this time is given as long again, since its cause may be gone by the next run."""

_NAMED = 20
_MACHINE_FAULTS = {errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO, errno.EMFILE, errno.ENFILE, errno.ENOMEM}

_Tools = list[dict[str, Any]]

_retries: dict[Hashable, "asyncio.Task[_Tools | None]"] = {}


@dataclass(frozen=True)
class Survey:
    tools: list[tuple[Endpoint, dict[str, Any]]] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """The addresses of the servers whose tools are left out."""

    @property
    def notice(self) -> str | None:
        """The notice for the model. It quotes no server, and stays the same from run to run."""
        if not self.missing:
            return None
        more = f", and {len(self.missing) - _NAMED} more" if len(self.missing) > _NAMED else ""
        return (
            f"The tools of these servers are missing, as they could not be started: {', '.join(self.missing[:_NAMED])}"
            f"{more}. If the task needs them, say so. The person can see why with `splox mcp tools SERVER`."
        )


async def survey_tools(servers: Iterable[Endpoint]) -> Survey:
    """Return the `cached_tools` of many servers, warning of those that fail. A fault of this machine is raised."""
    starting = asyncio.Semaphore(2 * (os.cpu_count() or 1))  # more at once would all miss their time to start

    async def listed(endpoint: Endpoint) -> _Tools | None:
        try:
            return await _tools(endpoint, starting)
        except (SploxError, AgentPluginError) as error:
            if _is_machine_fault(error, endpoint.machine):
                raise
            warn_once(f"Going without the tools of {endpoint.address}: {' '.join(str(error).split())}")
            return None

    survey, endpoints = Survey(), list(servers)
    for endpoint, tools in zip(endpoints, await asyncio.gather(*map(listed, endpoints)), strict=True):
        if tools is None:
            survey.missing.append(endpoint.address)
        survey.tools.extend((endpoint, tool) for tool in tools or ())
    return survey


async def available_tools(servers: Iterable[Endpoint]) -> list[tuple[Endpoint, dict[str, Any]]]:
    """Only the tools of `survey_tools`."""
    return (await survey_tools(servers)).tools


async def _tools(endpoint: Endpoint, starting: asyncio.Semaphore) -> _Tools:
    if endpoint.machine.is_relayed:
        async with starting:
            return await cached_tools(endpoint)
    if (remembered := endpoint.remembered_tools()) is not None:
        return remembered
    _direct_session()  # imports `mcp`, which is not to count as the server's time, or to stall the servers' loop
    if failure := last_failure(endpoint):
        if (tools := await run_async(_retried(endpoint, failure))) is not None:
            return tools
        advice = f"It is tried again in the background. To wait for it: splox mcp tools {shlex.quote(endpoint.address)}"
        raise SploxError(f"it failed before. {failure.message} {advice}")
    async with starting:
        setup, started = endpoint.gate.start.setup_digest(), time.monotonic()
        try:
            return await cached_tools(endpoint)
        except ServerError as error:
            if not _is_machine_fault(error, endpoint.machine):
                remember_failure(endpoint, Failure(setup, str(error), slow=time.monotonic() - started > QUICK_SECONDS))
            raise


async def _retried(endpoint: Endpoint, failure: Failure) -> _Tools | None:
    """Try the server again. This runs on the servers' loop, so that the attempt outlasts the run that started it."""
    key = os.getpid(), endpoint._key, failure.setup
    if key not in _retries:
        _retries[key] = asyncio.create_task(_attempt(endpoint))
        _retries[key].add_done_callback(lambda _: _retries.pop(key))
    if failure.slow:
        return None
    done, _ = await asyncio.wait([_retries[key]], timeout=QUICK_SECONDS)
    if not done:
        remember_failure(endpoint, replace(failure, slow=True))
    return done.pop().result() if done else None


async def _attempt(endpoint: Endpoint) -> _Tools | None:
    with suppress(Exception):  # nobody waits for it, and the failure is on record
        return await cached_tools(endpoint)
    return None


def _is_machine_fault(error: BaseException | None, machine: Machine) -> bool:
    """Whether the cause is a full disk or the like, or a file of ours that cannot be used."""
    while error is not None:
        if isinstance(error, OSError):
            is_ours = isinstance(error.filename, str) and Path(error.filename).is_relative_to(machine.home)
            if error.errno in _MACHINE_FAULTS or (is_ours and isinstance(error, PermissionError)):
                return True
        error = error.__cause__
    return False
