"""List installed and available plugins."""

from contextlib import suppress
from typing import Any

from agent_plugins import AgentPluginError, discover
from splox.guard import (
    Abilities,
    SealCheck,
    Standing,
    abilities_of,
    cost_of,
    installed_names,
    read_lock,
    standing_of,
    verify_quickly,
)
from splox.machine import Machine, current, warn_once


def installed(machine: Machine | None = None) -> list[dict[str, Any]]:
    """Return a summary of each plugin in the lock or in `plugins/`, as `splox plugin list --json` prints it."""
    machine = machine or current()
    found = ((standing_of(machine, check.name), check) for check in verify_quickly(machine, installed_names(machine)))
    return [summary(now, check, abilities_of(now, check)) for now, check in found]


def available(machine: Machine | None = None) -> list[dict[str, Any]]:
    """Return the plugins that came with wheels in Splox's own Python environment, and are not installed."""
    found, listed = discover(), []
    taken = {entry.source for entry in read_lock(machine).values()}
    for finding in found.findings:
        warn_once(str(finding))
    for distribution, plugin in found.plugins.items():
        from .._sources.python import installed_source

        manifest, source = plugin.manifest, installed_source(distribution)
        try:
            about = {
                "name": manifest.name,
                "version": manifest.version or "",
                "description": manifest.description or "",
            }
        except AgentPluginError as error:
            warn_once(f"The plugin of {distribution} is skipped: {error}")
            continue
        if source not in taken:
            listed.append({**about, "source": source, "status": "available"})
    return listed


def summary(now: Standing, check: SealCheck, abilities: Abilities) -> dict[str, Any]:
    description, tokens = "", None
    with suppress(AgentPluginError):
        description = now.package.plugin.manifest.description or ""
        tokens = cost_of(now.package, now.machine).to_json()
    if now.revocation:
        warn_once(now.revocation)
    locked = ("version", "source", "revision", "digest", "publisher_key")
    return {
        "name": check.name,
        "description": description,
        "status": "installed",
        **{field: getattr(now.entry, field, "") for field in locked},
        "integrity": check.status,
        "absent": check.absent,
        "state": abilities.status,
        "problem": abilities.problem,
        "contents": abilities.counts(),
        "tokens": tokens,
        "signature": abilities.signature,
        "trust": now.trust,
        "permissions": now.entry.permissions.to_json() if now.entry else {},
        "unaccepted": now.unaccepted.to_json(),
    }
