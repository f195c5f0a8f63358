"""One device of this process as a back end: a worker, and a thread that holds the models."""

import asyncio
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from structlog.typing import FilteringBoundLogger

from pdflow.models.execution import Execution
from pdflow.models.identity import Model
from pdflow.models.worker import Worker
from pdflow_cache.request import Completion, ModelIdentity, Request

if TYPE_CHECKING:
    from pdflow.models.local.host import Host

T = TypeVar("T")


class Device:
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
        self._worker = Worker(self._answer, self._execution.batch_size or suited)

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
