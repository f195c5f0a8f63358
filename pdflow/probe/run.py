"""Probing an experiment's models into a folder."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import attrs
from structlog.typing import FilteringBoundLogger

from pdflow.concurrency import Pace, together
from pdflow.errors import CacheError, InputError
from pdflow.experiment.advice import check_new
from pdflow.experiment.design import Design
from pdflow.experiment.factors import Level
from pdflow.experiment.loading import Setup
from pdflow.models.execution import Execution
from pdflow.models.identity import Model
from pdflow.probe import records as probes
from pdflow.probe.plan import Seating, plan
from pdflow.probe.stored import Probe, Unfolded, open_probe
from pdflow.runner.live import live, logger, opened
from pdflow.runner.output import confirming, library_versions, place
from pdflow.runner.progress import Progress
from pdflow.runner.scheduler import CONCURRENCY
from pdflow.runs.stored import PROBE, StoredRun
from pdflow.values import under
from pdflow_cache.request import Completion, Request
from pdflow_cache.store import Store
from pdflow_cache.threads import off_loop
from pdflow_replay.writer import RunWriter, claim


def planned(setup: Setup, rounds: int | None) -> tuple[Setup, list[Seating]]:
    """The experiment at `rounds`. Its seed and its number of games mean nothing to a probe."""
    design = _scoring(setup.design)
    with under(setup.origin):
        if rounds and any("rounds" in factor.keys for factor in design.factors):
            raise InputError("vary: it sets rounds, and so does --rounds. Leave one of them out.")
        design = attrs.evolve(
            design,
            rules=attrs.evolve(design.rules, seed=0, rounds=rounds or design.rules.rounds),
            schedule=attrs.evolve(design.schedule, games=1),
        )
        seatings = plan(design)
        return attrs.evolve(setup, design=check_new(design)), seatings


def _scoring(design: Design) -> Design:
    """The design with `choice` wherever it has `auto`, since a probe always scores."""

    scoring = {
        name: attrs.evolve(model, decoding=attrs.evolve(model.decoding, mode="choice"))
        for name, model in design.models.items()
        if model.decoding.mode == "auto"
    }

    def level(each: Level) -> Level:
        is_auto = each.keys.get("mode") == "auto"
        return attrs.evolve(each, keys={**each.keys, "mode": "choice"}) if is_auto else each

    factors = (attrs.evolve(f, levels=tuple(map(level, f.levels))) for f in design.factors)
    return attrs.evolve(
        design, players=tuple((design.player | scoring).values()), factors=tuple(factors)
    )


async def run_probe(
    setup: Setup,
    seatings: list[Seating],
    out: Path | None,
    execution: Execution,
    show: Callable[[Progress], None] = lambda progress: None,
    warn: Callable[[str], None] = lambda warning: None,
) -> tuple[Probe, int]:
    """Returns the probe, and how many distinct requests reached a model."""
    async with opened(setup, out, execution) as (store, found):
        path, subject, models = place(setup, found, out, PROBE)
        with claim(path, subject, (InputError, *[CacheError] * execution.cache_only)) as finished:
            if finished:
                with confirming(path, PROBE):
                    return await off_loop(lambda: open_probe(path), daemon=True), 0
            with RunWriter(path, subject, library_versions()) as writer, under(setup.origin):
                log = logger(writer.log, warn)
                unfolded, computed = await _walk(
                    setup, seatings, models, store, execution, log, show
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
    show: Callable[[Progress], None],
) -> tuple[list[Unfolded], int]:
    design, progress, pace = setup.design, Progress(), Pace()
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
        writer.add_game(probes.encode(each.seating, each.nodes))
        for entry in each.entries():
            writer.add_entry(entry, entry.request.answers)
        await asyncio.sleep(0)  # for Ctrl-C
    return writer.finish()
