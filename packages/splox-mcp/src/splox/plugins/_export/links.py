"""The links in a client's folder of skills. Several clients may share one, which then has what any of them gets."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from agent_plugins import AgentPluginError
from splox import guard
from splox.guard import scripts
from splox.machine import Machine, Package, SploxError, current, file_lock, warn_once

from .clients import require_inside
from .exports import Export, Exports, read_exports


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
                (self.folder / name).symlink_to(target, target_is_directory=True)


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
                    plan_links(machine, read_exports(machine), folder).make()
        except (SploxError, AgentPluginError, OSError) as error:
            warn_once(f"The skills in {folder} were not updated: {error}")


def exports_locked(machine: Machine) -> AbstractContextManager[object]:
    machine.state_dir()
    return file_lock(machine.home / "exports.lock")


def links_skills_of(export: Export, package: Package) -> bool:
    return package.kind in export.linked_kinds and export.selection.has_plugin(package.name)


def plan_links(machine: Machine, exports: Exports, folder: Path) -> Links:
    sharing = [export for export, its_folder in exports if its_folder == folder]
    ours, wanted = _our_links(machine, folder), dict[str, Path]()
    for package in guard.usable_packages(machine).values() if sharing else ():
        names = machine.skills(package) if any(links_skills_of(export, package) for export in sharing) else {}
        skills = scripts.folder_for_models(package, machine) / "skills" if names else folder
        for name in names:
            if name in wanted or (name not in ours and os.path.lexists(folder / name)):
                other = wanted.get(name, folder / name)
                warn_once(f"The skill {name} of {package.name} is not linked, since {other} has that name.")
            else:
                wanted[name] = skills / name
    return Links(folder, wanted, [name for name, target in ours.items() if wanted.get(name) != target])


def _our_links(machine: Machine, folder: Path) -> dict[str, Path]:
    """The links that lead to where a package of this tree, or its copy, has, or had, a skill of that name."""
    links = {path.name: path.readlink() for path in folder.glob("*") if path.is_symlink()}
    roots = (machine.tree, guard.tree_state(machine))
    return {
        name: to
        for name, to in links.items()
        if any(map(to.is_relative_to, roots)) and to.parts[-2:] == ("skills", name)
    }
