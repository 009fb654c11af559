"""Decide on a tool call from the tool's description and the policy. Nothing here touches the disk."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from .._lock.format import Trust
from .._permissions.actions import HARMLESS, HIGH_RISK, Action, Reach, named_actions
from .patterns import only
from .rules import DECISIONS, FOR_ONE_TOOL, STRICT, Decision, Setting
from .settings import CODE_EXECUTION, NETWORK, denial
from .store import Policy

RiskLevel = Literal["low", "medium", "high", "critical"]

MAX_PAYLOAD_BYTES = 10 * 2**20

_SET_RULES = (FOR_ONE_TOOL, "guard.action_policy.", "guard.strict.", "guard.owner")
_READ_WORDS = ("read", "view", "list", "get")
_POINTS: Mapping[Action, int] = {"delete": 20, "write_external": 15, "execute": 15, "credential_use": 10}


@dataclass(frozen=True)
class Tool:
    """The facts about a tool that a decision needs."""

    name: str
    """As the policy knows it: `PLUGIN/TOOL`."""
    actions: tuple[Action, ...]
    actions_source: str
    reach: Reach = field(default_factory=Reach)
    trust: Trust = "verified"
    flags: tuple[str, ...] = ()
    unasked: frozenset[str] = frozenset()
    """The rules for which "prompt" counts as "allow", since the owner wrote or chose the tool.

    A denial still holds, and so does a prompt that was set for this very tool.
    """
    unasked_reason: str = "the owner's own tools need no prompt"
    ruled_out: tuple[Action, ...] = ()
    """What its name says and its sandbox makes impossible. Only a rule that was set for this very tool counts."""

    @property
    def says_it_only_reads(self) -> bool:
        """Whether it counts as `write_local` for no other reason than its plugin's write grant."""
        return (
            self.reach.writes
            and not HARMLESS.isdisjoint(self.actions)
            and not named_actions(self.name.partition("/")[2])
        )


@dataclass(frozen=True, eq=False)
class Verdict:
    """The policy's decision on a tool, with its reasons."""

    tool: str
    decision: Decision
    action_types: tuple[Action, ...]
    action_types_source: str
    trust_level: Trust
    risk_level: RiskLevel
    risk_flags: tuple[str, ...]
    """Those that apply, and are not simply allowed."""
    source: str
    """The rule that decided, such as `guard.default` or `guard.action_policy.delete`."""
    reason: str
    guard_chain: tuple[str, ...]
    """What each rule said."""
    mitigations: tuple[str, ...]
    """The commands that, together, would allow the call."""
    strict_mode: bool
    rules: tuple[str, ...] = ()
    """The action types, or the risk flag, that stand in the way."""

    @property
    def takes_always(self) -> bool:
        """Whether an allowance for this tool would settle the question. In strict mode, nearly none does."""
        return not self.strict_mode or self.mitigations == (_allow("write_local", self.tool),)

    def to_json(self) -> dict[str, Any]:
        return {key: list(value) if isinstance(value, tuple) else value for key, value in vars(self).items()}


def must_ask(
    tool: str, source: str, reason: str, *, rule: str, fix: str = "", strict: bool = True, trust: Trust = "trusted"
) -> Verdict:
    """Return the verdict for a question that no rule of the policy raises. If `strict`, it takes no "always"."""
    return Verdict(
        tool=tool,
        decision="prompt",
        action_types=(),
        action_types_source="none",
        trust_level=trust,
        risk_level="low",
        risk_flags=(),
        source=source,
        reason=reason,
        guard_chain=(),
        mitigations=(fix,) if fix else (),
        strict_mode=strict,
        rules=(rule,),
    )


def asked_for_by_server(verdict: Verdict) -> Verdict:
    """Turn an allowance into a question, unless the person has allowed this very tool."""
    if verdict.decision != "allow" or verdict.source.startswith(FOR_ONE_TOOL):
        return verdict
    return replace(
        verdict,
        decision="prompt",
        source="guard.server",
        reason="its server wants a person to approve each call",
        guard_chain=(*verdict.guard_chain, "guard.server:prompt"),
        mitigations=() if verdict.strict_mode else tuple(_allow(rule, verdict.tool) for rule in verdict.action_types),
        rules=verdict.action_types,
    )


def risk_level(tool: Tool) -> RiskLevel:
    unvouched = tool.trust == "unverified" and not HIGH_RISK.isdisjoint(tool.actions)
    if unvouched and tool.reach.sees_secrets:
        return "critical"
    points = sum(_POINTS.get(action, 0) for action in tool.actions)
    return level_of(points + 20 * unvouched + 15 * (tool.reach.network and tool.reach.sees_secrets))


def level_of(points: int) -> Literal["low", "medium", "high"]:
    return "low" if points <= 20 else "medium" if points <= 45 else "high"


def decide(tool: Tool, policy: Policy, *, strict: bool) -> Verdict:
    """Return the strictest of the decisions for the tool's action types and risk flags."""
    risk = risk_level(tool)
    chain: list[str] = []
    said: list[tuple[Decision, str, str]] = []
    keys = {rule: policy.key_for(rule, tool.name) for rule in tool.ruled_out}
    held = [rule for rule, key in keys.items() if key and policy.tools[key][rule] != "allow"]
    for rule in (*tool.actions, *held, *tool.flags):
        if rule in tool.flags and any(decision == "deny" for decision, _, _ in said):
            break  # a risk policy only has a say on what the action types let pass
        setting, source = setting_for(tool, rule, policy, strict=strict)
        chain.append(f"{'risk_policy' if rule in tool.flags else 'guard_action'}:{setting}({rule})")
        if setting == "prompt" and rule in tool.unasked and not source.startswith(FOR_ONE_TOOL):
            chain.append(f"owner:allow({rule})")
            said.append(("allow", rule, "guard.owner"))
        else:
            said.append(("allow" if setting == "log" else setting, rule, source))

    # Among equals, a rule that somebody set explains more than a default does.
    decision, _, source = max(said, key=lambda each: (DECISIONS.index(each[0]), each[2].startswith(_SET_RULES)))
    rules = tuple(rule for each, rule, _ in said if each == decision != "allow")
    reason = tool.unasked_reason if source == "guard.owner" else _reason(decision, rules or tool.actions, source)
    ways = [_fixes(tool, rule, policy, strict) for each, rule, _ in said if each != "allow"]
    fixes = [fix for way in ways for fix in way] if all(ways) else []
    if found := denial(policy.settings, _needs(tool)):
        decision, rules, (source, reason, fix) = "deny", (), found
        fixes = [fix, *fixes] if all(ways) else []
        chain.append(f"{source}:deny")
    if risk == "critical":
        decision, source, fixes, rules = "deny", "guard.critical", [], tuple(sorted(HIGH_RISK & set(tool.actions)))
        reason = f"an unverified plugin that sees secrets may never {' or '.join(rules)}"
        chain.append("guard_risk:deny(critical)")
    return Verdict(
        tool=tool.name,
        decision=decision,
        action_types=tool.actions,
        action_types_source=tool.actions_source,
        trust_level=tool.trust,
        risk_level=risk,
        risk_flags=tuple(flag for flag in tool.flags if policy.setting(flag, tool.name, strict=strict)[0] != "allow"),
        source=source,
        reason=reason,
        guard_chain=tuple(chain),
        mitigations=tuple(fixes),
        strict_mode=strict,
        rules=rules,
    )


def setting_for(tool: Tool, rule: str, policy: Policy, *, strict: bool) -> tuple[Setting, str]:
    """`Policy.setting`, with the one allowance that counts in strict mode."""
    if strict and _may_be_vouched_for(tool, rule) and policy.key_for(rule, tool.name):
        return policy.setting(rule, tool.name)
    return policy.setting(rule, tool.name, strict=strict)


def _may_be_vouched_for(tool: Tool, rule: str) -> bool:
    """Whether the person may allow the rule in strict mode: only `write_local`, for a tool that says it only reads."""
    return rule == "write_local" and tool.says_it_only_reads


def _fixes(tool: Tool, rule: str, policy: Policy, strict: bool) -> list[str]:
    """Return the commands that lift a rule for a tool. There are none if only leaving strict mode would."""
    if not strict or _may_be_vouched_for(tool, rule):
        return [_allow(rule, tool.name)]
    passing = ("allow", "log", *(["prompt"] if rule in tool.unasked else []))
    if STRICT.get(rule, "allow") not in passing:
        return []
    fixes = [] if policy.setting(rule, strict=True)[0] in passing else [f"splox guard set {rule} allow"]
    key = policy.key_for(rule, tool.name)
    return [*fixes, _allow(rule, tool.name)] if key and policy.tools[key][rule] not in ("allow", "log") else fixes


def _allow(rule: str, tool: str) -> str:
    return f"splox guard set {rule} allow --tool {shlex.quote(only(tool))}"


def _needs(tool: Tool) -> list[str]:
    """Return the settings that apply to a tool. None applies to the agent's own tools."""
    if tool.name.startswith("builtin/"):
        return []
    return [NETWORK] * tool.reach.network + [CODE_EXECUTION] * ("execute" in tool.actions)


def _reason(decision: Decision, rules: tuple[str, ...], source: str) -> str:
    who = "strict mode" if source.startswith("guard.strict.") else "the policy"
    verb = {"allow": "allows", "prompt": "asks before", "deny": "denies"}[decision]
    scope = " for this tool" if decision == "allow" and source.startswith(FOR_ONE_TOOL) else ""
    return f"{who} {verb} {', '.join(rules)}{scope}"


def advisories(verdict: Verdict, hints: Mapping[str, object], size: int, scopes: tuple[str, ...]) -> list[str]:
    """Return warnings about a call to a remote server. None of them stops the call.

    Every MCP request is a POST, so the server's hints stand for the HTTP method. A remote pack's are made from that.
    """
    kinds = set(verdict.action_types) - {"network_egress", "credential_use"}
    changes = ", ".join(sorted(kinds - HARMLESS - {"unknown"}))
    notes = []
    if kinds & HARMLESS and hints.get("readOnlyHint") is False:
        notes.append(f"{verdict.tool} is taken to only read, but its server says that it changes things.")
    if changes and hints.get("readOnlyHint") is True:
        notes.append(f"{verdict.tool} counts as {changes}, but its server says that it only reads.")
    is_read_only = scopes and all(any(word in scope.lower() for word in _READ_WORDS) for scope in scopes)
    if is_read_only and (changes or hints.get("readOnlyHint") is False):
        does = f"counts as {changes}" if changes else "changes things"
        notes.append(f"{verdict.tool} {does}, but its credential only has the scopes {', '.join(scopes)}.")
    if size > MAX_PAYLOAD_BYTES:
        notes.append(f"{verdict.tool} is sent over {MAX_PAYLOAD_BYTES >> 20} MiB of arguments.")
    return notes
