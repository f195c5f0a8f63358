"""The cache in front of a model: each distinct request is computed once."""

import asyncio
from itertools import islice

from pdflow_cache.canonical import Difference, differences, shared_length, to_json
from pdflow_cache.errors import CacheError
from pdflow_cache.request import Complete, Completion, Entry, Request
from pdflow_cache.store import Store

_NEAREST_AMONG = 200_000
_REMEDY = "Run without --cache-only to compute it."


class ReadThrough:
    """Answers from the store, and else by `compute`. Without `compute`, a miss is an error."""

    def __init__(self, store: Store, compute: Complete | None) -> None:
        self._store = store
        self._compute = compute
        self._in_flight: dict[str, asyncio.Task[Completion]] = {}
        self._unsaved: list[Entry] = []
        self._commit: asyncio.Task[dict[str, Completion]] | None = None
        self._missed = False
        self.hits = 0
        self.computed = 0

    async def complete(self, request: Request) -> Completion:
        task = self._in_flight.get(request.key)
        if task is not None:
            self.hits += 1
        elif entry := self._store.get(request.key):
            self.hits += 1
            return entry.completion
        elif self._compute is None:
            # Only the first miss is reported, and explaining one reads much of the store.
            first, self._missed = not self._missed, True
            explained = _explain_miss(self._store, request) if first else _REMEDY
            raise CacheError(f"its request {request.key} is not in the cache. {explained}")
        else:
            task = asyncio.create_task(self._fill(request, self._compute))
            # asyncio would print a traceback for a failure that comes after its last waiter left.
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
            self._in_flight[request.key] = task
        # One waiter that gives up must not take the answer from the others.
        return await asyncio.shield(task)

    async def _fill(self, request: Request, compute: Complete) -> Completion:
        try:
            completion = await compute(request)
            self._unsaved.append(Entry(request, completion))
            self.computed += 1
            # A batch's answers arrive in one turn of the loop, so they share one commit.
            self._commit = self._commit or asyncio.create_task(self._save())
            return (await asyncio.shield(self._commit))[request.key]
        finally:
            del self._in_flight[request.key]

    async def _save(self) -> dict[str, Completion]:
        entries, self._unsaved, self._commit = self._unsaved, [], None
        return {entry.request.key: entry.completion for entry in self._store.add(entries)}

    async def aclose(self) -> None:
        """Give up what is in flight, and keep what has been answered."""
        tasks = list(self._in_flight.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, *filter(None, [self._commit]), return_exceptions=True)


def _explain_miss(store: Store, request: Request) -> str:
    wanted = to_json(request)

    def distance(found: list[Difference]) -> tuple[int, int]:
        return len(found), -sum(shared_length(str(d.left), str(d.right)) for d in found)

    candidates = islice(store.unchecked_requests(), _NEAREST_AMONG)
    nearest = min((list(differences(c, wanted)) for c in candidates), key=distance, default=None)
    if nearest is None:
        return f"The cache {store.folder} is empty. Check --cache, or run without --cache-only."
    lines = ["The nearest cached request differs in:"]
    for difference in nearest[:6]:
        cached, asked = difference.excerpts()
        lines += [f"  {difference.field}", f"    cached: {cached}", f"    wanted: {asked}"]
    return "\n".join([*lines, _REMEDY])
