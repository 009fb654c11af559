"""Find and install packs. The client, the runtime, the planner and the command share this."""

import os
from collections.abc import Sequence
from dataclasses import astuple
from statistics import fmean
from typing import Any

from splox import guard, registry
from splox.machine import InputError, Machine, current
from splox.registry import Release

from .._installed import entrypoint_of, find, spellings
from ..models import InstallResult, ResolvedPackage, ScoreBreakdown, SearchHit
from .consent import InstallRules

_CANDIDATES = 25


def connected(base_url: str | None = None, key: str | None = None) -> Machine:
    """Return the current machine, pointed at the registry that these arguments or AgentNode's variables name."""
    machine = current()
    environ = dict(machine.environ)
    if not base_url and not environ.get("SPLOX_REGISTRY_URL") and (base_url := environ.get("AGENTNODE_API_URL")):
        key = key or environ.get("AGENTNODE_API_KEY")
    if base_url and (url := base_url.rstrip("/").removesuffix("/v1")) != environ.get("SPLOX_REGISTRY_URL"):
        if environ.get("SPLOX_REGISTRY_URL"):  # these are another registry's
            environ.pop("SPLOX_REGISTRY_TOKEN", None)
            environ.pop("SPLOX_REGISTRY_KEY", None)
        environ["SPLOX_REGISTRY_URL"] = url
    if key:
        environ["SPLOX_REGISTRY_TOKEN"] = key
    return machine.replace(environ=environ)


def hit(release: Release) -> SearchHit:
    return SearchHit(
        slug=release.name,
        name=release.title or release.name,
        package_type=release.package_type,
        summary=release.summary,
        publisher_slug=release.publisher,
        trust_level=release.trust,
        latest_version=release.version,
        runtime=release.runtime,
        capability_ids=list(release.capabilities),
        download_count=release.downloads,
        evidence=_evidence(release),
    )


def resolved(release: Release, capabilities: Sequence[str], framework: str | None) -> ResolvedPackage:
    matched = [each for each in capabilities if each in spellings(release.capabilities)]
    reaches = [kind for kind in ("network", "read", "write", "secrets") if release.permissions.get(kind)]
    breakdown = ScoreBreakdown(
        capability=len(matched) / len(capabilities),
        framework=float(not framework or bool({framework, "generic"} & set(release.frameworks))),
        runtime=1.0,
        trust=guard.TRUST_LEVELS.index(release.trust) / (len(guard.TRUST_LEVELS) - 1),
        permissions=1 - len(reaches) / 4,
    )
    about = release.name, release.title or release.name, release.package_type, release.summary, release.version
    score = round(fmean(astuple(breakdown)), 3)
    return ResolvedPackage(*about, release.publisher, release.trust, score, breakdown, matched)


def providers(machine: Machine, capabilities: Sequence[str], framework: str | None = None) -> list[Release]:
    return registry.open_registry(machine).resolve(
        spellings(capabilities), framework=framework or "", limit=_CANDIDATES
    )


def first_trusted(releases: Sequence[Release], rules: InstallRules) -> Release:
    """Return the first release that is trusted enough. If none is, raise the first one's refusal."""
    refusals = []
    for release in releases:
        try:
            rules.require_trust(release.name, release.trust)
            return release
        except guard.Refused as refusal:
            refusals.append(refusal)
    raise refusals[0]


def install_typed(typed: str, version: str | None, rules: InstallRules, only: str | None = None) -> InstallResult:
    """Install what a caller named: SLUG[@VERSION] of the registry, or a local path."""
    path = rules.machine.path(typed)
    is_path = typed.startswith((".", "~")) or "/" in typed
    if is_path and version:
        raise InputError("A version goes with a slug, not with a folder.")
    # With os.path, since pathlib raises for a name that is too long.
    if is_path or only or (not version and any(map(os.path.isfile, (path, path / "agentnode.yaml")))):
        return install_source(typed, rules, only)
    slug, _, pinned = typed.partition("@")
    return install_named(slug, version or pinned or None, rules)


def install_named(slug: str, version: str | None, rules: InstallRules) -> InstallResult:
    release = registry.open_registry(rules.machine).release(slug, version)
    rules.require_trust(release.name, release.trust)
    return install_source(release.source, rules)


def install_source(source: str, rules: InstallRules, only: str | None = None) -> InstallResult:
    before = guard.read_lock(rules.machine)
    outcome = registry.install(source, rules, only=only, machine=rules.machine)
    installed = find(outcome.name, rules.machine)
    entry, pack, is_same = outcome.entry, installed.pack, outcome.status == "unchanged"
    said = f"{entry.name} {entry.version}".strip()
    missing = [name for name in entry.permissions.calls if name not in before and name != entry.name]
    advice = [f"{entry.name} calls {name}, which needs `agentnode install {name}`." for name in missing]
    return InstallResult(
        slug=entry.name,
        version=entry.version,
        installed=True,
        already_installed=is_same,
        message=f"{said} is installed already."
        if is_same
        else "\n".join([f"Installed {said}. It may:", *guard.abilities_of(installed.standing).lines()]),
        hash_verified=entry.source.startswith("registry:") or entry.signature == "valid",
        entrypoint=entrypoint_of(pack),
        lockfile_updated=entry != before.get(entry.name),
        previous_version=before[entry.name].version if outcome.status == "updated" else None,
        trust_level=entry.trust,
        warnings=(*outcome.warnings, *advice),
    )


def _evidence(release: Release) -> dict[str, Any] | None:
    """With the interval across cases, where the result has one."""
    if not (evidence := release.evidence):
        return None
    first = evidence.worth[0] if evidence.worth else evidence
    return {"delta": first.delta, "low": first.low, "high": first.high, "measured_by": evidence.measured_by}
