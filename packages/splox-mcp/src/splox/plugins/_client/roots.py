"""The folders that a local server is told to work in. They never reach beyond what it may read."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from agent_plugins import StdioServer
from splox.guard import standing
from splox.guard._paths.places import granted_places, real

from .._address.resolve import Endpoint

_PROGRAMS = ("__main__.py", "pyproject.toml", "package.json", "index.js")


def roots_for(endpoint: Endpoint, wanted: Sequence[str] | None) -> list[Path]:
    """`wanted` are the caller's roots, as URIs. None stands for its workspace."""
    machine, package = endpoint.machine, endpoint.package
    assert package, "only a package declares a command"
    named = _named_folders(endpoint)
    folders = named or ([real(machine.workspace)] if wanted is None else _local(wanted))
    if (permissions := standing(machine, package).permissions) is not None:
        read, write = granted_places(machine, package, permissions, lambda warning: None)
        readable = [*write, *read, real(package.path), real(machine.data_dir(package))]
        folders = [folder for folder in folders if any(map(folder.is_relative_to, readable))]
        folders += [] if named else [*write, *read]
    return [folder for folder in dict.fromkeys(folders) if os.path.isdir(folder)]  # noqa: PTH112 (it never raises)


def _named_folders(endpoint: Endpoint) -> list[Path]:
    """Servers let roots replace the folders of their command line. Those are the owner's choice, so they stay."""
    machine, package, server = endpoint.machine, endpoint.package, endpoint.server
    assert package and isinstance(server, StdioServer)
    places = {"WORKSPACE": machine.workspace, "PLUGIN_ROOT": package.path, "PLUGIN_DATA": machine.data_dir(package)}
    folders = []
    for word in server.args:
        for name, place in places.items():
            word = word.replace(f"${{{name}}}", str(place))
        folder = package.path / os.path.expanduser(word)  # noqa: PTH111 (it never raises)
        if os.path.isdir(folder) and not _is_its_code(real(folder), real(package.path)):  # noqa: PTH112
            folders.append(real(folder))
    return folders


def _is_its_code(folder: Path, plugin: Path) -> bool:
    """As in `python -m server` and `uv run --directory server`, which name no place to work in."""
    return folder == plugin or (folder.is_relative_to(plugin) and any((folder / name).exists() for name in _PROGRAMS))


def _local(uris: Sequence[str]) -> list[Path]:
    paths = [unquote(urlsplit(uri).path) for uri in uris if uri.startswith(("file:///", "file://localhost/"))]
    return [real(Path(path)) for path in paths if "\0" not in path]
