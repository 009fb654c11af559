"""`splox guard`, and its `status`."""

import shlex
from importlib import import_module
from typing import Any

import click

from splox.cli import json_option, print_json, print_table, print_text
from splox.machine import Machine, bind, current

from .._access.plugin import standing
from .._account.abilities import Abilities, abilities_of
from .._account.risk import risk_of
from .._audit.log import recent_entries
from .._base.redact import mask_text
from .._base.strict import is_strict
from .._lock.journal import read_lock
from .._lock.tool_pins import held_tools
from .._lock.verify import verify_quickly
from .._permissions.actions import ACTIONS
from .._policy.rules import EXTERNAL_WRITE
from .._policy.settings import SETTINGS
from .._policy.store import read_policy

_ELSEWHERE = {
    "accept": "_grants:accept",
    "check": "_policy:check",
    "grant": "_grants:grant",
    "learn": "_learn:learn",
    "reset": "_policy:reset",
    "set": "_policy:set_decision",
    "shell": "_shell:shell",
    "trust": "_grants:trust",
}


class _GuardGroup(click.Group):
    """It loads the other commands only when they are called, so that `status` starts quickly."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *_ELSEWHERE})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for name in (
            [cmd_name] if cmd_name in self.list_commands(ctx) else _ELSEWHERE
        ):  # click suggests from those loaded
            if name not in self.commands:
                module, _, command = _ELSEWHERE[name].partition(":")
                self.add_command(getattr(import_module(f".{module}", __package__), command))
        return self.commands.get(cmd_name)


@click.group(cls=_GuardGroup)
def guard() -> None:
    """See and set what plugins may do."""


@guard.command()
@json_option
def status(as_json: bool) -> None:
    """Show the policy, what each plugin may reach, and what waits to be accepted."""
    with bind(current()) as machine:
        _print_status(*_status(machine), as_json=as_json)


def _print_status(report: dict[str, Any], abilities: dict[str, Abilities], *, as_json: bool) -> None:
    if as_json:
        for name, plugin in report["plugins"].items():
            plugin["abilities"] = abilities[name].to_json()
        print_json(report)
        return
    if report["strict_mode"]:
        print_text("Strict mode is on: of what is set for single tools, only what is stricter counts.\n")
    rules = [(rule, to, "") for rule, to in (report["policy"] | report["risk_policies"]).items()]
    rules += [(key, to, "") for key, to in report["settings"].items() if to != SETTINGS[key][0]]
    rules += [(rule, to, tool) for tool, each in report["tool_overrides"].items() for rule, to in each.items()]
    print_table(["ACTION", "DECISION", "ONLY FOR"], rules)
    for name, plugin in report["plugins"].items():
        state, risk = abilities[name].status, plugin["risk"]
        facts = [plugin["trust"] if state in ("", "installed") else state]
        facts += [f"{risk['risk_level']} risk", *risk["risk_flags"]]
        facts += ["allowed to run unconfined"] * plugin["unconfined"]
        facts += ["its Python is trusted"] * plugin["python_trusted"]
        print_text("\n".join([f"\n{name} ({', '.join(facts)}) may:", *abilities[name].lines()]))
        if plugin["blocked"]:
            print_text(f"  It does not start: {plugin['blocked']}")
    for held in report["held"]:
        print_text(f"\nHeld until you run `splox guard accept {shlex.quote(held['address'])}`:\n{held['diff']}")


def _status(machine: Machine) -> tuple[dict[str, Any], dict[str, Abilities]]:
    policy, strict, audit = read_policy(machine), is_strict(machine), recent_entries(machine)
    read_lock(machine)  # first, since it may complete an install that was killed
    standings = [standing(machine, package) for package in machine.packages().values()]
    checks = verify_quickly(machine, [plugin.package.name for plugin in standings if plugin.installed])
    files = {check.name: check for check in checks}
    abilities = {plugin.package.name: abilities_of(plugin, files.get(plugin.package.name)) for plugin in standings}
    report = {
        "strict_mode": strict,
        "policy": {action: policy.setting(action, strict=strict)[0] for action in ACTIONS},
        "risk_policies": {EXTERNAL_WRITE: policy.setting(EXTERNAL_WRITE, strict=strict)[0]},
        "settings": {key: policy.settings.get(key, values[0]) for key, values in SETTINGS.items()},
        "tool_overrides": policy.tools,
        "plugins": {
            plugin.package.name: {
                "trust": plugin.trust,
                "permissions": plugin.permissions.to_json(),
                "unaccepted": plugin.unaccepted.to_json(),
                "unconfined": plugin.consent.unconfined,
                "python_trusted": plugin.installed and abilities[plugin.package.name].python_trusted,
                "risk": risk_of(plugin, abilities[plugin.package.name], audit).to_json(),
                "blocked": abilities[plugin.package.name].problem or None,
            }
            for plugin in standings
            if plugin.permissions is not None
        },
        "held": [
            {"address": mask_text(tools.address), "tools": list(tools.held), "diff": tools.diff()}
            for tools in held_tools(machine)
        ],
    }
    return report, abilities
