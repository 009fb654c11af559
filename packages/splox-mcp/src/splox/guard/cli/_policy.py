"""`splox guard check`, `set` and `reset`."""

import shlex
from collections.abc import Callable, Iterable

import click

from agent_plugins.documents import did_you_mean
from splox.cli import json_option, print_json, print_result, print_text, warn
from splox.machine import current

from .._base.strict import is_strict
from .._gate.dry_run import known_tools, policy_name, why_ineffective
from .._policy.decide import Verdict, setting_for
from .._policy.patterns import is_pattern
from .._policy.rules import DECISIONS, DEFAULTS, STRICTNESS
from .._policy.settings import SETTINGS
from .._policy.store import read_policy, reset_policy, set_policy

_tool_option = click.option("--tool", metavar="PLUGIN/TOOL", help="Only for this tool, or for those that match a glob.")


def _completing(words: Iterable[str]) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    return lambda context, parameter, typed: [word for word in words if word.startswith(typed)]


@click.command()
@click.argument("tool", metavar="PLUGIN/TOOL")
@json_option
def check(tool: str, as_json: bool) -> None:
    """Say what would be decided for a tool, without calling it. Exits 0 whatever the decision."""
    from splox import plugins

    verdict = plugins.check(tool)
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


@click.command("set")
@click.argument("action", shell_complete=_completing([*DEFAULTS, *SETTINGS]))
@click.argument("decision", shell_complete=_completing(DECISIONS))
@_tool_option
@json_option
def set_decision(action: str, decision: str, tool: str | None, as_json: bool) -> None:
    """Set the DECISION (allow, prompt or deny) for an ACTION type.

    ACTION is read, compute, write_local, network_egress, delete, write_external, execute, credential_use or unknown;
    or the risk flag external_write_capable, which can also be set to log; or a setting for whole plugins, such as
    permissions.network.

    Of several globs that match a tool, the strictest holds. An allowance for a plugin that is not installed yet holds
    for the first of that name.

    \b
    Examples:
      splox guard set delete deny
      splox guard set write_local deny --tool 'git/*'
      splox guard set permissions.network deny
      splox guard set execute allow --tool builtin/compute_exec
    """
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
    policy, strict = read_policy(), is_strict()
    tools = [each for each in known_tools(pattern, current()) if rule in (*each.actions, *each.flags)]
    in_force = {each.name: setting_for(each, rule, policy, strict=strict)[0] for each in tools}
    if not (pattern or strict):
        for name, rules in policy.tools.items():
            if rule in rules and STRICTNESS.index(rules[rule]) < STRICTNESS.index(policy.setting(rule)[0]):
                _warn_of_exception(name, rules[rule], name)
    if is_pattern(pattern):
        held = ", ".join(name for name, setting in in_force.items() if setting == decision)
        print_text(f"Of the tools that were listed so far, it holds for: {held or 'none'}", err=True)
        for name, setting in in_force.items():
            if (key := policy.key_for(rule, name)) != pattern and setting != decision:
                _warn_of_exception(name, setting, key or "")
        in_force = {name: setting for name, setting in in_force.items() if policy.key_for(rule, name) == pattern}
    if strict and (others := {*(in_force.values() or [policy.setting(rule, pattern, strict=True)[0]])} - {decision}):
        print_text(f"While strict mode is on, it is {' or '.join(sorted(others))} all the same.", err=True)


def _warn_of_exception(tool: str, setting: str, key: str) -> None:
    warn(f"For {tool} it stays {setting}, until you run: splox guard reset --tool {shlex.quote(key)}")


@click.command()
@_tool_option
@json_option
def reset(tool: str | None, as_json: bool) -> None:
    """Go back to the default policy. Grants stay as they are."""
    tool = tool and policy_name(tool, current())
    overrides = read_policy().tools if tool else {}
    reset_policy(tool=tool)
    if tool and tool not in overrides:
        warn(f"Nothing was set for {tool}. {did_you_mean(tool, overrides)}".rstrip())
    text = f"{tool} follows the policy for all tools." if tool else "The policy is the default one again."
    print_result(as_json, {"reset": tool or "all"}, text)
