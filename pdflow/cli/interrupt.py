"""A first Ctrl-C that lets a run keep the replies it has paid for."""

import asyncio
import signal
import threading
from collections.abc import Awaitable, Coroutine
from typing import Any, TypeVar

from pdflow.experiment.loading import Setup
from pdflow.models.service import GRACE

T = TypeVar("T")


def run_to_end(work: Coroutine[Any, Any, T], setup: Setup | None) -> T:
    """Run a coroutine. After Ctrl-C, wait only for served replies, which have been paid for."""
    is_paid = setup and any(source.base_url for source in setup.sources.values())
    return asyncio.run(_winding_down(work) if is_paid else work)


async def _winding_down(work: Awaitable[T]) -> T:
    """Let a signal cancel `work` before it reaches its own handler. A second does not wait."""
    if threading.current_thread() is not threading.main_thread():
        return await work
    loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work)
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    caught = []

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def first(number: int, _: object) -> None:
        restore()
        caught.append(number)
        loop.call_soon_threadsafe(task.cancel)
        # A local model may be in the middle of a long pass, which is not worth the wait.
        loop.call_soon_threadsafe(loop.call_later, GRACE + 1, signal.raise_signal, number)

    for number in before:
        signal.signal(number, first)
    try:
        return await task
    finally:
        restore()
        for each in caught:
            signal.raise_signal(each)
