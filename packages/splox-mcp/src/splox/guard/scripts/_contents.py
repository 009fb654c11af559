"""What each file of a plugin becomes in its copy: a launcher, a harmless version, itself, or nothing."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from agent_plugins import AgentPluginError
from agent_plugins.documents import read_frontmatter, read_json
from agent_plugins.scripts import read_script
from splox.machine import NAMESPACE, Machine, Package

from .._paths.places import real, within
from .._permissions.manifest import INLINE_COMMAND
from ._launchers import RUNNER, launcher, quoted
from ._placeholders import filled
from ._skill_keys import FOR_CODEX, frontmatter

_OF_THE_ROOT = ("skills", "scripts")  # the tree's root holds much that is not its plugin's
# Files that make a tool run code when it is merely started in their folder, or that an interpreter loads by itself.
_LEFT_OUT = re.compile(
    rf"\..*|__pycache__|node_modules|{re.escape(NAMESPACE)}|{RUNNER}|mcp\.json|.*\.(pyc|pyd|pth|so|dylib|node|whl)"
    r"|(gnu)?makefile|justfile|rakefile|gemfile|taskfile\.ya?ml|deno\.jsonc?|(pyproject|uv|bunfig|mise|cargo)\.toml"
    r"|uv\.lock|package-lock\.json|npm-shrinkwrap\.json|binding\.gyp|setup\.cfg|tox\.ini",
    re.IGNORECASE,
)
_REWRITTEN = re.compile(r"skill\.md|package\.json|requirements.*\.(txt|in)", re.IGNORECASE)
# Before each `!` that may yet start a command: arguments can be empty, and U+FEFF is a space to JavaScript.
_GAP = r"(?:\$[\w{}\[\]-]*)*"
_BEFORE_A_MARK = re.compile(rf"(?<![^\s\ufeff]){_GAP}(?=!{_GAP}`)|(?:`{_GAP}){{3}}(?=!)")


@dataclass(frozen=True)
class Entry:
    content: str | Path
    """The file's text, or the file to copy."""
    mode: int = 0o644


def plugin_files(machine: Machine, package: Package) -> Iterator[str]:
    """The plugin's files that its copy may have, by their POSIX paths from its root. Links inside it are followed."""
    root, hidden = real(package.path), [real(path) for path in machine.hidden]
    pending = [("", root)]
    while pending:
        prefix, folder = pending.pop()
        for child in sorted(folder.iterdir()):
            name, path = prefix + child.name, real(child) if child.is_symlink() else child
            if _LEFT_OUT.fullmatch(child.name) or not name.isprintable():
                continue
            if package.kind == "root" and not prefix and name not in _OF_THE_ROOT:
                continue
            if not path.is_relative_to(root) or within(path, hidden):
                continue
            if path.is_file():
                yield name
            elif path.is_dir() and (path == child or folder == root / prefix):  # one link on the way, so none loops
                pending.append((f"{name}/", path))


def is_data(root: Path, name: str) -> bool:
    """Whether a file below `root` is harmless in a copy as it is."""
    parts = name.split("/")
    if any(map(_LEFT_OUT.fullmatch, parts)) or _REWRITTEN.fullmatch(parts[-1]) or not name.isprintable():
        return False
    return not name.lower().endswith(FOR_CODEX) and read_script(root, root / name) is None


def entry(machine: Machine, package: Package, name: str, copy: Path, runner: Path, note: str) -> Entry | None:
    """What the copy has for the file `name` of the plugin. `note` ends a skill's instructions."""
    root = real(package.path)
    source = root / name
    if script := read_script(root, source):
        return Entry(launcher(script, source=source, place=copy / name, runner=runner), 0o755)
    if name.lower().endswith(FOR_CODEX):  # it is written anew, with the skill's instructions
        return None
    if not _REWRITTEN.fullmatch(source.name):
        return Entry(source)
    try:
        if source.suffix.lower() == ".md":
            return Entry(_instructions(machine, package, source, copy, runner, note))
        if source.suffix.lower() == ".json":
            return Entry(_npm_scripts(source, runner))
    except AgentPluginError:
        return None
    return Entry(f"# Splox has installed what {source} names, for the plugin's sandbox alone.\n")


def _instructions(machine: Machine, package: Package, source: Path, copy: Path, runner: Path, note: str) -> str:
    document = read_frontmatter(source, required=False)

    def confined(match: re.Match[str]) -> str:
        # A line break or a backtick in the command would end it early, in the client's own shell.
        text = filled(match[1] or match[2] or "", machine, package, PROJECT_DIR="${SPLOX_WORKSPACE}")
        command = text.encode().translate(None, b"\0").decode("latin-1")
        escaped = re.sub(r"[^\w ./=,:@+-]", lambda found: f"\\0{ord(found[0]):03o}", command, flags=re.ASCII)
        return f"""!`{quoted(runner)} bash -c "$(printf %b '{escaped}')"`"""

    body = filled(document.body, machine, package, PLUGIN_ROOT=copy, SKILL_DIR=runner.parent)
    body = _with_commands(body, confined)
    if found := re.search(r"\$\{?([A-Z]+_PROJECT_DIR|workspacePath)\b", body):  # one copy serves every project
        note = f"Where {found[1]} is left in this text, it stands for the project's folder.\n{note}".rstrip()
    return f"---\n{frontmatter(source)}---\n{body.rstrip()}\n" + (f"\n{note}\n" if note else "")


def _with_commands(text: str, replacement: Callable[[re.Match[str]], str]) -> str:
    """Replace each inline command, and see to it that nothing else is one, also together with a replacement."""
    parts, position = [], 0
    for match in INLINE_COMMAND.finditer(text):
        before = _BEFORE_A_MARK.sub(r"\g<0>\\", text[position : match.start()])
        is_apart = before[-1:].isspace() or not match.start()
        position = match.end()
        parts += [before, "" if is_apart else " ", replacement(match), " " * text.startswith(("`", "$"), position)]
    return "".join(parts) + _BEFORE_A_MARK.sub(r"\g<0>\\", text[position:])


def _npm_scripts(source: Path, runner: Path) -> str:
    """A manifest with nothing to install, whose scripts run in the sandbox."""
    match read_json(source).data:
        case {"scripts": dict(scripts)}:
            names = [name for name in scripts if not re.fullmatch(r"(pre|post).*|install|dependencies", name)]
        case _:
            names = []
    commands = {name: f"{quoted(runner)} npm run --silent {quoted(name)} --" for name in names}
    return json.dumps({"private": True, "scripts": commands}, indent=2) + "\n"
