"""Transactions in plain SQL that both engines read, and the migrations.

A migration is a file `migrations/<number>_<name>.sql`. Once released, it is never edited.
"""

import asyncio
import sqlite3
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from splox.machine import InputError, SploxError, database_error

from .engines import Engine, engine_for
from .signals import Signals

MIGRATIONS = Path(__file__).parent.with_name("migrations")

P = ParamSpec("P")
T = TypeVar("T")
Row = Mapping[str, Any]


class Unavailable(SploxError):
    """The database cannot be reached or written just now."""


class Transaction:
    """Statements take `?` for each value."""

    def __init__(self, connection: Any, engine: Engine) -> None:
        self.now = time.time()
        self.topics: set[str] = set()
        self._connection = connection
        self._engine = engine

    def execute(self, statement: str, *values: object) -> int:
        """Run a statement, and say how many rows it changed."""
        return int(self._cursor(statement, values).rowcount)

    def all(self, statement: str, *values: object) -> list[Row]:
        return list(self._cursor(statement, values).fetchall())

    def one(self, statement: str, *values: object) -> Row | None:
        return next(iter(self.all(statement, *values)), None)

    def insert(self, table: str, **row: object) -> bool:
        """Add a row, unless one of its unique keys is taken."""
        marks = ", ".join("?" * len(row))
        statement = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks}) ON CONFLICT DO NOTHING"
        return self.execute(statement, *row.values()) == 1

    def signal(self, topic: str) -> None:
        """Once this commits, wake those who watch `topic`, in every process."""
        self.topics.add(topic)

    def _cursor(self, statement: str, values: tuple[object, ...]) -> Any:
        return self._connection.execute(statement.replace("?", self._engine.placeholder), [*map(_storable, values)])


def _storable(value: object) -> object:
    """Postgres stores no NUL, and neither engine half a surrogate pair."""
    return value.encode(errors="replace").decode().replace("\0", "\ufffd") if isinstance(value, str) else value


class Database:
    """Opening one brings its schema up to date. `transaction` blocks; `read` and `write` are for a server's loop."""

    def __init__(self, database: str) -> None:
        self.signals = Signals()
        self._engine = engine_for(database)
        self._threads = ThreadPoolExecutor(self._engine.threads, "splox-database")
        self._local = threading.local()
        self._connections: set[Any] = set()
        self._loop: asyncio.AbstractEventLoop | None = None
        try:
            self._migrate()
        except self._engine.refused as error:
            self.close()
            cause = str(error).partition("\n")[0]
            raise SploxError(
                f"The database {self._engine.name} cannot be set up: {cause}. "
                "The platform needs one of its own, in which its user may create tables."
            ) from error
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._threads.shutdown()
        while self._connections:
            self._connections.pop().close()

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        """Deliver signals to the running loop."""
        self._loop = asyncio.get_running_loop()
        listener = asyncio.create_task(self._engine.listen(self.signals))
        try:
            yield
        finally:
            self._loop = None
            listener.cancel()
            await asyncio.wait([listener])

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        with self._connected() as connection:
            connection.execute(self._engine.begin)
            transaction = Transaction(connection, self._engine)
            try:
                yield transaction
                if transaction.topics:
                    self._engine.announce(connection, transaction.topics)
                connection.execute("COMMIT")
            except BaseException:
                connection.rollback()
                raise
        if transaction.topics and (loop := self._loop):
            loop.call_soon_threadsafe(self.signals.send, transaction.topics)

    async def write(self, work: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `work` in one transaction. Once asked for, it is done even if the caller is cancelled."""

        def run() -> T:
            with self.transaction() as transaction:
                return work(transaction, *args, **kwargs)

        return await asyncio.shield(asyncio.get_running_loop().run_in_executor(self._threads, run))

    async def read(self, work: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `work`, which changes nothing, without a lock."""

        def run() -> T:
            with self._connected() as connection:
                return work(Transaction(connection, self._engine), *args, **kwargs)

        return await asyncio.get_running_loop().run_in_executor(self._threads, run)

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        connection = getattr(self._local, "connection", None)
        try:
            if connection in self._connections and self._engine.is_lost(connection):
                self._discard(connection)
            if connection not in self._connections:
                connection = self._local.connection = self._engine.connect()
                self._connections.add(connection)
            yield connection
        except self._engine.unavailable as error:
            self._discard(connection)
            if isinstance(error, sqlite3.Error):
                raise Unavailable(f"The database {database_error(Path(self._engine.name), error)}") from error
            cause = " ".join(str(error).split())
            raise Unavailable(f"The database {self._engine.name} cannot be used: {cause}") from error

    def _discard(self, connection: Any) -> None:
        if connection in self._connections:
            self._connections.remove(connection)
            connection.close()

    def _migrate(self) -> None:
        files = {int(path.name.partition("_")[0]): path for path in MIGRATIONS.glob("*.sql")}
        with self.transaction() as db:
            db.all(self._engine.lock_schema)
            db.execute("CREATE TABLE IF NOT EXISTS migrations (number INTEGER PRIMARY KEY, at DOUBLE PRECISION)")
            applied = {row["number"] for row in db.all("SELECT number FROM migrations")}
            if newer := applied - files.keys():
                raise InputError(
                    f"The database {self._engine.name} has format {max(newer)}, which is newer than this Splox "
                    f"reads ({max(files)}). Upgrade Splox."
                )
            for number in sorted(files.keys() - applied):
                for statement in filter(str.strip, files[number].read_text(encoding="utf-8").split(";\n")):
                    db.execute(statement)
                db.insert("migrations", number=number, at=db.now)
