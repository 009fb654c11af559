"""The transport to a host behind a URL."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from a2e.core.transports._base import OnClose, OnLine, Transport

if TYPE_CHECKING:
    from a2e.core.transports._http.connection import Connection


class HTTPTransport(Transport):
    """Posts requests to the host at `base_url`, and reads replies from an event stream that resumes if it breaks.

    It ignores proxy variables.
    """

    def __init__(
        self, base_url: str, logger: object = None, *, send_path: str = "/send", stream_path: str = "/stream"
    ) -> None:
        """`logger` is not used: it is there for code written for the protocol's Python SDK."""
        self.base_url = base_url.rstrip("/")
        self._paths = send_path, stream_path
        self._connection: Connection | None = None

    def start(self, on_line: OnLine, on_close: OnClose) -> None:
        from a2e.core.transports._http.connection import Connection  # httpx2 is slow to import

        if self._connection:
            raise ConnectionError("This transport is in use. Each client needs its own.")
        self._connection = Connection(self.base_url, *self._paths, on_line)
        threading.Thread(target=self._connection.listen, args=(on_close,), name="a2e-stream", daemon=True).start()

    def send(self, line: bytes, patience: float | None = None) -> None:
        if (connection := self._connection) is None:
            raise ConnectionError("The transport is not started.")
        connection.post(line, 30 if patience is None else patience)

    def stop(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()
