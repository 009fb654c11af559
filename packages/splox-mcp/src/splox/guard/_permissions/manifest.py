"""Read what a plugin declares under `extensions["io.splox"]`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from agent_plugins import LoadedPlugin, StdioServer, is_loopback
from agent_plugins.documents import did_you_mean, read_json
from agent_plugins.scripts import find_scripts
from splox.machine import NAMESPACE

from .._base.json_files import expect, expect_choice
from .._network.hosts import destination, join
from .actions import ACTIONS, Action
from .model import WORKSPACE, Permissions, parse_permissions
from .secret_templates import Secrets, read_secrets

INLINE_COMMAND = re.compile(r"!(?<!\S!)`([^`]+)`|```!\s*+(.*?)\n?```", re.DOTALL)
"""Claude Code runs these as it loads a skill. Each branch starts with a plain character, which lets `re` skip ahead."""

_SETTINGS = ("extensions", NAMESPACE)
_DECLARED = ("permissions", "secrets", "actions")


@dataclass(frozen=True)
class Declaration:
    permissions: Permissions | None
    """None when the plugin declares none, which is not the same as declaring that it needs none."""
    secrets: Mapping[str, Secrets]
    actions: Mapping[str, Action]
    """The action type of a tool, by its name."""


def declaration(plugin: LoadedPlugin) -> Declaration:
    settings = plugin.manifest.extensions.get(NAMESPACE, {})
    for key in (key for key in settings if key not in _DECLARED):
        from difflib import get_close_matches

        # Other keys are others' business, but a misspelt "permissions" would leave the owner's package unconfined.
        if get_close_matches(key.lower(), _DECLARED, cutoff=0.8):
            fix = did_you_mean(key, _DECLARED)
            raise read_json(plugin.path / "plugin.json").error((*_SETTINGS, key), f"unknown key {key!r}", fix)
    if settings.keys().isdisjoint(_DECLARED):
        return Declaration(None, {}, {})
    return _read(plugin.path / "plugin.json")


def _read(manifest: Path) -> Declaration:
    document = read_json(manifest)  # once more, since only a document can say on which line a fault is
    secrets = {
        server: read_secrets(document, (*_SETTINGS, "secrets", server))
        for server in expect(document, (*_SETTINGS, "secrets"), dict)
    }
    actions = {
        tool: expect_choice(document, (*_SETTINGS, "actions", tool), ACTIONS)
        for tool in expect(document, (*_SETTINGS, "actions"), dict)
    }
    declares = "permissions" in expect(document, _SETTINGS, dict)
    return Declaration(parse_permissions(document, (*_SETTINGS, "permissions")) if declares else None, secrets, actions)


def requested_permissions(plugin: LoadedPlugin) -> Permissions:
    """Return the permissions to propose: those declared, the hosts of remote servers, and the secrets named.

    A plugin with scripts that declares none is proposed the workspace. Raises `AgentPluginError` for a bad declaration.
    """
    declared = declaration(plugin)
    urls = [server.url for server in plugin.servers.values() if not isinstance(server, StdioServer)]
    names = {name for secrets in declared.secrets.values() for name in secrets.names}
    base = declared.permissions
    if base is None:
        has_scripts = find_scripts(plugin) or any(INLINE_COMMAND.search(each.body) for each in plugin.skills.values())
        base = Permissions(write=[WORKSPACE] if has_scripts else [])
    return base | Permissions(network=map(host_grant, urls), secrets=names)


def host_grant(url: str) -> str:
    """Return the narrowest network grant that reaches `url`, such as `api.example.com` or `localhost:8080`."""
    host, port = destination(url)
    return join(host, None if port == 443 and not is_loopback(host) else port)
