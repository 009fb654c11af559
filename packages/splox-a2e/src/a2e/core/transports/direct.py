"""The transport to a host in the same process."""

from __future__ import annotations

import logging

from a2e._wire import TEARDOWN_SECONDS
from a2e.core.server._host.state import HostState
from a2e.core.server._session.deadlines import main_thread
from a2e.core.server._session.session import Session, open_session
from a2e.core.transports._base import OnClose, OnLine, Transport


class DirectTransport(Transport):
    """Calls an A2EServer directly. Messages still pass as JSON, so the two sides share no objects.

    The main thread runs the plugin itself, and SIGURG interrupts it. From other threads a request takes about three
    times as long.
    """

    def __init__(self, server: HostState | logging.Logger | None = None, *, logger: object = None) -> None:
        """The protocol's Python SDK gives a logger in place of the server, and then calls `connect`."""
        self._server = None if isinstance(server, logging.Logger) else server
        self._peer = self
        self._session: Session | None = None

    def connect(self, other: DirectTransport) -> None:
        """Join two ends: one for a client, and one for an A2EServerRuntimeExecutor."""
        self._peer, other._peer = other, self

    def start(self, on_line: OnLine, on_close: OnClose) -> None:
        if self._session and not self._session.ended.is_set():
            raise ConnectionError("This transport is in use. Call server.start() once for each client.")
        if (server := self._server or self._peer._server) is None:
            raise ConnectionError("This transport leads to no host. Take one from A2EServer.start().")
        main_thread.prepare()
        self._session = open_session(server, on_line, lambda: on_close("The host ended the session."))

    def send(self, line: bytes, patience: float | None = None) -> None:
        if (session := self._session) is None:
            raise ConnectionError("The transport is not started.")
        session.accept(session.parse(line), patience)

    def stop(self) -> None:
        session, self._session = self._session, None
        if session:
            session.close()
            session.ended.wait(TEARDOWN_SECONDS + 1)
