"""The first words of a shell command, by which a person allows others like it.

Only plain commands have them: words, joined by `&&`, `||`, `;`, `|` or line breaks. A command that substitutes,
redirects to a file, sets a variable or goes into the background could do more than its first words say. So could one
with an argument that names another program, or a file to write. The usual ones are known for git, and for the
programs that are allowed by name alone. Any other prefix stands for all that its program can do.
"""

import re
import shlex
from collections.abc import Collection

_LONGEST_COMMAND = 2000

_WORD = r"""(?:[\w@%+=:,./*?~^-]|'[^']*'|"[^"$`\\]*")++"""
_TOKEN = re.compile(
    rf"[ \t]*(?:(?:2>&1|[12]?> ?/dev/null)(?![^\s;|&])|(?P<word>{_WORD})(?![<>])|(?P<joint>&&|\|\|?|[;\n]))"
)
_PROGRAM = re.compile(r"[\w./+-]+")

_NEVER = re.compile(
    # The shell's own words, and its commands that evaluate an argument or change what later ones mean.
    r"if|then|elif|else|fi|for|while|until|do|done|case|esac|select|function|coproc|time|\.|source|eval|exec|command"
    r"|builtin|enable|alias|hash|trap|set|shopt|export|declare|typeset|local|readonly|unset|let|read|readarray|mapfile"
    r"|getopts|printf|test|wait|jobs|fc|compgen"
    # Programs whose arguments are another command, and those for which the first argument says too little.
    r"|env|sudo|doas|su|xargs|parallel|timeout|nice|ionice|taskset|nohup|setsid|stdbuf|flock|watch|strace|busybox|ssh"
    r"|find|sed|[gmn]?awk|tar|rsync|rm|mv|cp|ln|tee|dd|git (config|bisect|submodule|filter-branch|send-email)"
)
_RUNS_ANYTHING = re.compile(
    r"(ba|da|z|k|fi)?sh|python[\d.]*|node|deno|perl|ruby|php|git|p?np[mx]|uvx?|bunx?|pipx|poetry"
)
_BY_NAME = re.compile(r"cat|cd|cut|date|df|diff|du|echo|grep|head|jq|ls|mkdir|pwd|pytest|rg|sort|tail|uniq|wc|which")
_NAMES_ANOTHER = ("-m", "run", "exec", "x", "dlx", "tool", "pip")
# Options that start a program or write a file. With `--config`, git writes the settings by which it starts one.
_LONG_OPTIONS = {
    "rg": "--pre --hostname-bin",
    "sort": "--compress-program --output",
    "git": "--upload-pack --receive-pack --exec --extcmd --open-files-in-pager --output-directory --config --template",
    "pytest": "--basetemp",  # it empties that folder
}
# By the program, or git's subcommand.
_SHORT_OPTIONS = {
    "sort": "o",
    "rebase": "x",
    "difftool": "x",
    "grep": "O",
    "clone": "cu",
    "archive": "o",
    "format-patch": "o",
}
_OPTION = re.compile(r"--?\w[\w=-]*")


def simple_commands(command: str) -> list[list[str]]:
    """Return the words of each part as they are written, or nothing if the command is not plain."""
    parts: list[list[str]] = [[]]
    position, command = 0, command.rstrip(" \t")
    while position < len(command):
        if len(command) > _LONGEST_COMMAND or not (token := _TOKEN.match(command, position)):
            return []
        if token["word"]:
            parts[-1].append(token["word"])
        elif token["joint"]:
            parts.append([])
        position = token.end()
    return [] if any(map(_does_more, parts)) else [words for words in parts if words]


def is_allowed(command: str, allowed: Collection[str]) -> bool:
    """Return whether each part of the command starts with an allowed prefix."""
    parts = simple_commands(command)
    return bool(parts) and all(_has_one(words, allowed) for words in parts)


def missing_prefixes(command: str, allowed: Collection[str]) -> tuple[str, ...]:
    """Return the prefixes that would allow the command, or nothing if a part has none that is narrow."""
    found = [_prefix(words) for words in simple_commands(command) if not _has_one(words, allowed)]
    return tuple(dict.fromkeys(found)) if all(found) else ()


def _does_more(words: list[str]) -> bool:
    """Whether a word is such an option, is short for one, or is a glob that a file of its name would match."""
    long, short = list[str](), set[str]()
    for count, written in enumerate(words, 1):
        name = shlex.split(written)[0].partition("=")[0]
        is_glob = bool(re.search(r"[*?]", re.sub(r"""'[^']*'|"[^"]*\"""", "", written)))
        if long and is_glob and re.match(r"[*?]|-.*[*?]", name):
            return True
        if re.match(r"--\w", name) and any(option.startswith(name) for option in long):
            return True
        if re.match(r"-\w", name) and not short.isdisjoint(name):
            return True
        if (program := name.rpartition("/")[2]) == "uniq" and not all(map(_OPTION.fullmatch, words[count:])):
            return True  # it writes the second file that it is given
        long += _LONG_OPTIONS.get(program, "").split()
        short.update(_SHORT_OPTIONS.get(program, "") if long else "")
    return False


def _has_one(words: list[str], allowed: Collection[str]) -> bool:
    text = " ".join(words) + " "
    return any(text.startswith(f"{prefix} ") for prefix in allowed)


def _prefix(words: list[str]) -> str:
    """The program, and the words that say which of its jobs it does: `ls`, `git status`, `npm run build`."""
    program, *rest = words
    name = program.rpartition("/")[2]
    if not _PROGRAM.fullmatch(program) or _NEVER.fullmatch(name) or _NEVER.fullmatch(" ".join([name, *rest[:1]])):
        return ""
    if _BY_NAME.fullmatch(name):
        return program
    if _RUNS_ANYTHING.fullmatch(name) and all(word.startswith("-") or word in _NAMES_ANOTHER for word in rest):
        return ""
    for count, word in enumerate(rest, 2):
        if word not in _NAMES_ANOTHER:
            if word.startswith("-"):
                break  # it may take a value, so nothing tells where the job is named
            if count == 2:
                return " ".join(words[:count])
            inner = _prefix(words[count - 1 :])
            return inner and " ".join([*words[: count - 1], inner])
    return " ".join(words)
