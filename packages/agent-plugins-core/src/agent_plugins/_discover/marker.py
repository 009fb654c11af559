"""Write and parse `agent_plugins.json`, the marker in a distribution's metadata that locates its plugin."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from .._errors import AgentPluginError, DocumentError
from .._limits import MAX_DOCUMENT_BYTES, MAX_FILES
from .._paths import is_portable
from ..documents import parse_json

if TYPE_CHECKING:
    from .._plan.plan import BuildPlan

MARKER_FILE = "agent_plugins.json"  # in `.dist-info`
MARKER_VERSION = 1


class Marker(NamedTuple):
    root: str
    files: list[str]
    project: str | None  # of an editable install, whose files are those that the project selects today


def marker_text(plan: BuildPlan, root: str | None) -> str:
    """Return the marker for a plugin that is installed at `root`, or with None for an editable install."""
    marker = {"root": root or str(plan.root), "files": [str(file.target) for file in plan.files]}
    if root is None:
        marker["project"] = str(plan.project)  # discovery plans it anew; `files` is for readers that lack this key
    text = json.dumps(marker, ensure_ascii=False, separators=(",", ":")) + "\n"
    if len(text.encode()) > MAX_DOCUMENT_BYTES:  # it would install, and then not be read
        raise AgentPluginError(f"{plan.root}: the list of files is over {MAX_DOCUMENT_BYTES:,} bytes. Exclude some.")
    return text


def parse_marker(text: str, path: Path) -> Marker:
    def invalid(cause: str) -> DocumentError:
        return DocumentError(path, None, f"invalid marker: {cause}", "Rebuild and reinstall the distribution.")

    data = parse_json(text.removeprefix("\ufeff"), path).data
    if not isinstance(data, dict):
        raise invalid("it is not a JSON object")
    version, root, files, project = (data.get(key) for key in ("version", "root", "files", "project"))
    if isinstance(version, int) and version > MARKER_VERSION:
        message = f"the marker has format version {version}, and this release reads up to {MARKER_VERSION}"
        raise DocumentError(path, None, message, "Upgrade agent-plugins-core.")
    if not isinstance(root, str) or not root:
        raise invalid("'root' must be a path")
    if files is None:
        raise DocumentError(path, None, "the marker is outdated: it lists no files", "Reinstall the distribution.")
    if not isinstance(files, list) or len(files) > MAX_FILES:
        raise invalid(f"'files' must be a list of at most {MAX_FILES:,} paths")
    for name in files:
        if not isinstance(name, str) or not is_portable(name):
            raise invalid(f"{name!r} is not a relative path inside the plugin")
    if "plugin.json" not in files:
        raise invalid("'files' lacks plugin.json")
    return Marker(root, files, project if isinstance(project, str) else None)
