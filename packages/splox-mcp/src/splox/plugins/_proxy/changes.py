"""Tell clients what happens between their requests: changed lists, changed resources, and servers' log messages."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial
from typing import Any

from mcp import types
from mcp.server import Server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared import subscriptions as events

from agent_plugins import AgentPluginError
from splox.guard._lock.tool_pins import pins_folder
from splox.machine import Machine, SploxError, stamp, warn_once

from .. import Endpoint, connect, resolve
from .._client.caller import watchers
from . import offers
from .peer import Context, Json, Peer
from .reading import protocol_error
from .tools import Catalogue, current_revision
from .uris import Uris

CHECK_SECONDS = 1.0

_FAULTS = (SploxError, AgentPluginError, OSError)
_RESOURCES = events.ResourcesListChanged()


class Changes:
    def __init__(self, machine: Machine, catalogue: Callable[..., Awaitable[Catalogue]], uris: Uris) -> None:
        self._machine, self._catalogue, self._uris = machine, catalogue, uris
        self._bus = InMemorySubscriptionBus()
        self._stream = ListenHandler(self._bus)
        self._sessions: list[Peer] = []  # of the older protocol, which are told without asking
        self._told: Catalogue | None = None
        self._lists: dict[events.ServerEvent, object] = {}
        self._stamps: object = None
        self._changed: dict[str, set[str]] = {}

    def add_to(self, server: Server[Any]) -> None:
        server.add_request_handler("subscriptions/listen", types.SubscriptionsListenRequestParams, self._listen)
        server.add_request_handler("resources/subscribe", types.SubscribeRequestParams, self._subscribe)
        server.add_request_handler("resources/unsubscribe", types.UnsubscribeRequestParams, self._unsubscribe)
        server.add_request_handler("logging/setLevel", types.SetLevelRequestParams, _set_level)
        server.add_notification_handler("notifications/initialized", types.NotificationParams, self._joined)
        server.add_notification_handler("notifications/roots/list_changed", types.NotificationParams, _forget_roots)

    def offered(self, catalogue: Catalogue) -> None:
        """Changes count from the first catalogue that a client may have seen."""
        if self._told is None:
            self._told, self._lists = catalogue, self._lists_of(catalogue)
            self._stamps = catalogue.revision, self._pin_stamps(catalogue)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        loop, logs = asyncio.get_running_loop(), asyncio.Queue[tuple[str, Json]](1000)

        def take(server: Endpoint, method: str, params: Json) -> None:
            if method != "notifications/message":
                self._changed.setdefault(server.address, set()).add(method)
            elif self._told and any(one.address == server.address for one in self._told.servers) and not logs.full():
                logs.put_nowait((server.address, params))

        def watch(server: Endpoint, method: str, params: Json) -> None:
            if (server.machine.home, server.machine.workspace) == (self._machine.home, self._machine.workspace):
                with suppress(RuntimeError):  # the loop has just closed
                    loop.call_soon_threadsafe(take, server, method, params)

        async def pass_logs() -> None:
            while True:
                address, entry = await logs.get()
                for peer in list(self._sessions):
                    await peer.log(address, entry, of_request=False)

        watchers.append(watch)
        tasks = [asyncio.create_task(self._keep_checking()), asyncio.create_task(pass_logs())]
        try:
            yield
        finally:
            watchers.remove(watch)
            for task in tasks:
                task.cancel()

    async def _keep_checking(self) -> None:
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            if self._told is None:
                continue
            before, self._stamps = self._stamps, (current_revision(self._machine), self._pin_stamps(self._told))
            if self._changed or self._stamps != before:
                try:
                    await self._announce()
                except _FAULTS as error:
                    warn_once(f"The lists could not be checked for changes: {error}")

    def _pin_stamps(self, catalogue: Catalogue) -> object:
        """These change when a server has listed something else, or the person has accepted that."""
        plugins = {*catalogue.plugins, *(package.name for package in catalogue.packages)}
        return {name: stamp(pins_folder(self._machine, name)) for name in plugins}

    async def _announce(self) -> None:
        changed, self._changed = self._changed, {}
        for address in changed:
            with suppress(*_FAULTS):
                async with connect(resolve(address, self._machine.replace())) as server:
                    await server.list_tools()  # which compares all its lists with their pins
        self._told = await self._catalogue(0)
        before, self._lists = self._lists, self._lists_of(self._told)
        found = {event for event, listing in self._lists.items() if listing != before[event]}
        if any("notifications/resources/list_changed" in changed.get(one.address, ()) for one in self._told.servers):
            found.add(_RESOURCES)
        for event in found:
            await self._bus.publish(event)
            for peer in list(self._sessions):
                await peer.context.session.send_notification(events.event_to_notification(event, {}))

    def _lists_of(self, catalogue: Catalogue) -> dict[events.ServerEvent, object]:
        readable = [(server.address, server.listed.schemes) for server in offers.readable(catalogue.servers)]
        return {
            events.ToolsListChanged(): catalogue.listing(),
            events.PromptsListChanged(): offers.prompt_listing(catalogue),
            _RESOURCES: (readable, offers.template_listing(catalogue, self._uris)),
        }

    async def _joined(self, context: Context, params: object) -> None:
        if not (peer := Peer(context)).is_modern and peer.state.setdefault("joined", peer) is peer:
            self._sessions.append(peer)
            peer.at_end.callback(self._sessions.remove, peer)

    async def _listen(self, context: Context, params: types.SubscriptionsListenRequestParams) -> Any:
        """The acknowledgement leaves out the resources whose subscription was refused."""
        held: dict[str, asyncio.Task[None]] = {}
        try:
            for uri in dict.fromkeys(params.notifications.resource_subscriptions or ()):
                try:
                    held[uri] = await self._hold(uri, partial(self._bus.publish, events.ResourceUpdated(uri)))
                except _FAULTS as error:
                    warn_once(f"No subscription to {uri}: {error}")
            params.notifications.resource_subscriptions = list(held)
            return await self._stream(context, params)
        finally:
            for task in held.values():
                task.cancel()

    async def _subscribe(self, context: Context, params: types.SubscribeRequestParams) -> Json:
        peer = Peer(context)
        try:
            task = await self._hold(params.uri, partial(context.session.send_resource_updated, params.uri))
        except _FAULTS as error:
            raise protocol_error(context, error) from error
        await self._unsubscribe(context, params)
        peer.state[f"subscribed {params.uri}"] = task
        peer.at_end.callback(task.cancel)
        return {}

    async def _unsubscribe(self, context: Context, params: Any) -> Json:
        if task := Peer(context).state.pop(f"subscribed {params.uri}", None):
            task.cancel()
        return {}

    async def _hold(self, uri: str, tell: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        """Subscribe at the resource's server, and return the task that passes on its updates."""
        await self._catalogue()
        address, own = self._uris.find(uri)
        async with connect(resolve(address)) as server:
            updates = server.updates(own)
        await anext(updates)

        async def pass_on() -> None:
            try:
                async with aclosing(updates):
                    async for _ in updates:
                        await tell()
            except _FAULTS as error:
                warn_once(f"The subscription to {uri} has ended: {error}")

        task = asyncio.create_task(pass_on())
        await asyncio.sleep(0)  # cancelled before it has begun, it would not unsubscribe
        return task


async def _set_level(context: Context, params: types.SetLevelRequestParams) -> Json:
    Peer(context).state["log_level"] = params.level
    return {}


async def _forget_roots(context: Context, params: object) -> None:
    Peer(context).state.pop("roots", None)
