"""Ask live models: probe them into a folder, or sample a probe's requests to send again."""

import asyncio
import heapq
from contextlib import suppress
from functools import partial
from pathlib import Path

from structlog.typing import FilteringBoundLogger

from pdflow.concurrency import Pace, together
from pdflow.errors import CacheError, InputError
from pdflow.experiment.loading import Setup
from pdflow.games.draws import Draws
from pdflow.models.execution import Execution
from pdflow.models.identity import Model
from pdflow.probe.plan import Seating
from pdflow.probe.stored import Probe, Unfolded, encode, open_probe
from pdflow.runner.live import Warn, live, opened, quiet, run_logger
from pdflow.runner.output import confirming, library_versions, place
from pdflow.runner.progress import Progress, Show
from pdflow.runner.regenerate import Check, Sample
from pdflow.runner.scheduler import CONCURRENCY
from pdflow.runs.stored import PROBE, StoredRun
from pdflow.values import under
from pdflow_cache.request import Completion, Request
from pdflow_cache.store import Store
from pdflow_cache.threads import off_loop
from pdflow_replay.writer import RunWriter, claim


async def run_probe(
    setup: Setup,
    seatings: list[Seating],
    out: Path | None,
    execution: Execution,
    show: Show = quiet,
    warn: Warn = quiet,
) -> tuple[Probe, int]:
    """Probe the models into a folder. Return the probe, and the number of requests computed."""
    async with opened(setup, out, execution) as (store, found):
        path, subject, models = place(setup, found, out, PROBE)
        refusals = (InputError, CacheError) if execution.cache_only else (InputError,)
        with claim(path, subject, refusals) as finished:
            if finished:
                with confirming(path, PROBE):
                    return await off_loop(lambda: open_probe(path), daemon=True), 0
            with RunWriter(path, subject, library_versions()) as writer, under(setup.origin):
                log = run_logger(writer, progress := Progress(), show, warn)
                unfolded, computed = await _walk(
                    setup, seatings, models, store, execution, log, progress, show
                )
                digest = await _write(unfolded, writer)
                log.info("probe_finished", digest=digest, computed=computed)
    return Probe(StoredRun(path), unfolded), computed


async def _walk(
    setup: Setup,
    seatings: list[Seating],
    models: dict[str, Model],
    store: Store,
    execution: Execution,
    log: FilteringBoundLogger,
    progress: Progress,
    show: Show,
) -> tuple[list[Unfolded], int]:
    design, pace = setup.design, Pace()
    log.info("probe_started", seatings=len(seatings), device=execution.device)
    try:
        async with live(design, store, models, execution, log) as cache:

            async def complete(request: Request) -> Completion:
                await pace.pause()
                return await cache.complete(request)

            def tick() -> None:
                progress.model_decisions += 1
                progress.hits, progress.computed = cache.hits, cache.computed
                show(progress)

            async def unfold(seating: Seating) -> Unfolded:
                if not seating.is_model:
                    await pace.pause()
                    return await _outside(setup, seating)
                walk = seating.model_walk(design, models[seating.player].identity, complete)
                return Unfolded(seating, await walk.nodes(CONCURRENCY, tick))

            return await together(*map(unfold, seatings)), cache.computed
    except BaseException as error:
        with suppress(OSError):
            log.error("probe_stopped", cause=type(error).__name__)
        raise


async def _outside(setup: Setup, seating: Seating) -> Unfolded:
    if setup.design.player[seating.player].may_draw(seating.condition.rules, seating.seat):
        return Unfolded(seating, [])
    walk = seating.outside_walk(setup.design, setup.code[seating.player])
    return Unfolded(seating, await walk.nodes())


async def _write(unfolded: list[Unfolded], writer: RunWriter) -> str:
    for each in unfolded:
        writer.add_game(encode(each.seating, each.nodes))
        for entry in each.entries():
            writer.add_entry(entry, entry.request.answers)
        await asyncio.sleep(0)  # for Ctrl-C
    return writer.finish()


def sample_decisions(probe: Probe, count: int) -> Sample:
    """Sample decisions to regenerate. The digest gives the sample, and a draw for each request."""
    draw = partial(Draws(0, (probe.run.digest, ""), 0).uniform, 0, 0)
    places = (
        (policy.seating.decision_id(history), policy.seating.role.decoding, belief)
        for policy in probe.policies
        for history, belief in policy.beliefs.items()
    )
    return {
        id: [
            Check(call.entry, decoding, draw(call.entry.request.key))
            for node, _ in belief
            for branch in node.branches
            for call in branch.calls
        ]
        for id, decoding, belief in heapq.nsmallest(count, places, key=lambda p: draw(p[0]))
    }
