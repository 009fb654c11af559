"""Resolve the paths of grants, and list the places that grants do not open. A place is a path without links."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import agent_plugins
import splox
from agent_plugins import StdioServer
from splox.machine import NAMESPACE, Machine, Package, warn_once

from .._base.json_files import tree_state
from .._lock.format import lock_path
from .._permissions.model import WORKSPACE, Permissions, how_to_grant
from ..sandbox import Confinement, support
from ..sandbox._paths import as_on_disk

Warn = Callable[[str], None]

_OF_THE_ROOT = ("plugin.json", "packages", "skills", NAMESPACE, "mcp.json")
# uv and npm look for these in the folders above a package.
_PICKED_UP = ("pyproject.toml", "uv.toml", "uv.lock", ".python-version", "package.json", ".npmrc")
# Below the home folder. A grant of a folder that holds one of these does not open it: only a grant of its own does.
_SECRETS = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".pgpass", ".password-store", ".vault-token"),
    *(".git-credentials", ".npmrc", ".yarnrc.yml", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml"),
    *(".m2/settings.xml", ".gradle/gradle.properties", ".gem/credentials", ".terraform.d", ".pip", ".config/pip"),
    *(".config/gcloud", ".config/gh", ".config/git/credentials", ".config/uv", ".local/share/uv/credentials"),
    *(".local/share/keyrings", ".cache/huggingface/token", ".claude/.credentials.json", ".codex/auth.json"),
    *(".gemini/oauth_creds.json", ".gemini/.env", ".local/share/opencode/auth.json"),
    *(".mozilla", ".config/google-chrome", ".config/chromium", ".bash_history", ".zsh_history", ".zsh_sessions"),
    *("Library/Keychains", "Library/Cookies", "Library/Safari", "Library/Application Support/pip"),
    *("Library/Application Support/Firefox", "Library/Application Support/Google/Chrome"),
)
# The variables that move a folder out of the home folder.
_MOVED_BY = {
    ".claude/": "CLAUDE_CONFIG_DIR",
    ".codex/": "CODEX_HOME",
    ".config/": "XDG_CONFIG_HOME",
    ".local/share/": "XDG_DATA_HOME",
}


def real(path: Path) -> Path:
    return as_on_disk(Path(os.path.realpath(path)))  # unlike `resolve`, it never raises


def within(path: Path, places: Iterable[Path]) -> bool:
    # As text, since `is_relative_to` is many times slower.
    start = f"{path}/"
    return any(start.startswith(str(place).rstrip("/") + "/") for place in places)


def may_be_within(path: Path, places: Iterable[Path]) -> bool:
    """`within`, for places that are forbidden: some file systems do not tell letter cases apart."""
    return within(Path(str(path).casefold()), (Path(str(place).casefold()) for place in places))


def covers(grants: Iterable[Path], place: Path, protected: Iterable[Path]) -> bool:
    """Whether a grant holds `place`. Inside a `protected` folder, only a grant of that folder or of less counts."""
    around = [folder for folder in protected if may_be_within(place, [folder])]
    return any(place.is_relative_to(grant) and all(map(grant.is_relative_to, around)) for grant in grants)


def secret_places(machine: Machine) -> list[Path]:
    """The usual places of the user's keys and logins."""
    return [*dict.fromkeys(map(real, in_home(machine, _SECRETS)))]


def in_home(machine: Machine, names: Sequence[str]) -> list[Path]:
    """The paths of these names below the home folder, and where the person's variables have moved them."""
    paths = [home / name for home in {real(Path.home()), real(machine.user_home)} for name in names]
    for start, variable in _MOVED_BY.items():
        if (folder := Path(machine.environ.get(variable, ""))).is_absolute():
            paths += [folder / name.removeprefix(start) for name in names if name.startswith(start)]
    return paths


def without_secrets(confinement: Confinement, secrets: Iterable[Path]) -> Confinement:
    """Close the `secrets`, which lie in granted folders, but for the paths in them that have their own grant."""
    read, write = confinement.read, confinement.write
    closed = [path for path in secrets if path not in write and os.path.lexists(path)]
    protected = [*confinement.hidden, *confinement.frozen]
    return replace(
        confinement,
        hidden=[*confinement.hidden, *(path for path in closed if path not in read)],
        frozen=[*confinement.frozen, *(path for path in closed if path in read)],
        own_read=[*confinement.own_read, *(p for p in read if within(p, closed) and not within(p, confinement.hidden))],
        own_write=[*confinement.own_write, *(p for p in write if within(p, closed) and not within(p, protected))],
    )


def hidden_places(machine: Machine) -> list[Path]:
    """The folders that neither a plugin nor an agent may see."""
    places = [real(place) for place in (machine.home, *machine.hidden)]
    if machine.data_root and not within(real(machine.workspace), [real(machine.data_root)]):
        places.append(real(machine.data_root))
    return places


def working_places(machine: Machine) -> list[Path]:
    """The workspace, and the home folder if it lies right beside it, as that of an evaluation's run does."""
    workspace, home = real(machine.workspace), real(machine.user_home)
    return [workspace, home] if home.parent == workspace.parent else [workspace]


def unhidden_places(machine: Machine, places: Iterable[Path]) -> list[Path]:
    """Those of `places` that stay visible in a hidden folder, as an evaluation's workspace does. None in the home."""
    workspace, hidden = real(machine.workspace), hidden_places(machine)
    if not within(workspace.parent, hidden) or may_be_within(workspace, [real(machine.home)]):
        return []
    working = working_places(machine)
    inside = [place for place in hidden if within(place, working)]
    return [place for place in places if within(place, working) and not within(place, inside)]


def is_private(machine: Machine) -> Callable[[Path], bool]:
    """Tells whether a place is one that nothing may read on behalf of a plugin or an agent."""
    hidden = [*hidden_places(machine), Path("/proc"), Path("/dev/fd")]  # these hold our own keys and open files
    visible = unhidden_places(machine, working_places(machine))
    inside = [place for place in hidden if within(place, visible)]
    return lambda place: may_be_within(place, inside if within(place, visible) else hidden)


def skill_copies(machine: Machine) -> Path:
    """Holds the copies of plugins that models are given. Agents can read it, though it lies in a hidden folder."""
    return real((machine.data_root or tree_state(machine)) / "skills")


def sealed_places(machine: Machine) -> list[Path]:
    """The lock and the installed plugins, which neither a plugin nor an agent may change."""
    return [real(lock_path(machine)), real(machine.tree / "plugins")] if machine.tree.is_dir() else []


def frozen_places(machine: Machine, writer: Package, writable: Sequence[Path], warn: Warn = warn_once) -> list[Path]:
    """The places that a plugin may not change even inside `writable`: any plugin, Splox and its Python."""
    places = [*sealed_places(machine), *(package.path for package in machine.mounted)]
    if not writable:
        return [real(place) for place in places]
    places += installation_places(writable)
    if (tree := real(machine.tree)).is_dir():
        places += [path for path in (*tree.glob("packages/*"), *tree.glob("plugins/*")) if path.is_symlink()]
        # A grant of the tree, or of a folder in it, is meant for the user's own files there.
        is_open = any(path.is_relative_to(tree) for path in writable)
        if is_open and within(tree, writable) and (reason := _why_root_is_closed(machine, writer)):
            warn(f"{writer.name} may not write in {tree} {reason}")
            is_open = False
        places += _tree_parts(machine, tree, writable) if is_open else [tree]
    return [real(place) for place in places]


def installation_places(writable: Sequence[Path]) -> list[Path]:
    """Where the code of Splox and of its Python is, without any of the `writable` folders that lie among it."""
    # Run from a checkout, Splox is imported from folders outside its Python.
    places = [Path(folder).parent for folder in (*splox.__path__, *agent_plugins.__path__)]
    for prefix in {real(Path(sys.prefix)), real(Path(sys.base_prefix))}:
        holds_a_grant = any(path.is_relative_to(prefix) for path in writable)  # as /usr does /usr/src/app
        places += [prefix / name for name in ("bin", "lib", "lib64", "pyvenv.cfg")] if holds_a_grant else [prefix]
    return [real(place) for place in places if place.exists()]


def root_runs_code(machine: Machine) -> bool:
    """Whether the tree's root has local servers or hooks, which would load a module put beside them."""
    root = _root(machine)
    has_hooks = any((machine.tree / NAMESPACE / name).exists() for name in ("hooks.json", "command-hooks.json"))
    return has_hooks or any(isinstance(each, StdioServer) for each in (root.plugin.servers.values() if root else ()))


def _why_root_is_closed(machine: Machine, writer: Package) -> str | None:
    """Why a new file right in the tree could gain a plugin more than its grants."""
    if not support().mediates:
        return "since this machine's sandbox cannot keep the tree's own files from being made. Work in another folder."
    if writer.kind != "root" and root_runs_code(machine):
        return (
            "while that has local servers or hooks of its own, which would load a module put beside them. "
            "Work in another folder, or move them to packages/."
        )
    return None


def _root(machine: Machine) -> Package | None:
    return next((package for package in machine.packages().values() if package.kind == "root"), None)


def _tree_parts(machine: Machine, tree: Path, writable: Sequence[Path]) -> list[Path]:
    parts = [*tree_code(machine), *(tree / name for name in (".git", ".venv", "node_modules"))]
    return [part for part in parts if os.path.lexists(part) or within(part, writable)]


def tree_code(machine: Machine) -> list[Path]:
    """The files that make the tree's root a plugin, its own packages, and the settings that their servers read."""
    names = set()
    if root := _root(machine):
        for server in root.plugin.servers.values():
            words = [server.command, *server.args] if isinstance(server, StdioServer) else []
            names |= {word.removeprefix("${PLUGIN_ROOT}/").removeprefix("./").partition("/")[0] for word in words}
    present = [path for path in machine.tree.glob("*") if path.name in names]
    return [*present, *(machine.tree / name for name in (*_OF_THE_ROOT, *_PICKED_UP))]


def workspace_is_grantable(machine: Machine) -> bool:
    """Starting Splox in the home folder, above it or among the user's keys must not hand those over."""
    workspace = real(machine.workspace)
    return not (real(Path.home()).is_relative_to(workspace) or may_be_within(workspace, secret_places(machine)))


def needs_own_grant(machine: Machine, path: Path) -> bool:
    """Whether only the person may name `path` in a grant: the home folder or more, their keys, or Splox's home."""
    is_broad = any(real(home).is_relative_to(real(path)) for home in (Path.home(), machine.user_home))
    return is_broad or may_be_within(real(path), [*secret_places(machine), real(machine.home)])


def spelled(machine: Machine, grant: str) -> Path:
    """The path of a grant, with its links."""
    if grant.startswith(WORKSPACE):
        return real(machine.workspace) / grant.removeprefix(WORKSPACE).lstrip("/")
    return Path(grant).expanduser()  # the home that the user accepted it for, whatever a run sets HOME to


def usual_spellings(machine: Machine, places: Sequence[Path]) -> list[Path]:
    """The person's own paths for their home and their working folder, which may lead to `places` through links."""
    paths = filter(Path.is_absolute, [machine.user_home, machine.workspace, Path(machine.environ.get("PWD", ""))])
    return [
        path for path in paths if any(within(place, [real(path)]) or within(real(path), [place]) for place in places)
    ]


def granted_places(
    machine: Machine, package: Package, permissions: Permissions, warn: Warn = warn_once
) -> tuple[list[Path], list[Path]]:
    """The places that the permissions let a plugin read, and those that they let it write."""
    workspace, secrets, is_grantable = real(machine.workspace), secret_places(machine), workspace_is_grantable(machine)

    # Links in these are untrusted, as they may come from a cloned repository or from the plugin itself.
    untrusted = [spelled(machine, grant) for grant in permissions.write]

    def places(grants: Iterable[str], flag: str) -> list[Path]:
        found = []
        for grant in grants:
            path, relative = spelled(machine, grant), grant.startswith(WORKSPACE)
            bounds = [workspace] if relative else [real(each) for each in untrusted if each in path.parents]
            if relative and (not is_grantable or may_be_within(real(path), secrets)):
                warn(
                    f"{package.name} does not get {grant}, since the workspace is {workspace}. Work in another folder, "
                    f"or grant it by name: {how_to_grant(package, {flag: [str(path)]})}"
                )
            elif bounds and not within(real(path), bounds):
                warn(f"{package.name} does not get {grant}, since a link leads from there to {real(path)}.")
            else:
                found.append(real(path))
        return found

    read, write = places(permissions.read, "read"), places(permissions.write, "write")
    if machine.containment and not machine.containment.allows_some(package.name):  # a run writes only inside itself
        return [*read, *write], [path for path in write if within(path, [workspace])]
    return read, write
