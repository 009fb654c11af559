"""Convert each original to a plugin in a temporary folder, and decide what has to stay. Nothing is changed."""

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import mkdtemp

from agent_plugins import AgentPluginError, StdioServer
from splox import guard
from splox.guard import own_package
from splox.guard.credentials import read_secret
from splox.machine import InputError, Machine, SploxError, describe_os_error
from splox.plugins.clients import CLIENTS, Export, remembered

from .._base.types import Converted, Fetched, Request
from .._dependencies.launchers import Unreadable, read_launcher
from .._install.install import propose
from .._install.named import named_by
from .._install.proposal import Proposal
from .._intake.candidate import Candidate, checked, convert_any
from .._sources.servers.settings import personal_plugin
from .folders import is_original, kept_place
from .originals import Original
from .record import source_of

FAILURES = (SploxError, AgentPluginError, OSError)

# The gate gives a client servers and skills. Switching a plugin off would take these parts of it away.
_FILES_OF_THE_CLIENT = ("hooks", "agents", "rules", "output-styles", ".lsp.json", ".app.json", "GEMINI.md")
_KEYS_OF_THE_CLIENT = ("apps", "lspServers", "outputStyles", "contextFileName", "excludeTools", "rules", "monitors")


@dataclass(frozen=True)
class Move:
    original: Original
    candidate: Candidate
    proposal: Proposal | None
    """None if the tree has this very plugin already, or gets it from an earlier move."""
    variables: dict[str, str] = field(repr=False)
    """The values in the environment of the secrets that it names and that are not stored."""


@dataclass(frozen=True)
class Stay:
    original: Original
    reason: str


@dataclass
class Plan:
    moves: list[Move] = field(default_factory=list)
    stays: list[Stay] = field(default_factory=list)


def plan_import(originals: Iterable[Original], export: Export, machine: Machine, scratch: Path) -> Plan:
    plan = Plan()
    guard.remember_variables(machine.environ)
    for original in originals:
        try:
            move = _move(original, plan, machine, scratch)
            _require_offered(move, export, machine)
            plan.moves.append(move)
        except FAILURES as error:
            plan.stays.append(Stay(original, cause_of(error)))
    return plan


def cause_of(error: Exception) -> str:
    return guard.mask_text(describe_os_error(error) if isinstance(error, OSError) else str(error), 2000)


def by_hand(original: Original, flags: Iterable[str] = ()) -> str:
    """Say how to move a server that needs the person's help. The next import then finds it installed."""
    if original.kind != "server" or len(original.keys) != 2:
        return ""
    command = shlex.join(["splox", "plugin", "install", str(original.path), "--only", original.name])
    return f"\nTo move it, make it work after `{' '.join([command, *flags])}`, and import again."


def _move(original: Original, plan: Plan, machine: Machine, scratch: Path) -> Move:
    if original.obstacle:
        raise InputError(original.obstacle)
    if not original.keys and is_original(kept_place(original.path), machine):
        raise InputError(f"{kept_place(original.path)} holds an earlier one")
    known = {name: dict(entry.files) for name, entry in guard.read_lock(machine).items()}
    known |= {move.candidate.name: move.candidate.files for move in plan.moves}
    for name in (original.name, *[f"{original.name}-skill"] * (original.kind == "skill")):
        candidate = _candidate(original, name, machine, scratch)
        if known.get(candidate.name, candidate.files) == candidate.files and not own_package(machine, candidate.name):
            break
    else:
        raise InputError(f"the tree has another plugin named {candidate.name}. Rename this one, and import again.")
    if original.kind == "plugin":
        _require_whole(candidate, original)
    if original.kind != "server":
        _require_free_names(candidate, original, plan, machine)
    if candidate.name in known:
        return Move(original, candidate, None, {})
    _require_confinable(candidate, original, machine)
    source = machine.tree / source_of(candidate.name)
    if source.exists() and guard.file_digests(source) != candidate.files:
        raise InputError(f"{source} holds other files. Move them away, and import again.")
    proposal = propose(candidate, machine, scratch)
    guard.require_installable(proposal.name, proposal.permissions, proposal.trust, machine)
    unstored = (name for name in proposal.permissions.secrets if read_secret(name, machine) is None)
    return Move(
        original, candidate, proposal, {name: machine.environ[name] for name in unstored if machine.environ.get(name)}
    )


def _candidate(original: Original, name: str, machine: Machine, scratch: Path) -> Candidate:
    request = Request(str(original.files or original.path), machine, Path(mkdtemp(dir=scratch)))
    if original.kind == "server":
        fetched = personal_plugin(name, original.value, request)
    elif original.files and original.files.is_dir():
        fetched = Fetched(original.files, request.source, name=name)
    else:
        raise InputError("its files are not on this machine")
    if not isinstance(converted := convert_any(fetched, request, None), Converted):
        raise InputError("it only points to a plugin elsewhere")
    candidate = checked(fetched, converted, request)
    if not (candidate.plugin.skills or candidate.plugin.servers):
        raise InputError("it has no skill or server that Splox can use")
    return replace(candidate, fetched=Fetched(candidate.folder, source_of(candidate.name)))


def _require_offered(move: Move, export: Export, machine: Machine) -> None:
    """Every client that has the original must get the plugin."""
    if not export.selection.has_plugin(move.candidate.name):
        raise InputError(f"your export to {export.client} leaves out the plugin {move.candidate.name}")
    if move.original.kind == "skill" and "installed" not in export.linked_kinds:
        for name, client in CLIENTS.items():
            skills = client.places(machine, export.project)[1]
            is_sharing = name != export.client and skills.resolve() == move.original.path.parent
            if (
                is_sharing
                and client.places(machine, None)[0].exists()
                and not remembered(machine, name, export.project)
            ):
                raise InputError(f"{name} reads it too, and would lose it. Import for {name} first.")


def _require_whole(candidate: Candidate, original: Original) -> None:
    assert original.files
    plugin = candidate.plugin
    lost = [name for name in _FILES_OF_THE_CLIENT if (original.files / name).exists()]
    lost += [
        each.kind.replace("_", " ") for each in guard.read_components(plugin) if each.kind in ("agent", "shell_hook")
    ]
    for kept in plugin.manifest.extensions.values():
        lost += [key for key in _KEYS_OF_THE_CLIENT if kept.get(key)]
        if isinstance(servers := kept.get("mcpServers"), Mapping):
            lost += [f"server {name}" for name in servers if name not in plugin.servers]
    if lost:
        raise InputError(f"the gate cannot give the client all of it: {', '.join(dict.fromkeys(lost))}")


def _require_free_names(candidate: Candidate, original: Original, plan: Plan, machine: Machine) -> None:
    """A client gets one skill of each name."""
    others = {name: machine.skills(package) for name, package in machine.replace().packages().items()}
    others |= {move.candidate.name: dict(move.candidate.plugin.skills) for move in plan.moves}
    others.pop(candidate.name, None)
    for skill in candidate.plugin.skills:
        if other := next((name for name, skills in others.items() if skill in skills), None):
            raise InputError(f"{other} has another skill named {skill}")
        if any(stay.original.kind == "skill" and stay.original.name == skill for stay in plan.stays):
            raise InputError(f"another skill named {skill} stays in the client")


def _require_confinable(candidate: Candidate, original: Original, machine: Machine) -> None:
    for server in candidate.plugin.servers.values():
        if not isinstance(server, StdioServer):
            continue
        if {"docker", "podman"} & {Path(word).name for word in (server.command, *server.args[:1])}:
            raise InputError("it runs in a container, which a confined program cannot start")
        try:
            read_launcher([server.command, *server.args], server.cwd)
        except Unreadable as cause:
            raise InputError(f"it cannot be pinned, since {cause}") from None
    if flags := named_by(candidate.plugin, machine).withheld:
        raise InputError(f"only you can grant it {' '.join(flags)}.{by_hand(original, flags)}")
