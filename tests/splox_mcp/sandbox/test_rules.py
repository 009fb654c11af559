"""The parts that decide, apart from the parts that enforce. Nothing here connects anywhere."""

import os
import socket
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from splox.guard._network import hosts as _hosts
from splox.guard._network.dns import Names
from splox.guard._network.hosts import allows, normalize_host
from splox.guard._network.proxy import parse_request
from splox.guard.sandbox._paths import Access, View, trace, with_parents
from splox.guard.sandbox._programs import Programs
from splox.machine import InputError


@pytest.mark.parametrize(
    ("typed", "normal"),
    [
        (" API.Example.com. ", "api.example.com"),
        ("bücher.example:8443", "xn--bcher-kva.example:8443"),
        ("*.Example.com", "*.example.com"),
        ("localhost:5432", "127.0.0.1:5432"),
        ("[::1]:5432", "127.0.0.1:5432"),
        ("[FD00::0001]:80", "[fd00::1]:80"),
    ],
)
def test_a_host_has_one_spelling(typed, normal):
    assert normalize_host(typed) == normal


@pytest.mark.parametrize(
    "typed", ["", "https://a.example", "a.example/x", "a.example:0", "a:70000", "a b", "a.*", "2130706433", "localhost"]
)
def test_what_is_not_a_grant_is_refused(typed):
    with pytest.raises(InputError, match=r"[Ww]rite"):
        normalize_host(typed)


@given(st.text("ab1.:*[]é-", max_size=12))
def test_normalizing_twice_changes_nothing(typed):
    try:
        normal = normalize_host(typed)
    except InputError:
        return
    assert normalize_host(normal) == normal


@pytest.mark.parametrize(
    ("grant", "host", "port", "allowed"),
    [
        ("a.example", "A.example.", 443, True),
        ("a.example", "a.example", 22, False),
        ("a.example:22", "a.example", 443, False),
        ("a.example", "b.a.example", 443, False),
        ("*.a.example", "c.b.a.example", 80, True),
        ("*.a.example", "evil-a.example", 80, False),
        ("*", "any.example", 443, True),
        ("*", "localhost", 80, False),
        ("*", "10.0.0.1", 80, False),
    ],
)
def test_what_a_grant_covers(grant, host, port, allowed):
    assert allows([grant], host, port) is allowed


def test_only_the_internets_addresses_are_public(monkeypatch):
    assert _hosts._is_ours(_hosts.as_address("127.0.0.1"))
    monkeypatch.setattr(_hosts, "_is_ours", lambda address: str(address) == "11.0.0.2")
    inward = "127.0.0.9 0.0.0.0 10.1.1.1 192.168.0.1 169.254.0.9 100.64.0.1 224.0.0.1 11.0.0.2 ::1 fd00::1 fe80::1%eth0"
    disguised = "::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1::"
    assert [address for address in f"{inward} {disguised}".split() if _hosts.is_public(address)] == []
    assert all(map(_hosts.is_public, ["11.0.0.1", "2a00::1", "64:ff9b::11.0.0.1"]))


def test_an_address_is_not_ours_just_because_it_can_be_bound(monkeypatch):
    monkeypatch.setattr(socket.socket, "bind", lambda self, address: None)  # as with `ip_nonlocal_bind`
    assert not _hosts._is_ours(_hosts.as_address("192.0.2.77"))


def test_a_plain_request_cannot_name_another_host():
    request = parse_request(b"GET http://x@A.test:81?q HTTP/1.1\r\nhOsT: b.test\r\nProxy-Key: k\r\nA: b\r\n\r\n")
    assert (request.host, request.port) == ("a.test", 81)
    assert request.head == b"GET /?q HTTP/1.1\r\nHost: A.test:81\r\nConnection: close\r\nA: b\r\n\r\n"


def test_a_stray_line_end_cannot_end_the_head_early():
    with pytest.raises(ValueError, match="not one request"):
        parse_request(b"GET http://a.test/ HTTP/1.0\n\r\nA: b\r\n\r\n")


@given(st.sampled_from([b"", b"CONNECT ", b"GET http://", bytes(12)]), st.binary(max_size=30))
def test_garbage_is_refused_or_understood(start, rest):
    with suppress(ValueError):
        assert 0 < parse_request(start + rest + b" HTTP/1.0\r\n\r\n").port < 65536
    with suppress(ValueError):
        assert Names(lambda name: True).answer(start + rest).startswith((start + rest)[:2])


paths = st.lists(st.sampled_from("ab"), max_size=3).map(lambda parts: Path("/", *parts))
some = st.frozensets(paths, max_size=3)


@given(some, some, some, some, paths)
def test_no_grant_overrides_a_protection(read, write, hidden, frozen, path):
    def under(folders):
        return not folders.isdisjoint(with_parents(path))

    access = View(read=read, write=write, hidden=hidden, frozen=frozen).access(path)
    assert (access >= Access.READ) == (under(read | write) and not under(hidden))
    assert (access is Access.WRITE) == (under(write) and not under(hidden | frozen))


def test_trace_agrees_with_the_system(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "up").symlink_to("a/b/..")
    (tmp_path / "a/down").symlink_to(tmp_path / "a/b")

    @given(st.lists(st.sampled_from(["a", "b", "up", "down", "..", "missing"]), max_size=5))
    def agrees(parts):
        assert trace(path := tmp_path.joinpath(*parts), {}) == Path(os.path.realpath(path))

    agrees()


def test_interpreters_under_home_open_only_their_code(tmp_path):
    def program(name, text="#!/bin/sh\n"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)

    for name in (".pyenv/shims/python3", ".pyenv/versions/x", ".local/bin/node", ".local/lib/node_modules/npm/x"):
        program(name)
    program(".local/share/keyring")
    program(".ssh/key", "private")
    program("plugin/start", f"#!{tmp_path}/.ssh/key\n")
    programs = Programs()
    programs.add_command("./start", f"{tmp_path}/.pyenv/shims:{tmp_path}/.local/bin", tmp_path / "plugin")
    opened = {str(path.relative_to(tmp_path)) for path in programs.paths if path.is_relative_to(tmp_path)}
    code = {".pyenv/shims", ".pyenv/shims/python3", ".pyenv/versions", ".local/bin", ".local/bin/node", ".local/lib"}
    assert opened == {"plugin/start", *code}
