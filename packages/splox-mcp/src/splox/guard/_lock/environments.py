"""Seal the environments built on this machine. Their files differ by machine, so the lock cannot list them."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from agent_plugins import AgentPluginError
from agent_plugins.documents import Document
from splox.machine import InputError, Machine

from .._base import json_files
from .._base.digests import executables, file_digests, fingerprint
from .._base.file_watch import FolderWatch, folder_watch
from .consent import holding_lock
from .format import Environment, environments_folder

_found_whole: dict[tuple[str, tuple[str, ...]], tuple[FolderWatch, int] | None] = {}


def environment_files(folder: Path) -> dict[str, str]:
    """Hash an environment's files for `LockEditor.place_environment`. It is slow, and needs no lock."""
    files = file_digests(folder)
    return files | {name: f"{files[name]} executable" for name in executables(folder) if name in files}


def seal_environment(machine: Machine, plugin: str, environment: Environment, files: Mapping[str, str]) -> None:
    """The caller holds the tree's lock, and moves the environment into place after this."""
    seal, stamp = _paths(machine, plugin, environment)
    stamp.unlink(missing_ok=True)
    json_files.write(seal, {"pins": json_files.digest(environment.pins), "files": files})


def environment_faults(machine: Machine, plugin: str, environment: Environment, *, thorough: bool = False) -> list[str]:
    """List how an environment differs from its seal. Unless `thorough`, it is hashed only if a file was touched."""
    folder = environment.path(machine, plugin)
    if machine.is_relayed or not folder.is_dir():
        return []  # a start says that it is missing
    # A process that comes back, as it does for each call of a hook, has the kernel watch the folder.
    key, watch = (str(folder), environment.pins), folder_watch()
    if not thorough and _found_whole.get(key) == (watch, watch.count(key[0])):
        return []
    state = None
    if key in _found_whole:
        watch.watch(key[0])
        state = watch, watch.count(key[0])
    faults = _compare(machine, plugin, environment, thorough=thorough)
    _found_whole[key] = None if faults else state
    return faults


def _compare(machine: Machine, plugin: str, environment: Environment, *, thorough: bool) -> list[str]:
    folder, pins = environment.path(machine, plugin), json_files.digest(environment.pins)
    seal, stamp = _paths(machine, plugin, environment)
    try:
        stamps, lasting = fingerprint(folder)
        with suppress(AgentPluginError):  # only a cache
            if not thorough and json_files.load(stamp, _verified) == f"{pins} {stamps}":
                return []
        files = environment_files(folder)
    except (OSError, InputError) as error:
        return [f"{folder} cannot be read ({error.strerror if isinstance(error, OSError) else error})"]
    if not seal.exists():  # it was built before environments had seals
        with suppress(AgentPluginError, OSError), holding_lock(machine):
            if not seal.exists():
                seal_environment(machine, plugin, environment, files)
        return []
    faults = _differences(seal, folder, pins, files)
    if lasting and not faults:
        with suppress(AgentPluginError, OSError):
            json_files.write(stamp, {"verified": f"{pins} {stamps}"})
    return faults


def _differences(seal: Path, folder: Path, pins: str, files: Mapping[str, str]) -> list[str]:
    try:
        document = json_files.read(seal)
        sealed = json_files.expect_texts(document, ("files",))
    except AgentPluginError as error:
        return [str(error).rstrip(".")]
    if document.data.get("pins") != pins:
        return [f"{folder} was built from other pins than those in splox.lock"]
    names = sorted(name for name in files.keys() | sealed.keys() if files.get(name) != sealed.get(name))
    return [
        f"{folder / name} was {'added' if name not in sealed else 'changed' if name in files else 'removed'}"
        for name in names
    ]


def drop_unused_seals(machine: Machine, plugin: str) -> None:
    """The caller holds the tree's lock."""
    for path in _seals(machine, plugin).glob("*"):
        if not (environments_folder(machine, plugin) / path.stem).exists():
            path.unlink()


def _seals(machine: Machine, plugin: str) -> Path:
    return json_files.tree_state(machine) / "seals" / plugin


def _paths(machine: Machine, plugin: str, environment: Environment) -> tuple[Path, Path]:
    """Return the paths of its seal, and of the stamp that its files had when they last matched."""
    folder = _seals(machine, plugin)
    return folder / f"{environment.folder}.json", folder / f"{environment.folder}.stamp"


def _verified(document: Document) -> str:
    return json_files.expect(document, ("verified",), str)
