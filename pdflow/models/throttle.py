"""`rate_limit`, on asyncio-throttle."""

import asyncio

from asyncio_throttle.throttler import Throttler


class Throttle:
    """Spaces out starts evenly. Without a rate, it lets everything through."""

    def __init__(self, per_second: float | None) -> None:
        # One start per period, since Throttler takes only whole numbers of starts.
        self._throttler = per_second and Throttler(1, 1 / per_second, min(0.01, 0.1 / per_second))
        # Every waiter in a Throttler polls. Behind a lock only one does, and they keep their order.
        self._queue = asyncio.Lock()

    async def wait(self) -> None:
        if self._throttler:
            async with self._queue:
                await self._throttler.acquire()
