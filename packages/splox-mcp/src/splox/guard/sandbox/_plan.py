"""What every backend works out before a run: its programs, its folders and its access to each path."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from splox.machine import InputError

from .._network.hosts import normalize_host
from ._paths import View, resolve_view, trace, with_parents
from ._placeholders import hold, run_folder
from ._programs import Programs, own_python
from ._spec import Confinement

SUPERVISOR = Path(__file__).resolve().with_name("_supervisor")


@dataclass(frozen=True)
class Plan:
    command: list[str]
    env: dict[str, str]
    cwd: Path
    confinement: Confinement
    view: View
    folder: Path
    """Ours for this run. The program cannot see it."""
    scratch: Path
    """A new folder in that, for the program."""
    lasting: Path | None
    """The temporary folder that the caller has named."""

    def variables(self, temporary: str) -> dict[str, str]:
        return {"HOME": temporary, **self.env, "TMPDIR": temporary}


@contextmanager
def planned(
    command: Sequence[str], env: Mapping[str, str], cwd: Path, confinement: Confinement, *, mounts: bool = False
) -> Iterator[Plan]:
    """A backend that `mounts` shows the scratch folder elsewhere, and runs its supervisor inside."""
    if not command:
        raise InputError("There is no command to run.")
    command, env, cwd = [*map(str, command)], {"PATH": os.defpath, **env}, trace(Path(cwd), {})
    programs = Programs()
    programs.add_command(command[0], env["PATH"], cwd)
    if confinement.trusted_path is not None:
        _keep_installed(programs, confinement.trusted_path)
    if confinement.open_network:
        programs.add(Path("/etc/resolv.conf"))
    for alias in confinement.aliases:
        trace(alias, programs.links)

    with run_folder() as folder:
        (scratch := folder / "tmp").mkdir()
        hold(folder, dict.fromkeys(confinement.folders, 0o777))  # if one fails, the program will say what it misses
        lasting = trace(Path(confinement.temporary), {}) if confinement.temporary else None
        confinement = replace(
            confinement,
            hidden=[*confinement.hidden, folder.parent],
            own_read=[*confinement.own_read, *([SUPERVISOR] if mounts else [])],
            own_write=[*confinement.own_write, *([lasting] if lasting else [] if mounts else [scratch])],
            network=[normalize_host(grant) for grant in confinement.network],
        )
        view = resolve_view(confinement, programs.paths, programs.links)
        yield Plan(command, env, cwd, confinement, view, folder, scratch, lasting)


def supervisor_command(name: str) -> list[str]:
    """The command that starts the supervisor of a backend. It takes one more argument, the folder to start from."""
    code = f"import sys; sys.path.append(sys.argv[1]); from _supervisor.{name}.main import main; main(sys.argv[2])"
    return [str(own_python()), "-I", "-S", "-c", code, str(SUPERVISOR.parent)]


def _keep_installed(programs: Programs, search_path: str) -> None:
    """Drop what the user's own PATH does not lead to. A link or a `#!` line can name any project's venv."""
    installed = Programs()

    def is_installed(path: Path) -> bool:
        return not installed.paths.isdisjoint(with_parents(path))

    names = [path.name for path in (*programs.paths - installed.paths, *programs.links.keys() - installed.links.keys())]
    for name in dict.fromkeys(["python3", *names]):
        if all(map(is_installed, programs.paths)):
            return
        installed.add_command(name, search_path, Path("/"))
    programs.paths = set(filter(is_installed, programs.paths))
