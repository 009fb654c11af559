"""The elements of a web page that a CSS selector picks."""

from typing import Any
from urllib.parse import urljoin

import httpx
from bs4 import BeautifulSoup

_MAX_BYTES = 10 * 2**20
_MAX_ELEMENTS = 1000
_MAX_TEXT = 10_000
_APART = "br, dd, div, dt, h1, h2, h3, h4, h5, h6, hr, li, option, p, td, th"


def fetch_page(url: str, selector: str = "a[href]") -> dict[str, Any]:
    body = bytearray()
    with httpx.stream("GET", url if "://" in url else f"https://{url}", follow_redirects=True, timeout=20) as response:
        for chunk in response.raise_for_status().iter_bytes():
            body += chunk
            if len(body) > _MAX_BYTES:
                raise ValueError(f"{url} is over {_MAX_BYTES >> 20} MiB, which is the limit.")
    page = BeautifulSoup(
        bytes(body), "html.parser", from_encoding=response.charset_encoding, multi_valued_attributes=None
    )
    found = page.select(selector, limit=_MAX_ELEMENTS + 1)
    for each in page.select(_APART):  # or the cells 1 and 2 would read 12
        each.insert(0, " ")
        each.append(" ")
    for each in page.select("sup"):
        each.insert(0, "^")
    elements = [
        {
            "tag": each.name,
            "text": " ".join(each.get_text().split())[:_MAX_TEXT],
            "attributes": {
                key: urljoin(str(response.url), str(value)) if key in ("href", "src") else value
                for key, value in each.attrs.items()
            },
        }
        for each in found[:_MAX_ELEMENTS]
    ]
    return {"url": str(response.url), "elements": elements, "truncated": len(found) > _MAX_ELEMENTS}
