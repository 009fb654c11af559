"""Pin each server's tools, prompts, resource templates, skills and instructions as first listed.

A model reads these, so a change is held until accepted. The same file is the cache of the server's lists.
"""

import json
import marshal
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from agent_plugins.documents import Document, printable
from splox.machine import Machine, current

from .._audit.log import record
from .._base import json_files
from .._base.errors import require_person
from .._base.json_files import expect, expect_strings
from .._base.locks import section
from .._base.redact import mask_text

ToolSpec = dict[str, Any]

KINDS = {"instructions": "", "prompt": "name", "template": "uriTemplate", "skill": "uri"}
"""What is pinned besides tools, and the field that names one."""

_MARKS = tuple(f"({kind})" for kind in KINDS)


def pin_name(kind: str, name: str) -> str:
    """Return the key in `accepted` and `held` of something that is not a tool."""
    return f"({kind}) {name}".rstrip()


@dataclass(frozen=True)
class ToolList:
    address: str
    names: tuple[str, ...] = ()
    """The tools that the server listed last, in its order."""
    accepted: Mapping[str, ToolSpec] = field(default_factory=dict)
    """Tools that have gone stay here, so that they may come back unchanged."""
    held: Mapping[str, ToolSpec] = field(default_factory=dict)
    """Tools that are new or changed since."""
    key: str = ""
    """A digest of the plugin's content when it was listed."""
    others: tuple[str, ...] | None = None
    """The `pin_name` of all else that it listed last. None if it was asked only for tools."""
    schemes: tuple[str, ...] = ()
    """Those of its resources' URIs. The resources themselves come and go, like any data, and are not pinned."""

    @property
    def offered(self) -> list[ToolSpec]:
        """The tools that are not held, as a copy that the caller may change."""
        return self._copies(self.names)

    def offered_of(self, kind: str) -> list[ToolSpec]:
        """Like `offered`, for one of `KINDS`."""
        return self._copies(name for name in self.others or () if name.startswith(f"({kind})"))

    def hints(self, tool: str) -> Mapping[str, Any]:
        return self.accepted.get(tool, {}).get("annotations") or {}

    def _copies(self, names: Iterable[str]) -> list[ToolSpec]:
        specs = [self.accepted[name] for name in names if name not in self.held]
        return list(marshal.loads(marshal.dumps(specs)))  # much quicker than deepcopy

    def diff(self) -> str:
        """Return a diff from the accepted tools to the held ones, safe for a terminal."""
        from difflib import unified_diff

        lines: list[str] = []
        for name, tool in self.held.items():
            before, after = _lines(self.accepted.get(name)), _lines(tool)
            lines += unified_diff(before, after, f"{name} (accepted)", f"{name} (now)", lineterm="", n=2)
        return "\n".join(map(printable, lines))


def _lines(tool: ToolSpec | None) -> list[str]:
    # ASCII, so that invisible characters show.
    return json.dumps(tool, indent=2, sort_keys=True).splitlines() if tool else []


def first_list(
    address: str, tools: Iterable[ToolSpec], key: str = "", others: Mapping[str, Iterable[ToolSpec]] | None = None
) -> ToolList:
    """`others` has a list for each of `KINDS` that the server offers."""
    accepted = {tool["name"]: tool for tool in tools if not tool["name"].startswith(_MARKS)}
    rest = {pin_name(kind, one.get(KINDS[kind], "")): one for kind, specs in (others or {}).items() for one in specs}
    return ToolList(address, tuple(accepted), accepted | rest, key=key, others=None if others is None else tuple(rest))


def compared(pinned: ToolList, now: ToolList) -> ToolList:
    """Return `now` with each tool held that differs from its pin."""
    accepted = pinned.accepted
    if pinned.others is None:  # an earlier release pinned only tools, so the rest is seen for the first time
        accepted = {**{name: now.accepted[name] for name in now.others or ()}, **accepted}
    held = {name: tool for name, tool in now.accepted.items() if _shown(tool) != _shown(accepted.get(name, {}))}
    return replace(now, accepted=accepted, held=held)


def _shown(tool: ToolSpec) -> ToolSpec:
    """Return what is compared with the pin. Of `_meta`, where some servers put a time, that is only what we act on."""
    return tool | {"_meta": [is_for_models(tool), needs_person(tool)]}


def is_for_models(tool: Mapping[str, Any]) -> bool:
    """Return whether a model may see the tool. In MCP Apps, a server can keep one for its own page."""
    match tool:
        case {"_meta": {"ui": {"visibility": list(callers)}}}:
            return "model" in callers
    return True


def needs_person(tool: Mapping[str, Any]) -> bool:
    """Return whether the tool's server wants a person to approve each call that a model makes."""
    return tool.get("_meta", {}).get("anthropic/requiresUserInteraction") is True


def pins_folder(machine: Machine, plugin: str | None) -> Path:
    return json_files.tree_state(machine) / "tools" / (plugin or "_urls")


def _path(machine: Machine, plugin: str | None, address: str) -> Path:
    return pins_folder(machine, plugin) / f"{json_files.file_name(address)}.json"


def stored_list(machine: Machine, plugin: str | None, address: str) -> ToolList | None:
    return json_files.load(_path(machine, plugin, address), _parse)


def store_list(machine: Machine, plugin: str | None, now: ToolList, *, pin: bool) -> ToolList:
    """Store what a server has just listed. With `pin`, hold the tools that are new or changed."""
    with section(machine, "pins"):
        before = stored_list(machine, plugin, now.address)
        if pin and before:
            now = compared(before, now)
        if now != before:
            _write(_path(machine, plugin, now.address), now)
    if now.held and now.held != (before.held if before else None):
        reason = f"new or changed: {', '.join(now.held)}"
        record("pin", machine, plugin=plugin, server=now.address, decision="deny", source="pin", reason=reason)
    return now


def held_tools(machine: Machine) -> list[ToolList]:
    """Return the lists that have held tools."""
    return [tools for _, tools in _holding(machine)]


def accept_tools(target: str, machine: Machine | None = None) -> list[ToolList]:
    """Accept the held tools of a plugin, or of the server at an address. Return the lists as they were."""
    machine = machine or current()
    require_person(machine, "accept changed tools")
    with section(machine, "pins"):
        chosen = [
            (path, tools)
            for path, tools in _holding(machine)
            if target in (path.parent.name, tools.address, mask_text(tools.address))  # which is how it is shown
        ]
        for path, tools in chosen:
            _write(path, replace(tools, accepted={**tools.accepted, **tools.held}, held={}))
            record("pin", machine, server=tools.address, decision="allow", reason=f"accepted: {', '.join(tools.held)}")
    return [tools for _, tools in chosen]


def _holding(machine: Machine) -> Iterator[tuple[Path, ToolList]]:
    for path in sorted(pins_folder(machine, None).parent.glob("*/*.json")):
        if (tools := json_files.load(path, _parse)) and tools.held:
            yield path, tools


def _write(path: Path, tools: ToolList) -> None:
    json_files.write(path, {key: value for key, value in vars(tools).items() if value is not None})


def _parse(document: Document) -> ToolList | None:
    if not (address := expect(document, ("address",), str)):
        return None
    accepted, held = expect(document, ("accepted",), dict), expect(document, ("held",), dict)
    for part, tools in (("accepted", accepted), ("held", held)):
        for name in tools:
            expect(document, (part, name), dict)

    def listed(part: str) -> tuple[str, ...]:
        return tuple(name for name in expect_strings(document, (part,)) if name in accepted or name in held)

    others = listed("others") if "others" in document.data else None
    key, schemes = expect(document, ("key",), str), expect_strings(document, ("schemes",))
    return ToolList(address, listed("names"), accepted, held, key, others, schemes)
