"""The input and output of fetching and converting a source."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from splox.guard import Permissions, Trust
from splox.machine import Machine


@dataclass(frozen=True)
class Request:
    source: str
    machine: Machine
    scratch: Path
    """An empty temporary folder, which lasts until the plugin is in place."""
    revision: str = ""
    """The locked revision to fetch. Empty for the newest that `source` allows."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """With `revision`, the `Fetched.details` that the lock recorded."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """What conversion writes in place of a server's `${NAME}`."""
    only: str | None = None
    """The plugin or server to pick, if the source holds several."""
    name: str = ""
    """The person's name for skills that come without a manifest."""
    is_for_tree: bool = True
    """Otherwise it is only shown or published, and keeps the files that would do harm in a tree."""


@dataclass(frozen=True)
class Wheel:
    """A wheel whose code the plugin's programs need."""

    path: Path
    name: str
    extras: tuple[str, ...] = ()


@dataclass(frozen=True)
class Fetched:
    """A source's files, in any dialect. They are only read, so `folder` may be the person's own."""

    folder: Path
    source: str
    """The source as the lock records it. It must lead to the same files from another machine."""
    revision: str = ""
    """If empty, the lock records the digest of the plugin's files."""
    name: str = ""
    """The plugin's name, for skills that come without a manifest. By default the folder's."""
    trust: Trust = "verified"
    signer: str = ""
    """The key that signed the whole download, if the fetch has checked that."""
    wheel: Wheel | None = None
    permissions: Permissions = field(default_factory=Permissions)
    """Permissions to propose beyond those that the plugin asks for."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """JSON to keep in the lock."""
    warnings: tuple[str, ...] = ()
    is_converted: bool = False
    """`folder` is a temporary one, and holds the finished plugin."""
    is_personal: bool = False
    """It is made from the person's own settings, where any value that looks random may be a token."""


@dataclass(frozen=True)
class Converted:
    """Fetched files as an Agent Plugins folder."""

    folder: Path
    """The plugin, in a folder that has its name."""
    warnings: tuple[str, ...] = ()
