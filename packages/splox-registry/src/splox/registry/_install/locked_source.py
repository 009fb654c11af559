"""Fetch exactly what a lock entry names."""

import shlex
from dataclasses import replace
from pathlib import Path

from splox.guard import BY_HAND, EDITED, LockEntry, Reason, Refused
from splox.machine import Machine, SploxError

from .._base.diff import differences, summarize
from .._intake.candidate import Candidate, as_chosen, prepare, wrong_signer
from .._sources.wheel import WHEEL
from .reconvert import ConvertedOtherwise, is_same_pack


def has_source(entry: LockEntry) -> bool:
    return entry.source != BY_HAND and EDITED not in entry.details


def require_signer(entry: LockEntry, signer: str) -> None:
    if entry.signature == "valid" and signer != entry.publisher_key:
        raise Refused(wrong_signer(entry.name, signer, entry.publisher_key), Reason.SIGNATURE)


def fetch_locked(entry: LockEntry, machine: Machine, scratch: Path) -> Candidate:
    """Raises `Refused` if the source gives other files, or another signature."""
    name = entry.name
    if not has_source(entry):
        raise SploxError(
            f"{name} was sealed with files that no source has, so it cannot be rebuilt. Restore plugins/{name} from "
            "git or a backup, or install it again with --force."
        )
    candidate = prepare(replace(as_chosen(entry, machine, scratch), revision=entry.revision, details=entry.details))
    if cause := _mismatch(entry, candidate):
        if is_same_pack(entry, candidate):
            raise ConvertedOtherwise(entry.name, candidate)
        raise Refused(
            f"{entry.source} no longer gives the {name} that splox.lock names: {cause}. To take what it gives now, "
            f"run `splox plugin update {shlex.quote(name)}`.",
            Reason.SEAL,
        )
    require_signer(entry, candidate.signer)
    return candidate


def _mismatch(entry: LockEntry, candidate: Candidate) -> str | None:
    if changes := differences(entry.files, candidate.files):
        return summarize(changes)
    if candidate.fetched.revision not in ("", entry.revision):
        return f"its revision is {candidate.fetched.revision}, and not {entry.revision}"
    locked, wheel = entry.details.get(WHEEL), candidate.fetched.details.get(WHEEL)
    if not (locked and wheel) or locked == wheel:
        return None
    # Only a wheel for one platform may have a sibling for another.
    is_sibling = locked["name"] != wheel["name"] and not locked["name"].endswith("-any.whl")
    return None if is_sibling else f"{wheel['name']} is not the wheel that was locked"
