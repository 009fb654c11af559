"""Decide whether an install needs a person's consent. Every way to install asks this."""

from splox import guard
from splox.guard import standing_of
from splox.machine import Machine

from .._protocol.address import STARTER
from .proposal import Proposal
from .versions import is_older

_WAIVED_BY = {"permissions.network": ("network",), "permissions.filesystem": ("read", "write")}


def needs_consent(proposal: Proposal, machine: Machine, *, chosen_by_model: bool = False) -> bool:
    """Return whether a person has to accept `proposal`. Raises `Refused` if the policy would not let it run.

    No consent is needed for confined servers that get only the files named in a call, nor for a starter, unless a model
    chose one that reaches more than those files and the machine's model. An update that adds or changes something
    that runs always needs it.
    """
    guard.require_installable(proposal.name, proposal.permissions, proposal.trust, machine)
    settings = guard.read_policy(machine).settings
    if proposal.unconfined or settings.get("install_confirmation") == "prompt" or _displaces(proposal, machine):
        return True
    if proposal.runs_anew:
        return True
    waived = {kind for key, kinds in _WAIVED_BY.items() if settings.get(key) == "allow" for kind in kinds}
    asks = proposal.added.to_json().keys() - {"files", *waived}
    if proposal.source.startswith(STARTER):
        return chosen_by_model and bool(asks - {"model"})
    return bool(asks) or any(each.kind not in ("local_server", "remote_server") for each in proposal.components)


def _displaces(proposal: Proposal, machine: Machine) -> bool:
    """Whether it replaces another plugin, or would get the accepted one's data after a pull or a downgrade."""
    old, accepted = guard.read_lock(machine).get(proposal.name), standing_of(machine, proposal.name).accepted
    if old and old.source != proposal.source and not (old.publisher_key == proposal.publisher_key != ""):
        return True
    if accepted is None:
        return False
    return accepted.content != (old.content if old else "") or is_older(proposal.version, accepted.version)
