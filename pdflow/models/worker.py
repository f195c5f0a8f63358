"""The queues in front of a model: its rate limit, and batches for one device of this process."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from asyncio_throttle.throttler import Throttler
from structlog.typing import FilteringBoundLogger

from pdflow.models.execution import Execution
from pdflow.models.identity import Model
from pdflow_cache.request import Completion, ModelIdentity, Request

if TYPE_CHECKING:
    from pdflow.models.local.host import Host


class Throttle:
    """A rate limit that spaces out starts evenly. Without a rate, it lets everything through."""

    def __init__(self, per_second: float | None) -> None:
        # One start per period, since Throttler takes only whole numbers of starts.
        self._throttler = per_second and Throttler(1, 1 / per_second, min(0.01, 0.1 / per_second))
        # Every waiter in a Throttler polls. Behind a lock only one does, and they keep their order.
        self._queue = asyncio.Lock()

    async def wait(self) -> None:
        if self._throttler:
            async with self._queue:
                await self._throttler.acquire()


AnswerBatch = Callable[[Sequence[Request]], Awaitable[Sequence[Completion]]]
_Waiting = tuple[Request, asyncio.Future[Completion]]

# An answer takes about eight turns of the loop to become its game's next request.
_QUIET_TURNS = 24


class Arrivals:
    """A count of requests, which tells when the games that can go on have all made theirs."""

    def __init__(self) -> None:
        self._count = 0

    def add(self) -> None:
        self._count += 1

    async def settle(self) -> None:
        quiet = 0
        while quiet < _QUIET_TURNS:
            before = self._count
            await asyncio.sleep(0)
            quiet = quiet + 1 if self._count == before else 0


class Worker:
    """A queue that batches whatever is waiting when the device is free, one model at a time."""

    def __init__(
        self,
        answer: AnswerBatch,
        batch_size: int,
        evicts: Callable[[ModelIdentity], bool] = lambda model: False,
    ) -> None:
        """Make the queue. `evicts` tells whether a model could run only in another's place."""
        self._answer = answer
        self._evicts = evicts
        self._batch_size = batch_size
        self._queues: dict[ModelIdentity, list[_Waiting]] = {}
        self._arrivals = Arrivals()
        self._model: ModelIdentity | None = None
        self._task: asyncio.Task[None] | None = None
        self._failure: Exception | None = None

    async def complete(self, request: Request) -> Completion:
        if self._failure:
            raise self._failure
        future = asyncio.get_running_loop().create_future()
        self._queues.setdefault(request.model, []).append((request, future))
        self._arrivals.add()
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._work())
        completion: Completion = await future
        return completion

    def _next_batch(self) -> list[_Waiting]:
        """Stay with a model while it has work, so that loads grow with rounds and not games.

        Then take the model that has waited longest, of those that evict none if there are any.
        Each turn takes a game between two models two rounds further, which is the most that it can.

        The newest requests go first: they continue the games whose prefixes are still in memory.
        """
        if self._model not in self._queues:
            self._model = min(self._queues, key=self._evicts)
        queue = self._queues[self._model]
        batch = queue[-self._batch_size :]
        del queue[-self._batch_size :]
        if not queue:
            del self._queues[self._model]
        return [waiting for waiting in batch if not waiting[1].cancelled()]

    async def _work(self) -> None:
        while True:
            await self._arrivals.settle()
            if not self._queues:
                return
            if not (batch := self._next_batch()):
                continue
            try:
                completions = await self._answer([request for request, _ in batch])
                answered = list(zip(batch, completions, strict=True))
            except Exception as error:
                self._fail(error, batch)
                return
            for (_, future), completion in answered:
                if not future.done():
                    future.set_result(completion)

    def _fail(self, error: Exception, batch: list[_Waiting]) -> None:
        self._failure = error
        for queue in (batch, *self._queues.values()):
            for _, future in queue:
                if not future.done():
                    future.set_exception(error)
        self._queues.clear()

    async def aclose(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])


T = TypeVar("T")


class Device:
    """One device of this process as a back end: a worker, and a thread that holds the models."""

    def __init__(
        self, models: Mapping[ModelIdentity, Model], execution: Execution, log: FilteringBoundLogger
    ) -> None:
        self._models = models
        self._execution = execution
        self._log = log
        self._thread = ThreadPoolExecutor(1, "pdflow-model")
        self._stop = threading.Event()
        self._worker: Worker | None = None

    @cached_property
    def _host(self) -> "Host":
        from pdflow.models.local.host import Host

        return Host(self._execution.devices[0], self._execution.pool_mb, self._log, self._stop)

    async def _off_loop(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    async def start(self) -> None:
        suited = await self._off_loop(lambda: self._host.batch_size)
        self._worker = Worker(self._answer, self._execution.batch_size or suited, self._host.evicts)

    async def check(self, model: ModelIdentity, longest: Sequence[Request]) -> None:
        await self._off_loop(lambda: self._host.check(self._models[model], longest))

    async def complete(self, request: Request) -> Completion:
        assert self._worker, "start() comes first"
        return await self._worker.complete(request)

    async def _answer(self, requests: Sequence[Request]) -> list[Completion]:
        model, began = self._models[requests[0].model], time.perf_counter()
        completions = await self._off_loop(lambda: self._host.answer(model, requests))
        seconds = round(time.perf_counter() - began, 3)
        self._log.info("batch", model=str(model.identity), requests=len(requests), seconds=seconds)
        return completions

    async def aclose(self) -> None:
        self._stop.set()
        if self._worker:
            await self._worker.aclose()
        # Queued behind the running batch, which ends at its next forward pass. Nobody waits for it.
        self._thread.submit(lambda: vars(self).pop("_host", None))
        self._thread.shutdown(wait=False)
