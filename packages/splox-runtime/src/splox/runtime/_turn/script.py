"""A turn's script: its agents are shown under the call, and its background commands go to the daemon."""

import asyncio
import secrets
import shlex
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict, replace
from functools import cache
from typing import Any, TypeVar
from urllib.parse import quote

import httpx2
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models import Model

from splox.agents import AgentFile
from splox.agents.hosting import Command
from splox.guard.relay import relay, shell_grant, tell_turn
from splox.machine import current, require_usable_proxy, warn_once

from ..protocol import Entry
from .reporting import Reporting, conversation
from .scopes import Scope, enclosing

T = TypeVar("T")

WAIT_SECONDS = 120


class ScriptHost:
    """The script as a whole is one step of its turn, so nothing in it is recorded."""

    def kept(self, file: AgentFile) -> AgentFile:
        return file

    @asynccontextmanager
    async def running(self, file: AgentFile, prompt: object) -> AsyncIterator[Sequence[AbstractCapability[Any]]]:
        parent = enclosing() or Scope(f"script:{secrets.token_hex(8)}", call_id=current().tool_call_id)
        async with conversation(parent, file, prompt, self._report):
            yield [Reporting(self._report)]

    async def _report(self, entry: Entry) -> None:
        """The shell has no network, so from there the process outside posts it."""
        machine, request = current(), {"entry": entry.model_dump(mode="json")}
        if machine.is_relayed:
            cause = await asyncio.to_thread(relay, machine, do="report", **request)
        else:
            cause = await self.post(request)
        if cause:
            warn_once(f"The platform does not show all that this script's agents do: {cause}")

    async def post(self, request: Mapping[str, Any]) -> str | None:
        """Give the platform a script's entry, with no more rights than a script has. Returns why that failed."""
        machine = current()
        url = f"{machine.api_url}/v1/turns/{quote(machine.turn_id or '', safe='')}/entries"
        require_usable_proxy()
        headers = {"Authorization": f"Bearer {shell_grant(machine.grant or '')}"}
        async with httpx2.AsyncClient(headers=headers, timeout=30, verify=_certificates()) as client:
            return await _post(client, url, request["entry"])

    async def step(self, name: str, work: Callable[[], Awaitable[T]], *, repeatable: bool) -> T:
        return await work()

    def recorded(self, model: Model) -> Model:
        return model

    async def start(self, command: Command) -> None:
        here = replace(command, text=f"cd {shlex.quote(str(current().workspace))} || exit\n{command.text}")
        await asyncio.to_thread(tell_turn, asdict(here))


host = ScriptHost()


@cache
def _certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


async def _post(client: httpx2.AsyncClient, url: str, entry: object) -> str | None:
    """Waits through a restart of the platform. An entry that it turns down is no reason to end the run."""
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        try:
            response = await client.post(url, json=[entry])
            if response.is_success:
                return None
            cause = f"HTTP {response.status_code}"
            is_temporary = response.is_server_error or response.status_code == 429
        except httpx2.TransportError as error:
            cause, is_temporary = str(error) or type(error).__name__, True
        if not is_temporary or time.monotonic() > deadline:
            return cause
        await asyncio.sleep(0.5)
