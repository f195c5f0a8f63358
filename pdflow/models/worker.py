"""The queue in front of one device. It touches no tensor."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from pdflow_cache.request import Completion, ModelIdentity, Request

AnswerBatch = Callable[[Sequence[Request]], Awaitable[Sequence[Completion]]]
_Waiting = tuple[Request, asyncio.Future[Completion]]

# An answer takes about eight turns of the loop to become its game's next request.
_QUIET_TURNS = 24


class Arrivals:
    """Tells when the games that can go on have all made their requests, over however many turns."""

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
    """Batches whatever is waiting the moment that the device is free, one model at a time."""

    def __init__(self, answer: AnswerBatch, batch_size: int) -> None:
        self._answer = answer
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

        The newest requests go first: they continue the games whose prefixes are still in memory.
        """
        if self._model not in self._queues:
            self._model = max(self._queues, key=lambda model: len(self._queues[model]))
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
