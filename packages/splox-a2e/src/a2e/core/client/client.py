"""The blocking client."""

import threading
from time import monotonic
from typing import Any, Self

from a2e._errors import A2EClientError
from a2e.caps.base.protocol import A2EMessage, Ping, SnapshotRequest
from a2e.core.client._core import NESTED_CALL, Call, Callback, ClientCore, no_reply

__all__ = ["A2EClient", "A2EClientError"]


class A2EClient(ClientCore):
    """One session with a host. Threads may share it. Callbacks run one at a time, before any later reply is seen."""

    _notifying: int | None = None

    def connect(self, timeout: float = 300) -> None:
        """Open the session. Raises ConnectionError if there is no host, and A2EClientError if it refuses."""
        handshake = self._open()
        try:
            self._opened(self.rpc(handshake, timeout))
        except BaseException:
            self._close()
            raise

    def disconnect(self) -> None:
        """End the session. Calls that are still waiting raise ConnectionError."""
        self._close()

    def __enter__(self) -> Self:
        self.connect()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.disconnect()

    def rpc(self, req: A2EMessage, timeout: float = 300, event_callback: Callback | None = None) -> Any:
        """Send a request and return its reply. `event_callback` is called with each of its events, even after that.

        A request object that is sent again gets a new `id`.

        Raises:
            A2EClientError: The host answered with an error.
            TimeoutError: No reply came within `timeout` seconds. The request is cancelled.
            ConnectionError: The host is gone, or the client is not connected.
        """
        return self._call(self._with_fresh_id(req), timeout, event_callback)

    def _call(self, req: A2EMessage, timeout: float, event_callback: Callback | None) -> Any:
        if self._notifying and self._notifying == threading.get_ident():
            raise RuntimeError(NESTED_CALL)
        line = req.__pydantic_serializer__.to_json(req)
        req_id = req.id
        answered = threading.Lock()
        answered.acquire()
        call = self._pending[req_id] = Call(req.type, answered.release)
        try:
            if self._closed_reason:  # checked last, so that no call slips in behind a failure
                raise ConnectionError(self._closed_reason)
            if event_callback:
                self._listen(req_id, event_callback)
            started = monotonic()
            self.transport.send(line, timeout)
            if call.outcome is None:
                left = min(max(started + timeout - monotonic(), 0), threading.TIMEOUT_MAX)
                if not answered.acquire(timeout=left):
                    raise no_reply(req, timeout)
        except BaseException:
            if self._pending.pop(req_id, None) and not self._closed_reason:
                self._cancel(req_id)
            raise
        return call.result()

    def ping(self, timeout: float = 10) -> float:
        """Return the round-trip time in milliseconds. The host answers even while a plugin is busy."""
        started = monotonic()
        self.rpc(Ping(), timeout)
        return (monotonic() - started) * 1000

    def save_snapshot(self, name: str = "") -> None:
        """Save the state of the session's plugins. `session_id=` resumes from the snapshot without a name."""
        self.rpc(SnapshotRequest(type="snapshot/save/req", name=name))

    def restore_snapshot(self, name: str = "") -> None:
        self.rpc(SnapshotRequest(type="snapshot/restore/req", name=name))

    def clear_snapshot(self, name: str = "") -> None:
        self.rpc(SnapshotRequest(type="snapshot/clear/req", name=name))

    def _notify(self, callback: Callback, message: A2EMessage) -> None:
        with self._callback_lock:
            outer, self._notifying = self._notifying, threading.get_ident()
            try:
                callback(message)
            except Exception:
                self._logger.exception("A callback for %s raised an exception", message.type)
            finally:
                self._notifying = outer
