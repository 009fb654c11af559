"""`run_tool`: one call through the gate, with every outcome as a result."""

import json
import os
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from agent_plugins import AgentPluginError
from splox import guard, plugins
from splox.machine import InputError, Machine, SploxError, current, warn_once
from splox.registry._for_sdk import CALL, RESUME, SOURCES, WRAPPED, positional_parameters

from .. import _config
from .._installed import Installed, NotInstalled, Tool, find, is_below
from ..exceptions import AgentNodeToolError
from ..models import GuardDecision, RunToolResult
from .delegation import Delegation, Stopped

Confirmation = Callable[[str, str, GuardDecision, dict[str, Any]], bool]
"""Takes the slug, the tool's name, the decision and the lock's entry, and returns whether to allow the call."""

MODES = ("auto", "subprocess", "direct")
TIMEOUT = 30.0
START_SECONDS = 120.0

_TO_REPORT = 5.0  # for a tool that keeps to a timeout of its own
_LONGEST = 365 * 24 * 3600.0  # timers take no infinity


@dataclass(frozen=True)
class Caller:
    """On whose behalf a call is made. The calls of an agent pack inherit it."""

    machine: Machine
    confirm: Confirmation | None = None
    minimum_trust: str = "unverified"
    depth: int = 0
    """How many agent packs the call came through."""
    lockfile: Path | None = None
    """An `agentnode.lock` that must list each package that is called."""


def run_tool(
    slug: str,
    tool_name: str | None = None,
    *,
    mode: str = "auto",
    timeout: float | None = None,
    lockfile_path: str | os.PathLike[str] | None = None,
    confirmation_callback: Confirmation | None = None,
    mcp_consent_callback: object = None,
    tool_arguments: Mapping[str, Any] | None = None,
    **arguments: Any,
) -> RunToolResult:
    """Call a tool of an installed package. It does not raise for a refusal, a failure or a timeout (30 s by default).

    "auto" is a warm, confined subprocess. "direct" runs it in this process, past seal and policy but with no sandbox.
    A timeout ends the subprocess and its children, while a direct call runs on in its thread. A tool that takes a
    `timeout` gets it too, and one that takes a `mode` gets any that is not ours. Arguments of any name can go in
    `tool_arguments`.

    `confirmation_callback(slug, tool_name, decision, entry) -> bool` answers prompts in place of the terminal. With
    `lockfile_path`, only a package that this `agentnode.lock` lists, intact and at the installed version, runs.
    `mcp_consent_callback` is refused for a package that is no pack, whose servers were accepted at install.
    """
    machine = current()
    shared = {"mode": None if mode in MODES else mode, "timeout": timeout}
    return run(
        Caller(
            machine,
            confirmation_callback,
            lockfile=None if lockfile_path is None else machine.path(os.fspath(lockfile_path)),
        ),
        slug,
        tool_name,
        {**arguments, **(tool_arguments or {})},
        direct=mode == "direct",
        timeout=TIMEOUT if timeout is None else timeout,
        shared={name: value for name, value in shared.items() if value is not None},
        only_packs=mcp_consent_callback is not None,
    )


def load_tool(slug: str, tool_name: str | None = None) -> Callable[..., Any]:
    """Return a function that calls the tool, confined. Raises `ImportError` if the package is not installed.

    The function returns the tool's result, or raises `AgentNodeToolError`.
    """
    try:
        find(slug, current())
    except NotInstalled as error:
        raise ImportError(str(error), name=slug) from None

    def call(*values: Any, **arguments: Any) -> Any:
        if values:
            arguments = dict(**_by_name(find(slug, current()), tool_name, values), **arguments)
        if not (outcome := run_tool(slug, tool_name, tool_arguments=arguments)).success:
            raise AgentNodeToolError(outcome.error or "", tool_name)
        return outcome.result

    return call


def _by_name(installed: Installed, tool_name: str | None, values: tuple[Any, ...]) -> dict[str, Any]:
    """Name positional arguments, which programs pass because AgentNode's `load_tool` returns the pack's function."""
    tool = installed.tool(tool_name)
    names = positional_parameters(installed.package.path / SOURCES, tool.entrypoint) if installed.pack else []
    if len(values) > len(names):
        raise TypeError(f"{tool.name} takes {len(names)} arguments by position, not {len(values)}. Name them.")
    return dict(values[0]) if names == ["inputs"] else dict(zip(names, values, strict=False))


def run(
    caller: Caller,
    slug: str,
    tool_name: str | None,
    arguments: Mapping[str, Any],
    *,
    direct: bool = False,
    timeout: float = TIMEOUT,
    shared: Mapping[str, Any] | None = None,
    only_packs: bool = False,
) -> RunToolResult:
    """Call a tool. `shared` are options of `run_tool` that the tool gets too, if it has parameters of those names."""
    started = time.perf_counter()
    try:
        installed = find(slug, caller.machine)
        installed.require_seal()
        if only_packs and not installed.pack:
            cause = f"mcp_consent_callback would not be asked, since the servers of {slug} were accepted at install."
            raise InputError(f"{cause} Use confirmation_callback, which answers the policy's prompts.")
        if caller.lockfile:
            from .old_lock import require_listed  # with cryptography, which is slow

            require_listed(caller.lockfile, slug, installed.entry.version, caller.machine)
        tool = installed.tool(tool_name, arguments)
        passed = {name: value for name, value in (shared or {}).items() if name in tool.parameters}
        if "mode" in (shared or {}) and "mode" not in passed:
            raise InputError(f"The mode must be one of: {', '.join(MODES)}.")
        if not isinstance(timeout, int | float) or not timeout > 0:
            raise InputError("The timeout must be a number of seconds above 0.")
        _require_trust(installed, tool, caller.minimum_trust)
        with _asking(installed, tool, caller.confirm):
            seconds = min(timeout + _TO_REPORT * ("timeout" in passed), _LONGEST)
            outcome = _call(caller, installed, tool, {**passed, **arguments}, direct, seconds)
    except guard.Refused as refusal:
        outcome = _refused(refusal)
    except (SploxError, AgentPluginError, OSError) as error:
        outcome = RunToolResult(False, error=str(error), mode_used="not_executable")
    return replace(outcome, duration_ms=milliseconds_since(started))


def milliseconds_since(started: float) -> float:
    return round((time.perf_counter() - started) * 1000, 2)


def _refused(refusal: guard.Refused) -> RunToolResult:
    action, mode = ("prompt", "policy_prompt") if refusal.needs_answer else ("deny", "policy_denied")
    if refusal.source in (guard.Reason.SEAL, guard.Reason.PIN):
        mode = "integrity_denied"
    elif isinstance(refusal, guard.NoSandbox):
        mode = "sandbox_unavailable"
    policy = {"action": action, "reason": str(refusal), "source": refusal.source}
    return RunToolResult(False, error=str(refusal), mode_used=mode, policy=policy)


def _call(
    caller: Caller, installed: Installed, tool: Tool, arguments: dict[str, Any], direct: bool, seconds: float
) -> RunToolResult:
    def call_pack(machine: Machine, slug: str, name: str | None, given: dict[str, Any], left: float) -> RunToolResult:
        return run(replace(caller, machine=machine, depth=caller.depth + 1), slug, name, given, timeout=left)

    is_remote = bool(installed.pack and installed.pack.remote)
    direct = direct and not is_remote  # it has no function, and only its sandbox holds it to its hosts
    endpoint, arguments = installed.endpoint(tool.server), arguments if direct else _as_json(arguments)
    delegation = Delegation(installed, arguments, time.monotonic() + seconds, caller.depth, call_pack)
    if direct:
        from .direct import call_direct

        outcome = call_direct(installed, tool, arguments, seconds, delegation.call)
    else:
        outcome = _call_confined(endpoint, tool, arguments, seconds, delegation)
    verdict = endpoint.verdict(tool.name)
    policy = {
        "action": "allow",
        "reason": "a person allowed it" if verdict.decision == "prompt" else verdict.reason,
        "source": verdict.source,
        "guard_action_types": list(verdict.action_types),
        "guard_risk_level": verdict.risk_level,
    }
    return replace(outcome, policy=policy, mode_used="remote" if is_remote else outcome.mode_used)


def _call_confined(
    endpoint: plugins.Endpoint, tool: Tool, arguments: dict[str, Any], seconds: float, delegation: Delegation
) -> RunToolResult:
    with plugins.connect(endpoint, start_timeout=START_SECONDS, call_timeout=seconds) as server:
        try:
            answer = server.call_tool(tool.name, arguments)
            while asked := answer.get("_meta", {}).get(CALL):
                # A pause is sent as a failure, so the gate's notices follow its text, which nobody reads.
                for line in plugins.result_text({"content": answer["content"][1:]}).splitlines():
                    warn_once(line)
                outcome = delegation.answer(asked)
                with plugins.connect(endpoint, call_timeout=max(delegation.seconds_left, _TO_REPORT)) as paused:
                    answer = paused.call_tool(RESUME, outcome)
        except (plugins.ServerError, Stopped, TimeoutError) as error:
            return RunToolResult(False, error=str(error), timed_out=isinstance(error, TimeoutError))
    if answer.get("isError"):
        return RunToolResult(False, error=plugins.result_text(answer))
    if "structuredContent" not in answer:
        return RunToolResult(True, plugins.result_text(answer))
    value = answer["structuredContent"]
    is_wrapped = answer.get("_meta", {}).get(WRAPPED) and isinstance(value, dict)
    return RunToolResult(True, value.get("result") if is_wrapped else value)


def _as_json(arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        return dict(json.loads(json.dumps(arguments, default=_path_text, allow_nan=False)))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"A confined tool takes only JSON and paths as arguments: {error}.") from None


def _path_text(value: object) -> str:
    if not isinstance(value, os.PathLike):
        raise TypeError(f"{type(value).__name__} is neither")
    return os.fsdecode(value)


def _require_trust(installed: Installed, tool: Tool, least: str) -> None:
    """Enforce the caller's minimum trust level. The gate enforces the policy's."""
    trust, slug, source, fix = installed.standing.trust, installed.slug, str(guard.Reason.TRUST), ""
    if _config.MINIMUM_TRUST not in guard.read_policy(installed.machine).settings and is_below(least, "verified"):
        least, source = "verified", _config.MINIMUM_TRUST
        fix = f" A person can change that with `agentnode config set {source} {trust}`."
    if not is_below(trust, least):
        return
    reason = f"{slug} is {trust}, and the least trust level is {least}.{fix}"
    fields = {"plugin": slug, "tool": f"{slug}/{tool.name}", "decision": "deny", "source": source, "reason": reason}
    guard.record("call", installed.machine, **fields)
    raise guard.Refused(reason, source)


def _asking(installed: Installed, tool: Tool, confirm: Confirmation | None) -> AbstractContextManager[None]:
    if confirm is None:
        return nullcontext() if _config.is_interactive(installed.machine) else guard.asking(guard.nobody)

    def ask(question: guard.Question) -> guard.Answer:
        verdict, arguments = question.verdict, dict(question.arguments)
        types = [*map(str, verdict.action_types)]
        decision = GuardDecision("prompt", verdict.reason, verdict.source, types, verdict.risk_level, arguments)
        entry = {**installed.entry.to_json(), "trust_level": installed.standing.trust}
        return "once" if confirm(installed.slug, tool.name, decision, entry) is True else "no"

    return guard.asking(ask)
