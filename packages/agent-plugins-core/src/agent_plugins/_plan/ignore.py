"""Leave out junk, eval results, personal settings, the files that git ignores, and those that `exclude` names.

This does not use pathspec, whose regular expressions take exponential time on a line such as `*a*a*a*a*a*a*a*a*b`, and
which lacks git's `[[:digit:]]`.
"""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from .._paths import is_junk
from .globs import Glob, inside, make_glob, name_matcher

PERSONAL_FILES = (".claude/settings.local.json", "CLAUDE.local.md")
"""Claude Code keeps these out of git, and they often hold tokens."""

_CHARACTER_CLASSES = {"alnum": "a-zA-Z0-9", "alpha": "a-zA-Z", "digit": "0-9", "lower": "a-z", "upper": "A-Z"}


class Reason(NamedTuple):
    """Why a path is left out."""

    kind: Literal["junk", "git", "exclude"]
    text: str

    def explain(self, path: str) -> str:
        fix = f'; to ship it, add "!{path}" to exclude' if self.kind == "git" else ""
        return f"{path} {self.text}{fix}"


JUNK = Reason("junk", "never ships: secrets, caches and installed dependencies stay on this machine")


class _Rule(NamedTuple):
    glob: Glob
    folders_only: bool
    reason: Reason | None  # None for a `!` line

    def matches(self, name: str, is_dir: bool) -> bool:
        matcher = name_matcher(self.glob)
        return bool(matcher and (is_dir or not self.folders_only) and matcher(name))


class Ignores:
    """The rules in force in one folder. As in git the last match decides, and `exclude` comes after every file."""

    def __init__(self, git: Iterable[_Rule] = (), exclude: Iterable[_Rule] = ()) -> None:
        self._git = tuple(git)
        self._exclude = tuple(exclude)
        self._entered: dict[Path, Ignores] = {}
        self._tests = [
            (matcher, rule) for rule in reversed(self._git + self._exclude) if (matcher := name_matcher(rule.glob))
        ]

    @classmethod
    def of_root(cls, root: Path, project: Path, exclude: Iterable[str]) -> "Ignores":
        """Gather the rules from the top of the repository, or of the project, down to the plugin's root."""
        top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)
        folder = top or Path(os.path.commonpath([root, project]))
        rules = [*_read(folder / ".git" / "info" / "exclude"), *_read(folder / ".gitignore")]
        for name in root.relative_to(folder).parts:
            # The root was asked for by name, so a rule that would hide all of it (`build/`, `*`) does not apply.
            folder /= name
            kept = (rule for rule in rules if not rule.matches(name, is_dir=True))
            rules = [*_carry(kept, name), *_read(folder / ".gitignore")]
        results = _parse("**/evals/results/", Reason("git", "holds the transcripts of evaluations"))
        personal = (_parse(f"**/{name}", Reason("git", "holds one person's settings")) for name in PERSONAL_FILES)
        excluded = (_parse(line, Reason("exclude", f'is excluded by "{line}"')) for line in exclude)
        return cls(rules, filter(None, [results, *personal, *excluded]))

    def reason(self, name: str, *, is_dir: bool) -> Reason | None:
        """Return why this entry of the folder is left out, or None if it is not."""
        if is_junk(name):
            return JUNK
        for matcher, rule in self._tests:
            if (is_dir or not rule.folders_only) and matcher(name):
                return rule.reason
        return None

    def reasons(self, folder: Path, file: Path) -> Iterator[tuple[str, Reason]]:
        """Yield each path that is left out on the way from this folder down to `file`, with the reason."""
        path, ignores = folder, self
        for name in file.relative_to(folder).parts:
            path /= name
            if reason := ignores.reason(name, is_dir=path != file):
                yield path.relative_to(folder).as_posix(), reason
            if path != file:
                ignores = ignores._entered.get(path) or ignores._entered.setdefault(path, ignores.enter(path))

    def enter(self, folder: Path) -> "Ignores":
        git = [*_carry(self._git, folder.name), *_read(folder / ".gitignore")]
        return Ignores(git, _carry(self._exclude, folder.name))


class NoIgnores(Ignores):
    """For files that were chosen by an earlier build: only junk is left out."""

    def enter(self, folder: Path) -> Ignores:
        return self


def _carry(rules: Iterable[_Rule], folder: str) -> Iterable[_Rule]:
    return dict.fromkeys(
        rule if rest is rule.glob else rule._replace(glob=rest) for rule in rules for rest in inside(rule.glob, folder)
    )


def _read(path: Path) -> Iterator[_Rule]:
    if path.is_file():
        # Git takes these files as bytes, so no encoding is wrong.
        lines = path.read_text(encoding="utf-8-sig", errors="surrogateescape").split("\n")
        for number, line in enumerate(lines, 1):
            if rule := _parse(line, Reason("git", f"is ignored by {path}:{number}")):
                yield rule


def _parse(line: str, reason: Reason) -> _Rule | None:
    """Parse one line in the format of gitignore(5)."""
    stripped = line.rstrip(" ")
    line = line[: len(stripped) + 1] if stripped.endswith("\\") else stripped
    pattern = line.removeprefix("!")
    path = pattern.removesuffix("/")
    if line.startswith("#") or not path.removeprefix("/"):
        return None
    parts = path.removeprefix("/").split("/") if "/" in path else ["**", path]
    return _Rule(make_glob(map(_as_fnmatch, parts)), path != pattern, reason if pattern == line else None)


def _as_fnmatch(part: str) -> str:
    for name, characters in _CHARACTER_CLASSES.items():
        part = part.replace(f"[:{name}:]", characters)
    return re.sub(r"\\(.)|\[\^", lambda found: glob.escape(found[1]) if found[1] else "[!", part)
