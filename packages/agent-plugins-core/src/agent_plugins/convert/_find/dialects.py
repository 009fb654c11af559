"""Each client's dialect: where it keeps its manifests and marketplaces."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..._plan.plan import STAGED
from ...documents import DocumentError, read_json
from .._files.names import slug
from .._files.tree import follow


@dataclass(frozen=True)
class Dialect:
    name: str
    namespace: str  # keeps, in `extensions`, what only this client understands


NATIVE = Dialect("agent-plugins", "local.unknown")
DRAFT = Dialect("agent-plugins-1.1", "org.agent-plugins")
BARE = Dialect("bare", "local.unknown")
CLAUDE = Dialect("claude", "com.anthropic.claude-code")
CODEX = Dialect("codex", "com.openai.codex")
CURSOR = Dialect("cursor", "com.cursor")
COPILOT = Dialect("copilot", "com.github.copilot")
GEMINI = Dialect("gemini", "com.google.gemini-cli")

DRAFT_SCHEMAS = "https://agent-plugins.org/schemas/1.1.0/"

# In order of precedence, for a plugin that has several.
_MANIFESTS = {
    ".claude-plugin/plugin.json": CLAUDE,
    ".codex-plugin/plugin.json": CODEX,
    ".cursor-plugin/plugin.json": CURSOR,
    "plugin.json": COPILOT,
    ".github/plugin/plugin.json": COPILOT,
    ".plugin/plugin.json": COPILOT,
    "gemini-extension.json": GEMINI,
}
MARKETPLACES = {
    ".claude-plugin/marketplace.json": CLAUDE,
    ".agents/plugins/marketplace.json": CODEX,
    ".codex-plugin/marketplace.json": CODEX,
    ".cursor-plugin/marketplace.json": CURSOR,
    ".github/plugin/marketplace.json": COPILOT,
    ".plugin/marketplace.json": COPILOT,
}
COMPONENT_KEYS = ("skills", "commands", "agents", "hooks", "mcpServers")
_OTHER_CLIENT = re.compile(r"\.([\w-]+)-plugin")


@dataclass(frozen=True)
class Declaration:
    """A manifest, or a marketplace entry, which takes the same fields."""

    path: str
    dialect: Dialect
    data: dict[str, Any]
    is_entry: bool = False


def manifest_paths(root: Path, names: frozenset[str]) -> Iterator[tuple[str, Dialect]]:
    """Yield the manifests of the folder `root`, which holds `names`. Any `.<client>-plugin/plugin.json` is one."""
    places = dict(_MANIFESTS)
    for name in sorted(names):
        if (client := _OTHER_CLIENT.fullmatch(name)) and not is_staged(root / name):
            places.setdefault(f"{name}/plugin.json", Dialect(client[1], f"local.{slug(client[1]) or 'unknown'}"))
    return present(root, names, places)


def is_manifest_folder(path: Path) -> bool:
    """Whether the `plugin.json` in `path` describes a folder above it."""
    is_a_clients = bool(_OTHER_CLIENT.fullmatch(path.name)) and not is_staged(path)
    return is_a_clients or path.name == ".plugin" or path.match(".github/plugin")


def is_staged(path: Path) -> bool:
    """Whether this is the whole plugin that our build put into an sdist."""
    return path.name == STAGED and not path.is_symlink() and path.is_dir() and path.with_name("PKG-INFO").is_file()


def present(root: Path, names: frozenset[str], places: dict[str, Dialect]) -> Iterator[tuple[str, Dialect]]:
    for place, dialect in places.items():
        if place.partition("/")[0] in names and ((root / place).is_symlink() or (root / place).is_file()):
            yield place, dialect


def read_object(path: Path, boundary: Path) -> dict[str, Any]:
    """Read the JSON object in a file, which must not be a link out of `boundary`."""
    target = follow(path, boundary)
    if isinstance(target, str):
        raise DocumentError(path, None, f"this is a symlink that {target}", "Put the file itself there.")
    document = read_json(path)
    if not isinstance(document.data, dict):
        raise document.error((), "the file does not hold a JSON object", "Write its fields between { and }.")
    return document.data


def as_list(value: Any) -> list[Any]:
    """Make a list of a field that takes one value or a list of them."""
    return value if isinstance(value, list) else [] if value is None else [value]
