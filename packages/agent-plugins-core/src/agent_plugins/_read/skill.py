"""The strict, lazy handle on one skill's folder."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path, PurePath

from .._errors import AgentPluginError, DocumentError
from .._format.faults import CachedRead
from .._paths import StrPath, is_portable, resolve_file, resolve_folder, walk
from .._text import did_you_mean
from ..documents import read_text
from ..documents._frontmatter import split
from .inventory import Inventory

SKILL_FILE = "SKILL.md"


class Skill(Inventory):
    """A folder with a `SKILL.md`, which is read on first use. Only its `---` lines are checked: see `load()`."""

    def __init__(self, path: StrPath) -> None:
        root = resolve_folder(path)
        names = walk(root, inside=root)
        if SKILL_FILE not in names:
            raise wrong_case_error(root, names) or DocumentError(
                root, None, f"there is no regular file {SKILL_FILE} here"
            )
        self._select(root.name, root, names, boundary=root)

    def _select(self, name: str, root: Path, names: Iterable[str], *, boundary: Path) -> Skill:
        self._name, self._root, self._names, self._boundary = name, root, frozenset(names), boundary
        self._text = CachedRead(root / SKILL_FILE, self._read)
        return self

    @property
    def name(self) -> str:
        """The name of the skill's folder."""
        return self._name

    @property
    def source(self) -> str:
        """The text of `SKILL.md`, with its own line endings but without a BOM."""
        return self._text()[0]

    @property
    def frontmatter(self) -> str:
        """The raw text between the `---` lines."""
        return self._text()[1]

    @property
    def body(self) -> str:
        """The raw Markdown after them."""
        return self._text()[2]

    def file(self, relative_path: StrPath) -> Path:
        """Return the path of a selected file. Raises AgentPluginError unless it is a regular file in the skill."""
        name = relative_name(relative_path)
        if name not in self._names:
            hint = did_you_mean(name, self._names)
            raise AgentPluginError(f"{name!r} is not a selected file of the skill at {self._root}. {hint}".rstrip())
        resolve_file(self._root / name, inside=self._root)
        return self._root / name

    def __truediv__(self, other: StrPath) -> Path:
        """Join a path to the skill's folder, unchecked."""
        return self._root / other

    def _identity(self) -> tuple[object, ...]:
        return self._name, self._root, self._names

    def _read(self) -> tuple[str, str, str]:
        path = self._root / SKILL_FILE
        source = read_text(resolve_file(path, inside=self._boundary), keep_newlines=True)
        _, frontmatter, body = split(source, path)
        return source, frontmatter, body


def relative_name(path: StrPath) -> str:
    name = path.as_posix() if isinstance(path, PurePath) else os.fspath(path)
    if not is_portable(name):
        raise AgentPluginError(f"{name!r} is not a path inside the skill. Write it like 'references/api.md'.")
    return name


def wrong_case_error(folder: Path, names: Iterable[str]) -> DocumentError | None:
    """Return an error if one of `names` is `SKILL.md` in another letter case."""
    for name in names:
        if name.casefold() == SKILL_FILE.casefold():
            message = f"a skill's file must be named exactly {SKILL_FILE}, not {name}"
            return DocumentError(folder / name, None, message, f"Rename it to {SKILL_FILE}.")
    return None
