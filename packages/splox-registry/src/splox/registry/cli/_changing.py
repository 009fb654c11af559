"""`splox plugin install`, `update`, `sync` and `remove`."""

import os
import shlex
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import click

from agent_plugins import AgentPluginError
from agent_plugins.convert import parse_variables
from splox import registry
from splox.cli import complete_plugin, json_option, print_json, print_result, print_text, warn
from splox.guard import Permissions, has_terminal, read_lock, require_installed, require_person
from splox.guard.cli import permission_options, yes_option
from splox.guard.credentials import read_secret
from splox.machine import InputError, SploxError, current, describe_os_error

from .._install.proposal import Consent, Outcome
from .._install.revocations import warn_of_revoked
from .._protocol.address import SCHEME
from .._sources.servers.settings import is_settings, servers_of
from ._dialogue import Dialogue, dialogue

_names = click.argument("names", nargs=-1, metavar="[PLUGIN]...", shell_complete=complete_plugin)
_force = click.option("--force", is_flag=True, help="Replace files that you edited, and keep a copy of them.")
_with = click.option(
    "--with",
    "add",
    metavar="REQUIREMENT",
    multiple=True,
    help="Add a package for its scripts, also at each update: pypdf, or npm:docx for Node.",
)
_unconfined = click.option(
    "--unconfined", is_flag=True, help="Where this machine has no sandbox, build and run with all of your rights."
)


@click.command()
@click.argument("source")
@click.option(
    "--only",
    metavar="NAME",
    multiple=True,
    help="Pick a plugin, a skill, or a server of a settings file. Repeat it for more; each becomes a plugin.",
)
@click.option("--name", default="", help="Name a folder of skills that has no manifest, if its own name is taken.")
@click.option(
    "--set",
    "variables",
    metavar="NAME=VALUE",
    multiple=True,
    callback=lambda _context, _option, pairs: parse_variables(pairs),
    help="Write VALUE in place of a server's ${NAME}, also at each update. Not for secrets.",
)
@_with
@click.option("--publisher", metavar="KEY", help="Refuse it unless this public key signed it.")
@permission_options
@yes_option
@_force
@_unconfined
@click.option("--keep-data", is_flag=True, help="Give it the data of another plugin that had its name.")
@json_option
def install(
    source: str, only: Sequence[str], permissions: Permissions, yes: bool, as_json: bool, **options: Any
) -> None:
    """Install a plugin, with the permissions that you grant.

    It may be in any dialect that `agent-plugins convert` reads. None of its code runs outside the sandbox.

    \b
    SOURCE is one of:
      NAME[@VERSION]       from the registry: see `splox plugin search`
      ./folder, plugin.zip, plugin.tar.gz, plugin-1.0-py3-none-any.whl
      https://host/plugin.zip
      https://host/repo.git[@REF][#subdirectory=FOLDER], or git@host:repo.git
      pypi:REQUIREMENT     a wheel from the package index
      dist:NAME            a wheel that is installed already
      owner/repo[@REF]     a repository on GitHub
      npm:PACKAGE          an MCP server from npm
      server.json, server.mcpb, or a settings file with mcpServers

    \b
    Example:
      splox plugin install pypi:mcp-server-git --write '${WORKSPACE}'
    """

    def install_one(name: str | None, consent: Consent) -> Outcome:
        return registry.install(source, consent, only=name, grant=permissions, **options)

    if len(names := only or ([] if permissions else _servers_in(source))) > 1:
        _each(names, install_one, yes, as_json)
        return
    with dialogue(yes) as person:
        outcome = install_one(only[0] if only else None, person.consent)
        _report(outcome, person, as_json)
    if outcome.entry.source.startswith(SCHEME):
        warn_of_revoked(current())
    if as_json:
        print_json(outcome.to_json())


def _servers_in(source: str) -> list[str]:
    path = current().path(source)
    return [*servers_of(path)] if os.path.isfile(path) and is_settings(path) else []  # noqa: PTH113 (never raises)


@click.command()
@_names
@_with
@click.option("--without", "drop", metavar="NAME", multiple=True, help="Take away a package that --with added.")
@permission_options
@yes_option
@_force
@_unconfined
@json_option
def update(names: tuple[str, ...], permissions: Permissions, yes: bool, as_json: bool, **options: Any) -> None:
    """Update the named plugins, or all, keeping their data.

    It stops at files that you edited or added, and asks again when a plugin wants more or runs other code.
    """
    if (permissions or options["add"] or options["drop"]) and not names:
        raise InputError("Name the plugins that these permissions or packages are for.")
    _each(_installed(names), partial(registry.update, grant=permissions, **options), yes, as_json)


@click.command()
@_names
@yes_option
@_unconfined
@json_option
def sync(names: tuple[str, ...], yes: bool, unconfined: bool, as_json: bool) -> None:
    """Install exactly what splox.lock says, for the named plugins or for all.

    Files that differ are replaced, and a copy of them is kept. It asks about permissions that were not accepted on
    this machine. With nobody to ask, such a plugin is rebuilt but does not start.
    """
    machine = current()
    entries = read_lock(machine)
    for path in () if names else sorted(machine.tree.glob("plugins/*/plugin.json")):
        if (name := path.parent.name) not in entries and not name.startswith((".", "_")):
            warn(f"plugins/{name} is not in splox.lock. To remove it: splox plugin remove {shlex.quote(name)}")

    def sync_one(name: str, consent: Consent) -> Outcome:
        return registry.sync(name, consent if yes or has_terminal() else None, unconfined=unconfined)

    _each(_installed(names), sync_one, yes, as_json)


@click.command()
@click.argument("name", metavar="PLUGIN", shell_complete=complete_plugin)
@click.option("--purge", is_flag=True, help="Delete its data and logins too.")
@click.option("--yes", "-y", is_flag=True, hidden=True, expose_value=False)  # it asks nothing, but scripts pass this
@json_option
def remove(name: str, purge: bool, as_json: bool) -> None:
    """Remove a plugin, its dependencies and its grants. Its data and logins stay, as does a copy of your edits."""
    warnings = registry.remove(name, purge=purge)
    for warning in warnings:
        warn(warning)
    print_result(as_json, {"name": name, "status": "removed", "warnings": warnings}, f"{name}: removed")


def _installed(names: Sequence[str]) -> Sequence[str]:
    """Check the names before anything is changed. With no names, return all of the lock's."""
    machine = current()
    require_person(machine, "install plugins")
    for name in names:
        require_installed(machine, name)
    return names or [*read_lock(machine)]


def _each(names: Sequence[str], change: Callable[[str, Consent], Outcome], yes: bool, as_json: bool) -> None:
    """Change each plugin, and report on it. One plugin's failure does not stop the others."""
    results = []
    with dialogue(yes) as person:
        for name in names:
            try:
                outcome = change(name, person.consent)
            except (SploxError, AgentPluginError, OSError) as error:
                cause = describe_os_error(error) if isinstance(error, OSError) else str(error)
                print_text(f"error: {cause}", err=True)
                results.append({"name": name, "status": "failed", "error": cause})
            else:
                _report(outcome, person, as_json)
                results.append(outcome.to_json())
    if as_json:
        print_json(results)
    elif not results:
        print_text("splox.lock names no plugin.", err=True)
    if any(result["status"] == "failed" for result in results):
        raise SystemExit(1)


def _report(outcome: Outcome, person: Dialogue, as_json: bool) -> None:
    person.warn(outcome.warnings)
    for secret in outcome.entry.permissions.secrets:
        if read_secret(secret) is None:
            warn(f"{outcome.name} uses the secret {secret}, which is not stored. To store it: splox auth set {secret}")
    if not as_json:
        print_text(f"{outcome.name} {outcome.entry.version}".strip() + f": {outcome.status}")
