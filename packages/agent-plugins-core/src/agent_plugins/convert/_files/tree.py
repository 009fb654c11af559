"""List a plugin's files in the source, and write them to the destination atomically."""

import errno
import filecmp
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from ..._errors import AgentPluginError
from ..._limits import MAX_CONVERTED_BYTES, MAX_FILES, MAX_FOLDER_DEPTH
from ..._paths import entries, is_junk, is_link
from ...documents import DocumentError, read_text
from .._report import Note

T = TypeVar("T")

_SKIPPED_SILENTLY = (".git", ".hg", ".svn", ".DS_Store", "__MACOSX", "__pycache__")


@dataclass(frozen=True)
class File:
    """`content` is text to write or a file to copy. `origin` is where it lay in the source plugin."""

    content: str | Path
    origin: str
    executable: bool = False

    def text(self) -> str:
        """Return the content with its own line endings, or "" if it is not text."""
        try:
            return read_text(self.content, keep_newlines=True) if isinstance(self.content, Path) else self.content
        except DocumentError:
            return ""


@dataclass
class Tree:
    """Files by their path from the plugin's root, with `/` between the parts."""

    files: dict[str, File] = field(default_factory=dict)
    empty_folders: list[str] = field(default_factory=list)
    refused: list[Note] = field(default_factory=list)


def follow(link: Path, boundary: Path) -> Path | str:
    """Return the target of `link`, which need not exist, or else the reason why it may not be followed."""
    try:
        target = Path(os.path.realpath(link, strict=True))
    except FileNotFoundError:
        target = Path(os.path.realpath(link))
    except OSError as error:
        return "is part of a loop" if error.errno == errno.ELOOP else f"cannot be resolved ({error.strerror})"
    return target if target.is_relative_to(boundary) else "points outside the root"


def scan(root: Path, boundary: Path, skip: Collection[Path]) -> Tree:
    """List what lies below `root`, but for `skip`. A link that stays within `boundary` counts as its target."""
    tree = Tree()
    seen = 0

    def visit(folder: Path, prefix: str, above: tuple[Path, ...]) -> None:
        nonlocal seen
        listing = entries(folder)
        seen += len(listing)
        check_limits(root, seen, len(above))
        if prefix and not listing:
            tree.empty_folders.append(prefix)
        for name, entry in sorted(listing.items()):
            path, relative = folder / name, prefix + name
            if name in _SKIPPED_SILENTLY or path in skip:
                continue
            found = _target(path, boundary, above) if is_link(entry) else path
            if _is_never_copied(name):
                found = "not copied: it is a local secret, a cache or a tool's leftover"
            if isinstance(found, str):
                tree.refused.append(Note(relative, found))
                continue
            status = found.stat()
            if stat.S_ISDIR(status.st_mode):
                visit(found, f"{relative}/", (*above, found))
            elif stat.S_ISREG(status.st_mode):
                tree.files[relative] = File(found, relative, bool(status.st_mode & stat.S_IXUSR))
            else:
                tree.refused.append(Note(relative, "not copied: it is a pipe, a socket or a device"))

    visit(root, "", (root,))
    return tree


def check_limits(root: Path, count: int, depth: int) -> None:
    if count > MAX_FILES:
        raise AgentPluginError(f"{root} holds more than {MAX_FILES:,} files, which is the limit. Convert a part of it.")
    if depth > MAX_FOLDER_DEPTH:
        raise AgentPluginError(f"{root} has folders nested more than {MAX_FOLDER_DEPTH} deep, which is the limit")


def _is_never_copied(name: str) -> bool:
    return is_junk(name) and name != "node_modules"  # a plugin that bundles its server's dependencies needs them


def _target(path: Path, boundary: Path, above: tuple[Path, ...]) -> Path | str:
    target = follow(path, boundary)
    if isinstance(target, str):
        problem = target
    elif not target.exists():
        problem = "points at nothing"
    elif any(folder.is_relative_to(target) for folder in above):
        problem = "is part of a loop"
    elif any(map(_is_never_copied, target.relative_to(boundary).parts)):
        problem = "points at files that are never copied"
    else:
        return target
    return f"refused: this symlink {problem}"


def write(tree: Tree, target: Path, *, check: Callable[[Path], T], force: bool) -> T:
    """Build `tree` beside `target`, run `check` on it, and then rename it into place. Returns the check's result."""
    copies = (file.content for file in tree.files.values() if isinstance(file.content, Path))
    if sum(path.stat().st_size for path in copies) > MAX_CONVERTED_BYTES:
        raise AgentPluginError(f"the plugin holds more than {MAX_CONVERTED_BYTES:,} bytes, which is the limit")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".convert-", dir=target.parent) as scratch:
        stage, previous = Path(scratch, "new", target.name), Path(scratch, "previous")
        _populate(tree, stage)
        checked = check(stage)
        if not os.path.lexists(target):
            stage.rename(target)
        elif not _same(stage, target):
            if not force:
                raise AgentPluginError(f"{target} exists and has other content. Pass --force to replace it.")
            try:
                target.rename(previous)
                stage.rename(target)
            finally:
                if not os.path.lexists(target):
                    previous.rename(target)
    return checked


def copy_files(source: Path, target: Path) -> list[Note]:
    """Copy a folder as a conversion does, without secrets, caches and links that lead out, and list those."""
    source = source.resolve()
    tree = scan(source, source, ())
    write(tree, target, check=lambda _: None, force=False)
    return tree.refused


def _populate(tree: Tree, root: Path) -> None:
    root.mkdir(parents=True)
    for folder in tree.empty_folders:
        (root / folder).mkdir(parents=True, exist_ok=True)
    for relative, file in tree.files.items():
        path = root / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(path):
            raise AgentPluginError(f"{relative} differs from another file only in letter case. Rename one of them.")
        if isinstance(file.content, Path):
            shutil.copyfile(file.content, path)
        else:
            path.write_bytes(file.content.encode(errors="backslashreplace"))  # JSON may hold half a surrogate pair
        path.chmod(0o755 if file.executable else 0o644)


def _same(new: Path, old: Path) -> bool:
    if old.is_symlink() or new.is_dir() != old.is_dir():
        return False
    if new.is_file():
        same_mode = not (new.stat().st_mode ^ old.stat().st_mode) & stat.S_IXUSR
        return same_mode and filecmp.cmp(new, old, shallow=False)
    names = {path.name for path in new.iterdir()}
    return names == {path.name for path in old.iterdir()} and all(_same(new / name, old / name) for name in names)
