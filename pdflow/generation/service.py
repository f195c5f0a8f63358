"""The live side of the seam, behind the cache: throttle, then the back end of a request's model."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from structlog.typing import FilteringBoundLogger

from pdflow.errors import InputError, PlayError, TooLongError
from pdflow.generation.device import Device
from pdflow.generation.execution import Execution
from pdflow.generation.identity import Model
from pdflow.generation.throttle import Throttle
from pdflow.values import under
from pdflow_cache.request import Completion, ModelIdentity, Request

if TYPE_CHECKING:
    from pdflow.generation.served.model import ServedModel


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
        self._execution = execution
        self._log = log
        # Each is made at its first miss, so a warm cache needs no key, server or extra.
        self._served: dict[ModelIdentity, ServedModel] = {}
        self._backend: Backend | None = None
        self._ready: asyncio.Task[dict[ModelIdentity, InputError]] | None = None

    def _rates(self, identity: ModelIdentity) -> list[float]:
        sources = (m.source for m in self._players.values() if m.identity == identity)
        return [source.rate_limit for source in sources if source.rate_limit]

    async def complete(self, request: Request) -> Completion:
        if request.model.source == "served":
            return await self._served_model(request.model).complete(request)
        self._backend = self._backend or self._new_backend()
        self._ready = self._ready or asyncio.create_task(self._prepare(self._backend))
        if error := (await asyncio.shield(self._ready)).get(request.model):
            raise error
        await self._throttles[request.model].wait()
        completion = await self._backend.complete(request)
        if not completion.fits(request):
            raise PlayError(f'{request.model} gave no usable answer. Try dtype = "float32".')
        return completion

    def _served_model(self, identity: ModelIdentity) -> "ServedModel":
        if identity not in self._served:
            from pdflow.generation.served.model import ServedModel

            names = [name for name, model in self._players.items() if model.identity == identity]
            with under(f"player {names[0]}"):
                self._served[identity] = ServedModel(
                    self._players[names[0]].source,
                    self._throttles[identity],
                    self._execution.batch_size,
                    [request for name in names for request in self._longest.get(name, ())],
                    self._log.bind(model=str(identity)),
                )
        return self._served[identity]

    def _new_backend(self) -> Backend:
        if self._execution.cluster or len(self._execution.devices) > 1:
            from pdflow.generation.cluster.backend import Cluster

            return Cluster(self._models, self._execution, self._log)
        return Device(self._models, self._execution, self._log)

    async def _prepare(self, backend: Backend) -> dict[ModelIdentity, InputError]:
        """Check every model before the first is run.

        Returns those out of reach, which matters only if the cache lacks one of their answers.
        """
        await backend.start()
        unreachable = {}
        for name, model in self._players.items():
            if model.identity.source == "served":
                continue
            try:
                with under(f"player {name}"):
                    await backend.check(model.identity, self._longest.get(name, ()))
            except TooLongError:
                raise
            except InputError as error:
                unreachable[model.identity] = error
        return unreachable

    async def aclose(self) -> None:
        if self._ready:
            self._ready.cancel()
            await asyncio.gather(self._ready, return_exceptions=True)
        if self._backend:
            await self._backend.aclose()
        for served in self._served.values():
            await served.aclose()
