"""Carry out an import, and undo it.

The client has each original, or what replaces it, at every moment: a plugin is installed and checked before its
original goes, and an original is back before its plugin goes. After a kill, either command can be run again.
"""

import json
import logging
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import reduce
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from agent_plugins import StdioServer
from agent_plugins.documents import write_atomic
from splox import guard, plugins
from splox.guard.credentials import read_secret, remove_secret, store_secret
from splox.guard.scripts import folder_for_models
from splox.machine import InputError, Machine
from splox.plugins.clients import (
    CLIENTS,
    Change,
    Export,
    Settings,
    plan_export,
    plan_removal,
    read_servers,
    refresh_skills,
    remembered,
)

from .._base.programs import side_by_side
from .._dependencies.known_servers import earlier_data
from .._install.installation import Installation
from .._install.remove import uninstall
from .folders import is_original, kept_place, put_aside, put_back
from .originals import is_ours
from .plan import FAILURES, Move, Plan, Stay, by_hand, cause_of
from .record import Moved, Record, all_records, digest, read_record, record_path, source_of

_log = logging.getLogger(__name__)


class Takeover:
    """One client's settings, for the user or for one project."""

    def __init__(self, machine: Machine, client: str, project: Path | None, scratch: Path) -> None:
        self._machine, self._client, self._project, self._scratch = machine, client, project, scratch
        self.settings, self._skills = CLIENTS[client].places(machine, project)
        has_gate = any(each.is_gate for each in read_servers(machine, client, project))
        found = read_record(record_path(machine, client, project))
        self.record = found or Record(client, str(project) if project else None, has_gate)
        self.export = remembered(machine, client, project) or Export(client, project)
        self.warnings: list[str] = []

    def check(self) -> None:
        """Raise now if the gate could not be added."""
        plan_removal(self._machine.replace(), self._client, self._project)

    def carry_out(self, plan: Plan) -> Plan:
        """Returns the moves that were made, and those that failed."""
        done, ready = Plan(), []
        installations = [
            Installation(self._machine.replace(), Path(mkdtemp(dir=self._scratch)), move.candidate, refreshes=False)
            for move in plan.moves
        ]
        with side_by_side(map(_builder, plan.moves, installations)) as builds:
            for move, installation, build in zip(plan.moves, installations, builds, strict=True):
                moved = self._note(move)
                try:
                    build.result()
                    self._install(move, moved, installation)
                    self._check_start(move.candidate.name)
                except FAILURES as error:
                    done.stays.append(Stay(move.original, f"{cause_of(error)}{by_hand(move.original)}"))
                    self._forget([moved])
                else:
                    ready.append((move, moved))
        changes: dict[Path, list[Change]] = defaultdict(list)
        for move, moved in ready:
            original = move.original
            if not original.keys:
                continue
            if _value(Settings(original.path), original.keys) == original.value:
                changes[original.path].append((original.keys, None if original.kind == "server" else False))
            else:
                done.stays.append(Stay(original, "it was changed during the import"))
                self._forget([moved])
        failed = [stay.original for stay in done.stays]
        done.moves = [move for move, _ in ready if move.original not in failed]
        # A link of an earlier run may be all that it got to before it was killed.
        if done.moves or any(is_ours(Path(each.path), self._machine) for each in self.record.moved):
            self._switch(done.moves, changes)
        if plan.moves:
            refresh_skills(self._machine)
        return done

    def _note(self, move: Move) -> Moved:
        original, candidate = move.original, move.candidate
        text, place = json.dumps(original.value, default=str), (str(original.path), [*original.keys])
        has_token = original.kind == "server" and (candidate.secrets or guard.mask_text(text, len(text)) != text)
        before = next((each for each in self.record.moved if (each.path, each.keys) == place), None)
        names = {*dict(candidate.secrets), *move.variables}
        new = {name for name in names if read_secret(name, self._machine) is None}
        sharing = (
            each for record in all_records(self._machine) for each in record.moved if each.plugin == candidate.name
        )
        moved = Moved(
            *(original.kind, original.name, candidate.name, *place),
            value=None if has_token else json.loads(text),
            value_secret=f"IMPORTED_ENTRY_{digest([str(self._machine.tree), place])[:12].upper()}" if has_token else "",
            secrets=sorted(new.union(*(each.secrets for each in sharing))),
            digest=digest(candidate.files),
        )
        self.record.moved = [*(each for each in self.record.moved if each is not before), moved]
        self.record.save(self._machine)
        return moved

    def _install(self, move: Move, moved: Moved, installation: Installation) -> None:
        machine, candidate = self._machine.replace(), move.candidate
        if moved.value_secret:
            store_secret(moved.value_secret, json.dumps(move.original.value, default=str), machine)
        servers = candidate.plugin.servers.values()
        if move.proposal:
            if not (source := machine.tree / source_of(candidate.name)).exists():
                source.parent.mkdir(parents=True, exist_ok=True)
                shutil.rmtree(draft := source.with_name(f".{source.name}"), ignore_errors=True)
                shutil.copytree(candidate.folder, draft).rename(source)
            hosts = [guard.host_grant(each.url) for each in servers if not isinstance(each, StdioServer)]
            for name, value in move.variables.items():
                store_secret(name, value, machine, hosts=hosts)
            outcome = installation.run(move.proposal.__eq__)  # only if it still asks for what was accepted
            self.warnings += [each for each in outcome.warnings if each not in move.proposal.warnings]
        for server in servers:
            if isinstance(server, StdioServer) and (data := earlier_data(server, machine)):
                copy = machine.data_dir(machine.replace().package(candidate.name)) / data.name
                if not copy.exists():
                    write_atomic(copy, data.read_bytes(), mode=0o600)

    def _check_start(self, name: str) -> None:
        machine = self._machine.replace()
        package = machine.package(name)
        if machine.skills(package):
            folder_for_models(package, machine)  # which refuses a plugin that may not run
        try:
            for server in package.plugin.servers:
                _log.info("Starting %s/%s", name, server)
                with plugins.connect(plugins.resolve(f"{name}/{server}", machine), start_timeout=60) as connection:
                    connection.list_tools()
        finally:
            plugins.stop_servers(machine)

    def _switch(self, moves: list[Move], changes: dict[Path, list[Change]]) -> None:
        machine = self._machine.replace()
        if "installed" not in self.export.linked_kinds:  # the server has to offer the skills before their folders go
            self._export([])
        for move in moves:
            if move.original.kind == "skill":
                copy = folder_for_models(machine.package(move.candidate.name), machine)
                put_aside(move.original.path, copy / "skills" / next(iter(move.candidate.plugin.skills)), machine)
        self._export(changes.pop(self.settings, []))
        for path, others in changes.items():
            Settings(path).save(others)
        for move in moves:
            if move.original.kind == "plugin" and not move.original.keys:
                put_aside(move.original.path, None, machine)
        for path in (Path(each.path) for each in self.record.moved if each.kind == "skill"):
            if path.parent != Path(os.path.realpath(self._skills)) and is_ours(path, machine):
                path.unlink()  # export has linked it in the client's other folder

    def _export(self, also: list[Change]) -> None:
        plan_export(self._machine.replace(), self.export, also=also).carry_out()

    def undo(self) -> tuple[list[Moved], list[tuple[Moved, str]]]:
        """Returns what is back, and what is not, with the reason. The plugins of those stay."""
        machine, record = self._machine, self.record
        if not record.moved:
            where = f" for {self._project}" if self._project else ""
            raise InputError(f"Nothing was imported from {self._client}{where} into {machine.tree}.")
        failed = [(moved, reason) for moved in record.moved if (reason := self._restore(moved))]
        back = [moved for moved in record.moved if moved not in [each for each, _ in failed]]
        keeps_gate = record.had_gate or failed
        if not keeps_gate:
            plan_removal(machine.replace(), self._client, self._project).carry_out()
        self._forget(back)
        if keeps_gate and any(each.is_gate for each in read_servers(machine, self._client, self._project)):
            self._export([])
        refresh_skills(machine)
        return back, failed

    def _restore(self, moved: Moved) -> str:
        path, machine = Path(moved.path), self._machine
        if not moved.keys:
            if not put_back(path, machine):
                return f"{path} is taken. The original is {kept_place(path)}."
            return "" if is_original(path, machine) else f"{kept_place(path)} is gone."
        settings = Settings(path)
        if (present := _value(settings, moved.keys)) not in (None, False):
            if moved.original(machine) not in (None, present):
                self.warnings.append(f"{path} has another {moved.name} by now, which is left as it is.")
            return ""
        if (original := moved.original(machine)) is None:
            return f"its entry was in the secret {moved.value_secret}, which was removed."
        wanted = reduce(lambda value, key: {key: value}, reversed(moved.keys), original)
        settings.save([*settings.merging(wanted)])
        return ""

    def _forget(self, gone: Iterable[Moved]) -> None:
        """Take away what was added for these, unless another import uses it. The plugins' data stays."""
        machine = self._machine
        for moved in gone:
            self.record.moved.remove(moved)
            others = [
                each
                for each in all_records(machine)
                if (each.client, each.project) != (self._client, self.record.project)
            ]
            if not any(each.plugin == moved.plugin for record in (*others, self.record) for each in record.moved):
                self._remove_plugin(moved)
            if moved.value_secret:
                remove_secret(moved.value_secret, machine)
            self.record.save(machine)

    def _remove_plugin(self, moved: Moved) -> None:
        machine, source = self._machine.replace(), self._machine.tree / source_of(moved.plugin)
        entry = guard.read_lock(machine).get(moved.plugin)
        if entry and entry.source == source_of(moved.plugin):  # else the person installed it
            self.warnings += uninstall(moved.plugin, machine)
        if source.is_dir() and digest(guard.file_digests(source)) != moved.digest:
            self.warnings.append(f"{source} is kept, since it was edited after the import.")
        elif source.is_dir():
            source.rename(source.with_name(f".{source.name}"))
        shutil.rmtree(source.with_name(f".{source.name}"), ignore_errors=True)
        if source.parent.is_dir() and not any(source.parent.iterdir()):
            source.parent.rmdir()
        in_use = {name for each in guard.read_lock(machine).values() for name in each.permissions.secrets}
        original = json.dumps(moved.original(machine), ensure_ascii=False)
        for name in set(moved.secrets) - in_use:
            if (value := read_secret(name, machine)) and (value in original or value == machine.environ.get(name)):
                remove_secret(name, machine)  # a value that the person has changed since exists nowhere else


def _builder(move: Move, installation: Installation) -> Callable[[], None]:
    return lambda: installation.build_ahead(move.proposal) if move.proposal else None


def _value(settings: Settings, keys: Iterable[str]) -> Any:
    *parents, key = keys
    return (settings.table(*parents) or {}).get(key)
