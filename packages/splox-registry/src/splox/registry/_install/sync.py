"""Make a plugin's files and dependencies match the lock."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from splox.guard import (
    LockEntry,
    Permissions,
    Provenance,
    Refused,
    edit_lock,
    predecessor,
    read_components,
    require_person,
    standing_of,
)
from splox.machine import Machine, current, temporary_folder
from splox.plugins.clients import refresh_skills

from .._dependencies import environments as _environments
from .._dependencies.additions import additions_of
from .._dependencies.build_sandbox import BuildSandbox
from .._intake.candidate import Candidate
from .._sources.python import INSTALLED
from .._sources.wheel import WHEEL
from .local_edits import edits, in_tree, is_whole, locked_entry, set_aside
from .locked_source import fetch_locked
from .proposal import Consent, Outcome, Proposal, require_consent
from .pulled import Pulled, how_to_accept
from .reconvert import ConvertedOtherwise, relock
from .revocations import require_unrevoked
from .scripts import complete_scripts


def sync(
    name: str, consent: Consent | None = None, *, unconfined: bool = False, machine: Machine | None = None
) -> Outcome:
    """Rebuild one plugin of the lock, byte for byte, and return what changed.

    Files that differ are replaced, and a copy of them is kept. An entry that a pull has changed is checked against the
    accepted key or source, and a plugin whose key was revoked is refused.

    `consent` is called about what was not accepted on this machine. Without one the plugin is rebuilt all the same,
    and the gate keeps it from starting. The lock changes in two cases. With consent, an entry that lacks the
    environments or the workspace for its scripts gets them. And a pack that must be fetched gets the files that this
    version of Splox adds to it.
    """
    return sync_with(name, consent, None, unconfined, machine or current())


def sync_with(
    name: str, consent: Consent | None, additions: Sequence[str] | None, unconfined: bool, machine: Machine
) -> Outcome:
    """`sync`, with these packages for its scripts in place of those that the lock names."""
    require_person(machine, "install plugins")
    with temporary_folder(machine) as scratch, ExitStack() as stack:
        stack.callback(refresh_skills, machine)  # also after a refusal, which may be a revocation
        relocked: list[str] = []
        while True:  # again only if its entry was changed meanwhile
            entry = locked_entry(machine, name)
            try:
                synced = _Sync(machine, scratch, entry, consent, unconfined, [*relocked]).attempt()
            except ConvertedOtherwise as found:
                if relocked:
                    raise
                relocked, synced = relock(entry, found.candidate, unconfined, machine, scratch), None
            if not synced:
                continue
            if obstacle := standing_of(machine, name).obstacle:
                if additions is not None:
                    raise Refused(*obstacle)
                return synced
            wanted = additions_of(entry) if additions is None else additions
            fetch = partial(fetch_locked, entry, machine, scratch)
            if done := complete_scripts(entry, wanted, consent, fetch, machine, scratch):
                return replace(synced if done.status == "unchanged" else done, warnings=synced.warnings + done.warnings)


@dataclass
class _Sync:
    machine: Machine
    scratch: Path
    entry: LockEntry
    consent: Consent | None
    unconfined: bool
    warnings: list[str] = field(default_factory=list)

    def attempt(self) -> Outcome | None:
        machine, entry, name = self.machine, self.entry, self.entry.name
        self.warnings += require_unrevoked(entry, machine)
        whole = is_whole(machine, entry)
        unbuilt = _environments.unbuilt(entry.environments.values(), machine, name)
        must_fetch = not whole or bool(unbuilt and (WHEEL in entry.details or entry.source.startswith(INSTALLED)))
        pulled = Pulled(entry, machine, self.scratch, self.unconfined, self.warnings)
        candidate = fetch_locked(entry, machine, self.scratch) if must_fetch else pulled.evidence()
        if candidate and not whole and not self._restore(candidate):
            return None

        reasons, claimed = pulled.reasons_to_ask(candidate), Provenance.of(entry, checked=candidate is not None)
        earlier, known = predecessor(machine, name, claimed), pulled.now.accepted
        added = entry.permissions - (earlier.permissions if earlier else Permissions())
        accepts = bool(self.consent and (reasons or added or not (earlier and earlier.trust)))
        unconfined = self.unconfined or bool(earlier and earlier.unconfined)
        # A trust level above "verified" is believed from the source, never from the lock alone.
        is_confirmed = must_fetch and candidate and candidate.fetched.trust == entry.trust
        trust = entry.trust if is_confirmed or entry.trust == "unverified" else "verified"
        if self.consent and accepts:
            key = candidate.signer if candidate else entry.publisher_key * (pulled.now.signature == "valid")
            proposal = Proposal(
                *(name, entry.version, entry.source, entry.revision, key),
                entry.permissions,
                added,
                additions_of(entry),
                warnings=tuple(reasons),
                trust=trust,
                components=read_components(candidate.plugin if candidate else pulled.now.package.plugin),
                unconfined=unconfined,
            )
            require_consent(self.consent, proposal)
        elif reasons:  # nothing of it is built, and what the accepted one needs stays
            self.warnings += [*reasons, f"{name} does not start until it is accepted: {how_to_accept(name)}"]
            return Outcome("unchanged" if whole else "restored", entry, tuple(self.warnings))
        elif added:
            self.warnings.append(f"{name} does not start until its permissions are accepted: {how_to_accept(name)}")

        network = (entry.permissions if accepts else entry.permissions - added).network
        sandbox = BuildSandbox(machine, candidate or in_tree(machine, entry), self.scratch, network, unconfined)
        built = _environments.rebuild(entry.environments, sandbox) if unbuilt else {}
        with edit_lock(machine) as lock:
            if lock.entries.get(name) != entry:
                return None
            _environments.place(built, lock, machine, name, self.scratch)
            if accepts and is_confirmed:
                lock.put(entry, accepted=True, verified=True)
            elif not known or known.content != entry.content or claimed.checked > known.checked:
                lock.vouch(name, verified=candidate is not None)
            if accepts:
                lock.accept(name, added)
            if self.unconfined and not standing_of(machine, name).consent.unconfined:
                lock.allow_unconfined(name, True)
            _environments.prune(entry.environments.values(), lock, machine, name, self.scratch)
        self.warnings += sandbox.warnings()
        return Outcome("restored" if built or not whole else "unchanged", entry, tuple(self.warnings))

    def _restore(self, candidate: Candidate) -> bool:
        machine, entry = self.machine, self.entry
        copy = shutil.copytree(candidate.folder, Path(mkdtemp(dir=self.scratch), entry.name), symlinks=True)
        for file, digest in entry.files.items() if entry.executables is not None else ():
            if digest.startswith("sha256:"):  # and no link
                mode = (copy / file).stat().st_mode
                (copy / file).chmod(mode | (mode & 0o444) >> 2 if file in (entry.executables or ()) else mode & ~0o111)
        with edit_lock(machine) as lock:
            if lock.entries.get(entry.name) != entry:
                return False
            self.warnings += set_aside(machine, entry.name, edits(machine, entry.name, entry, entry.files))
            lock.put(entry, copy, accepted=False)
        return True
