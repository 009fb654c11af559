"""The grammar of network grants, and what they match."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from splox.machine import InputError

LOOPBACK = "127.0.0.1"
WEB_PORTS = (80, 443)

_AUTHORITY = re.compile(r"(?:\[(?P<bracketed>[0-9a-fA-F:.]+)\]|(?P<host>[^:\[\]]+))(?::(?P<port>[0-9]{1,5}))?")
# A last label that starts with a digit is refused: resolvers read "2130706433" and "0x7f.1" as addresses.
_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z_][a-z0-9_-]{0,62}")
_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")


@dataclass(frozen=True)
class Blocked:
    """A connection that was refused."""

    host: str
    port: int | None
    """None when the program got no further than looking the name up."""
    grant: str
    """The network grant that would allow it."""
    reason: str


def normalize_host(grant: str) -> str:
    """The one spelling of `host`, `host:port`, `*.domain`, `*` or `127.0.0.1:port`. No port means 80 and 443."""
    return join(*_parse(grant))


def allows(grants: Iterable[str], host: str, port: int | None) -> bool:
    """Whether one of `grants` covers `host` at `port`, or at any port if that is None."""
    try:
        host = canonical(host)
    except ValueError:
        return False
    return any(
        _covers(pattern, host) and (port is None or port in ((granted,) if granted else WEB_PORTS))
        for pattern, granted in map(_parse, grants)
    )


def grant_for(host: str, port: int | None) -> str:
    """The narrowest usual grant that allows this destination."""
    return join(host, None if port in WEB_PORTS and host != LOOPBACK else port)


def destination(url: str) -> tuple[str, int]:
    """Return the host and the port that an http or https URL leads to."""
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)


def split(authority: str) -> tuple[str, int | None]:
    """The host, as written, and the port of `host[:port]`."""
    match = _AUTHORITY.fullmatch(authority)
    if not match or (match["port"] and not 0 < int(match["port"]) < 65536):
        raise ValueError(authority)
    return match["bracketed"] or match["host"], int(match["port"]) if match["port"] else None


def join(host: str, port: int | None) -> str:
    return (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")


def canonical(host: str) -> str:
    """A name in lower-case ASCII, or an address in its short form. Raises ValueError for anything else."""
    if address := as_address(host):
        return LOOPBACK if str(address) == "::1" or address.is_unspecified else str(address)
    name = host.encode("idna").decode().lower().removesuffix(".")
    if len(name) > 253 or not _NAME.fullmatch(name):
        raise ValueError(host)
    return LOOPBACK if name == "localhost" else name


def as_address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(host.partition("%")[0] if ":" in host else host)
    except ValueError:
        return None
    return address.ipv4_mapped or address if isinstance(address, IPv6Address) else address


def is_public(host: str) -> bool:
    """Whether `host` is an address on the internet, and not one of this machine's."""
    address = as_address(host)
    if address is None:
        return False
    if address in _NAT64:
        return is_public(str(IPv4Address(address.packed[-4:])))
    if isinstance(address, IPv6Address) and (address not in _GLOBAL_UNICAST or address.sixtofour):
        return False
    return address.is_global and not address.is_multicast and not _is_ours(address)


def _is_ours(address: IPv4Address | IPv6Address) -> bool:
    import socket

    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        # Not by `bind`, which takes any address where `ip_nonlocal_bind` is set. Nothing is sent.
        if address.version == 4:
            probe.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, address.packed)  # takes only one of ours
            return True
        probe.connect((str(address), WEB_PORTS[0]))  # the source is the destination if that is ours
        return as_address(probe.getsockname()[0]) == address
    return False


def _parse(grant: str) -> tuple[str, int | None]:
    try:
        host, port = split(grant.strip())
        if host.startswith("*.") and _NAME.fullmatch(domain := canonical(host[2:])):
            host = f"*.{domain}"
        elif host != "*":
            host = canonical(host)
    except ValueError:
        raise InputError(
            f"{grant!r} is not a host. Write it without scheme or path, as example.com, example.com:8443, "
            "*.example.com or 127.0.0.1:5432."
        ) from None
    if host == LOOPBACK and port is None:
        raise InputError(f"{grant!r} is this machine, whose services are granted one by one: write {LOOPBACK}:PORT.")
    return host, port


def _covers(pattern: str, host: str) -> bool:
    if not pattern.startswith("*"):
        return pattern == host
    return (pattern == "*" and is_public(host)) if as_address(host) else host.endswith(pattern[1:])
