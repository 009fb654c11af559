"""What all wire formats have in common. A stream is assembled into the reply that would have come without one."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

Json = dict[str, Any]


class Unfinished(Exception):
    """A stream ended before its reply did. The argument is the provider's error, if it sent one."""


@dataclass(frozen=True)
class Call:
    id: str | None
    name: str
    arguments: Json


@dataclass(frozen=True)
class Result:
    id: str | None
    text: str
    failed: bool = False
    tool: str | None = None
    """Set where a call may have no id."""


@dataclass(frozen=True)
class Request:
    model: str
    streams: bool
    tools: Sequence[str]
    results: Sequence[Result]
    """The newest come last. Older ones may be left out."""
    said: str
    """The last text of the user."""
    reaches_out: bool
    """Whether it has the provider run a tool, fetch a URL, or read what the person's account has stored."""


@dataclass(frozen=True)
class Reply:
    parts: Sequence[str | Call]
    model: str | None
    cut_off: bool
    """Whether the token limit ended it."""
    refused: bool
    """Whether the model declined, or a content filter ended it."""


class Wire:
    """Its methods raise `LookupError`, `TypeError`, `ValueError` or `AttributeError` for data of another shape."""

    path: ClassVar[str]
    """A pattern for the path of a request, below the base URL."""
    counting: ClassVar[str | None] = None
    """The same for a request that only counts tokens."""
    flavor: ClassVar[str] = "default"
    """The name under which genai-prices reads its usage."""

    def request(self, path: str, body: Json) -> Request:
        raise NotImplementedError

    def reply(self, whole: Json) -> Reply:
        raise NotImplementedError

    def assemble(self, events: Iterable[Json]) -> Json:
        """Return the whole reply, without the model's thoughts. Raises `Unfinished`."""
        raise NotImplementedError

    def events(self, whole: Json) -> Iterator[Json]:
        """Undo `assemble`."""
        raise NotImplementedError

    def read_stream(self, stream: bytes) -> Json:
        return self.assemble(_server_events(stream))

    def write_stream(self, whole: Json) -> bytes:
        named = ((f"event: {event['type']}\n" if "type" in event else "", event) for event in self.events(whole))
        return "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in named).encode()


def _server_events(stream: bytes) -> Iterator[Json]:
    for event in re.split(rb"\r?\n\r?\n", stream):
        data = b"\n".join(line[5:] for line in event.splitlines() if line.startswith(b"data:"))
        if data.strip() not in (b"", b"[DONE]"):
            if (parsed := json.loads(data)).get("error") or parsed.get("type") == "error":
                raise Unfinished(parsed)
            yield parsed
