"""Check that the installed plugins still match the lock."""

import shlex
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from agent_plugins import AgentPluginError
from agent_plugins.documents import Document, did_you_mean
from splox.machine import InputError, Machine, Package, current, package_folders, warn_once

from .._base import json_files
from .._base.digests import executables, file_digests, fingerprint, keeps_modes
from .._base.strict import is_strict
from .consent import holding_lock, read_consents
from .format import LockEntry
from .journal import read_lock
from .provenance import Provenance
from .revocations import revocation

_NAMED_FILES = 5


@dataclass(frozen=True)
class SealCheck:
    """How one plugin compares with its lock entry.

    The status "missing" is for a folder that never had one. "unaccepted" is for an entry that has changed, as by a
    pull, in a way that this machine has not verified and the person has not accepted.
    """

    name: str
    status: Literal["verified", "missing", "mismatch", "unaccepted", "revoked"]
    fault: str = ""
    """What is wrong apart from single files."""
    changed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    absent: bool = False
    """Its whole folder is gone, as in a clone that was not synced yet."""
    modes: tuple[str, ...] = ()
    """The files whose executable bit has changed."""
    dependencies: tuple[str, ...] = ()
    """The faults in its environments. Only `sync` repairs those."""

    def passes(self, *, strict: bool) -> bool:
        return self.status == "verified" or (self.status == "missing" and not strict)

    def faults(self) -> list[str]:
        files = (("changed", self.changed), ("added", self.added), ("removed", self.removed))
        named = [f"plugins/{self.name}/{file} was {verb}" for verb, group in files for file in group]
        named += [f"the mode of plugins/{self.name}/{file} was changed" for file in self.modes]
        return [*filter(None, [self.fault]), *named, *self.dependencies]

    def __str__(self) -> str:
        if self.absent:
            return _not_synced(self.name)
        if self.status in ("unaccepted", "revoked"):
            return self.fault
        faults = self.faults()
        more = f"; and {len(faults) - _NAMED_FILES:,} more" if len(faults) > _NAMED_FILES else ""
        fix = (
            "Run `splox plugin sync` to build its dependencies again."
            if self.dependencies
            else f"If that is meant, run `splox lock seal {shlex.quote(self.name)}`; `splox plugin sync` restores what "
            "the lock names."
        )
        return f"{self.name} fails its seal: {'; '.join(faults[:_NAMED_FILES])}{more}. {fix}"

    def to_json(self) -> dict[str, Any]:
        return {key: list(value) if isinstance(value, tuple) else value for key, value in vars(self).items()}


def verify_lock(names: Iterable[str] = (), machine: Machine | None = None) -> list[SealCheck]:
    """Hash the files and dependencies of the named plugins, or of all. Raises `InputError` for an unknown name."""
    machine = machine or current()
    for name in (names := list(names)):
        require_installed(machine, name)
    return [verify(machine, name, thorough=True) for name in names or installed_names(machine)]


def require_installed(machine: Machine, name: str) -> None:
    """Raise `InputError` unless the lock or `plugins/` has a plugin of this name."""
    if name in (known := installed_names(machine)):
        return
    if own := own_package(machine, name):
        raise InputError(f"{name} is your own package, at {own.path}, and not an installed plugin.")
    hint = did_you_mean(name, known) or f"Installed: {', '.join(known) or 'none'}."
    raise InputError(f"No plugin named {name!r} is installed. {hint}")


def own_package(machine: Machine, name: str) -> Package | None:
    """Return the tree's root, or the package in `packages/`, that has this name."""
    try:
        package = machine.replace(refused=frozenset(), mounted=()).package(name)
    except InputError:
        return None
    return None if package.kind == "installed" else package


def installed_names(machine: Machine) -> list[str]:
    entries = read_lock(machine)  # first, since it may complete an install that was killed
    return sorted({*entries, *(each.name for each in package_folders(machine.tree) if each.kind == "installed")})


def verify(machine: Machine, name: str, *, thorough: bool = False) -> SealCheck:
    """Hash a plugin's files. Unless `thorough`, those of its dependencies are hashed only if they were touched."""
    return _settled(machine, lambda: _with_dependencies(machine, _compare(machine, name), thorough=thorough))


def _settled(machine: Machine, look: Callable[[], SealCheck]) -> SealCheck:
    check = look()
    if check.status in ("mismatch", "unaccepted") and not machine.is_relayed:
        # We may have looked while an update was swapping the folder. In a home that is read-only, none can.
        with suppress(OSError), holding_lock(machine):
            return look()
    return check


def _with_dependencies(machine: Machine, check: SealCheck, *, thorough: bool = False) -> SealCheck:
    if check.status != "verified" or not (entry := read_lock(machine).get(check.name)) or not entry.environments:
        return check
    from .environments import environment_faults

    environments = {(each.folder, each.pins): each for each in entry.environments.values()}.values()
    found = (environment_faults(machine, check.name, each, thorough=thorough) for each in environments)
    faults = [fault for faults in found for fault in faults]
    return replace(check, status="mismatch", dependencies=tuple(faults)) if faults else check


def check_entry(machine: Machine, name: str, entry: LockEntry | None) -> SealCheck:
    """Check the lock entry against its seal, the consent and the revoked keys, without reading the plugin's files."""
    consent = read_consents(machine).of(name)
    if notice := revocation(machine, name, entry):
        return SealCheck(name, "revoked", notice)
    if entry is None and consent.locked:
        return SealCheck(name, "mismatch", "its entry was removed from splox.lock")
    if entry is None:
        return SealCheck(name, "missing", "it has no entry in splox.lock")
    if not entry.intact:
        return SealCheck(name, "mismatch", "its entry in splox.lock was edited")
    if consent.provenance and not consent.covers(entry):
        return SealCheck(name, "unaccepted", _changed(name, consent.provenance, Provenance.of(entry)))
    return SealCheck(name, "verified")


def _changed(name: str, accepted: Provenance, claimed: Provenance) -> str:
    grant = f"`splox guard grant {shlex.quote(name)}`"
    if claimed.continues(accepted) or claimed.key == accepted.key != "":
        return (
            f"{name} has changed in splox.lock since it was accepted on this machine. Run `splox plugin sync` to check "
            f"it against its source, or {grant} to accept it unchecked."
        )
    return (
        f"splox.lock now takes {name} from {claimed.origin or claimed.source}, and the {name} that was accepted on "
        f"this machine is from {accepted.origin or accepted.source}. To review and accept the new one, run {grant}."
    )


def name_clash(machine: Machine, package: Package) -> str:
    """Return a message if the owner's package has an installed plugin's name, and would run unconfined in its place."""
    name = package.name
    if package.kind == "installed" or not machine.has_in_tree(package) or not read_consents(machine).of(name).locked:
        return ""
    return (
        f"{package.path} has the name of the installed plugin {name}, and would run in its place as your own code. If "
        f"that is meant, run `splox plugin remove {shlex.quote(name)}`."
    )


def _compare(machine: Machine, name: str) -> SealCheck:
    entry, folder = read_lock(machine).get(name), machine.tree / "plugins" / name
    check = check_entry(machine, name, entry)
    if entry is None or check.status == "revoked":
        return check
    if not folder.is_dir():
        return SealCheck(name, "mismatch", f"plugins/{name} is not there", absent=True)
    try:
        files = file_digests(folder)
        sealed = entry.executables if keeps_modes(folder) else None
        modes = () if sealed is None else tuple(sorted(sealed.symmetric_difference(executables(folder)) & files.keys()))
    except OSError as error:
        return SealCheck(name, "mismatch", f"{error.filename} cannot be read ({error.strerror})")
    except InputError as error:
        return SealCheck(name, "mismatch", str(error).rstrip("."))
    if files == entry.files and not modes:
        return check
    changed = tuple(file for file, digest in files.items() if entry.files.get(file, digest) != digest)
    added, removed = sorted(files.keys() - entry.files.keys()), sorted(entry.files.keys() - files.keys())
    fault = check.fault if check.status == "mismatch" else ""
    return SealCheck(name, "mismatch", fault, changed, tuple(added), tuple(removed), modes=modes)


def usable_packages(machine: Machine | None = None) -> Mapping[str, Package]:
    """Return the packages by name.

    One that fails its seal, is revoked or is not accepted is left out with a warning.
    """
    machine = machine or current()
    entries = read_lock(machine)  # first, since it may complete an install that was killed
    packages, strict = machine.packages(), is_strict(machine)
    for name in entries:
        if name not in packages and _is_absent(machine, name):
            warn_once(_not_synced(name))
    installed = [name for name, package in packages.items() if package.kind == "installed"]
    checks = verify_quickly(machine, installed, dependencies=False)  # those count when one of its programs starts
    failed = {check.name: str(check) for check in checks if not check.passes(strict=strict)}
    failed |= {name: reason for name, package in packages.items() if (reason := name_clash(machine, package))}
    for reason in failed.values():
        warn_once(f"{reason} Until then it is left out.")
    return {name: package for name, package in packages.items() if name not in failed}


def find_package(machine: Machine, name: str) -> Package:
    """Like `Machine.package`, with a better error for a plugin that is in the lock and not in the tree."""
    entries = read_lock(machine)  # first, since it may complete an install that was killed
    try:
        return machine.package(name)
    except InputError:
        if name in entries and _is_absent(machine, name):
            raise InputError(_not_synced(name)) from None
        raise


def _is_absent(machine: Machine, name: str) -> bool:
    return name not in machine.refused and not (machine.tree / "plugins" / name).is_dir()


def _not_synced(name: str) -> str:
    return f"{name} is in splox.lock, but plugins/{name} is not there. Run `splox plugin sync`."


def verify_quickly(machine: Machine, names: Iterable[str], *, dependencies: bool = True) -> list[SealCheck]:
    """Like `verify_lock`, but hash a plugin only if a file was touched since it last passed."""
    entries = read_lock(machine)
    cache = json_files.tree_state(machine) / "verified.json"
    remembered: Mapping[str, object] = {}
    with suppress(AgentPluginError):
        remembered = json_files.load(cache, _verified)
    learnt: dict[str, str] = {}

    def check(name: str) -> SealCheck:
        entry, stamp = entries.get(name), None
        if entry and entry.intact:
            with suppress(OSError, InputError):  # `verify` will say what is wrong
                files, lasting = fingerprint(machine.tree / "plugins" / name)
                stamp = f"{entry.content} {files}" if lasting else None
        if stamp and remembered.get(name) == stamp:
            return check_entry(machine, name, entry)
        result = _settled(machine, lambda: _compare(machine, name))
        if stamp and result.status == "verified":
            learnt[name] = stamp
        return result

    checks = [check(name) for name in names]
    if dependencies:
        checks = [_settled(machine, partial(_with_dependencies, machine, each)) for each in checks]
    if learnt:
        with suppress(AgentPluginError, OSError):  # only a cache
            json_files.make_home(machine)
            kept = {name: stamp for name, stamp in remembered.items() if name in entries}
            json_files.write(cache, {"plugins": kept | learnt})
    return checks


def _verified(document: Document) -> dict[str, str]:
    return json_files.expect_texts(document, ("plugins",))
