"""The ways to write a repository, one of its revisions and a folder in it."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from splox.machine import InputError

from ..._base.urls import require_no_secret, require_safe

_REPOSITORY = re.compile(
    r"(?:git\+)?(?P<host>(?i:https?|ssh|git|file)://[^/]*/|\w[\w.-]*@\w[\w.-]*:)(?P<path>[^@#]+)"
    r"(?:@(?P<ref>[^#]*))?(?:#(?P<fragment>.*))?"
)
# As a browser shows it on GitHub or any GitLab. A query or a fragment only says where on the page one is.
_PAGE = re.compile(
    r"(?P<url>https://github\.com/[\w.-]+/[\w.-]+|https://[\w.:-]+(?:/[\w.-]+)+(?=/-/))"
    r"(?:(?:/-)?/(?P<view>tree|blob)/(?P<place>[^/?#][^?#]*)(?:[?#].*)?|/?\?.*|/?#readme)"
)
_REF = re.compile(r"\w[\w./+-]*")


@dataclass(frozen=True)
class Repository:
    url: str
    ref: str = ""
    subfolder: str = ""

    def __str__(self) -> str:
        ref, subfolder = self.ref and f"@{self.ref}", self.subfolder and f"#subdirectory={self.subfolder}"
        return f"{'git+' if '://' in self.url else ''}{self.url}{ref}{subfolder}"


def readings(source: str) -> list[Repository]:
    """Read `[git+]URL[@REF][#subdirectory=FOLDER]`, `URL#REF`, or the address of a page. Anything else has no reading.

    A page has several, the shortest ref first: its address does not say where the branch ends and the folder begins.
    """
    if page := _PAGE.fullmatch(source):
        parts = unquote(page["place"] or "").strip("/").split("/")
        if page["view"] == "blob" and parts[1:]:  # such as a SKILL.md, which stands for its folder
            parts.pop()
        splits = [("/".join(parts[:end]), "/".join(parts[end:])) for end in range(1, len(parts) + 1)]
        return [_checked(page["url"], *split) for split in splits if split == splits[0] or _REF.fullmatch(split[0])]
    if not (match := _REPOSITORY.fullmatch(source)):
        return []
    url, ref = match["host"] + match["path"], match["ref"] or ""
    key, equals, value = (match["fragment"] or "").partition("=")
    if equals and key == "subdirectory":
        return [_checked(url, ref, value)]
    if equals or (key and ref):
        raise InputError(f"#{key} is not understood. Write a git source as URL@REF#subdirectory=FOLDER.")
    return [_checked(url, ref or key, "")]


def is_page(source: str) -> bool:
    """Whether it shows a file or folder in a browser. With `?raw=true` it gives the file itself."""
    return bool((page := _PAGE.fullmatch(source)) and page["view"]) and not re.search(r"[?&]raw=", source)


def parse_repository(source: str) -> Repository | None:
    return next(iter(readings(source)), None)


def _checked(url: str, ref: str, subfolder: str) -> Repository:
    if "://" in url:
        require_safe(url)
    require_no_secret(url.partition("?")[2], "the repository")
    if not f"{url}{subfolder}".isprintable():
        raise InputError("The git URL holds a control character. Remove it.")
    if ref and not _REF.fullmatch(ref):
        raise InputError(f"{ref!r} is not a branch, a tag or a commit.")
    parts = [part for part in re.split(r"[/\\]", subfolder) if part not in ("", ".")]
    if ".." in parts or ".git" in parts:
        raise InputError(f"The subdirectory {subfolder!r} is not among the repository's files.")
    return Repository(url, ref, "/".join(parts))
