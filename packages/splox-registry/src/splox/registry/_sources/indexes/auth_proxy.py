"""A proxy on loopback for a package index that needs a login, so that a build never holds the login.

The login may open far more than the index, as a GitLab token does. So the proxy only reads, and only the page of a
package and the files that such a page has listed.
"""

import json
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from hashlib import sha256
from html import escape
from html.parser import HTMLParser
from threading import Thread
from urllib.parse import urldefrag, urljoin, urlsplit

import httpx2
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import request_response

from splox.machine import SploxError, http_server, listener_url, open_listener, warn_once

from ..._base.download import http_client
from ..._base.urls import require_safe

_PAGE = re.compile(r"index/((?:(?:@\w[\w.-]*(?:/|%2[fF]))?\w[\w.~-]*/?)?)")
_FILE = re.compile(r"files/(\w+)/[^/]*?(\.metadata)?")
_ARCHIVES = (".whl", ".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz", ".tar.xz", ".txz", ".tar.zst")


@contextmanager
def index_proxy(url: str, login: str) -> Iterator[str]:
    """Serve the index at `url`, and yield the proxy's URL for it. `login` is the index's Authorization header."""
    require_safe(url)
    with http_client() as client, open_listener("127.0.0.1", 0) as listener:
        # The path is secret, since the machine's other users can reach the port.
        proxy = _Proxy(url, login, client, f"{listener_url(listener, '127.0.0.1')}/{secrets.token_hex(16)}/")
        server = http_server(request_response(proxy.answer), lifespan="off", ws="none")
        (thread := Thread(target=server.run, args=[[listener]], daemon=True)).start()
        try:
            yield f"{proxy.address}index/"
        except SploxError as error:  # it quotes uv or npm, which know only the proxy's address
            error.args = (str(error).replace(f"{proxy.address}index/", f"{url.rstrip('/')}/"),)
            raise
        finally:
            server.should_exit = True
            thread.join()


@dataclass
class _Proxy:
    url: str
    login: str = field(repr=False)
    client: httpx2.Client
    address: str
    files: dict[str, str] = field(default_factory=dict)

    def answer(self, request: Request) -> Response:
        if request.method != "GET":  # for HEAD, this tells uv not to ask for ranges
            return Response(status_code=405)
        path, prefix = request.scope["raw_path"].decode("latin-1"), urlsplit(self.address).path
        route = path.removeprefix(prefix) if path.startswith(prefix) and not request.scope["query_string"] else ""
        try:
            if page := _PAGE.fullmatch(route):
                return self._page(f"{self.url.rstrip('/')}/{page[1]}" if page[1] else self.url, request)
            if (file := _FILE.fullmatch(route)) and file[1] in self.files:
                url = urlsplit(self.files[file[1]])
                return self._file(url._replace(path=url.path + (file[2] or "")).geturl())
        except (httpx2.HTTPError, httpx2.InvalidURL, SploxError, ValueError, RecursionError) as error:
            warn_once(f"Cannot read the index {self.url}: {str(error) or type(error).__name__}")
            return Response(status_code=502)
        return Response(status_code=404)

    def _get(self, url: str, headers: dict[str, str], *, stream: bool = False) -> httpx2.Response:
        if httpx2.URL(url).origin == httpx2.URL(self.url).origin:
            headers["Authorization"] = self.login  # the client drops it when it is redirected to another host
        return self.client.send(self.client.build_request("GET", url, headers=headers), stream=stream)

    def _page(self, url: str, request: Request) -> Response:
        if not (response := self._get(url, {"Accept": request.headers.get("Accept", "*/*")})).is_success:
            return Response(status_code=response.status_code)
        kind = response.headers.get("Content-Type", "text/html").partition(";")[0]
        return Response(relink(response.text, str(response.url), self._offer), headers={"Content-Type": kind})

    def _file(self, url: str) -> Response:
        if not (response := self._get(url, {"Accept-Encoding": "identity"}, stream=True)).is_success:
            response.close()
            return Response(status_code=response.status_code)

        def body() -> Iterator[bytes]:
            with closing(response), suppress(httpx2.HTTPError):  # the build sees a short file, and tries again
                yield from response.iter_raw(2**18)

        length = response.headers.get("Content-Length")
        return StreamingResponse(body(), 200, {"Content-Length": length} if length else {}, "application/octet-stream")

    def _offer(self, url: str) -> str:
        """Allow the file at `url`, and return the proxy's URL for it."""
        url, fragment = urldefrag(url)
        self.files[key := sha256(ascii(url).encode()).hexdigest()[:24]] = url
        return f"{self.address}files/{key}/{urlsplit(url).path.rpartition('/')[2]}{fragment and f'#{fragment}'}"


def relink(page: str, url: str, offer: Callable[[str], str]) -> str:
    """Replace each file's URL in a package's page, which is the simple API's HTML or JSON, or npm's JSON."""
    if not page.lstrip().startswith("{"):
        parser = _Links(url, offer)
        try:
            parser.feed(page)
        except AssertionError as error:  # as html.parser reports a broken `<![`
            raise ValueError(f"a page is not HTML: {error}") from None
        return "\n".join(["<!DOCTYPE html>", *parser.anchors])
    content = json.loads(page)
    match content:
        case {"files": list(files)}:
            holders, key = files, "url"
        case {"versions": dict(versions)}:
            holders, key = [each.get("dist") for each in versions.values() if isinstance(each, dict)], "tarball"
        case _:
            return page
    for holder in holders:
        if isinstance(holder, dict) and isinstance(holder.get(key), str):
            holder[key] = offer(urljoin(url, holder[key]))
    return json.dumps(content)


class _Links(HTMLParser):
    def __init__(self, url: str, offer: Callable[[str], str]) -> None:
        super().__init__()
        self._base, self._offer = url, offer
        self.anchors: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        href = dict(attrs).get("href")
        if href and tag == "base":
            self._base = urljoin(self._base, href)
        elif href and tag == "a" and urlsplit(href).path.lower().endswith(_ARCHIVES):  # and not a menu's links
            data = "".join(f' {name}="{escape(value or "")}"' for name, value in attrs if name.startswith("data-"))
            self.anchors.append(f'<a href="{escape(self._offer(urljoin(self._base, href)))}"{data}></a>')
