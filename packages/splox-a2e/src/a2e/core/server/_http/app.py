"""The host as an ASGI application: requests come by POST, and replies go down one event stream.

A POST that names the stream in `X-Stream-Id` gets, in its own response, the numbered events that are ready in 20 ms.
"""

import asyncio
import ipaddress
import json
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from a2e._ids import RecentIds, new_id
from a2e.core.server._host.state import HostState
from a2e.core.server._http.outbox import Outbox
from a2e.core.server._session.session import open_session
from a2e.schema import TransportOptions

Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Any], Awaitable[None]]

HANDSHAKE_SECONDS = 30
HEARTBEAT_SECONDS = 15
_QUICK_SECONDS = 0.02
_STREAM_HEADERS = (
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),  # or nginx holds replies back until it has a buffer full
)


class _RefusedError(Exception):
    def __init__(self, status: int, reason: str) -> None:
        self.status = status
        self.reason = reason


class _Channel:
    """A session with its HTTP state."""

    def __init__(self, host: HostState) -> None:
        self.outbox = Outbox(host.config.global_limits.max_queue)
        self.session = open_session(host, self.outbox.put, self.outbox.close)
        self.opened_at = self.seen_at = time.monotonic()
        self.stream: object = None
        self.ids = RecentIds()

    def close(self) -> None:
        self.outbox.close()
        self.session.close()


class Application:
    def __init__(self, host: HostState) -> None:
        options = host.config.transport.config if host.config.transport else TransportOptions()
        self._host = host
        self._limits = host.config.global_limits
        self._channels: dict[bytes, _Channel] = {}
        self._routes = {
            ("GET", "/health"): self._health,
            ("POST", "/session"): self._open,
            ("POST", options.send_path): self._accept,
            ("GET", options.stream_path): self._stream,
        }

    async def __call__(self, scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
        try:
            if (route := self._routes.get((scope["method"], scope["path"]))) is None:
                raise _RefusedError(404, "This host serves " + ", ".join(map(" ".join, self._routes)) + ".")
            await route(dict(scope["headers"]), receive, send)
        except _RefusedError as refusal:
            await _respond(send, json.dumps({"error": refusal.reason}).encode(), refusal.status)

    async def sweep(self) -> None:
        """Keep freeing the sessions that have ended, are idle, or never finished a handshake."""
        idle = self._limits.session_idle_timeout
        while True:
            await asyncio.sleep(min(idle / 2, 5))
            now = time.monotonic()
            for id, channel in list(self._channels.items()):
                left = channel.stream is None and (channel.outbox.closed or now - channel.seen_at > idle)
                allowed = HANDSHAKE_SECONDS + (self._limits.request_timeout if channel.session.id else 0)
                if left or (not channel.session.established and now - channel.opened_at > allowed):
                    self._channels.pop(id).close()

    async def _health(self, headers: dict[bytes, bytes], receive: Receive, send: Send) -> None:
        await _respond(send, b'{"status":"ok"}')

    async def _open(self, headers: dict[bytes, bytes], receive: Receive, send: Send) -> None:
        if not self._host.config.auth_token and not _is_local_program(headers):
            raise _RefusedError(403, "Without an auth_token, this host serves only programs that call it on loopback.")
        try:
            channel = _Channel(self._host)
        except ConnectionError as error:
            raise _RefusedError(503, str(error)) from None
        id = new_id().encode()
        self._channels[id] = channel
        await _respond(send, b'{"session_id":"%b"}' % id)

    async def _accept(self, headers: dict[bytes, bytes], receive: Receive, send: Send) -> None:
        channel = self._channel(headers)
        body = bytearray()
        more = True
        while more:
            part = await receive()
            if part["type"] == "http.disconnect":
                return
            if len(body) <= self._limits.max_message_bytes:  # what is over the limit only has to show that it is
                body += part.get("body", b"")
            more = part.get("more_body", False)
        if channel.outbox.closed:
            raise _RefusedError(404, "The session has ended.")
        job = channel.session.parse(bytes(body))
        urgent = job.fields["type"] in ("cancel", "shutdown")
        if (channel.session.full or channel.outbox.full) and not urgent:
            raise _RefusedError(429, "The session's queue is full (max_queue). Read the stream, and try again.")
        # A client that cannot tell whether its POST arrived sends it again. The step must not be taken twice.
        if job.failure or channel.ids.add(job.id):
            channel.session.accept(job)
        # A quick reply can ride on this response, which spares both sides a trip through the stream.
        if (stream_id := headers.get(b"x-stream-id")) and not urgent:
            events = await channel.outbox.intercept(stream_id, _QUICK_SECONDS)
            if events:
                await _respond(send, events, kind=b"text/event-stream")
                return
        await _respond(send, b'{"ok":true}')

    async def _stream(self, headers: dict[bytes, bytes], receive: Receive, send: Send) -> None:
        channel = self._channel(headers)
        outbox = channel.outbox
        received = headers.get(b"last-event-id")
        if received is not None and not (received.isdigit() and len(received) < 20 and outbox.rewind(int(received))):
            raise _RefusedError(410, "The messages after that Last-Event-ID are gone. Start a new session.")
        outbox.stream_id = headers.get(b"x-stream-id")
        channel.stream = gone = asyncio.ensure_future(_disconnection(receive))  # this also retires an older stream
        gone.add_done_callback(lambda _: outbox.news.set())
        outbox.news.set()
        try:
            await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
            while True:
                with suppress(TimeoutError):  # an empty event then lets each end notice when the other is gone
                    async with asyncio.timeout(HEARTBEAT_SECONDS):
                        await outbox.news.wait()
                if gone.done() or channel.stream is not gone:
                    break
                outbox.news.clear()
                last = outbox.closed
                await send({"type": "http.response.body", "body": outbox.take() or b":\n\n", "more_body": True})
                if last:
                    break
            await send({"type": "http.response.body"})
        finally:
            gone.cancel()
            if channel.stream is gone:
                channel.stream, channel.seen_at = None, time.monotonic()

    def _channel(self, headers: dict[bytes, bytes]) -> _Channel:
        if (id := headers.get(b"x-session-id")) is None:
            raise _RefusedError(400, "Send the header X-Session-Id, with an id from POST /session.")
        if (channel := self._channels.get(id)) is None:
            raise _RefusedError(404, "No session has that id. It has ended, or the host was restarted.")
        channel.seen_at = time.monotonic()
        return channel


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _is_local_program(headers: dict[bytes, bytes]) -> bool:
    """Return whether a request is from a local program. A web page sends an Origin, or another Host."""
    try:
        host = urlsplit("//" + headers.get(b"host", b"").decode("latin-1")).hostname
    except ValueError:
        return False
    return b"origin" not in headers and is_loopback(host or "")


async def _respond(send: Send, body: bytes, status: int = 200, kind: bytes = b"application/json") -> None:
    headers = [(b"content-type", kind), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


async def _disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
