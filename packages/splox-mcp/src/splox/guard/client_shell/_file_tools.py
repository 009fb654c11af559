"""Keep a client's own file tools away from `SPLOX_HOME` and keys, and from changing the files that run code."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from splox.machine import Machine, current

from .._audit.log import record
from .._base.errors import Reason
from .._paths.code_watch import runs_code
from .._paths.places import covers, installation_places, may_be_within, real, skill_copies, within
from .._permissions.model import Permissions
from .._shell.boundary import Boundary
from .._shell.questions import grant_command

_PATHS = ("file_path", "filePath", "path", "dir_path", "notebook_path", "scriptPath")
_READERS = ("Read", "LSP", "view_image", "read_file", "list_directory", "read", "list", "lsp")
_WRITERS = ("Write", "Edit", "MultiEdit", "apply_patch", "write_file", "replace", "write", "edit")
# The tools that go through all of a folder, and their arguments that hold globs.
_SEARCHES = {
    "Glob": ("pattern",),
    "Grep": (),
    "glob": ("pattern",),
    "grep": (),
    "grep_search": (),
    "read_many_files": ("include",),
}
_OURS = re.compile(r"mcp__?splox_|splox_")
_PATCHED = re.compile(r"^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.+)", re.MULTILINE)


def refusal(client: str, tool: str, given: Any, workspace: str, cwd: str) -> str:
    """Why the call must not be made. Empty if it may."""
    if _OURS.match(tool) or not isinstance(given, dict):
        return ""
    boundary = Boundary(machine := current().replace(client=client, workspace=Path(workspace)))
    for place in dict.fromkeys(real(machine.path(path, start=Path(cwd))) for path in _paths(tool, given)):
        if may_be_within(place, [real(machine.home)]):
            reason = _in_the_home(machine, tool, place)
        else:
            reason = _outside_the_home(boundary, tool, place)
        if reason:
            fields = {"decision": "deny", "source": Reason.BOUNDARY, "reason": reason}
            record("boundary", machine, tool=f"{client}/{tool}", **fields)
            return reason
    return ""


def _in_the_home(machine: Machine, tool: str, place: Path) -> str:
    if _is_temporary(place, real(machine.home)):
        return ""
    if not place.is_relative_to(skill_copies(machine)):
        return f"{place} is private to Splox, and no grant opens it."
    if tool in _SEARCHES or tool in _READERS:
        return ""
    return f"{place} belongs to a sealed plugin, so it can only be read. Write in the workspace."


def _outside_the_home(boundary: Boundary, tool: str, place: Path) -> str:
    home, is_search, writes = real(boundary.machine.home), tool in _SEARCHES, tool in _WRITERS
    if is_search and home.is_relative_to(place):
        return f"A search of {place} would include {home}, which is private to Splox. Name a folder beside that."
    if boundary.grants.everything:
        return ""
    if within(place, [Path("/proc")]):
        return f"{place} is private, since /proc has the variables and the open files of the person's programs."
    if writes and _runs_code(boundary, place):
        fix = grant_command(Permissions(write=[str(place)]))
        return f"{place} makes other programs run code. A person can allow changing it with: {fix}"
    if (keys := boundary.closed_keys(place, write=writes, below=is_search)) is None:
        return ""
    if keys != place:
        return f"A search of {place} would include {keys}, a place for keys and logins. Name a folder beside that."
    fix = grant_command(Permissions(**{"write" if writes else "read": [str(place)]}))
    return f"{place} is a place for keys and logins. A person can allow it with: {fix}"


def _runs_code(boundary: Boundary, place: Path) -> bool:
    """Whether it does, and is not granted. With the client's settings or our own code, a model could end this hook."""
    ours = installation_places(boundary.working)
    if boundary.is_frozen(place) or (may_be_within(place, ours) and not covers(boundary.writable, place, ours)):
        return True
    return runs_code(boundary.machine, place, boundary.writable, anywhere=True)


def _paths(tool: str, given: dict[str, Any]) -> Iterator[str]:
    named = [value for key in _PATHS if isinstance(value := given.get(key), str)]
    if tool == "apply_patch":
        named += [path for text in given.values() for path in _PATCHED.findall(str(text))]
    if tool in _SEARCHES:
        start = named[0] if named else "."
        globs = [glob for key in _SEARCHES[tool] for glob in _as_list(given.get(key))]
        named = [str(Path(start, _fixed_part(glob))) for glob in globs] or [start]
    # Clients tidy a path in different ways before they open it.
    for path in named:
        tidied = unquote(path.strip().removeprefix("@").removeprefix("file://"))
        yield from {path, tidied, os.path.normpath(path), os.path.normpath(tidied)}


def _as_list(value: Any) -> list[str]:
    return [str(each) for each in (value if isinstance(value, list) else [value]) if each]


def _fixed_part(glob: str) -> str:
    """The folder that holds all that a glob can match."""
    if not (wild := re.search(r"[*?\[{(\\]", glob)):
        return glob
    folder, rest = glob[: glob.rfind("/", 0, wild.start()) + 1], glob[wild.start() :]
    return "/" if re.search(r"\.\.|[{,(|][/~]", rest) else folder


def _is_temporary(place: Path, home: Path) -> bool:
    """Whether it is in the `$TMPDIR` of a confined shell."""
    return place.is_relative_to(home / "shell") and place.relative_to(home).parts[2:3] == ("tmp",)
