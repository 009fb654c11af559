"""The grants of the agent's shell and file tools, and the commands that it runs without a question."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from agent_plugins.documents import Document
from splox.machine import Machine

from .._audit.log import record
from .._base.errors import require_person
from .._base.json_files import Location, expect, expect_fields, expect_items, load, write
from .._base.locks import section
from .._base.strict import is_strict
from .._permissions.actions import BUILTIN
from .._permissions.model import Permissions, parse_permissions
from .._policy.store import read_policy

SHELL_TOOL = f"{BUILTIN}/compute_exec"

_once: ContextVar[Permissions | None] = ContextVar("once", default=None)


class Prefix(NamedTuple):
    """Commands that start with `words` need no question in `workspace`."""

    workspace: str
    words: str


@dataclass(frozen=True)
class ShellGrants:
    permissions: Permissions = field(default_factory=Permissions)
    """Hosts, variables, and paths that are absolute and free of links. They hold in every workspace."""
    everything: bool = False
    """No boundary: all of the person's files, variables and network."""
    offline: bool = False
    """The policy denies the shell any network, whatever was granted."""
    commands: frozenset[Prefix] = frozenset()

    def __or__(self, other: "ShellGrants") -> "ShellGrants":
        everything, commands = self.everything or other.everything, self.commands | other.commands
        return ShellGrants(self.permissions | other.permissions, everything, commands=commands)

    def __sub__(self, other: "ShellGrants") -> "ShellGrants":
        everything, commands = self.everything and not other.everything, self.commands - other.commands
        return ShellGrants(self.permissions - other.permissions, everything, commands=commands)

    def each(self) -> Iterator["ShellGrants"]:
        if self.everything:
            yield ShellGrants(everything=True)
        for kind, values in self.permissions.to_json().items():
            yield from (ShellGrants(Permissions(**{kind: [value]})) for value in values)
        yield from (ShellGrants(commands=frozenset([prefix])) for prefix in sorted(self.commands))

    def describe(self) -> list[str]:
        """A phrase for each grant, to follow "may"."""
        everything = ["reach all your files, variables and network"] if self.everything else []
        commands = [f"run commands that start with `{words}` in {place}" for place, words in sorted(self.commands)]
        return [*everything, *self.permissions.describe(), *commands]

    @property
    def open_network(self) -> bool:
        return self.everything and not self.offline


def is_isolated(machine: Machine) -> bool:
    """Whether this is an evaluation's run or another with data of its own. It has no grants, and can get none."""
    return machine.containment is not None or machine.data_root is not None


def shell_grants(machine: Machine) -> ShellGrants:
    """The stored grants, and those given for the current call."""
    if is_isolated(machine) or machine.is_relayed:
        return ShellGrants()
    stored, offline = stored_grants(machine), denies_network(machine)
    permissions = stored.permissions | (_once.get() or Permissions())
    if offline:
        permissions -= Permissions(network=permissions.network)
    return ShellGrants(permissions, stored.everything, offline, stored.commands)


def stored_grants(machine: Machine) -> ShellGrants:
    return load(_path(machine), _parse)


def denies_network(machine: Machine) -> bool:
    setting, _ = read_policy(machine).setting("network_egress", SHELL_TOOL, strict=is_strict(machine))
    return setting == "deny"


@contextmanager
def granted_once(permissions: Permissions) -> Iterator[None]:
    """Add to the grants for the block, and for the tasks that it starts."""
    token = _once.set(permissions | (_once.get() or Permissions()))
    try:
        yield
    finally:
        _once.reset(token)


def grant_shell(machine: Machine, added: ShellGrants) -> None:
    with section(machine, "shell"):
        _store(machine, stored_grants(machine) | added)
    record("grant", machine, tool=f"{BUILTIN}/*", reason=f"to {', '.join(added.describe())}")


def revoke_shell(machine: Machine, taken: ShellGrants | None = None) -> None:
    """Without `taken`, revoke all. That does not read the file, so it is the way out of one that is damaged."""
    with section(machine, "shell"):
        _store(machine, stored_grants(machine) - taken if taken else ShellGrants())
    record("revoke", machine, tool=f"{BUILTIN}/*", reason=f"to {', '.join(taken.describe())}" if taken else "all")


def _path(machine: Machine) -> Path:
    return machine.home / "shell.json"


def _store(machine: Machine, grants: ShellGrants) -> None:
    require_person(machine, "change what the shell may reach")
    content = {"permissions": grants.permissions.to_json(), "everything": grants.everything}
    write(_path(machine), {**content, "commands": [prefix._asdict() for prefix in sorted(grants.commands)]})


def _parse(document: Document) -> ShellGrants:
    expect(document, (), dict, keys=("version", "permissions", "everything", "commands"))
    expect(document, ("permissions",), dict, keys=("network", "read", "write", "env"))
    permissions, everything = parse_permissions(document, ("permissions",)), expect(document, ("everything",), bool)
    return ShellGrants(permissions, everything, commands=frozenset(expect_items(document, ("commands",), _prefix)))


def _prefix(document: Document, location: Location) -> Prefix:
    return Prefix(**expect_fields(document, location, Prefix))
