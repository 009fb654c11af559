"""List a plugin's scripts and tell their languages."""

import os
import posixpath
import re
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from .._read.components import LoadedSkill
from .._read.loader import LoadedPlugin

Language = Literal["python", "node", "shell", "other"]

_SUFFIXES: dict[Language, str] = {
    "python": r"\.py[wz]?",
    "node": r"\.[mc]?[jt]s",
    "shell": r"\.(ba|z)?sh",
    "other": r"\.(fish|rb|pl|php|lua|r|ps1|bat|cmd|exe|jar)",
}
# Elsewhere in a skill, such files are examples or templates.
_SUFFIXES_IN_SCRIPTS: dict[Language, str] = {"node": r"\.[jt]sx", "other": r"\.(go|swift|dart|java)"}
_MAGIC = (b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")  # the last two are Mach-O's
_INTERPRETERS: dict[Language, str] = {
    "python": r"(python|pypy)[\d.]*|uv",
    "node": r"node(js)?|npx|tsx|ts-node|bun|deno",
    "shell": r"(ba|da|z|k)?sh",
}
_PATH_FROM_ROOT = r"(?:PLUGIN_ROOT\}?\"?|\.\./\.\.)/([\w./-]*\w)"


class Script(NamedTuple):
    """A file that can be run, or that such a file imports."""

    path: str
    """A POSIX path from the plugin's root."""
    language: Language
    interpreter: str
    """The name of the program in its `#!` line, or ""."""


def find_scripts(plugin: LoadedPlugin) -> tuple[Script, ...]:
    """Return the scripts in the skills' folders, and those elsewhere in the plugin that a `SKILL.md` names, by path.

    A script is known by its suffix or its first bytes, not by the executable bit, which some file systems set on all.
    """
    paths: set[Path] = set()
    for skill in plugin.skills.values():
        names = [*re.findall(_PATH_FROM_ROOT, skill.body), *named_commands(plugin, skill)]
        named = (plugin.path / name for name in names if ".." not in name)
        paths.update(skill.files, (path for path in named if Path(os.path.realpath(path)).is_relative_to(plugin.path)))
    return tuple(sorted(script for path in paths if (script := read_script(plugin.path, path))))


def named_commands(plugin: LoadedPlugin, skill: LoadedSkill) -> list[str]:
    """Return the scripts in the plugin's `bin/` that a skill names as bare commands, as Claude Code lets it."""
    # Plain names only, since they are written into instructions, where a client may run what is marked as a command.
    paths = [path for path in sorted(plugin.path.glob("bin/*")) if re.fullmatch(r"\w[\w.+-]*", path.name)]
    named = (path for path in paths if re.search(rf"(?<![\w./-]){re.escape(path.name)}(?![\w/-])", skill.body))
    return [script.path for path in named if (script := read_script(plugin.path, path))]


def read_script(root: Path, path: Path) -> Script | None:
    """Return the script at `path`, which is absolute and below the plugin's `root`, or None if it is no script."""
    if not os.path.isfile(path):  # noqa: PTH113 (pathlib raises for a name that is too long)
        return None
    try:
        with path.open("rb") as file:
            head = file.readline(256).removeprefix(b"\xef\xbb\xbf")
    except OSError:
        head = b""
    interpreter = _interpreter(head)
    language = _language(path.suffix.lower(), interpreter, in_scripts="scripts" in path.parts[len(root.parts) :])
    if language is None and not head.startswith(_MAGIC):
        return None
    return Script(path.relative_to(root).as_posix(), language or "other", interpreter)


def _interpreter(head: bytes) -> str:
    words = head[2:].decode(errors="replace").split() if head.startswith(b"#!") else []
    names = (posixpath.basename(word) for word in words if not word.startswith("-") and "=" not in word)
    return next((name for name in names if name != "env"), "")


@lru_cache(maxsize=256)
def _language(suffix: str, interpreter: str, *, in_scripts: bool) -> Language | None:
    found = _match(_SUFFIXES, suffix) or _match(_INTERPRETERS, interpreter)
    return found or (_match(_SUFFIXES_IN_SCRIPTS, suffix) if in_scripts else None)


def _match(patterns: dict[Language, str], text: str) -> Language | None:
    return next((language for language, pattern in patterns.items() if re.fullmatch(pattern, text)), None)
