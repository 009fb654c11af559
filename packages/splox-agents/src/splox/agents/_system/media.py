"""`system:media`: the text of a PDF, and an image in a form that models take."""

import base64
import binascii
import io
import logging
import time
from typing import Annotated

from mcp.server import MCPServer
from mcp.types import CallToolResult, ImageContent, TextContent
from pydantic import Field

from splox import guard
from splox.guard.shell import Boundary, open_place
from splox.machine import InputError, current, require_extra

from .._run.images import FORMATS, MAX_PIXELS, flattened, shrink
from ._server import READS, system_server

MAX_BYTES = 100 * 2**20
MAX_CHARACTERS = 200_000
SECONDS = 30

Source = Annotated[str, Field(description="The path of a file in the working directory, or a base64 `data:` URL.")]
Page = Annotated[int, Field(ge=1)]

logging.getLogger("pypdf").addHandler(logging.NullHandler())  # or each flaw that it gets past goes to stderr


def server() -> MCPServer:
    return system_server("media", {read_pdf: READS, view_image: READS})


def read_pdf(source: Source, first_page: Page = 1, last_page: Page | None = None) -> str:
    """Read the text of a PDF."""
    require_extra("Reading a PDF", "splox-agents[media]", "pypdf")
    return pdf_text(*_load(source), first_page, last_page)


def pdf_text(name: str, data: bytes, first_page: int = 1, last_page: int | None = None, *, whole: bool = False) -> str:
    """Needs the extra `media`. Raises `InputError` for a file that cannot be read. Unless `whole`, long text is cut."""
    from pypdf import PdfReader
    from pypdf.errors import FileNotDecryptedError

    parts: list[str] = []
    most = MAX_BYTES if whole else MAX_CHARACTERS
    room, deadline = most, time.monotonic() + SECONDS
    try:
        pages = PdfReader(io.BytesIO(data)).pages
        count = len(pages)
        for number in range(first_page, min(last_page or count, count) + 1):
            if room <= 0 or time.monotonic() > deadline:
                if whole:
                    raise ValueError(f"it is too long, and reading stopped at page {number}")
                parts.append(f"[more follows: read on at first_page {number}]")
                break
            text = pages[number - 1].extract_text().strip() or "[no text: the page is empty, or a scan]"
            cut = "\n[the rest of this page is left out]" if len(text) > most else ""
            parts.append(f"[page {number} of {count}]\n{text[:most]}{cut}")
            room -= len(text)
    except FileNotDecryptedError:
        raise InputError(f"{name} needs a password. Save a copy without one.") from None
    except Exception as error:  # a damaged file can make pypdf raise anything
        raise InputError(f"{name} cannot be read as a PDF: {error}") from error
    if not parts:
        raise InputError(f"{name} has {count} {'page' if count == 1 else 'pages'}, and none in that range.")
    return "\n\n".join(parts).encode(errors="replace").decode()


def view_image(source: Source) -> CallToolResult:
    """Look at an image: PNG, JPEG, GIF, WebP, BMP or TIFF."""
    require_extra("Reading an image", "splox-agents[media]", "PIL")
    from PIL import Image, UnidentifiedImageError

    name, data = _load(source)
    too_large = InputError(f"{name} has more than {MAX_PIXELS // 10**6} million pixels. Scale it down.")
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as original:
            if original.width * original.height > MAX_PIXELS:
                raise too_large
            is_photo = original.format in ("JPEG", "MPO")
            image = flattened(original)
            about = f"{name}: {original.format}, {image.width} by {image.height} pixels"
    except UnidentifiedImageError:
        raise InputError(f"{name} is not an image in one of these formats: {', '.join(FORMATS)}.") from None
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"{name} is damaged: {error}.") from error

    data, media_type = shrink(image, is_photo=is_photo)
    picture = ImageContent(data=base64.b64encode(data).decode(), mime_type=media_type)
    return CallToolResult(content=[TextContent(text=about), picture])


def _load(source: str) -> tuple[str, bytes]:
    """Return a source's name and bytes. Only the agent's own folders are read: a platform's disk is not its."""
    if source.startswith("data:"):
        header, _, body = source.partition(",")
        if not header.endswith(";base64") or len(body) * 3 > MAX_BYTES * 4:
            raise InputError(f"A data: URL must be in base64, and hold at most {MAX_BYTES >> 20} MB.")
        try:
            return "The data", base64.b64decode(body)
        except (binascii.Error, ValueError) as error:
            raise InputError(f"The data: URL is not base64: {error}.") from error
    if "\0" in source or "://" in source:
        raise InputError("Give the path of a file in the working directory, or a data: URL. Nothing is downloaded.")
    workspace = current().workspace.resolve()
    if not workspace.is_dir():  # as on a platform
        raise InputError("This server does not see the machine's files. Give a base64 data: URL.")
    path = guard.check_path(source if source.startswith(("~/", "$TMPDIR/")) else workspace / source)
    if not Boundary(current()).holds(path):
        raise InputError(f"{source} is outside the working directory. Copy it there first.")
    try:
        if not path.is_file():
            raise InputError(f"{source} is not a file in the working directory.")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{source} is larger than {MAX_BYTES >> 20} MB.")
        with open_place(path) as file:
            return source, file.read(MAX_BYTES)
    except OSError as error:
        raise InputError(f"{source} cannot be read: {error.strerror}.") from error
