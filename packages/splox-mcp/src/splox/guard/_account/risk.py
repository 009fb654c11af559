"""Score a plugin's risk from what it runs, what it may reach, and how many of its calls were denied."""

from dataclasses import dataclass
from typing import Any

from splox.machine import Machine, current

from .._access.plugin import Standing, standing
from .._audit.log import recent_entries
from .._permissions.model import Permissions
from .._policy.decide import RiskLevel, level_of
from .abilities import Abilities, abilities_of

_TRUST_POINTS = {"unverified": 15, "verified": 5}
_ENOUGH_CALLS = 5


@dataclass(frozen=True)
class RiskProfile:
    risk_level: RiskLevel
    risk_score: int
    """From 0 to 100."""
    signals: tuple[str, ...]
    risk_flags: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"signals": list(self.signals), "risk_flags": list(self.risk_flags)}


def risk_profile(plugin: str, machine: Machine | None = None, *, credentials: str = "") -> RiskProfile | None:
    """Return the risk score of the named package and the signals behind it, or None if there is no such package.

    `credentials` is what the signals call its secrets, in place of their names.
    """
    machine = machine or current()
    if plugin not in machine.packages():
        return None
    found = standing(machine, machine.packages()[plugin])
    return risk_of(found, abilities_of(found), recent_entries(machine), credentials)


def risk_of(plugin: Standing, abilities: Abilities, audit: list[dict[str, Any]], credentials: str = "") -> RiskProfile:
    granted = plugin.permissions or Permissions()
    unconfined = plugin.permissions is None or plugin.consent.unconfined
    calls = [entry for entry in audit if entry.get("plugin") == plugin.package.name and entry.get("event") == "call"]
    denied = sum(entry.get("decision") == "deny" for entry in calls)
    runs = unconfined or granted.programs or "execute" in plugin.declared.actions.values()
    has_python = abilities.has("python_hook", "program", "capability")
    found = [
        (50, "Runs Python with all of your rights", has_python and abilities.python_trusted),
        (25, "Uses external network access", plugin.external_network),
        (10, "Uses services on this machine", granted.network and not plugin.external_network),
        (20, "Writes files outside its own data", granted.write),
        (5, "Reads files outside its own folder", (granted.read or granted.files) and not granted.write),
        (20, "Runs without a sandbox" if unconfined else "Executes code", runs),
        (20, "Has shell hooks, which read the conversation", abilities.has("shell_hook")),
        (20, "Has scripts, which run outside a sandbox of its own", abilities.has("script") and unconfined),
        (5, "Has scripts, which run in its sandbox", abilities.has("script") and not unconfined),
        (0, "Has Python that you have not trusted", has_python and not abilities.python_trusted),
        (15, f"Requires credentials ({credentials or ', '.join(granted.secrets)})", granted.secrets),
        (0, "Comes from an unverified source", plugin.trust == "unverified"),
        (10, f"{denied} of its last {len(calls)} calls were denied", _ENOUGH_CALLS <= len(calls) < 10 * denied),
    ]
    score = min(100, _TRUST_POINTS.get(plugin.trust, 0) + sum(points for points, _, applies in found if applies))
    return RiskProfile(level_of(score), score, tuple(signal for _, signal, applies in found if applies), plugin.flags)
