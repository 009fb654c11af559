"""What git has done to a plugin's files, and what it would do to them in a clone of the tree."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from agent_plugins.documents import first_few
from splox.guard import LockEntry
from splox.machine import Machine

from .._sources.git.ignored import ignored_by_git
from .._sources.git.large_files import find_pointers

DROPPED = "dropped"
"""The key of a lock entry's `details` for the files of its source that were left out."""

_CONVERTS = re.compile(rb"^[^#\r\n]*[ \t](?:text|crlf|ident|eol|filter|working-tree-encoding)(?![\w-])", re.MULTILINE)
_OF_A_REPOSITORY = re.compile(r"(?:skills/[^/]+/)?\.gitattributes")


def attributes_to_drop(folder: Path) -> list[str]:
    """Those at the top of the plugin or of a skill were meant for its own repository. Deeper ones may be templates."""
    return [name for name in _converting_attributes(folder) if _OF_A_REPOSITORY.fullmatch(name)]


def git_warnings(folder: Path) -> Iterator[str]:
    if pointers := [path.relative_to(folder).as_posix() for path in find_pointers(folder)]:
        yield (
            f"These files are only Git LFS pointers, without their content: {first_few(pointers)}. With git-lfs on "
            "this machine, install from the repository's URL, or first run `git lfs pull`."
        )
    if attributes := _converting_attributes(folder):
        yield (
            f"{first_few(attributes)} lets git convert the plugin's files, so they may fail their seal in a clone of "
            "the tree. `splox plugin sync` restores them there."
        )


def ignore_warnings(entry: LockEntry, machine: Machine) -> Iterator[str]:
    """Warn if a commit of the tree would take only a part of an installed plugin. With no part, `sync` fetches it."""
    folder, names = machine.tree / "plugins", (entry.name, ".gitattributes")
    files, ignored = {f"{entry.name}/{name}" for name in entry.files}, ignored_by_git(folder, machine, *names)
    if not files <= ignored and (lost := sorted(ignored & {*files, ".gitattributes"})):
        yield (
            f"Git ignores {first_few([f'plugins/{name}' for name in lost])}, so {entry.name} may fail its seal in a "
            f"clone of the tree. To prevent that: {shlex.join(['git', '-C', str(folder), 'add', '--force', *names])}"
        )


def _converting_attributes(folder: Path) -> Sequence[str]:
    """They overrule `plugins/.gitattributes`, which tells git to leave the bytes alone."""
    files = (path for path in sorted(folder.rglob(".gitattributes")) if path.is_file())
    return [path.relative_to(folder).as_posix() for path in files if _CONVERTS.search(path.read_bytes())]
