"""The cache in front of a model: each distinct request is computed once, or its miss explained."""

import asyncio
import math
import time
from itertools import islice
from typing import NoReturn

from pdflow_cache import rows
from pdflow_cache.canonical import Difference, differences, shared_length, to_json
from pdflow_cache.database import PATIENCE
from pdflow_cache.errors import LockedError, MissError
from pdflow_cache.request import Complete, Completion, Entry, Request
from pdflow_cache.store import Store
from pdflow_cache.threads import off_loop

_HEAD_START = 64
"""The turns of the loop in which the first miss's error can end the run before any other."""
_REMEDY = "Run without --cache-only to compute it."
_NEAREST_AMONG = 200_000
_SLICE = 0.01
"""The seconds of searching between two turns of the event loop."""


class ReadThrough:
    """A cache that answers from the store, or by `compute`. Without that, a miss is an error."""

    def __init__(self, store: Store, compute: Complete | None) -> None:
        self._store = store
        self._compute = compute
        self._in_flight: dict[str, tuple[asyncio.Task[None], list[asyncio.Future[Completion]]]] = {}
        """The task for each key, and its waiters. One that gives up takes nothing from the rest."""
        self._unsaved: list[Entry] = []
        self._commit: asyncio.Task[None] | None = None
        self._opening: asyncio.Task[object] | None = None
        self._explaining: asyncio.Task[str] | None = None
        self._closing = False
        self.hits = 0
        self.computed = 0

    async def complete(self, request: Request) -> Completion:
        loop = asyncio.get_running_loop()
        if request.key in self._in_flight:
            self.hits += 1
        elif completion := self._store.get(request):
            self.hits += 1
            return completion
        elif self._compute is None:
            await self._refuse(request)
        else:
            self._in_flight[request.key] = loop.create_task(self._fill(request, self._compute)), []
        waiter: asyncio.Future[Completion] = loop.create_future()
        self._in_flight[request.key][1].append(waiter)
        return await waiter

    async def _refuse(self, request: Request) -> NoReturn:
        """Raise for a miss. Only the first is explained, since that reads much of the store."""
        first = self._explaining is None
        self._explaining = self._explaining or asyncio.create_task(_explain(self._store, request))
        why = await asyncio.shield(self._explaining)
        for _ in range(0 if first else _HEAD_START):
            await asyncio.sleep(0)
        raise MissError(
            f"its request {request.key} is not in the cache. {why if first else _REMEDY}"
        )

    async def _fill(self, request: Request, compute: Complete) -> None:
        try:
            # No model is loaded or paid for an answer that could not be kept.
            self._opening = self._opening or asyncio.create_task(
                off_loop(self._store.open_for_writing, daemon=True)
            )
            await asyncio.shield(self._opening)
            completion = await compute(request)
        except (Exception, asyncio.CancelledError) as error:
            self._tell(request.key, error)
            return
        self._unsaved.append(Entry(request, completion))
        self.computed += 1
        # A batch's answers arrive in one turn of the loop, so they share one commit.
        self._commit = self._commit or asyncio.create_task(self._save())
        if request.model.source == "served":
            await asyncio.shield(self._commit)  # a run that stops waits for a paid reply's task

    async def _save(self) -> None:
        try:
            for entry in await self._add_unsaved():
                self._tell(entry.request.key, entry.completion)
        except Exception as error:
            for entry in self._unsaved:
                self._tell(entry.request.key, error)
        self._unsaved, self._commit = [], None

    async def _add_unsaved(self) -> list[Entry]:
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                return self._store.add(self._unsaved, patience=0.5 if self._closing else 0)
            except LockedError:
                if self._closing or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(0.05)

    def _tell(self, key: str, outcome: Completion | BaseException) -> None:
        for waiter in self._in_flight.pop(key)[1]:
            if waiter.done() or isinstance(outcome, asyncio.CancelledError):
                waiter.cancel()
            elif isinstance(outcome, BaseException):
                waiter.set_exception(outcome)
            else:
                waiter.set_result(outcome)

    async def aclose(self) -> None:
        """Give up what is in flight, and keep what has been answered."""
        self._closing = True
        fills = [task for task, _ in self._in_flight.values()]
        tasks = [t for t in (*fills, self._opening, self._explaining) if t and not t.done()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, *filter(None, [self._commit]), return_exceptions=True)
        for key in list(self._in_flight):  # their tasks never started
            self._tell(key, asyncio.CancelledError())


async def _explain(store: Store, request: Request) -> str:
    """Say why a request is not in the cache."""
    nearest = await _nearest(store, request)
    if nearest is None:
        return f"The cache {store.folder} is empty. Check --cache, or run without --cache-only."
    lines = ["The nearest cached request differs in:"]
    for difference in nearest[:6]:
        cached, asked = difference.excerpts()
        lines += [f"  {difference.field}", f"    cached: {cached}", f"    wanted: {asked}"]
    return "\n".join([*lines, _REMEDY])


async def _nearest(store: Store, request: Request) -> list[Difference] | None:
    wanted = {False: to_json(request), True: rows.abridged(request)}
    is_long = rows.is_long(request)

    def distance(found: list[Difference], is_abridged: bool) -> tuple[float, ...]:
        # However many of its figures differ, an abridged text is one difference.
        fields = {"messages" if d.field.startswith("messages.") else d.field for d in found}
        lengths = [(d.left, d.right) for d in found if d.field == "messages.characters"]
        gap = sum(abs(a - b) for a, b in lengths if isinstance(a, int) and isinstance(b, int))
        shared = sum(shared_length(str(d.left), str(d.right)) for d in found)
        return len(fields), is_abridged != is_long, gap, -shared

    least: tuple[float, ...] = (math.inf,)
    nearest, pause_at = None, time.monotonic() + _SLICE
    for cached, is_abridged in islice(store.unchecked_requests(), _NEAREST_AMONG):
        found = list(differences(cached, wanted[is_abridged]))
        if (far := distance(found, is_abridged)) < least:
            nearest, least = found, far
        if time.monotonic() > pause_at:
            await asyncio.sleep(0)
            pause_at = time.monotonic() + _SLICE
    return nearest
