"""The cache in front of a model: each distinct request is computed once."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any, Generic, NoReturn, TypeVar

from pdflow_cache.database import PATIENCE
from pdflow_cache.errors import LockedError, MissError
from pdflow_cache.misses import REMEDY, explain
from pdflow_cache.request import Complete, Completion, Entry, Request
from pdflow_cache.store import Store
from pdflow_cache.threads import off_loop

T = TypeVar("T")
_HEAD_START = 64
"""The turns of the loop in which the first miss's error can end the run before any other."""


class _Shared(Generic[T]):
    """A task with many waiters. One that gives up does not take the outcome from the others.

    `asyncio.shield` would take three callbacks for each of them.
    """

    def __init__(self, work: Coroutine[Any, Any, T]) -> None:
        self._waiters: list[asyncio.Future[T]] = []
        self.task = asyncio.create_task(work)
        self.task.add_done_callback(self._tell)

    def outcome(self) -> asyncio.Future[T]:
        if self.task.done():
            return self.task
        self._waiters.append(waiter := self.task.get_loop().create_future())
        return waiter

    def _tell(self, task: asyncio.Task[T]) -> None:
        # Taken even if nobody waits any more, or asyncio would print a traceback.
        error = None if task.cancelled() else task.exception()
        for waiter in self._waiters:
            if task.cancelled() or waiter.done():
                waiter.cancel()
            elif error:
                waiter.set_exception(error)
            else:
                waiter.set_result(task.result())


class ReadThrough:
    """A cache that answers from the store, or by `compute`. Without that, a miss is an error."""

    def __init__(self, store: Store, compute: Complete | None) -> None:
        self._store = store
        self._compute = compute
        self._in_flight: dict[str, _Shared[Completion]] = {}
        self._unsaved: list[Entry] = []
        self._commit: _Shared[dict[str, Completion]] | None = None
        self._opening: _Shared[object] | None = None
        self._explaining: _Shared[str] | None = None
        self._closing = False
        self.hits = 0
        self.computed = 0

    async def complete(self, request: Request) -> Completion:
        if filling := self._in_flight.get(request.key):
            self.hits += 1
        elif completion := self._store.get(request):
            self.hits += 1
            return completion
        elif self._compute is None:
            await self._refuse(request)
        else:
            filling = self._in_flight[request.key] = _Shared(self._fill(request, self._compute))
        return await filling.outcome()

    async def _refuse(self, request: Request) -> NoReturn:
        """Raise for a miss. Only the first is explained, since that reads much of the store."""
        first = self._explaining is None
        self._explaining = self._explaining or _Shared(explain(self._store, request))
        why = await self._explaining.outcome()
        for _ in range(0 if first else _HEAD_START):
            await asyncio.sleep(0)
        raise MissError(
            f"its request {request.key} is not in the cache. {why if first else REMEDY}"
        )

    async def _fill(self, request: Request, compute: Complete) -> Completion:
        try:
            # No model is loaded or paid for an answer that could not be kept.
            self._opening = self._opening or _Shared(
                off_loop(self._store.open_for_writing, daemon=True)
            )
            await self._opening.outcome()
            completion = await compute(request)
            self._unsaved.append(Entry(request, completion))
            self.computed += 1
            # A batch's answers arrive in one turn of the loop, so they share one commit.
            self._commit = self._commit or _Shared(self._save())
            return (await self._commit.outcome())[request.key]
        finally:
            del self._in_flight[request.key]

    async def _save(self) -> dict[str, Completion]:
        deadline = time.monotonic() + PATIENCE
        try:
            while True:
                try:
                    kept = self._store.add(self._unsaved, patience=0.5 if self._closing else 0)
                    return {entry.request.key: entry.completion for entry in kept}
                except LockedError:
                    if self._closing or time.monotonic() > deadline:
                        raise
                await asyncio.sleep(0.05)
        finally:
            self._unsaved, self._commit = [], None

    async def aclose(self) -> None:
        """Give up what is in flight, and keep what has been answered."""
        self._closing = True
        shared: list[_Shared[Any] | None] = [
            *self._in_flight.values(),
            self._opening,
            self._explaining,
        ]
        for each in filter(None, shared):
            each.task.cancel()
        left = [each.task for each in (*shared, self._commit) if each and not each.task.done()]
        await asyncio.gather(*left, return_exceptions=True)
