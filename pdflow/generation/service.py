"""The live side of the seam, behind the cache: throttle, then the back end of a request's model."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Protocol

from structlog.typing import FilteringBoundLogger

from pdflow.errors import InputError, PlayError, TooLongError
from pdflow.experiment.values import under
from pdflow.generation.device import Device
from pdflow.generation.execution import Execution
from pdflow.generation.identity import Model
from pdflow.generation.throttle import Throttle
from pdflow_cache.request import Completion, ModelIdentity, Request


class Backend(Protocol):
    """Runs the models that are not served. It is started at the first miss, if there is one."""

    async def start(self) -> None: ...

    async def check(self, model: ModelIdentity, longest: Sequence[Request]) -> None:
        """Raise an `InputError` if the model is out of reach, or these do not fit its context."""

    async def complete(self, request: Request) -> Completion: ...

    async def aclose(self) -> None: ...


class Service:
    def __init__(
        self,
        models: Mapping[str, Model],
        execution: Execution,
        log: FilteringBoundLogger,
        longest: Mapping[str, Sequence[Request]] = {},
    ) -> None:
        """`models` and `longest` go by player. Players that share a model share its lowest rate."""
        self._players = models
        self._longest = longest
        self._models = {model.identity: model for model in models.values()}
        self._throttles = {
            identity: Throttle(min(self._rates(identity), default=None))
            for identity in self._models
        }
        self._backend: Backend = Device(self._models, execution, log)
        self._ready: asyncio.Task[dict[ModelIdentity, InputError]] | None = None

    def _rates(self, identity: ModelIdentity) -> list[float]:
        sources = (m.source for m in self._players.values() if m.identity == identity)
        return [source.rate_limit for source in sources if source.rate_limit]

    async def complete(self, request: Request) -> Completion:
        self._ready = self._ready or asyncio.create_task(self._prepare())
        if error := (await asyncio.shield(self._ready)).get(request.model):
            raise error
        await self._throttles[request.model].wait()
        completion = await self._backend.complete(request)
        if not completion.fits(request):
            raise PlayError(f'{request.model} gave no usable answer. Try dtype = "float32".')
        return completion

    async def _prepare(self) -> dict[ModelIdentity, InputError]:
        """Check every model before the first is run.

        Returns those out of reach, which matters only if the cache lacks one of their answers.
        """
        await self._backend.start()
        unreachable = {}
        for name, model in self._players.items():
            try:
                with under(f"player {name}"):
                    await self._backend.check(model.identity, self._longest.get(name, ()))
            except TooLongError:
                raise
            except InputError as error:
                unreachable[model.identity] = error
        return unreachable

    async def aclose(self) -> None:
        if self._ready:
            self._ready.cancel()
            await asyncio.gather(self._ready, return_exceptions=True)
        await self._backend.aclose()
