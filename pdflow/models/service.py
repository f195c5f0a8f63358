"""The live side of the seam, behind the cache: throttle, then the back end of a request's model."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Protocol

from structlog.typing import FilteringBoundLogger

from pdflow.errors import InputError, PlayError, TooLongError
from pdflow.models.execution import Execution, Usage
from pdflow.models.identity import NOT_FINITE, Model, require_versions
from pdflow.models.worker import Device, Throttle
from pdflow.values import under
from pdflow_cache.request import Completion, ModelIdentity, Request
from pdflow_cache.threads import off_loop

if TYPE_CHECKING:
    from pdflow.models.served.model import ServedModel

GRACE = 5
"""The seconds for which a cancelled run waits for replies that are on their way."""


class Backend(Protocol):
    """A runner of the models that are not served: one device, or a cluster.

    A new one is a class with these methods, which `Service._new_backend` picks. It is started at
    the first miss, if there is one.
    """

    async def start(self) -> None: ...

    async def check(self, model: ModelIdentity, longest: Sequence[Request]) -> None:
        """Raise an `InputError` if the model cannot run here, or these do not fit its context."""

    async def complete(self, request: Request) -> Completion: ...

    async def aclose(self) -> None: ...


class Service:
    """The live models, which answer the requests that the cache lacks, each by its back end."""

    def __init__(
        self,
        models: Mapping[str, Model],
        execution: Execution,
        log: FilteringBoundLogger,
        longest: Mapping[str, Sequence[Request]] = {},
        usage: dict[str, Usage] | None = None,
    ) -> None:
        """Take `models`, their `longest` requests and the `usage` to fill, each by player.

        Players that share a model share its lowest rate, and are counted under the first.
        """
        self._players = models
        self._longest = longest
        self._models = {model.identity: model for model in models.values()}
        self._names = {
            identity: [name for name, model in models.items() if model.identity == identity]
            for identity in self._models
        }
        self._throttles = {identity: self._throttle(identity) for identity in self._models}
        self._usage = {} if usage is None else usage
        self._execution = execution
        self._log = log
        # Each is made at its first miss, so a warm cache needs no key, server or extra.
        # That is done off the loop, since their imports take seconds.
        self._served: dict[ModelIdentity, asyncio.Task[ServedModel]] = {}
        self._backend: Backend | None = None
        self._asked: set[ModelIdentity] = set()
        self._ready: asyncio.Task[dict[ModelIdentity, InputError]] | None = None

    def _throttle(self, identity: ModelIdentity) -> Throttle:
        rates = (self._players[name].source.rate_limit for name in self._names[identity])
        return Throttle(min(filter(None, rates), default=None))

    def _spend(self, model: ModelIdentity, completion: Completion) -> None:
        self._usage.setdefault(self._names[model][0], Usage()).add(completion)

    async def complete(self, request: Request) -> Completion:
        model = request.model
        if model.source == "served":
            if model not in self._served:
                self._served[model] = asyncio.create_task(off_loop(lambda: self._new_served(model)))
            return await (await asyncio.shield(self._served[model])).complete(request)
        require_versions(request)
        self._asked.add(model)
        self._ready = self._ready or asyncio.create_task(self._prepare())
        if error := (await asyncio.shield(self._ready)).get(request.model):
            raise error
        await self._throttles[request.model].wait()
        assert self._backend
        completion = await self._backend.complete(request)
        self._spend(model, completion)
        if not completion.fits(request):
            raise PlayError(f"{model} gave a score that is not finite. {NOT_FINITE}")
        return completion

    def _new_served(self, identity: ModelIdentity) -> "ServedModel":
        from pdflow.models.served.model import ServedModel

        names = self._names[identity]
        with under(f"player {names[0]}"):
            return ServedModel(
                self._players[names[0]].source,
                self._throttles[identity],
                self._execution.batch_size,
                [request for name in names for request in self._longest.get(name, ())],
                self._log.bind(model=str(identity)),
                partial(self._spend, identity),
            )

    def _new_backend(self) -> Backend:
        if self._execution.cluster or len(self._execution.devices) > 1:
            from pdflow.models.cluster.backend import Cluster

            return Cluster(self._models, self._execution, self._log)
        return Device(self._models, self._execution, self._log)

    async def _prepare(self) -> dict[ModelIdentity, InputError]:
        """Check every model before the first is run.

        Returns those out of reach, which matters only if the cache lacks one of their answers.
        """
        backend = self._backend = await off_loop(self._new_backend)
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
        # Raised for every request, or another model's download would begin meanwhile.
        for identity, failure in unreachable.items():
            if identity in self._asked:
                raise failure
        return unreachable

    def _started(self) -> list["ServedModel"]:
        ended = (start for start in self._served.values() if start.done())
        return [start.result() for start in ended if not (start.cancelled() or start.exception())]

    async def drain(self, *, hurry: bool) -> None:
        """Send nothing new to a server, and wait for the callers whose replies are paid for."""
        for start in self._served.values():
            start.cancel()
        if not (paid := {task for served in self._started() for task in served.stop()}):
            return
        notice = (
            f"Waiting for the replies on their way ({len(paid)}), so that none is paid for twice. "
            f"Ctrl-C {'again ' if hurry else ''}gives them up."
        )
        self._log.info("draining", replies=len(paid), notice=notice)
        try:
            await asyncio.wait(paid, timeout=GRACE if hurry else None)
        except asyncio.CancelledError:
            if not hurry:
                await asyncio.wait(paid, timeout=GRACE)
            raise

    async def aclose(self) -> None:
        starts = [*self._served.values(), *filter(None, [self._ready])]
        for start in starts:
            start.cancel()
        await asyncio.gather(*starts, return_exceptions=True)
        if self._backend:
            await self._backend.aclose()
        for served in self._started():
            await served.aclose()
