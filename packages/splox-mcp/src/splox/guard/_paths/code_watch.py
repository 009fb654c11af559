"""Keep a writer of a folder from changing the files in it that make other programs run code.

Where the sandbox cannot refuse such a write, `watching` finds it afterwards. The old file is put back, and the new one
is kept in `SPLOX_HOME`.
"""

import os
import stat
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from splox.machine import Machine, warn_once

from .._audit.log import record
from .._base.locks import section
from .._base.safe_open import folder_of
from ..sandbox._supervisor.code_files import GIT_CONFIGS, CodeFiles
from ..sandbox._supervisor.git_config import is_harmless, is_network_url
from . import entries
from .code_baseline import Baseline, abandoned, accept, recorded
from .code_scan import Version, find_code_files, fixed_places, scan, version
from .places import real, within

_SECTION = "protected"
_MAX_NAMED = 10


@dataclass(frozen=True)
class Change:
    """A write that was undone."""

    path: Path
    kept: Path | None
    """Where the writer's version is. None if it had deleted the file."""
    failure: str | None = None
    """Why the old state could not be put back, if so."""


@dataclass
class Watch:
    machine: Machine
    writer: str
    changes: list[Change] = field(default_factory=list)
    """Filled when the block ends."""

    def notice(self) -> str:
        """What to tell the person and the model. Empty if nothing was undone."""
        lines = [f"{self.writer} changed files that make other programs run code, so that was undone:"]
        for change in self.changes[:_MAX_NAMED]:
            outcome = f"the new version is kept at {change.kept}" if change.kept else "it had been deleted"
            lines.append(f"  {change.path} ({f'NOT undone: {change.failure}' if change.failure else outcome})")
        if len(self.changes) > _MAX_NAMED:
            lines.append(f"  and {len(self.changes) - _MAX_NAMED} more, which `splox audit` lists")
        return "\n".join(lines) if self.changes else ""

    def warn(self) -> None:
        for line in self.notice().splitlines():
            warn_once(line)

    def keep(self) -> None:
        """Make the changes after all, as the person has agreed to them."""
        with section(self.machine, _SECTION):
            for change in sorted(self.changes, key=lambda change: change.kept is not None):
                if change.failure:
                    continue
                with _folder(change.path) as folder:
                    entries.remove(folder, change.path.name)
                    if change.kept:
                        entries.move_in(change.kept, folder, change.path.name)
                record("file", self.machine, decision="allow", source="person", reason=f"{change.path} was kept")
            accept(self.machine, [change.path.as_posix() for change in self.changes])
        self.changes = []


def runs_code(machine: Machine, path: Path, folders: Sequence[Path], *, anywhere: bool = False) -> bool:
    """Whether a write grant on `folders` leaves out the file `path`, which has no links in it.

    With `anywhere`, a path outside `folders` counts too, by its name.
    """
    folders = [real(folder) for folder in folders]
    names = [folder.as_posix() for folder in folders]
    if not within(path, folders):
        return anywhere and bool(CodeFiles(["/"], fixed_places(machine)).name(path.as_posix()))
    places, found = find_code_files(machine, folders)
    if CodeFiles(names, places).name(path.as_posix()):
        return True
    if path.name.casefold() == "head" and not path.exists():  # it would make a repository of its folder
        return any((path.parent / name).exists() for name in (*GIT_CONFIGS, "commondir", "hooks"))
    with suppress(OSError):
        if path.stat().st_nlink > 1:
            return any(os.path.samestat(path.stat(), os.lstat(other)) for other in found)
    return False


@contextmanager
def approved_write(machine: Machine, path: Path) -> Iterator[None]:
    """Write `path` inside the block, with the person's consent: a call that is being watched will not undo it."""
    with section(machine, _SECTION):
        yield
        accept(machine, [path.as_posix()])


@contextmanager
def watching(machine: Machine, folders: Sequence[Path], writer: str, *, plugin: str | None = None) -> Iterator[Watch]:
    """Undo what the block does to such files in `folders`, and log it. All of the writer's processes must end in it.

    `writer` begins a sentence: "The command". The caller shows `Watch.notice()`, or asks and calls `Watch.keep()`.
    """
    watch, folders = Watch(machine, writer), [real(folder) for folder in folders]
    finish_abandoned(machine)

    def take() -> Baseline:
        started = time.time_ns()
        places, found = find_code_files(machine, folders)
        files = {path: held for path in found if (held := version(path))}
        return Baseline(writer, plugin, [each.as_posix() for each in folders], places, started, files)

    with recorded(machine, take, lambda: section(machine, _SECTION)) as end:
        try:
            yield watch
        finally:
            with section(machine, _SECTION):
                watch.changes = _undo(machine, end(), lambda path: True)


def finish_abandoned(machine: Machine) -> None:
    """Do the checks that killed processes left undone. What changed after their death is the person's, and stays."""
    if machine.is_relayed or not any(machine.home.glob("protected/watch-*")):
        return
    with section(machine, _SECTION):
        for baseline, died in abandoned(machine):
            changes = _undo(machine, baseline, lambda path: _changed_at(Path(path)) <= died)  # noqa: B023
            Watch(machine, baseline.writer, changes).warn()


def _changed_at(path: Path) -> int:
    return next(each.lstat().st_ctime_ns for each in (path, *path.parents) if os.path.lexists(each))


def _undo(machine: Machine, before: Baseline, is_suspect: Callable[[str], bool]) -> list[Change]:
    changes, aside = [], None
    for path in _changed_code_files(machine, before):
        if not is_suspect(path):
            continue
        if "/__pycache__/" in path:  # Python would run it in the place of the source, and makes it anew
            with suppress(OSError), _folder(Path(path)) as folder:
                os.unlink(Path(path).name, dir_fd=folder)
            continue
        old, kept, failure = before.files.get(path), None, None
        try:
            if old and old.content is None:
                raise OSError(0, "no copy of the old file could be made")
            with _folder(Path(path)) as folder:
                if entries.exists(folder, name := Path(path).name):
                    aside = aside or _aside_folder(machine)
                    (kept := aside.joinpath(*Path(path).parts[1:])).parent.mkdir(parents=True, exist_ok=True)
                    entries.move_out(folder, name, kept)
                if old:
                    entries.write(folder, name, old)
        except OSError as error:
            failure = error.strerror or str(error)
        changes.append(Change(Path(path), kept, failure))
    for change in changes:
        outcome = f"could not be put back: {change.failure}" if change.failure else "was put back"
        reason = f"{change.path} makes other programs run code, and {outcome}"
        fields = {"decision": "deny", "source": "sandbox", "reason": reason, "kept": change.kept and str(change.kept)}
        record("file", machine, plugin=before.plugin, **fields)
    return changes


def _changed_code_files(machine: Machine, before: Baseline) -> list[str]:
    """The paths to put back, parents first."""
    found = scan(machine, before.folders, before.places, since=before.started - 10**8)
    table, old = CodeFiles(before.folders, before.places), before.files
    paths = {*old, *found}
    new = {path: version(path) if real(Path(path).parent) == Path(path).parent else None for path in paths}
    # A project that was removed or moved takes its files along. They count where they arrive only under a new name.
    left = {path for path in old if new[path] is None and not _project(path, table).is_dir()}
    moved = {(_name(path, table), old[path]) for path in left}
    changed = [
        path
        for path in paths - left
        if new[path] != old.get(path)
        and (path in old or (_name(path, table), new[path]) not in moved)
        and not _is_routine(Path(path), old.get(path), new[path], before)
    ]

    def cause(path: str) -> str:
        """A file that was there all along counts only since a HEAD was put beside it."""
        head = _project(path, table) / "HEAD"
        is_new = path not in old and _name(path, table).startswith(".git/") and head.parent.name != ".git"
        return head.as_posix() if is_new and _changed_at(Path(path)) < before.started <= _changed_at(head) else path

    in_the_way = {parent.as_posix() for path in changed for parent in Path(path).parents if _is_no_folder(parent)}
    return sorted({*map(cause, changed), *in_the_way})


def _is_no_folder(path: Path) -> bool:
    return real(path.parent) == path.parent and version(path) is not None


def _name(path: str, table: CodeFiles) -> str:
    """`table.name`, also for a file whose repository is gone."""
    parts = path.split("/")
    return table.name(path, link=True) or "/".join([".git", *parts[-2 if parts[-2] == "hooks" else -1 :]])


def _project(path: str, table: CodeFiles) -> Path:
    """The folder without which the file at `path` means nothing."""
    name = _name(path, table)
    if name.startswith("/"):
        return Path("/")
    return Path(path).parents[name.removeprefix(".git/").count("/")]


def _is_routine(path: Path, old: Version | None, new: Version | None, before: Baseline) -> bool:
    """Whether git writes this in everyday work, and it runs nothing."""
    if new is None or new.content is None or not stat.S_ISREG(new.mode) or (old and not stat.S_ISREG(old.mode)):
        return False
    folders, text = [Path(folder) for folder in before.folders], os.fsdecode(new.content).removesuffix("\n")

    def is_watched(named: str) -> bool:
        place = real(path.parent / named)
        plain = named.isprintable() and not set(named) & set('"\\#;:~')
        table = CodeFiles(before.folders, [])
        return plain and within(place, folders) and bool(table.name(f"{place.as_posix()}/.git"))

    if path.name in GIT_CONFIGS and (path.parent / "HEAD").exists():
        is_clone = old is None  # it may come from anywhere on this machine

        def may_add(url: str) -> bool:
            if before.plugin and not is_clone:
                return False
            return is_network_url(url) or is_watched(url) or (is_clone and url.startswith("/"))

        return is_harmless((old and old.content) or b"", new.content, may_add)
    if path.name == "commondir":
        return text == "../.." and path.parts[-4:-2] == (".git", "worktrees")
    if path.name == ".git" and text.startswith("gitdir: "):
        return is_watched(named := text.removeprefix("gitdir: ")) and "/.git/" in real(path.parent / named).as_posix()
    return False


def _aside_folder(machine: Machine) -> Path:
    (folder := machine.home / "kept").mkdir(mode=0o700, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d-%H%M%S-"), dir=folder))


def _folder(path: Path) -> AbstractContextManager[int]:
    return folder_of(path, create=True, unlock=True)
