"""The cache in front of a model: each distinct request is computed once."""

import asyncio
import time
from typing import NoReturn

from pdflow_cache.database import PATIENCE
from pdflow_cache.errors import LockedError, MissError
from pdflow_cache.misses import REMEDY, explain
from pdflow_cache.request import Complete, Completion, Entry, Request
from pdflow_cache.store import Store
from pdflow_cache.threads import off_loop

_HEAD_START = 64
"""Turns of the loop, for the error of the first miss to end the run before any other does."""


class ReadThrough:
    """Answers from the store, and else by `compute`. Without `compute`, a miss is an error."""

    def __init__(self, store: Store, compute: Complete | None) -> None:
        self._store = store
        self._compute = compute
        self._in_flight: dict[str, asyncio.Task[Completion]] = {}
        self._unsaved: list[Entry] = []
        self._commit: asyncio.Task[dict[str, Completion]] | None = None
        self._opening: asyncio.Task[object] | None = None
        self._explaining: asyncio.Task[str] | None = None
        self._closing = False
        self.hits = 0
        self.computed = 0

    async def complete(self, request: Request) -> Completion:
        task = self._in_flight.get(request.key)
        if task is not None:
            self.hits += 1
        elif completion := self._store.get(request):
            self.hits += 1
            return completion
        elif self._compute is None:
            await self._refuse(request)
        else:
            task = asyncio.create_task(self._fill(request, self._compute))
            # asyncio would print a traceback for a failure that comes after its last waiter left.
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
            self._in_flight[request.key] = task
        # One waiter that gives up must not take the answer from the others.
        return await asyncio.shield(task)

    async def _refuse(self, request: Request) -> NoReturn:
        """Only the first miss is explained, since that reads much of the store."""
        first = self._explaining is None
        self._explaining = self._explaining or asyncio.create_task(explain(self._store, request))
        why = await asyncio.shield(self._explaining)
        for _ in range(0 if first else _HEAD_START):
            await asyncio.sleep(0)
        raise MissError(
            f"its request {request.key} is not in the cache. {why if first else REMEDY}"
        )

    async def _fill(self, request: Request, compute: Complete) -> Completion:
        try:
            # No model is loaded or paid for an answer that could not be kept.
            self._opening = self._opening or asyncio.create_task(
                off_loop(self._store.open_for_writing, daemon=True)
            )
            await asyncio.shield(self._opening)
            completion = await compute(request)
            self._unsaved.append(Entry(request, completion))
            self.computed += 1
            # A batch's answers arrive in one turn of the loop, so they share one commit.
            self._commit = self._commit or asyncio.create_task(self._save())
            return (await asyncio.shield(self._commit))[request.key]
        finally:
            del self._in_flight[request.key]

    async def _save(self) -> dict[str, Completion]:
        deadline = time.monotonic() + PATIENCE
        try:
            while True:
                try:
                    kept = self._store.add(self._unsaved, patience=0.5 * self._closing)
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
        tasks = [*self._in_flight.values(), *filter(None, [self._opening, self._explaining])]
        for task in tasks:
            task.cancel()
        left = [task for task in (*tasks, self._commit) if task and not task.done()]
        await asyncio.gather(*left, return_exceptions=True)
