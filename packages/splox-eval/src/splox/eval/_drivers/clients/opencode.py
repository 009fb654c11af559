"""opencode: `opencode run`."""

import json
from collections.abc import Iterator
from typing import ClassVar

from ..._models.wires.base import Call, Json
from ..rules import Rules, names_for
from .base import SERVER, Client, Reported, Setup, Start

# By our name of a provider: opencode's, and what its library expects after the base URL.
_PROVIDERS = {
    "anthropic": ("anthropic", "/v1"),
    "openai": ("openai", ""),
    "openai-responses": ("openai", ""),
    "openai-chat": ("compatible", ""),
    "google": ("google", "/v1beta"),
}
_OFF = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE")
_WRITING = ("write", "edit", "apply_patch")  # one permission covers these


class Opencode(Client):
    name, program, package = "opencode", "opencode", "opencode-ai"
    providers = (*_PROVIDERS,)
    has_default_model = False
    switches: ClassVar = {
        **{f"OPENCODE_DISABLE_{name}": "1" for name in _OFF},
        "npm_config_offline": "true",
        "npm_config_fetch_retries": "0",
    }
    tools: ClassVar = {
        **{name: name.capitalize() for name in ("bash", "read", "write", "edit", "grep", "glob", "skill")},
        "apply_patch": "Edit",
        "task": "Agent",
    }
    keys: ClassVar = {"filePath": "file_path", "oldString": "old_string", "newString": "new_string", "name": "skill"}
    web_tools = ("webfetch", "websearch")
    server_prefix = f"{SERVER}_"
    delegate_mark = "x-parent-session-id"
    noise = r"\bses_\w+"

    def start(self, setup: Setup) -> Start:
        name, suffix = _PROVIDERS[setup.provider]
        provider: Json = {
            "options": {"baseURL": setup.url + suffix, "apiKey": setup.token},
            "models": {setup.model: {}},
            **({"npm": "@ai-sdk/openai-compatible"} if name == "compatible" else {}),
        }
        denied = [tool for tool in setup.withheld if tool not in _WRITING or {*_WRITING} <= {*setup.withheld}]
        settings: Json = {
            "model": f"{name}/{setup.model}",
            "enabled_providers": [name],
            "provider": {name: provider},
            "permission": {"*": "allow", "question": "deny", **dict.fromkeys(denied, "deny")},
            "snapshot": False,
        }
        files = {}
        if setup.instructions:
            files["instructions.md"] = setup.instructions
            settings["instructions"] = [str(setup.home / "instructions.md")]
        if setup.server:
            entry = {"type": "remote", "url": setup.server, "headers": setup.server_headers, "oauth": False}
            settings["mcp"] = {SERVER: entry | {"timeout": setup.milliseconds}}
        arguments = ["run", "--format", "json", "--title", "evaluation"]  # or the model is asked for a title
        return Start(arguments, {"OPENCODE_CONFIG_CONTENT": json.dumps(settings)}, files)

    def cannot_keep(self, rules: Rules) -> str | None:
        both = [names_for("Write"), names_for("Edit")]
        if any(map(rules.denies, both)) and any(map(rules.offers, both)):
            return "one permission covers Write and Edit, and the case disallows only one of them"
        return super().cannot_keep(rules)

    def reported(self, event: Json) -> Iterator[Reported]:
        match event:
            case {"type": "tool_use", "part": {"callID": str(call_id), "tool": str(tool), "state": dict(state)}}:
                failed = state["status"] == "error" or bool((state.get("metadata") or {}).get("exit"))
                yield Reported(
                    Call(call_id, tool, state["input"]), state.get("output") or state.get("error", ""), failed
                )
