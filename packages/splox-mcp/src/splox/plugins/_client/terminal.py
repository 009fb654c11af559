"""Put a server's questions to the person at the terminal."""

import json
import math
import sys
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from agent_plugins.documents import printable
from splox.guard._base.clock import clocks_stopped
from splox.guard._policy.prompt import asks_at_terminal, line_typed, terminal_held
from splox.machine import Machine

from .caller import Caller

_YES_OR_NO = {"y": True, "yes": True, "n": False, "no": False}


def terminal_caller(machine: Machine, *, verbose: bool = False) -> Caller | None:
    """Return a `Caller` that asks at the terminal, or None if nobody is there. `verbose` shows progress and logs."""
    if not asks_at_terminal(machine):
        return None
    progress, log = (_show_progress, _show_log) if verbose else (None, None)
    return Caller(on_question=_ask, on_progress=progress, on_log=log, identity="the terminal")


def _show_progress(step: dict[str, Any]) -> None:
    total = f" of {step['total']:g}" if "total" in step else ""
    _say(f"[{step['progress']:g}{total}] {step.get('message', '')}".rstrip())


def _show_log(entry: dict[str, Any]) -> None:
    data = entry.get("data")
    _say(f"{entry['level']}: {data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)}")


async def _ask(question: dict[str, Any]) -> dict[str, Any]:
    with clocks_stopped():
        async with terminal_held():
            _say("")
            _say(question["message"])
            try:
                offer = f"Will you open {question['url']} ?" if "url" in question else "Answer it?"
                if not _YES_OR_NO.get((await _typed(f"{offer} [y/n]")).lower()):
                    return {"action": "decline"}
                if "url" in question:
                    return {"action": "accept"}
                return {"action": "accept", "content": await _filled(question["requestedSchema"])}
            except EOFError:
                return {"action": "cancel"}


async def _filled(form: dict[str, Any]) -> dict[str, Any]:
    content = {}
    for name, declared in form.get("properties", {}).items():
        field = _without_null(declared)
        hint = "; ".join(filter(None, _hints(field)))
        while name not in content:
            if text := await _typed(f"{field.get('title', name)}{hint and f' ({hint})'}"):
                try:
                    content[name] = _value(text, field)
                except (KeyError, ValueError):
                    _say("That does not fit.")
            elif "default" in field:
                content[name] = field["default"]
            elif name not in (form.get("required") or ()):
                break
    return content


def _without_null(field: dict[str, Any]) -> dict[str, Any]:
    """MCP has no null in forms, but that is how servers' libraries write a field that may be left out."""
    match field:
        case {"anyOf": [dict(one), {"type": "null"}] | [{"type": "null"}, dict(one)]}:
            field = field | {"anyOf": None} | one
        case {"type": [kind, "null"] | ["null", kind]}:
            field = field | {"type": kind}
    return {key: value for key, value in field.items() if value is not None}


def _hints(field: dict[str, Any]) -> Iterator[str]:
    choices = _choices(field.get("items", field)).items()
    yield field.get("description", "")
    yield "/".join(f"{text} = {one['title']}" if one.get("title") else text for text, one in choices)
    yield {"boolean": "y/n", "array": "several, with commas"}.get(str(field.get("type")), "")
    if "default" in field:
        yield f"default {field['default']}"


def _choices(field: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each one's `const` and any `title`, by what the person types for it."""
    plain = zip_longest(field.get("enum", ()), field.get("enumNames", ()))
    forms = [{"const": value, "title": title} for value, title in plain] or field.get("oneOf") or field.get("anyOf")
    return {str(one["const"]): one for one in forms or () if one.get("const") is not None}


def _value(text: str, field: dict[str, Any]) -> object:
    if choices := _choices(field):
        return choices[text]["const"]
    match field.get("type"):
        case "array":
            return [_value(item.strip(), field.get("items", {})) for item in text.split(",")]
        case "boolean" if text.lower() in _YES_OR_NO:
            return _YES_OR_NO[text.lower()]
        case "integer" | "number":
            number = int(text) if field["type"] == "integer" else float(text)
            if math.isfinite(number) and field.get("minimum", number) <= number <= field.get("maximum", number):
                return number
        case "string" | None:
            return text
    raise ValueError(text)


async def _typed(label: str) -> str:
    _say(f"{label}: ", end="")
    await line_typed()
    if not (line := sys.stdin.readline()):
        raise EOFError
    return line.strip()


def _say(text: str, end: str = "\n") -> None:
    print(printable(text), end=end, file=sys.stderr, flush=True)
