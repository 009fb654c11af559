"""`splox plugin import`."""

import shlex
from collections import defaultdict
from itertools import groupby
from pathlib import Path
from typing import Any

import click

from agent_plugins.documents import printable
from splox import guard
from splox.cli import json_option, print_json, print_text, warn
from splox.guard.cli import yes_option
from splox.machine import Machine, current, temporary_folder
from splox.plugins.clients import CLIENTS

from .._import.carry_out import Takeover
from .._import.originals import Original, find_originals
from .._import.plan import Move, Plan, plan_import
from .._import.record import Moved, one_at_a_time
from .._install.proposal import Proposal
from ._dialogue import dialogue

_FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)


@click.command("import")
@click.option("--client", type=click.Choice(list(CLIENTS), case_sensitive=False), required=True)
@click.option("--project", type=_FOLDER, is_flag=False, flag_value=".", help="This project's, and not the user's.")
@yes_option
@click.option("--undo", is_flag=True, help="Put the originals back.")
@json_option
def import_client(client: str, project: Path | None, yes: bool, undo: bool, as_json: bool) -> None:
    """Move a client's MCP servers, skills and plugins behind the gate.

    It shows the plan, asks once, checks that each server starts confined, and replaces the originals by the one
    server splox. What cannot be moved stays as it was. It exits 1 if a part of the plan failed. With --project, Claude
    Code's private servers for that project are moved too.

    \b
    Examples:
      splox plugin import --client claude-code
      splox plugin import --client codex --project . --undo
    """
    machine = current().replace(workspace=project) if project else current()
    guard.require_person(machine, "change another client's settings")
    with one_at_a_time(machine), temporary_folder(machine) as scratch:
        takeover = Takeover(machine, client, project, scratch)
        report = _undo(takeover) if undo else _import(takeover, machine, project, scratch, yes=yes)
    for warning in dict.fromkeys(takeover.warnings):
        warn(guard.mask_known(warning))
    if as_json:
        print_json({"client": client, "settings": takeover.settings, "items": report})
    else:
        for each in report:
            _show(
                f"{each['kind']} {each['name']}: {each['status']}{': ' * bool(each['reason'])}{each['reason']}",
                err=False,
            )
        if not report:
            print_text(f"{client} has nothing to import in {takeover.settings} or beside it.", err=True)
    if any(each["status"] in ("moved", "restored") for each in report):
        command = ["splox", "plugin", "import", "--client", client, *(["--project", str(project)] if project else [])]
        back = "" if undo else f" To go back: {shlex.join(command)} --undo"
        print_text(f"Restart {client} for this to take effect.{back}", err=True)
    if any(each["status"] == "failed" for each in report):
        raise SystemExit(1)


def _import(
    takeover: Takeover, machine: Machine, project: Path | None, scratch: Path, *, yes: bool
) -> list[dict[str, Any]]:
    takeover.check()
    plan = plan_import(find_originals(machine, takeover.record.client, project), takeover.export, machine, scratch)
    if plan.moves:
        _ask(plan, takeover.settings, yes=yes)
    with dialogue(yes):
        done = takeover.carry_out(plan)
    return [
        *(_item(each.original, "moved", plugin=each.candidate.name) for each in done.moves),
        *(_item(each.original, "stays", each.reason) for each in plan.stays),
        *(_item(each.original, "failed", each.reason) for each in done.stays),
    ]


def _undo(takeover: Takeover) -> list[dict[str, Any]]:
    back, failed = takeover.undo()
    return [
        *(_item(each, "restored", plugin=each.plugin) for each in back),
        *(_item(each, "failed", reason, each.plugin) for each, reason in failed),
    ]


def _item(of: Original | Moved, status: str, reason: str = "", plugin: str | None = None) -> dict[str, Any]:
    return {"kind": of.kind, "name": guard.mask_text(of.name), "status": status, "plugin": plugin, "reason": reason}


def _ask(plan: Plan, settings: Path, *, yes: bool) -> None:
    for move in plan.moves:
        _describe(move)
    _explain([move.proposal for move in plan.moves if move.proposal])
    for stay in plan.stays:
        _show(f"The {stay.original.kind} {stay.original.name} stays as it is: {stay.reason}")
    _show(f"What is moved leaves the client, and {settings} gets the one server splox.")
    if yes:
        return
    if not guard.has_terminal():
        message = "Nobody is there to accept this plan. To accept it, run the command again with --yes."
        raise guard.Refused(message, guard.Reason.CONSENT, needs_answer=True)
    if not click.confirm("Import?", err=True):
        raise guard.Refused("The plan was not accepted, so nothing was changed.", guard.Reason.CONSENT)


def _describe(move: Move) -> None:
    start, proposal = f"The {move.original.kind} {move.original.name}", move.proposal
    if proposal is None:
        _show(f"{start} is the plugin {move.candidate.name} already.")
        return
    lines = [f"  Needs {', '.join(proposal.dependencies)}, which is pinned"] if proposal.dependencies else []
    lines += [f"  The token in {each.place} is stored as {name}" for name, each in move.candidate.secrets]
    lines += [f"  {name} is stored from your environment" for name in move.variables]
    for section in (each for each in proposal.abilities.sections() if each.items):
        lines += [f"  It asks to {section.title}:", *(f"    {item}" for item in section.items)]
    lines += [f"  warning: {warning}" for warning in proposal.warnings]
    for line in (f"{start} becomes the plugin {proposal.name}:", *lines):
        _show(line)


def _explain(proposals: list[Proposal]) -> None:
    """Give each note once, below the names of the plugins that it holds for."""
    names: dict[str, list[str]] = defaultdict(list)
    for proposal in proposals:
        for section in (each for each in proposal.abilities.sections() if each.note):
            names[f"  {section.title}. {section.note}"].append(proposal.name)
    for group, notes in groupby(names, names.__getitem__):
        for line in (f"{', '.join(group)} may:", *notes):
            _show(line)


def _show(text: str, *, err: bool = True) -> None:
    print_text("\n    ".join(map(printable, guard.mask_result(text).splitlines())), err=err)
