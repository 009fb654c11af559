"""The base of `Plugin` and `Skill`: a root, and the files selected below it."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from .._text import ordered, printable

_Folder = dict[str, "_Folder"]


class Inventory:
    """Two are equal when their roots and file names, and a skill's name, are. Its `str()` and `repr()` are `tree()`."""

    _root: Path
    _names: frozenset[str]

    @property
    def path(self) -> Path:
        """The resolved root."""
        return self._root

    @property
    def files(self) -> tuple[Path, ...]:
        """The selected files, as absolute paths."""
        return self._files

    @cached_property
    def _files(self) -> tuple[Path, ...]:
        return tuple(self._root / name for name in ordered(self._names))

    def tree(self, *, max_depth: int | None = 4, max_files: int | None = 100) -> str:
        """Draw the selected files as an ASCII tree. None removes a limit."""
        for bound, value in (("max_depth", max_depth), ("max_files", max_files)):
            if value is not None and value < 0:
                raise ValueError(f"{bound} must be None or at least 0, not {value}")
        paths = sorted((name.split("/") for name in self._names), key=lambda parts: [(p.casefold(), p) for p in parts])
        top: _Folder = {}
        for parts in paths[:max_files]:
            folder = top
            for part in parts:
                folder = folder.setdefault(part, {})
        lines = [str(self._root / "_")[:-1]]  # with this platform's separator at its end
        if max_depth != 0:
            lines += _branches(top, "", max_depth)
        if left_out := len(paths) - len(paths[:max_files]):
            lines.append(f"... {left_out} more {'file' if left_out == 1 else 'files'}")
        return "\n".join(map(printable, lines))

    def __fspath__(self) -> str:
        return str(self._root)

    def __repr__(self) -> str:
        return self.tree()

    def _repr_html_(self) -> str:
        from html import escape

        return f"<pre>{escape(self.tree())}</pre>"

    def _identity(self) -> tuple[object, ...]:
        return self._root, self._names

    def __eq__(self, other: object) -> bool:
        return self._identity() == other._identity() if isinstance(other, Inventory) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._identity())


def _branches(folder: _Folder, indent: str, depth: int | None) -> Iterator[str]:
    if depth == 0:
        yield f"{indent}`-- ..."
        return
    for position, (name, children) in enumerate(folder.items(), 1):
        connector, rail = ("`-- ", "    ") if position == len(folder) else ("|-- ", "|   ")
        yield f"{indent}{connector}{name}{'/' if children else ''}"
        if children:
            yield from _branches(children, indent + rail, None if depth is None else depth - 1)
