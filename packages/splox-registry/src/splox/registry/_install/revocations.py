"""Ask registries whether an installed plugin's key was revoked. The gate enforces the answer."""

from contextlib import suppress

from splox.guard import LockEntry, Provenance, Reason, Refused, read_lock, revocation, standing_of
from splox.machine import Machine, SploxError, warn_once

from .._protocol.address import base_url, configured_url

_SECONDS = 5  # the answer is not what the person is waiting for


def require_unrevoked(entry: LockEntry, machine: Machine) -> list[str]:
    """Refuse a revoked plugin. Returns a warning if its registry is unreachable, which must not stop a sync."""
    warnings = []
    for url in _registries(entry, machine):
        try:
            _ask(url, machine)
        except SploxError as error:
            warnings.append(f"It is not known whether {entry.name} was revoked. {error}")
    if notice := revocation(machine, entry.name, entry):
        raise Refused(notice, Reason.SIGNATURE)
    return warnings


def warn_of_revoked(machine: Machine) -> None:
    """Warn about installed plugins that the configured registry has revoked. Never raises."""
    with suppress(SploxError):  # that command's own result stands
        url = configured_url(machine)
        if entries := [entry for entry in read_lock(machine).values() if url in _registries(entry, machine)]:
            _ask(url, machine)
        for entry in entries:
            if notice := revocation(machine, entry.name, entry):
                warn_once(notice)


def _registries(entry: LockEntry, machine: Machine) -> list[str]:
    """Return the registry that the lock names, and the one recorded in the home, which a pull cannot change."""
    known = Provenance.of(entry), standing_of(machine, entry.name).accepted
    return sorted({each.registry for each in known if each and each.registry})


def _ask(url: str, machine: Machine) -> None:
    from .._client.http import HttpRegistry

    HttpRegistry(base_url(url), machine, _SECONDS).revoked_keys()
