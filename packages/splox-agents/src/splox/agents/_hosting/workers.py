"""Track the live workers of a Postgres database, for the daemon and for evaluations.

DBOS leaves work with the worker that took it, even a dead one. So each holds an advisory lock for as long as it lives.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

_PRESENT = """
    SELECT objid FROM pg_locks JOIN pg_database ON pg_database.oid = database
    WHERE locktype = 'advisory' AND classid = %s AND granted AND datname = current_database()
"""
_HAS_ROOM = "SELECT 1 WHERE to_regnamespace(%s) IS NOT NULL OR has_database_privilege(current_database(), 'CREATE')"
# A machine that loses power closes no connection, so the server has to notice by itself.
_KEEPALIVES = "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3"


class Connection(Protocol):
    def execute(self, query: Any, params: Sequence[Any] | None = None) -> Iterable[Any]: ...


@dataclass(frozen=True)
class LiveWorkers:
    connection: Connection
    """In autocommit, and straight to the server: a pooler would keep the lock of a worker that is gone."""
    kind: int
    """The class of the locks, which sets one kind of worker apart from others."""

    def why_unusable(self, schema: str) -> str | None:
        """What would make DBOS fail with a traceback as it sets up this schema."""
        if any(self.connection.execute("SELECT 1 WHERE getdatabaseencoding() = 'SQL_ASCII'")):
            return "its encoding is SQL_ASCII. Make one with `createdb -E UTF8 -T template0 NAME`"
        if not any(self.connection.execute(_HAS_ROOM, (schema,))):
            return "its user may not create a schema. Grant CREATE on the database"
        return None

    def join(self, identity: int) -> int:
        """Count as present until the connection closes. Give DBOS the identity as `executor_id`."""
        self.connection.execute(_KEEPALIVES)
        self.connection.execute("SELECT pg_advisory_lock(%s::int, %s::int)", (self.kind, identity))
        return identity

    def present(self) -> set[str]:
        return {str(row[0]) for row in self.connection.execute(_PRESENT, (self.kind,))}
