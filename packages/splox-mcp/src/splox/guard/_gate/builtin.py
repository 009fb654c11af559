"""The gate for an agent's own tools, which are no MCP servers."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from splox.machine import InputError, Machine, Package, current

from .._access.plugin import standing
from .._base.errors import Reason
from .._base.redact import mask_text, remember_variables
from .._base.relay import relay
from .._paths.places import real
from .._permissions.actions import ACTIONS, BUILTIN, Action
from .._policy.admit import Reply, Undecided, admit, with_answer, with_answer_async
from .._policy.decide import Tool, Verdict, must_ask
from .._policy.prompt import Question, ask_async
from .._shell.boundary import Boundary
from .._shell.grants import SHELL_TOOL, Prefix, ShellGrants, grant_shell, is_isolated, shell_grants
from .._shell.prefixes import is_allowed, missing_prefixes
from ..credentials._store import remember_stored
from ..sandbox import support
from .verdicts import verdict_on


async def authorize(tool: str, action: Action, arguments: Mapping[str, Any], package: Package | None = None) -> None:
    """Apply the policy to a call of `builtin/<tool>`, ask if it says so, and record the outcome. Raises `Refused`.

    `package` is the one whose agent makes the call.
    """
    machine = current()
    if machine.is_relayed:
        import anyio.to_thread

        request = {"tool": tool, "action": action, "arguments": arguments, "package": package and package.name}
        await anyio.to_thread.run_sync(lambda: relay(machine, do="authorize", **request), abandon_on_cancel=True)
        return

    async def attempt(reply: Reply | None) -> None:
        _admit(machine, tool, action, arguments, package, reply)

    await with_answer_async(attempt, machine)


async def confirm(
    tool: str, reason: str, arguments: Mapping[str, Any], package: Package | None = None, *, instead: str = ""
) -> None:
    """Ask the person about a call, whatever the policy allows, and record the answer. Raises `Refused`.

    `package` is the one whose hook wants that. `instead` is a command by which a person can do it themselves.
    """
    machine = current()
    trust = standing(machine, package).trust if package else "trusted"
    verdict = must_ask(tool, "hook" if package else Reason.CONSENT, reason, rule=reason, fix=instead, trust=trust)
    question = Question(verdict, arguments)
    reply = Reply(question, await ask_async(question, machine))
    admit(machine, verdict, arguments, reply, plugin=package.name if package else None)


def builtin_verdict(machine: Machine, tool: str, action: Action, package: Package | None = None) -> Verdict:
    described = Tool(f"{BUILTIN}/{tool}", (action,), "manifest", trust="trusted")
    if package and package.kind == "installed":
        plugin = standing(machine, package)
        plugin.require()
        described = replace(described, reach=plugin.reach(None), trust=plugin.trust)
    return verdict_on(described, machine)


def _admit(
    machine: Machine,
    tool: str,
    action: Action,
    arguments: Mapping[str, Any],
    package: Package | None,
    reply: Reply | None,
) -> None:
    if action not in ACTIONS:
        raise InputError(f"{action!r} is not an action type. Use one of: {', '.join(ACTIONS)}.")
    remember_variables(machine.environ)
    remember_stored(machine)
    verdict = builtin_verdict(machine, tool, action, package)
    if verdict.tool == SHELL_TOOL and (verdict.decision == "prompt" or reply):
        _admit_command(machine, verdict, arguments, package, reply)
    else:
        admit(machine, verdict, arguments, reply, plugin=package.name if package else None)


def _admit_command(
    machine: Machine, verdict: Verdict, arguments: Mapping[str, Any], package: Package | None, reply: Reply | None
) -> None:
    """Like `admit`, with the prefixes that the person has allowed to their own agents in this workspace."""
    is_own = not (package and package.kind == "installed")
    workspace, command = str(real(machine.workspace)), str(arguments.get("command", ""))
    missing: tuple[str, ...] = ()
    if is_own and verdict.decision == "prompt" and verdict.takes_always and not is_isolated(machine):
        allowed = [words for place, words in shell_grants(machine).commands if place == workspace]
        if is_allowed(command, allowed):
            reason = "commands that start like it were allowed in this workspace"
            verdict = replace(verdict, decision="allow", source="guard.shell.commands", reason=reason, rules=())
        missing = missing_prefixes(command, allowed)
        if any(mask_text(words) != words or not words.isprintable() for words in missing):
            missing = ()  # it would be stored and listed
    try:
        admit(machine, verdict, arguments, reply, plugin=package.name if package else None)
    except Undecided as undecided:
        starts = " or ".join(f"`{words}`" for words in missing)
        question = replace(
            undecided.question,
            caution=_caution(machine) if is_own else "",
            always="every shell command, in every chat and workspace on this machine",
            prefix=starts and f"commands that start with {starts}, in {workspace}, whatever they run or write",
        )
        raise Undecided(question) from None
    if reply and reply.answer == "prefix" and missing:
        grant_shell(machine, ShellGrants(commands=frozenset(Prefix(workspace, words) for words in missing)))


def _caution(machine: Machine) -> str:
    """A warning about a shell command that no sandbox will hold."""
    if not shell_is_confined():
        return "This machine has no sandbox, so it can reach all your files and the network."
    if Boundary(machine).grants.everything:
        return "As you granted, it can reach all your files, your variables and the network."
    return ""


def shell_is_confined() -> bool:
    """Return whether this machine has a sandbox."""
    return support().mechanism is not None


def authorize_for_script(request: dict[str, Any]) -> None:
    machine = current().replace()  # the script may have just added a package
    package = machine.package(request["package"]) if request["package"] else None
    with_answer(partial(_admit, machine, request["tool"], request["action"], request["arguments"], package), machine)
