"""How a registry is named: in the environment, and in a plugin's source."""

from splox.machine import InputError, Machine

from .._base.urls import require_safe

URL = "SPLOX_REGISTRY_URL"
SCHEME = "registry:"
STARTER = "starter:"
IMPORTED = "./imported/"
"""The folder of the tree that holds the source of each plugin that came from a client."""


def configured_url(machine: Machine) -> str:
    url = machine.environ.get(URL, "").strip()
    return url and base_url(url)


def base_url(url: str) -> str:
    """The one spelling of a registry's address, under which its key is pinned."""
    scheme, _, rest = url.partition("://")
    if scheme.lower() not in ("http", "https") or not rest.strip("/") or {"?", "#"} & {*rest}:
        raise InputError(f"A registry's address, as in {URL}, has the form https://host[:port][/path].")
    host, slash, path = rest.partition("/")
    require_safe(url := f"{scheme.lower()}://{host.lower()}{slash}{path}")
    return url.rstrip("/").removesuffix("/v1")
