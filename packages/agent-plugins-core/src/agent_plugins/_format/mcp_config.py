"""Read `mcp.json` (specification, section 7.2.2), and work out how to start its servers (section 9)."""

import posixpath
from collections.abc import Container, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from .._errors import AgentPluginError, DocumentError, Location, ValidationError, ValidationIssue, json_path
from .._paths import StrPath, resolve_file, resolve_folder
from .._text import unavailable
from ..documents import Document, read_json
from .faults import CachedRead, Faults, schema_url
from .manifest import FileHandle, Manifest
from .server_rules import check_server, expand, variable_key
from .values import MCPServer, ResolvedStdioServer, StdioServer


class _Content(NamedTuple):
    servers: Mapping[str, MCPServer]
    issues: tuple[ValidationIssue, ...]
    faults: Faults


class MCPConfig(FileHandle):
    """A lazy handle on an `mcp.json`. An invalid server is left out of `servers` and named in `issues`."""

    def __init__(self, path: StrPath, manifest: Manifest) -> None:
        self._path = resolve_file(path)
        self._manifest = manifest
        self._root = manifest._root
        self._selected: Container[str] | None = None
        self._own_content = CachedRead(self._path, self._read)

    @property
    def schema(self) -> str:
        self._content()
        return schema_url("mcp")

    @property
    def servers(self) -> Mapping[str, MCPServer]:
        return self._content().servers

    @property
    def issues(self) -> tuple[ValidationIssue, ...]:
        """One issue for each server that was skipped."""
        return self._content().issues

    def resolve_stdio(
        self, name: str, *, data_dir: StrPath, base_env: Mapping[str, str] | None = None
    ) -> ResolvedStdioServer:
        """Work out the command, arguments, environment and folder to start the stdio server `name` with.

        Args:
            data_dir: An existing folder, which becomes `PLUGIN_DATA`.
            base_env: Variables to start from. The server's own override them, and then the two placeholders.

        Raises:
            AgentPluginError: There is no such stdio server, or its program or folder cannot be used.
        """
        server = self.servers.get(name)
        if server is None:
            reasons = (f" It was skipped: {issue.message}" for issue in self.issues if issue.location[1] == name)
            raise AgentPluginError(unavailable("MCP server", name, self.servers) + "".join(reasons))
        if not isinstance(server, StdioServer):
            raise AgentPluginError(f"MCP server {name!r} uses the {server.type} transport, not stdio")
        root, part = self._root, "data directory"
        try:
            data = resolve_folder(data_dir)
            part = "command"
            command = self._command(server)
            part = "working directory"
            cwd = self._cwd(server, data)
        except DocumentError as error:
            raise AgentPluginError(f"MCP server {name!r} has no usable {part}: {error}") from error
        configured = {variable: expand(value, root, data) for variable, value in server.env.items()}
        layers = (base_env or {}, configured, {"PLUGIN_ROOT": str(root), "PLUGIN_DATA": str(data)})
        env = {variable_key(variable): (variable, value) for layer in layers for variable, value in layer.items()}
        args = tuple(expand(argument, root, data) for argument in server.args)
        return ResolvedStdioServer(command, args, dict(env.values()), cwd)

    def _command(self, server: StdioServer) -> str:
        if not server.command.startswith("./"):
            return server.command
        program = resolve_file(self._root / server.command, inside=self._root)
        if self._selected is not None and posixpath.normpath(server.command) not in self._selected:
            fix = "Add it to 'include' in [tool.agent-plugins]."
            raise DocumentError(program, None, "this file is not among the plugin's selected files", fix)
        return str(program)

    def _cwd(self, server: StdioServer, data: Path) -> Path:
        cwd = server.cwd or "./"
        boundary = data if cwd.startswith("${PLUGIN_DATA}") else self._root
        return resolve_folder(self._root / expand(cwd, self._root, data), inside=boundary)

    def _content(self) -> _Content:
        self._manifest._content()  # a plugin that is rejected has no servers
        return self._own_content()

    def _read(self) -> _Content:
        repeated: dict[str | int, tuple[Location, DocumentError]] = {}

        def on_duplicate(location: Location, error: DocumentError) -> None:
            if len(location) < 2 or location[0] != "mcpServers":
                raise error
            repeated.setdefault(location[1], (location, error))  # only that server is skipped

        document = read_json(self._path, on_duplicate=on_duplicate)
        faults = Faults(document)
        _check_top_level(faults)
        fatal = tuple(faults.issues)
        servers, issues = {}, []
        for name, entry in declared_servers(document).items():
            first = len(faults.issues)
            if name in repeated:
                location, error = repeated[name]
                faults.add(location, error.message, error.fix)
            elif server := check_server(faults, name, entry, self._root):
                servers[name] = server
                continue
            location, message = faults.issues[first].location, faults.issues[first].message
            field = f"{json_path(location[2:]).removeprefix('$.')}: " if location[2:] else ""
            issues.append(ValidationIssue(location[:2], field + message))
        if fatal:
            raise ValidationError(self._path, fatal, findings=tuple(faults.findings))
        return _Content(MappingProxyType(servers), tuple(issues), faults)


def declared_servers(document: Document) -> dict[str, Any]:
    """Return the entries of `mcpServers` as written, even if the rest is not valid."""
    servers = document.data.get("mcpServers") if isinstance(document.data, dict) else None
    return servers if isinstance(servers, dict) else {}


def _check_top_level(faults: Faults) -> None:
    data = faults.document.data
    if not faults.expect((), data, dict):
        return
    faults.check_schema("mcp")
    if "mcpServers" in data:
        faults.expect(("mcpServers",), data["mcpServers"], dict)
    else:
        fix = 'Put the servers inside "mcpServers": {...}.'
        faults.add(("mcpServers",), "the required field 'mcpServers' is missing", fix)
    faults.refuse_unknown((), data, ("$schema", "mcpServers"))
