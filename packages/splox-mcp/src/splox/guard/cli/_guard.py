"""`splox guard`."""

import shlex
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import click

from agent_plugins.documents import did_you_mean
from splox.cli import complete_plugin, json_option, print_json, print_result, print_table, print_text, warn
from splox.machine import InputError, Machine, bind, current

from .._access.plugin import Standing, standing
from .._account.abilities import Abilities, abilities_of
from .._account.risk import risk_of
from .._audit.log import recent_entries
from .._base.errors import require_person
from .._base.redact import mask_text
from .._base.strict import is_strict
from .._lock.journal import read_lock
from .._lock.tool_pins import accept_tools, held_tools
from .._lock.verify import find_package, require_installed, verify_quickly
from .._permissions.actions import ACTIONS
from .._permissions.manifest import requested_permissions
from .._permissions.model import Permissions
from .._policy.decide import Verdict, setting_for
from .._policy.patterns import is_pattern
from .._policy.rules import DECISIONS, DEFAULTS, EXTERNAL_WRITE
from .._policy.settings import SETTINGS
from .._policy.store import read_policy, reset_policy, set_policy
from ._consent import as_granted, confirm_abilities, permission_options, yes_option

_plugin_argument = click.argument("plugin", shell_complete=complete_plugin)
_tool_option = click.option("--tool", metavar="PLUGIN/TOOL", help="Only for this tool, or for those that match a glob.")


def _completing(words: Iterable[str]) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    return lambda context, parameter, typed: [word for word in words if word.startswith(typed)]


def _standing_of(machine: Machine, plugin: str) -> Standing:
    if plugin not in machine.packages():
        require_installed(machine, plugin)
    return standing(machine, find_package(machine, plugin))


class _GuardGroup(click.Group):
    """It loads `learn` and `shell` only when they are called, since they import the sandbox."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, "learn", "shell"])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in ("learn", "shell"):
            return self.commands.get(cmd_name)
        from ._learn import learn
        from ._shell import shell

        return learn if cmd_name == "learn" else shell


@click.group(cls=_GuardGroup)
def guard() -> None:
    """See and set what plugins may do."""


@guard.command("check")
@click.argument("tool", metavar="PLUGIN/TOOL")
@json_option
def check_tool(tool: str, as_json: bool) -> None:
    """Say what would be decided for a tool, without calling it. Exits 0 whatever the decision."""
    from splox.plugins import check

    verdict = check(tool)
    if as_json:
        print_json(verdict.to_json())
    else:
        print_verdict(verdict)


def print_verdict(verdict: Verdict) -> None:
    print_text(f"{verdict.tool}: {verdict.decision}, since {verdict.reason}")
    print_text(f"  action types: {', '.join(verdict.action_types)}")
    print_text(f"  trust: {verdict.trust_level}; risk: {', '.join([verdict.risk_level, *verdict.risk_flags])}")
    for command in verdict.mitigations:
        print_text(f"  to allow it: {command}")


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


@guard.command("set")
@click.argument("action", shell_complete=_completing([*DEFAULTS, *SETTINGS]))
@click.argument("decision", shell_complete=_completing(DECISIONS))
@_tool_option
@json_option
def set_decision(action: str, decision: str, tool: str | None, as_json: bool) -> None:
    """Set the DECISION (allow, prompt or deny) for an ACTION type.

    ACTION is read, compute, write_local, network_egress, delete, write_external, execute, credential_use or unknown;
    or the risk flag external_write_capable, which can also be set to log; or a setting for whole plugins, such as
    permissions.network.

    \b
    Examples:
      splox guard set delete deny
      splox guard set write_local deny --tool 'git/*'
      splox guard set permissions.network deny
      splox guard set execute allow --tool builtin/compute_exec
    """
    from .._gate.dry_run import policy_name, why_ineffective

    action, decision = action.lower().replace("-", "_"), decision.lower()
    tool = tool and policy_name(tool, current())
    set_policy(action, decision, tool=tool)
    text = f"{action}: {decision}" + (f" for {tool}" if tool else "")
    print_result(as_json, {"action": action, "decision": decision, "tool": tool}, text)
    if tool and (doubt := why_ineffective(action, tool, current())):
        warn(doubt)
    if action in DEFAULTS:
        _say_where_it_holds(action, decision, tool or "")


def _say_where_it_holds(rule: str, decision: str, pattern: str) -> None:
    from .._gate.dry_run import known_tools

    policy, strict = read_policy(), is_strict()
    tools = [each for each in known_tools(pattern, current()) if rule in (*each.actions, *each.flags)]
    in_force = {each.name: setting_for(each, rule, policy, strict=strict)[0] for each in tools}
    if is_pattern(pattern):
        held = ", ".join(name for name, setting in in_force.items() if setting == decision)
        print_text(f"Of the tools that were listed so far, it holds for: {held or 'none'}", err=True)
        for name, setting in in_force.items():
            if (key := policy.key_for(rule, name)) != pattern and setting != decision:
                warn(f"For {name} it stays {setting}, until you run: splox guard reset --tool {shlex.quote(key or '')}")
        in_force = {name: setting for name, setting in in_force.items() if policy.key_for(rule, name) == pattern}
    if strict and (others := {*(in_force.values() or [policy.setting(rule, pattern, strict=True)[0]])} - {decision}):
        print_text(f"While strict mode is on, it is {' or '.join(sorted(others))} all the same.", err=True)


@guard.command()
@_tool_option
@json_option
def reset(tool: str | None, as_json: bool) -> None:
    """Go back to the default policy. Grants stay as they are."""
    from .._gate.dry_run import policy_name

    tool = tool and policy_name(tool, current())
    overrides = read_policy().tools if tool else {}
    reset_policy(tool=tool)
    if tool and tool not in overrides:
        warn(f"Nothing was set for {tool}. {did_you_mean(tool, overrides)}".rstrip())
    text = f"{tool} follows the policy for all tools." if tool else "The policy is the default one again."
    print_result(as_json, {"reset": tool or "all"}, text)


@guard.command()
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
    from .._edit.editor import edit_lock
    from .._edit.grants import change_grants
    from ._changed import accept_changed

    machine, nothing = current(), Permissions()
    require_person(machine, "grant permissions")
    found = _standing_of(machine, plugin)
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
    granted = found.permissions or nothing
    if as_json:
        report = {"permissions": granted.to_json(), "unaccepted": found.unaccepted.to_json()}
        print_json({"plugin": plugin, **report, "unconfined": found.consent.unconfined})
    else:
        print_text("\n".join([f"{plugin} may:", *abilities_of(found).lines()]))
    if found.obstacle:
        print_text(found.obstacle[0], err=True)


@guard.command()
@_plugin_argument
@click.option("--revoke", is_flag=True, help="Take the trust back.")
@yes_option
@json_option
def trust(plugin: str, revoke: bool, yes: bool, as_json: bool) -> None:
    """Let the Python hooks and programs of PLUGIN run inside Splox, with no sandbox, until its files change."""
    from .._edit.editor import edit_lock

    machine = current()
    require_person(machine, "trust a plugin")
    found = _standing_of(machine, plugin)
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


@guard.command()
@click.argument("target", metavar="PLUGIN|ADDRESS", shell_complete=complete_plugin)
@json_option
def accept(target: str, as_json: bool) -> None:
    """Accept the new and changed tools that are held for a plugin or server. `status` shows them first."""
    accepted = accept_tools(target)
    if not accepted:
        raise InputError(f"No tool of {target} is held.")
    text = "\n".join(f"Accepted for {mask_text(tools.address)}:\n{tools.diff()}" for tools in accepted)
    print_result(as_json, [{"address": mask_text(tools.address), "tools": [*tools.held]} for tools in accepted], text)
