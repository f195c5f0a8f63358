"""Get one request through to a server: when to send, when to try again, when to give up."""

import asyncio
import heapq
import itertools
import math
import random
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any, TypeVar

from structlog.typing import FilteringBoundLogger

from pdflow.errors import PdflowError, PlayError
from pdflow.models.served.responses import Failure
from pdflow.models.worker import Throttle


class Slots:
    """A semaphore that serves the oldest game first.

    Served in turn, all games would end together, and a run that stops would have finished none.
    """

    def __init__(self, count: int) -> None:
        self._free = count
        self._ages: dict[str, int] = {}
        self._tickets = itertools.count()
        self._waiting: list[tuple[int, int, asyncio.Future[None]]] = []

    @asynccontextmanager
    async def hold(self, game: str) -> AsyncIterator[None]:
        turn = asyncio.get_running_loop().create_future()
        age = self._ages.setdefault(game, len(self._ages))
        heapq.heappush(self._waiting, (age, next(self._tickets), turn))
        self._hand_out()
        try:
            await turn
            yield
        finally:
            if not turn.cancelled():
                self._free += 1
                self._hand_out()

    def _hand_out(self) -> None:
        while self._free and self._waiting:
            if not (turn := heapq.heappop(self._waiting)[2]).cancelled():
                self._free -= 1
                turn.set_result(None)


T = TypeVar("T")

TRIES = {"passing": 7, "crowded": 7, "slow": 3}
"""The most tries, by kind of failure. A reply that comes too late may still be billed."""
FIRST_PAUSE = 0.5
"""The seconds before the second try. They double with each further one."""
LONGEST_PAUSE = 30
_BETWEEN_NOTICES = 60


class Delivery:
    def __init__(
        self, where: str, throttle: Throttle, patience: float, log: FilteringBoundLogger
    ) -> None:
        self._where = where
        self._throttle = throttle
        self._patience = patience
        self._log = log
        self._quiet_until = self._answered_at = self._noticed_at = -math.inf
        self._stopped: PdflowError | None = None
        self._lane: AbstractAsyncContextManager[None] = nullcontext()
        self.paid: set[asyncio.Task[Any]] = set()
        """The tasks whose reply is on its way, or not yet stored."""

    def stop(self, cause: PdflowError) -> None:
        """Let only the tasks that are paid for go on."""
        self._stopped = self._stopped or cause

    def _go_on(self) -> None:
        if self._stopped:
            raise type(self._stopped)(*self._stopped.args)

    async def send(self, post: Callable[[], Awaitable[T | Failure]], *, kept: bool) -> T | Failure:
        """Post until there is an answer or a refusal. `kept`: whether the answer will be stored."""
        task, tries, busy_since = asyncio.current_task(), Counter[str](), math.inf
        assert task
        follows_a_reply = task in self.paid
        while True:
            async with self._lane:
                await self._take_turn()
                if not follows_a_reply:
                    self._go_on()
                    if kept:
                        self.paid.add(task)
                        task.add_done_callback(self.paid.discard)
                outcome = await post()
            if not isinstance(outcome, Failure):
                self._answered_at = time.monotonic()
                return outcome
            if not follows_a_reply:
                self.paid.discard(task)
            self._go_on()
            if outcome.kind == "refused":
                return outcome
            if outcome.kind == "crowded" and not isinstance(self._lane, asyncio.Lock):
                self._lane = asyncio.Lock()
                notice = "shares its context among requests, so they now go one at a time."
                self._log.warning("server_crowded", notice=f"{self._where} {notice}")
            if outcome.kind != "mended":
                tries[outcome.kind] += 1
                busy_since = min(busy_since, time.monotonic())
                await asyncio.sleep(self._pause(outcome, tries[outcome.kind], busy_since))

    async def _take_turn(self) -> None:
        while True:
            await self._throttle.wait()
            if (left := self._quiet_until - time.monotonic()) <= 0:
                return
            await asyncio.sleep(left)

    def _pause(self, failure: Failure, tries: int, busy_since: float) -> float:
        """Give the seconds until the next try. Raises if there is to be none."""
        now, is_busy = time.monotonic(), failure.kind == "busy"
        # A server that is answering others is only full, and this one's turn will come.
        left = self._patience - (now - max(busy_since, self._answered_at))
        if failure.kind == "lasting":
            raise self.error(failure)
        if failure.retry_after > max(0, left):
            asks = f"a pause of {failure.retry_after:,.0f} seconds, which is beyond patience"
            raise self.error(failure, f", and asks for {asks}")
        if is_busy and left <= 0:
            raise self.error(failure, f", and stayed busy for {self._patience:g} seconds")
        if not is_busy and tries >= TRIES[failure.kind]:
            raise self.error(failure, f", at the last of {tries} tries")
        # Retry-After speaks of the server, so it holds back every request.
        self._quiet_until = max(self._quiet_until, now + failure.retry_after)
        backoff = min(FIRST_PAUSE * 2.0 ** min(tries - 1, 20), LONGEST_PAUSE)
        pause = max(backoff * random.uniform(0.75, 1.25), failure.retry_after)
        pause = min(pause, left) if is_busy else pause
        self._log.warning("server_retry", cause=failure.cause, seconds=round(pause, 2))
        if (is_busy or failure.kind == "slow") and now > self._noticed_at + _BETWEEN_NOTICES:
            self._noticed_at = now
            waiting = f"Busy or rate-limited: waiting for up to {left:,.0f} seconds (patience)."
            then = waiting if is_busy else "Asking again. A slow model needs a longer timeout."
            self._log.warning("server_busy", notice=f"{self._where} {failure.cause}. {then}")
        return pause

    def error(self, failure: Failure, ending: str = "") -> PlayError:
        return PlayError(
            f"{self._where} {failure.cause}{ending}. {failure.remedy} Finished work is kept."
        )
