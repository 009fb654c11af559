"""The one place that reads the environment and knows where a machine keeps its things."""

import dataclasses
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from agent_plugins import AgentPluginError, LoadedSkill
from agent_plugins.documents import DocumentError, did_you_mean

from ._containment import Containment
from ._data import data_folder, is_waiting, set_generation
from ._errors import InputError, warn_once
from ._loading import load_current
from ._package import Package, package_folders
from ._trees import OWN, remember, tree_id

RELAY = "SPLOX_GATE"
"""The variable that gives a process in the agent's shell the socket of the gate outside."""

_TURN_VARIABLES = {
    "api_url": "SPLOX_API_URL",
    "grant": "SPLOX_GRANT",
    "chat_id": "SPLOX_CHAT_ID",
    "turn_id": "SPLOX_TURN_ID",
    "tool_call_id": "SPLOX_TOOL_CALL_ID",
    "client": "SPLOX_CLIENT",
}
_OF_ONE_REPOSITORY = [
    f"GIT_{name}"
    for name in ("DIR", "WORK_TREE", "INDEX_FILE", "COMMON_DIR", "OBJECT_DIRECTORY", "NAMESPACE", "PREFIX")
]


@dataclass(frozen=True, eq=False)
class Machine:
    """A tree, a home and a workspace. It reads the tree once: `replace()` returns a copy that reads it again."""

    tree: Path
    """The folder that belongs in git: plugins, agents, the lock."""
    home: Path
    """The private folder: policy, keys, the plugins' data, the audit log, databases."""
    workspace: Path
    """The caller's working directory."""
    environ: Mapping[str, str] = field(default_factory=dict, repr=False)
    api_url: str | None = None
    grant: str | None = field(default=None, repr=False)
    chat_id: str | None = None
    turn_id: str | None = None
    tool_call_id: str | None = None
    refused: frozenset[str] = frozenset()
    """Left out of this view: packages by name, and single skills as `<package>/<skill>`."""
    hidden: tuple[Path, ...] = ()
    """Paths that an agent's shell and file tools must not see."""
    stand_ins: Mapping[str, Callable[[], Any]] = field(default_factory=dict)
    """Mock servers by address: each function makes an `mcp` server object that replaces the real server."""
    model: str | None = None
    """The model that the person chose on the platform."""
    mounted: tuple[Package, ...] = ()
    """Packages from outside the tree, which take the place of any of the same name."""
    data_root: Path | None = None
    """Where the plugins' data, memory and conversations go instead of `home`."""
    containment: Containment | None = None
    """Set for an evaluation's run, which may change nothing outside itself."""
    client: str | None = None
    """The other program whose model is acting, such as `codex`. It is for the audit log, and decides nothing."""

    @classmethod
    def from_environment(cls, environ: Mapping[str, str] = os.environ) -> "Machine":
        turn: dict[str, Any] = {name: environ.get(variable) or None for name, variable in _TURN_VARIABLES.items()}
        if turn["api_url"]:
            turn["api_url"] = turn["api_url"].rstrip("/")
        return cls(
            workspace=_working_directory(),  # first, since a relative tree or home needs it too
            tree=_real(environ.get("SPLOX_TREE_DIR") or "~/harness", environ),
            home=_real(environ.get("SPLOX_HOME") or "~/.splox", environ),
            environ=dict(environ),
            **turn,
        )

    def replace(self, **changes: Any) -> "Machine":
        return dataclasses.replace(self, **changes)

    def packages(self) -> Mapping[str, Package]:
        """Return the packages by name: the root, `packages/`, then `plugins/`. A broken one only gets a warning."""
        return self._loaded

    def package(self, name: str) -> Package:
        """Return one package, without reading the others. Raises `InputError` if there is none of that name."""
        if package := self._found.get(name):
            return package
        if not self.tree.is_dir() and not self.mounted:
            raise InputError(f"There is no machine tree at {self.tree}. Run `splox init`, or set SPLOX_TREE_DIR.")
        hint = did_you_mean(name, self._found) or f"It has: {', '.join(self._found) or 'none'}."
        raise InputError(f"The tree at {self.tree} has no package {name!r}. {hint}")

    def skills(self, package: Package) -> dict[str, LoadedSkill]:
        """Return the package's skills, without the refused ones."""
        skills = package.plugin.skills
        return {name: skill for name, skill in skills.items() if f"{package.name}/{name}" not in self.refused}

    def state_dir(self) -> Path:
        """Return the private folder for what runs store, and create it if needed."""
        path = self.data_root or self.home
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return path

    def data_dir(self, package: Package) -> Path:
        """Return the package's `PLUGIN_DATA`, and create it if needed. No other tree or plugin shares it."""
        if self.data_root:
            path = self.state_dir() / "data" / package.name
        else:
            owner = None if package.kind == "installed" else OWN
            owner = owner if self.has_in_tree(package) else f"at {package.path}"
            path = data_folder(self.home, self.tree, self.tree_id, package.name, owner)
        path.mkdir(parents=True, exist_ok=True)
        return path

    def has_data_by_name(self, name: str) -> bool:
        """Return whether an unclaimed data folder of this name is left from before `trees.json`."""
        return is_waiting(self.home, self.tree_id, name)

    def has_in_tree(self, package: Package) -> bool:
        """Return whether the package is the tree's own, and not one mounted from outside."""
        return package not in self.mounted or package.path in (
            self.tree,
            *(self.tree / folder / package.name for folder in ("packages", "plugins")),
        )

    @property
    def tree_id(self) -> str:
        """The id of this tree in the home. It stays the same when the tree is moved."""
        return tree_id(self.home, self.tree, lambda: self._package_keys)

    def remember_tree(self) -> None:
        """Store `tree_id`, so that adding packages cannot make this tree look like another that has moved."""
        remember(self.home, self.tree, self.tree_id)

    def set_generation(self, name: str, generation: int) -> None:
        """Record which of the plugins ever installed as `name` is there now. That selects its data folder."""
        set_generation(self.home, self.tree, self.tree_id, name, generation)

    def path(self, typed: str | os.PathLike[str], *, start: Path | None = None) -> Path:
        """Expand a typed path: `~` is `user_home`, and a relative one begins at `start`, else at the workspace."""
        return (start or self.workspace) / _expanded(typed, self.environ)

    @property
    def is_relayed(self) -> bool:
        """Whether this process runs in an agent's shell, which hides `home`. It must then ask the gate outside."""
        return bool(self.environ.get(RELAY))

    @property
    def user_home(self) -> Path:
        """The person's home folder, as this machine's environment has it."""
        return _expanded("~", self.environ)

    @property
    def cache(self) -> Path:
        """Downloads that all of this user's homes share, and that can be fetched again."""
        return self.path(self.environ.get("XDG_CACHE_HOME") or "~/.cache") / "splox"

    @property
    def search_path(self) -> str:
        """PATH for the programs that we start. Our interpreter's folder is first, so that `python` has `mcp`."""
        return os.pathsep.join([str(Path(sys.executable).parent), self.environ.get("PATH") or os.defpath])

    @property
    def git_environ(self) -> dict[str, str]:
        """The variables to run git with. It asks nothing, and works in its own folder even if a git hook started us."""
        variables = {name: value for name, value in self.environ.items() if name not in _OF_ONE_REPOSITORY}
        return variables | {"PATH": self.search_path, "GIT_TERMINAL_PROMPT": "0"}

    def variables(self) -> dict[str, str]:
        """Return the variables with which a child process acts on this machine and for this turn."""
        turn = {variable: value for name, variable in _TURN_VARIABLES.items() if (value := getattr(self, name))}
        return {"SPLOX_TREE_DIR": str(self.tree), "SPLOX_HOME": str(self.home), **turn}

    @cached_property
    def _found(self) -> dict[str, Package]:
        found: dict[str, Package] = {}
        for package in (*self._root(), *package_folders(self.tree)):
            if (first := found.setdefault(package.name, package)) is not package:
                warn_once(f"{package.path} is skipped: {first.path} has the same name. Rename one of them.")
        found |= {package.name: package for package in self.mounted}
        return {name: package for name, package in found.items() if name not in self.refused}

    @cached_property
    def _package_keys(self) -> set[str]:
        """The packages by which a moved tree is recognised. A clone may have some only in its lock."""
        packages = list(package_folders(self.tree))
        installed = [package.name for package in packages if package.kind == "installed"]
        with suppress(InputError):
            packages += self._root()
        with suppress(OSError, ValueError, LookupError, TypeError):  # the gate says what is wrong with it
            installed += json.loads((self.tree / "splox.lock").read_bytes())["plugins"]
        own = [package.name for package in packages if package.kind != "installed"]
        return {*(f"installed/{name}" for name in installed), *(f"{OWN}/{name}" for name in own)}

    def _root(self) -> Iterator[Package]:
        if (self.tree / "plugin.json").exists():
            try:
                yield Package(load_current(self.tree, require_schema=False).name, self.tree, "root")
            except AgentPluginError as error:
                raise InputError(str(error)) from error

    @cached_property
    def _loaded(self) -> dict[str, Package]:
        loaded = {}
        for name, package in self._found.items():
            try:
                findings = package.plugin.findings
            except AgentPluginError as error:
                warn_once(f"The package {name} is skipped: {error}")
                continue
            for one in findings:  # without their own severity, as each is shown as a warning
                warn_once(str(DocumentError(one.path, one.line, one.message, one.fix)))
            loaded[name] = package
        return loaded


def _working_directory() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise InputError("The working directory has been deleted. Change to another folder.") from None


def _real(typed: str, environ: Mapping[str, str]) -> Path:
    return Path(os.path.realpath(_expanded(typed, environ)))  # `resolve` raises RuntimeError for a link that loops


def _expanded(typed: str | os.PathLike[str], environ: Mapping[str, str]) -> Path:
    path = Path(typed)
    if path.parts[:1] == ("~",) and (home := environ.get("HOME")):
        return Path(home, *path.parts[1:])
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own raises for a name like ~$draft.docx)


_bound: ContextVar[Machine | None] = ContextVar("machine", default=None)


def current() -> Machine:
    """Return the machine that is bound to this context, or else the one that the environment describes."""
    return _bound.get() or Machine.from_environment()


@contextmanager
def bind(machine: Machine) -> Iterator[Machine]:
    """Make `machine` the current one for this thread or task, and for the tasks that it starts."""
    token = _bound.set(machine)
    try:
        yield machine
    finally:
        _bound.reset(token)
