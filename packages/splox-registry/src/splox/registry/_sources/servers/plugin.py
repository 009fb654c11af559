"""Make a plugin of one server. Locks hold the digests of the files that this writes, so their bytes must not change."""

import json
from collections.abc import Mapping
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from agent_plugins.convert import convert, schema_url, slug
from agent_plugins.documents import read_json, write_atomic
from splox.guard import mask_text
from splox.machine import NAMESPACE, InputError

from ..._base.types import Fetched, Request


def plugin_name(text: str) -> str:
    return slug(text) or "server"


def server_plugin(
    name: str, entry: Mapping[str, Any], request: Request, about: Mapping[str, Any], files: Path | None = None
) -> Fetched:
    """Convert `entry`, in any client's spelling, to the server NAME/NAME.

    `about` may have a version and a description. `files` is a temporary folder with the server's own files.
    """
    name, folder = plugin_name(name), files or Path(mkdtemp(dir=request.scratch))
    if request.only and plugin_name(request.only) != name:
        raise InputError(f"{request.source} has no server named {request.only!r}. It has: {name}.")
    fields = {key: about[key] for key in ("version", "description") if isinstance(about.get(key), str)}
    _write(folder / "plugin.json", {"$schema": schema_url("plugin"), "name": name, **fields})
    _write(folder / "mcp.json", {"mcpServers": {name: entry}})
    report = convert(folder, mkdtemp(dir=request.scratch), only=name, variables=request.variables)
    if not report.plugins:
        raise InputError(f"{request.source} cannot be installed: {mask_text(report.failed[0].message)}")
    plugin = report.plugins[0]
    notes = tuple(
        mask_text(note.message if note.path in (".", "mcp.json") else str(note)) for note in plugin.left_behind
    )
    if name not in plugin.servers:
        raise InputError(f"{'; '.join(notes)}.")
    # Conversion keeps an entry as it was if any of it is lost, and that may hold a token.
    manifest = read_json(plugin.path / "plugin.json").data
    if ours := manifest.pop("extensions", {}).get(NAMESPACE):
        manifest["extensions"] = {NAMESPACE: ours}
    _write(plugin.path / "plugin.json", manifest)
    return Fetched(plugin.path, request.source, warnings=(*notes, *map(str, report.left_behind)), is_converted=True)


def _write(path: Path, data: object) -> None:
    write_atomic(path, json.dumps(data, indent=2) + "\n")
