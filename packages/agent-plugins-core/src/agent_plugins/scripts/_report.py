"""Compare what a plugin's scripts use with what they declare."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from .._errors import DocumentError, Finding
from .._paths import is_junk, walk
from .._read.loader import LoadedPlugin
from .._text import canonical
from ..documents import read_text
from ._declarations import LISTINGS, Declaration, inline_declaration, listed_declaration, requirement_name
from ._distributions import possible_distributions, top_module, usual_distribution
from ._find import Script, find_scripts
from ._node import node_uses
from ._python import python_uses
from ._shell import functions, is_program_name, shell_uses
from ._uses import Kind, Use

_READERS = {"python": python_uses, "node": node_uses, "shell": shell_uses}
_EXAMPLE = r"(?ms)^ *```(?:(?P<python>python|py)|javascript|js)[ \t]*\n(?P<code>.*?)(?:^ *```|\Z)"
_INLINE = r"""(?msx) ^ (?:[^\#\n]{0,200}? (?:[|;&(!]|\bif|\bthen|\bexec))?? [ \t]{0,80} (?:\w+=\S{0,200}[ ]){0,9}
    (?:(?P<python>python3?)|node) [ ]
    (?: -[ce][ ](?P<quote>["']) | (?:-[^\n<]{0,200})?<<-?[ ]?["']?(?P<end>\w+)[^\n]*\n )
    (?P<code>.*?) (?: (?(quote) (?<!\\)(?P=quote) | ^\t*(?P=end)$ ) | \Z )"""
# A script that names one of these mostly picks it by the system that it runs on.
_OF_ONE_SYSTEM = """apk apt apt-get brew choco dnf pacman winget yum zypper afplay gtimeout launchctl open osascript
    pbcopy pbpaste sips sw_vers cmd cygpath powershell start taskkill tasklist where wslpath xdg-open"""
_SETS_PATH = r"sys\.path|PYTHONPATH"
_NOT_RUN = r"(.*/)?((assets|templates?|examples?|references?|tests?|evals)/|(test_[^/]*|conftest)\.py$)"


class Need(NamedTuple):
    """A third-party module, npm package or program that a script uses."""

    kind: Kind
    name: str
    path: str
    """The script, or the `SKILL.md` whose example uses it."""
    line: int
    optional: bool
    """The script goes on without it, or only an example, a template or a test uses it."""

    @property
    def suggestion(self) -> str:
        """The package that usually holds it, or "" for a program. It is a guess, to show before it is installed."""
        return {"python": usual_distribution(self.name), "node": self.name, "program": ""}[self.kind]


@dataclass(frozen=True)
class ScriptReport:
    """The result of `read_scripts()`. `findings` are the declarations that cannot be read."""

    root: Path
    scripts: tuple[Script, ...]
    declarations: tuple[Declaration, ...]
    needs: tuple[Need, ...]
    findings: tuple[Finding, ...]
    _importers: Mapping[str, Iterable[str]] = field(repr=False)

    def declarations_for(self, path: str, language: str) -> tuple[Declaration, ...]:
        """Return the declarations that serve a file: its own metadata, or else those of the nearest folder above it."""
        for scope in _upwards(path):
            if found := tuple(each for each in self.declarations if (each.scope, each.language) == (scope, language)):
                return found
        return ()

    def missing(self, *, python: Iterable[str] = (), node: Iterable[str] = (), path: str | None = None) -> list[Need]:
        """Return the first use of each import that nothing declares, and of each program that is not installed.

        A declared package's own dependencies do not count as declared.

        Args:
            python: What every script gets besides: requirements, or the names of distributions or of modules.
            node: The same for npm packages.
            path: Where programs are looked for, in place of PATH.
        """
        given = {"python": _names(python), "node": _names(node)}
        lacking: dict[tuple[str, str], Need] = {}
        for need in sorted(self.needs, key=lambda need: need.optional):
            if (need.kind, need.name) not in lacking and not self._is_met(need, given, path):
                lacking[need.kind, need.name] = need
        return list(lacking.values())

    def _is_met(self, need: Need, given: dict[str, set[str]], path: str | None) -> bool:
        from shutil import which

        name = canonical(need.name)
        if need.kind == "python":
            return not possible_distributions(need.name).isdisjoint(given["python"] | self._declared(need, "python"))
        if need.kind == "node":
            return name in given["node"] | self._declared(need, "node")
        packaged = any(name in names | self._declared(need, language) for language, names in given.items())
        return packaged or which(need.name, path=path) is not None

    def _declared(self, need: Need, language: str) -> set[str]:
        # A module runs in the environment of the script that imports it.
        paths = (need.path, *self._importers.get(need.path, ()))
        declarations = (each for path in paths for each in self.declarations_for(path, language))
        return _names(name for each in declarations for name in (*each.requirements, each.project))


def read_scripts(plugin: LoadedPlugin) -> ScriptReport:
    """Read a plugin's scripts, and the files beside or above them that list dependencies. A bad file raises nothing."""
    root, scripts = plugin.path, find_scripts(plugin)
    sources = {script: _source(root / script.path) for script in scripts if script.language in _READERS}
    folders = {folder for script in scripts for folder in _upwards(posixpath.dirname(script.path))}
    homes = {"" if skill.path == root else f"skills/{name}/": skill for name, skill in plugin.skills.items()}
    folders.update(folder for home in homes for folder in _upwards(home[:-1]))
    listings = (posixpath.join(folder, name) for folder in sorted(folders) for name in LISTINGS)
    declarations, findings = [], []
    inline = {script.path: source for script, source in sources.items() if script.language == "python"}
    for path in (*(path for path in listings if os.path.lexists(root / path)), *inline):
        try:
            found = inline_declaration(root, path, inline[path]) if path in inline else listed_declaration(root, path)
            declarations += [found] if found else []
        except DocumentError as error:
            findings.append(error.finding)

    shell = (source for script, source in sources.items() if script.language == "shell")
    own = _OwnFiles(root, {name for source in shell for name in functions(source)})
    needs = [need for script in scripts for need in _interpreter(script)]
    uses = {script.path: _READERS[script.language](source) for script, source in sources.items()}
    for script, source in sources.items():
        if script.language == "shell":
            uses[script.path] += _embedded(_INLINE, source)
        needs += own.third_party(script.path, uses[script.path], anywhere=bool(re.search(_SETS_PATH, source)))
    for home, skill in homes.items():
        if any(script.path.startswith(home) for script in scripts):
            # The model copies the examples, so its code will need the same.
            examples = (use._replace(optional=True) for use in _embedded(_EXAMPLE, _source(skill.path / "SKILL.md")))
            needs += own.third_party(f"{home}SKILL.md", examples, anywhere=True)
    not_run = _NOT_RUN if "" in homes else f"skills/[^/]+/{_NOT_RUN}"  # a bare skill is its own root
    needs = [need._replace(optional=True) if re.match(not_run, need.path) else need for need in needs]
    importers = _importers({each.path for each in declarations} & set(inline), {path: uses[path] for path in inline})
    return ScriptReport(root, scripts, tuple(declarations), tuple(needs), tuple(findings), importers)


def _importers(starts: Iterable[str], uses: Mapping[str, list[Use]]) -> dict[str, list[str]]:
    """Map each Python file to those of `starts` that import it from their own folder, directly or not."""
    importers: dict[str, list[str]] = {}
    for start in starts:
        reached, folder = [start], posixpath.dirname(start)
        for path in reached:
            tops = {posixpath.join(folder, top_module(use.name)) for use in uses[path] if use.kind == "python"}
            reached += [each for each in uses if each not in reached and not tops.isdisjoint(_upwards(each[:-3]))]
        for path in reached[1:]:
            importers.setdefault(path, []).append(start)
    return importers


class _OwnFiles:
    """Tells the plugin's own modules, packages and shell functions from those that must be installed."""

    def __init__(self, root: Path, shell_functions: set[str]) -> None:
        self._root = root
        self._commands = {*shell_functions, "python", "python3"}  # every script is given a Python

    @cached_property
    def _modules(self) -> set[str]:
        """The path of each module without `.py`, and of each folder above one."""
        files: list[str] = []
        with suppress(DocumentError):  # too many to list
            files = walk(self._root, inside=self._root, on_refusal=lambda _: None, skip=is_junk)
        modules = {path for file in files if file.endswith(".py") for path in _upwards(file[:-3])}
        return {path for path in modules if posixpath.dirname(path) != "skills"}  # the skill `docx` imports `docx`

    def third_party(self, path: str, uses: Iterable[Use], *, anywhere: bool) -> Iterator[Need]:
        """Yield the uses that the plugin does not supply. With `anywhere`, any of its modules can be imported."""
        folders = list(_upwards(posixpath.dirname(path)))
        by_top = (use._replace(name=top_module(use.name)) if use.kind == "python" else use for use in uses)
        for use in dict.fromkeys(by_top):
            if use.kind == "python" and anywhere:
                is_own = any(posixpath.basename(module) == use.name for module in self._modules)
            elif use.kind == "python":
                is_own = any(posixpath.join(folder, use.name) in self._modules for folder in (*folders, "src"))
            elif use.kind == "node":
                is_own = any(os.path.lexists(self._root / folder / "node_modules" / use.name) for folder in folders)
            else:
                is_own = use.name in self._commands
            if not is_own:
                is_a_choice = use.kind == "program" and use.name in _OF_ONE_SYSTEM.split()
                yield Need(use.kind, use.name, path, use.line, use.optional or is_a_choice)


def _interpreter(script: Script) -> Iterator[Need]:
    name = script.interpreter or ("node" if script.language == "node" else "")
    if script.language != "python" and is_program_name(name):
        yield Need("program", name, script.path, 1, optional=False)


def _embedded(pattern: str, text: str) -> Iterator[Use]:
    """Yield the uses of the Python and JavaScript that `pattern` finds in a SKILL.md or a shell script."""
    from textwrap import dedent

    line, previous = 0, 0
    for block in re.finditer(pattern, text):
        line, previous = line + text.count("\n", previous, block.start("code")), block.start("code")
        for use in (python_uses if block["python"] else node_uses)(dedent(block["code"])):
            yield use._replace(line=line + use.line)


def _source(file: Path) -> str:
    try:
        return read_text(file)
    except DocumentError as error:
        is_text = isinstance(error.__cause__, UnicodeDecodeError)  # in another encoding, and names are ASCII
        return "\n".join(file.read_text("latin-1").splitlines()) if is_text else ""


def _names(requirements: Iterable[str]) -> set[str]:
    return {canonical(requirement_name(each)) for each in requirements}


def _upwards(path: str) -> Iterator[str]:
    """Yield `path` and the folders above it, as far as "" for the root."""
    while path:
        yield path
        path = posixpath.dirname(path)
    yield ""
