"""The web page's files. They hold nobody's data, and are how one signs in, so they need no credential."""

import hashlib
from functools import cache
from importlib.resources import files

from fastapi import APIRouter, Request, Response

from .._errors import missing

router = APIRouter(include_in_schema=False)

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    # Under Trusted Types with no policy, the browser refuses to read any string as markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


@router.get("/")
async def index(request: Request) -> Response:
    return await page_file("index.html", request)


@router.get("/page/{name}")
async def page_file(name: str, request: Request) -> Response:
    kind = _TYPES.get(name.rpartition(".")[2])
    if not kind or name not in _files():
        raise missing("file")
    content, tag = _files()[name]
    headers = {**_HEADERS, "ETag": tag}
    if tag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(content, media_type=kind, headers=headers)


@cache
def _files() -> dict[str, tuple[bytes, str]]:
    """Read together and once, so that an upgrade under a running platform cannot mix two releases."""
    contents = {file.name: file.read_bytes() for file in (files("splox.platform") / "page").iterdir() if file.is_file()}
    return {name: (content, f'"{hashlib.sha256(content).hexdigest()[:16]}"') for name, content in contents.items()}
