"""Describe one installed plugin in full."""

from contextlib import suppress
from typing import Any

from agent_plugins import AgentPluginError
from agent_plugins.scripts import Need, read_scripts
from splox.guard import Abilities, abilities_of, recent_entries, require_installed, risk_of, standing_of, verify_lock
from splox.machine import Machine, current

from .._dependencies.additions import WITH
from .._dependencies.missing import describe_missing, missing, suggestion
from .listing import summary


def describe(name: str, machine: Machine | None = None) -> dict[str, Any]:
    """Return what `splox plugin inspect --json` prints. Raises `InputError` if no such plugin is installed."""
    return inspection(name, machine or current())[0]


def lacks(name: str, machine: Machine | None = None) -> list[str]:
    """Return a sentence for each kind of import or program that an installed plugin's scripts lack, with the fix."""
    machine = machine or current()
    require_installed(machine, name)
    return describe_missing(_missing(name, machine), name)


def _missing(name: str, machine: Machine) -> list[Need]:
    now = standing_of(machine, name)
    with suppress(AgentPluginError):  # its files are not there, which its status says
        return missing(read_scripts(now.package.plugin), now.entry.environments if now.entry else {}, name, machine)
    return []


def inspection(name: str, machine: Machine) -> tuple[dict[str, Any], Abilities]:
    (check,) = verify_lock([name], machine)
    now = standing_of(machine, name)
    abilities, risk, lacking = abilities_of(now, check), None, _missing(name, machine)
    environments = now.entry.environments if now.entry else {}
    with suppress(AgentPluginError):  # its problem says what is missing
        risk = risk_of(now, abilities, recent_entries(machine))
    kinds = {"skills": ("skill",), "servers": ("local_server", "remote_server"), "agents": ("agent",)}
    about = {
        **summary(now, check, abilities),
        "path": str(now.package.path),
        "faults": check.faults(),
        "risk": risk and risk.to_json(),
        **{key: [each.name for each in abilities.components if each.kind in kinds[key]] for key in kinds},
        "abilities": abilities.to_json(),
        "environments": {server: each.to_json() for server, each in environments.items()},
        "with": now.entry.details.get(WITH, []) if now.entry else [],
        "missing": [need._asdict() | {"with": suggestion(need)} for need in lacking],
        "advice": describe_missing(lacking, name),
    }
    return about, abilities
