"""A registry that speaks version 0.1 of the official MCP registry's API. There is no default one."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import mkdtemp
from urllib.parse import quote, urlencode

from agent_plugins.documents import DocumentError, parse_json, read_text
from splox.machine import InputError, Machine, SploxError, temporary_folder

from .._base.download import download
from .._base.types import Fetched, Request
from .._base.urls import require_safe
from .._sources.servers.fields import Fields
from .._sources.servers.server_json import open_server_json

SCHEME = "mcp-registry:"

_SOURCE = re.compile(rf"{SCHEME}(?P<url>.+)/(?P<name>[A-Za-z0-9.-]+/[\w.-]+)(?:@(?P<version>[^/@]+))?", re.ASCII)
_OFFICIAL = "io.modelcontextprotocol.registry/official"
_PAGE, _MAX_PAGES = 100, 50


def search_servers(url: str, words: list[str], limit: int, machine: Machine) -> list[dict[str, str]]:
    """Return the latest version of the servers that fit. The API finds only one piece of a name: the first word."""
    with temporary_folder(machine) as scratch:
        found = _listed(_base(url), words[0] if words else "", scratch)
        fitting = (
            each
            for each in found
            if all(word.lower() in f"{each['name']} {each['summary']}".lower() for word in words[1:])
        )
        return [*islice(fitting, limit)]


def _listed(base: str, search: str, scratch: Path) -> Iterator[dict[str, str]]:
    cursors, seen = [""], set()
    while len(cursors) <= _MAX_PAGES:
        query = {"search": search, "version": "latest", "limit": _PAGE, "cursor": cursors[-1]}
        page = _get(base, f"?{urlencode({key: value for key, value in query.items() if value})}", scratch)
        try:
            if "servers" not in page.data:
                raise page.error("servers", "is missing")
            for row in page.tables("servers"):
                server = row.table("server")
                if (name := server.text("name", required=True)) not in seen and _status(row) != "deleted":
                    seen.add(name)
                    about = {
                        "version": server.text("version"),
                        "status": _status(row),
                        "summary": server.text("description"),
                    }
                    yield {"name": name, **about, "source": f"{SCHEME}{base}/{name}"}
            cursor = page.table("metadata").text("nextCursor")
        except DocumentError as error:
            raise _not_a_registry(base, error) from error
        if not cursor:
            return
        if cursor in cursors:
            raise SploxError(f"{base} gives the same page again and again.")
        cursors.append(cursor)
    raise SploxError(f"{base} has over {_MAX_PAGES} pages for {search!r}. Start with a rarer part of the name.")


def fetch_listed(request: Request) -> Fetched | None:
    if not request.source.startswith(SCHEME):
        return None
    if not (source := _SOURCE.fullmatch(request.source)):
        raise InputError(
            f"Write it as {SCHEME}https://host/NAMESPACE/NAME[@VERSION], as `splox plugin search` shows it."
        )
    base, name, version = _base(source["url"]), source["name"], request.revision or source["version"] or "latest"
    row = _get(base, f"/{quote(name, safe='')}/versions/{quote(version, safe='')}", request.scratch)
    server = row.table("server")
    if server.text("name") != name or version not in ("latest", server.text("version")):
        raise SploxError(f"{base} was asked for {name} {version}, and answered with another server or version.")
    if (status := _status(row)) == "deleted":
        raise SploxError(f"{name} {server.text('version')} was deleted from {base}.")
    fetched = open_server_json(server, request)
    warnings = (*fetched.warnings, *[f"{name} is deprecated, says its registry."] * (status == "deprecated"))
    return replace(fetched, revision=server.text("version", required=True), warnings=warnings)


def _status(row: Fields) -> str:
    return row.table("_meta").table(_OFFICIAL).text("status") or "active"


def _base(url: str) -> str:
    if not re.fullmatch(r"https?://[^/?#\s]+[^?#\s]*", url):
        raise InputError("The address of an MCP registry has the form https://host[:port][/path].")
    require_safe(url)
    return re.sub(r"(?:/v0\.1(?:/servers)?)?/*$", "", url)


def _get(base: str, path: str, scratch: Path) -> Fields:
    file = download(f"{base}/v0.1/servers{path}", Path(mkdtemp(dir=scratch), "the registry's answer"))
    try:
        return Fields(parse_json(read_text(file, limit=32 * 2**20), Path(file.name)))
    except DocumentError as error:
        raise _not_a_registry(base, error) from error


def _not_a_registry(base: str, error: DocumentError) -> SploxError:
    return SploxError(f"{base} does not answer as an MCP registry does: {error.message}.")
