"""Sharing the event loop. Games that wait for nothing, as in a warm run, would keep it for good."""

import asyncio
from collections import deque
from time import monotonic

SLICE = 0.02
"""The seconds of work in one turn of the loop, however many games share them."""
_WOKEN_AT_ONCE = 64


class Pace:
    """Ask `due()` often, and then `await pause()`."""

    def __init__(self) -> None:
        self._until = 0.0
        self._paused: deque[asyncio.Future[None]] = deque()

    def due(self) -> bool:
        if not self._until:
            self._until = monotonic() + SLICE
            asyncio.get_running_loop().call_soon(self._next_turn)
        return monotonic() > self._until

    async def pause(self) -> None:
        """Returns at once if the turn has time left."""
        while self.due():
            self._paused.append(woken := asyncio.get_running_loop().create_future())
            await woken

    def _next_turn(self) -> None:
        self._until = 0.0
        for _ in range(min(_WOKEN_AT_ONCE, len(self._paused))):
            if not (woken := self._paused.popleft()).done():
                woken.set_result(None)
        if self._paused:
            self.due()  # or nobody would wake the rest
