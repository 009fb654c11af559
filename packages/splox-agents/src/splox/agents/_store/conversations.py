"""Conversations in SQLite: a record for each, and its messages as entries that point at the one before.

The chain that ends at a record's head is the history that the model gets. Entries off that chain are those that a
summary replaced, or those of a run that went on from an earlier message.
"""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_ai import RunUsage
from pydantic_ai.conversation_store import ConversationRecord
from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequestPart,
    ModelResponsePart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_core import PydanticSerializationError, to_json

from splox.machine import InputError, Machine, SploxError, file_lock

from .database import open_database

T = TypeVar("T")

VERSION = 1

_TABLES = f"""
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS conversations (id TEXT PRIMARY KEY, scope TEXT, updated TEXT NOT NULL, record TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS conversations_by_age ON conversations (scope, updated);
CREATE TABLE IF NOT EXISTS entries (id TEXT PRIMARY KEY, parent TEXT, conversation TEXT, message TEXT NOT NULL);
PRAGMA user_version = {VERSION};
COMMIT;
"""

_PUT_ENTRY = """
INSERT INTO entries VALUES (?, ?, ?, ?)
ON CONFLICT (id) DO UPDATE SET message = excluded.message WHERE conversation = excluded.conversation
"""
_MOVE_HEAD = """
UPDATE conversations SET updated = :now, record = json_set(record, '$.head_id', :head, '$.updated_at', :now)
WHERE id = :id
"""

TOP_LEVEL = "top"
"""The scope of a conversation that no other started. The others have their parent's id as scope."""


@dataclass(frozen=True)
class Change:
    """The entries that a run adds to its conversation in one transaction."""

    conversation_id: str
    entries: Sequence[tuple[str, str | None, str]]
    """The id, the parent's id and the encoded message of each. An id that is stored already gets the new message."""
    head: str
    agent: str
    scope: str
    title: str | None
    spent: RunUsage | None = None
    """Given when the run ends."""


class Conversations:
    """Reads and writes the store. It never yields to the event loop, so a run that is being cancelled is saved."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def record(self, conversation_id: str) -> ConversationRecord | None:
        row = self._database.execute("SELECT record FROM conversations WHERE id = ?", [conversation_id]).fetchone()
        return _decoded(_records(), row[0]) if row else None

    def records(self, scope: str = TOP_LEVEL, *, agent: str | None = None, limit: int = -1) -> list[ConversationRecord]:
        """The newest first."""
        query = """
            SELECT record FROM conversations
            WHERE scope = :scope AND (:agent IS NULL OR json_extract(record, '$.metadata.agent') = :agent)
            ORDER BY updated DESC LIMIT :limit
        """
        rows = self._database.execute(query, {"scope": scope, "agent": agent, "limit": limit})
        return [_decoded(_records(), text) for (text,) in rows]

    def backwards(self, conversation_id: str) -> Iterator[tuple[str, ModelMessage]]:
        """The entries of the model's history, from the newest."""
        record = self.record(conversation_id)
        entry = record.head_id if record else None
        query = "SELECT parent, message FROM entries WHERE id = ? AND conversation = ?"
        seen = set()
        while (
            entry and entry not in seen and (row := self._database.execute(query, [entry, conversation_id]).fetchone())
        ):
            seen.add(entry)
            yield entry, _decoded(ModelMessagesTypeAdapter, row[1])[0]
            entry = row[0]

    def history(self, conversation_id: str) -> list[ModelMessage]:
        return [message for _, message in self.backwards(conversation_id)][::-1]

    def every_message(self, conversation_id: str) -> list[ModelMessage]:
        """Return all messages in the order in which they were stored, also those off the chain."""
        query = "SELECT message FROM entries WHERE conversation = ? ORDER BY rowid"
        rows = dict.fromkeys(self._database.execute(query, [conversation_id]))
        return [_decoded(ModelMessagesTypeAdapter, text)[0] for (text,) in rows]

    def locate(self, conversation_id: str, stamps: Sequence[str | None]) -> tuple[str | None, int]:
        """The last entry that a history with these stamps shares with the stored one, and its length up to there."""
        lengths = {one: length for length, one in enumerate(stamps, 1) if one}
        for entry, message in self.backwards(conversation_id):
            if length := lengths.get(stamp(message) or ""):
                return entry, length
        return None, 0

    def save(self, change: Change) -> None:
        key, now = change.conversation_id, datetime.now(UTC)
        with self._database as database:
            moved = database.execute(_MOVE_HEAD, {"now": now.isoformat(), "head": change.head, "id": key}).rowcount
            database.executemany(_PUT_ENTRY, [(entry, parent, key, text) for entry, parent, text in change.entries])
            if moved and change.spent is None:
                return
            record = self.record(key) or ConversationRecord(
                conversation_id=key, head_id=change.head, scope=change.scope
            )
            record = replace(
                record,
                usage=record.usage + (change.spent or RunUsage()),
                title=record.title or change.title,
                metadata={"agent": change.agent},
            )
            row = (key, record.scope, now.isoformat(), _records().dump_json(record).decode())
            database.execute("INSERT OR REPLACE INTO conversations VALUES (?, ?, ?, ?)", row)


@contextmanager
def conversations(machine: Machine) -> Iterator[Conversations]:
    with open_database(machine.state_dir() / "conversations.db", VERSION, _TABLES) as database:
        database.execute("PRAGMA synchronous = NORMAL")
        yield Conversations(database)


@contextmanager
def exclusive_turn(machine: Machine, conversation_id: str) -> Iterator[None]:
    """Refuse a second turn in a conversation while this one runs: neither would know what the other does."""
    with ExitStack() as stack:
        try:
            name = hashlib.sha256(conversation_id.encode()).hexdigest()[:32]
            lock = stack.enter_context(file_lock(path := machine.state_dir() / f"turn-{name}.lock", wait=False))
            if not os.fstat(lock).st_nlink:  # a turn that just ended removed it, so a third could lock a new one
                raise BlockingIOError
        except BlockingIOError:
            raise SploxError(
                f"Another process is in a turn of the conversation {conversation_id}, so nothing was sent. "
                "Try again when it has ended."
            ) from None
        except (OSError, SploxError):
            pass  # then the store cannot be written either, which the run reports
        else:
            stack.callback(_remove, path)
        yield


def unknown_conversation(conversation_id: str | None) -> InputError:
    what = "conversation to continue" if conversation_id is None else f"conversation {conversation_id!r}"
    return InputError(f"There is no {what}. `splox chat --list` shows the stored ones.")


def stamp(message: ModelMessage) -> str | None:
    """Identifies a message across storing and loading, which equality does not: some fields change their type."""
    return f"{message.kind} {message.timestamp.timestamp()}" if message.timestamp else None


def encoded(message: ModelMessage) -> str:
    try:
        # The adapter is slower, and takes a twentieth of a second to build, for which a first request should not wait.
        if _is_plain_request(message):
            return to_json([message]).decode()
        return ModelMessagesTypeAdapter.dump_json([message], fallback=str).decode()
    except PydanticSerializationError:  # text with a lone surrogate
        data = ModelMessagesTypeAdapter.dump_python([message], mode="json", fallback=str)
        return json.dumps(data, ensure_ascii=False).encode(errors="replace").decode()


def _is_plain_request(message: ModelMessage) -> bool:
    are_texts = (_is_text(part) for part in message.parts)
    return message.kind == "request" and not message.metadata and all(are_texts)


def _is_text(part: ModelRequestPart | ModelResponsePart) -> bool:
    if type(part) is ToolReturnPart:
        return isinstance(part.content, str) and part.metadata is None and part.retry is None
    return type(part) is UserPromptPart and isinstance(part.content, str)


def _decoded(adapter: TypeAdapter[T], text: str) -> T:
    try:
        return adapter.validate_json(text)
    except ValidationError as error:
        raise SploxError(
            "A conversation in conversations.db is damaged, or a newer Splox stored it. Upgrade, or start a new one."
        ) from error


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


@cache
def _records() -> TypeAdapter[ConversationRecord]:
    return TypeAdapter(ConversationRecord)
