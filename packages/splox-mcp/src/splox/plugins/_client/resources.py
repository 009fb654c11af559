"""The requests for resources: listing, reading and subscribing."""

import asyncio
import base64
import hashlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mcp import Client, types
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import MCPError

from splox.guard import Reason, Refused
from splox.guard._gate.server.calls import READ_RESOURCE
from splox.guard._lock.tool_pins import ToolList, pin_name

from .._address.errors import ServerError
from .incoming import ASIDE_SECONDS, is_modern
from .listing import list_resources
from .pool import WarmServer
from .request import Judged, Meta, Request, Result, uncached


class ListResources(Request):
    """It asks nobody, since clients send it unprompted. A server whose resources may not be read lists none."""

    description = "listing its resources"

    async def send(self, server: WarmServer) -> Result:
        calls = self.endpoint.gate.calls
        if (verdict := calls.verdict(READ_RESOURCE, None)).decision == "deny":
            calls.note("list", decision="deny", source=verdict.source, reason=verdict.reason)
            return {"resources": []}
        if resources := await list_resources(self.endpoint.address, server.client):
            calls.note("list", decision="allow", reason=f"resources: {len(resources)}")
        return {"resources": resources}


class ReadResource(Judged):
    @property
    def description(self) -> str:
        return f"reading {self.params['uri']}"

    def _as_call(self) -> tuple[str, Mapping[str, Any]]:
        return READ_RESOURCE, {"uri": self.params["uri"]}

    def _held(self, listed: ToolList) -> str | None:
        skills = (name for name in listed.held if name.startswith(pin_name("skill", "")))
        folders = {name: listed.held[name]["uri"].removesuffix("SKILL.md") for name in skills}
        return next((name for name, folder in folders.items() if self.params["uri"].startswith(folder)), None)

    async def _make(self, client: Client, listed: ToolList, meta: Meta) -> Result:
        uri = self.params["uri"]
        result = await client.read_resource(uri, meta=meta)
        manifests = [skill["resources"] for skill in listed.offered_of("skill") if skill["resources"] != "dynamic"]
        for pinned in (file["digest"] for files in manifests for file in files if file["uri"] == uri):
            if [_digest(part) for part in result.contents] != [pinned]:
                reason = f"{self.endpoint.address} sent a {uri} that differs from the digest which its skill lists."
                self.endpoint.gate.calls.note("pin", decision="deny", source=Reason.PIN, reason=reason)
                raise Refused(reason, Reason.PIN)
        return uncached(result)


class Subscribe(ReadResource):
    """It lasts until it is cancelled or the server is retired. `on_update` is first told that it holds."""

    @property
    def description(self) -> str:
        return f"the subscription to {self.params['uri']}"

    def _as_call(self) -> tuple[str, Mapping[str, Any]]:
        return READ_RESOURCE, {"subscribe": self.params["uri"]}

    async def send(self, server: WarmServer) -> Result:
        await self._admit(server)
        client, uri, line, subscribers = server.client, self.params["uri"], self.line, server.incoming.subscribers
        assert line
        if not ((resources := client.server_capabilities.resources) and resources.subscribe):
            raise ServerError(f"{self.endpoint.address} does not tell when its resources change.")
        subscribers.setdefault(uri, []).append(line)
        holding = asyncio.create_task(self._listen(client) if is_modern(client) else self._subscribe(client))
        over = asyncio.create_task(server.incoming.over.wait())
        try:
            for task in (await asyncio.wait([holding, over], return_when=asyncio.FIRST_COMPLETED))[0]:
                task.result()
        finally:
            holding.cancel()
            over.cancel()
            subscribers[uri] = [other for other in subscribers[uri] if other is not line]
            if not subscribers[uri]:
                del subscribers[uri]
                if not (is_modern(client) or server.retired):
                    with suppress(MCPError):
                        request = types.UnsubscribeRequest(params=types.UnsubscribeRequestParams(uri=uri))
                        await client.session.send_request(request, types.EmptyResult, ASIDE_SECONDS)
        return {}

    async def _listen(self, client: Client) -> None:
        with suppress(SubscriptionLost, TimeoutError):
            async with client.listen(resource_subscriptions=[self.params["uri"]]) as events:
                self._holds()
                async for _ in events:  # `Incoming` gets them too
                    pass

    async def _subscribe(self, client: Client) -> None:
        request = types.SubscribeRequest(params=types.SubscribeRequestParams(uri=self.params["uri"]))
        await client.session.send_request(request, types.EmptyResult)
        self._holds()
        await asyncio.Event().wait()

    def _holds(self) -> None:
        assert self.line
        self.line.tell(self.line.caller.on_update, {"uri": self.params["uri"]})


def _digest(part: types.TextResourceContents | types.BlobResourceContents) -> str:
    with suppress(ValueError):
        data = part.text.encode() if isinstance(part, types.TextResourceContents) else base64.b64decode(part.blob)
        return f"sha256:{hashlib.sha256(data).hexdigest()}"
    return ""
