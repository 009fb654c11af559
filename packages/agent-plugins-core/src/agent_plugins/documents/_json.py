"""Read JSON with the standard library. Line numbers are worked out only when one is asked for."""

import json
import math
import os
import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from .._errors import DocumentError, Location
from .._limits import MAX_NESTING
from ._document import LOCATED_DEPTH, Document, repeated_key, too_deep
from ._files import read_text

OnDuplicate = Callable[[Location, DocumentError], None]

_TOKEN = r'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}\n]|[^\s,:\[\]{}"]+'


class JSONSyntaxError(DocumentError):
    """Malformed JSON. The message names the line and the column."""


def read_json(path: str | os.PathLike[str], *, on_duplicate: OnDuplicate | None = None) -> Document:
    """Read a JSON file. A key with two different values is refused, or else reported to `on_duplicate`."""
    return parse_json(read_text(path), path, on_duplicate=on_duplicate)


def parse_json(text: str, path: str | os.PathLike[str], *, on_duplicate: OnDuplicate | None = None) -> Document:
    """Parse text as `read_json` does. `path` names it in errors."""
    path = Path(path)
    ambiguous: set[str] = set()
    not_numbers: list[str] = []

    def build(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        built = dict(pairs)
        if len(built) < len(pairs):
            ambiguous.update(key for key, value in pairs if built[key] != value)
        return built

    def number(token: str) -> float:
        if not math.isfinite(value := float(token)):
            not_numbers.append(token)  # refused below, since lines can be counted only in a text that parses
        return value

    try:
        data = json.loads(text, object_pairs_hook=build, parse_constant=number, parse_float=number)
    except json.JSONDecodeError as error:
        raise _syntax_error(path, error) from None
    except RecursionError:
        raise too_deep(path, None) from None
    except ValueError:
        raise DocumentError(path, None, "a number has too many digits", "Write it as a string.") from None
    if _is_too_deep(data):
        raise too_deep(path, next(line for location, line, _ in _values(text) if len(location) >= MAX_NESTING))
    if not_numbers:
        line, token = next((line, token) for _, line, token in _values(text) if token == not_numbers[0])
        cause = "is too large a number" if token[-1].isdigit() else "is not a JSON value"
        raise DocumentError(path, line, f"invalid JSON: {token} {cause}", "Use a number or a string.")
    if ambiguous:
        for location, duplicate in _duplicates(text, path, ambiguous):
            if on_duplicate is None:
                raise duplicate
            on_duplicate(location, duplicate)
    return Document(path, data, cache(lambda: {at: line for at, line, _ in _values(text) if len(at) <= LOCATED_DEPTH}))


def _syntax_error(path: Path, error: json.JSONDecodeError) -> DocumentError:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not error.doc.strip():
        return DocumentError(path, 1, "invalid JSON: the file is empty", "Write a JSON object in it.")
    if rest.startswith(("//", "/*", "#")):
        fix = "Remove the comment: JSON has none."
    elif rest.startswith("```"):
        fix = "Remove the Markdown code fence."
    elif not rest[:1].isascii():
        fix = f"Replace {rest[0]!r} (U+{ord(rest[0]):04X}) with a plain quote or space."
    elif re.match(r",\s*[}\]]", "," + rest if before.endswith(",") else rest):  # from 3.13 the position is the comma's
        fix = "Remove the comma after the last item."
    else:
        fix = "Check the commas, brackets and double quotes there."
    message = f"invalid JSON: {error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
    return JSONSyntaxError(path, error.lineno, message, fix)


def _is_too_deep(data: Any) -> bool:
    level = [data]
    for _ in range(MAX_NESTING + 1):
        containers = [value for value in level if isinstance(value, dict | list)]
        if not containers:
            return False
        level = [child for value in containers for child in (value.values() if isinstance(value, dict) else value)]
    return True


def _duplicates(text: str, path: Path, keys: set[str]) -> Iterator[tuple[Location, DocumentError]]:
    first_lines: dict[Location, int] = {}
    for location, line, _ in _values(text):
        if location and location[-1] in keys:
            if location in first_lines:
                yield location, repeated_key(path, location[-1], first_lines[location], line)
            first_lines.setdefault(location, line)


def _values(text: str) -> Iterator[tuple[Location, int, str]]:
    """Yield the location, line (of its key, if it has one) and first token of each value in valid JSON."""
    steps: list[str | int | None] = []  # per open container: the index or key being read, None between members
    line = key_line = 1
    for match in re.finditer(_TOKEN, text):
        token = match[0]
        if token == "\n":
            line += 1
            continue
        if token in ("]", "}"):
            steps.pop()
        elif steps and steps[-1] is None:
            steps[-1], key_line = json.loads(token), line
            continue
        else:
            keyed = bool(steps) and isinstance(steps[-1], str)
            yield tuple(step for step in steps if step is not None), key_line if keyed else line, token
            if token in ("[", "{"):
                steps.append(0 if token == "[" else None)
                continue
        if steps:
            steps[-1] = steps[-1] + 1 if isinstance(steps[-1], int) else None
