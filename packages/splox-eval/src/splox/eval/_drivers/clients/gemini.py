"""Gemini CLI, which is headless when its standard input is no terminal."""

import json
import re
from typing import ClassVar

from ..._models.wires.base import Json
from .base import SERVER, Client, Setup, Start


class Gemini(Client):
    name, program, package = "gemini", "gemini", "@google/gemini-cli"
    providers = ("google",)
    model_variable = "GEMINI_MODEL"
    switches: ClassVar = {"GEMINI_TELEMETRY_ENABLED": "false", "GEMINI_CLI_NO_RELAUNCH": "1"}
    tools: ClassVar = {
        "run_shell_command": "Bash",
        "read_file": "Read",
        "write_file": "Write",
        "replace": "Edit",
        "grep_search": "Grep",
        "glob": "Glob",
        "activate_skill": "Skill",
        "invoke_agent": "Agent",
    }
    keys: ClassVar = {"name": "skill", "agent_name": "subagent_type", "dir_path": "path"}
    web_tools = ("google_web_search", "web_fetch")
    server_prefix = f"mcp_{SERVER}_"
    delegate_mark = "complete_task"
    noise = r"(?m)^(Process Group PGID|Background PIDs): .*"

    def start(self, setup: Setup) -> Start:
        settings: Json = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "tools": {"exclude": [*setup.withheld]},
        }
        if setup.server:
            entry = {"httpUrl": setup.server, "headers": setup.server_headers, "timeout": setup.milliseconds}
            settings["mcpServers"] = {SERVER: entry}
        files = {".gemini/settings.json": json.dumps(settings)}
        if setup.instructions:
            files[".gemini/GEMINI.md"] = setup.instructions
        arguments = ["--skip-trust", "--approval-mode", "yolo", *([f"--model={setup.model}"] if setup.model else [])]
        return Start(arguments, {"GOOGLE_GEMINI_BASE_URL": setup.url, "GEMINI_API_KEY": setup.token}, files)

    def shows_failure(self, call: str, result: str) -> bool:
        return call == "run_shell_command" and bool(re.search(r"\nExit Code: \d+\nProcess Group PGID", result))
