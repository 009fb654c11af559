"""The conversations of a script in an agent's shell. The store is hidden from it, so the process outside keeps them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import ModelMessagesTypeAdapter

from splox.guard import Refused, mask_result
from splox.guard.relay import relay
from splox.machine import Machine

from .._run.overrides import overrides
from .conversations import TOP_LEVEL, Change, Conversations, conversations, encoded


@dataclass(frozen=True)
class RelayedStore:
    """The part of `Conversations` that records a run."""

    machine: Machine

    def locate(self, conversation_id: str, stamps: Sequence[str | None]) -> tuple[str | None, int]:
        entry, length = relay(self.machine, do="store", conversation=conversation_id, stamps=stamps)
        return entry, length

    def save(self, change: Change) -> None:
        data = _changes().dump_python(change, mode="json")
        relay(self.machine, do="store", conversation=change.conversation_id, change=data)


def answer_store(machine: Machine, request: Mapping[str, Any]) -> tuple[str | None, int] | None:
    """Serve the store to a script in the shell. It reaches only conversations below the chat of `machine`."""
    key, chat = str(request["conversation"]), str(machine.chat_id)
    if not overrides().store:
        return None, 0
    with conversations(machine) as store:
        # A conversation with the id TOP_LEVEL would pass for the parent of all that have none.
        if key in (chat, TOP_LEVEL) or (store.record(key) and not _is_below(store, key, chat)):
            raise Refused(f"The conversation {key} is not this script's.", "turn")
        if "change" not in request:
            return store.locate(key, request["stamps"])
        change = _changes().validate_python(request["change"])
        entries = [
            (entry, parent, encoded(mask_result(ModelMessagesTypeAdapter.validate_json(text)[0])))
            for entry, parent, text in change.entries
        ]
        scope = change.scope if _is_below(store, change.scope, chat) else chat
        store.save(replace(change, conversation_id=key, entries=entries, scope=scope, title=mask_result(change.title)))
    return None


def _is_below(store: Conversations, key: str, chat: str) -> bool:
    seen = set()
    while key not in seen and (record := store.record(key)):
        if record.scope == chat:
            return True
        seen.add(key)
        key = str(record.scope)
    return False


@cache
def _changes() -> TypeAdapter[Change]:
    return TypeAdapter(Change)
