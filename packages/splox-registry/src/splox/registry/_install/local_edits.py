"""Look up an installed plugin's entry, and find and save the person's edits to its files."""

import shlex
import shutil
import time
from collections.abc import Collection, Mapping
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING

from splox.guard import (
    EDITED,
    LockEntry,
    Reason,
    Refused,
    file_digests,
    keeps_modes,
    read_lock,
    require_installed,
)
from splox.machine import InputError, Machine

from .._base.diff import differences

if TYPE_CHECKING:
    from .._intake.candidate import Candidate

ASKED = "asked"
"""The key in an entry's `details` for the permissions that the plugin asked for, as opposed to the person's grants."""


def folder_of(machine: Machine, name: str) -> Path:
    return machine.tree / "plugins" / name


def in_tree(machine: Machine, entry: LockEntry) -> "Candidate":
    """Return an installed plugin as a candidate, without fetching it."""
    from .._base.types import Fetched
    from .._intake.candidate import Candidate

    folder = folder_of(machine, entry.name)
    return Candidate(folder, Fetched(folder, entry.source, details=entry.details))


def locked_entry(machine: Machine, name: str) -> LockEntry:
    require_installed(machine, name)
    if (entry := read_lock(machine).get(name)) is None:
        raise InputError(f"plugins/{name} is not in splox.lock. To add it: splox lock seal {shlex.quote(name)}")
    require_intact(entry)
    return entry


def require_intact(entry: LockEntry) -> None:
    if not entry.intact:
        raise Refused(
            f"The entry of {entry.name} in splox.lock was edited. If that is meant, run "
            f"`splox lock seal {shlex.quote(entry.name)}` first.",
            Reason.SEAL,
        )


def present_files(machine: Machine, name: str) -> dict[str, str] | None:
    folder = folder_of(machine, name)
    return file_digests(folder) if folder.is_dir() else None


def is_whole(machine: Machine, entry: LockEntry) -> bool:
    """Whether the plugin's files, and their executable bits, match its lock entry."""
    if present_files(machine, entry.name) != entry.files:
        return False
    now = entry.with_modes_of(folder_of(machine, entry.name))
    return entry.executables in (None, now.executables) or not keeps_modes(folder_of(machine, entry.name))


def edits(machine: Machine, name: str, entry: LockEntry | None, new: Mapping[str, str]) -> dict[str, str]:
    """Return the person's edits to the plugin's files that replacing them with `new` would undo."""
    if (files := present_files(machine, name)) is None:
        return {}
    sealed = dict.fromkeys(entry.details.get(EDITED, ()) if entry else (), "edited")
    changes = sealed | differences(entry.files if entry else {}, files)
    return {file: verb for file, verb in changes.items() if files.get(file) != new.get(file)}


def set_aside(machine: Machine, name: str, files: Collection[str]) -> list[str]:
    """Copy files that are about to be lost to `SPLOX_HOME/displaced`. Returns a warning that says where."""
    folder = folder_of(machine, name)
    there = (present_files(machine, name) or {}) if files else {}  # which lists nothing that lies behind a link
    copyable = [file for file in files if there.get(file, "special") != "special"]
    if not copyable:
        return []
    (parent := machine.home / "displaced").mkdir(exist_ok=True)
    keep = Path(mkdtemp(prefix=f"{name}-{time.strftime('%Y%m%d')}-", dir=parent))
    for file in copyable:
        (keep / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(folder / file, keep / file, follow_symlinks=False)
    return [f"The files that differed in plugins/{name} are kept in {keep}"]
