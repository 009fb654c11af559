"""Remove a plugin."""

from splox.guard import BY_HAND, Provenance, edit_lock, require_installed, require_person, standing_of
from splox.machine import Machine, current, remove_folder, temporary_folder
from splox.plugins.clients import refresh_skills

from .._dependencies import environments as _environments
from .local_edits import edits, set_aside


def remove(name: str, *, purge: bool = False, machine: Machine | None = None) -> list[str]:
    """Remove a plugin with its dependencies and grants, and with `purge` its data and logins. Returns warnings."""
    machine = machine or current()
    warnings = uninstall(name, machine, purge=purge)
    refresh_skills(machine)
    return warnings


def uninstall(name: str, machine: Machine, *, purge: bool = False) -> list[str]:
    """Like `remove`, but leave the skills' links in other clients as they are."""
    require_person(machine, "remove plugins")
    with temporary_folder(machine) as scratch, edit_lock(machine) as lock:
        now = standing_of(machine, name)
        if not now.accepted:  # else a pull may have taken it out of the tree already
            require_installed(machine, name)
        entry = lock.entries.get(name)
        restorable = entry if entry and entry.source != BY_HAND else None  # else every file counts as an edit
        warnings = set_aside(machine, name, edits(machine, name, restorable, {}))
        data = machine.data_dir(now.package) if purge else None
        if data and entry and now.accepted and not Provenance.of(entry).continues(now.accepted):
            warnings.append(f"{data} is kept: it holds the data of the {name} from {now.accepted.source}.")
            data = None
        if data:
            lock.forget_logins(now)
        lock.remove(name)
        _environments.prune((), lock, machine, name, scratch)
        if data:
            remove_folder(data)
    return warnings
