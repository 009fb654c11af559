"""Our entry in another program's settings file, JSON or TOML. All else in the file stays as it is."""

import codecs
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from agent_plugins.documents import DocumentError, parse_toml, read_text, write_atomic
from splox.machine import InputError

from . import jsonc as _jsonc

MAX_BYTES = 64 * 2**20

Change = tuple[tuple[_jsonc.Key, ...], Any]
"""A place and its new value. None removes it."""


class Settings:
    """A JSON, JSONC or TOML file, read once. A missing one is empty. One with a fault raises, with its line."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_toml = path.suffix == ".toml"
        text, self._bom = "", b""
        if path.exists():
            text = read_text(path, limit=MAX_BYTES, keep_newlines=True)
            self._bom = codecs.BOM_UTF8 if path.read_bytes().startswith(codecs.BOM_UTF8) else b""
        self._newline = "\r\n" if text.count("\r\n") == text.count("\n") > 0 else "\n"
        self._text = text.replace(self._newline, "\n")
        if not self._is_toml and _jsonc.is_empty(self._text):
            self._text = f"{self._text.rstrip()}\n{{}}\n".lstrip()
        self._data = self._parse(self._text)

    def table(self, *keys: str) -> dict[str, Any] | None:
        """The object at `keys`, if there is one."""
        value = self._data
        for depth in range(len(keys) + 1):
            if not isinstance(value, dict):
                place = ".".join(keys[:depth]) or "the file's content"
                raise InputError(f"{self.path}: {place} must be {'a table' if self._is_toml else 'an object'}.")
            if depth < len(keys) and (value := value.get(keys[depth])) is None:
                return None
        return dict(value)

    def merging(self, wanted: Mapping[str, Any], *keys: str) -> Iterator[Change]:
        """The fewest changes after which the object at `keys` has all of `wanted`."""
        present = self.table(*keys) or {}
        for key, value in wanted.items():
            if isinstance(value, dict) and self.table(*keys, key) is not None:
                yield from self.merging(value, *keys, key)
            elif present.get(key) != value:
                yield (*keys, key), value

    def after(self, changes: Sequence[Change]) -> bytes:
        """The file's new content, checked to mean just what it did, but for the changes. Their parents must exist."""
        text, expected = self._text, deepcopy(self._data)
        for change in changes:
            _apply(expected, deepcopy(change))
            text = self._edited(text, change, expected)
        return self._bom + text.replace("\n", self._newline).encode()

    def save(self, changes: Sequence[Change]) -> None:
        """Write `after(changes)` in one step."""
        write_settings(self.path, self.after(changes))

    def _edited(self, text: str, change: Change, expected: Any) -> str:
        for edit in (_edit_toml_section, _edit_toml) if self._is_toml else (_edit_json,):
            with suppress(DocumentError, TOMLKitError, ValueError, KeyError):
                if _filled(self._parse(edited := edit(text, change))) == _filled(expected):
                    return edited
        raise InputError(f"{self.path} is laid out in a way that Splox cannot edit safely, so it was left as it is.")

    def _parse(self, text: str) -> Any:
        return parse_toml(text, self.path, parse_float=_float) if self._is_toml else _jsonc.parse(text, self.path).data


def write_settings(path: Path, content: bytes) -> None:
    """A new file is private, since its client may add tokens. A link is followed, since dotfiles often are links."""
    write_atomic(os.path.realpath(path), content, mode=None if path.exists() else 0o600)


def _float(text: str) -> float:
    return math.nan if "nan" in text else float(text)  # in a list or a dict, only the same nan is equal


def _apply(root: Any, change: Change) -> None:
    (*parents, key), value = change
    for parent in parents:
        root = root[parent]
    if value is None:
        del root[key]
    elif key == len(root):
        root.append(value)
    else:
        root[key] = value


def _edit_json(text: str, change: Change) -> str:
    keys, value = change
    return _jsonc.drop(text, keys) if value is None else _jsonc.put(text, keys, value)


def _edit_toml_section(text: str, change: Change) -> str:
    """Add or remove a whole table. tomlkit would part the next table from the comments above it, or drop those."""
    keys, value = change
    if value is None:
        name = r"\.".join(rf"\"?{re.escape(str(key))}\"?" for key in keys)
        header = rf"^\n?\[{name}(?:\.[^\]\n]+)?\].*\n"
        return re.sub(header + r"(?:(?:[ \t]*(?:#.*)?\n)*+[ \t]*[^\s#\[].*\n?)*", "", text, flags=re.MULTILINE)
    for key in reversed(keys):
        value = {str(key): value}
    gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
    return text + gap + tomlkit.dumps(value)


def _edit_toml(text: str, change: Change) -> str:
    document = tomlkit.parse(text)
    _apply(document, change)
    return document.as_string()


def _filled(data: Mapping[str, Any]) -> dict[str, Any]:
    """In TOML, a table that was only named by its last member goes away with that."""
    return {key: value for key, value in data.items() if value != {}}
