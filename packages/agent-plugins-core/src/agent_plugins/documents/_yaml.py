"""YAML, built straight from the parser's events.

PyYAML's own loader lets through deep nesting, aliases that grow without bound once somebody walks the result, and
repeated keys. One pass over the events refuses all three and notes each key's line on the way. Scalars follow
YAML 1.2, as in editors and other clients: `no`, `on`, `12:30` and dates stay text.
"""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from .._errors import DocumentError, Location
from .._limits import MAX_ALIAS_EXPANSION, MAX_NESTING
from ._document import LOCATED_DEPTH, Document, repeated_key, too_deep
from ._files import read_text
from ._pasted import ODD_SPACE, pasting_fix

_WORDS: dict[str, Any] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = r"[-+]?(?:0|[1-9][0-9]{0,99}(?:_[0-9]{3}){0,30})|0x[0-9a-fA-F]{1,99}|0o[0-7]{1,99}"
_FLOAT = r"[-+]?(?:(?:[0-9]{1,99}\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?|[0-9]{1,99}[eE][-+]?[0-9]{1,2})"
_STANDARD_TAG = "tag:yaml.org,2002:"
_TAGS = {None, "!", *(_STANDARD_TAG + name for name in ("str", "int", "float", "bool", "null", "seq", "map"))}
# YAML takes such a line for text, and stumbles only over a later one, if at all.
_UNSEEN_KEY = rf"[ -]*[a-z_][\w-]*:{ODD_SPACE}"
_FLAT_FIELD = r'(?P<key>[a-z][a-z_-]{0,63}): (?:"(?P<quoted>[^"\\]*)"|(?!.*(?:: | #))(?P<plain>[A-Za-z].*[^ :]))'
_MAX_FLAT = 8192
_NODE_WEIGHT = 16  # what a value counts for, in characters, besides its text


class YAMLSyntaxError(DocumentError):
    """Text that is not YAML at all, as opposed to YAML that breaks one of our limits."""


def read_yaml(path: str | os.PathLike[str]) -> Document:
    """Read one YAML document, with string keys and only the tags of JSON's types. `data` is None when it is empty."""
    return parse_yaml(read_text(path), path)


def parse_yaml(text: str, path: str | os.PathLike[str], *, first_line: int = 1) -> Document:
    """Parse text as `read_yaml` does. It starts on `first_line` of `path`, which errors name."""
    path = Path(path)
    if flat := _flat_mapping(text, path, first_line):
        return flat
    import yaml

    try:
        builder = _Builder(getattr(yaml, "CSafeLoader", yaml.SafeLoader)(text), path, first_line)
        data = builder.document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, path, first_line) from None
    except (yaml.YAMLError, UnicodeEncodeError):
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = first_line + text.count("\n", 0, found.start()) if found else None
        message = f"invalid YAML: the character {found[0] if found else '?'!r} is not allowed"
        raise DocumentError(path, line, message, "Remove it, and save the file as UTF-8.") from None
    lines = builder.lines
    return Document(path, data, lambda: lines, builder.spellings)


def _flat_mapping(text: str, path: Path, first_line: int) -> Document | None:
    """Read a few lines of `key: text`, as most frontmatter is, in less time than importing PyYAML takes."""
    if len(text) > _MAX_FLAT:
        return None
    data, lines = dict[str, str](), dict[Location, int]({(): first_line})
    for number, line in enumerate(text.rstrip("\n").split("\n"), first_line):
        field = re.fullmatch(_FLAT_FIELD, line)
        if not field or not line.isprintable() or field["key"] in data or field["plain"] in _WORDS:
            return None
        data[field["key"]], lines[(field["key"],)] = field["plain"] or field["quoted"], number
    return Document(path, data, lambda: lines)


def _syntax_error(error: Any, text: str, path: Path, first_line: int) -> YAMLSyntaxError:
    lines = text.split("\n")
    mark = error.problem_mark
    if error.context_mark and ("quoted scalar" in error.context or "flow" in error.context or "key" in error.context):
        mark = error.context_mark  # where the quote, bracket or key was opened says more than where the parser gave up
    row = min(mark.line, len(lines) - 1)
    for earlier in range(max(row - 1, 0), row + 1):
        if re.match(_UNSEEN_KEY, lines[earlier], re.IGNORECASE):
            return _unseen_key(path, first_line + earlier, lines[earlier])
    if "\t" in lines[row][: len(lines[row]) - len(lines[row].lstrip())]:
        fix = "Indent with spaces, not tabs."
    elif pasted := pasting_fix(lines[row]):
        fix = pasted
    elif "mapping values" in error.problem:
        fix = "Put quotes around a value that holds ': ', or correct the indentation."
    else:
        fix = "Check the indentation, quotes and brackets there."
    cause = f"{error.problem} {error.context}" if error.context else error.problem
    return YAMLSyntaxError(path, first_line + row, f"invalid YAML: {cause} (column {mark.column + 1})", fix)


def _unseen_key(path: Path, line: int, text: str) -> YAMLSyntaxError:
    return YAMLSyntaxError(path, line, "invalid YAML: a key's colon needs a plain space after it", pasting_fix(text))


class _Anchored(NamedTuple):
    value: Any
    weight: int
    height: int


class _Builder:
    def __init__(self, parser: Any, path: Path, first_line: int) -> None:
        self.lines: dict[Location, int] = {}
        self.spellings: dict[Location, str] = {}
        self._next = parser.get_event
        self._path = path
        self._first_line = first_line
        self._anchors: dict[str, _Anchored] = {}
        self._weight = 0  # of everything read so far, with aliases expanded
        self._aliased = 0  # the part of it that came through aliases
        self._deepest = 0

    def document(self) -> Any:
        data = None
        self._next()
        while _kind(self._next()) == "DocumentStartEvent":
            event = self._next()
            if not (_kind(event) == "ScalarEvent" and event.value == ""):  # a stray `---` makes an empty document
                if self.lines:
                    raise self._error(event, "a second YAML document starts here", "Keep one document per file.")
                self.lines[()] = self._line(event)
                data = self._value(event, ())
            self._next()
        return data

    def _value(self, event: Any, location: Location) -> Any:
        kind = _kind(event)
        if kind == "AliasEvent":
            return self._alias(event, len(location))
        if event.tag not in _TAGS:
            tag = event.tag.replace(_STANDARD_TAG, "!!")
            raise YAMLSyntaxError(self._path, self._line(event), f"unknown YAML tag {tag}", "Put the value in quotes.")
        weight_before, deepest_before = self._weight, self._deepest
        self._weight += _NODE_WEIGHT
        self._deepest = len(location)
        if kind == "ScalarEvent":
            value = self._scalar(event, location)
        elif len(location) >= MAX_NESTING:
            raise too_deep(self._path, self._line(event))
        else:
            value = self._sequence(location) if kind == "SequenceStartEvent" else self._mapping(location)
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(value, self._weight - weight_before, self._deepest - len(location))
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _scalar(self, event: Any, location: Location) -> Any:
        text = event.value
        self._weight += len(text)
        is_text = event.tag in ("!", _STANDARD_TAG + "str") if event.tag else bool(event.style)
        if not (is_text or text.isascii()) and re.match(_UNSEEN_KEY, text) and self._starts_line(event, location):
            raise _unseen_key(self._path, self._line(event), text)
        value = text if is_text else _plain(text)
        if isinstance(value, int | float) and len(location) <= LOCATED_DEPTH:
            self.spellings[location] = text
        return value

    def _starts_line(self, event: Any, location: Location) -> bool:
        """Whether a value is not on its key's line, where it may well be prose."""
        return not location or isinstance(location[-1], int) or self.lines.get(location) != self._line(event)

    def _alias(self, event: Any, depth: int) -> Any:
        anchored = self._anchors.get(event.anchor)
        if anchored is None:
            message = f"the alias *{event.anchor} names no finished anchor"
            fix = "Define it first, or put quotes around text that starts with '*'."
            raise YAMLSyntaxError(self._path, self._line(event), message, fix)
        self._weight += anchored.weight
        self._aliased += anchored.weight
        self._deepest = max(self._deepest, depth + anchored.height)
        if self._aliased > MAX_ALIAS_EXPANSION:
            message = f"YAML aliases expand past the limit of {MAX_ALIAS_EXPANSION:,} characters"
            raise self._error(event, message, "Use fewer aliases inside aliases.")
        if self._deepest > MAX_NESTING:
            raise too_deep(self._path, self._line(event))
        return anchored.value

    def _sequence(self, location: Location) -> list[Any]:
        items: list[Any] = []
        while _kind(event := self._next()) != "SequenceEndEvent":
            place = (*location, len(items))
            self._locate(place, self._line(event))
            items.append(self._value(event, place))
        return items

    def _mapping(self, location: Location) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        key_lines: dict[str, int] = {}
        while _kind(event := self._next()) != "MappingEndEvent":
            line = self._line(event)
            if _kind(event) != "ScalarEvent":
                fix = "Put quotes around text that starts with '{' or '['."
                raise YAMLSyntaxError(self._path, line, "a key must be plain text", fix)
            key = event.value
            self._weight += len(key)
            place = (*location, key)
            first_line = key_lines.setdefault(key, line)
            self._locate(place, line)
            value = self._value(self._next(), place)
            if key == "<<" and not event.style:
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise self._error(event, "'<<' merges mappings only", "Give it the alias of a mapping.")
                    merged.update((name, item) for name, item in source.items() if name not in merged)
            elif key in own and own[key] != value:
                raise repeated_key(self._path, key, first_line, line)
            else:
                own[key] = value
        return merged | own if merged else own

    def _locate(self, location: Location, line: int) -> None:
        if len(location) <= LOCATED_DEPTH:
            self.lines.setdefault(location, line)

    def _line(self, event: Any) -> int:
        return self._first_line + int(event.start_mark.line)

    def _error(self, event: Any, message: str, fix: str) -> DocumentError:
        return DocumentError(self._path, self._line(event), message, fix)


def _kind(event: object) -> str:
    return type(event).__name__


def _plain(text: str) -> Any:
    """Type an unquoted scalar. `007` stays text: parsers disagree on it, and its author rarely meant seven."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in "+-.0123456789":
        if re.fullmatch(_INTEGER, text):
            return int(text, 0)
        if re.fullmatch(_FLOAT, text):
            return float(text)
    return text
