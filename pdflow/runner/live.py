"""Connect games to live models: the cache, then the throttle, then the back end."""

import asyncio
import gc
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager, contextmanager
from typing import Any, TextIO

import attrs
import structlog
from structlog.typing import FilteringBoundLogger

from pdflow.errors import InputError
from pdflow.experiment.design import Design
from pdflow.experiment.loading import Setup
from pdflow.models.execution import Execution, Usage
from pdflow.models.identity import SERVED_SAMPLER, Model, identify
from pdflow.models.service import Service
from pdflow.models.source import SOURCE_KEYS
from pdflow.runner.output import Out
from pdflow.runner.progress import Progress, Show
from pdflow.runner.samplers import keep_earlier_samplers
from pdflow.runner.worst_case import longest_requests
from pdflow.values import under, user_path
from pdflow_cache.read_through import ReadThrough
from pdflow_cache.store import Store
from pdflow_cache.threads import off_loop
from pdflow_replay.writer import RunWriter

_YOUNG_OBJECTS = 50_000
_EARLIER_SAMPLER = (
    "goes on from an earlier release's answers, for which llama.cpp, Ollama or vLLM would have "
    "applied a top-k of its own. To ask such a server anew, start it and run into a new --out."
)
Warn = Callable[[str], None]


def quiet(_: object) -> None:
    """Show nothing."""


def logger(
    file: TextIO | None = None, warn: Warn = quiet, on_device: Callable[[str], None] = quiet
) -> FilteringBoundLogger:
    """Make a log of JSON lines, or a silent one. structlog's global settings are left to the user.

    An event's `notice` goes to `warn` alone: it may name a server, and a run folder is shared.
    """

    def tell(_: object, __: str, event: dict[str, Any]) -> dict[str, Any]:
        if "notice" in event:
            warn(event.pop("notice"))
        if event["event"] == "device_opened":
            on_device(event["device"])
        return event

    processors: list[Any] = [
        tell,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
        structlog.processors.JSONRenderer(json.dumps),
    ]
    log: FilteringBoundLogger = structlog.wrap_logger(
        structlog.WriteLogger(file) if file else structlog.ReturnLogger(),
        processors,
        structlog.make_filtering_bound_logger(0),
    )
    return log


def run_logger(
    writer: RunWriter, progress: Progress, show: Show, warn: Warn
) -> FilteringBoundLogger:
    """Make the log of a run or a probe, which also names each device in its manifest and bar."""

    def on_device(device: str) -> None:
        writer.add_device(device)
        if device not in progress.devices:
            progress.devices += (device,)
            show(progress)

    # A model logs on a thread of its own, and the bar and the writer belong to the loop.
    loop = asyncio.get_running_loop()

    def from_any_thread(device: str) -> None:
        loop.call_soon_threadsafe(on_device, device)

    return logger(writer.log, warn, from_any_thread)


def with_dtype(setup: Setup, dtype: str | None) -> Setup:
    """Replace every local model's `dtype`, if one is given."""
    if dtype is None:
        return setup
    with under("dtype"):
        dtype = SOURCE_KEYS["dtype"](dtype)
        local = {name: source for name, source in setup.sources.items() if not source.base_url}
        if not local:
            raise InputError("it is for local models, and this experiment has none. Remove it.")
    changed = {name: attrs.evolve(source, dtype=dtype) for name, source in local.items()}
    return attrs.evolve(setup, sources=setup.sources | changed)


@asynccontextmanager
async def opened(
    setup: Setup, out: Out, execution: Execution
) -> AsyncIterator[tuple[Store, dict[str, Model]]]:
    """Open the cache, and identify each player's model."""
    # On threads: importing torch, hashing weights or asking the Hub would hold up the event loop.
    await off_loop(lambda: _check_devices(execution))
    if out and execution.cache.resolve().is_relative_to(user_path(out).resolve()):
        raise InputError(
            f"The run folder {out} would hold the cache {execution.cache}, and must hold only "
            "the run. Change --out or --cache."
        )
    with Store(execution.cache) as store:
        models = await off_loop(lambda: _identify_all(setup, store, execution), daemon=True)
        yield store, await keep_earlier_samplers(setup, models, store, out, execution)


def _check_devices(execution: Execution) -> None:
    """Check each device that was named, even if the cache may make it needless."""
    named = set(execution.devices) - {"auto", "cpu"}
    if named and not execution.cluster and not execution.cache_only:
        from pdflow.models.local.hardware import pick_device

        for device in sorted(named):
            pick_device(device)


def _identify_all(setup: Setup, store: Store, execution: Execution) -> dict[str, Model]:
    models: dict[str, Model] = {}
    for name, source in setup.sources.items():
        with under(f"{setup.origin}: player {name}"):
            model = Model(identify(source, store, offline=execution.cache_only), source)
            for other, same in models.items():
                if same.identity == model.identity and same.source.base_url != source.base_url:
                    raise InputError(
                        f"it has the model and revision of {other} at another base_url, so the two "
                        "would share their answers. Give each a revision of its own, or give both "
                        "one base_url if they are one model."
                    )
            models[name] = model
    return models


@asynccontextmanager
async def live(
    design: Design,
    store: Store,
    models: Mapping[str, Model],
    execution: Execution,
    log: FilteringBoundLogger,
    usage: dict[str, Usage] | None = None,
) -> AsyncIterator[ReadThrough]:
    for name, model in models.items() if design.reads_replies and not execution.cache_only else ():
        if model.source.base_url and model.identity.sampler < SERVED_SAMPLER:
            log.warning("earlier_sampler", player=name, notice=f"{name} {_EARLIER_SAMPLER}")
    longest = await off_loop(
        lambda: {name: longest_requests(design, name, m.identity) for name, m in models.items()}
    )
    async with aclosing(Service(models, execution, log, longest, usage)) as service:
        compute = None if execution.cache_only else service.complete
        async with aclosing(ReadThrough(store, compute)) as cache, draining(service.drain):
            with _rare_collections():
                yield cache


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Collect garbage less often: games hold few cycles, and each search walks torch's objects."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < _YOUNG_OBJECTS:  # as within another run, which then puts it back
        yield
        return
    gc.set_threshold(_YOUNG_OBJECTS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@asynccontextmanager
async def draining(drain: Callable[..., Awaitable[None]]) -> AsyncIterator[None]:
    """Wait for the replies on their way if the block fails. Enter it while the cache is open."""
    try:
        yield
    except (Exception, asyncio.CancelledError) as error:
        await drain(hurry=isinstance(error, asyncio.CancelledError))
        raise
