"""Read the `${...}` references in a server's entry: the standard's two placeholders, and variables."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..._errors import AgentPluginError
from .._find.dialects import Declaration

WORKSPACE = "WORKSPACE"  # Splox's name for the caller's folder. It is written like a secret, but is not one.

_OWN = {
    r"\$\{(?:[A-Z]+_)?PLUGIN_(ROOT|DATA)(?::-[^${}]*)?\}": r"${PLUGIN_\1}",
    r"\$(?:CLAUDE|CURSOR|CODEX)_PLUGIN_(ROOT|DATA)\b": r"${PLUGIN_\1}",
    r"\$\{extensionPath\}": "${PLUGIN_ROOT}",
    r"\$\{(?:/|pathSeparator)\}": "/",
}
_REFERENCE = re.compile(
    r"\$\{(?!PLUGIN_(?:ROOT|DATA)\})(?:env:|input:|user_config\.)?(?P<name>[A-Za-z_][\w.-]{0,200})"
    r"(?::-(?P<default>(?:[^${}]|\$\{\w+\}|\$\w){0,2000}))?\}"
    r"|\$\{\{ *(?:secrets|vars?|env)\.(?P<context>[A-Za-z_]\w*) *\}\}"
    r"|(?<![\w$])\$(?!PLUGIN_(?:ROOT|DATA)\b)(?P<bare>[A-Z_][A-Z0-9_]{2,})\b",
    re.ASCII,
)
PROJECT_NAMES = r"(?:CLAUDE|CURSOR|CODEX|GEMINI)_PROJECT_DIR|workspace(?:Folder|Path|Root)"
_OF_THE_CALLER = re.compile(rf"{PROJECT_NAMES}|PWD|{WORKSPACE}")
# These describe the user's session. Nobody would store one as a secret.
_AMBIENT = re.compile(r"HOME|PATH|USER|USERPROFILE|APPDATA|TMPDIR|SHELL|XDG_\w+|userHome|workspaceFolder\w+")


def standard_placeholders(text: str) -> str:
    for pattern, replacement in _OWN.items():
        text = re.sub(pattern, replacement, text)
    return text


def declared_defaults(declarations: list[Declaration]) -> dict[str, str]:
    """Collect the defaults of Claude Code's `userConfig` and Cursor's `variables`."""
    defaults: dict[str, str] = {}
    for declaration in declarations:
        variables = declaration.data.get("variables")
        for table in (declaration.data.get("userConfig"), isinstance(variables, dict) and variables.get("properties")):
            for name, option in table.items() if isinstance(table, dict) else ():
                if isinstance(option, dict) and isinstance(option.get("default"), str | int | float):
                    defaults.setdefault(name, as_text(option["default"]))
    return defaults


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@dataclass(frozen=True)
class Value:
    """One string of a server's entry."""

    text: str  # with the standard's placeholders, and each reference that has a default replaced by it
    names: tuple[str, ...]  # of all its references
    unresolved: tuple[str, ...]  # of those that are still in `text`
    as_secret: str | None  # in the form of `secrets`, if it can go there


def read_value(written: str, defaults: Mapping[str, str]) -> Value:
    written = _REFERENCE.sub(
        lambda found: f"${{{WORKSPACE}}}" if _OF_THE_CALLER.fullmatch(_name(found)) else found[0],
        standard_placeholders(written),
    )

    def default_of(found: re.Match[str]) -> str | None:
        return defaults.get(_name(found)) if found["default"] is None else found["default"]

    def with_default(found: re.Match[str]) -> str:
        return found[0] if (default := default_of(found)) is None else default

    def as_secret(found: re.Match[str]) -> str:
        name, default = re.sub(r"[.-]", "_", _name(found)), default_of(found)
        return f"${{{name}}}" if default is None else f"${{{name}:-{default}}}"

    text, secret = _REFERENCE.sub(with_default, written), _REFERENCE.sub(as_secret, written)
    names = tuple(map(_name, _REFERENCE.finditer(written)))
    is_plain = "${" not in re.sub(r"\$\{\w+(?::-[^${}]*)?\}", "", secret, flags=re.ASCII)
    can_be_secret = names and is_plain and not any(map(_AMBIENT.fullmatch, names))
    return Value(text, names, tuple(map(_name, _REFERENCE.finditer(text))), secret if can_be_secret else None)


def users_variables(text: str) -> list[str]:
    """List the variables in `text` whose values the user chooses."""
    names = dict.fromkeys(map(_name, _REFERENCE.finditer(text)))
    return [name for name in names if name not in (WORKSPACE, "PWD") and not _AMBIENT.fullmatch(name)]


class UserValues:
    """The values that the user set for variables. `unused` names those that nothing has asked for yet."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = values
        self.unused = set(values)

    def fill(self, data: Any) -> Any:
        """Write the values into a text, or into each text in JSON data."""
        if isinstance(data, dict):
            return {key: self.fill(item) for key, item in data.items()}
        if isinstance(data, list):
            return list(map(self.fill, data))
        return _REFERENCE.sub(self._value, data) if isinstance(data, str) else data

    def take(self, name: str) -> bool:
        """Return whether `name` has a value, which then counts as used."""
        self.unused.discard(name)
        return name in self._values

    def _value(self, reference: re.Match[str]) -> str:
        self.unused.discard(_name(reference))
        return self._values.get(_name(reference), reference[0])


def _name(reference: re.Match[str]) -> str:
    return reference["name"] or reference["context"] or reference["bare"]


def parse_variables(pairs: Sequence[str]) -> dict[str, str]:
    """Read the values of `--set NAME=VALUE`. Raises `AgentPluginError`."""
    if not all(pair.find("=") > 0 for pair in pairs):
        raise AgentPluginError("--set takes NAME=VALUE, as in --set CRM_URL=https://crm.example.com")
    return dict(pair.split("=", 1) for pair in pairs)
