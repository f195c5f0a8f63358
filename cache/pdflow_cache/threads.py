"""Blocking work, kept off the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


async def off_loop(work: Callable[[], T], *, daemon: bool = False) -> T:
    """Run `work` on a thread. Unlike with `asyncio.to_thread`, a cancelled loop does not wait.

    With `daemon`, nor does Python's exit. That suits reading files, but can crash an import.
    """
    outcome: Future[T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=run, name="pdflow", daemon=daemon).start()
    return await asyncio.wrap_future(outcome)
