"""`splox guard grant`, `trust` and `accept`."""

from dataclasses import replace

import click

from splox.cli import complete_plugin, json_option, print_result, print_text, warn
from splox.machine import InputError, Machine, current

from .._access.plugin import Standing, standing
from .._account.abilities import abilities_of
from .._base.errors import Reason, Refused, require_person
from .._base.redact import mask_text
from .._edit.editor import edit_lock, predecessor
from .._edit.grants import change_grants
from .._lock.provenance import Provenance
from .._lock.tool_pins import accept_tools
from .._lock.verify import find_package, require_installed, verify
from .._permissions.manifest import requested_permissions
from .._permissions.model import Permissions
from ._consent import as_granted, confirm_abilities, permission_options, yes_option

_plugin_argument = click.argument("plugin", shell_complete=complete_plugin)


def _named(machine: Machine, plugin: str) -> Standing:
    if plugin not in machine.packages():
        require_installed(machine, plugin)
    return standing(machine, find_package(machine, plugin))


@click.command()
@_plugin_argument
@permission_options
@click.option("--revoke", is_flag=True, help="Take the named permissions back.")
@click.option("--unconfined", is_flag=True, help="Where it cannot be confined, run it with all of your rights.")
@yes_option
@json_option
def grant(plugin: str, permissions: Permissions, revoke: bool, unconfined: bool, yes: bool, as_json: bool) -> None:
    """Let PLUGIN reach more, or with --revoke less.

    Without flags, this reviews what splox.lock grants it and nobody has accepted on this machine yet.

    \b
    Example:
      splox guard grant crm --network api.example.com --write '${WORKSPACE}/reports'
    """
    machine, nothing = current(), Permissions()
    require_person(machine, "grant permissions")
    found = _named(machine, plugin)
    if not found.installed and (permissions or not unconfined):
        manifest = found.package.path / "plugin.json"
        raise InputError(f'{plugin} is your own: its permissions are under extensions["io.splox"] in {manifest}.')
    reviewing = not (permissions or unconfined)
    if revoke:
        if reviewing:
            raise InputError("Say what to take back, as in --revoke --network api.example.com.")
        held = found.permissions or nothing
        permissions = as_granted(permissions, held)
        if absent := ", ".join((permissions - held).describe()):
            raise InputError(f"{plugin} has no grant to {absent}. `splox guard status` shows its grants.")
    if reviewing and accept_changed(found, yes=yes):
        found = standing(machine, found.package)
    if reviewing and (permissions := found.unaccepted if found.entry else requested_permissions(found.package.plugin)):
        asked = replace(abilities_of(found), permissions=(found.permissions or nothing) | permissions)
        confirm_abilities(plugin, asked, yes=yes)
    with edit_lock(machine) as lock:
        if permissions:
            add, take = (nothing, permissions) if revoke else (permissions, nothing)
            change_grants(machine, lock, plugin, add=add, take=take)
        if unconfined:
            lock.allow_unconfined(plugin, not revoke)

    found = standing(machine, found.package)
    report = {"permissions": (found.permissions or nothing).to_json(), "unaccepted": found.unaccepted.to_json()}
    text = "\n".join([f"{plugin} may:", *abilities_of(found).lines()])
    print_result(as_json, {"plugin": plugin, **report, "unconfined": found.consent.unconfined}, text)
    if found.obstacle:
        print_text(found.obstacle[0], err=True)


@click.command()
@_plugin_argument
@click.option("--revoke", is_flag=True, help="Take the trust back.")
@yes_option
@json_option
def trust(plugin: str, revoke: bool, yes: bool, as_json: bool) -> None:
    """Let the Python hooks and programs of PLUGIN run inside Splox, with no sandbox, until its files change."""
    machine = current()
    require_person(machine, "trust a plugin")
    found = _named(machine, plugin)
    if not found.installed:
        raise InputError(f"{plugin} is your own, so its Python is trusted already.")
    digest = ""
    if not revoke:
        found.require_sealed()
        if found.entry is None:
            raise InputError(f"Trust is for files as they were sealed. Run `splox lock seal {plugin}` first.")
        digest = found.entry.digest
        confirm_abilities(plugin, replace(abilities_of(found), python_trusted=True), yes=yes)
    with edit_lock(machine) as lock:
        lock.trust_python(plugin, digest)
    state = "not trusted" if revoke else "trusted until its files change"
    print_result(as_json, {"plugin": plugin, "python_trusted": not revoke}, f"The Python of {plugin} is {state}.")


@click.command()
@click.argument("target", metavar="PLUGIN|ADDRESS", shell_complete=complete_plugin)
@json_option
def accept(target: str, as_json: bool) -> None:
    """Accept the new and changed tools that are held for a plugin or server. `status` shows them first."""
    accepted = accept_tools(target)
    if not accepted:
        raise InputError(f"No tool of {target} is held.")
    text = "\n".join(f"Accepted for {mask_text(tools.address)}:\n{tools.diff()}" for tools in accepted)
    print_result(as_json, [{"address": mask_text(tools.address), "tools": [*tools.held]} for tools in accepted], text)


def accept_changed(plugin: Standing, *, yes: bool) -> bool:
    """If the plugin is not the one that was accepted here, ask about it and return True. Raises `Refused`."""
    machine, name, entry = plugin.machine, plugin.package.name, plugin.entry
    if entry is None or verify(machine, name).status != "unaccepted":
        return False
    claimed = Provenance.of(entry)
    inherits = "gets the data and logins" if predecessor(machine, name, claimed) else "gets none of the data or logins"
    warn(
        f"splox.lock says that this {name} is from {claimed.origin or claimed.source}, which nothing has checked. "
        f"It {inherits} of the {name} that you accepted before."
    )
    confirm_abilities(name, replace(abilities_of(plugin), permissions=entry.permissions), yes=yes)
    with edit_lock(machine) as lock:
        if lock.entries.get(name) != entry:
            raise Refused(f"{name} changed again while you were asked. Run the command once more.", Reason.CONSENT)
        lock.accept(name, entry.permissions)
    return True
