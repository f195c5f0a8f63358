"""Whose turn it is to send."""

import asyncio
import heapq
import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Slots:
    """A semaphore that serves the oldest game first.

    Served in turn, all games would end together, and a run that stops would have finished none.
    """

    def __init__(self, count: int) -> None:
        self._free = count
        self._ages: dict[str, int] = {}
        self._tickets = itertools.count()
        self._waiting: list[tuple[int, int, asyncio.Future[None]]] = []

    @asynccontextmanager
    async def hold(self, game: str) -> AsyncIterator[None]:
        turn = asyncio.get_running_loop().create_future()
        age = self._ages.setdefault(game, len(self._ages))
        heapq.heappush(self._waiting, (age, next(self._tickets), turn))
        self._hand_out()
        try:
            await turn
            yield
        finally:
            if not turn.cancelled():
                self._free += 1
                self._hand_out()

    def _hand_out(self) -> None:
        while self._free and self._waiting:
            if not (turn := heapq.heappop(self._waiting)[2]).cancelled():
                self._free -= 1
                turn.set_result(None)
