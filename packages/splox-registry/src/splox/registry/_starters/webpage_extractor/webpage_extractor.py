"""The readable text of a web page."""

import re
import string
from contextlib import suppress
from html.parser import HTMLParser
from urllib.parse import quote, urljoin, urlsplit
from urllib.request import Request, urlopen

_MAX_BYTES = 10 * 2**20
_UNREAD = {"script", "style", "noscript", "template", "svg", "nav", "footer", "select"}
_BLOCK = re.compile(r"p|div|br|hr|li|tr|d[dt]|h[1-6]|pre|blockquote|section|article|main|header|table|[ou]l|figcaption")
# Stand-ins, so that the indentation and columns of a <pre> outlast the tidying of its lines.
_KEEP, _RESTORE = str.maketrans(" \t", "\ufdd0\ufdd1"), str.maketrans("\ufdd0\ufdd1", " \t")


class _Reader(HTMLParser):
    def __init__(self, base: str | None) -> None:
        """With the page's address as `base`, links are written as in Markdown."""
        super().__init__()
        self._base, self._link = base, ""
        self._has_cell = False
        self.title: list[str] = []
        self.text: list[str] = []
        self._open = dict.fromkeys((*_UNREAD, "title", "pre"), 0)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._cross(tag, 1)
        if tag == "sup":  # or ten to the sixth would read 106
            self.handle_data("^")
        elif tag in ("td", "th", "tr"):  # so that 12 and 500 are not one number, and an empty cell keeps its place
            self.handle_data(" | " if self._has_cell and tag != "tr" else "")
            self._has_cell = tag != "tr"
        if tag == "a" and self._base and (target := dict(attrs).get("href")) and not self._link:
            with suppress(ValueError):
                self._link = urljoin(self._base, target.strip())
                self.handle_data("[")

    def handle_endtag(self, tag: str) -> None:
        if tag == "a" and self._link:
            self.handle_data(f"]({self._link})")
            self._link = ""
        self._cross(tag, -1)

    def _cross(self, tag: str, step: int) -> None:
        if tag in self._open:
            self._open[tag] = max(self._open[tag] + step, 0)
        self.text.append("\n" if _BLOCK.fullmatch(tag) else "")

    def handle_data(self, data: str) -> None:
        if not any(self._open[tag] for tag in _UNREAD):
            target = self.title if self._open["title"] else self.text
            target.append(data.translate(_KEEP) if self._open["pre"] else re.sub(r"\s+", " ", data))


def extract_webpage(url: str, include_links: bool = False) -> dict[str, str]:
    parts = urlsplit(url.strip() if "://" in url else f"https://{url.strip()}")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError(f"{url!r} is not an http or https address.")
    address = quote(parts._replace(netloc=parts.netloc.encode("idna").decode()).geturl(), safe=string.punctuation)
    request = Request(address, headers={"User-Agent": "splox-webpage-extractor/1.0", "Accept": "text/html, text/*"})
    try:
        with urlopen(request, timeout=20) as response:
            headers, body, address = response.headers, response.read(_MAX_BYTES + 1), response.url
    except OSError as error:
        raise ValueError(f"Cannot fetch {url}: {error}") from None
    if not re.search(r"^text/|xml$|json$", kind := headers.get_content_type()):
        raise ValueError(f"{url} is {kind}, and not a page of text.")
    if len(body) > _MAX_BYTES:
        raise ValueError(f"{url} is over {_MAX_BYTES >> 20} MiB, which is the limit.")
    declared = re.search(rb"(?i)<meta[^>]+charset=[\"']?([\w-]+)", body[:1024])
    charset = headers.get_content_charset() or (declared[1].decode() if declared else "utf-8")
    is_latin = re.fullmatch(r"(?i)iso-?8859-1|latin-?1|(us-)?ascii", charset)  # browsers read these as Windows-1252
    page = body.decode("cp1252" if is_latin else charset, errors="replace").removeprefix("\ufeff")
    if "html" not in kind:
        return {"url": address, "title": "", "text": page}
    reader = _Reader(address if include_links else None)
    reader.feed(page)
    reader.close()
    lines = (" ".join(line.split()).translate(_RESTORE).rstrip() for line in "".join(reader.text).splitlines())
    return {"url": address, "title": "".join(reader.title).strip(), "text": "\n".join(filter(None, lines))}
