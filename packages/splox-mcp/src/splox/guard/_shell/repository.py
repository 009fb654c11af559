"""The parts of a workspace's git repository that lie outside it."""

import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from .._paths.code_scan import text_at
from .._paths.places import real, within
from ..sandbox._supervisor.code_files import SKIPPED

MAX_IGNORED = 200  # each is a mount
_GIT_SECONDS = 10


def run_git(arguments: Sequence[str], cwd: Path, env: Mapping[str, str]) -> list[str] | None:
    """Return git's output, split at NULs, or None if it fails. No setting can make it run a helper or a monitor."""
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(
            ["git", "-c", "core.fsmonitor=", *arguments],
            env={**env, "GIT_ALLOW_PROTOCOL": ""},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GIT_SECONDS,
            check=True,
        )
        return os.fsdecode(done.stdout).split("\0")[:-1]
    return None


def ignored_places(top: Path, workspace: Path, git: Callable[..., list[str] | None]) -> list[Path] | None:
    """What git ignores in the repository at `top`, outside the workspace. None if that cannot be hidden from git.

    It is listed with an empty index, since an agent could add a file to the real one in order to see it.
    """
    listing = ("-C", str(top), f"--work-tree={top}", "ls-files", "-z")
    ignoring = ("--others", "--ignored", "--directory", "--exclude-standard")
    names = git(*listing, *ignoring, GIT_INDEX_FILE=f"/{os.urandom(8).hex()}")
    if names is None or within(workspace, places := [top / name for name in names]):
        return None
    places = [each for each in places if not (each.is_relative_to(workspace) or each.is_symlink())]
    places = [each for each in places if set(SKIPPED).isdisjoint(each.relative_to(top).parts)]
    if len(places) > MAX_IGNORED:
        return None
    return places if not places or git("--literal-pathspecs", *listing, "--", *map(str, places)) == [] else None


def git_folders(top: Path) -> list[Path]:
    """The git folder of the work tree at `top`: its `.git`, or for a linked worktree or a submodule what that names.

    An agent can write a workspace's `.git` file, so the folder that it names must name the work tree in turn.
    """
    if (top / ".git").is_dir():
        return [] if (top / ".git").is_symlink() else [top / ".git"]
    pointer = text_at(top / ".git")
    if not pointer.startswith("gitdir: "):
        return []
    folder = real(top / pointer.removeprefix("gitdir: "))
    if folder.is_relative_to(top):
        return []
    if folder.parent.name == "worktrees" and (back := text_at(folder / "gitdir")):
        is_ours = real(folder / back) == top / ".git" and (folder.parents[1] / "objects").is_dir()
        return [folder.parents[1]] if is_ours else []
    settings = (line.partition("=") for line in text_at(folder / "config").splitlines())
    trees = [real(folder / value.strip()) for key, _, value in settings if key.strip() == "worktree"]
    return [folder] if top in trees and (folder / "objects").is_dir() else []


def work_tree_marks(writable: Sequence[Path]) -> list[Path]:
    """The `.git` files of the other work trees of the `writable` repositories.

    If git cannot see one, `gc` and `worktree prune` delete that work tree's index and HEAD.
    """
    marks = []
    for folder in (each for place in writable for each in (place, place / ".git")):
        with suppress(OSError):
            for own in (folder / "worktrees").iterdir():
                mark = real(own / text_at(own / "gitdir"))
                if mark.name == ".git" and git_folders(mark.parent) == [folder]:
                    marks.append(mark)
    return marks


def enclosing_repository(workspace: Path) -> Path | None:
    """The top of the repository that the workspace is a subfolder of."""
    top = next((folder for folder in (workspace, *workspace.parents) if os.path.lexists(folder / ".git")), workspace)
    return None if top == workspace else top
