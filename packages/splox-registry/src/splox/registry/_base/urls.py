"""Decide which URLs may be fetched: those that the person gives, and those that a fetched source names."""

import re
import socket
from urllib.parse import SplitResult, urlsplit

from agent_plugins import is_loopback
from splox.guard import is_public, mask_text
from splox.machine import InputError

_NAME = re.compile(r"[a-z0-9_.-]+")


def split_url(url: str) -> SplitResult:
    try:
        _ = (parts := urlsplit(url)).port  # reading the port checks it
    except ValueError as error:
        raise InputError(f"The source is not a URL: {error}.") from error
    return parts


def require_safe(url: str) -> None:
    """Refuse a URL that is not encrypted, or that would put a secret into the lock."""
    host = (parts := split_url(url)).hostname
    if parts.password is not None or (parts.username and parts.scheme != "ssh"):
        raise InputError(
            f"The URL for {host} holds a user name or password, which would end up in splox.lock. Remove it: git "
            "takes them from its credential helper."
        )
    if parts.scheme in ("http", "git") and not is_loopback(host or ""):
        raise InputError(f"{url} is not encrypted, so anybody on the way could change it. Use https.")


def require_no_secret(query: str, what: str) -> None:
    if mask_text(query := f"?{query}", len(query)) != query:
        raise InputError(f"The URL of {what} holds a secret, which would end up in splox.lock. Download it yourself.")


def require_followed(url: str, named_by: str) -> None:
    """Refuse a `url` on this machine or a private network, unless it comes with the person's choice of `named_by`.

    A second lookup could give another address, but under HTTPS and SSH that server cannot prove the name.
    """
    if not (is_chosen(url, named_by) or _is_public(host := _host(url))):
        raise InputError(
            f"{named_by} points at {host or 'a file'}, which is on this machine or a private network, and is not "
            "followed. If you trust it, download or clone it yourself, and install that copy."
        )


def is_chosen(url: str, source: str) -> bool:
    """Whether the person's choice of `source` covers `url`: the source is on this machine, or on the same host.

    An empty `source` means that the person gave `url` itself.
    """
    if re.match(r"(?i)$|[.~]?/|(git\+)?file:", source):
        return True
    return bool(host := _host(url)) and (host == _host(source) or is_loopback(_host(source)))


def _host(address: str) -> str:
    """The host of a URL or of git's `user@host:path`, after any prefix such as `git+`. Empty for a file."""
    if ssh := re.match(r"[\w.-]+@([\w.-]+):", address):
        return ssh[1].lower()
    url = re.match(r"(?i)(?:[a-z-]+[+:])?((?:https?|ssh|git)://.*)", address)
    return (split_url(url[1]).hostname or "") if url else ""


def _is_public(host: str) -> bool:
    if not host or f".{host}".rstrip(".").endswith(".localhost"):  # curl never looks these up
        return False
    try:
        found = socket.getaddrinfo(host.rstrip("."), None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):  # the person's proxy may know it; but curl would decode %31%30.0.0.1
        return bool(_NAME.fullmatch(host))
    return all(is_public(str(each[4][0])) for each in found)
