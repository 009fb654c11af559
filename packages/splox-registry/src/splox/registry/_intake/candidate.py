"""Turn any source into one Agent Plugins folder, with its signature checked."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp

from agent_plugins import AgentPluginError, LoadedPlugin, load
from agent_plugins.convert import RemotePlugin, convert
from agent_plugins.documents import first_few
from agent_plugins.scripts import ScriptReport, read_scripts
from splox.guard import LockEntry, file_digests, read_lock
from splox.machine import InputError, Machine, temporary_folder

from .._base.types import Converted, Fetched, Request
from .._packs.convert import convert_pack
from .._signing.signature import signed_by
from .._sources.archives import is_path
from .fetch import fetch
from .in_git import DROPPED, attributes_to_drop, git_warnings
from .literal_secrets import (
    MOVED,
    LiteralSecret,
    choose_names,
    find_literals,
    refuse_known_secrets,
    refuse_mixed_secrets,
    write_references,
)
from .marketplace import fetch_origin, origin_of
from .personal import unsigned_personal_files

ONLY = "only"
"""The key of a lock entry's `details` that says which of its source's plugins it is."""
NAMED = "named"
"""The key for the name that the person gave to skills without a manifest."""
ORIGIN = "origin"
"""The key for the source that a marketplace pointed to. The entry's revision is then one of that source."""
VARIABLES = "variables"
"""The key for the values that conversion writes in place of a server's `${NAME}`."""


def _convert_dialect(
    fetched: Fetched, destination: Path, only: str | None, request: Request
) -> Converted | RemotePlugin:
    """Write the fetched plugin, or the one named `only`, below `destination`."""
    name, variables = request.name or fetched.name or None, request.variables
    report = convert(fetched.folder, destination, only=only, default_name=name, variables=variables, keep_personal=True)
    plugins = report.plugins
    names = sorted({each.name for group in (plugins, report.remote, report.failed) for each in group})
    if len(names) > 1 and ORIGIN in fetched.details:
        # The marketplace meant the plugin of its entry's name, or else the repository itself.
        named = tuple(each for each in plugins if each.name == fetched.name)
        plugins = named or tuple(each for each in plugins if each.source == ".")
        names = [each.name for each in plugins] or names
    if len(names) > 1:
        raise InputError(f"{fetched.source} holds {len(names)} plugins. Pick one with --only NAME: {first_few(names)}.")
    if not plugins:
        if report.remote:
            return report.remote[0]
        raise InputError(f"{fetched.source} cannot be installed: {report.failed[0].message}")
    plugin = plugins[0]
    if plugin.repairs and not (request.machine.tree / "plugins" / plugin.name).exists():  # else it was said before
        message = "Converted %s from the %s dialect. `agent-plugins convert` lists what that changes."
        logging.getLogger(__name__).info(message, plugin.name, plugin.dialects[0])
    return Converted(plugin.path, tuple(map(str, (*plugin.left_behind, *report.left_behind))))


@dataclass(frozen=True)
class Candidate:
    """A plugin that is ready to install, in a temporary folder."""

    folder: Path
    fetched: Fetched
    signer: str = ""
    """Empty if it is not signed."""
    warnings: tuple[str, ...] = ()
    secrets: Sequence[tuple[str, LiteralSecret]] = ()
    """The secrets that were taken out of its files, each with the name to store it under."""

    @property
    def name(self) -> str:
        return self.folder.name

    @cached_property
    def plugin(self) -> LoadedPlugin:
        return load(self.folder)

    @cached_property
    def files(self) -> dict[str, str]:
        return file_digests(self.folder)

    @cached_property
    def scripts(self) -> ScriptReport:
        return read_scripts(self.plugin)

    def shortened(self, message: str) -> str:
        """Take the temporary folder, which means nothing to the person, out of the paths in a message."""
        return message.replace(f"{self.folder.parent}{os.sep}", "")


@contextmanager
def fetched_plugin(source: str, machine: Machine, only: str | None = None) -> Iterator[Candidate]:
    """Fetch, convert and check a plugin as an install would, into a temporary folder. None of it runs."""
    with temporary_folder(machine) as scratch:
        yield prepare(Request(source, machine, scratch, only=only, is_for_tree=False))


def as_chosen(entry: LockEntry, machine: Machine, scratch: Path) -> Request:
    """Return a request for the newest of an entry's source, with what the person chose at its install."""
    variables, only, name = entry.details.get(VARIABLES, {}), entry.details.get(ONLY), entry.details.get(NAMED, "")
    return Request(entry.source, machine, scratch, variables=variables, only=only, name=name)


def prepare(request: Request) -> Candidate:
    """Fetch, convert and check a source. A marketplace's entry is followed to where its plugin is."""
    if origin := request.details.get(ORIGIN):
        return _follow(origin, request.source, request)
    fetched = fetch(_in_own_folder(request))
    if isinstance(found := convert_any(fetched, request, request.only), RemotePlugin):
        return _follow(origin_of(found, fetched.source), fetched.source, replace(request, only=found.name))
    return checked(fetched, found, request)


def checked(fetched: Fetched, converted: Converted, request: Request) -> Candidate:
    """Check the signature of a converted plugin, and take the secrets out of its files."""
    folder = converted.folder
    dropped = [] if fetched.signer else _drop(unsigned_personal_files(folder), folder, request)
    signer = fetched.signer or signed_by(folder)
    secrets = _take_secrets(folder, request, is_signed=bool(signer), is_personal=fetched.is_personal)
    moved = {each.place: name for name, each in secrets}
    dropped += _drop(attributes_to_drop(folder), folder, request) if request.is_for_tree and not signer else []
    choices: dict[str, object] = {ONLY: request.only, NAMED: request.name, VARIABLES: dict(request.variables)}
    choices |= {MOVED: moved, DROPPED: dropped}
    fetched = replace(fetched, details={**fetched.details, **{key: value for key, value in choices.items() if value}})
    warnings = (*fetched.warnings, *converted.warnings, *git_warnings(folder))
    return Candidate(folder, fetched, signer, warnings, secrets)


def _drop(names: list[str], folder: Path, request: Request) -> list[str]:
    """Leave these files out. With a lock, only those that it records."""
    names = [name for name in names if name in request.details.get(DROPPED, ())] if request.revision else names
    for name in names:
        (folder / name).unlink()
    return names


def _take_secrets(
    folder: Path, request: Request, *, is_signed: bool, is_personal: bool
) -> list[tuple[str, LiteralSecret]]:
    """Move literal secrets out of an unsigned plugin's files. With a lock, only those that it records."""
    literals = [] if is_signed else find_literals(folder, is_personal=is_personal)
    names = request.details.get(MOVED, {})
    if literals and not request.revision:
        old = read_lock(request.machine).get(folder.name)
        before = old.details.get(MOVED, {}) if old and old.source == request.source else {}
        names = choose_names(folder.name, literals, before, request.machine)
    if secrets := [(names[each.place], each) for each in literals if each.place in names]:
        write_references(folder, secrets)
    if is_personal:
        refuse_mixed_secrets(folder)
    if is_path(request.source) and not request.revision:
        refuse_known_secrets(folder, request.source, literals, request.machine)
    return secrets


def wrong_signer(name: str, signer: str, expected: str) -> str:
    found = f"signed by {signer}" if signer else "not signed"
    return f"{name} is {found}, but its publisher's key is {expected}."


def convert_any(fetched: Fetched, request: Request, only: str | None) -> Converted | RemotePlugin:
    if fetched.is_converted:
        return Converted(fetched.folder)
    destination = _in_own_folder(request).scratch
    if not (pack := convert_pack(fetched, destination, only)):
        try:
            return _convert_dialect(fetched, destination, only, request)
        except (AgentPluginError, InputError) as error:
            if not (fetched.folder.is_relative_to(request.scratch) and str(fetched.folder) in str(error)):
                raise
            raise InputError(str(error).replace(str(fetched.folder), fetched.source)) from error
    if request.variables:
        raise InputError(f"{fetched.source} is a pack, which has no variables for --set. Grant one with --env NAME.")
    return pack


def _follow(origin: str, marketplace: str, request: Request) -> Candidate:
    name = request.only or ""
    fetched = fetch_origin(replace(_in_own_folder(request), source=origin, only=None), marketplace)
    fetched = replace(fetched, name=name, details={**fetched.details, ORIGIN: origin})
    converted = convert_any(fetched, request, None)
    if isinstance(converted, RemotePlugin):
        raise InputError(f"{marketplace} points {name} at {origin}, which only points elsewhere. Install from there.")
    return checked(replace(fetched, source=marketplace), converted, request)


def _in_own_folder(request: Request) -> Request:
    return replace(request, scratch=Path(mkdtemp(dir=request.scratch)))
