"""Connect to a server, from blocking code or from asyncio."""

import asyncio
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from splox import guard
from splox.guard._policy.admit import Reply, with_answer, with_answer_async
from splox.machine import Machine, importing

from .._address.resolve import Endpoint, resolve
from .caller import Caller, run_for, run_for_async
from .loop import run, run_async
from .shell_client import RelayedSession

if TYPE_CHECKING:
    from .session import Session

Json = dict[str, Any]

MAX_RESUBSCRIBE_SECONDS = 60


class Connection:
    """A blocking connection to a server. Lists and results are dicts, in MCP's own form.

    Each method raises `splox.guard.Refused` if the gate stops the request, and `ServerError` if the server fails.
    """

    def __init__(self, session: "Session | RelayedSession", caller: Caller | None = None) -> None:
        self._session, self._caller = session, caller

    def list_tools(self) -> list[Json]:
        """Return every tool as MCP describes it (`name`, `description`, `inputSchema`, ...), from all pages."""
        return list(self._request("tools/list", {})["tools"])

    def call_tool(self, name: str, arguments: Mapping[str, Any] | None = None) -> Json:
        """Call a tool, and return its result: `content`, `isError`, and any `structuredContent` and `_meta`."""
        return self._request("tools/call", {"name": name, "arguments": dict(arguments or {})})

    def list_resources(self) -> list[Json]:
        """Return every resource: `uri`, `name`, ..."""
        return list(self._request("resources/list", {})["resources"])

    def list_resource_templates(self) -> list[Json]:
        """Return every template of resources: `uriTemplate`, `name`, ..."""
        return list(self._request("resources/templates/list", {})["resourceTemplates"])

    def read_resource(self, uri: str) -> Json:
        """Return a resource's `contents`, each with a `uri` and either `text` or a base64 `blob`."""
        return self._request("resources/read", {"uri": uri})

    def list_prompts(self) -> list[Json]:
        """Return every prompt: `name`, `description`, `arguments`, ..."""
        return list(self._request("prompts/list", {})["prompts"])

    def get_prompt(self, name: str, arguments: Mapping[str, str] | None = None) -> Json:
        """Return a prompt's `messages`, each with a `role` and a `content`."""
        return self._request("prompts/get", {"name": name, "arguments": dict(arguments or {})})

    def complete(self, ref: Mapping[str, str], name: str, value: str, known: Mapping[str, str] | None = None) -> Json:
        """Return the `values` that the server suggests for the argument `name`, which so far is `value`.

        `ref` is `{"type": "ref/prompt", "name": ...}` or `{"type": "ref/resource", "uri": TEMPLATE}`. `known` has the
        other arguments.
        """
        return self._request("completion/complete", _completing(ref, name, value, known))

    def list_skills(self) -> list[Json]:
        """Return the skills that the server itself offers: `uri`, `frontmatter`, and the `resources` to read."""
        return list(self._request("skills/list", {})["skills"])

    def instructions(self) -> str:
        """Return what the server tells a model about its use, or an empty string."""
        return str(self._request("server/discover", {})["instructions"])

    def _request(self, method: str, params: Mapping[str, Any]) -> Json:
        session, caller = self._session, self._caller

        def attempt(reply: Reply | None) -> Json:
            if caller is None:
                return run(session.request(method, params, reply))
            return run_for(caller, partial(session.request, method, params, reply))

        return with_answer(attempt, session.endpoint.machine)


class AsyncConnection:
    """`Connection`, for asyncio. Cancelling a request cancels it at the server too."""

    def __init__(self, session: "Session | RelayedSession", caller: Caller | None = None) -> None:
        self._session, self._caller = session, caller

    async def list_tools(self) -> list[Json]:
        return list((await self._request("tools/list", {}))["tools"])

    async def call_tool(self, name: str, arguments: Mapping[str, Any] | None = None) -> Json:
        return await self._request("tools/call", {"name": name, "arguments": dict(arguments or {})})

    async def list_resources(self) -> list[Json]:
        return list((await self._request("resources/list", {}))["resources"])

    async def list_resource_templates(self) -> list[Json]:
        return list((await self._request("resources/templates/list", {}))["resourceTemplates"])

    async def read_resource(self, uri: str) -> Json:
        return await self._request("resources/read", {"uri": uri})

    async def list_prompts(self) -> list[Json]:
        return list((await self._request("prompts/list", {}))["prompts"])

    async def get_prompt(self, name: str, arguments: Mapping[str, str] | None = None) -> Json:
        return await self._request("prompts/get", {"name": name, "arguments": dict(arguments or {})})

    async def complete(
        self, ref: Mapping[str, str], name: str, value: str, known: Mapping[str, str] | None = None
    ) -> Json:
        return await self._request("completion/complete", _completing(ref, name, value, known))

    async def list_skills(self) -> list[Json]:
        return list((await self._request("skills/list", {}))["skills"])

    async def instructions(self) -> str:
        return str((await self._request("server/discover", {}))["instructions"])

    async def updates(self, uri: str) -> AsyncGenerator[str, None]:
        """Yield `uri` once the server has taken the subscription, and again whenever the resource may have changed.

        Closing the generator unsubscribes. If the server is restarted, the subscription is made again.
        """
        changed = asyncio.Event()
        connection = AsyncConnection(self._session, Caller(on_update=lambda _: changed.set()))

        async def hold() -> None:
            pause = 0.1
            while True:
                await connection._request("resources/subscribe", {"uri": uri})
                await asyncio.sleep(pause := min(2 * pause, MAX_RESUBSCRIBE_SECONDS))

        holding = asyncio.create_task(hold())
        holding.add_done_callback(lambda _: changed.set())
        try:
            while await changed.wait() and not holding.done():
                changed.clear()
                yield uri
            holding.result()
        finally:
            holding.cancel()

    async def _request(self, method: str, params: Mapping[str, Any]) -> Json:
        session, caller = self._session, self._caller

        def attempt(reply: Reply | None) -> Awaitable[Json]:
            if caller is None:
                return run_async(session.request(method, params, reply))
            return run_for_async(caller, partial(session.request, method, params, reply))

        return await with_answer_async(attempt, session.endpoint.machine)


def _completing(ref: Mapping[str, str], name: str, value: str, known: Mapping[str, str] | None) -> Json:
    return {"ref": dict(ref), "argument": {"name": name, "value": value}, "context": {"arguments": dict(known or {})}}


class Connector:
    """What `connect` returns: enter it with `with` or `async with`. The server stays warm after the block."""

    def __init__(self, session: "Session | RelayedSession", caller: Caller | None = None) -> None:
        self._session, self._caller = session, caller

    def __enter__(self) -> Connection:
        if not self._session.is_open:
            run(self._session.open())
        return Connection(self._session, self._caller)

    def __exit__(self, *exc_info: object) -> None:
        pass

    async def __aenter__(self) -> AsyncConnection:
        if not self._session.is_open:
            await run_async(self._session.open())
        return AsyncConnection(self._session, self._caller)

    async def __aexit__(self, *exc_info: object) -> None:
        pass


def connect(
    address: str | Endpoint, *, start_timeout: float = 30, call_timeout: float = 600, caller: Caller | None = None
) -> Connector:
    """Connect to `<package>/<server>`, `system:<server>`, `app:<name>` or a URL. Timeouts are in seconds.

    `caller` takes the progress, the log and the questions of this connection's requests.

    Raises `InputError` for a bad address. Entering the result starts the server, and raises `ServerError` or
    `splox.guard.Refused` if it cannot.
    """
    endpoint = resolve(address) if isinstance(address, str) else address
    return Connector(_session(endpoint, start_timeout, call_timeout), caller)


def _session(endpoint: Endpoint, start_timeout: float, call_timeout: float) -> "Session | RelayedSession":
    if endpoint.machine.is_relayed:
        return RelayedSession(endpoint, start_timeout, call_timeout)

    return _direct_session()(endpoint, start_timeout, call_timeout)


@cache
def _direct_session() -> "Callable[[Endpoint, float, float], Session]":
    """Import `mcp`, which takes most of a second."""
    with importing():
        from .session import session
    return session


async def cached_tools(address: str | Endpoint, *, start_timeout: float = 30) -> list[dict[str, Any]]:
    """Return a server's tools as it last listed them. It is started only if its plugin has changed since."""
    endpoint = resolve(address) if isinstance(address, str) else address
    if not endpoint.machine.is_relayed and (remembered := endpoint.remembered_tools()) is not None:
        return remembered
    session = _session(endpoint, start_timeout, call_timeout=0)  # it calls nothing
    tools = await AsyncConnection(session).list_tools()
    if not isinstance(session, RelayedSession):
        await run_async(session.stop_if_spare())
    return tools


def check(tool: str, machine: Machine | None = None) -> "guard.Verdict":
    """Like `splox.guard.check`, but a server whose tools are not known yet is started, confined, to list them."""

    def list_tools(address: str) -> list[dict[str, Any]]:
        with connect(resolve(address, machine)) as server:
            return server.list_tools()

    return guard.check(tool, machine, list_tools=list_tools)


def stop_servers(machine: Machine | None = None) -> None:
    """Stop the warm servers of one machine's workspace and data folder, or all, and wait for them to end."""
    if f"{__package__}.pool" in sys.modules:  # else none was ever started
        from .pool import pool

        run(pool().stop(machine))
