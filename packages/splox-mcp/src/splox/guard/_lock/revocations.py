"""The publishers' keys that registries have revoked. A revocation applies to the plugins from that registry."""

import hashlib
import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from agent_plugins.documents import Document
from splox.machine import Machine

from .._base import json_files
from .._base.locks import section
from .consent import read_consents
from .format import LockEntry
from .provenance import Provenance


def revocations_folder(machine: Machine) -> Path:
    return machine.home / "registry-revocations"


def revoked_keys(machine: Machine, registry: str) -> frozenset[str]:
    """Return the keys that the registry at this URL has reported to this machine."""
    if not registry or machine.is_relayed:
        return frozenset()
    return json_files.load(_path(machine, registry), _parse)


def remember_revoked(machine: Machine, registry: str, keys: Iterable[str]) -> None:
    """Add to a registry's revoked keys. None is ever removed, even if the registry is restored from a backup."""
    if not (keys := set(keys)) <= revoked_keys(machine, registry):
        with section(machine, "revocations"):
            content = {"url": registry, "keys": sorted(keys | revoked_keys(machine, registry))}
            json_files.write(_path(machine, registry), content)


def revocation(machine: Machine, name: str, entry: LockEntry | None) -> str:
    """Return the message for a plugin whose key was revoked, or "". Removing the key from its entry does not help."""
    if not os.path.lexists(revocations_folder(machine)):
        return ""
    claimed = Provenance.of(entry)
    known = [each.provenance for each in read_consents(machine).history(name) if each.provenance]
    for each in (claimed, *known):
        is_same = each.key == claimed.key or each.files == claimed.files
        if is_same and each.key in revoked_keys(machine, each.registry):
            return (
                f"{f'{name} {claimed.version}'.strip()} is signed by {each.key}, which was revoked by {each.registry}, "
                f"so it does not run. Run `splox plugin remove {shlex.quote(name)}`, which keeps its data, and install "
                "it again once there is a version under a new key."
            )
    return ""


def _path(machine: Machine, registry: str) -> Path:
    return revocations_folder(machine) / f"{hashlib.sha256(registry.encode(errors='replace')).hexdigest()[:24]}.json"


def _parse(document: Document) -> frozenset[str]:
    return frozenset(json_files.expect_strings(document, ("keys",)))
