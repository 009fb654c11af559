"""Codex: `codex exec`.

Its newer models call tools from code that they write. Only its output shows those calls one by one.
"""

import json
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import ClassVar

from ..._models.wires.base import Call, Json
from ..._results.transcript import text_of
from ..rules import Rules, names_for
from .base import SERVER, Client, Reported, Setup, Start

_ADDED, _CHANGED = "file_change.add", "file_change.update"


class Codex(Client):
    name, program, package = "codex", "codex", "@openai/codex"
    providers = ("openai", "openai-responses")
    key_variables = ("CODEX_API_KEY",)
    tools: ClassVar = {
        "exec_command": "Bash",
        "view_image": "Read",
        _ADDED: "Write",
        _CHANGED: "Edit",
        "multi_agent_v1.spawn_agent": "Agent",
        "collaboration.spawn_agent": "Agent",
    }
    keys: ClassVar = {"cmd": "command", "path": "file_path", "message": "prompt", "agent_type": "subagent_type"}
    web_tools = ()
    server_prefix = f"mcp__{SERVER}."
    shows_tools = False
    delegate_mark = "x-openai-subagent"
    noise = r'(?m)^(Chunk ID|Wall time|Original token count)\b.*|"(chunk_id|wall_time_seconds|session_id)":[^,}]*'

    def start(self, setup: Setup) -> Start:
        settings: Json = {
            "model_provider": "relay",
            "model_providers.relay.name": "relay",
            "model_providers.relay.base_url": setup.url,
            "model_providers.relay.env_key": "OPENAI_API_KEY",
            "model_providers.relay.stream_idle_timeout_ms": setup.milliseconds,
            "approval_policy": "never",
            "sandbox_mode": "danger-full-access",  # its own sandbox cannot start inside ours
            "allow_login_shell": False,  # one would replace PATH
            "web_search": "disabled",
            "check_for_update_on_startup": False,
            **{f"{name}.enabled": False for name in ("analytics", "feedback")},
            "features.plugins": False,  # it would fetch a marketplace
        }
        if setup.model:
            settings["model"] = setup.model
        if setup.instructions:
            settings["developer_instructions"] = setup.instructions
        if not setup.rules.offers(names_for("Agent")):
            settings |= {"agents.enabled": False, "features.multi_agent": False}
        if setup.server:
            entry = {"url": setup.server, "bearer_token_env_var": "OPENAI_API_KEY", "required": True}
            entry |= {"default_tools_approval_mode": "approve", "tool_timeout_sec": setup.milliseconds / 1000}
            settings |= {f"mcp_servers.{SERVER}.{key}": value for key, value in entry.items()}
        toml = "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in settings.items())
        arguments = ["exec", "--json", "--skip-git-repo-check", "-"]
        return Start(arguments, {"OPENAI_API_KEY": setup.token}, {".codex/config.toml": toml})

    def cannot_keep(self, rules: Rules) -> str | None:
        if not rules.offers(names_for("Bash")) or any(map(rules.denies, map(names_for, ["Read", "Write", "Edit"]))):
            return "it reads skills and files with its shell, and the case's rules for tools withhold that"
        if rules.denies(names_for("Skill")):
            return "it has no tool for skills that could be withheld"
        return super().cannot_keep(rules)

    def reported(self, event: Json) -> Iterator[Reported]:
        item = event["item"] if event.get("type") == "item.completed" else {}
        failed = item.get("status") != "completed"
        match item:
            case {"type": "command_execution", "command": str(command)}:
                with suppress(ValueError):
                    _shell, _flag, command = shlex.split(command)
                yield Reported(Call(None, "exec_command", {"cmd": command}), item["aggregated_output"], failed)
            case {"type": "mcp_tool_call", "tool": str(tool)}:
                call = Call(None, f"mcp__{item['server']}.{tool}", item.get("arguments") or {})
                said = (item.get("error") or {}).get("message") or (item.get("result") or {}).get("content")
                yield Reported(call, text_of(said), failed)
            case {"type": "file_change", "changes": list(changes)}:
                for one in changes:
                    yield Reported(Call(None, _ADDED if one["kind"] == "add" else _CHANGED, one), "", failed)
