"""A server in a client's settings, which belong to the person and name things on this machine."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from agent_plugins.documents import first_few
from splox.machine import InputError, Machine

from ..._base.types import Fetched, Request
from .plugin import plugin_name, server_plugin
from .server_json import is_server_json

_LAUNCHERS = ("npx", "npm", "uvx", "uv")
_HOME = re.compile(r"(?:^|(?<==))~(?=/|$)|\$\{(?:(?:env:)?HOME|userHome)\}|\$HOME\b")
_OPENCODE_VARIABLE = re.compile(r"(?<!\$)\{env:(\w+)\}")
# They mean something only to the client.
_OF_THE_CLIENT = re.compile(
    r"(?:startup_|tool_)?timeout\w*|description|required|trust|alwaysLoad|autoApprove|alwaysAllow"
)


def is_settings(file: Path) -> bool:
    if file.suffix.lower() not in (".json", ".jsonc", ".toml"):
        return False
    from splox.plugins.clients import Settings

    return not is_server_json(Settings(file).table())


def servers_of(file: Path) -> dict[str, dict[str, Any]]:
    """Return the entries in a settings file by name, without those that are switched off and Splox's own."""
    from splox.plugins.clients import CLIENTS, ClientServer, Settings

    settings = Settings(file)
    tables = (settings.table(key) for key in dict.fromkeys(client.table for client in CLIENTS.values()))
    servers = (ClientServer(file, (name,), entry) for name, entry in (next(filter(None, tables), None) or {}).items())
    return {
        each.name: each.entry
        for each in servers
        if isinstance(each.entry, dict) and each.is_enabled and not each.is_gate
    }


def open_settings(file: Path, request: Request) -> Fetched:
    if not (servers := servers_of(file)):
        raise InputError(f'{file} names no server that is switched on. A settings file lists them under "mcpServers".')
    names = [*servers]
    if request.only:
        names = [request.only] if request.only in servers else [n for n in names if plugin_name(n) == request.only]
    if len(names) != 1:
        cause = f"holds {len(names)} servers" if names else f"has no server named {request.only!r}"
        raise InputError(f"{file} {cause}. Pick one with --only NAME: {first_few([*servers])}.")
    return personal_plugin(names[0], servers[names[0]], request)


def personal_plugin(name: str, entry: Mapping[str, Any], request: Request) -> Fetched:
    entry = {
        key: _expanded(value, request.machine) for key, value in entry.items() if not _OF_THE_CLIENT.fullmatch(key)
    }
    command, arguments, warnings = entry.get("command"), entry.get("args", []), []
    words = [
        *(command if isinstance(command, list) else [command]),
        *(arguments if isinstance(arguments, list) else [arguments]),
    ]
    if command and isinstance(words[0], str):
        start = str(entry.get("cwd", "."))
        words = [*_program(words[0], start, request.machine), *(_anchored(word, start) for word in words[1:])]
        entry |= {"command": words[0], "args": words[1:]}
        if words[0] not in _LAUNCHERS:
            warnings.append(f"The program of {name} lies outside the plugin, so it is neither pinned nor sealed.")
    fetched = server_plugin(name, entry, request, {})
    return replace(fetched, is_personal=True, warnings=(*fetched.warnings, *warnings))


def _expanded(value: Any, machine: Machine) -> Any:
    """A confined server has another home folder, so the person's is written out."""
    if isinstance(value, dict):
        return {key: _expanded(each, machine) for key, each in value.items()}
    if isinstance(value, list):
        return [_expanded(each, machine) for each in value]
    if isinstance(value, str):
        return _OPENCODE_VARIABLE.sub(r"${\1:-}", _HOME.sub(lambda _: str(machine.user_home), value))
    return value


def _program(word: str, start: str, machine: Machine) -> list[str]:
    """The standard allows no path as a command, so `env` starts a program that PATH does not lead to."""
    path = Path(word := _anchored(word, start))
    if not (path.is_absolute() or word.startswith("${WORKSPACE}/")) or (" " in word and not os.path.lexists(word)):
        return [word]
    is_found = path.name in _LAUNCHERS or shutil.which(path.name, path=machine.search_path) == word
    return [path.name] if is_found else ["env", word]


def _anchored(word: Any, start: str) -> Any:
    """A client starts a server in the project, or in its `cwd`. Splox starts it in the plugin's folder."""
    relative = re.fullmatch(r"(--?[\w-]+=)?(\.|\./.*|\w[\w./-]*/[\w.-]+\.(?:py|[cm]?js))", str(word))
    if not relative:
        return word
    base = Path(start) if Path(start).is_absolute() or start.startswith("${") else Path("${WORKSPACE}", start)
    return f"{relative[1] or ''}{(base / relative[2]).as_posix()}"
