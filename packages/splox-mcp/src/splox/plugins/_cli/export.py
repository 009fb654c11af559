"""`splox plugin export`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from splox import guard
from splox.cli import json_option, print_json, print_text, warn
from splox.machine import InputError, Machine, current

from .._export.advice import steps, warnings
from .._export.clients import CLIENTS
from .._export.exports import SKILLS, Export, remembered
from .._export.plan import Plan, plan_export, plan_removal
from .._proxy.kinds import NONE
from .._proxy.selection import EVERYTHING, Selection
from .serve import FOLDER, machine_with_tree, search_option, selection_options


@click.command()
@click.option("--client", "name", type=click.Choice(list(CLIENTS), case_sensitive=False), required=True)
@click.option("--project", type=FOLDER, is_flag=False, flag_value=".", help="Only for this project, not for the user.")
@click.option(
    "--skills",
    type=click.Choice(SKILLS),
    help="Link them into the client's folder, or serve them as a tool. Default: auto, which links where that works.",
)
@search_option
@click.option(
    "--confine-shell/--no-confine-shell",
    default=None,
    help="Add a hook that runs the client's own shell commands in the sandbox.",
)
@click.option("--remove", is_flag=True, help="Take the server, the links and the hook out again.")
@json_option
@selection_options
def export(name: str, project: Path | None, remove: bool, as_json: bool, selection: Selection, **choices: Any) -> None:
    """Add `splox mcp serve` and this machine's skills to a client. All else in its files is kept.

    The skills then follow each install, update and removal. An option that you leave out stays as you last chose it
    for this client.

    \b
    Examples:
      splox plugin export --client claude-code --confine-shell
      splox plugin export --client codex --project . --plugin git
    """
    machine = current() if remove else machine_with_tree()
    guard.require_person(machine, "change another client's settings")
    given = {key: value for key, value in choices.items() if value is not None}
    given |= {"selection": selection} if selection != EVERYTHING else {}
    if remove and given:
        raise InputError("--remove takes out everything. For a part, use only --skip-plugin or --no-confine-shell.")
    if project and not remove and CLIENTS[name].places(machine, project)[0] == CLIENTS[name].places(machine, None)[0]:
        raise InputError(f"In {project}, a project's settings are those of the user. Leave --project out.")
    earlier = remembered(machine, name, project) or Export(name, project)
    chosen = replace(earlier, **given)
    plan = plan_removal(machine, name, project) if remove else plan_export(machine, chosen)
    plan.carry_out()

    hook = CLIENTS[name].hook_file(machine, project) if chosen.confine_shell and not remove else None
    left = [*steps(machine, chosen)] if hook else []
    if not remove:
        _list_tools(machine, chosen)
        if dropped := [flag for flag in earlier.selection.flags() if flag not in chosen.selection.flags()]:
            warn(f"New picks replace all earlier ones, so these no longer hold: {' '.join(dropped)}")
        for warning in warnings(plan, chosen):
            warn(warning)
    unlinked = sorted(set(plan.skills.stale) - set(plan.links))
    if as_json:
        report = {"client": name, "settings": plan.settings, "changed": bool(plan.files), "skills_folder": plan.folder}
        print_json(report | {"linked": sorted(plan.links), "unlinked": unlinked, "hook": hook, "steps": left})
        return
    _print_changes(plan, unlinked, hook)
    for step in [*left, *[f"Restart {name} for this to take effect."] * bool(plan.files or unlinked)]:
        print_text(step, err=True)


def _list_tools(machine: Machine, chosen: Export) -> None:
    """This warns of picks that match nothing, and caches the lists: Claude Code does not wait for servers to start."""
    from .._client import loop
    from .._proxy.tools import read_catalogue

    machine = machine.replace(workspace=chosen.project or machine.workspace)
    loop.run(read_catalogue(machine, skills=NONE, selection=chosen.selection))


def _print_changes(plan: Plan, unlinked: list[str], hook: Path | None) -> None:
    states = ("is already in", "is now in") if plan.export else ("is not in", "was taken out of")
    if other := plan.kept_for:
        print_text(f"The server splox stays in {plan.settings} until the export to {other.client} is removed too.")
    else:
        print_text(f"The server splox {states[plan.settings in plan.files]} {plan.settings}.")
    for verb, names in (
        ("linked in" if plan.export else "kept for other clients in", plan.links),
        ("unlinked from", unlinked),
    ):
        if names:
            print_text(f"{len(names)} skill{'s' * (len(names) > 1)} {verb} {plan.folder}.")
    if plan.export and plan.export.strict:
        print_text("Strict mode is on for it, until you export with SPLOX_GUARD_STRICT=false.")
    if hook:
        print_text(f"The hook that confines the shell is in {hook}.")
    for path in () if hook else plan.files.keys() - {plan.settings}:
        print_text(f"The hook was taken out of {path}.")
