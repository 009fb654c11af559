"""Find everything in a plugin's folder that runs or steers an agent, without running any of it.

The readers are tolerant: a file with a mistake may list something that will not start, but never hides what will.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from agent_plugins import AgentPluginError, LoadedPlugin, StdioServer
from agent_plugins.documents import Document, printable, read_json, read_yaml
from agent_plugins.scripts import find_scripts
from splox.machine import NAMESPACE

from .._base.json_files import digest
from .._base.redact import mask_text
from .manifest import INLINE_COMMAND, host_grant

Kind = Literal[
    "local_server", "remote_server", "skill", "script", "shell_hook", "python_hook", "program", "capability", "agent"
]
KINDS: tuple[Kind, ...] = get_args(Kind)

SHELL_HOOK_EVENTS = {
    "SessionStart": "can add words",
    "UserPromptSubmit": "sees each prompt; can block it or add words",
    "SubagentStart": "can add words",
    "PreToolUse": "sees calls; can block or rewrite them",
    "PostToolUse": "sees calls and results; can replace a result or add words",
    "PostToolUseFailure": "sees failed calls; can replace the error or add words",
    "PreCompact": "can skip a compaction",
    "Stop": "sees each answer; can send the agent back to work",
    "SubagentStop": "sees a delegate's answer; can send it back to work",
}
"""The events on which shell hooks run, and what a hook can do at each."""

_MAX_TEXT = 120


@dataclass(frozen=True)
class Component:
    """One part of a plugin. Its texts are the plugin's own, each made into one printable line."""

    kind: Kind
    name: str
    """For a hook its event, and for a script its path."""
    scope: str = ""
    """For a shell hook, the matcher that limits it."""
    detail: str = ""
    """A command, a host or a function."""
    digest: str = ""
    """Of the whole definition of a server, a hook or a command in a skill, which `detail` may cut short."""


def read_components(plugin: LoadedPlugin, *, own: bool = False) -> tuple[Component, ...]:
    """List the parts of a plugin. `own` is for the owner's, which may define capabilities and name outside files."""
    folder = plugin.path / NAMESPACE
    agents = sorted(path for path in folder.glob("agents/[!.]*") if path.suffix.lower() in (".yaml", ".yml"))
    found = [
        *_servers(plugin),
        *(_component("skill", name) for name in plugin.skills),
        *(_component("script", script.path) for script in find_scripts(plugin)),
        *_inline_commands(plugin),
        *_shell_hooks(folder / "command-hooks.json"),
        *(hook for path in _python_hook_files(folder, agents, own) for hook in _python_hooks(path)),
        *(_component("program", path.parent.name) for path in sorted(folder.glob("programs/[!.]*/main.py"))),
        *(_component("capability", path.name) for path in sorted(folder.glob("capabilities/[!.]*.py")) if own),
        *(_component("agent", path.stem) for path in agents),
    ]
    return tuple(found)


def new_components(before: Iterable[Component], after: Iterable[Component]) -> tuple[Component, ...]:
    """Return the components that run and that an update adds or defines differently."""
    known = Counter((each.kind, each.name, each.scope, each.digest) for each in before)
    added = []
    for each in after:
        known[key := (each.kind, each.name, each.scope, each.digest)] -= 1
        if known[key] < 0 and each.kind != "skill":
            added.append(each)
    return tuple(added)


def _component(kind: Kind, name: str, *, scope: str = "", detail: str = "", definition: object = None) -> Component:
    name, scope, detail = (printable(" ".join(text.split())) for text in (name, scope, detail))
    return Component(kind, name, scope, mask_text(detail, _MAX_TEXT), "" if definition is None else digest(definition))


def _servers(plugin: LoadedPlugin) -> Iterator[Component]:
    for name, server in plugin.servers.items():
        if isinstance(server, StdioServer):
            yield _component(
                "local_server",
                name,
                detail=" ".join([server.command, *server.args]),
                definition=[server.command, server.args, dict(server.env), server.cwd],
            )
        else:
            yield _component(
                "remote_server", name, detail=host_grant(server.url), definition=[server.url, dict(server.headers)]
            )


def _inline_commands(plugin: LoadedPlugin) -> Iterator[Component]:
    """Splox leaves these in the skill's text, but Claude Code runs them when it loads the skill."""
    for name, skill in plugin.skills.items():
        for found in INLINE_COMMAND.finditer(skill.body):
            command = found[1] or found[0].removeprefix("```!").removesuffix("```")  # stored digests cover its margins
            yield _component("script", f"skills/{name}/SKILL.md", detail=command, definition=command)


def _shell_hooks(path: Path) -> Iterator[Component]:
    for event, groups in _hook_table(path).items():
        for group in _objects(groups) if event in SHELL_HOOK_EVENTS else ():
            # These two events have nothing to match on, so a matcher does not limit them.
            matcher = None if event in ("UserPromptSubmit", "Stop") else group.get("matcher")
            for hook in _objects(group.get("hooks")):
                if hook.get("type", "command") == "command":
                    words = [hook.get("command", ""), *_listed(hook.get("args") or [])]
                    scope = "" if matcher in (None, "*") else str(matcher)
                    yield _component(
                        "shell_hook", event, scope=scope, detail=" ".join(map(str, words)), definition=hook
                    )


def _python_hook_files(folder: Path, agents: Iterable[Path], own: bool) -> list[Path]:
    named = ((agent, _read(read_yaml, agent).get("hooks")) for agent in agents)
    paths = [folder / "hooks.json", *(agent.parent / name for agent, name in named if isinstance(name, str))]
    real = (path.resolve() for path in paths if os.path.isfile(path))  # noqa: PTH113 (never raises)
    return [path for path in dict.fromkeys(real) if own or path.is_relative_to(folder.parent)]


def _python_hooks(path: Path) -> Iterator[Component]:
    for point, entries in _hook_table(path).items():
        for entry in _listed(entries):
            function = entry.get("run") if isinstance(entry, dict) else entry
            yield _component("python_hook", point, detail=str(function), definition=entry)


def _hook_table(path: Path) -> dict[str, Any]:
    table = _read(read_json, path).get("hooks")
    return table if isinstance(table, dict) else {}


def _read(reader: Callable[[Path], Document], path: Path) -> dict[str, Any]:
    """Return {} for an unreadable file. Nothing is hidden by that, since running it would fail in the same reader."""
    try:
        data = reader(path).data
    except (AgentPluginError, ValueError):
        return {}
    return data if isinstance(data, dict) else {}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _objects(value: Any) -> list[dict[str, Any]]:
    return [each for each in _listed(value) if isinstance(each, dict)]
