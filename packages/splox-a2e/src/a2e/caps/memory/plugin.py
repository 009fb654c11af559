"""A ready-made memory. It lasts as long as its session, or longer with a snapshot store."""

import hashlib
import json
import time
from functools import cached_property
from typing import Any

from a2e._errors import PluginError
from a2e._storage.snapshots import SnapshotStore
from a2e.caps.base._calls import mentions
from a2e.caps.base.protocol import A2EMessage
from a2e.caps.memory import protocol
from a2e.caps.memory.protocol import MemoryEntry, MemoryForgetRequest, MemoryRetrieveRequest, MemorySelection
from a2e.core.plugins.interface import A2EPlugin


class _Entries(dict[str, MemoryEntry]):
    """One memory that is kept in the process, by the JSON of each key."""

    def select(self, request: MemorySelection) -> dict[str, MemoryEntry]:
        now, tags = time.time(), set(request.tags)
        return {
            key: entry
            for key in (map(_canonical, request.keys) if request.keys else self)
            if (entry := self.get(key))
            and not _expired(entry, now)
            and tags.issubset(entry.tags)
            and (not request.tier or request.tier == entry.tier)
        }


class MemoryPlugin(A2EPlugin):
    """Keeps entries in the process. To keep them elsewhere, override the four `on_` hooks, which may be async."""

    type = "memory"
    max_entries = 100_000

    @cached_property
    def memories(self) -> dict[str, Any]:
        """What `on_init` returned, by memory id."""
        return {}

    def on_init(self, namespace: str, scope: Any, metadata: dict[str, Any] | None = None) -> Any:
        """Open a memory. Return its id, and any object: the other hooks get that as `memory`.

        Here the id depends only on namespace and scope, so a resumed session finds its entries.
        """
        memory_id = hashlib.sha256(_canonical([namespace, scope]).encode()).hexdigest()[:32]
        return memory_id, self.memories.get(memory_id, _Entries())

    def on_store(self, memory: Any, entries: list[MemoryEntry]) -> Any:
        """Store entries. Return a list of the keys that were stored, and a list of errors."""
        incoming = {_canonical(entry.key): entry for entry in entries}
        now = time.time()
        if len(memory) + sum(key not in memory for key in incoming) > self.max_entries:
            for key in [key for key, entry in memory.items() if _expired(entry, now)]:
                del memory[key]
            if len(memory.keys() | incoming) > self.max_entries:
                raise PluginError("memory_full", f"A memory holds {self.max_entries:,} entries. Forget some first.")
        for key, entry in incoming.items():
            created_at = memory[key].created_at if key in memory else now
            memory[key] = entry.model_copy(update={"created_at": created_at, "updated_at": now})
        return [entry.key for entry in incoming.values()], []

    def on_retrieve(self, memory: Any, req: MemoryRetrieveRequest) -> Any:
        """Return a list of the matching entries, the best first. The reply has the first `req.limit` of them."""
        found = [
            entry
            for entry in memory.select(req).values()
            if entry.score >= req.min_score
            and (not req.query or mentions(_canonical([entry.key, entry.content, entry.tags]), req.query))
        ]
        return sorted(found, key=lambda entry: (entry.score, entry.updated_at), reverse=True)

    def on_forget(self, memory: Any, req: MemoryForgetRequest) -> Any:
        """Delete the matching entries, and return their number."""
        if not (req.keys or req.tags or req.tier):
            raise PluginError("invalid_message", "Say what to forget: keys, tags or a tier.")
        return len([memory.pop(key) for key in memory.select(req)])

    def handle(self, msg: Any) -> A2EMessage | None:
        resolve = self.host_instance.resolve
        if isinstance(msg, protocol.MemoryInitRequest):
            memory_id, memory = resolve(self.on_init(msg.namespace, msg.scope, msg.metadata))
            self.memories[memory_id] = memory
            return protocol.MemoryInitResponse(memory_id=memory_id, namespace=msg.namespace)
        if msg.memory_id not in self.memories:
            raise PluginError("memory_not_found", f"No memory has the id {msg.memory_id!r}. Call init() first.")
        memory = self.memories[msg.memory_id]
        if isinstance(msg, protocol.MemoryStoreRequest):
            stored, errors = resolve(self.on_store(memory, msg.entries))
            return protocol.MemoryStoreResponse(stored=stored, errors=list(map(str, errors)))
        if isinstance(msg, MemoryRetrieveRequest):
            found = resolve(self.on_retrieve(memory, msg))
            return protocol.MemoryRetrieveResponse(entries=found[: msg.limit], total=len(found))
        return protocol.MemoryForgetResponse(deleted=resolve(self.on_forget(memory, msg)))

    def save_state(self, store: SnapshotStore, key: str, session_id: str) -> None:
        """Save the memories that are kept in the process. A subclass that keeps them elsewhere saves its own."""
        own = {id: memory for id, memory in self.memories.items() if isinstance(memory, _Entries)}
        saved = {id: [vars(entry) | {"tier": str(entry.tier)} for entry in own[id].values()] for id in own}
        store.save(f"{self.name}:{key}", {"memories": saved})

    def restore_state(self, store: SnapshotStore, key: str, session_id: str) -> None:
        others = {id: memory for id, memory in self.memories.items() if not isinstance(memory, _Entries)}
        self.memories = others | {
            id: _Entries({_canonical(entry["key"]): MemoryEntry.model_validate(entry) for entry in entries})
            for id, entries in store.load(f"{self.name}:{key}")["memories"].items()
        }


def _expired(entry: MemoryEntry, now: float) -> bool:
    return bool(entry.ttl and now > entry.updated_at + entry.ttl)


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False)
