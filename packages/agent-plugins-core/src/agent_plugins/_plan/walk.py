"""Walk a plugin's folder once, and pick the files to ship."""

import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from .._errors import AgentPluginError
from .._limits import MAX_FILES, MAX_FOLDER_DEPTH
from .._paths import entries, is_link, is_portable, resolve
from .globs import EVERYTHING, Glob, inside, make_glob, name_matcher
from .ignore import Ignores, Reason

_Wanted = set[tuple[str, Glob]]  # a pattern as it was typed, and what remains of it in this folder

_UNWRITABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")


class Walk:
    """The files below `root` that `patterns` select, and what `ignores` kept back. Paths are relative to the root."""

    def __init__(self, root: Path, patterns: Iterable[str], ignores: Ignores) -> None:
        self.root = root
        self.sources: dict[str, Path] = {}
        self.left_out: dict[str, Reason] = {}
        self.matched: set[str] = set()
        self.blocked: dict[str, str] = {}  # pattern -> a path of `left_out` that it asked for
        self._ignores = ignores
        self._visit(root, "", {(pattern, _include_glob(pattern)) for pattern in patterns}, ignores)

    def _visit(self, folder: Path, prefix: str, wanted: _Wanted, ignores: Ignores) -> None:
        if prefix.count("/") > MAX_FOLDER_DEPTH:
            raise AgentPluginError(
                f"{folder}: folders nest more than {MAX_FOLDER_DEPTH} deep. Flatten or exclude them."
            )
        matchers = [(pattern, matcher) for pattern, glob in wanted if (matcher := name_matcher(glob))]
        for name, entry in sorted(entries(folder).items()):
            is_dir = Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()
            asked_by = {pattern for pattern, matcher in matchers if matcher(name)}
            below: _Wanted = set()
            if is_dir:
                below = {(pattern, rest) for pattern, glob in wanted for rest in inside(glob, name)}
                below |= {(pattern, EVERYTHING) for pattern in asked_by}
                # A leading `**` only passes through: it asks for no folder in particular.
                asked_by |= {pattern for pattern, _ in below - wanted}
            if not asked_by and not below:
                continue
            target = prefix + name
            if reason := ignores.reason(name, is_dir=is_dir):
                if asked_by:
                    self.left_out[target] = reason
                    self.blocked.update(dict.fromkeys(asked_by, target))
            elif not is_dir:
                self._add(target, folder / name, entry)
                self.matched |= asked_by
            elif not is_link(entry):
                self._visit(folder / name, target + "/", below, ignores.enter(folder / name))
            elif asked_by:
                raise AgentPluginError(
                    f"{entry.path}: a symlink to a folder cannot ship. Put the folder itself here, or exclude the link."
                )

    def _add(self, target: str, path: Path, entry: os.DirEntry[str]) -> None:
        if not is_portable(target) or _UNWRITABLE.search(target):
            raise AgentPluginError(
                f"{str(path)!r}: this name cannot be installed on every system (a backslash, a drive letter, "
                "a control character or bytes that this locale cannot decode). Rename or exclude it."
            )
        if entry.is_symlink():
            path = self._follow(path)
        if not entry.is_file():
            raise AgentPluginError(f"{entry.path}: only regular files can ship. Remove or exclude it.")
        self.sources[target] = path
        if len(self.sources) > MAX_FILES:
            raise AgentPluginError(f"{self.root}: more than {MAX_FILES:,} files would ship. Exclude some of them.")

    def _follow(self, link: Path) -> Path:
        source = resolve(link, inside=self.root)
        for path, reason in self._ignores.reasons(self.root, source):
            if reason.kind != "exclude":
                raise AgentPluginError(
                    f"{link}: this symlink would ship a copy of {source}, but {reason.explain(path)}."
                )
        return source


def _include_glob(pattern: str) -> Glob:
    glob = make_glob(PurePosixPath(pattern).parts)
    # A folder that matches brings all that it holds, so `bin/**` is `bin`.
    return (glob[:-1] if glob[-1:] == EVERYTHING else glob) or EVERYTHING
