"""The sandbox's only way out: an HTTP proxy that connects to granted hosts and to nothing else."""

import asyncio
import re
import socket
from asyncio import StreamReader, StreamWriter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

import h11

from splox.machine import warn_once

from .dns import Names
from .hosts import LOOPBACK, WEB_PORTS, Blocked, allows, as_address, canonical, grant_for, is_public, join, split
from .upstream import UpstreamError, tunnel, upstream_for

MAX_CONNECTIONS = 128  # each costs two of our own file descriptors
MAX_QUESTIONS = 20  # for one run, so that a scan cannot flood the user with them
CONNECT_SECONDS = 20
DNS_PORT, HTTP_PORT = 53, 80

_TUNNEL_OPEN = b"HTTP/1.1 200 OK\r\n\r\n"
_OUR_HEADERS = re.compile(rb"(?i)host|connection|proxy-.*")


class Refusal(Exception):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        body = f"splox: {reason}\n".encode()
        head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: text/plain\r\nConnection: close\r\n"
        self.response = f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


@dataclass(frozen=True)
class Request:
    host: str
    port: int
    head: bytes | None
    """What to send on, or None for a tunnel."""


def parse_request(head: bytes) -> Request:
    """Read the head of a request to a proxy. Raises ValueError if it is none."""
    reader = h11.Connection(h11.SERVER)
    reader.receive_data(head)
    try:
        request = reader.next_event()
        if not isinstance(request, h11.Request) or reader.trailing_data[0]:  # a stray line end has ended it early
            raise ValueError("not one request")
    except h11.ProtocolError as error:
        raise ValueError(error) from None
    target = request.target.decode()
    if request.method == b"CONNECT":
        host, port = split(target)
        return Request(canonical(host), port or 443, None)
    if (url := urlsplit(target)).scheme != "http":
        raise ValueError(target)
    host, port = split(authority := url.netloc.rpartition("@")[2])
    # One request per connection, as the next one may be for another host. Host must name the one that was judged.
    connection = "Upgrade" if b"upgrade" in dict(request.headers) else "close"
    start = f"{url.path or '/'}{'?' if url.query else ''}{url.query} HTTP/{request.http_version.decode()}"
    lines = [request.method + f" {start}\r\nHost: {authority}\r\nConnection: {connection}".encode()]
    lines += [b"%s: %s" % field for field in request.headers.raw_items() if not _OUR_HEADERS.fullmatch(field[0])]
    return Request(canonical(host), port or 80, b"\r\n".join([*lines, b"", b""]))


async def resolve(host: str) -> list[str]:
    if as_address(host):
        return [LOOPBACK, "::1"] if host == LOOPBACK else [host]
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


async def route(grants: Sequence[str], host: str, port: int, *, has_upstream: bool = False) -> list[str] | Blocked:
    """Those of a host's addresses that are public or granted; none if the user's proxy is to make the connection.

    Connect to these very addresses, so that a second lookup cannot give another.
    """
    try:
        found = await resolve(host)
    except socket.gaierror:
        if not has_upstream:
            raise
        # Behind a proxy, outside names often do not resolve. The proxy may know those of the office's own network too.
        if allows([grant for grant in grants if split(grant)[0] != "*"], host, port):
            return []
        reason = f"Only your proxy can look {host} up, and it may be private, so it needs a grant by name."
        return Blocked(host, port, grant_for(host, port), reason)
    if has_upstream and all(map(is_public, found)):
        return []
    if permitted := [address for address in found if is_public(address) or allows(grants, address, port)]:
        return permitted
    address = canonical(found[0])
    reason = f"{host} leads to {address}, a private address or this machine's own, which needs its own grant."
    return Blocked(host, port, join(address, port), reason)


class Proxy:
    def __init__(
        self,
        grants: Sequence[str],
        on_blocked: Callable[[Blocked], None],
        *,
        ask: Callable[[Blocked], Future[bool]] | None = None,
        services: Mapping[str, Path] | None = None,
        listeners: Callable[[int], object] = bool,
    ) -> None:
        """The arguments are those of `Confinement`. `listeners` tells whether anything listens on a local port."""
        self._listeners = listeners
        self._grants = [*grants]
        self._on_blocked = on_blocked
        self._ask = ask
        self._services = services or {}
        self._answers: dict[str, asyncio.Future[bool]] = {}
        self._names = Names(self._admit_name)
        self._clients: set[asyncio.Task[None]] = set()

    async def serve(self, listener: socket.socket, lifeline: socket.socket) -> None:
        """Serve until the other end of `lifeline` is closed."""
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(lifeline, ended.set)
        with closing(await asyncio.start_server(self._accept, sock=listener)):
            await ended.wait()
        loop.remove_reader(lifeline)

    def _accept(self, reader: StreamReader, writer: StreamWriter) -> None:
        if len(self._clients) >= MAX_CONNECTIONS:
            writer.write(Refusal(HTTPStatus.SERVICE_UNAVAILABLE, f"Over {MAX_CONNECTIONS} open connections.").response)
            writer.close()
            return
        task = asyncio.create_task(self._attend(reader, writer))
        self._clients.add(task)
        task.add_done_callback(self._clients.discard)

    async def _attend(self, reader: StreamReader, writer: StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError):
            try:
                await self._relay(parse_request(await reader.readuntil(b"\r\n\r\n")), reader, writer)
            except (ValueError, asyncio.LimitOverrunError):
                writer.write(Refusal(HTTPStatus.BAD_REQUEST, "Expected CONNECT host:port or an http:// URL.").response)
            except Refusal as refusal:
                writer.write(refusal.response)

    async def _relay(self, request: Request, reader: StreamReader, writer: StreamWriter) -> None:
        host, port = canonical(self._names.meant_by(request.host)), request.port  # a lookup can hold any text
        if service := self._services.get(join(host, port)):
            far_reader, far_writer = await _open_service(service)
        else:
            if not allows(self._grants, host, port):
                if port == DNS_PORT and as_address(host) and request.head is None:
                    return await self._answer_lookups(reader, writer)
                await self._require(Blocked(host, port, grant_for(host, port), f"{join(host, port)} is not granted."))
            # A program that connects by address ignores the proxy variables. Outside the web, so do we.
            heeds_proxy = port in WEB_PORTS or not as_address(request.host)
            scheme = "http" if request.head or port == HTTP_PORT else "https"
            upstream = upstream_for(scheme, host, port) if heeds_proxy else None
            far_reader, far_writer = await self._dial(host, port, upstream)
        with closing(far_writer):
            if request.head is None:
                writer.write(_TUNNEL_OPEN)
            else:
                far_writer.write(request.head)
            await asyncio.gather(_pump(reader, far_writer), _pump(far_reader, writer))
        return None

    async def _dial(self, host: str, port: int, upstream: str | None) -> tuple[StreamReader, StreamWriter]:
        try:
            found = await route(self._grants, host, port, has_upstream=upstream is not None)
            if isinstance(found, Blocked):
                await self._require(found)
                found = [address for address in split(found.grant)[:1] if as_address(address)]
            if upstream and not found:
                return await asyncio.wait_for(tunnel(upstream, host, port), CONNECT_SECONDS)
            *others, last = found
            for address in others:
                with suppress(OSError):
                    return await asyncio.wait_for(asyncio.open_connection(address, port), CONNECT_SECONDS / 4)
            return await asyncio.wait_for(asyncio.open_connection(last, port), CONNECT_SECONDS)
        except UpstreamError as error:
            message = f"Cannot reach {join(host, port)}: {error}."
            warn_once(f"A connection through your proxy failed: {error}.")  # the program may not pass it on
            raise Refusal(HTTPStatus.BAD_GATEWAY, message) from error
        except OSError as error:
            cause = error.strerror or "no answer"
            raise Refusal(HTTPStatus.BAD_GATEWAY, f"Cannot reach {join(host, port)}: {cause}.") from error

    async def _require(self, blocked: Blocked) -> None:
        """Hold the connection until its destination is granted. All connections to it share one answer."""
        address = as_address(blocked.host)
        if self._ask and address and address.is_loopback and not self._listeners(blocked.port or 0):
            # A test that waits for its own server to start connects here, and there is nothing to ask about.
            raise Refusal(HTTPStatus.BAD_GATEWAY, f"Nothing listens at {blocked.grant}.")
        if self._ask and blocked.grant not in self._answers and len(self._answers) < MAX_QUESTIONS:
            self._answers[blocked.grant] = asyncio.wrap_future(self._ask(blocked))
        if blocked.grant not in self._answers or not await asyncio.shield(self._answers[blocked.grant]):
            raise self._block(blocked)
        if blocked.grant not in self._grants:
            self._grants.append(blocked.grant)

    async def _answer_lookups(self, reader: StreamReader, writer: StreamWriter) -> None:
        writer.write(_TUNNEL_OPEN)
        while True:
            reply = self._names.answer(await reader.readexactly(int.from_bytes(await reader.readexactly(2))))
            writer.write(len(reply).to_bytes(2) + reply)
            await writer.drain()

    def _admit_name(self, name: str) -> bool:
        if allows(self._grants, name, None):
            return True
        # Programs look up their own machine's name, and addresses in reverse, without meaning to connect.
        if "." in name and not name.endswith(".arpa"):
            with suppress(ValueError):
                host = canonical(name)
                if self._ask:  # a fake address gives nothing away, and the question can wait for the port
                    return True
                self._block(Blocked(host, None, grant_for(host, None), f"{host} is not granted."))
        return False

    def _block(self, blocked: Blocked) -> Refusal:
        try:
            self._on_blocked(blocked)
        except Exception as error:
            warn_once(f"A blocked connection could not be logged ({error}): {blocked.reason}")
        return Refusal(HTTPStatus.FORBIDDEN, blocked.reason)


async def _open_service(path: Path) -> tuple[StreamReader, StreamWriter]:
    try:
        return await asyncio.open_unix_connection(path)
    except OSError as error:
        raise Refusal(HTTPStatus.BAD_GATEWAY, f"The gate does not answer: {error.strerror}.") from error


async def _pump(source: StreamReader, sink: StreamWriter) -> None:
    try:
        while data := await source.read(1 << 16):
            sink.write(data)
            await sink.drain()
        if sink.can_write_eof():  # TLS, to the user's proxy, cannot be half closed
            sink.write_eof()
        else:
            sink.close()
    except OSError:
        sink.close()
