"""Find the plugins that came with installed distributions, without importing any of their code.

A distribution's first copy on `sys.path` counts, even if it has no plugin.
"""

from __future__ import annotations

import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from typing import TYPE_CHECKING

from .._errors import AgentPluginError, DocumentError, Finding
from .._paths import StrPath, is_reparse_point, resolve_file, resolve_folder
from .._read.plugin import Plugin
from .._text import canonical, did_you_mean
from .marker import MARKER_FILE, parse_marker

if TYPE_CHECKING:
    from importlib.metadata import Distribution

OnFinding = Callable[[Finding], None]


@dataclass(frozen=True)
class Discovery:
    """The result of `discover()`: the usable plugins by distribution name, and the problems that were found."""

    plugins: dict[str, Plugin]
    findings: tuple[Finding, ...]


def locate(distribution_name: str) -> Plugin:
    """Return the plugin of a distribution, named as for pip. Raises AgentPluginError if it has no usable one."""
    return open_plugin(find_distribution(distribution_name))


def installed() -> dict[str, Plugin]:
    """Return every installed plugin by distribution name. Raises AgentPluginError if one is broken."""
    return _by_name((name_of(distribution), open_plugin(distribution)) for distribution in _with_marker(None))


def discover(*, path: Sequence[StrPath] | None = None) -> Discovery:
    """Find every installed plugin, and report missing files and broken distributions instead of raising.

    Args:
        path: Folders to search in place of `sys.path`, to look at another environment.
    """
    found: list[tuple[str, Plugin]] = []
    findings: list[Finding] = []
    for distribution in _with_marker(path):
        try:
            found.append((name_of(distribution), open_plugin(distribution, findings.append)))
        except DocumentError as error:
            findings.append(error.finding)
    return Discovery(_by_name(found), tuple(findings))


def find_distribution(name: str, path: Sequence[StrPath] | None = None) -> Distribution:
    if not name.strip():
        raise AgentPluginError("the name of a Python distribution cannot be empty")
    for distribution in _distributions(path, name):
        return distribution
    hint = did_you_mean(name, map(name_of, _with_marker(path)))
    raise AgentPluginError(f"Python distribution {name!r} is not installed. {hint}".rstrip())


def open_plugin(distribution: Distribution, report: OnFinding | None = None) -> Plugin:
    """Open a distribution's plugin. With `report`, missing files other than the manifest are only reported."""
    try:
        return _open(distribution, report)
    except DocumentError as error:
        message = f"the plugin of Python distribution {name_of(distribution)!r} is unusable: {error.message}"
        raise DocumentError(error.path, error.line, message, error.fix) from error


def name_of(distribution: Distribution) -> str:
    """Read a distribution's name. Parsing all its metadata, README included, costs more than the rest."""
    try:
        name = re.search(r"^Name: *(\S+)", distribution.read_text("METADATA") or "", re.MULTILINE | re.IGNORECASE)
    except (OSError, ValueError):
        name = None
    return name[1] if name else _key(distribution)


def _key(distribution: Distribution) -> str:
    """Return the key by which importlib.metadata tells distributions apart: the metadata folder's name."""
    folder = getattr(distribution, "_path", None)
    stem = folder.name.rpartition(".")[0].partition("-")[0] if folder else ""
    return canonical(stem or distribution.name or "")


def _distributions(path: Sequence[StrPath] | None, name: str | None = None) -> Iterable[Distribution]:
    from importlib.metadata import distributions

    if path is None:
        return distributions(name=name)
    return distributions(name=name, path=[os.fspath(entry) for entry in path])


def _may_have_markers(path: Sequence[StrPath] | None) -> bool:
    """Most environments have none, which shows in less time than importing `importlib.metadata` takes."""
    if any(hasattr(finder, "find_distributions") for finder in sys.meta_path if finder is not PathFinder):
        return True
    folders = filter(os.path.exists, (entry or "." for entry in (sys.path if path is None else path)))
    try:
        infos = [each.path for folder in folders for each in os.scandir(folder) if each.name.lower().endswith("-info")]
    except OSError:  # as for a zip file
        return True
    return any(os.path.lexists(f"{info}/{MARKER_FILE}") for info in infos)


def _with_marker(path: Sequence[StrPath] | None) -> Iterator[Distribution]:
    seen = set()
    for distribution in _distributions(path) if _may_have_markers(path) else ():
        if (key := _key(distribution)) not in seen:
            seen.add(key)
            try:
                is_marked = _marker_text(distribution) is not None
            except DocumentError:
                is_marked = True
            if is_marked:
                yield distribution


def _marker_path(distribution: Distribution) -> Path:
    return Path(str(getattr(distribution, "_path", "")), MARKER_FILE)


def _marker_text(distribution: Distribution) -> str | None:
    try:
        return distribution.read_text(MARKER_FILE)
    except (OSError, ValueError) as error:
        raise DocumentError(_marker_path(distribution), None, f"cannot read the marker: {error}") from error


def _open(distribution: Distribution, report: OnFinding | None) -> Plugin:
    text = _marker_text(distribution)
    if text is None:
        raise AgentPluginError(f"Python distribution {name_of(distribution)!r} has no Agent Plugin (no {MARKER_FILE})")
    marker = parse_marker(text, _marker_path(distribution))
    if marker.project is not None:
        try:
            return Plugin.from_project(marker.project)
        except AgentPluginError as error:
            message = "this editable project has no build plan"
            if report is None:
                raise DocumentError(Path(marker.project), None, message, str(error)) from error
            report(
                Finding("warning", Path(marker.project), None, f"{message}; using its files as installed", str(error))
            )
    root = resolve_folder(str(distribution.locate_file(marker.root)))
    return Plugin._of(root, _present(root, marker.files, report))


def _present(root: Path, names: Iterable[str], report: OnFinding | None) -> Iterator[str]:
    """Yield the names that are regular files inside `root`. Only a path with a link in it needs resolving."""
    plain_folders = {""}

    def is_plain(name: str, is_kind: Callable[[int], bool]) -> bool:
        parent = name.rpartition("/")[0]
        if parent not in plain_folders and is_plain(parent, stat.S_ISDIR):
            plain_folders.add(parent)
        status = os.lstat(f"{root}/{name}")
        return parent in plain_folders and is_kind(status.st_mode) and not is_reparse_point(status)

    for name in names:
        try:
            is_regular = is_plain(name, stat.S_ISREG)
        except (OSError, ValueError, RecursionError):
            is_regular = False
        try:
            if not is_regular:
                resolve_file(root / name, inside=root)
            yield name
        except DocumentError as error:
            if report is None or name == "plugin.json":
                raise
            message = f"this file of an installed plugin is left out: {error.message}"
            report(Finding("warning", error.path, None, message, "Reinstall the distribution to get it back."))


def _by_name(plugins: Iterable[tuple[str, Plugin]]) -> dict[str, Plugin]:
    return dict(sorted(plugins, key=lambda item: (item[0].casefold(), item[0])))
