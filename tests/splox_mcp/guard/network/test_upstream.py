"""The person's own proxy, when it is wrongly named or says no. test_network.py has it at work."""

import asyncio
import socket

import pytest

from splox.guard._network import proxy as _proxy
from splox.guard._network.upstream import UpstreamError, tunnel

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("url", "reply", "message"),
    [
        ("http://me:hunter2@{}", b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 407 No\r\n\r\n", "wants a login"),
        ("http://me:hunter2@{}", b"HTTP/1.0 403 No\r\n\r\n", "answered 403"),
        ("http://me:hunter2@{}", b"SSH-2.0\r\n", "does not answer in HTTP"),
        ("https://me:hunter2@{}", b"HTTP/1.1 400 No\r\n\r\n", "cannot be reached"),
        ("socks5://me:hunter2@{}", b"", "not an http:// or https:// URL"),
        ("http://me:hunter2/@{}", b"", "not an http:// or https:// URL"),
    ],
)
async def test_a_fault_is_named_and_the_password_is_not(url, reply, message):
    async def answer(reader, writer):
        await reader.read(4096)
        writer.write(reply)
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1") as server:
        with pytest.raises(UpstreamError, match=message) as error:
            await tunnel(url.format(f"127.0.0.1:{server.sockets[0].getsockname()[1]}"), "api.test", 443)
    assert "hunter2" not in str(error.value)


async def test_any_public_host_is_not_a_name_that_only_the_proxy_knows(monkeypatch):
    async def resolve(host):
        raise socket.gaierror

    monkeypatch.setattr(_proxy, "resolve", resolve)
    assert await _proxy.route(["*", "*.test"], "api.test", 443, has_upstream=True) == []
    assert await _proxy.route(["*", "wiki"], "wiki", 443, has_upstream=True) == []
    for host in ("wiki", "wiki.office.test"):
        assert (await _proxy.route(["*"], host, 443, has_upstream=True)).grant == host


async def test_a_name_that_was_looked_up_stays_a_name_in_the_request(monkeypatch):
    async def refuse(proxy, host, port):
        asked.append(host)
        raise UpstreamError("no")

    monkeypatch.setattr(_proxy, "tunnel", refuse)
    monkeypatch.setattr(_proxy, "upstream_for", lambda *_: "http://proxy.test")
    monkeypatch.setattr(_proxy, "is_public", bool)
    proxy, asked, label = _proxy.Proxy(["[2001:db8::1]"], print), [], b"2001:db8::1%\r\n\r\n"
    stand_in = proxy._names.answer(bytes(12) + bytes([len(label)]) + label + b"\0\0\1\0\1")[-4:]
    with pytest.raises(_proxy.Refusal):
        await proxy._relay(_proxy.Request(socket.inet_ntoa(stand_in), 443, None), None, None)
    assert asked == ["2001:db8::1"]
