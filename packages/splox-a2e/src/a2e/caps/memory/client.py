"""The client API of memory."""

from collections.abc import Mapping, Sequence
from typing import Any

from a2e.caps.base._calls import as_list
from a2e.caps.memory import protocol as memory
from a2e.caps.memory.protocol import MemoryEntry, Tier
from a2e.core.client._async_client import AsyncA2EClient
from a2e.core.client._blocking import BlockingAPI, blocking

_Key = str | Mapping[str, Any]
_Stored = tuple[list[dict[str, Any]], list[str]]
_ANY_SCORE = -1e300  # JSON has no infinity


class AsyncMemoryAPI:
    """Stores and finds entries, in the namespace "default" unless `init` chooses another."""

    def __init__(self, client: AsyncA2EClient) -> None:
        self._client = client
        self.memory_id = ""

    async def init(
        self, namespace: str = "default", scope: Any = None, metadata: dict[str, Any] | None = None
    ) -> memory.MemoryInitResponse:
        """Use this memory from now on."""
        request = memory.MemoryInitRequest(namespace=namespace, scope=scope or {}, metadata=metadata or {})
        reply: memory.MemoryInitResponse = await self._client.rpc(request)
        self.memory_id = reply.memory_id
        return reply

    async def store(self, entries: Sequence[MemoryEntry | Mapping[str, Any]], timeout: float = 300) -> _Stored:
        """Store entries. Returns the keys that were stored, and the errors."""
        checked = list(map(MemoryEntry.model_validate, entries))
        reply = await self._client.rpc(memory.MemoryStoreRequest(memory_id=await self._id(), entries=checked), timeout)
        return reply.stored, reply.errors

    async def retrieve(
        self,
        keys: Sequence[_Key] | None = None,
        query: str = "",
        tags: Sequence[str] | None = None,
        tier: Tier | None = None,
        limit: int = 10,
        min_score: float = 0.0,
        timeout: float = 300,
    ) -> list[MemoryEntry]:
        """Find the entries with one of `keys`, all `tags` and every word of `query`, best score first."""
        selection = await self._selection(keys, tags, tier)
        if keys is not None and not selection["keys"]:  # to the host, an empty list means any key
            return []
        request = memory.MemoryRetrieveRequest(**selection, query=query, limit=limit, min_score=min_score)
        return list((await self._client.rpc(request, timeout)).entries)

    async def forget(
        self,
        keys: Sequence[_Key] | None = None,
        tags: Sequence[str] | None = None,
        tier: Tier | None = None,
        timeout: float = 300,
    ) -> int:
        """Delete the entries with one of `keys`, all `tags` and the `tier`, and return their number.

        An empty list, as from a search that found nothing, deletes nothing. To empty a tier, give only `tier`.
        """
        selection = await self._selection(keys, tags, tier)
        if not selection["keys"] and (keys is not None or (tags is not None and not selection["tags"])):
            return 0
        return int((await self._client.rpc(memory.MemoryForgetRequest(**selection), timeout)).deleted)

    async def remember(
        self,
        key: _Key,
        value: Any,
        tier: Tier = "working",
        tags: Sequence[str] | None = None,
        ttl: float = 0,
        score: float = 1.0,
    ) -> _Stored:
        """Store one value. Returns what `store` does."""
        entry = MemoryEntry(key=_key(key), content=value, tier=tier, tags=as_list(tags), ttl=ttl, score=score)
        return await self.store([entry])

    async def recall(self, key: _Key, default: Any = None) -> Any:
        """Return the value stored under `key`, or `default`."""
        return next((entry.content for entry in await self.retrieve([key], min_score=_ANY_SCORE)), default)

    async def _id(self) -> str:
        return self.memory_id or (await self.init()).memory_id

    async def _selection(
        self, keys: Sequence[_Key] | None, tags: Sequence[str] | None, tier: Tier | None
    ) -> dict[str, Any]:
        return {
            "memory_id": await self._id(),
            "keys": list(map(_key, as_list(keys))),
            "tags": as_list(tags),
            "tier": tier,
        }


class MemoryAPI(BlockingAPI):
    """AsyncMemoryAPI for an A2EClient."""

    _async_class = AsyncMemoryAPI

    init = blocking(AsyncMemoryAPI.init)
    store = blocking(AsyncMemoryAPI.store)
    retrieve = blocking(AsyncMemoryAPI.retrieve)
    forget = blocking(AsyncMemoryAPI.forget)
    remember = blocking(AsyncMemoryAPI.remember)
    recall = blocking(AsyncMemoryAPI.recall)

    @property
    def memory_id(self) -> str:
        """The memory in use, once `init` has run."""
        return str(self._api.memory_id)

    @memory_id.setter
    def memory_id(self, memory_id: str) -> None:
        self._api.memory_id = memory_id


def _key(key: _Key) -> dict[str, Any]:
    """On the wire a key is an object."""
    return {"key": key} if isinstance(key, str) else dict(key)
