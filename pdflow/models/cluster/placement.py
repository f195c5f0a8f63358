"""Which worker answers which waiting request. It knows nothing of Dask.

Dask would place tasks by their data. What matters here it cannot see: the weights that a worker has
loaded, and the prefixes that it keeps of each game's earlier rounds.
"""

import math
from collections import OrderedDict, defaultdict
from collections.abc import Iterator

import attrs

from pdflow_cache.request import ModelIdentity, Request

PATIENCE = 3
"""Seconds that a worker stays idle before it loads a model that another worker holds."""
_GAMES_REMEMBERED = 100_000


@attrs.define
class _Place:
    batch_size: int
    idle_since: float | None
    loaded: set[ModelIdentity] = attrs.Factory(set)
    model: ModelIdentity | None = None
    running: int = 0


class Placement:
    def __init__(self) -> None:
        self.workers: dict[str, _Place] = {}
        self._homes: OrderedDict[tuple[ModelIdentity, str], str] = OrderedDict()
        self._waiting: defaultdict[ModelIdentity, defaultdict[str | None, list[Request]]]
        self._waiting = defaultdict(lambda: defaultdict(list))
        """By model, then by the worker that answered the game last."""

    def join(self, worker: str, batch_size: int, now: float) -> None:
        self.workers[worker] = _Place(batch_size, now)

    def leave(self, worker: str) -> None:
        self.workers.pop(worker, None)
        for queues in self._waiting.values():
            queues[None] += queues.pop(worker, [])

    def add(self, request: Request) -> None:
        home = self._homes.get((request.model, request.hint.game))
        self._waiting[request.model][home if home in self.workers else None].append(request)

    def answered(self, worker: str, loaded: set[ModelIdentity]) -> None:
        self.workers[worker].running = 0
        self.workers[worker].loaded = loaded

    def free(self, worker: str, now: float) -> None:
        self.workers[worker].idle_since = now

    def batches(self, now: float) -> Iterator[tuple[str, list[Request]]]:
        """Take a batch for each free worker that should have one."""
        free = [name for name, place in self.workers.items() if place.idle_since is not None]
        # Those with the least come first, or the others would leave them nothing to take over.
        for worker in sorted(free, key=lambda w: sum(len(q[w]) for q in self._waiting.values())):
            for model in self._choices(worker, now):
                if batch := self._take(worker, model):
                    self._assign(worker, model, batch)
                    yield worker, batch
                    break

    def _choices(self, worker: str, now: float) -> list[ModelIdentity]:
        """The models that a worker may turn to, best first."""
        place = self.workers[worker]
        assert place.idle_since is not None
        spare = not place.loaded or now - place.idle_since >= PATIENCE
        ranks = {}
        for model, queues in self._waiting.items():
            holders = sum(model in each.loaded for each in self.workers.values())
            if model in place.loaded or queues[worker] or not holders or spare:
                backlog = sum(map(len, queues.values())) / (holders + 1)
                ranks[model] = (model == place.model, model in place.loaded, not holders, backlog)
        return sorted(ranks, key=ranks.__getitem__, reverse=True)

    def _take(self, worker: str, model: ModelIdentity) -> list[Request]:
        queues, size = self._waiting[model], self.workers[worker].batch_size
        loads = {
            name: len(queues[name]) + place.running * (place.model == model)
            for name, place in self.workers.items()
        }
        peers = sum(
            name == worker or model in place.loaded or not place.loaded
            for name, place in self.workers.items()
        )
        share = math.ceil((sum(loads.values()) + len(queues[None])) / peers)
        # The newest go first: they continue the games whose prefixes are still in memory.
        batch = _pop(queues[worker], size)
        batch += _pop_alike(queues[None], min(size, share) - len(batch))
        if batch:
            return batch
        # A game that moves pays for its whole prompt again, so only an idle worker takes any.
        busiest = max(loads, key=lambda name: min(len(queues[name]), loads[name] - share))
        return _pop_alike(queues[busiest], min(size, share, loads[busiest] - share))

    def _assign(self, worker: str, model: ModelIdentity, batch: list[Request]) -> None:
        place = self.workers[worker]
        place.idle_since, place.model, place.running = None, model, len(batch)
        place.loaded.add(model)
        for request in batch:
            self._homes[model, request.hint.game] = worker
            self._homes.move_to_end((model, request.hint.game))
        while len(self._homes) > _GAMES_REMEMBERED:
            self._homes.popitem(last=False)


def _pop(queue: list[Request], count: int) -> list[Request]:
    return [queue.pop() for _ in range(min(count, len(queue)))]


def _pop_alike(queue: list[Request], count: int) -> list[Request]:
    """Keep together the prompts that begin alike, since a worker computes a prefix once."""
    if 0 < count < len(queue):
        queue.sort(key=lambda request: [message.content for message in request.messages])
    return _pop(queue, count)
