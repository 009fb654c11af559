"""The platform's latest `Offer` for each open turn."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from ..protocol import Offer


class Offered:
    """One turn's latest offer: its answers and its cancellation arrive while it runs."""

    def __init__(self, offer: Offer) -> None:
        self.offer = offer
        self._changed = asyncio.Event()

    def update(self, offer: Offer) -> None:
        self.offer = offer
        self._changed.set()
        self._changed = asyncio.Event()

    async def until(self, condition: Callable[[Offer], bool]) -> Offer:
        while not condition(self.offer):
            await self._changed.wait()
        return self.offer


class Offers:
    def __init__(self) -> None:
        self.open: dict[str, Offered] = {}
        self._awaited: dict[str, asyncio.Event] = {}

    def add(self, offer: Offer) -> None:
        self.open.setdefault(offer.turn_id, Offered(offer)).update(offer)
        if arrived := self._awaited.get(offer.turn_id):
            arrived.set()

    def close(self, turn_id: str) -> None:
        """Nobody waits for the turn any more, so it stops if it still runs."""
        if offered := self.open.pop(turn_id, None):
            offered.update(offered.offer.model_copy(update={"cancelled": True}))

    async def wait_for(self, turn_id: str, seconds: float) -> Offered | None:
        """A turn can come out of the database before its offer has come over the link."""
        if turn_id not in self.open:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._awaited.setdefault(turn_id, asyncio.Event()).wait(), seconds)
            self._awaited.pop(turn_id, None)
        return self.open.get(turn_id)
