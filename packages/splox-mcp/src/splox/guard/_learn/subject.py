"""The plugin whose permissions are learned: how to run it, and where its permissions are kept."""

import json
import os
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from importlib.metadata import entry_points
from pathlib import Path

from agent_plugins import load
from agent_plugins.documents import read_json, write_atomic
from splox.machine import (
    NAMESPACE,
    BuiltEnvironment,
    InputError,
    Machine,
    Package,
    find_installer,
    not_installed,
    temporary_folder,
    warn_once,
)

from .._access.plugin import standing
from .._audit.log import recent_entries, record
from .._edit.editor import edit_lock
from .._edit.grants import change_grants
from .._lock.verify import find_package
from .._paths.places import real
from .._permissions.model import Permissions
from ..scripts import PluginCommand, Streams

_LOG_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Subject:
    machine: Machine
    name: str
    allow_effects: Sequence[str] = ()
    """The tools that a suite may call though they can change something outside its runs."""

    @staticmethod
    def find(machine: Machine, plugin: str) -> "Subject":
        """`plugin` is the name of a package of the tree, or the path of an author's folder."""
        if plugin not in (".", "..") and "/" not in plugin:
            return Subject(machine, find_package(machine, plugin).name)
        folder = real(machine.path(plugin))
        if known := next((each for each in machine.packages().values() if real(each.path) == folder), None):
            return Subject(machine, known.name)
        package = Package(load(folder).name, folder, "own")
        return Subject(machine.replace(mounted=(package,)), package.name)

    @property
    def package(self) -> Package:
        """Read anew, as each round may change its manifest."""
        return replace(self.machine.package(self.name))

    @property
    def is_in_tree(self) -> bool:
        return self.machine.has_in_tree(self.package)

    @property
    def permissions(self) -> Permissions | None:
        """None for the owner's package that declares none."""
        return standing(self.machine, self.package).permissions

    @contextmanager
    def with_dependencies(self) -> Iterator["Subject"]:
        """Build what the scripts of an author's folder declare, as an install would."""
        if self.is_in_tree or (installer := find_installer()) is None:
            yield self
            return
        with temporary_folder(self.machine) as folder:
            scratch = self.machine.replace(tree=folder / "tree", home=folder / "home", hidden=(self.machine.home,))
            scratch.tree.mkdir()
            environments, warnings = installer.script_environments(self.name, self.package.path, machine=scratch)
            for warning in warnings:
                warn_once(warning)
            built = {
                key: BuiltEnvironment(each.path(scratch, self.name), each.env) for key, each in environments.items()
            }
            yield replace(self, machine=self.machine.replace(mounted=(replace(self.package, environments=built),)))

    def run(self, command: Sequence[str], show: Callable[[bytes], object]) -> tuple[bool, list[Permissions]]:
        """Run `command`, or else the eval suite. Return whether it succeeded, and the grant for each denial."""
        machine = self.machine.replace(mounted=tuple(map(replace, self.machine.mounted)))
        # The log has the denials of every program that a suite starts, also in other processes.
        record("learn", machine, plugin=self.name, reason="a round begins", round=(mark := os.urandom(4).hex()))
        if command:
            run = PluginCommand(self.name, command, machine=machine, undeclared=Permissions())
            succeeded = run.run(Streams(subprocess.DEVNULL, show, show)).exit_code == 0
        else:
            succeeded = _suite_runner()(self.name, self.permissions or Permissions(), machine, self.allow_effects)
        needs: list[Permissions] = []
        for entry in recent_entries(machine, _LOG_BYTES):
            if entry.get("round") == mark:
                needs.clear()
            elif entry.get("plugin") == self.name and "needs" in entry:
                with suppress(InputError):  # the log has masked or shortened it
                    needs.append(Permissions(**entry["needs"]))
        return succeeded, list(dict.fromkeys(needs))

    def change(self, add: Permissions, take: Permissions) -> None:
        """Change the grants in the lock, or for the owner's package the permissions in its manifest."""
        if self.package.kind == "installed":
            with edit_lock(self.machine) as lock:
                change_grants(self.machine, lock, self.name, add=add, take=take)
        else:
            _declare(self.package.path / "plugin.json", add, take)
            declared = ", ".join(add.describe()) or "reach nothing"
            record("grant", self.machine, plugin=self.name, reason=f"declared to {declared}")


def _declare(path: Path, add: Permissions, take: Permissions) -> None:
    """Change the permissions in a manifest, and keep its order, its indentation and the spelling of the rest."""
    manifest, text = read_json(path).data, path.read_bytes().decode()
    held = manifest.setdefault("extensions", {}).setdefault(NAMESPACE, {}).setdefault("permissions", {})
    for kind, values in add.to_json().items():
        held[kind] = list(dict.fromkeys([*held.get(kind, ()), *values]))
    for kind, values in take.to_json().items():
        held[kind] = [value for value in held.get(kind, ()) if value not in values]
        if not held[kind]:
            del held[kind]
    indents = (line[: len(line) - len(line.lstrip())] for line in text.splitlines()[1:] if line.strip())
    written = json.dumps(manifest, indent=next(indents, "") or 2, ensure_ascii=False) + "\n"
    write_atomic(real(path), written.replace("\n", "\r\n" if "\r\n" in text else "\n").encode())


def _suite_runner() -> Callable[[str, Permissions, Machine, Sequence[str]], bool]:
    for found in entry_points(group="splox.eval_runner", name="default"):
        return found.load()  # type: ignore[no-any-return]
    raise InputError(not_installed("Learning from a suite, and not from a command after --,", "splox-eval"))
