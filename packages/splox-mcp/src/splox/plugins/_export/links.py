"""The links in a client's folder of skills. Several clients may share one, which then has what any of them gets."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

from agent_plugins import AgentPluginError
from splox import guard
from splox.guard import scripts
from splox.machine import Machine, Package, SploxError, current, file_lock, warn_once

from .clients import CLIENTS, require_inside
from .exports import Export, Exports, read_exports
from .servers import read_servers

_MARK = "/skills/./"
"""Our links are spelled with this, which tells them from those that the person made, wherever they are moved."""


@dataclass(frozen=True)
class Links:
    folder: Path
    wanted: Mapping[str, Path]
    """The skills that the folder will have from us, by name."""
    stale: Sequence[str]
    """Our links that go, or that will lead elsewhere."""

    def make(self) -> None:
        if self.wanted:
            self.folder.mkdir(parents=True, exist_ok=True)
        for name in self.stale:
            (self.folder / name).unlink(missing_ok=True)
        for name, target in self.wanted.items():
            if not (self.folder / name).is_symlink():
                (self.folder / name).symlink_to(f"{target.parent.parent}{_MARK}{name}", target_is_directory=True)


def refresh_skills(machine: Machine | None = None) -> None:
    """Bring the skills' copies, and the links of every export, up to date with the tree. A fault is only a warning."""
    machine = (machine or current()).replace()
    scripts.refresh_copies(machine)
    try:
        exports = read_exports(machine)
    except (SploxError, AgentPluginError) as error:
        warn_once(f"The skills in other clients were not updated: {error}")
        return
    for folder, export in {folder: export for export, folder in exports}.items():
        try:
            if export.project is None or export.project.is_dir():
                require_inside(export.project, folder)
                with exports_locked(machine):
                    plan_links(machine, read_exports(machine), export.project, folder).make()
        except (SploxError, AgentPluginError, OSError) as error:
            warn_once(f"The skills in {folder} were not updated: {error}")


def exports_locked(machine: Machine) -> AbstractContextManager[object]:
    machine.state_dir()
    return file_lock(machine.home / "exports.lock")


def links_skills_of(export: Export, package: Package) -> bool:
    return package.kind in export.linked_kinds and export.selection.has_plugin(package.name)


def plan_links(machine: Machine, exports: Exports, project: Path | None, folder: Path) -> Links:
    sharing = [export for export, its_folder in exports if _is_same(its_folder, folder)]
    ours, wanted = _our_links(machine, project, folder), dict[str, Path]()
    for package in guard.usable_packages(machine).values() if sharing else ():
        names = machine.skills(package) if any(links_skills_of(export, package) for export in sharing) else {}
        skills = scripts.folder_for_models(package, machine) / "skills" if names else folder
        for name in names:
            path, target = folder / name, skills / name
            if name not in wanted and (name in ours or not os.path.lexists(path)):
                wanted[name] = target
            elif name in wanted or not _is_same(path, target):
                is_direct = _is_same(path, package.path / "skills" / name)
                fix = " Delete that link, through which a script runs unconfined, and export again." * is_direct
                other = wanted.get(name, path)
                warn_once(f"The skill {name} of {package.name} is not linked, since {other} has that name.{fix}")
    return Links(folder, wanted, [name for name, to in ours.items() if to is None or wanted.get(name) != to])


def _our_links(machine: Machine, project: Path | None, folder: Path) -> dict[str, Path | None]:
    """Where each of this tree's links leads. None for one of the first release, which must be made again."""
    links, copies, unmarked = dict[str, Path | None](), guard.tree_state(machine), []
    for path in filter(Path.is_symlink, folder.glob("*")):
        to = Path(spelled := os.readlink(path))  # noqa: PTH115 (Path's own drops the mark)
        if to.parts[-2:] != ("skills", path.name):
            continue
        in_tree, is_marked = to.is_relative_to(machine.tree), _MARK in spelled
        if to.is_relative_to(copies) or (is_marked and (in_tree or not os.path.lexists(to))):  # or it was moved
            links[path.name] = to
        elif in_tree:
            unmarked.append(path.name)
    return links | dict.fromkeys(unmarked if unmarked and _has_first_release(machine, project, folder) else ())


def _has_first_release(machine: Machine, project: Path | None, folder: Path) -> bool:
    """Whether a client of this folder still has the entry that 0.1.0 wrote, which had no `--client`."""
    for name, client in CLIENTS.items():
        with suppress(SploxError, AgentPluginError):  # the client cannot read that file either
            if _is_same(client.places(machine, project)[1], folder) and any(
                "splox.cli" in one.words and "--client" not in one.words for one in read_servers(machine, name, project)
            ):
                return True
    return False


def _is_same(first: Path, second: Path) -> bool:
    """People link one client's folder of skills to another's."""
    return os.path.realpath(first) == os.path.realpath(second)
