"""A Dask cluster as a back end: which worker answers which request, while workers come and go.

Dask would place tasks by their data. What matters here it cannot see: the weights that a worker has
loaded, and the prefixes that it keeps of each game's earlier rounds.
"""

import asyncio
import math
import time
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any

import attrs
from structlog.typing import FilteringBoundLogger

from pdflow.errors import PlayError
from pdflow.models.cluster.connection import Link, WorkerLostError, connect
from pdflow.models.cluster.remote import Order, Outcome
from pdflow.models.execution import Execution
from pdflow.models.identity import Model
from pdflow.models.worker import Arrivals
from pdflow_cache.request import Completion, ModelIdentity, Request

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
    """The choice of which worker answers which waiting request. Dask has no part in it."""

    def __init__(self) -> None:
        self.workers: dict[str, _Place] = {}
        self._homes: OrderedDict[tuple[ModelIdentity, str], str] = OrderedDict()
        self._waiting: defaultdict[ModelIdentity, defaultdict[str | None, list[Request]]]
        self._waiting = defaultdict(lambda: defaultdict(list))
        """Requests by model, then by the worker that answered their game last."""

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
        """List the models that a worker may turn to, best first."""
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
            name: len(queues[name]) + (place.running if place.model == model else 0)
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


WAIT_FOR_WORKERS = 30
_WAIT_FOR_STRAGGLERS = 5
_POLL = 0.25
_LOSSES = 3
"""The losses after which a request or a worker is taken to be their cause."""


class Cluster:
    """A back end that keeps the workers of a Dask scheduler fed with batches."""

    _link: Link

    def __init__(
        self, models: Mapping[ModelIdentity, Model], execution: Execution, log: FilteringBoundLogger
    ) -> None:
        self._models = models
        self._execution = execution
        self._log = log
        self._stack = AsyncExitStack()
        self._placement = Placement()
        self._arrivals = Arrivals()
        self._pending: dict[str, asyncio.Future[Completion]] = {}
        self._members: dict[str, asyncio.Task[None]] = {}
        self._inboxes: dict[str, asyncio.Queue[list[Request]]] = {}
        self._losses: Counter[str] = Counter()
        """The lost calls, by request key and by worker."""
        self._changed = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._failure: Exception | None = None

    async def start(self) -> None:
        self._link = await connect(self._execution, self._stack)
        self._spawn(self._watch())
        self._spawn(self._dispatch())
        ready = self._placement.workers
        await self._until(lambda: bool(ready))
        # Games that begin on the first worker would have to move to the others.
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_FOR_STRAGGLERS):
                await self._until(lambda: len(ready) >= self._expected())

    async def check(self, model: ModelIdentity, longest: Sequence[Request]) -> None:
        async def check_on(worker: str) -> None:
            with suppress(WorkerLostError):
                await self._call(
                    worker, model=self._models[model], requests=longest, check_only=True
                )

        ready = self._placement.workers
        await self._until(lambda: bool(ready))
        checks = {worker: asyncio.create_task(check_on(worker)) for worker in ready}
        try:
            await self._until(lambda: all(t.done() or w not in ready for w, t in checks.items()))
        finally:
            for task in checks.values():
                task.cancel()
            results = await asyncio.gather(*checks.values(), return_exceptions=True)
        for result in results:
            if isinstance(result, Exception):
                raise result

    async def complete(self, request: Request) -> Completion:
        if self._failure:
            raise self._failure
        if request.key not in self._pending:
            self._pending[request.key] = asyncio.get_running_loop().create_future()
            self._placement.add(request)
            self._arrivals.add()
            self._changed.set()
        return await asyncio.shield(self._pending[request.key])

    def _expected(self) -> int:
        return self._link.own_alive() or len(self._members)

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not (self._failure or condition()):
            await asyncio.sleep(0.02)
        if self._failure:
            raise self._failure

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        """Pass a task's failure on to every request, so that none is left waiting."""
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        # Ctrl-C is not passed on: raised a second time, it would cut the clean-up short.
        if isinstance(error, Exception) and not self._failure:
            self._failure = error
            for pending in self._pending.values():
                pending.set_exception(error)
                # Its waiter may be gone, and asyncio would then print the error.
                pending.exception()
            for other in self._tasks:
                other.cancel()

    async def _watch(self) -> None:
        last_seen = time.monotonic()
        while True:
            present = await self._link.workers()
            for worker, task in list(self._members.items()):
                if task.done():
                    del self._members[worker]
                elif worker not in present:
                    task.cancel()
            for worker in present - self._members.keys():
                self._members[worker] = self._spawn(self._employ(worker))
            if self._expected():
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > WAIT_FOR_WORKERS:
                raise PlayError(
                    f"the Dask scheduler at {self._link.address} has had no running worker for "
                    f"{WAIT_FOR_WORKERS} seconds. Start one with `dask worker {self._link.address} "
                    "--nthreads 1 --memory-limit 0`, and repeat the command."
                )
            self._changed.set()
            await asyncio.sleep(_POLL)

    async def _dispatch(self) -> None:
        while await self._changed.wait():
            await self._arrivals.settle()
            self._changed.clear()
            for worker, batch in self._placement.batches(time.monotonic()):
                self._inboxes[worker].put_nowait(batch)

    async def _employ(self, worker: str) -> None:
        """Give a worker one batch after another, until it is lost or this is cancelled."""
        inbox = self._inboxes[worker] = asyncio.Queue()
        batch: list[Request] = []
        try:
            await self._link.greet(worker)
            size = (await self._call(worker)).batch_size
            self._placement.join(worker, self._execution.batch_size or size, time.monotonic())
            self._log.info("worker_joined", worker=worker)
            while True:
                self._changed.set()
                batch = await inbox.get()
                await self._answer(worker, batch)
                batch = []
                # Its games' next rounds come in first, or it would take over another worker's.
                await self._arrivals.settle()
                self._placement.free(worker, time.monotonic())
        except WorkerLostError as error:
            self._losses[worker] += 1
            if self._losses[worker] >= _LOSSES and worker in await self._link.workers():
                raise PlayError(
                    f"worker {worker} is listed, but does not answer ({error.__cause__!r}). "
                    "Check that the scheduler can reach its port, and see its log."
                ) from None
        finally:
            self._placement.leave(worker)
            if not self._failure:
                self._put_back(worker, batch if inbox.empty() else inbox.get_nowait())

    async def _answer(self, worker: str, batch: list[Request]) -> None:
        model, began = batch[0].model, time.perf_counter()
        outcome = await self._call(worker, model=self._models[model], requests=batch)
        seconds = round(time.perf_counter() - began, 3)
        self._log.info(
            "batch", model=str(model), requests=len(batch), seconds=seconds, worker=worker
        )
        self._losses.pop(worker, None)
        self._placement.answered(worker, outcome.loaded)
        for request, completion in list(zip(batch, outcome.completions, strict=True)):
            self._pending.pop(request.key).set_result(completion)

    async def _call(self, worker: str, **work: Any) -> Outcome:
        """Have a worker carry out an `Order` with these fields, and log what it logged."""
        order = Order(self._link.device(worker), self._execution.pool_mb, **work)
        outcome = await self._link.call(worker, order)
        for event in outcome.events:
            getattr(self._log, event.pop("level"))(**event, worker=worker)
        return outcome

    def _put_back(self, worker: str, batch: list[Request]) -> None:
        self._log.warning("worker_lost", worker=worker, requests=len(batch))
        for request in batch:
            self._losses[request.key] += 1
            if self._losses[request.key] >= _LOSSES:
                raise PlayError(
                    f"{_LOSSES} workers were lost while running {request.model}, the last at "
                    f"{worker}. See their logs. If memory ran out, lower --batch-size or --pool-mb."
                )
            self._placement.add(request)

    async def aclose(self) -> None:
        self._failure = self._failure or PlayError("the run has ended.")
        for task in self._tasks:
            task.cancel()
        try:
            await asyncio.gather(*self._tasks, return_exceptions=True)
        finally:
            await self._stack.aclose()
