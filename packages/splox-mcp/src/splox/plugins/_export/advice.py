"""What the person must know after an export: what stays unconfined, and the steps that are theirs."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress

from agent_plugins import AgentPluginError
from splox import guard
from splox.guard.client_shell import runner_path
from splox.machine import InputError, Machine

from .clients import CLIENTS
from .exports import Export, sharing_entry
from .hooks import hook_groups, is_ours
from .links import links_skills_of
from .plan import Plan
from .servers import ClientServer, read_servers
from .settings_file import Settings

_HEED_EXPLICIT = ("claude-code", "codex")
"""Those known to keep a skill from their model, if its copy says so."""
# How each client is told to allow the line that starts a confined command. The command itself is still judged.
_ALLOW = {
    "claude-code": "add {rules} to permissions.allow",
    "codex": 'add prefix_rule(pattern=[{path}]) and prefix_rule(pattern=["exit"]) to your rules',
    "gemini": 'add a policy rule that allows run_shell_command with commandPrefix = [{word}, "exit"]',
    "opencode": 'set {glob} and "exit" to "allow" in permission.bash',
}


def warnings(plan: Plan, export: Export) -> Iterator[str]:
    yield from _unconfined_servers(plan.machine, export)
    if other := sharing_entry(plan.machine, export.client, export.project):
        yield f"{other.client} reads {plan.settings} too, so these choices replace those of its export."
    if unpicked := _unpicked_skills(plan, export):
        yield (
            f"{export.client} also sees the skills {', '.join(unpicked)}, which another client's export links in "
            f"{plan.folder}. To keep them apart, export to that one with --skills serve."
        )
    yield from _skills_that_change(plan, export)
    if export.confine_shell:
        yield from _other_hooks(plan.machine, export)


def steps(machine: Machine, export: Export) -> Iterator[str]:
    """What is left to do before the hook works as it should."""
    if export.client == "codex":
        yield "Codex skips the hook, without a word, until you trust it: start Codex and do that under /hooks."
        yield (
            "Splox's sandbox cannot start inside that of Codex, so each command fails until it may leave that one. "
            "Approve that each time, or, once the hook is trusted, start Codex with --sandbox danger-full-access, "
            "which also lets its own edits reach beyond the project."
        )
    if export.project and export.client in ("claude-code", "codex", "gemini"):
        yield f"{export.client} may skip a project's hook until you trust the project's folder there."
    path = str(runner_path(machine.home))
    word = shlex.quote(path)
    spelled = {"path": path, "word": word, "glob": f"{word} *"}
    rules = f'{json.dumps(f"Bash({word}:*)", ensure_ascii=False)} and "Bash(exit)"'
    how = _ALLOW[export.client].format(
        rules=rules, **{k: json.dumps(v, ensure_ascii=False) for k, v in spelled.items()}
    )
    yield (
        f"Each command now starts with `{word} ID; exit`. Your deny rules still see the command itself. "
        f"Your allow rules spare you a question only once that line is allowed too: {how}."
    )


def _unconfined_servers(machine: Machine, export: Export) -> Iterator[str]:
    """A client starts the user's servers and the project's."""
    seen: list[ClientServer] = []  # in the home folder, the project's file is the user's
    for project in (None, export.project or machine.workspace):
        with suppress(InputError, AgentPluginError):  # the client cannot read that file either
            servers = [one for one in read_servers(machine, export.client, project) if one not in seen]
            seen += servers
            if names := [one.name for one in servers if one.is_enabled and not one.is_gate]:
                fix = ["splox", "plugin", "import", "--client", export.client]
                fix += ["--project", str(project)] if project else []
                yield (
                    f"{export.client} also has servers that do not pass the gate: {', '.join(names)}. "
                    f"To move them behind it: {shlex.join(fix)}"
                )


def _unpicked_skills(plan: Plan, export: Export) -> list[str]:
    machine = plan.machine
    packages = [one for one in guard.usable_packages(machine).values() if links_skills_of(export, one)]
    return sorted(set(plan.links).difference(*map(machine.skills, packages)))


def _skills_that_change(plan: Plan, export: Export) -> Iterator[str]:
    """The linked skills that would not mean in this client what they mean in ours."""
    machine, unmarked, unfilled = plan.machine, [], []
    for package in guard.usable_packages(machine).values():
        for name, skill in machine.skills(package).items() if links_skills_of(export, package) else ():
            is_itself = plan.links.get(name) == package.path / "skills" / name  # and no copy
            is_marked = export.client in _HEED_EXPLICIT and not is_itself
            is_marked |= export.client == "claude-code" and "disable-model-invocation" in skill.fields
            is_marked |= export.client == "codex" and (skill.path / "agents/openai.yaml").is_file()
            if name in plan.links and not (is_marked or skill.settings.for_models):
                unmarked.append(name)
            if is_itself and re.search(r"\$\{(?:(?:[A-Z]+_)?PLUGIN_(?:ROOT|DATA)|user_config\.)", skill.body):
                unfilled.append(name)
    fix = "To have Splox offer the skills instead, export with --skills serve."
    if unmarked:
        yield f"The model of {export.client} may start {', '.join(unmarked)}, which only a person should. {fix}"
    if unfilled:
        yield f"{export.client} does not fill in the plugin's variables in {', '.join(unfilled)}. {fix}"


def _other_hooks(machine: Machine, export: Export) -> Iterator[str]:
    client = CLIENTS[export.client]
    if not (client.event and (path := client.hook_file(machine, export.project))):
        return
    settings = Settings(path)
    if (settings.table() or {}).get("disableAllHooks") or (settings.table("hooksConfig") or {}).get("enabled") is False:
        yield f"Hooks are turned off in {path}, so the shell is not confined until you turn them on."
    if not all(map(is_ours, hook_groups(settings, client.event))):
        yield f"{path} has other {client.event} hooks. If one of them rewrites a command too, that may run unconfined."
