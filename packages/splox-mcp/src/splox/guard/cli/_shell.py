"""`splox guard shell`."""

import functools
from collections.abc import Callable
from typing import Any

import click

from splox.cli import json_option, print_json, print_result, print_text, warn
from splox.machine import InputError, current, remove_folder

from .._base.errors import require_outside_shell, require_person
from .._gate.builtin import shell_is_confined
from .._paths.places import real, sealed_places, within
from .._permissions.model import Permissions
from .._shell.boundary import Boundary
from .._shell.grants import Prefix, ShellGrants, grant_shell, revoke_shell, stored_grants
from .._shell.prefixes import simple_commands

_FLAGS = {
    "network": ("HOST", "Connections to HOST or HOST:PORT."),
    "read": ("PATH", "Reading PATH."),
    "write": ("PATH", "Reading and writing PATH."),
    "env": ("NAME", "The variable NAME."),
}


def _grant_options(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def with_grants(everything: bool, prefixes: tuple[str, ...], **options: Any) -> None:
        values = {kind: options.pop(kind) for kind in _FLAGS}
        places = {kind: map(_place, values[kind]) for kind in ("read", "write")}
        commands = frozenset(map(_prefix, prefixes))
        command(ShellGrants(Permissions(**values | places), everything, commands=commands), **options)

    click.option("--everything", is_flag=True, help="All your files, variables and network.")(with_grants)
    text = "Commands that start with PREFIX need no question, in this folder."
    click.option("--command", "prefixes", multiple=True, metavar="PREFIX", help=text)(with_grants)
    for kind, (metavar, text) in reversed(_FLAGS.items()):
        click.option(f"--{kind}", multiple=True, metavar=metavar, help=text)(with_grants)
    return with_grants


def _place(typed: str) -> str:
    if not typed or "${" in typed:
        raise InputError(f"{typed!r} is not a path. Name a file or a folder.")
    return str(real(current().path(typed)))


def _prefix(typed: str) -> Prefix:
    if len(parts := simple_commands(typed)) != 1:
        raise InputError(f"{typed!r} is not the start of one plain command. Give its first words, such as 'git log'.")
    return Prefix(str(real(current().workspace)), " ".join(parts[0]))


def _as_json(grants: ShellGrants) -> dict[str, object]:
    commands = [prefix._asdict() for prefix in sorted(grants.commands)]
    return {"granted": grants.permissions.to_json(), "everything": grants.everything, "commands": commands}


@click.group()
def shell() -> None:
    """See and set what the agent's shell and file tools may reach."""


@shell.command()
@json_option
def status(as_json: bool) -> None:
    """Show the boundary in this folder, and what was granted beyond it."""
    machine = current()
    require_outside_shell(machine, "The shell's grants")
    boundary = Boundary(machine)
    grants, confined = stored_grants(machine), shell_is_confined()
    if as_json:
        places = {"workspace": [*map(str, boundary.working)], "temporary": str(boundary.temporary)}
        print_json({**places, **_as_json(grants), "sandbox": confined})
        return
    lines = [f"read and write {place}" for place in (*boundary.working, boundary.temporary)]
    lines += ["read the system, your toolchains and the plugins"]
    lines += [f"{phrase} (granted)" for phrase in grants.describe()]
    print_text("\n  ".join(["The agent's shell and file tools may:", *lines]))
    if boundary.grants.offline:
        print_text("The policy denies network_egress, so no grant of a host counts.")
    if not confined:
        print_text("This machine has no sandbox, so the shell can reach all your files and the network.")


@shell.command()
@_grant_options
@json_option
def grant(grants: ShellGrants, as_json: bool) -> None:
    """Let them reach hosts, paths or variables, in every workspace; or run commands here without a question."""
    machine = current()
    require_person(machine, "change what the shell may reach")
    if grants == ShellGrants():
        raise click.UsageError("Say what to grant: --network, --read, --write, --env, --command or --everything.")
    for path in map(machine.path, (*grants.permissions.read, *grants.permissions.write)):
        if path.is_relative_to(real(machine.home)):
            raise InputError(f"{path} is in SPLOX_HOME, which no agent may see.")
        if str(path) in grants.permissions.write and within(path, sealed_places(machine)):
            raise InputError(f"{path} belongs to the lock or to the installed plugins, which no agent may change.")
        if not path.exists():
            warn(f"{path} does not exist. The shell gets it once it does.")
    grant_shell(machine, grants)
    text = "\n  ".join(["The agent's shell and file tools may now:", *grants.describe()])
    print_result(as_json, _as_json(stored_grants(machine)), text)


@shell.command()
@_grant_options
@click.option("--all", "whole", is_flag=True, help="Every grant.")
@json_option
def revoke(grants: ShellGrants, whole: bool, as_json: bool) -> None:
    """Take grants back."""
    machine = current()
    require_person(machine, "change what the shell may reach")
    if not whole:
        if grants == ShellGrants():
            raise click.UsageError(
                "Say what to revoke: --network, --read, --write, --env, --command, --everything or --all."
            )
        if what := " or ".join((grants - stored_grants(machine)).describe()):
            raise InputError(f"There is no grant to {what}. `splox guard shell status` lists the grants.")
    revoke_shell(machine, None if whole else grants)
    text = "Revoked. A command that is running keeps its reach until it ends."
    print_result(as_json, _as_json(stored_grants(machine)), text)


@shell.command()
@json_option
def clean(as_json: bool) -> None:
    """Delete the shell's temporary files and caches, of every workspace."""
    machine = current()
    require_person(machine, "delete the shell's caches")
    remove_folder(folder := Boundary(machine).folder.parent)
    print_result(as_json, {"emptied": str(folder)}, f"Emptied {folder}.")
