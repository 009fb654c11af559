"""The MCP servers that a client's settings name."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from splox.machine import Machine

from .clients import CLIENTS
from .settings_file import Settings

NAME = "splox"


@dataclass(frozen=True)
class ClientServer:
    path: Path
    keys: tuple[str, ...]
    """Where its entry is in that file. The last is its name."""
    entry: dict[str, Any]
    """As the client spells it."""

    @property
    def name(self) -> str:
        return self.keys[-1]

    @property
    def words(self) -> list[str]:
        """Its command and arguments."""
        parts = (self.entry.get("command"), self.entry.get("args"))
        return [str(word) for part in parts for word in (part if isinstance(part, list) else [part])]

    @property
    def is_gate(self) -> bool:
        """Whether it is `splox mcp serve`. Other programs, such as `claude`, have an `mcp serve` too."""
        is_ours = self.name == NAME or any(Path(word).name.startswith(NAME) for word in self.words)
        return is_ours and ("mcp", "serve") in pairwise(self.words)

    @property
    def is_enabled(self) -> bool:
        return self.entry.get("enabled") is not False and self.entry.get("disabled") is not True


def read_servers(machine: Machine, client: str, project: Path | None = None) -> list[ClientServer]:
    """Return the servers in a project's settings, or else in the user's. The gate is among them, if it is there.

    Raises `InputError` or `DocumentError` for a file with a fault.
    """
    known = CLIENTS[client]
    servers = [*servers_in(Settings(known.places(machine, project)[0]), known.table)]
    if project and client == "claude-code":  # those of `claude mcp add`, which are private to the person
        servers += servers_in(Settings(known.places(machine, None)[0]), "projects", str(project), known.table)
    return servers


def servers_in(settings: Settings, *keys: str) -> Iterator[ClientServer]:
    for name, entry in (settings.table(*keys) or {}).items():
        if isinstance(entry, dict):
            yield ClientServer(settings.path, (*keys, name), entry)
