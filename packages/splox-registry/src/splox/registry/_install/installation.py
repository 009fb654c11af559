"""One installation. The slow work happens in a temporary folder; then one step under the tree's lock commits it."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from splox.guard import (
    Environment,
    LockEntry,
    Permissions,
    Provenance,
    Reason,
    Refused,
    edit_lock,
    own_package,
    predecessor,
    read_components,
    read_lock,
    revocation,
    standing_of,
)
from splox.machine import InputError, Machine
from splox.plugins.clients import refresh_skills

from .._base.diff import summarize
from .._dependencies import environments as _environments
from .._dependencies.additions import WITH, additions_of, changed_additions
from .._dependencies.build_sandbox import BuildSandbox
from .._dependencies.detect import misplaced, needs
from .._dependencies.launchers import Need
from .._dependencies.scripts import script_needs
from .._intake.candidate import Candidate, wrong_signer
from .._intake.in_git import ignore_warnings
from .._intake.literal_secrets import store_literals
from .._protocol.address import IMPORTED, STARTER
from .._protocol.release import RESERVED_NAMES
from .changes import what_runs_anew
from .local_edits import ASKED, edits, is_whole, require_intact, set_aside
from .named import Named, named_by
from .proposal import Consent, Outcome, Proposal, require_consent
from .scripts import proposed_permissions, script_warnings
from .versions import going_back, is_older

_Build = tuple[dict[str, Environment], dict[str, _environments.Built], list[str]]
"""The environments by lock key, those that had to be built, and warnings."""


@dataclass
class Installation:
    machine: Machine
    scratch: Path
    candidate: Candidate
    grant: Permissions | None = None
    force: bool = False
    unconfined: bool = False
    add: Sequence[str] = ()
    drop: Sequence[str] = ()
    keep_data: bool = False
    refreshes: bool = True
    accepted: list[Proposal] = field(default_factory=list)
    _ahead: tuple[Proposal, _Build] | None = None

    def run(self, consent: Consent) -> Outcome:
        self.check_name()
        while True:  # again only if another process changed this plugin while we asked or built
            if outcome := self._attempt(read_lock(self.machine).get(self.candidate.name), consent):
                return outcome

    def plan(self, old: LockEntry | None) -> tuple[Proposal, dict[str, Need], Sequence[str]]:
        """Return the proposal, what has to be built, and the packages that the person added."""
        candidate = self.candidate
        needed, warnings = needs(candidate)
        is_update = old is not None and self._provenance.continues(Provenance.of(old))
        additions = changed_additions(additions_of(old) if is_update else (), self.add, self.drop)
        for_scripts, unusable = script_needs(candidate, additions)
        dependencies = _environments.described([*needed.values(), *for_scripts.values()], candidate)
        proposal = self._propose(old, dependencies, warnings + unusable, has_libraries=bool(for_scripts))
        warnings = [*proposal.warnings, *misplaced(candidate, needed, proposal.permissions)]
        if (flags := self._named.withheld) and not (proposal.permissions - self._asked):
            warnings.append(f"Its servers name places that only you can grant. To do so, add {' '.join(flags)}")
        return replace(proposal, warnings=tuple(warnings)), needed | for_scripts, additions

    def build_ahead(self, accepted: Proposal) -> None:
        """Do the slow part of `run` for a new plugin. That changes only the temporary folder."""
        self._ahead = accepted, self._build(accepted, self.plan(None)[1])

    def _build(self, proposal: Proposal, needed: dict[str, Need]) -> _Build:
        ahead, self._ahead = self._ahead, None
        if ahead and ahead[0] == proposal:
            return ahead[1]
        network = proposal.permissions.network
        sandbox = BuildSandbox(self.machine, self.candidate, self.scratch, network, proposal.unconfined)
        return *_environments.pin_and_build(needed, sandbox), sandbox.warnings()

    def _attempt(self, old: LockEntry | None, consent: Consent) -> Outcome | None:
        machine, candidate, name = self.machine, self.candidate, self.candidate.name
        with edit_lock(machine) as lock:  # so that a swap under way is not taken for the person's edits
            if lock.entries.get(name) != old:
                return None
            self.check_replacing(old)
        proposal, needed, additions = self.plan(old)
        if (proposal.added or proposal.runs_anew or not self._is_known(old)) and proposal not in self.accepted:
            require_consent(consent, proposal)
            self.accepted.append(proposal)

        unconfined, (environments, built, of_build) = proposal.unconfined, self._build(proposal, needed)
        details = {**self._entry.details, **({WITH: list(additions)} if additions else {})}
        entry = replace(
            self._entry, permissions=proposal.permissions, environments=environments, details=details
        ).sealed()
        warnings = [*proposal.warnings, *of_build]

        with edit_lock(machine) as lock:
            kept = [each for each in environments.values() if each.folder not in built]
            if lock.entries.get(name) != old or _environments.unbuilt(kept, machine, name):
                return None
            warnings += set_aside(machine, name, self.check_replacing(old))
            warnings += store_literals(candidate.secrets, machine)
            _environments.place(built, lock, machine, name, self.scratch)
            was_whole = old is not None and is_whole(machine, old)
            is_same = entry == old and was_whole
            before = standing_of(machine, name).accepted
            if not is_same or self.accepted or not before or before.checked != bool(candidate.signer):
                folder = None if is_same else candidate.folder
                lock.put(entry, folder, accepted=True, verified=True, keep_data=self.keep_data)
            if unconfined != standing_of(machine, name).consent.unconfined:
                lock.allow_unconfined(name, unconfined)
            _environments.prune(environments.values(), lock, machine, name, self.scratch)
        if self.refreshes:
            refresh_skills(machine)
        warnings += [] if is_same else [*script_warnings(entry, machine), *ignore_warnings(entry, machine)]
        if old is None:
            return Outcome("installed", entry, tuple(warnings))
        # Each commit moves the revision of all plugins in a repository.
        is_same = was_whole and replace(entry, revision=old.revision).sealed() == old
        return Outcome("unchanged" if is_same else "updated", entry, tuple(warnings))

    @cached_property
    def _asked(self) -> Permissions:
        return proposed_permissions(self.candidate, self.machine) | self._named.permissions

    @cached_property
    def _named(self) -> Named:
        return named_by(self.candidate.plugin, self.machine)

    @cached_property
    def _entry(self) -> LockEntry:
        candidate, fetched = self.candidate, self.candidate.fetched
        entry = LockEntry(
            candidate.name,
            fetched.source,
            version=candidate.plugin.manifest.version or "",
            trust=fetched.trust,
            publisher_key=candidate.signer,
            signature="valid" if candidate.signer else "missing",
            details={**fetched.details, **({ASKED: self._asked.to_json()} if self._asked else {})},
        )
        entry = entry.with_modes_of(candidate.folder).sealed(candidate.files)
        return replace(entry, revision=fetched.revision or entry.digest)

    @cached_property
    def _provenance(self) -> Provenance:
        return Provenance.of(self._entry, checked=True)

    def _is_known(self, old: LockEntry | None) -> bool:
        """Whether the person has accepted this source for this plugin, and no later version of it."""
        new, earlier = self._provenance, predecessor(self.machine, self.candidate.name, self._provenance)
        known = earlier.provenance if old and earlier and earlier.trust else None
        if known is None or self.keep_data or is_older(new.version, known.version):
            return False
        if old and old.content != known.content:  # it was pulled, and with it the values of --set and --with
            pulled = new.source, new.variables, Provenance.of(old).additions
            return pulled == (known.source, known.variables, known.additions)
        return known.source == new.source

    def _propose(
        self, old: LockEntry | None, dependencies: tuple[str, ...], warnings: list[str], *, has_libraries: bool
    ) -> Proposal:
        entry, permissions, new = self._entry, self._asked, self._provenance
        before, earlier = standing_of(self.machine, entry.name), predecessor(self.machine, entry.name, new)
        succeeds = old is not None and new.continues(Provenance.of(old))
        warnings = [*self.candidate.warnings, *warnings]
        if old and succeeds:  # what the person granted or took back since then still holds
            asked = Permissions(**old.details.get(ASKED, {}))
            permissions = (permissions - (asked - old.permissions)) | (old.permissions - asked)
        if earlier is None or (old and not succeeds):
            other = before.accepted or (Provenance.of(old) if old else None)
            warnings.append(self._replacement_warning(other, has_data=bool(earlier)))
        if earlier and earlier.provenance and is_older(new.version, earlier.provenance.version):
            warnings.append(going_back(entry.name, new.version, earlier.provenance.version))
        if not (entry.publisher_key or entry.source.startswith((STARTER, IMPORTED)) or self._is_known(old)):
            warnings.append(f"{entry.name} is not signed, so nothing shows who published it.")
        if self.grant:
            if not succeeds:
                permissions -= self._named.narrowed_by(self.grant)
            permissions |= self.grant
        components = read_components(self.candidate.plugin)
        accepted = earlier.provenance if old and earlier else None
        added, changed = (
            what_runs_anew(earlier.components, accepted, components, new, has_libraries=has_libraries)
            if earlier and accepted
            else ((), ())
        )
        return Proposal(
            *(entry.name, entry.version, entry.source, entry.revision, entry.publisher_key),
            permissions,
            permissions - earlier.permissions if earlier else permissions,
            dependencies,
            tuple(warnings),
            entry.trust,
            components=components,
            added_components=added,
            changed=changed,
            unconfined=self.unconfined or bool(succeeds and earlier and earlier.unconfined),
        )

    def _replacement_warning(self, other: Provenance | None, *, has_data: bool) -> str:
        name = self.candidate.name
        start = f"This replaces the {name} from {other.source}." if other else f"Another {name} was installed before."
        if other and "skills" in name:  # as most repositories of skills are named
            start += " To have both, give a folder of skills another name with --name."
        if has_data:
            return f"{start} It gets none of that one's grants."
        if self.keep_data:
            return f"{start} It gets that one's data and logins, but not its grants."
        return f"{start} It gets none of that one's grants, logins or data. To hand the data over, pass --keep-data."

    def check_name(self) -> None:
        name = self.candidate.name
        if name in RESERVED_NAMES:
            raise InputError(f"A plugin cannot be named {name!r}, which Splox keeps for itself.")
        if package := own_package(self.machine, name):
            raise InputError(f"Your own package at {package.path} is named {name} too. Rename that one first.")

    def check_replacing(self, old: LockEntry | None) -> dict[str, str]:
        """Refuse to replace another publisher's plugin, or edits. Returns the edits that `force` undoes."""
        name, signer = self.candidate.name, self.candidate.signer
        if old:
            require_intact(old)
            key = (standing_of(self.machine, name).accepted or Provenance.of(old)).key  # a pull can change the lock's
            if key not in ("", signer):
                raise Refused(
                    f"{wrong_signer(name, signer, key)} If the publisher confirms the change, run "
                    f"`splox plugin remove {shlex.quote(name)}`, which keeps its data, and install it again.",
                    Reason.SIGNATURE,
                )
        if notice := revocation(self.machine, name, self._entry):
            raise Refused(notice, Reason.SIGNATURE)
        changes = edits(self.machine, name, old, self.candidate.files)
        if changes and not self.force:
            raise Refused(
                f"plugins/{name} is not as it was installed: {summarize(changes)}. Nothing was changed. To replace "
                "these files, and keep a copy of them, pass --force.",
                Reason.SEAL,
            )
        return changes
