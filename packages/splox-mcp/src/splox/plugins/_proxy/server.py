"""One MCP server in front of all of a machine's plugins. Each call passes the gate as a model's would."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from importlib.metadata import version
from typing import Any, TypeVar
from uuid import uuid4

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.context import CallNext, HandlerResult
from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity
from mcp.shared.exceptions import MCPError

from agent_plugins import AgentPluginError
from agent_plugins.documents import did_you_mean
from splox import guard
from splox.machine import InputError, Machine, SploxError, bind, current

from .. import SkillCatalogue
from .._address.results import unsaid_structure
from .changes import Changes
from .commands import DEFAULT_SECONDS, run_command
from .elicitation import InputRequired, asker, require_yes
from .greeting import greeting
from .kinds import ALL, Kinds
from .peer import current_peer
from .reading import Reading, connected, passed_on
from .selection import EVERYTHING, Selection
from .tasks import Tasks
from .tools import CALL, DEFAULT_RESULTS, EXEC, READ, SEARCH, SKILL, Catalogue, current_revision, read_catalogue
from .uris import Uris

T = TypeVar("T")

NAME = "splox"
FRESH_SECONDS = 30
GREETING_SECONDS = 10
"""How long a client that connects waits for the instructions of servers that have never been started."""

_KINDS = {str: "a string", int: "a whole number", dict: "an object", list: "a list"}


def gate_server(
    machine: Machine,
    *,
    search: bool | None = None,
    skills: Kinds = ALL,
    selection: Selection = EVERYTHING,
    answering: guard.Asker | None = None,
) -> Server[Any]:
    """With `answering`, the gate's questions about a call go there, and not to the client."""
    front = _Front(machine.replace(turn_id=machine.turn_id or str(uuid4())), search, skills, selection, answering)
    server = Server(
        NAME,
        version=version("splox-mcp"),
        lifespan=front.running,
        on_list_tools=front.list_tools,
        on_call_tool=front.call_tool,
        get_tool_input_schema=lambda name: None,  # else each call over HTTP would list all tools first
    )
    # An answer counts only for the call, and the arguments, that the person was asked about.
    server.middleware.append(RequestStateBoundary(RequestStateSecurity.ephemeral(), default_audience=NAME))
    server.middleware.append(front.around)
    for part in (front.tasks, front.changes, front.reading):
        part.add_to(server)
    return server


class _Front:
    def __init__(
        self, machine: Machine, search: bool | None, skills: Kinds, selection: Selection, answering: guard.Asker | None
    ) -> None:
        self._answering = answering
        self._machine = machine
        self._skills = skills
        self._selection = selection
        self._read_anew = partial(read_catalogue, skills=skills, selection=selection, search=search)
        self._catalogue: Catalogue | None = None
        self._lock = asyncio.Lock()
        self._greeted: asyncio.Task[Catalogue] | None = None
        self._uris = Uris()
        self.tasks = Tasks()
        self.changes = Changes(machine, self._read, self._uris)
        self.reading = Reading(self._read, self._uris, skills)

    @asynccontextmanager
    async def running(self, server: object) -> AsyncIterator[None]:
        try:
            async with self.changes.running():
                yield
        finally:
            self.tasks.close()

    async def around(self, ctx: ServerRequestContext[Any], call_next: CallNext) -> HandlerResult:
        """Each request acts on this machine, and puts no question to the terminal that the server runs in."""
        with bind(self._machine_for(ctx)), guard.asking(guard.nobody):
            result: Any = await call_next(ctx)
        if ctx.method not in ("initialize", "server/discover"):
            return result  # type: ignore[no-any-return]
        self._greeted = reading = asyncio.create_task(self._read(0))
        reading.add_done_callback(lambda _: reading.cancelled() or reading.exception())  # the listing reports it
        await asyncio.wait([reading], timeout=GREETING_SECONDS)
        servers = reading.result().servers if reading.done() and not reading.exception() else ()
        return dict(result) | greeting(result.get("protocolVersion", ctx.protocol_version), servers)

    async def list_tools(self, context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        greeted, self._greeted = self._greeted, None
        try:
            catalogue = await self._read(GREETING_SECONDS if greeted else 0)
        except (SploxError, AgentPluginError) as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from error
        return types.ListToolsResult.model_validate({"tools": catalogue.listing()})

    async def call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        try:
            with guard.asking(self._answering or asker(current_peer.get(), params)):
                require_yes(params)
                result = await self._call(params.name, params.arguments or {})
        except InputRequired as question:
            return question.result
        except (SploxError, AgentPluginError, OSError) as error:
            result = _text(str(error)) | {"isError": True}
        return types.CallToolResult.model_validate(result)

    def _machine_for(self, context: ServerRequestContext[Any]) -> Machine:
        """Without a name from the person, a client goes by the one that it gives itself."""
        said = context.session.client_params
        return self._machine.replace(client=self._machine.client or (said.client_info.name if said else None))

    async def _call(self, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        only_reading = name == READ
        if name in (CALL, READ):
            name, arguments = _argument(arguments, "name", str), _argument(arguments, "arguments", dict, {})
        if name == SEARCH:
            return await self._find(arguments)
        if name == SKILL and self._skills:
            return await self._read_skill(arguments)
        if name == EXEC and not only_reading:
            return await self._exec(arguments)

        catalogue = self._catalogue
        if catalogue is None or name not in catalogue.tools or only_reading:  # an update may have changed its hints
            catalogue = await self._read(FRESH_SECONDS)
        if only_reading and (name == EXEC or (name in catalogue.tools and not catalogue.tools[name].is_read_only)):
            raise InputError(f"{name} was not run, since it is not marked as read-only. Call it with {CALL}.")
        if (offered := catalogue.tools.get(name)) is None:
            hint = " ".join(filter(None, [did_you_mean(name, catalogue.allowed), catalogue.notice]))
            raise InputError(f"There is no tool {name!r}. {hint}".rstrip())
        async with connected(offered.address) as server:
            result = await server.call_tool(offered.tool["name"], offered.repaired.own_arguments(arguments))
        content = [self._uris.linked(offered.address, part) for part in result["content"]]
        return _for_any_client(passed_on(result) | {"content": content})

    async def _find(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        query, limit = _argument(arguments, "query", str), _argument(arguments, "limit", int, DEFAULT_RESULTS)
        await guard.authorize(SEARCH, "read", arguments)
        found = await asyncio.to_thread((await self._read(FRESH_SECONDS)).search, query, max(limit, 1))
        return _text(json.dumps(found, ensure_ascii=False) if any(found.values()) else "No match. Try other words.")

    async def _read_skill(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        name, file = _argument(arguments, "skill", str), _argument(arguments, "file", str, "")
        await guard.authorize(SKILL, "read", arguments)

        def read() -> str:
            usable = guard.usable_packages().values()  # a seal may have broken since the listing
            picked = (one for one in usable if one.kind in self._skills and self._selection.has_plugin(one.name))
            return SkillCatalogue(picked).read(name, file)

        return _text(await asyncio.to_thread(read))

    async def _exec(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        machine = current()
        text, failed = await run_command(
            machine,
            _argument(arguments, "plugin", str),
            [str(word) for word in _argument(arguments, "command", list)],
            cwd=machine.path(_argument(arguments, "cwd", str, ".")),
            stdin=_argument(arguments, "stdin", str, ""),
            seconds=_argument(arguments, "timeout", int, DEFAULT_SECONDS),
            selection=self._selection,
        )
        return _text(text) | {"isError": failed}

    async def _read(self, seconds: float = FRESH_SECONDS) -> Catalogue:
        """A catalogue that is at most that old, and of the current revision."""
        oldest = time.monotonic() - seconds
        async with self._lock:
            known = self._catalogue
            if known is None or known.made < oldest or known.revision != current_revision(self._machine):
                known = await self._read_anew(self._machine.replace())
                self._uris.update(known.servers)
                self.changes.offered(known)
            self._catalogue = known
            return known


def _argument(arguments: Mapping[str, Any], name: str, kind: type[T], default: T | None = None) -> T:
    value = default if arguments.get(name) is None else arguments[name]
    if isinstance(value, str) and kind is not str:
        with suppress(ValueError, RecursionError):  # models often write an object or a number as its JSON text
            value = json.loads(value)
    if isinstance(value, float) and value.is_integer():  # JSON Schema counts 30.0 as an integer
        value = int(value)
    if not isinstance(value, kind):
        raise InputError(f"The argument {name!r} must be {_KINDS[kind]}.")
    return value


def _text(text: str) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": text}]}


def _for_any_client(result: Mapping[str, Any]) -> dict[str, Any]:
    passed = {key: result[key] for key in ("content", "isError", "_meta") if key in result}
    if text := unsaid_structure(result):  # many clients show their model only the content
        passed["content"] = [*result["content"], *_text(text)["content"]]
    if isinstance(result.get("structuredContent"), dict):  # older clients take no other
        passed["structuredContent"] = result["structuredContent"]
    return passed
