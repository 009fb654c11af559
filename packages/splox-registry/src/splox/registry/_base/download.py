"""Download one file over an encrypted connection."""

import hashlib
import logging
import shutil
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from splox.guard import mask_text
from splox.machine import InputError, SploxError, require_usable_proxy

from .progress import long_step
from .urls import require_followed, require_safe

if TYPE_CHECKING:
    import ssl

    import httpx2

MAX_BYTES = 2**30
_SILENT_SECONDS = 60


def http_client(timeout: float = _SILENT_SECONDS, named_by: str = "") -> "httpx2.Client":
    """Return a client that checks every URL, also after a redirect. `named_by` is the source that they come from."""
    import httpx2

    def check(request: httpx2.Request) -> None:
        require_safe(str(request.url))
        require_followed(str(request.url), named_by)

    require_usable_proxy()
    return httpx2.Client(
        follow_redirects=True,
        timeout=timeout,
        verify=_certificates(),
        event_hooks={"request": [check]},
        mounts={"http://": None},  # it is loopback, and must not cross the network to HTTP_PROXY unencrypted
    )


@cache
def _certificates() -> "ssl.SSLContext":
    import httpx2

    return httpx2.create_ssl_context()  # loading them takes longer than a search


def download(url: str, target: Path, sha256: str = "", named_by: str = "") -> Path:
    """Copy `url` to the new file `target`, which must have the digest `sha256` if that is given."""
    require_safe(url)
    target.parent.mkdir(parents=True, exist_ok=True)
    if urlsplit(url).scheme == "file":
        from urllib.request import url2pathname

        shutil.copyfile(url2pathname(urlsplit(url).path), target)
    else:
        _stream(url, target, named_by)
    if sha256 and (found := file_digest(target)) != f"sha256:{sha256.lower()}":
        raise SploxError(f"{target.name} is not the file that was expected: it has {found}, and not {sha256}.")
    return target


def _stream(url: str, target: Path, named_by: str) -> None:
    import httpx2

    logging.getLogger(__name__).info("Downloading %s", target.name)
    try:
        with (
            http_client(named_by=named_by) as client,
            client.stream("GET", url, headers={"Accept-Encoding": "identity"}) as response,
            target.open("xb") as file,
            long_step() as report,
        ):
            if not response.is_success:
                raise SploxError(
                    f"Cannot download {mask_text(url)}: HTTP {response.status_code} {response.reason_phrase}."
                )
            for chunk in response.iter_raw():
                if file.tell() + len(chunk) > MAX_BYTES:
                    raise InputError(f"{url} is larger than {MAX_BYTES:,} bytes, which is the limit.")
                file.write(chunk)
                size = response.headers.get("Content-Length", "")
                report(f"{file.tell() / 1e6:.1f}{f' of {int(size) / 1e6:.1f}' if size.isdecimal() else ''} MB")
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise SploxError(f"Cannot download {mask_text(url)}: {str(error) or type(error).__name__}") from error


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
