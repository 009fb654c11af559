"""Adding `splox mcp serve`, links to the skills and the hook to a client. All is planned before anything is written."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from splox import guard
from splox.guard import scripts
from splox.machine import InputError, Machine

from .._proxy.kinds import ALL, NONE, OWN
from .clients import CLIENTS, Client, require_inside, skill_folders
from .exports import Export, read_exports, replaced, sharing_entry, write_exports
from .hooks import has_hook, hook_changes, hook_command, plugin_file
from .links import Links, exports_locked, plan_links
from .servers import NAME, ClientServer
from .settings_file import Change, Settings, write_settings

_SKILL_FLAGS = {ALL: ["--no-skills"], OWN: ["--no-own-skills"], NONE: []}
_SEARCH_FLAGS = {True: ["--search"], False: ["--no-search"], None: []}


@dataclass(frozen=True)
class Plan:
    machine: Machine
    client: str
    project: Path | None
    export: Export | None
    """None for a removal."""
    settings: Path
    """The client's file of servers."""
    files: Mapping[Path, bytes | None]
    """The new content of each file that changes. None deletes it."""
    skills: Links
    kept_for: Export | None = None
    """In a removal, the export of another client, which keeps the entry and gets its own choices back."""

    @property
    def folder(self) -> Path:
        return self.skills.folder

    @property
    def links(self) -> Mapping[str, Path]:
        return self.skills.wanted

    def carry_out(self) -> None:
        """The file of servers comes last, so a client whose export was cut short has its servers as they were."""
        machine = self.machine
        with exports_locked(machine):
            before = read_exports(machine)
            after = replaced(before, self.client, self.project, self.folder, self.export)
            if after != before:
                write_exports(machine, after)
            self.skills.make()
            scripts.set_strict(machine, any(one.strict for one, _ in after))  # all clients share the skills' copies
        for path, content in sorted(self.files.items(), key=lambda item: item[0] == self.settings):
            if content is None:
                path.unlink()
            else:
                write_settings(path, content)


def plan_export(machine: Machine, export: Export, *, also: Sequence[Change] = ()) -> Plan:
    """Plan to add the gate to a client. `also` are further changes to its file of servers, made in the same write."""
    if export.confine_shell and not CLIENTS[export.client].hooks:
        known = ", ".join(name for name, client in CLIENTS.items() if client.hooks)
        raise InputError(f"Splox has no hook for the shell of {export.client}. It has one for: {known}.")
    if export.confine_shell and not guard.shell_is_confined():
        raise guard.NoSandbox("This machine has no sandbox to confine the shell in: see `splox doctor`.")
    if guard.is_strict(machine) or machine.environ.get("SPLOX_GUARD_STRICT"):
        export = replace(export, strict=guard.is_strict(machine))
    return _plan(machine, export.client, export.project, export, also)


def plan_removal(machine: Machine, client: str, project: Path | None = None, *, also: Sequence[Change] = ()) -> Plan:
    """Plan to take out all that an export added, but for the links and the entry that another client shares."""
    return _plan(machine, client, project, None, also)


def _plan(machine: Machine, name: str, project: Path | None, export: Export | None, also: Sequence[Change]) -> Plan:
    client = CLIENTS[name]
    (path, folder), hook_file = client.places(machine, project), client.hook_file(machine, project)
    require_inside(project, path, folder)
    settings = Settings(path)
    kept_for = sharing_entry(machine, name, project) if not export and settings.table(client.table, NAME) else None
    changes = [
        *also,
        *_server_changes(machine, CLIENTS[kept_for.client] if kept_for else client, settings, export or kept_for),
    ]
    files: dict[Path, bytes | None] = {}

    wants_hook = export is not None and export.confine_shell
    command = (
        hook_command(export, _variables(machine, export), skill_folders(machine)) if export and wants_hook else None
    )
    if hook_file and (wants_hook or has_hook(hook_file)):
        require_inside(project, hook_file)
        if client.event is None:
            files |= plugin_file(hook_file, command)
        elif hook_file == path:
            changes += hook_changes(settings, client.event, command)
        elif hooked := hook_changes(hooks := Settings(hook_file), client.event, command):
            files[hook_file] = hooks.after(hooked)
    if changes:
        files[path] = settings.after(changes)
    exports = replaced(read_exports(machine), name, project, folder, export)
    return Plan(machine, name, project, export, path, files, plan_links(machine, exports, project, folder), kept_for)


def _server_changes(machine: Machine, client: Client, settings: Settings, export: Export | None) -> list[Change]:
    keys = (client.table, NAME)
    present = settings.table(*keys)
    if present is not None and not ClientServer(settings.path, keys, present).is_gate:
        raise InputError(f"{settings.path} has another server named {NAME!r}. Rename that one, and run this again.")
    if export is None:
        return [] if present is None else [(keys, None)]
    flags = ["--client", export.client, *_SKILL_FLAGS[export.linked_kinds], *_SEARCH_FLAGS[export.search]]
    flags += [*export.selection.flags(), *(["--workspace", str(export.project)] if export.project else [])]
    # A client's PATH and variables are not the terminal's. -P keeps the project's own modules from being imported.
    command = [sys.executable, "-P", "-m", "splox.cli", "mcp", "serve", *flags]
    persons = [key for key, value in (present or {}).items() if value != client.former.get(key)]
    defaults = {key: value for key, value in client.defaults.items() if key not in persons}
    return list(settings.merging({client.table: {NAME: defaults | client.entry(command, _variables(machine, export))}}))


def _variables(machine: Machine, export: Export) -> dict[str, str]:
    strict = {} if export.strict is None else {"SPLOX_GUARD_STRICT": str(export.strict).lower()}
    return {"SPLOX_TREE_DIR": str(machine.tree), "SPLOX_HOME": str(machine.home), **strict}
