"""Run an experiment into a run folder."""

from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from pathlib import Path

import attrs

from pdflow.concurrency import Pace
from pdflow.errors import CacheError, FallbackError, InputError
from pdflow.experiment.design import Design
from pdflow.experiment.loading import Setup
from pdflow.models.execution import Execution, Usage, tokens
from pdflow.models.identity import Model
from pdflow.runner.driver import Lineup, Match, Move, Transcript, play
from pdflow.runner.fallbacks import FallbackMonitor, opening_rounds, trial_games
from pdflow.runner.live import Warn, live, opened, quiet, run_logger
from pdflow.runner.output import Out, confirming, library_versions, place
from pdflow.runner.progress import Progress, Show
from pdflow.runner.replay import replay
from pdflow.runner.scheduler import Driver, play_all
from pdflow.runs.encoding import encode_game
from pdflow.values import under
from pdflow_cache.errors import MissError
from pdflow_cache.store import Store
from pdflow_replay.writer import RunWriter, claim

_OTHER_READING = (
    "If an earlier release filled this cache, a reply may now be read better, which leads to "
    "requests that were never sent. `pdflow replay` on that release's run lists such replies."
)


@attrs.frozen
class Outcome:
    path: Path
    computed: int = 0
    """The number of distinct requests that reached a model."""
    usage: dict[str, Usage] = attrs.Factory(dict)
    """The requests and tokens of this call, by player. A server's checks count too."""


async def run_experiment(
    setup: Setup, out: Out, execution: Execution, show: Show = quiet, warn: Warn = quiet
) -> Outcome:
    """Play an experiment into its folder, resume it there, or verify that it is there already."""
    setup = setup.with_agents()
    async with opened(setup, out, execution) as (store, found):
        path, subject, models = place(setup, found, out)
        # Offline, a model's commit may be unknown, and the next attempt then another experiment.
        offline = [CacheError] if execution.cache_only else []
        with claim(path, subject, (InputError, FallbackError, *offline)) as finished:
            if finished:
                with confirming(path):
                    await replay(path, setup.code)
                return Outcome(path)
            if execution.cache_only:
                # Nothing is paid for, so there is no cause to stop. The report marks fallbacks.
                setup = attrs.evolve(setup, flipping=())
            with RunWriter(path, subject, library_versions()) as writer, under(setup.origin):
                played = await _play(setup, models, store, execution, writer, show, warn)
    return Outcome(path, *played)


async def _play(
    setup: Setup,
    models: dict[str, Model],
    store: Store,
    execution: Execution,
    writer: RunWriter,
    show: Show,
    warn: Warn,
) -> tuple[int, dict[str, Usage]]:
    design, progress = setup.design, Progress()
    log = run_logger(writer, progress, show, warn)
    usage: dict[str, Usage] = {}
    identities = {name: model.identity for name, model in models.items()}
    log.info("run_started", games=design.game_count, device=execution.device)
    try:
        async with live(design, store, models, execution, log, usage) as cache:

            async def counted(match: Match) -> AsyncIterator[list[Move]]:
                async for round in play(match):
                    progress.model_decisions += sum(move.decision is not None for move in round)
                    progress.hits, progress.computed = cache.hits, cache.computed
                    show(progress)
                    yield round

            async def tried(match: Match) -> AsyncIterator[list[Move]]:
                async for round in opening_rounds(match):
                    progress.trial_rounds += 1
                    show(progress)
                    yield round

            def driver(match: Match) -> AsyncIterator[list[Move]]:
                return (counted if any(seat.model for seat in match.seats) else play)(match)

            lineup = Lineup(design, identities, cache.complete, setup.code)
            await _try_out(lineup, setup.flipping, tried)
            monitor = FallbackMonitor(design, setup.flipping)
            pace = Pace()
            async with aclosing(play_all(lineup, design.plan(), pace, driver)) as played:
                async for transcript in played:
                    await _write(transcript, design, writer, pace)
                    monitor.add(transcript)
                    progress.games += 1
                    show(progress)
            monitor.check()
        digest = writer.finish()
    except BaseException as error:
        with suppress(OSError):
            log.error(
                "run_stopped",
                cause=type(error).__name__,
                games=progress.games,
                tokens=tokens(usage),
            )
        if isinstance(error, MissError) and design.reads_replies:
            raise MissError(f"{error}\n{_OTHER_READING}") from None
        raise
    log.info(
        "run_finished",
        digest=digest,
        computed=cache.computed,
        cache_hits=cache.hits,
        tokens=tokens(usage),
    )
    return cache.computed, usage


async def _try_out(lineup: Lineup, models: tuple[str, ...], driver: Driver) -> None:
    """Check the fallbacks of a few fixed rounds, before the other games are paid for."""
    monitor, trial = FallbackMonitor(lineup.design, models), trial_games(lineup.design, models)
    async with aclosing(play_all(lineup, trial, Pace(), driver)) as played:
        async for transcript in played:
            monitor.add(transcript)
    monitor.check()


async def _write(transcript: Transcript, design: Design, writer: RunWriter, pace: Pace) -> None:
    """Add a game and its completions to a run."""
    writer.add_game(encode_game(transcript.record, design))
    for key, entry in transcript.entries.items():
        writer.add_entry(entry, transcript.threads[key])
        await pace.pause()
    if transcript.entries:
        writer.flush()
