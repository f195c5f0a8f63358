"""Running where an event loop is running already, as in a notebook's kernel."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from rich.console import Console

from pdflow.experiment.design import Design
from pdflow.runner.progress import Forecast
from pdflow.runner.run import Progress

T = TypeVar("T")

_BEAT = 0.25
"""The seconds between two drawings of the bar, and between two looks for an interrupt."""


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, on a thread of its own if this one has a loop already.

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
    while not wait([ended], _BEAT).done:
        pass


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


@contextmanager
def progress_bar(design: Design) -> Iterator[Callable[[Progress], None]]:
    """Outside a notebook it shows nothing. rich's own bar would need ipywidgets."""
    if not Console().is_jupyter:
        yield lambda progress: None
        return
    from IPython.display import DisplayHandle

    bar, forecast = DisplayHandle(), Forecast(design, time.monotonic())
    bar.display(_drawn(0, "starting"), raw=True)
    latest, due = None, None

    def draw(ending: str = "") -> None:
        nonlocal due
        if due:
            due.cancel()
        share, words = forecast.in_words(latest or Progress(), time.monotonic())
        bar.update(_drawn(share, words + ending), raw=True)
        due = None

    def show(progress: Progress) -> None:
        # A batch's answers come all at once, so the bar waits for the last of them.
        nonlocal latest, due
        latest, due = progress, due or asyncio.get_running_loop().call_later(_BEAT, draw)

    try:
        yield show
    except BaseException:
        draw(", stopped")
        raise
    if due:
        due.cancel()
    words = f"{latest.games} games, {latest.hits} cache hits" if latest else "finished before"
    bar.update(_drawn(1, words), raw=True)


def _drawn(share: float, words: str) -> dict[str, str]:
    text = f"{share:.0%} {words}"
    return {"text/plain": text, "text/html": f'<progress value="{share:.3f}"></progress> {text}'}
