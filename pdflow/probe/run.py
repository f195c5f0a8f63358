"""Ask live models: probe them into a folder, or sample a probe's requests to send again."""

import asyncio
import heapq
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from pdflow.concurrency import Pace, together
from pdflow.errors import CacheError, InputError
from pdflow.experiment.loading import Setup
from pdflow.games.draws import Draws
from pdflow.models.execution import Execution
from pdflow.probe.plan import Seating
from pdflow.probe.stored import Probe, encode, open_probe
from pdflow.probe.walk import Policy, unfold
from pdflow.runner.driver import Lineup
from pdflow.runner.live import Warn, live, opened, quiet, run_logger
from pdflow.runner.output import confirming, library_versions, place
from pdflow.runner.progress import Progress, Show
from pdflow.runner.regenerate import Check, Sample
from pdflow.runner.scheduler import CONCURRENCY
from pdflow.runs.stored import PROBE
from pdflow.values import under
from pdflow_cache.read_through import ReadThrough
from pdflow_cache.request import Completion, ModelIdentity, Request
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
                log.info("probe_started", seatings=len(seatings), device=execution.device)
                async with live(setup.design, store, models, execution, log) as cache:
                    policies = await _unfold(setup, seatings, subject.models, cache, progress, show)
                digest = await _write(policies, writer)
                log.info("probe_finished", digest=digest, computed=cache.computed)
    return Probe(path, policies), cache.computed


async def _unfold(
    setup: Setup,
    seatings: list[Seating],
    models: Mapping[str, ModelIdentity],
    cache: ReadThrough,
    progress: Progress,
    show: Show,
) -> list[Policy]:
    """Unfold all the policies side by side, so that their requests share batches."""

    async def complete(request: Request) -> Completion:
        await pace.pause()
        return await cache.complete(request)

    def tick() -> None:
        progress.model_decisions += 1
        progress.hits, progress.computed = cache.hits, cache.computed
        show(progress)

    async def policy(seating: Seating) -> Policy:
        if seating.is_model:
            return await unfold(lineup, seating, CONCURRENCY, tick)
        await pace.pause()
        player = setup.design.player[seating.player]
        if not player.agent and player.may_draw(seating.condition.rules, seating.seat):
            return Policy(seating)
        return await unfold(lineup, seating)

    lineup, pace = Lineup(setup.design, models, complete, setup.code), Pace()
    return await together(*map(policy, seatings))


async def _write(policies: list[Policy], writer: RunWriter) -> str:
    """Write each policy with its requests, in the order in which a replay asks."""
    for policy in policies:
        writer.add_game(encode(policy))
        for branch in (branch for node in policy.nodes for branch in node.branches):
            for call in branch.calls:
                writer.add_entry(call.entry, call.entry.request.answers)
        await asyncio.sleep(0)  # for Ctrl-C
    return writer.finish()


def sample_decisions(probe: Probe, count: int) -> Sample:
    """Sample decisions to regenerate. The digest gives the sample, and a draw for each request."""
    draw = partial(Draws(0, (probe.digest, ""), 0).uniform, 0, 0)
    places = {p.seating.decision_id(h): (p, h) for p in probe.policies for h in p.beliefs}
    sample: Sample = {}
    for id in heapq.nsmallest(count, places, key=draw):
        policy, history = places[id]
        entries = (call.entry for _, branch in policy.branches(history) for call in branch.calls)
        sample[id] = [Check(e, policy.seating.role.decoding, draw(e.request.key)) for e in entries]
    return sample
