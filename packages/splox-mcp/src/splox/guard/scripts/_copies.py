"""The copy of a plugin that models and other clients are given, in which every program is a launcher."""

import os
import shlex
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agent_plugins import AgentPluginError, LoadedSkill
from agent_plugins.documents import Document, replacing
from agent_plugins.scripts import find_scripts
from splox.machine import InputError, Machine, Package, SploxError, current, file_lock, warn_once

from .._access.plugin import Standing, standing
from .._base import json_files
from .._base.relay import relay
from .._paths.places import real, skill_copies
from ._contents import Entry, entry, is_data, plugin_files
from ._environments import has_environment
from ._launchers import RUNNER, runner
from ._placeholders import commands_note
from ._skill_keys import FOR_CODEX, codex_settings

_STRICT = ".strict"
_REVISION = 4  # raise it when launchers change, so that the copies are written anew


@dataclass(frozen=True)
class Record:
    """What was written into a copy. Any other file there is an output of a script, or the person's."""

    owner: str = ""
    stamp: str = ""
    files: frozenset[str] = frozenset()


def needs_copy(now: Standing) -> bool:
    """Whether its scripts need launchers. Those of the owner's package that declares nothing run as they are."""
    package = now.package
    return now.installed or bool(
        package.environments or (now.declared.permissions is not None and find_scripts(package.plugin))
    )


def folder_for_models(package: Package, machine: Machine | None = None) -> Path:
    """Return the folder to name to a model, or to link for a client, in place of `package.path`.

    That is a copy, made or updated by this call, whose programs run through the gate. For a package of the owner's
    that has no scripts, or declares no permissions, it is `package.path` itself.

    Raises `Refused` if the plugin may not run.
    """
    machine = machine or current()
    if machine.is_relayed:
        return Path(relay(machine, do="skill_copy", plugin=package.name))
    now = standing(machine, package)
    if not needs_copy(now):
        return package.path
    now.require_sealed(dependencies=False)
    return update_copy(now)


def runs_code(package: Package, machine: Machine | None = None) -> bool:
    """Whether the package's skills have scripts, or libraries for code that a model writes."""
    return has_environment(standing(machine or current(), package)) or bool(find_scripts(package.plugin))


def code_note(skill_folder: Path) -> str:
    """The line that tells a model how to run code of its own, for a skill's folder in a copy."""
    return (
        "This skill's scripts run by themselves in a sandbox that has its libraries: install nothing. To run your own "
        f"code there, keep it in the working folder and use: {shlex.quote(str(skill_folder / RUNNER))} python FILE "
        "(or node, or bash). Put that before `cp` too, to copy the skill's real files."
    )


def skill_note(skill: LoadedSkill, package: Package, root: Path, *, has_code: bool) -> str:
    """What ends a skill's instructions in the plugin's copy at `root`. Empty if that is just like the skill."""
    if has_code:
        notes = commands_note(skill, package, root), code_note(root / "skills" / skill.path.name)
        return "\n\n".join(filter(None, notes))
    names = (path.relative_to(skill.path).as_posix() for path in skill.files if path.name != "SKILL.md")
    if all(name == FOR_CODEX or is_data(skill.path, name) for name in names):
        return ""
    return f"To copy its files, take them from {skill.path}"


def update_copy(now: Standing) -> Path:
    """Bring the copy of a plugin up to date. Its seal is for the caller to check."""
    machine, package = now.machine, now.package
    folder = skill_copies(machine) / package.name
    if not all(str(path).isprintable() for path in (folder, real(package.path))):
        raise InputError(f"Scripts cannot run from {str(folder)!r}. Keep control characters out of folders' names.")
    stamp = _stamp(now)
    if read_record(folder).stamp == stamp and folder.is_dir():
        return folder
    json_files.make_home(machine)
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with file_lock(folder.parent / ".lock"):
        if (old := read_record(folder)).owner not in ("", now.identity):
            _retire(folder, old)
        elif old.stamp == stamp and folder.is_dir():
            return folder
        entries = _entries(now, folder)
        # First, so that the files of an interrupted update are never taken for outputs.
        _write_record(folder, Record(now.identity, "", old.files.union(entries)))
        _remove(folder, old.files.difference(entries))
        for name, each in entries.items():
            _write(folder / name, each)
        _write_record(folder, Record(now.identity, stamp, frozenset(entries)))
    return folder


def refresh_copies(machine: Machine | None = None) -> None:
    """Update the copies that exist, and remove those of plugins that are gone or may not run."""
    machine = (machine or current()).replace()
    for record in sorted(skill_copies(machine).glob(".*.json")):
        folder = record.with_name(record.name[1:].removesuffix(".json"))
        package = machine.packages().get(folder.name)
        with suppress(SploxError, AgentPluginError):
            if package and folder_for_models(package, machine) == folder:
                continue
        with file_lock(folder.parent / ".lock"):
            old = read_record(folder)
            _write_record(folder, Record(old.owner, "", old.files))  # a half-removed copy must not pass for whole
            if package and standing(machine, package).identity == old.owner:  # its outputs wait for it
                _remove(folder, old.files)
                _write_record(folder, Record(old.owner))
            else:
                _retire(folder, old)


def set_strict(machine: Machine, strict: bool) -> None:
    """Say whether launchers start in strict mode. A client does not have the variables of the person's terminal."""
    marker = skill_copies(machine) / _STRICT
    if strict:
        json_files.write(marker, {})
    else:
        marker.unlink(missing_ok=True)


def read_record(folder: Path) -> Record:
    return json_files.load(_record_path(folder), _parse_record)


def _stamp(now: Standing) -> str:
    machine, package = now.machine, now.package
    if now.entry:
        content: object = now.entry.content
    else:
        statuses = ((name, (package.path / name).stat()) for name in plugin_files(machine, package))
        content = [(name, status.st_size, status.st_ctime_ns) for name, status in statuses]
    places = [sys.executable, machine.tree, machine.home, package.path, skill_copies(machine), *machine.hidden]
    return json_files.digest([_REVISION, now.identity, content, [*map(str, places)], [*machine.skills(package)]])


def _entries(now: Standing, folder: Path) -> dict[str, Entry]:
    machine, package = now.machine, now.package
    skills = machine.skills(package)
    entries: dict[str, Entry] = {}

    def add_runner(skill: str | None) -> Path:
        name = f"skills/{skill}/{RUNNER}" if skill else RUNNER
        if name not in entries:
            places = {"tree": machine.tree, "home": machine.home, "strict_marker": folder.parent / _STRICT}
            entries[name] = Entry(runner(package.name, skill, **places), 0o755)
        return folder / name

    has_code = runs_code(package, machine)
    for name in plugin_files(machine, package):
        top, _, rest = name.partition("/")
        skill = rest.partition("/")[0] if top == "skills" and "/" in rest else None
        if skill in package.plugin.skills and skill not in skills:
            continue
        path = add_runner(skill if skill in skills else None)
        is_instructions = skill in skills and name == f"skills/{skill}/SKILL.md"
        note = skill_note(skills[skill], package, folder, has_code=has_code) if skill and is_instructions else ""
        if made := entry(machine, package, name, folder, path, note):
            entries[name] = made
            if skill and is_instructions and (settings := codex_settings(skills[skill].settings)):
                entries[f"skills/{skill}/{FOR_CODEX}"] = Entry(settings)
    return entries


def _write(path: Path, entry: Entry) -> None:
    with replacing(path, mode=entry.mode) as file:
        if isinstance(entry.content, str):
            file.write(entry.content.encode())
        else:
            with entry.content.open("rb") as source:
                shutil.copyfileobj(source, file)


def _remove(folder: Path, names: frozenset[str]) -> None:
    for name in names:
        (folder / name).unlink(missing_ok=True)
    for parent, _, _ in os.walk(folder, topdown=False):
        with suppress(OSError):  # it is not empty
            Path(parent).rmdir()


def _retire(folder: Path, record: Record) -> None:
    """Remove a copy. What scripts wrote there is kept, out of reach of a later plugin of that name."""
    _remove(folder, record.files)
    if folder.exists():
        kept = folder.rename(folder.with_name(f"{folder.name}~{os.urandom(4).hex()}"))
        warn_once(f"The files that the scripts of {folder.name} wrote into their own folders are now in {kept}.")
    _record_path(folder).unlink(missing_ok=True)


def _record_path(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.json")


def _write_record(folder: Path, record: Record) -> None:
    json_files.write(_record_path(folder), {**vars(record), "files": sorted(record.files)})


def _parse_record(document: Document) -> Record:
    owner, stamp = (json_files.expect(document, (key,), str) for key in ("owner", "stamp"))
    return Record(owner, stamp, frozenset(json_files.expect_strings(document, ("files",))))
