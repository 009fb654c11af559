"""Decide which packages a turn may use, and whose Python it may import."""

from collections.abc import Mapping
from typing import NamedTuple
from uuid import uuid4
from weakref import WeakKeyDictionary

from splox import guard
from splox.guard.relay import relay
from splox.machine import Machine, Package, current

_usable: WeakKeyDictionary[Machine, Mapping[str, Package]] = WeakKeyDictionary()


def in_turn(machine: Machine) -> Machine:
    """Return `machine` with a turn id, which tells the gate that a model chooses the calls."""
    return machine if machine.turn_id else machine.replace(turn_id=str(uuid4()))


def usable_packages() -> Mapping[str, Package]:
    """The current machine's packages whose seals hold, checked once a turn. A server is checked again as it starts."""
    machine = current()
    if not machine.turn_id or machine not in _usable:
        _usable[machine] = guard.usable_packages(machine)
    return _usable[machine]


class PythonTrust(NamedTuple):
    obstacle: str | None
    """Why the package's Python may not be imported, and what to do."""
    was_given: bool
    """Whether the person trusted it, though perhaps as it was before an update."""


def python_trust(package: Package) -> PythonTrust:
    machine = current()
    if package.kind == "installed" and machine.is_relayed:  # consent cannot be seen from an agent's shell
        return PythonTrust(*relay(machine, do="python_trust", package=package.name))
    standing = guard.standing(machine, package)
    obstacle = standing.python_obstacle
    if standing.installed and package.name not in usable_packages():  # its agent was loaded while the seal held
        obstacle = "It fails its seal: see `splox lock verify`."
    return PythonTrust(obstacle, bool(standing.consent.python))
