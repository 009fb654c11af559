"""The description of a client that runs headless, with the prompt on its standard input."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from splox.machine import InputError, current

from ..._models.metering import CLIENTS_CHOICE, DEFAULT, full_name
from ..._models.wires.base import Call, Json
from ..rules import Rules

SERVER = "splox"
"""The name of the gate among a client's MCP servers, as after `splox plugin export`."""


@dataclass(frozen=True)
class Setup:
    """What a client must be told for one run."""

    home: Path
    provider: str
    model: str | None
    """Without its provider. With None, the client chooses."""
    url: str
    """The relay's, in place of the provider's base URL."""
    token: str
    """Stands in for the key, and opens the gate's server."""
    key_variable: str
    """Where the person has the real key."""
    server: str | None
    """The URL of the gate's server, if the run has any tools."""
    instructions: str
    rules: Rules
    withheld: Collection[str]
    """The client's own tools that it must not offer."""
    milliseconds: int
    """The time of the whole run, which none of the client's own timeouts should undercut."""

    @property
    def server_headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"}


@dataclass(frozen=True)
class Start:
    arguments: Sequence[str]
    env: Mapping[str, str]
    files: Mapping[str, str] = field(default_factory=dict)
    """By their paths below the home folder."""


@dataclass(frozen=True)
class Reported:
    """A finished call, as the client's own output tells of it."""

    call: Call
    result: str
    failed: bool


class Client:
    name: ClassVar[str]
    program: ClassVar[str]
    package: ClassVar[str]
    """On npm."""
    providers: ClassVar[Sequence[str]]
    """Those whose API it speaks. A model's name without one belongs to the first."""
    has_default_model: ClassVar[bool] = True
    model_variable: ClassVar[str | None] = None
    key_variables: ClassVar[Sequence[str]] = ()
    """Its own, besides the provider's."""
    switches: ClassVar[Mapping[str, str]] = {}
    """The variables that turn telemetry, updates and downloads off."""
    tools: ClassVar[Mapping[str, str]]
    """Claude Code's name for each of its tools that has one."""
    keys: ClassVar[Mapping[str, str]] = {}
    """The same for their arguments."""
    web_tools: ClassVar[Sequence[str]]
    """These are always withheld, as a run has no network."""
    server_prefix: ClassVar[str]
    """What it puts before the name of a tool of the gate."""
    shows_tools: ClassVar[bool] = True
    """Whether its requests list all of its tools. If not, it must fail by itself when the gate does not answer."""
    delegate_mark: ClassVar[str]
    """A header, or a tool, that only the requests of its subagents have."""
    noise: ClassVar[str]
    """A pattern for what differs between two results of the same call, which a replay does not compare."""

    def start(self, setup: Setup) -> Start:
        raise NotImplementedError

    def model_for(self, asked: str | None) -> str:
        """Return `provider:model` for the model that was asked for, or else for the one that it would take."""
        asked = asked or current().environ.get(self.model_variable or "")
        if not asked and self.has_default_model:
            return f"{self.providers[0]}:{CLIENTS_CHOICE}"
        name = full_name(asked or DEFAULT)
        if ":" not in name and self.has_default_model and name != "local":
            name = f"{self.providers[0]}:{name}"
        provider, _, model = name.partition(":")
        if provider not in self.providers or not model:
            raise InputError(
                f"{self.name} cannot use the model {name}. Its providers: {', '.join(self.providers)}. Give it one of "
                f"its own with --client {self.name}={self.providers[0]}:MODEL."
            )
        return name

    def cannot_keep(self, rules: Rules) -> str | None:
        """Return why it cannot keep to a case's rules for tools, if so."""
        partial = next((rule for rule in (*rules.allowed, *rules.disallowed) if rule.specifier), None)
        return f"it can be given or denied only whole tools, and the case has the rule {partial}" if partial else None

    def reported(self, event: Json) -> Iterable[Reported]:
        """Read a line of its output, for what its requests to the model do not show."""
        return ()

    def shows_failure(self, call: str, result: str) -> bool:
        """Whether a result that is not marked as an error is one."""
        return False
