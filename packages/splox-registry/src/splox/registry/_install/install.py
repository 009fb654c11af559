"""Install and update a plugin, from its source."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from splox.guard import (
    BY_HAND,
    EDITED,
    Permissions,
    Provenance,
    Reason,
    Refused,
    is_secret_variable,
    mask_text,
    require_person,
    standing_of,
)
from splox.machine import InputError, Machine, current, temporary_folder

from .._base.types import Request
from .._dependencies.additions import additions_of, changed_additions
from .._intake.candidate import Candidate, as_chosen, prepare, wrong_signer
from .._intake.fetch import as_typed
from .._protocol.address import SCHEME
from .._signing.keys import public_key
from .installation import Installation
from .local_edits import locked_entry
from .proposal import Consent, Outcome, Proposal
from .revocations import require_unrevoked
from .sync import sync_with
from .versions import going_back, is_older


def install(
    source: str | os.PathLike[str],
    consent: Consent,
    *,
    only: str | None = None,
    name: str = "",
    variables: Mapping[str, str] | None = None,
    add: Sequence[str] = (),
    grant: Permissions | None = None,
    publisher: str | None = None,
    force: bool = False,
    unconfined: bool = False,
    keep_data: bool = False,
    machine: Machine | None = None,
) -> Outcome:
    """Install a plugin, or replace the one of its name, and return what changed.

    Args:
        source: A folder, an archive, a wheel, a git URL, `pypi:`, `dist:`, or a name in the registry.
        consent: Called before anything is built, unless all of the proposal was accepted before.
        only: The plugin or skill to pick from a source that holds several.
        name: The plugin's name, for skills that come without a manifest. The default is their folder's.
        variables: Values for `${NAME}` in another client's servers, kept for updates.
        add: Packages for its scripts, such as `pypdf>=6` or `npm:docx`, kept for updates.
        grant: Permissions beyond those that the plugin asks for.
        publisher: The public key that must have signed it.
        force: Replace files that the person edited, and keep a copy of them.
        unconfined: Let it be built and run on a machine that has no sandbox.
        keep_data: Give it the data of the plugin that last had its name, even one from another source.
    """
    machine = machine or current()
    require_person(machine, "install plugins")
    publisher = None if publisher is None else public_key(publisher, "The publisher's key")
    _refuse_secrets(variables := variables or {})
    add = changed_additions((), add)
    with temporary_folder(machine) as scratch:
        source = as_typed(os.fspath(source), machine)
        candidate = prepare(Request(source, machine, scratch, variables=variables, only=only, name=name))
        if name and name != candidate.name:
            raise InputError(
                f"The plugin would be named {candidate.name}, and not {name!r}. --name is for a folder of skills that "
                "has no manifest, and takes a-z, 0-9, '-' and '.'."
            )
        if publisher and publisher != candidate.signer:
            raise Refused(wrong_signer(candidate.name, candidate.signer, publisher), Reason.SIGNATURE)
        installation = Installation(machine, scratch, candidate, grant, force, unconfined, add, keep_data=keep_data)
        return installation.run(consent)


def update(
    name: str,
    consent: Consent,
    *,
    add: Sequence[str] = (),
    drop: Sequence[str] = (),
    grant: Permissions | None = None,
    force: bool = False,
    unconfined: bool = False,
    machine: Machine | None = None,
) -> Outcome:
    """Install the newest version that a plugin's source allows. The options are those of `install`.

    `consent` is called if the new version reaches more, or adds or changes something that runs. `drop` names
    packages that were added before.
    """
    machine = machine or current()
    require_person(machine, "update plugins")
    entry = locked_entry(machine, name)
    additions = changed_additions(additions_of(entry), add, drop)
    if (add or drop) and (entry.source == BY_HAND or (EDITED in entry.details and not force)):  # its files stay
        return sync_with(name, consent, additions, unconfined, machine)
    if entry.source == BY_HAND:
        return Outcome("unchanged", entry, (f"{name} was copied in by hand, so it has no source to update from.",))
    require_unrevoked(entry, machine)  # where it cannot ask, the fetch says why
    with temporary_folder(machine) as scratch:
        candidate = prepare(as_chosen(entry, machine, scratch))
        if candidate.name != name:
            raise InputError(f"{entry.source} now holds {candidate.name} and not {name}. Install it by itself.")
        _refuse_rollback(standing_of(machine, name).accepted or Provenance.of(entry), candidate)
        outcome = Installation(machine, scratch, candidate, grant, force, unconfined, add, drop).run(consent)
    said_before = set(candidate.warnings) - set(candidate.fetched.warnings) if outcome.status == "unchanged" else ()
    return replace(outcome, warnings=tuple(each for each in outcome.warnings if each not in said_before))


def propose(candidate: Candidate, machine: Machine, scratch: Path) -> Proposal:
    """Return what installing a new plugin would ask. Nothing is changed."""
    installation = Installation(machine, scratch, candidate)
    installation.check_name()
    installation.check_replacing(None)
    return installation.plan(None)[0]


def _refuse_rollback(installed: Provenance, candidate: Candidate) -> None:
    """Refuse an older signed version, which whoever controls the source could put back. A registry may yank."""
    version, source = candidate.plugin.manifest.version or "", candidate.fetched.source
    if installed.key and not source.startswith(SCHEME) and is_older(version, installed.version):
        raise Refused(
            f"{going_back(candidate.name, version, installed.version)} Nothing was changed. To go back all the same: "
            f"splox plugin install {shlex.quote(source)}",
            Reason.SIGNATURE,
        )


def _refuse_secrets(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        is_url = value.lower().startswith(("http://", "https://"))  # as in AZURE_ENDPOINT or TOKEN_URL
        if (is_secret_variable(name) and not is_url) or mask_text(value, len(value)) != value:
            raise InputError(
                f"{name} looks like a secret, and --set would write it into splox.lock. Leave it out, and run "
                f"`splox auth set {shlex.quote(name)}`. If it is none, or is part of a server's address, give it to "
                "`agent-plugins convert --set` and install the result."
            )
