"""Check whether a lock entry that came with a pull is really a new version of the accepted plugin."""

import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from splox.guard import (
    LockEntry,
    Provenance,
    Reason,
    Refused,
    Standing,
    describe_component,
    predecessor,
    read_components,
    standing_of,
)
from splox.machine import Machine, SploxError

from .._base.types import Fetched, Request
from .._dependencies import environments as _environments
from .._dependencies.additions import additions_of
from .._dependencies.build_sandbox import BuildSandbox
from .._dependencies.detect import needs
from .._dependencies.scripts import has_script_environments, script_needs
from .._intake.candidate import ORIGIN, Candidate, wrong_signer
from .._signing.signature import SIGNATURE, signed_by
from .._sources.git.fetch import is_published
from .._sources.wheel import WHEEL
from .changes import what_runs_anew
from .local_edits import folder_of
from .locked_source import fetch_locked, has_source, require_signer
from .reconvert import ConvertedOtherwise
from .versions import going_back, is_older


def how_to_accept(name: str) -> str:
    return f"splox guard grant {shlex.quote(name)} (with --yes where there is no terminal)"


@dataclass
class Pulled:
    """A lock entry, of which nothing is believed until it is checked."""

    entry: LockEntry
    machine: Machine
    scratch: Path
    unconfined: bool
    warnings: list[str]

    @cached_property
    def now(self) -> Standing:
        return standing_of(self.machine, self.entry.name)

    def evidence(self) -> Candidate | None:
        """Check the signature or the source of files that are all there, if the entry has anything to prove."""
        entry, known = self.entry, self.now.consent.provenance
        is_unchecked = entry.signature == "valid" and not (known and known.checked)
        if not (self._earlier or is_unchecked) or not has_source(entry):
            return None
        folder = folder_of(self.machine, entry.name)
        is_plain = WHEEL not in entry.details and not self._has_new_dependencies
        if is_plain and SIGNATURE in entry.files and (self._earlier is None or self._earlier.key):
            require_signer(entry, signer := signed_by(folder))
            return Candidate(folder, Fetched(folder, entry.source), signer)
        try:
            return fetch_locked(entry, self.machine, self.scratch)
        except ConvertedOtherwise:
            raise
        except SploxError as error:
            if self._earlier:
                raise self._refusal(str(error)) from error
            self.warnings.append(f"The signature of {entry.name} is not checked. {error}")
            return None

    def reasons_to_ask(self, candidate: Candidate | None) -> list[str]:
        """Return why the person must be asked. Raises `Refused` for a false entry. `candidate` has its files."""
        entry, earlier, known = self.entry, self._earlier, self.now.accepted
        if earlier is None:
            if not known or known.content == entry.content:
                return []
            source = known.origin or known.source
            return [f"This replaces the {entry.name} from {source}. It gets none of that one's grants, logins or data."]
        if candidate is None:
            return [f"{entry.name} was sealed with files that no source has, so nothing shows where they are from."]
        self._require_true(earlier, candidate)
        if reason := _doubt(entry, earlier, candidate.plugin.manifest.version or ""):
            return [reason]
        accepted = predecessor(self.machine, entry.name, Provenance.of(entry, checked=True))
        assert accepted is not None
        if self._has_new_dependencies:
            network, unconfined = (entry.permissions & accepted.permissions).network, accepted.unconfined
            sandbox = BuildSandbox(self.machine, candidate, self.scratch, network, self.unconfined or unconfined)
            if not _resolves_alike(entry, sandbox):
                return [
                    f"The dependencies that splox.lock pins for {entry.name} are not those that its files lead to now."
                ]
        before, after = accepted.components, read_components(candidate.plugin)
        added, changed = what_runs_anew(
            before, earlier, after, Provenance.of(entry), has_libraries=has_script_environments(entry.environments)
        )
        phrases = [*(f"adds {describe_component(each)}" for each in added), *(f"changes {each}" for each in changed)]
        return [f"This version of {entry.name} {phrase}" for phrase in phrases]

    @cached_property
    def _earlier(self) -> Provenance | None:
        """The other version, accepted on this machine, whose consent and data the entry would inherit."""
        found = predecessor(self.machine, self.entry.name, Provenance.of(self.entry, checked=True))
        return found.provenance if found and not found.covers(self.entry) else None

    @property
    def _has_new_dependencies(self) -> bool:
        return bool(self._earlier and self._earlier.environments != Provenance.of(self.entry).environments)

    def _require_true(self, accepted: Provenance, candidate: Candidate) -> None:
        entry, request = self.entry, Request(self.entry.source, self.machine, self.scratch)
        if (name := candidate.plugin.name) != entry.name:
            raise self._refusal(f"Its files are those of {name}.")
        if accepted.key:
            if candidate.signer != accepted.key:
                raise self._refusal(wrong_signer(name, candidate.signer, accepted.key))
        elif not is_published(entry.details.get(ORIGIN) or entry.source, candidate.fetched.revision, request):
            raise self._refusal(f"The commit {entry.revision[:12]} is on no branch or tag of its repository.")

    def _refusal(self, cause: str) -> Refused:
        name = self.entry.name
        return Refused(
            f"{name} has changed in splox.lock, and is not shown to be a version of the one that was accepted on this "
            f"machine, so it does not start. {cause} To accept it unchecked: {how_to_accept(name)}",
            Reason.CONSENT,
        )


def _doubt(entry: LockEntry, accepted: Provenance, version: str) -> str:
    """Return why a person must decide, or "", for an entry whose files are those that its source gives."""
    claimed = Provenance.of(entry)
    if is_older(version, accepted.version):
        return going_back(entry.name, version, accepted.version)
    if claimed.additions != accepted.additions:
        added = ", ".join(additions_of(entry)) or "none"
        return f"The packages that were added to {entry.name} with --with are now: {added}."
    if accepted.key:
        return ""
    if not claimed.has_source_of(accepted):
        return f"{entry.name} came from {accepted.origin or accepted.source} before."
    if entry.source.startswith("./"):
        return f"The source of {entry.name} lies in the tree, so whoever changed the lock could change that too."
    if claimed.variables != accepted.variables:
        return f"The values that were given to {entry.name} with --set have changed."
    return ""


def _resolves_alike(entry: LockEntry, sandbox: BuildSandbox) -> bool:
    """Whether resolving again gives the locked pins and commands, which no signature covers."""
    try:
        locked, for_scripts = entry.environments, script_needs(sandbox.candidate, additions_of(entry))[0]
        needed = needs(sandbox.candidate)[0] | {key: need for key, need in for_scripts.items() if key in locked}
        return _environments.pin(needed, sandbox) == locked
    except SploxError:
        return False
