"""What the person chose for each client, kept so that its skills can follow the tree."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from agent_plugins.documents import Document
from splox.guard._base import json_files
from splox.machine import Machine

from .._proxy.kinds import ALL, NONE, OWN, Kinds
from .._proxy.selection import EVERYTHING, Selection
from .clients import CLIENTS

SKILLS = ("auto", "link", "serve")


@dataclass(frozen=True)
class Export:
    """The options of `splox plugin export`."""

    client: str
    """A key of `CLIENTS`."""
    project: Path | None = None
    """An absolute path without links. None stands for the user's own settings."""
    skills: str = "auto"
    search: bool | None = None
    selection: Selection = EVERYTHING
    confine_shell: bool = False
    strict: bool | None = None
    """Whether strict mode was on, at the last export that had its variable."""

    @property
    def linked_kinds(self) -> Kinds:
        """The kinds of package whose skills are links. The server offers the others."""
        if self.skills == "auto":
            return ALL if CLIENTS[self.client].follows_copies else OWN
        return ALL if self.skills == "link" else NONE


Exports = Sequence[tuple[Export, Path]]
"""Each with its folder of skills. A variable such as `CLAUDE_CONFIG_DIR` moves that, so a client can have several."""


def remembered(machine: Machine, client: str, project: Path | None = None) -> Export | None:
    """Return the choices of the last export to this client and project, unless it was removed."""
    found = {folder: one for one, folder in read_exports(machine) if (one.client, one.project) == (client, project)}
    return found.get(CLIENTS[client].places(machine, project)[1]) or next(reversed(found.values()), None)


def sharing_entry(machine: Machine, client: str, project: Path | None) -> Export | None:
    """Return the export of another client that reads the same file of servers, and so the same entry."""
    path = CLIENTS[client].places(machine, project)[0]
    others = (one for one, _ in read_exports(machine) if one.client != client)
    return next((one for one in others if CLIENTS[one.client].places(machine, one.project)[0] == path), None)


def read_exports(machine: Machine) -> Exports:
    return json_files.load(_path(machine), _parse)


def replaced(exports: Exports, client: str, project: Path | None, folder: Path, new: Export | None) -> Exports:
    others = [(one, its) for one, its in exports if (one.client, one.project, its) != (client, project, folder)]
    return (*others, (new, folder)) if new else tuple(others)


def write_exports(machine: Machine, exports: Exports) -> None:
    machine.remember_tree()
    stored = [
        asdict(one) | {"project": one.project and str(one.project), "folder": str(folder)} for one, folder in exports
    ]
    json_files.write(_path(machine), {"exports": [{k: v for k, v in one.items() if v is not None} for one in stored]})


def _path(machine: Machine) -> Path:
    return json_files.tree_state(machine) / "exports.json"


def _parse(document: Document) -> Exports:
    return json_files.expect_items(document, ("exports",), _parse_one)


def _parse_one(document: Document, at: json_files.Location) -> tuple[Export, Path]:
    def value(key: str, kind: type) -> Any:
        return json_files.expect(document, (*at, key), kind)

    present = json_files.expect(document, at, dict, keys=[*(one.name for one in fields(Export)), "folder"])
    picks = (json_files.expect_strings(document, (*at, "selection", one.name)) for one in fields(Selection))
    if not (folder := Path(value("folder", str))).is_absolute():
        raise document.error(at, "folder must be an absolute path")
    return Export(
        json_files.expect_choice(document, (*at, "client"), CLIENTS),
        Path(value("project", str)) if "project" in present else None,
        json_files.expect_choice(document, (*at, "skills"), SKILLS),
        value("search", bool) if "search" in present else None,
        Selection(*picks),
        value("confine_shell", bool),
        value("strict", bool) if "strict" in present else None,
    ), folder
