"""The class that every plugin inherits from."""

import builtins
import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Protocol, TypeVar

from a2e._storage.snapshots import SnapshotStore
from a2e._wire import REQUESTS
from a2e.caps.base.protocol import A2EMessage

_T = TypeVar("_T")


class PluginHost(Protocol):
    """The session, as its plugins see it."""

    session_id: str
    agent_id: str

    def resolve(self, result: _T | Awaitable[_T]) -> _T:
        """Return a hook's result to sync code. An awaitable is first run on the session's event loop."""

    def _is_alone(self, plugin: "A2EPlugin") -> bool: ...

    def _send(self, message: A2EMessage) -> None: ...

    def _audit(self, plugin: str, type: str, response: object, req_id: str, started: float) -> None: ...


class A2EPlugin(ABC):
    """The base of all plugins. Each session has its own instance, and hands it one request at a time, in order.

    `handle`, `setup`, `teardown` and the `*_state` methods may each be `async def`, and then run on the session's own
    event loop.
    """

    name: str = ""
    type: str = "custom"
    priority: int = 0
    exclusive: bool = False

    host_instance: PluginHost
    config: dict[str, Any]
    logger = logging.getLogger("a2e")
    _push_callback: Callable[[A2EMessage], None] | None = None

    def __init__(self, host: PluginHost | None = None, config: dict[str, Any] | None = None) -> None:
        if host is not None:
            self.host_instance = host
        self.config = config or {}

    def supported_messages(self) -> Mapping[str, builtins.type[A2EMessage]]:
        """Map each message type that this handles to its class. The default is all requests of its capability."""
        return REQUESTS.get(self.type, {})

    @abstractmethod
    def handle(self, msg: Any) -> A2EMessage | Awaitable[A2EMessage | None] | None:
        """Return the reply to `msg`, or None to leave it to other plugins. Raise PluginError to refuse it."""

    def emit_event(self, event: A2EMessage) -> None:
        """Send an event to the client, from any thread. It waits while the client is too far behind."""
        self.host_instance._send(event)

    def set_push_callback(self, callback: Callable[[A2EMessage], None]) -> None:
        """Receive the function that sends a message to the client. The host calls this on loading."""
        self._push_callback = callback

    def setup(self, host: PluginHost, config: dict[str, Any]) -> Awaitable[None] | None:
        """Called once, when the session starts. `config` is the metadata, `type`, `audit_log` and `session_id`."""
        self.host_instance = host
        self.config = config
        return None

    def teardown(self) -> Awaitable[None] | None:
        """Called once, when the session ends."""
        return None

    def save_state(self, store: SnapshotStore, key: str, session_id: str) -> Awaitable[None] | None:
        """Save under `f"{self.name}:{key}"`. The key differs from session to session. By default nothing is saved."""
        return None

    def restore_state(self, store: SnapshotStore, key: str, session_id: str) -> Awaitable[None] | None:
        """Load the state that `save_state` saved."""
        return None

    def clear_state(self, store: SnapshotStore, key: str, session_id: str) -> Awaitable[None] | None:
        store.delete(f"{self.name}:{key}")
        return None

    def audit_handle(self, msg: A2EMessage, response: A2EMessage | None, req_id: str, t0: float) -> None:
        """Record a request that began at `t0`, by `time.monotonic()`. The host calls this; it never raises."""
        if host := getattr(self, "host_instance", None):
            host._audit(self.name, msg.type, response, req_id, t0)
