"""The options that several commands share, and their handling of Ctrl-C."""

import asyncio
import signal
import threading
from collections.abc import Awaitable, Coroutine
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from pdflow.experiment.loading import Setup
from pdflow.models.service import GRACE
from pdflow.values import user_path


def expanded(path: Path | None) -> Path | None:
    return path and user_path(path)


RunPath = Annotated[
    Path, typer.Argument(metavar="RUN", help="A run folder.", callback=expanded, show_default=False)
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Partial = Annotated[
    bool, typer.Option("--partial", help="Open the finished games of an unfinished run.")
]
CacheFolder = Annotated[
    Path | None,
    typer.Option(
        "--cache",
        metavar="DIR",
        callback=expanded,
        help="The cache. Default: PDFLOW_CACHE, or your user cache folder.",
    ),
]
Device = Annotated[
    str, typer.Option(metavar="D", help="auto, cpu, mps, cuda, cuda:1, or several: cuda:0,cuda:1.")
]
CacheOnly = Annotated[
    bool, typer.Option("--cache-only", help="Fail where a model would be needed.")
]
Models = Annotated[
    list[str] | None,
    typer.Option(metavar="ID", help="Play this in place of the experiment's models. Repeatable."),
]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run the models on this Dask scheduler.")
]
BatchSize = Annotated[
    int | None, typer.Option(metavar="N", help="Requests per batch. Default: by device.")
]
PoolSize = Annotated[
    int | None,
    typer.Option(
        metavar="MB",
        help="Memory for each model's shared prefixes; 0 shares none. Default: by free memory.",
    ),
]
ExperimentFile = Annotated[
    str | None,
    typer.Option(
        "--experiment",
        metavar="FILE",
        help="Your own experiment file, to say where the run's folder models and servers are.",
    ),
]


T = TypeVar("T")


def run_to_end(work: Coroutine[Any, Any, T], setup: Setup | None) -> T:
    """Run a coroutine. After Ctrl-C, wait only for served replies, which have been paid for."""
    is_paid = setup and any(source.base_url for source in setup.sources.values())
    return asyncio.run(_winding_down(work) if is_paid else work)


async def _winding_down(work: Awaitable[T]) -> T:
    """Let a signal cancel `work` before it reaches its own handler. A second one does not wait."""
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
