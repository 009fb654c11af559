"""The boundary of an agent's shell and file tools, and of whatever else reads a path for a model."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from splox.machine import Machine

from .._base.json_files import file_name
from .._paths.places import (
    covers,
    hidden_places,
    installation_places,
    may_be_within,
    real,
    root_runs_code,
    sealed_places,
    secret_places,
    skill_copies,
    tree_code,
    unhidden_places,
    usual_spellings,
    within,
    without_secrets,
    working_places,
)
from ..sandbox import Confinement
from .grants import ShellGrants, is_isolated, shell_grants
from .repository import enclosing_repository, git_folders, ignored_places, run_git, work_tree_marks
from .tool_settings import plain_cargo_settings
from .toolchains import toolchain_places


@dataclass(frozen=True)
class Boundary:
    """Where the owner's agents may read and write. Its methods take places: absolute paths without links."""

    machine: Machine

    @cached_property
    def grants(self) -> ShellGrants:
        return shell_grants(self.machine)

    @cached_property
    def workspace(self) -> Path:
        return real(self.machine.workspace)

    @cached_property
    def user_home(self) -> Path:
        """Where the toolchains and secrets are, also when a run has a home folder of its own."""
        return real(Path.home() if is_isolated(self.machine) else self.machine.user_home)

    @cached_property
    def folder(self) -> Path:
        """Holds what the shell keeps for this workspace between commands."""
        return real(self.machine.data_root or self.machine.home) / "shell" / file_name(self.workspace)

    @property
    def temporary(self) -> Path:
        return self.folder / "tmp"

    @property
    def caches(self) -> Path:
        return self.folder / "caches"

    @property
    def settings(self) -> Path:
        """Holds copies of the user's settings for git and the package managers, which the shell can only read."""
        return self.folder / "settings"

    @cached_property
    def skills(self) -> Path:
        return skill_copies(self.machine)

    @cached_property
    def working(self) -> list[Path]:
        """The places that are writable without a grant. A workspace that holds the home folder is not."""
        homes = (self.user_home, real(Path.home()))
        places = working_places(self.machine) if is_isolated(self.machine) else [self.workspace]
        places = [place for place in places if not any(home.is_relative_to(place) for home in homes)]
        if self.workspace in places and not is_isolated(self.machine):
            places += [
                each for each in git_folders(self._repository or self.workspace) if each.parent != self.workspace
            ]
        return places

    @cached_property
    def writable(self) -> list[Path]:
        return [*self.working, *self._granted_write]

    @cached_property
    def readable(self) -> list[Path]:
        """The writable and the granted places, without the system, the toolchains and the plugins."""
        return [*self.writable, *self._granted(self.grants.permissions.read)]

    @property
    def can_be_widened(self) -> bool:
        return not (self.grants.everything or is_isolated(self.machine) or self.machine.is_relayed)

    def holds(self, place: Path, *, write: bool = False) -> bool:
        """Whether `place` is the agent's to work with: in its workspace, in its temporary folder, or granted."""
        if self.grants.everything or self.is_own(place):
            return True
        places = self.writable if write else self.readable
        return covers(places, place, self._secrets if self._is_secret(place) else ())

    def allows(self, place: Path, *, write: bool = False) -> bool:
        """`holds`, and for reading also the system, the toolchains and the plugins."""
        if self.holds(place, write=write):
            return True
        if write or self._is_secret(place):
            return False
        return self._is_installed(place) or place.is_relative_to(self.skills)

    @cached_property
    def frozen_code(self) -> list[Path]:
        """The code in writable folders that runs unconfined: Splox's and the tree's. It needs a grant of its own."""
        machine = self.machine
        parts = installation_places(self.working)
        if machine.tree.is_dir():
            parts += [part for part in map(real, tree_code(machine)) if part not in self.working]
            parts += [real(machine.tree)] if root_runs_code(machine) else []
        parts = [part for part in parts if within(part, self.writable) and part not in self._granted_write]
        return [] if self.grants.everything else parts

    def is_frozen(self, place: Path) -> bool:
        """Whether a write must be refused. Undoing it would be too late: a script could have us run it meanwhile."""
        return within(place, self.frozen_code) and not covers(self._granted_write, place, self.frozen_code)

    def closed_keys(self, place: Path, *, write: bool = False, below: bool = False) -> Path | None:
        """A place of keys that holds `place` and is not granted. With `below`, also one that exists inside it."""
        if self._is_secret(place) and not self.holds(place, write=write):
            return place
        inside = (each for each in self._secrets if below and may_be_within(each, [place]) and os.path.lexists(each))
        return next((each for each in inside if not self.holds(each)), None)

    def is_own(self, place: Path) -> bool:
        return within(place, [self.temporary, self.caches])

    def git(self, *arguments: str, **variables: str) -> list[str] | None:
        """Run git in the workspace with the user's settings, and split its output at NULs. None if it fails."""
        # The agent could have put a `git` of its own into a folder of PATH that it may write.
        folders = [one for one in map(Path, os.get_exec_path(self.machine.environ)) if one.is_absolute()]
        trusted = os.pathsep.join(str(one) for one in folders if not self.holds(real(one), write=True))
        environ = self.machine.environ
        variables |= {name: environ[name] for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL") if name in environ}
        return run_git(arguments, self.workspace, {**variables, "PATH": trusted, "HOME": str(self.user_home)})

    def confinement(self) -> Confinement:
        """The same boundary, for a sandbox. In a subfolder of a repository, git must also read the rest of that."""
        machine, everything = self.machine, self.grants.everything
        installed = (path for path, place in self._installed.items() if not self._is_secret(place))
        read, write = ([], [Path("/")]) if everything else ([*self.readable, *installed], self.writable)
        secrets, sealed = [] if everything else self._secrets, sealed_places(machine)
        if (top := self._repository) and not everything and not within(top, self.readable):
            if (ignored := ignored_places(top, self.workspace, self.git)) is None:
                # Without sight of the other files, git would commit them as deleted.
                read, write = ([each for each in paths if each not in git_folders(top)] for paths in (read, write))
            else:
                secrets, read = [*secrets, *(each for each in ignored if not self.allows(each))], [*read, top]
        opened = [path for path in self._granted_write if within(path, self.frozen_code)]
        confinement = Confinement(
            read=read,
            write=write,
            hidden=(hidden := hidden_places(machine)),
            frozen=[*sealed, *self.frozen_code],
            own_read=[self.settings, self.skills],
            own_write=[
                *(self.caches, *unhidden_places(machine, self.working)),
                *(path for path in opened if not within(path, [*sealed, *hidden])),
            ],
            existing=work_tree_marks(write),
            aliases=usual_spellings(machine, self.readable),
            network=self.grants.permissions.network,
            open_network=self.grants.open_network,
            listen=True,
            temporary=self.temporary,
            memory=None,
            processes=None,
        )
        is_open = _inside([*read, *self._installed.values()], str)
        return without_secrets(confinement, filter(is_open, secrets))

    @cached_property
    def _repository(self) -> Path | None:
        """The top of the user's repository that the workspace is a subfolder of, unless that holds a home folder."""
        top = None if is_isolated(self.machine) else enclosing_repository(self.workspace)
        if top is None or any(home.is_relative_to(top) for home in (self.user_home, real(Path.home()))):
            return None
        return top if (top / ".git").lstat().st_uid == os.getuid() else None

    @cached_property
    def _granted_write(self) -> list[Path]:
        return [*self._granted(self.grants.permissions.write)]

    def _granted(self, grants: tuple[str, ...]) -> Iterator[Path]:
        """A path that has become a link since it was granted leads to something that was not."""
        return (path for path in map(self.machine.path, grants) if real(path) == path)

    @cached_property
    def _secrets(self) -> list[Path]:
        places = [*secret_places(self.machine), *(real(self.machine.tree) / name for name in (".git", ".env"))]
        return [place for place in places if not within(place, self.working)]

    @cached_property
    def _installed(self) -> dict[Path, Path]:
        """The system, the toolchains and the plugins, spelled as programs look for them, each with its real path."""
        machine = self.machine
        toolchains = toolchain_places(machine, self.user_home, self.writable)
        toolchains += plain_cargo_settings(self.user_home)
        plugins = [machine.tree, *(one.path for one in machine.mounted if one.name not in machine.refused)]
        # A link to a package's folder counts only if it leads to a plugin, and not to anything else on the disk.
        plugins += [real(path.parent) for path in machine.tree.glob("packages/*/plugin.json")]
        plugins = [path for path in plugins if not self.user_home.is_relative_to(real(path))]
        # Where the agent may write, it could have made the path a link to anywhere.
        paths = [path for path in dict.fromkeys([*toolchains, *plugins]) if not within(path, self.writable)]
        return {path: real(path) for path in paths if os.path.exists(path)}  # noqa: PTH110

    @cached_property
    def _is_installed(self) -> Callable[[Path], bool]:
        return _inside(self._installed.values(), str)

    @cached_property
    def _is_secret(self) -> Callable[[Path], bool]:
        return _inside(self._secrets, str.casefold)  # some file systems do not tell letter cases apart


def _inside(places: Iterable[Path], spelled: Callable[[str], str]) -> Callable[[Path], bool]:
    """`within` for many places, quick enough to judge each file of a search."""
    prefixes = tuple({spelled(str(place).rstrip(os.sep) + os.sep) for place in places})
    return lambda place: spelled(f"{place}{os.sep}").startswith(prefixes)
