"""The MCP requests that Splox makes, and what the gate does for each.

To add one, write a `Request` and list it in `METHODS`. Connections, apps and the agent's shell pass on any of them.
"""

import asyncio
from collections.abc import Awaitable, Mapping
from typing import Any

from mcp import Client, types
from pydantic import BaseModel

from splox.guard import mask_result
from splox.guard._gate.server.calls import GET_PROMPT, READ_RESOURCE
from splox.guard._lock.tool_pins import ToolList, pin_name

from .incoming import as_dict, is_modern
from .listing import review
from .pool import WarmServer
from .request import Judged, Meta, Request, Result, uncached
from .resources import ListResources, ReadResource, Subscribe
from .tasks import call_as_task


class ListTools(Request):
    description = "listing its tools"

    async def send(self, server: WarmServer) -> Result:
        return {"tools": (await self._review_tools(server)).offered}


class ListPinned(Request):
    kind: str
    field: str

    @property
    def description(self) -> str:
        return f"listing its {self.kind}s"

    async def send(self, server: WarmServer) -> Result:
        return {self.field: (await review(self.endpoint, server)).offered_of(self.kind)}


class ListPrompts(ListPinned):
    kind, field = "prompt", "prompts"


class ListTemplates(ListPinned):
    kind, field = "template", "resourceTemplates"


class ListSkills(ListPinned):
    kind, field = "skill", "skills"


class Instructions(Request):
    description = "asking for its instructions"

    async def send(self, server: WarmServer) -> Result:
        listed = await review(self.endpoint, server)
        return {"instructions": "".join(one["text"] for one in listed.offered_of("instructions"))}


class CallTool(Judged):
    @property
    def description(self) -> str:
        return f"the call to {self.params['name']}"

    def _as_call(self) -> tuple[str, Mapping[str, Any]]:
        return self.params["name"], self.params["arguments"]

    def _held(self, listed: ToolList) -> str | None:
        return self.params["name"] if self.params["name"] in listed.held else None

    async def _make(self, client: Client, listed: ToolList, meta: Meta) -> Result:
        arguments = self.params["arguments"]
        if (copies := self.endpoint.gate.calls.file_copies()) is None:
            return as_dict(await self._call(client, listed, meta, arguments))
        try:
            arguments = await asyncio.to_thread(copies.substitute, arguments)
            return dict(copies.restore(as_dict(await self._call(client, listed, meta, arguments))))
        finally:
            copies.remove()

    def _call(self, client: Client, listed: ToolList, meta: Meta, arguments: Any) -> Awaitable[BaseModel]:
        name, line = self.params["name"], self.line
        execution = listed.accepted.get(name, {}).get("execution")
        if execution and execution.get("taskSupport") == "required" and not is_modern(client):
            return call_as_task(client.session, {"name": name, "arguments": arguments}, self)
        progress = self._progress if line and line.caller.on_progress else None
        return client.call_tool(name, arguments, self.timeout, progress, meta=meta)

    async def _progress(self, progress: float, total: float | None, message: str | None) -> None:
        assert self.line
        told = {"progress": progress, "total": total, "message": mask_result(message)}
        self.line.tell(self.line.caller.on_progress, {key: value for key, value in told.items() if value is not None})

    def _with_notes(self, result: Result, notes: str) -> Result:
        in_turn = self.endpoint.machine.turn_id
        if in_turn or not result["isError"]:
            super()._with_notes(result, notes)
        if in_turn or result["isError"]:  # a program may parse the text of a result that succeeded
            return {**result, "content": [*result["content"], {"type": "text", "text": notes}]}
        return result


class GetPrompt(Judged):
    @property
    def description(self) -> str:
        return f"getting the prompt {self.params['name']}"

    def _as_call(self) -> tuple[str, Mapping[str, Any]]:
        return GET_PROMPT, self.params

    def _held(self, listed: ToolList) -> str | None:
        return name if (name := pin_name("prompt", self.params["name"])) in listed.held else None

    async def _make(self, client: Client, listed: ToolList, meta: Meta) -> Result:
        return uncached(await client.get_prompt(self.params["name"], self.params["arguments"], meta=meta))


class Complete(Judged):
    """It shows the server what the person types, so it is judged like the prompt or resource that it is for."""

    description = "completing an argument"

    def _as_call(self) -> tuple[str, Mapping[str, Any]]:
        return GET_PROMPT if "name" in self.params["ref"] else READ_RESOURCE, {"complete": self.params}

    def _held(self, listed: ToolList) -> str | None:
        ref = self.params["ref"]
        name = pin_name("prompt", ref["name"]) if "name" in ref else pin_name("template", ref.get("uri", ""))
        return name if name in listed.held else None

    async def _make(self, client: Client, listed: ToolList, meta: Meta) -> Result:
        if client.server_capabilities.completions is None:
            return {"values": []}
        request = types.CompleteRequest.model_validate({"params": self.params})
        return as_dict((await client.session.send_request(request, types.CompleteResult)).completion)


METHODS: Mapping[str, type[Request]] = {
    "server/discover": Instructions,
    "tools/list": ListTools,
    "tools/call": CallTool,
    "resources/list": ListResources,
    "resources/templates/list": ListTemplates,
    "resources/read": ReadResource,
    "resources/subscribe": Subscribe,
    "prompts/list": ListPrompts,
    "prompts/get": GetPrompt,
    "completion/complete": Complete,
    "skills/list": ListSkills,
}
