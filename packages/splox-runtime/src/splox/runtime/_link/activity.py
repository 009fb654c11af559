"""What a plugin did lately, from the audit log."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..protocol import ActivityInfo

MOST = 10
"""Of calls and of denials each, so that a busy plugin's calls do not hide its denials."""

_WHAT = {"start": "start", "connection": "a connection", "file": "a file", "pin": "changed tools", "model": "the model"}


class _Kind(NamedTuple):
    allowed: bool
    what: str
    reason: str
    client: str | None
    fix: str | None


def activity_of(plugin: str, audit: Sequence[dict[str, Any]]) -> list[ActivityInfo]:
    times: dict[_Kind, list[str]] = {}
    for entry in reversed(audit):
        if entry.get("plugin") == plugin and (kind := _kind_of(plugin, entry)):
            times.setdefault(kind, []).append(str(entry.get("time", "")))
    hidden = {kind for allowed in (True, False) for kind in [one for one in times if one.allowed == allowed][MOST:]}
    return [ActivityInfo(at=at[0], count=len(at), **kind._asdict()) for kind, at in times.items() if kind not in hidden]


def _kind_of(plugin: str, entry: dict[str, Any]) -> _Kind | None:
    event, allowed = str(entry.get("event")), entry.get("decision") != "deny"
    if allowed and event not in ("call", "model"):
        return None
    what = str(entry.get("tool", "")).removeprefix(f"{plugin}/") or _WHAT.get(event, event)
    reason = "" if allowed else "you said no" if entry.get("answer") == "no" else str(entry.get("reason", ""))
    client, fix = (str(entry[key]) if key in entry else None for key in ("client", "fix"))
    return _Kind(allowed, what, reason, client, fix)
