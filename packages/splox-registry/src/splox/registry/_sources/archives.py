"""Sources that are a folder or one file: on this machine, or behind a URL."""

import os
import re
from dataclasses import replace
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from agent_plugins.convert import unpack
from agent_plugins.documents import parse_json, read_text
from splox.machine import InputError, Machine

from .._base.download import download, file_digest
from .._base.types import Fetched, Request
from .._base.urls import require_no_secret, split_url
from .git.address import is_page
from .git.submodules import absent_submodules
from .servers.bundle import open_bundle
from .servers.fields import Fields
from .servers.server_json import open_server_json
from .servers.settings import is_settings, open_settings
from .wheel import open_wheel

_SUFFIX = re.compile(r"\.(whl|zip|tgz|tar(\.(gz|bz2|xz))?|mcpb|dxt)$", re.IGNORECASE)


def portable_path(path: Path, machine: Machine) -> str:
    """Spell a path for the lock: relative to the tree or the user's home folder, if it lies in one."""
    # A link to a wheel keeps its own name, which says what the wheel is.
    path = Path(os.path.realpath(path.parent), path.name) if path.suffix == ".whl" else Path(os.path.realpath(path))
    for mark, base in ((".", machine.tree), ("~", machine.user_home.resolve())):
        if path.is_relative_to(base):
            return f"{mark}/{path.relative_to(base).as_posix()}"
    return str(path)


def is_path(source: str) -> bool:
    return source.startswith(("./", "~/")) or Path(source).is_absolute()


def fetch_path(request: Request) -> Fetched | None:
    if not is_path(request.source):
        return None
    path = request.machine.path(request.source, start=request.machine.tree)
    if path.is_dir():
        if request.machine.home.is_relative_to(path):
            raise InputError(f"{path} holds SPLOX_HOME, whose secrets would be copied with it. Give a narrower folder.")
        return Fetched(path, request.source, warnings=tuple(absent_submodules(path)))
    if not path.is_file():
        raise InputError(f"There is no file or folder {path}.")
    if path.name in ("plugin.json", "marketplace.json", "SKILL.md"):
        raise InputError(f"{path} is only a part of a plugin. Give the folder at the plugin's root.")
    if is_settings(path):
        return open_settings(path, request)
    return _open(path, request)


def fetch_url(request: Request) -> Fetched | None:
    if not re.match(r"(?i)(https?|file)://", request.source) or is_page(request.source):
        return None
    url = split_url(request.source)
    name = PurePosixPath(unquote(url.path)).name
    if not (_SUFFIX.search(name) or name.lower().endswith(".json")) or not name.isprintable():
        return None
    if url.fragment and not re.fullmatch(r"sha256=[0-9a-fA-F]{64}", url.fragment):
        raise InputError("After an archive's URL, only #sha256=DIGEST is understood. To pick a plugin, use --only.")
    require_no_secret(url.query, name)
    file = download(request.source, request.scratch / "download" / name, url.fragment.removeprefix("sha256="))
    return _open(file, request)


def _open(file: Path, request: Request) -> Fetched:
    if file.suffix.lower() == ".whl":
        fetched = open_wheel(file, request)
    elif file.suffix.lower() in (".mcpb", ".dxt"):
        fetched = open_bundle(file, request)
    elif file.suffix.lower() == ".json":  # its revision is that of the plugin, so that its spelling may change
        name = file if is_path(request.source) else Path(file.name)
        return open_server_json(Fields(parse_json(read_text(file), name)), request)
    else:
        stem = _SUFFIX.sub("", file.name).strip(".") or "plugin"
        folder = unpack(file, request.scratch / "unpacked" / stem)
        fetched = Fetched(folder, request.source, warnings=tuple(absent_submodules(folder)))
    return replace(fetched, revision=file_digest(file))
