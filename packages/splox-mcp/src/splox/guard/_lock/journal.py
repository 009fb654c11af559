"""Change the lock, `plugins/` and the consent together or not at all, even if the process is killed.

The new folder is staged beside the old one, and a journal in `SPLOX_HOME` names the change. Replacing the lock commits
it. The next reader that finds a journal completes the change if it was committed, and discards it otherwise.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from splox.machine import Machine, current

from .._base import json_files
from .consent import Consent, holding_lock, parse_consent, write_consent
from .format import LockEntry, load_entries, write_entries

_ATTRIBUTES = b"""# The seals in splox.lock cover these files byte for byte, so git must not convert them.
* -text -ident -filter -working-tree-encoding
"""


def read_lock(machine: Machine | None = None) -> Mapping[str, LockEntry]:
    """Return the entries of `splox.lock` by plugin name. Raises `AgentPluginError` if the file is damaged."""
    machine = machine or current()
    if _journal(machine).exists():
        with holding_lock(machine):
            recover(machine)
    return load_entries(machine)


@contextmanager
def transaction(machine: Machine) -> Iterator[Path]:
    """Yield the path to which a plugin's new folder may be moved. Nothing changes unless the block calls `commit`."""
    json_files.write(_journal(machine), {})  # so that the next reader cleans up after a crash
    try:
        _staging(machine).mkdir(parents=True)
        yield _staging(machine) / "new"
    finally:
        recover(machine)


def commit(machine: Machine, name: str, entries: Mapping[str, LockEntry], consent: Consent | None = None) -> None:
    """Write the lock, in which only the plugin `name` has changed. `consent` is None if it was removed."""
    change = {"seal": entries[name].seal, "consent": consent.to_json()} if consent else {"seal": None}
    json_files.write(_journal(machine), {"name": name, **change})
    write_entries(machine, entries, _staging(machine))


def _journal(machine: Machine) -> Path:
    return json_files.tree_state(machine) / "journal.json"


def _staging(machine: Machine) -> Path:
    return machine.tree / "plugins" / ".pending" / ".git"  # git ignores this name, if a crash leaves it behind


def recover(machine: Machine) -> None:
    """Complete or discard the change in the journal. It is safe to kill and run again at any point."""
    from splox.machine import remove_folder

    document, staging = json_files.read(_journal(machine)), _staging(machine)
    journal, pending = document.data, staging.parent
    if name := journal.get("name"):
        entry = load_entries(machine).get(name)
        target, new = machine.tree / "plugins" / name, (staging if "consent" in journal else pending) / "new"
        if journal["seal"] == (entry.seal if entry else None):
            if (entry is None or new.exists()) and os.path.lexists(target):
                staging.mkdir(parents=True, exist_ok=True)
                target.rename(staging / "old")
            if entry and new.exists():
                new.rename(target)
            _set_attributes(machine)
            if entry is None:
                write_consent(machine, name, None)
            elif "consent" in journal:
                write_consent(machine, name, parse_consent(document, ("consent",)))
    remove_folder(pending)
    _journal(machine).unlink(missing_ok=True)


def _set_attributes(machine: Machine) -> None:
    """`plugins/.gitattributes` comes with the first plugin and goes with the last, unless the person has changed it."""
    path, staging = machine.tree / "plugins" / ".gitattributes", _staging(machine)
    if not load_entries(machine):
        if path.is_file() and path.read_bytes() == _ATTRIBUTES:
            path.unlink()
    elif not os.path.lexists(path):
        staging.mkdir(parents=True, exist_ok=True)
        (staging / path.name).write_bytes(_ATTRIBUTES)
        (staging / path.name).rename(path)
