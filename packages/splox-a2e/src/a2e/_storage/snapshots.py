"""Stores for plugins' state, which let a session survive a restart of the host."""

import hashlib
import json
import os
import re
import sqlite3
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from a2e._errors import SnapshotError, SnapshotNotFoundError
from a2e._storage.values import pack, unpack

FORMAT = 2  # 1 was plain JSON, which 2 reads as it is
_BUSY_SECONDS = 30


class SnapshotStore(ABC):
    """A store of values by key. Saves are atomic, and threads may share a store.

    A value is made of JSON's types, tuples, sets, Counters, OrderedDicts, EnvStates and EnvActions, with keys of any of
    these types. It is loaded as it was saved.
    """

    @abstractmethod
    def save(self, key: str, state: Any) -> None:
        """Replace the value of `key`. Raises SnapshotError if `state` holds any other type."""

    @abstractmethod
    def load(self, key: str) -> Any:
        """Return the value of `key`, or raise SnapshotNotFoundError (a KeyError and a FileNotFoundError)."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Delete `key`, if it exists."""

    def close(self) -> None:  # noqa: B027 (optional)
        """Close any open files or connections."""


class FileSnapshotStore(SnapshotStore):
    """A store with one JSON file in `root` for each key."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self._root = Path(root)
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)

    def save(self, key: str, state: Any) -> None:
        text = f'{{"format":{FORMAT},"key":{json.dumps(key)},"state":{_dumps(key, state)}}}'
        descriptor, name = tempfile.mkstemp(dir=self._root, suffix=".tmp")
        try:
            with os.fdopen(descriptor, "w", encoding="utf-8") as file:
                file.write(text)
            Path(name).replace(self._path(key))
        except BaseException:
            Path(name).unlink(missing_ok=True)
            raise

    def load(self, key: str) -> Any:
        path = self._path(key)
        try:
            saved = json.loads(path.read_bytes())
            _check_format(path, saved["format"])
            return unpack(saved["state"], [])
        except FileNotFoundError:
            raise SnapshotNotFoundError(key) from None
        except (ValueError, LookupError, TypeError):
            raise SnapshotError(f"{path} is damaged. Delete it to start without it.") from None

    def delete(self, key: str) -> None:
        self._path(key).unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        # The digest keeps keys apart that differ only in case, or in what a file name cannot hold.
        digest = hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:24]
        return self._root / f"{re.sub(r'[^A-Za-z0-9_-]', '_', key[:80])}-{digest}.json"


class SQLiteSnapshotStore(SnapshotStore):
    """A store with one row for each key. Several hosts on one machine may share the file."""

    def __init__(self, db_path: str | os.PathLike[str]) -> None:
        path = Path(db_path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        self._lock = threading.Lock()
        self._database = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            _check_format(path, self._execute("PRAGMA user_version")[0][0])
            self._use_wal()
            self._database.executescript(
                "PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS snapshots (key TEXT PRIMARY KEY, state TEXT);"
                f"PRAGMA user_version = {FORMAT};"
            )
        except (sqlite3.Error, SnapshotError) as error:
            self.close()
            raise SnapshotError(f"{path}: {error}" if isinstance(error, sqlite3.Error) else error) from None

    def save(self, key: str, state: Any) -> None:
        self._execute("INSERT OR REPLACE INTO snapshots VALUES (?, ?)", key, _dumps(key, state))

    def load(self, key: str) -> Any:
        if rows := self._execute("SELECT state FROM snapshots WHERE key = ?", key):
            return unpack(json.loads(rows[0][0]), [])
        raise SnapshotNotFoundError(key)

    def delete(self, key: str) -> None:
        self._execute("DELETE FROM snapshots WHERE key = ?", key)

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _use_wal(self) -> None:
        """SQLite does not wait for this lock by itself, and hosts that start together all want it."""
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                self._execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _execute(self, statement: str, *values: str) -> list[Any]:
        with self._lock:
            return self._database.execute(statement, values).fetchall()


def _dumps(key: str, state: Any) -> str:
    try:
        return json.dumps(pack(state, {}), separators=(",", ":"))
    except (TypeError, ValueError, RecursionError) as error:
        cause = "it holds itself, or is nested too deeply" if isinstance(error, RecursionError) else error
        raise SnapshotError(
            f"The state of {key.partition(':')[0]} cannot be saved: {cause}. "
            "Turn it into plain data in on_save or save_state."
        ) from None


def _check_format(path: Path, found: int) -> None:
    if found > FORMAT:
        raise SnapshotError(f"{path} has format {found}, and this version reads up to {FORMAT}. Upgrade splox-a2e.")
