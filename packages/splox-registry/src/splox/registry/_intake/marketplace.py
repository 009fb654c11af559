"""Follow a marketplace's entry to where its plugin is. Its origin is a git URL, `archive:URL` or `npm:PACKAGE`."""

import logging
import re

from agent_plugins.convert import RemotePlugin, unpack
from agent_plugins.documents import read_json
from splox.machine import InputError

from .._base.download import download, file_digest
from .._base.programs import run
from .._base.types import Fetched, Request
from .._base.urls import require_followed, require_no_secret, require_safe, split_url
from .._sources.git.address import Repository, parse_repository
from .._sources.git.fetch import fetch_repository
from .._sources.indexes.config import open_indexes, proxy_variables
from .._sources.servers.fields import Fields
from .._sources.servers.npm import PACKAGE

_ARCHIVE, _NPM = "archive:", "npm:"


def origin_of(entry: RemotePlugin, marketplace: str) -> str:
    if not (url := (entry.url or "").strip()).isprintable():  # a parser skips both, also before `file:`
        raise InputError(f"The URL that {marketplace} has for {entry.name} holds a control character.")
    if url and entry.kind in ("git", "archive", "npm"):
        require_followed(url, marketplace)
    if entry.kind == "git" and (repository := parse_repository(url)):
        ref, subfolder = entry.sha or entry.ref, entry.subfolder
        if repository.subfolder and not (ref or subfolder):  # a page, which only the repository can read
            return url
        return str(Repository(repository.url, ref or repository.ref, subfolder or ""))
    if entry.kind == "archive" and url:
        return f"{_ARCHIVE}{url.partition('#')[0]}{f'#sha256={entry.sha}' if entry.sha else ''}"
    if entry.kind == "npm" and entry.package:
        return f"{_NPM}{url and f'{url}#'}{entry.package}{f'@{entry.ref}' if entry.ref else ''}"
    raise InputError(
        f"{marketplace} lists {entry.name} as {entry.kind} {url}".rstrip()
        + ", and only entries with a git URL, an archive or an npm package are followed. Get the plugin yourself, and "
        "install that."
    )


def fetch_origin(request: Request, marketplace: str) -> Fetched:
    if request.source.startswith(_ARCHIVE):
        return _fetch_archive(request, marketplace)
    if request.source.startswith(_NPM):
        return _fetch_package(request)
    if fetched := fetch_repository(request):
        return fetched
    raise InputError(f"The origin {request.source!r} in splox.lock is not understood. Install the plugin again.")


def _fetch_archive(request: Request, marketplace: str) -> Fetched:
    url, _, sha256 = request.source.removeprefix(_ARCHIVE).partition("#sha256=")
    _require_usable(url, "the archive", ("http", "https", "file"))
    file = download(url, request.scratch / "archive", sha256, marketplace)
    return Fetched(unpack(file, request.scratch / "unpacked"), request.source, file_digest(file))


def _fetch_package(request: Request) -> Fetched:
    """The package's files are the plugin. None of its scripts runs, so npm needs no sandbox."""
    registry, _, wanted = request.source.removeprefix(_NPM).rpartition("#")
    if request.revision:
        wanted = f"{re.sub(r'(?<=.)@.*', '', wanted)}@{request.revision}"
    if not PACKAGE.fullmatch(wanted):
        raise InputError(f"{wanted!r} is not the name of an npm package, with or without a version.")
    if registry:
        _require_usable(registry, "the npm registry", ("http", "https"))
    logging.getLogger(__name__).info("Downloading %s", wanted)
    scratch = request.scratch
    (scratch / "package.json").write_text("{}")  # or npm takes the settings of a project further up
    with open_indexes("node", request.machine) as indexes:
        (scratch / ".npmrc").write_text("".join(f"{line}\n" for line in indexes.npmrc), encoding="utf-8")
        variables = {**indexes.variables, **proxy_variables(request.machine), "HOME": str(scratch)}
        command = ["npm", "pack", "--ignore-scripts", *([f"--registry={registry}"] if registry else []), "--", wanted]
        run(command, variables, scratch, f"Cannot download {wanted}")
    folder = unpack(next(scratch.glob("*.tgz")), scratch / "unpacked")
    return Fetched(folder, request.source, Fields(read_json(folder / "package.json")).text("version"))


def _require_usable(url: str, what: str, schemes: tuple[str, ...]) -> None:
    if (parts := split_url(url)).scheme not in schemes or not url.isprintable():
        raise InputError(f"The URL of {what} must start with https://, and hold no control character.")
    require_safe(url)
    require_no_secret(parts.query, what)
