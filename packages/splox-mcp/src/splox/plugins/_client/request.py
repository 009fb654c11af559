"""What all MCP requests share, and the way through the gate of one that runs a server's code."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass
from typing import Any

from mcp import Client, types
from pydantic import BaseModel

from splox.guard._lock.tool_pins import ToolList
from splox.guard._policy.admit import Reply
from splox.machine import warn_once

from .caller import Call
from .incoming import as_dict
from .listing import review
from .pool import WarmServer

Result = dict[str, Any]
Meta = types.RequestParamsMeta | None


@dataclass(eq=False)
class Request(Call, ABC):
    params: Mapping[str, Any]
    reply: Reply | None

    @property
    @abstractmethod
    def description(self) -> str:
        """Follows "timed out during" in an error."""

    @abstractmethod
    async def send(self, server: WarmServer) -> Result:
        """Pass the gate and make the request. It is called once more if the server has lost its session."""

    def around(self, sending: Awaitable[Result]) -> Awaitable[Result]:
        """Wrap the whole request, including the server's start."""
        return sending

    def _review_tools(self, server: WarmServer) -> Awaitable[ToolList]:
        """Splox's own servers are listed at each run of an agent, and have nothing else to offer it."""
        return review(self.endpoint, server, only_tools=self.endpoint.is_ours)


class Judged(Request):
    """A request that runs the server's code for a caller. The policy decides on it, and the log records it."""

    _admitted = False

    @abstractmethod
    def _as_call(self) -> tuple[str, Mapping[str, Any]]:
        """The tool and the arguments, as the policy and the log know the request."""

    @abstractmethod
    async def _make(self, client: Client, listed: ToolList, meta: Meta) -> Result: ...

    def _held(self, listed: ToolList) -> str | None:
        """The name of the pin, if what the request uses differs from it."""
        return None

    async def _admit(self, server: WarmServer) -> ToolList:
        calls, listed, server.called = self.endpoint.gate.calls, server.tools, True
        if listed is None or server.incoming.stale or (listed.held and self._held(listed)):  # it may be accepted by now
            listed = await self._review_tools(server)
        tool, arguments = self._as_call()
        if listed.held and (name := self._held(listed)):
            raise calls.held(tool, name)
        if not self._admitted:  # a request that is sent again is still one call
            calls.admit(tool, arguments, listed, self.reply)
            self._admitted = True
        return listed

    async def send(self, server: WarmServer) -> Result:
        listed, incoming, abandoned = await self._admit(server), server.incoming, False
        meta = await incoming.prepare(server.client, self.line) if self.line else None
        incoming.begin(self)
        try:
            result = await self._make(server.client, listed, meta)
        except asyncio.CancelledError:
            abandoned = True
            raise
        finally:
            incoming.end(self, abandoned=abandoned)
        if denied := server.diagnostics.denials.report(succeeded=not result.get("isError")):
            self.notes.append(denied)
        self.notes += self.endpoint.gate.calls.notices(result)
        return self._with_notes(result, "\n".join(self.notes)) if self.notes else result

    def _with_notes(self, result: Result, notes: str) -> Result:
        for line in notes.splitlines():
            warn_once(line)
        return result

    def around(self, sending: Awaitable[Result]) -> Awaitable[Result]:
        return self.endpoint.gate.calls.watched(sending)


def uncached(model: BaseModel) -> Result:
    """Return it as a dict, without what lets a cache answer in place of the gate."""
    return {key: value for key, value in as_dict(model).items() if key not in ("ttlMs", "cacheScope", "resultType")}
