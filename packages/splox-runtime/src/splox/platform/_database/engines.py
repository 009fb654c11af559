"""All that differs between SQLite and Postgres: connecting, locking, and signalling to other processes."""

import asyncio
import secrets
import selectors
import sqlite3
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Protocol

from splox.machine import InputError

from .signals import Signals

_BUSY_SECONDS = 30
_POLL_SECONDS = 0.1
_SIGNALS_KEPT = 10_000  # far more than come between two polls


class Engine(Protocol):
    name: str
    """For messages: it holds no password."""
    threads: int
    placeholder: str
    begin: str
    lock_schema: str
    unavailable: type[Exception]
    """What the driver raises when the database, and not the statement, is at fault."""
    refused: type[Exception]
    """What it raises for a statement that it does not take."""

    def connect(self) -> Any: ...

    def is_lost(self, connection: Any) -> bool:
        """Whether the server has closed this idle connection, as it does when it restarts."""

    def announce(self, connection: Any, topics: Iterable[str]) -> None:
        """Signal to the other processes, if and when the open transaction commits."""

    async def listen(self, signals: Signals) -> None:
        """Pass on what the other processes announce, for ever."""


def engine_for(database: str) -> Engine:
    scheme, separator, _ = database.partition("://")
    if not separator:
        return SQLite(Path(database))
    if scheme in ("postgres", "postgresql"):
        return Postgres(database)
    raise InputError(f"A database is a postgresql:// URL or the path of an SQLite file, not a {scheme}:// URL.")


class SQLite:
    threads = 1  # it has one writer at a time anyway
    placeholder = "?"
    begin = "BEGIN IMMEDIATE"
    lock_schema = "SELECT 1"  # `begin` has locked everything
    unavailable: type[Exception] = sqlite3.OperationalError
    refused: type[Exception] = sqlite3.DatabaseError

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._path = path
        self._origin = secrets.token_hex(8)

    def connect(self) -> sqlite3.Connection:
        if not self._path.exists():  # closing any descriptor of an open database would drop this process's locks on it
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(mode=0o600)
        connection = sqlite3.connect(self._path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        connection.row_factory = sqlite3.Row
        connection.create_function("lower", 1, lambda text: text and text.lower())  # its own knows only A to Z
        try:
            _use_wal(connection)
            connection.executescript(
                "PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; CREATE TABLE IF NOT EXISTS signals "
                "(id INTEGER PRIMARY KEY AUTOINCREMENT, topic TEXT NOT NULL UNIQUE, origin TEXT NOT NULL)"
            )
        except sqlite3.DatabaseError as error:
            connection.close()
            failure = sqlite3.OperationalError(str(error))
            failure.sqlite_errorcode = getattr(error, "sqlite_errorcode", 0)
            raise failure from error
        return connection

    def is_lost(self, connection: Any) -> bool:
        return False

    def announce(self, connection: Any, topics: Iterable[str]) -> None:
        rows = [(topic, self._origin) for topic in topics]
        connection.executemany("INSERT OR REPLACE INTO signals (topic, origin) VALUES (?, ?)", rows)
        connection.execute("DELETE FROM signals WHERE id <= last_insert_rowid() - ?", (_SIGNALS_KEPT,))

    async def listen(self, signals: Signals) -> None:
        # In WAL mode a reader never waits for a writer, so these reads may run on the loop.
        with closing(self.connect()) as connection:
            (last,) = connection.execute("SELECT COALESCE(MAX(id), 0) FROM signals").fetchone()
            signals.send_all()
            while True:
                await asyncio.sleep(_POLL_SECONDS)
                with suppress(sqlite3.OperationalError):
                    rows = connection.execute("SELECT * FROM signals WHERE id > ?", (last,)).fetchall()
                    last = max((row["id"] for row in rows), default=last)
                    signals.send(row["topic"] for row in rows if row["origin"] != self._origin)


def _use_wal(connection: sqlite3.Connection) -> None:
    """The switch ignores the busy timeout, and two processes may well start on a new file together."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


class Postgres:
    threads = 8
    placeholder = "%s"
    begin = "BEGIN ISOLATION LEVEL READ COMMITTED"
    lock_schema = "SELECT pg_advisory_xact_lock(hashtext('splox.platform'))"

    def __init__(self, url: str) -> None:
        import psycopg
        from psycopg.conninfo import conninfo_to_dict

        try:
            parts = conninfo_to_dict(url)
        except psycopg.ProgrammingError:  # its message would quote the password
            raise InputError("The database URL is malformed. Write postgresql://USER:PASSWORD@HOST/NAME.") from None
        self.name = f"{parts.get('dbname', '')} on {parts.get('host', 'this host')}".lstrip()
        self.unavailable: type[Exception] = psycopg.OperationalError
        self.refused: type[Exception] = psycopg.DatabaseError
        self._options: dict[str, Any] = {"connect_timeout": 10, **parts, "autocommit": True}
        self._origin = secrets.token_hex(8)

    def connect(self) -> Any:
        import psycopg

        connection = psycopg.connect(row_factory=psycopg.rows.dict_row, **self._options)
        if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
            connection.close()
            raise InputError(
                f"The database {self.name} has the encoding {encoding}, and Splox needs UTF8. "
                "Make one with `createdb -E UTF8 -T template0 NAME`."
            )
        return connection

    def is_lost(self, connection: Any) -> bool:
        with selectors.DefaultSelector() as selector:  # on an idle connection, any data means that it closes
            selector.register(connection.fileno(), selectors.EVENT_READ)
            return bool(selector.select(0))

    def announce(self, connection: Any, topics: Iterable[str]) -> None:
        notes = [f"{self._origin} {topic}" for topic in topics]
        connection.execute("SELECT pg_notify('splox', note) FROM unnest(%s::text[]) AS note", (notes,))

    async def listen(self, signals: Signals) -> None:
        import psycopg

        while True:
            with suppress(psycopg.OperationalError):
                async with await psycopg.AsyncConnection.connect(**self._options) as connection:
                    await connection.execute("LISTEN splox")
                    signals.send_all()  # for what was announced while nobody listened
                    async for note in connection.notifies():
                        origin, _, topic = note.payload.partition(" ")
                        if origin != self._origin:
                            signals.send([topic])
            await asyncio.sleep(1)
