"""Refusals, and the checks that keep an agent's processes from a person's commands."""

from enum import StrEnum

from splox.machine import Machine, SploxError


class Reason(StrEnum):
    """The check that refused, as `Refused.source` and the audit log name it."""

    SEAL = "seal"
    SIGNATURE = "signature"
    TRUST = "trust"
    CONSENT = "consent"
    PIN = "pin"
    SANDBOX = "sandbox"
    BOUNDARY = "boundary"
    EVALUATION = "evaluation"
    TURN = "turn"


class Refused(SploxError):
    """The gate did not let something through, and none of it has run.

    The message says why and names the command that would allow it, so it can go to a model as the tool's result.

    Attributes:
        source: A `Reason`, or the key of the policy rule that refused, such as `guard.action_policy.delete`.
        needs_answer: True if a person could have allowed it, and nobody was there to ask.
    """

    def __init__(self, message: str, source: Reason | str = "", *, needs_answer: bool = False) -> None:
        super().__init__(message)
        self.source = source
        self.needs_answer = needs_answer


class NoSandbox(Refused):
    """A plugin must be confined, and this machine has no sandbox."""

    def __init__(self, message: str) -> None:
        super().__init__(message, Reason.SANDBOX)


def started_for_turn(machine: Machine) -> bool:
    """Return whether an agent's turn started this process. The process that runs the turn does not count."""
    return machine.is_relayed or any(map(machine.environ.get, ("SPLOX_TURN_ID", "SPLOX_TOOL_CALL_ID", "SPLOX_GRANT")))


def require_outside_shell(machine: Machine, what: str) -> None:
    """Raise `Refused` in the agent's shell, where `what` is hidden and would look empty."""
    if machine.is_relayed:
        raise Refused(f"{what} cannot be seen from an agent's shell.", Reason.TURN)


def require_person(machine: Machine, what: str) -> None:
    """Raise `Refused` if an agent's turn started this process. `what` is the action, as in "install plugins"."""
    if started_for_turn(machine):
        raise Refused(
            f"A process started for an agent's turn cannot {what}. A person must do it, in their own terminal.",
            Reason.TURN,
        )
