"""The server that a client takes for its model's provider. It meters, records and replays, and keeps the key outside.

A reply is passed on only when it is whole, so the trace has each call before the client makes it.
"""

import asyncio
import json
import re
import secrets
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from socket import socket

import httpx2
from pydantic_ai import ModelHTTPError
from pydantic_ai.exceptions import ModelAPIError, ModelAuthenticationError, ModelNotFoundError
from pydantic_ai.exceptions import ModelRequestRejectedError as Rejected
from starlette.requests import ClientDisconnect
from starlette.requests import Request as Incoming
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from splox.machine import http_server

from ..._models.endpoint import KEY_HEADERS, Endpoint, Provider, as_counted
from ..._models.metering import Meter
from ..._models.recording import Mismatch
from ..._models.wires.base import Json, Request
from .dialogue import Dialogue

GATE_PATH = "/mcp"
MAX_REQUEST_BYTES = 64 * 2**20

_BYTES_PER_TOKEN = 4
_ASIDE = ["aside"]
"""How a recording knows a request without tools, such as one for a title or to pick a model."""


@dataclass(eq=False)
class Relay:
    provider: Provider
    endpoint: Endpoint | None
    """None in a replay."""
    http: httpx2.AsyncClient
    token: str
    meter: Meter
    dialogue: Dialogue
    gate: ASGIApp | None
    end: Callable[[BaseException], None]
    """Takes what ends the run before the client does."""
    rejected: ModelAPIError | None = None
    """Why the provider rejected the agent's latest request, if it did. The client may try another."""
    _answering: set["asyncio.Task[None]"] = field(default_factory=set)

    @asynccontextmanager
    async def serving(self, listener: socket) -> AsyncIterator[None]:
        lifespan = "on" if self.gate else "off"
        server = http_server(self._app, interface="asgi3", ws="none", lifespan=lifespan, timeout_keep_alive=3600)
        # Not `serve()`, which would take over the process's signals, and takes a fifth of a second to stop.
        server.config.load()
        server.lifespan = server.config.lifespan_class(server.config)
        await server.startup([listener])
        try:
            yield
        finally:
            server.servers[0].close()
            for connection in [*server.server_state.connections]:
                connection.transport.abort()
            for task in self._answering:
                task.cancel()
            await asyncio.gather(*server.server_state.tasks)
            await server.lifespan.shutdown()

    async def _app(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            assert self.gate
            return await self.gate(scope, receive, send)
        # In a task of its own, since the server would log a request that is cancelled.
        app = self.gate if self.gate and scope["path"] == GATE_PATH else self._answer
        self._answering.add(task := asyncio.ensure_future(app(scope, receive, send)))
        await asyncio.wait([task])
        self._answering.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, ClientDisconnect):
            self.end(error)
        if error or task.cancelled():
            while (await receive())["type"] != "http.disconnect":  # with an answer, the client would go on
                pass
        return None

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        incoming, stream = Incoming(scope, receive), _Stream(send)
        try:
            if response := await self._response(incoming, stream):
                await response(scope, receive, send)
        except _Refused as refusal:
            error = {"type": "invalid_request_error", "code": refusal.status, "message": str(refusal)}
            await JSONResponse({"type": "error", "error": error}, refusal.status)(scope, receive, send)

    async def _response(self, incoming: Incoming, stream: "_Stream") -> Response | None:
        wire, path, headers = self.provider.wire, incoming.url.path, incoming.headers
        given = (headers.get(name, "").removeprefix("Bearer ").encode() for name in KEY_HEADERS)
        if not any(secrets.compare_digest(one, self.token.encode()) for one in given):
            raise _Refused(401, "This is not the run's key.")
        is_counting = bool(wire.counting and re.fullmatch(wire.counting, path))
        if incoming.method != "POST" or not (is_counting or re.fullmatch(wire.path, path)):
            raise _Refused(404, "An evaluation passes on only requests to the model.")
        body, target = await _body(incoming), f"{path}?{incoming.url.query}".rstrip("?")
        if is_counting:  # a guess is the same in a replay
            return JSONResponse(dict.fromkeys(["input_tokens", "totalTokens"], len(body) // _BYTES_PER_TOKEN))
        try:
            request = wire.request(path, json.loads(body))
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            raise _Refused(400, f"The request cannot be read: {error!r}") from None
        if request.reaches_out:
            raise _Refused(400, "In an evaluation, the provider may not run tools, fetch URLs or read stored data.")

        delegate = self.dialogue.is_of_delegate(request, headers)
        is_main = bool(request.tools) and not delegate
        lines = self.dialogue.asked(request, delegate=delegate) if request.tools else _ASIDE
        try:
            sent, whole = await self._fetch(target, headers, body, request, lines, stream)
        except Rejected as error:
            is_fatal = isinstance(error, ModelAuthenticationError) or (
                is_main and isinstance(error, ModelNotFoundError)
            )
            if is_fatal or stream.has_begun or not isinstance(error, ModelHTTPError):
                raise
            self.rejected = error if is_main else self.rejected
            return JSONResponse(error.body, error.status_code)
        reply, served_by = wire.reply(whole), self.meter.served_by
        self.meter.count(as_counted(self.provider, whole, reply.model or request.model), paid=bool(self.endpoint))
        if is_main:
            self.rejected = None
        else:
            self.meter.served_by = served_by
        if request.tools:
            self.dialogue.answered(reply, delegate=delegate)
        if not request.streams:
            return Response(sent, media_type="application/json")
        await stream.write(sent, more=False)
        return None

    async def _fetch(
        self,
        target: str,
        headers: Mapping[str, str],
        body: bytes,
        request: Request,
        lines: list[str],
        stream: "_Stream",
    ) -> tuple[bytes, Json]:
        """Return the reply for the client, and assembled: from the provider, or from the recording."""
        wire, recording = self.provider.wire, self.meter.recording
        if self.endpoint:

            async def keep_waiting() -> None:
                if request.streams:
                    await stream.write(b"\n", more=True)

            sent, whole = await self.endpoint.ask(
                self.http, target, headers, body, request, keep_waiting, self._faulted
            )
            if recording:
                recording.keep_lines(lines, whole)
            return sent, whole
        assert recording
        try:
            whole = recording.answer_lines(lines)
        except Mismatch:
            if request.tools:
                raise
            raise _Refused(400, "The recorded run made no such request.") from None
        try:
            wire.reply(whole)
            return wire.write_stream(whole) if request.streams else json.dumps(whole).encode(), whole
        except (LookupError, TypeError, ValueError, AttributeError):
            raise recording.damaged() from None

    def _faulted(self, fault: ModelAPIError) -> None:
        if not isinstance(fault, Rejected):
            self.meter.fault = fault


class _Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class _Stream:
    """A response of server-sent events. It begins with its first write, before which an error can take its place."""

    def __init__(self, send: Send) -> None:
        self._send, self.has_begun = send, False

    async def write(self, data: bytes, *, more: bool) -> None:
        if not self.has_begun:
            self.has_begun, headers = True, [(b"content-type", b"text/event-stream")]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        await self._send({"type": "http.response.body", "body": data, "more_body": more})


async def _body(incoming: Incoming) -> bytes:
    body = bytearray()
    async for chunk in incoming.stream():
        body += chunk
        if len(body) > MAX_REQUEST_BYTES:
            raise _Refused(413, f"A request can be {MAX_REQUEST_BYTES >> 20} MiB.")
    return bytes(body)
