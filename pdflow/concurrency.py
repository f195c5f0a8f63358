"""Run coroutines: side by side, in turns, with no event loop, or inside a notebook's."""

import asyncio
from collections import deque
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from time import monotonic
from typing import Any, TypeVar

T = TypeVar("T")
SLICE = 0.02
"""The seconds of work in one turn of the event loop, however many games share them."""
_WOKEN_AT_ONCE = 64
_POLL_SECONDS = 0.25


async def together(*work: Coroutine[Any, Any, T]) -> list[T]:
    """Await coroutines as tasks, so that their requests can share a batch."""
    if len(work) == 1:
        return [await work[0]]
    tasks = list(map(asyncio.create_task, work))
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never really waits, with no event loop."""
    try:
        work.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise RuntimeError("a coroutine waited outside an event loop")


class Pace:
    """A time slice that shares the event loop among games that never wait, as in a warm run."""

    def __init__(self) -> None:
        self._until = 0.0
        self._paused: deque[asyncio.Future[None]] = deque()

    def _due(self) -> bool:
        """Tell whether this turn of the loop has used up its time."""
        if not self._until:
            self._until = monotonic() + SLICE
            asyncio.get_running_loop().call_soon(self._next_turn)
        return monotonic() > self._until

    async def pause(self) -> None:
        """Wait for a later turn of the loop, unless this one has time left."""
        while self._due():
            self._paused.append(woken := asyncio.get_running_loop().create_future())
            await woken

    def _next_turn(self) -> None:
        self._until = 0.0
        for _ in range(min(_WOKEN_AT_ONCE, len(self._paused))):
            if not (woken := self._paused.popleft()).done():
                woken.set_result(None)
        if self._paused:
            self._due()  # or nobody would wake the rest


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end, on a thread of its own if this one has an event loop already.

    An interrupt cancels `work` and waits for it, so that its folder is free when the cell ends.
    A second one waits no longer.
    """
    if not _loop_is_running():
        return asyncio.run(work)
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)  # here, so that a kernel knows which cell its output is for

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(asyncio.wait([task]))

    def cancel() -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(task.cancel)

    thread = ThreadPoolExecutor(1, "pdflow")
    ended = thread.submit(run)
    try:
        thread.shutdown(wait=False)
        _wait_for(ended)
    except BaseException:
        try:
            cancel()
            _wait_for(ended)
        finally:
            cancel()
        raise
    return task.result()


def _wait_for(ended: Future[None]) -> None:
    # On Windows, no interrupt reaches a wait without a limit.
    while not wait([ended], _POLL_SECONDS).done:
        pass


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
