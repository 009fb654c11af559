"""Resolve an address to a server, without starting it or connecting to it."""

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

from agent_plugins import MCPServer, StreamableHTTPServer, is_loopback
from agent_plugins.documents import did_you_mean
from splox.guard import Verdict, usable_packages
from splox.guard._gate.server import ServerGate
from splox.guard._lock.tool_pins import ToolList
from splox.guard._lock.verify import find_package
from splox.machine import InputError, Machine, Package, current

from . import changes

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

SYSTEM_SERVERS = "splox.system_servers"

_HOST_AND_PORT = re.compile(r"(\[[^\[\]]+\]|[^\s\[\]:]+)(:\d*)?")


@dataclass(frozen=True)
class InProcessServer:
    """A server that runs in this process, made by a function that returns an `mcp` server object."""

    source: "EntryPoint | Callable[[], Any]"
    type = "in-process"

    def create(self) -> Any:
        return self.source() if callable(self.source) else self.source.load()()


@dataclass(frozen=True, eq=False)
class Endpoint:
    """A server, as seen from one machine."""

    address: str
    server: MCPServer | InProcessServer
    machine: Machine
    package: Package | None = None

    @property
    def name(self) -> str:
        """The server's name in its package's `mcp.json`, or after its scheme."""
        return self.address.partition("/" if self.package else ":")[2]

    @property
    def is_app(self) -> bool:
        return self.address.startswith("app:")

    @property
    def is_ours(self) -> bool:
        """Whether it is a system server, or a stand-in in this process."""
        return self.address.startswith("system:") or isinstance(self.server, InProcessServer)

    def remembered_tools(self) -> list[dict[str, Any]] | None:
        """Return the tools that it listed last, or None if its plugin or its list has changed since."""
        remembered = self.gate.listing.cached()
        return list(remembered.offered) if remembered and self._key not in changes.stale else None

    @property
    def listed(self) -> ToolList:
        """All that it listed last, as pinned. It is empty if that is not known. Nothing is started."""
        listing = self.gate.listing
        return (not self.machine.is_relayed and (listing.last or listing.cached())) or ToolList(self.address)

    def verdict(self, tool: str) -> Verdict:
        """Return the gate's verdict on a tool, by what the server listed last. Nothing is started."""
        return self.gate.calls.verdict(tool, self.gate.listing.cached())

    @cached_property
    def _key(self) -> Hashable:
        """Endpoints with the same key may share a warm server."""
        machine = self.machine
        place = self.package.path if self.package else machine.tree
        places = place, machine.home, machine.workspace, machine.data_root, *machine.hidden
        return self.address, repr(self.server), *map(str, places)

    @cached_property
    def gate(self) -> ServerGate:
        """The gate that each start, listing and call of this server passes."""
        return ServerGate(self.machine, self.address, self.package, url=getattr(self.server, "url", None))


def resolve(address: str, machine: Machine | None = None) -> Endpoint:
    """Return the server at `<package>/<server>`, `system:<server>`, `app:<name>` or a URL. Raises `InputError`."""
    machine = machine or current()
    if address in machine.stand_ins:
        package = machine.packages().get(address.partition("/")[0])
        return Endpoint(address, InProcessServer(machine.stand_ins[address]), machine, package)
    scheme, colon, rest = address.partition(":")
    match scheme.lower() if colon and "/" not in scheme else None:
        case "system" if machine.api_url:
            return Endpoint(f"system:{rest}", _gateway(machine.api_url, quote(rest, safe=""), machine), machine)
        case "system":
            return Endpoint(f"system:{rest}", _system_server(rest), machine)
        case "https" | "http":
            return Endpoint(address, StreamableHTTPServer(checked_url(address)), machine)
        case "app":
            return Endpoint(f"app:{rest}", app_server(rest, machine), machine)
        case None if "/" in address:
            return _package_server(address, machine)
        case None if hint := _servers_meant(address, machine):
            raise InputError(f"{address!r} is not an address. {hint}")
    raise InputError(
        f"{address!r} is not an address. Use <package>/<server>, system:<server>, app:<name> or an https:// URL; "
        "`splox mcp list` shows this machine's."
    )


def endpoints(machine: Machine | None = None) -> list[Endpoint]:
    """Return the servers of the usable packages, and then the system's."""
    machine = machine or current()
    packages = usable_packages(machine).values()
    declared = [f"{package.name}/{name}" for package in packages for name in package.plugin.servers]
    return [resolve(address, machine) for address in (*declared, *(f"system:{name}" for name in _system_servers()))]


def _package_server(address: str, machine: Machine) -> Endpoint:
    package_name, _, name = address.partition("/")
    package = find_package(machine, package_name)
    servers = package.plugin.servers
    if name in servers:
        return Endpoint(address, servers[name], machine, package)
    # The server may well be declared, in an entry that did not load.
    faults = [str(finding) for finding in package.plugin.findings if finding.path.name == "mcp.json"]
    hint = "\n".join(faults) or _choices(name, list(servers))
    raise InputError(f"The package {package_name} has no usable server {name!r}. {hint}")


def _servers_meant(word: str, machine: Machine) -> str:
    """Return a hint for a word that is only a package's name, or only a server's."""
    packages = machine.packages()
    if word in packages and not packages[word].plugin.servers:
        return f"The package {word} has no usable MCP server."
    pairs = [(package.name, server) for package in packages.values() for server in package.plugin.servers]
    meant = ["/".join(pair) for pair in pairs if word in pair] + [f"system:{word}"] * (word in _system_servers())
    return f"Did you mean {' or '.join(map(repr, meant))}?" if meant else ""


def app_server(name: str, machine: Machine) -> MCPServer:
    if not name.strip("."):
        raise InputError("app: needs the name of an integration, or a connection's id, after the colon.")
    if not (machine.api_url and machine.grant):
        raise InputError(
            f"app:{name} is an account on a platform, which only a turn's grant reaches (SPLOX_API_URL and "
            "SPLOX_GRANT). Run this in a chat of `splox up`, or sign in to the server's URL with `splox mcp login`."
        )
    return _gateway(machine.api_url, f"apps/{quote(name, safe='')}", machine)


def grant_header(machine: Machine) -> dict[str, str]:
    return {"Authorization": f"Bearer {machine.grant}"} if machine.grant else {}


def _gateway(api_url: str, path: str, machine: Machine) -> MCPServer:
    """The grant is part of the server, and so of `Endpoint._key`: two grants never share a warm connection."""
    return StreamableHTTPServer(f"{checked_url(api_url)}/v1/mcp/{path}", grant_header(machine))


def create_system_server(name: str) -> Any:
    """Return a new `mcp` server object for `system:<name>`, which acts on the current machine."""
    return _system_server(name).create()


def _system_server(name: str) -> InProcessServer:
    known = _system_servers()
    if name not in known:
        hint = _choices(name, list(known)) if known else "They come with the wheel splox-agents."
        raise InputError(f"There is no system server {name!r}. {hint}")
    return InProcessServer(known[name])


@cache
def _system_servers() -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points

    return {point.name: point for point in sorted(entry_points(group=SYSTEM_SERVERS), key=lambda point: point.name)}


def _choices(name: str, known: list[str]) -> str:
    return did_you_mean(name, known) or f"Known: {', '.join(known) or 'none'}."


def checked_url(url: str) -> str:
    """Return `url`. Raises `InputError` if it is malformed, holds a password, or is plain http beyond loopback."""
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port  # reading the port checks it
    except ValueError as error:
        raise InputError(f"{url!r} is not a URL: {error}.") from error
    if not host:
        raise InputError(f"{url!r} is not a URL: it names no host.")
    if parts.username is not None:
        raise InputError(f"The URL for {host} holds a user name or password, which would end up in logs. Remove it.")
    # urlsplit passes over these, so the host that is checked here might not be the one that is dialled.
    if not url.isprintable() or not _HOST_AND_PORT.fullmatch(parts.netloc):
        raise InputError(f"{url!r} is not a URL: it holds a character that cannot stand there.")
    if parts.scheme == "http" and not is_loopback(host):
        raise InputError(f"{url}: plain http is only for localhost. Use https.")
    return url
