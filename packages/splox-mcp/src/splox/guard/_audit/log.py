"""The audit log: one line for each decision."""

import json
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from agent_plugins.documents import remedy_for
from splox.machine import Machine, SploxError, current

from .._base.errors import Refused, require_outside_shell
from .._base.json_files import VERSION
from .._base.redact import masked, remember_variables
from .hash_chain import Writer, read_chain

_OF_THE_CHAIN = ("v", "after", "mac")

compact = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@dataclass(frozen=True)
class AuditLog:
    """The result of `read_audit`."""

    entries: list[dict[str, Any]]
    """Oldest first."""
    problems: list[str]
    """How the log differs from what was written. Empty when it is intact."""


def record(event: str, machine: Machine | None = None, **fields: object) -> None:
    """Add an entry to the log, with its fields masked and shortened. Raises `SploxError` if it cannot be written."""
    machine = machine or current()
    remember_variables(machine.environ)
    append(machine, encoded(event=event, **{name: masked(value) for name, value in fields.items()}))


def refusal(event: str, machine: Machine, message: str, source: str, **fields: object) -> Refused:
    """Record a denial, and return the error to raise for it."""
    record(event, machine, **fields, decision="deny", source=source, reason=message)
    return Refused(message, source)


def encoded(**fields: object) -> str:
    """Encode fields that are masked already, for `append`. Two results can be concatenated."""
    given = {name: value for name, value in fields.items() if value is not None}
    return f",{compact(given)[1:-1]}" if given else ""


def append(machine: Machine, fields: str) -> None:
    if machine.is_relayed:
        return  # the log is out of sight from the agent's shell; the gate outside records what it is asked
    seconds, milliseconds = divmod(time.time_ns() // 10**6, 1000)
    caller = _caller(machine.client, machine.turn_id)
    body = f'{{"v":{VERSION},"time":"{_clock(seconds)}.{milliseconds:03}Z"{fields}{caller}'
    try:
        _writer(machine.home, os.getpid()).append(body.encode())
    except OSError as error:
        raise SploxError(
            f"The audit log {_paths(machine.home)[0]} cannot be written ({error.strerror}), and nothing runs "
            f"unrecorded. {remedy_for(error) or 'Set SPLOX_HOME to another folder.'}"
        ) from error


def read_audit(
    machine: Machine | None = None, *, last: int | None = None, where: Callable[[dict[str, Any]], bool] = bool
) -> AuditLog:
    """Return the `last` entries for which `where` is true, and check the whole log's hash chain.

    Raises `Refused` in an agent's shell.
    """
    problems: list[str] = []
    return AuditLog(list(deque(filter(where, audit_entries(machine or current(), problems)), last)), problems)


def audit_entries(machine: Machine, problems: list[str]) -> Iterator[dict[str, Any]]:
    """Give the entries one by one, oldest first. `problems` is complete once all were taken."""
    require_outside_shell(machine, "The audit log")
    return filter(None, map(_entry, read_chain(*_paths(machine.home), problems)))


def recent_entries(machine: Machine, size: int = 2**20) -> list[dict[str, Any]]:
    """Return the entries in the log's last `size` bytes, without checking the hash chain."""
    try:
        with _paths(machine.home)[0].open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - size))
            return [entry for line in file if (entry := _entry(line))]
    except FileNotFoundError:  # there is none yet, or it is being set aside
        return []


def _paths(home: Path) -> tuple[Path, Path]:
    return home / "audit.jsonl", home / "audit.head"


@lru_cache(maxsize=4)
def _writer(home: Path, process: int) -> Writer:
    """One for each process, since a fork would share its parent's lock."""
    return Writer(*_paths(home))


@lru_cache(maxsize=64)
def _caller(client: str | None, turn: str | None) -> str:
    return encoded(client=client and masked(client), turn=turn or None)


@lru_cache(maxsize=1)
def _clock(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))


def _entry(line: bytes) -> dict[str, Any] | None:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return {key: value for key, value in entry.items() if key not in _OF_THE_CHAIN} if isinstance(entry, dict) else None
