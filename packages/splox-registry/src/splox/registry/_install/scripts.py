"""Build the environments of scripts outside a full install, and say what keeps the scripts from working."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from agent_plugins.convert import copy_files
from splox.guard import (
    Environment,
    LockEntry,
    Permissions,
    edit_lock,
    read_components,
    read_policy,
    requested_permissions,
    standing_of,
)
from splox.machine import NAMESPACE, Machine, current, temporary_folder

from .._base.types import Fetched
from .._dependencies import environments as _environments
from .._dependencies.additions import WITH, additions_of, changed_additions
from .._dependencies.build_sandbox import BuildSandbox
from .._dependencies.detect import OWN_WHEEL
from .._dependencies.missing import describe_missing, missing
from .._dependencies.scripts import SCRIPTS, has_script_environments, script_needs
from .._intake.candidate import Candidate
from .agent_check import agent_fix
from .local_edits import ASKED, in_tree
from .proposal import Consent, Outcome, Proposal, require_consent


def script_environments(
    name: str,
    folder: Path,
    *,
    add: Sequence[str] = (),
    network: Sequence[str] = (),
    unconfined: bool = False,
    machine: Machine | None = None,
) -> tuple[dict[str, Environment], list[str]]:
    """Build the environments for the scripts of a plugin that is not installed, such as one under evaluation.

    Returns them by their keys in a lock, each built and sealed at its `path(machine, name)`, and warnings about what
    the scripts lack. `add` is as for `install`, and `network` are more hosts that the builds may reach.
    """
    machine, original = machine or current(), Candidate(folder, Fetched(folder, str(folder)))
    needed, warnings = script_needs(original, changed_additions((), add))
    environments: dict[str, Environment] = {}
    if needed:
        with temporary_folder(machine) as scratch:
            copy_files(folder, copy := scratch / "plugin" / name)  # an author's folder holds secrets and caches too
            sandbox = BuildSandbox(machine, replace(original, folder=copy), scratch, network, unconfined)
            environments, built = _environments.pin_and_build(needed, sandbox)
            with edit_lock(machine) as lock:
                _environments.place(built, lock, machine, name, scratch)
        warnings += sandbox.warnings()
    lacking = missing(original.scripts, environments, name, machine)
    return environments, warnings + describe_missing(lacking, name, "the command again with")


def complete_scripts(
    entry: LockEntry,
    additions: Sequence[str],
    consent: Consent | None,
    fetch: Callable[[], Candidate],
    machine: Machine,
    scratch: Path,
) -> Outcome | None:
    """Add to an entry what its scripts need and it lacks, leaving its files and its servers' pins alone.

    That is for an entry of an earlier Splox, one that was sealed by hand, and one that was installed without a sandbox.
    Returns None if another process changed the entry meanwhile.
    """
    name, candidate, is_same = entry.name, in_tree(machine, entry), tuple(additions) == additions_of(entry)
    if is_same and not (additions or candidate.scripts.scripts):
        return Outcome("unchanged", entry)
    kept = {key: each for key, each in entry.environments.items() if is_same or not key.startswith(SCRIPTS)}
    needed, warnings = script_needs(candidate, additions)
    needed = {key: need for key, need in needed.items() if key not in kept}
    # What was proposed before and is not granted, the person took back.
    asked = Permissions(**entry.details.get(ASKED, {}))
    added = Permissions(write=proposed_permissions(candidate, machine).write) - asked - entry.permissions
    if is_same and not added and all(need.optional for need in needed.values()):
        return Outcome("unchanged", entry)
    if consent is None:
        fix = f"splox plugin sync {shlex.quote(name)} (with --yes where there is no terminal)"
        warning = f"The scripts of {name} lack libraries or the workspace. To add them: {fix}"
        return Outcome("unchanged", entry, (warning,))

    if any(OWN_WHEEL in need.packages for need in needed.values()):
        candidate = fetch()
    permissions, unconfined = entry.permissions | added, standing_of(machine, name).consent.unconfined
    about = entry.name, entry.version, entry.source, entry.revision, entry.publisher_key
    dependencies = _environments.described(needed.values(), candidate)
    proposal = Proposal(*about, permissions, added, dependencies, tuple(warnings), entry.trust)
    if is_same or added:
        require_consent(consent, replace(proposal, components=read_components(candidate.plugin), unconfined=unconfined))
    sandbox = BuildSandbox(machine, candidate, scratch, permissions.network, unconfined)
    environments, built = _environments.pin_and_build(needed, sandbox)
    details = {**entry.details, ASKED: (asked | added).to_json(), WITH: list(additions)}
    details = {key: value for key, value in details.items() if value or key not in (ASKED, WITH)}
    with edit_lock(machine) as lock:
        if lock.entries.get(name) != entry:
            return None
        _environments.place(built, lock, machine, name, scratch)
        lock.accept(name, added)
        new = replace(entry, permissions=permissions, environments=kept | environments, details=details)
        new = lock.put(new, accepted=False)
        _environments.prune(new.environments.values(), lock, machine, name, scratch)
    warnings += sandbox.warnings() + script_warnings(new, machine)
    return Outcome("unchanged" if new == entry else "updated", new, tuple(warnings))


def proposed_permissions(candidate: Candidate, machine: Machine) -> Permissions:
    """What a plugin asks for. The workspace that it gets for its scripts unasked is left out where policy denies it."""
    asked = requested_permissions(candidate.plugin)
    declares = "permissions" in candidate.plugin.manifest.extensions.get(NAMESPACE, {})
    if not declares and read_policy(machine).settings.get("permissions.filesystem") == "deny":
        asked -= Permissions(write=asked.write)
    return asked | candidate.fetched.permissions


def script_warnings(entry: LockEntry, machine: Machine) -> list[str]:
    """Say what an installed plugin's scripts lack, and if no agent of the tree can run them."""
    name, report = entry.name, in_tree(machine, entry).scripts
    warnings = describe_missing(missing(report, entry.environments, name, machine), name)
    if (report.scripts or has_script_environments(entry.environments)) and (fix := agent_fix(name, machine)):
        problem = f"No agent of this tree has both the skills of {name} and a shell, so none can run its scripts."
        warnings.append(f"{problem} {fix}")
    return warnings
