"""A served model: how many requests go out at once, and which failures are tried again."""

import asyncio
import random
import time
from collections.abc import Sequence

import attrs
from structlog.typing import FilteringBoundLogger

from pdflow.errors import PlayError
from pdflow.experiment.sources import Source
from pdflow.generation.served.endpoint import Endpoint
from pdflow.generation.served.replies import Failure
from pdflow.generation.served.truncation import TruncationCheck
from pdflow.generation.throttle import Throttle
from pdflow_cache.request import Completion, Request, Sampling

IN_FLIGHT = 16
TRIES = 7
FIRST_PAUSE = 0.5
"""In seconds. It doubles with each try."""
LONGEST_PAUSE = 300


class ServedModel:
    def __init__(
        self,
        source: Source,
        throttle: Throttle,
        in_flight: int | None,
        longest: Sequence[Request],
        log: FilteringBoundLogger,
    ) -> None:
        self._where = f"{source.model} at {source.base_url}"
        self._endpoint = Endpoint(source)
        self._throttle = throttle
        self._slots = asyncio.Semaphore(in_flight or IN_FLIGHT)
        self._log = log
        self._truncation = TruncationCheck(self._where, self._ask, longest, log)
        self._quiet_until = 0.0
        self._answered = 0
        self._samples: bool | None = None
        self._probing = asyncio.Lock()

    async def complete(self, request: Request) -> Completion:
        # A slot is kept through pauses, so a server in trouble gets fewer requests and not more.
        async with self._slots:
            await self._truncation.before(request)
            completion = await self._ask(request)
            await self._truncation.after(request, completion)
            if self._endpoint.is_transformers and request.sampling and request.sampling.temperature:
                await self._require_sampling(request)
        return completion

    async def _require_sampling(self, request: Request) -> None:
        """With continuous batching, that server can ignore all that a request says of sampling."""
        async with self._probing:
            if self._samples is None:
                wild = (Sampling(100, 1, 0, 8, seed, 1) for seed in (1, 2))
                one, other = [await self._ask(attrs.evolve(request, sampling=s)) for s in wild]
                self._samples = one.text != other.text
        if not self._samples:
            raise PlayError(
                f"{self._where} ignores the temperature. Start `transformers serve` without "
                "--continuous-batching, or set temperature = 0."
            )

    async def _ask(self, request: Request) -> Completion:
        tries = 0
        while True:
            await self._take_turn()
            answered = self._answered
            outcome = await self._endpoint.send(request)
            if isinstance(outcome, Completion):
                self._answered += 1
                return outcome
            tries += 1
            pause = self._pause(outcome, tries)
            self._log.warning("server_retry", cause=outcome.cause, seconds=round(pause, 2))
            await asyncio.sleep(pause)
            if outcome.busy and self._answered > answered:
                # A server that is answering others is only full, and this one's turn will come.
                tries = min(tries, TRIES // 2)

    async def _take_turn(self) -> None:
        while True:
            await self._throttle.wait()
            if (left := self._quiet_until - time.monotonic()) <= 0:
                return
            await asyncio.sleep(left)

    def _pause(self, failure: Failure, tries: int) -> float:
        """The seconds until the next try. Raises if there is to be none."""
        if not failure.temporary:
            ending = ""
        elif failure.retry_after > LONGEST_PAUSE:
            ending = f", and asks for a pause of {failure.retry_after:,.0f} seconds"
        elif tries >= TRIES:
            ending = f", at the last of {TRIES} tries"
        else:
            # Retry-After speaks of the server, so it holds back every request.
            self._quiet_until = max(self._quiet_until, time.monotonic() + failure.retry_after)
            backoff = FIRST_PAUSE * 2.0 ** (tries - 1) * random.uniform(0.75, 1.25)
            return max(backoff, failure.retry_after)
        raise PlayError(
            f"{self._where} {failure.cause}{ending}. {failure.remedy} Finished work is kept."
        )

    async def aclose(self) -> None:
        await self._endpoint.aclose()
