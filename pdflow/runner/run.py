"""Running an experiment into a run folder."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, suppress
from functools import partial
from pathlib import Path

import attrs

from pdflow.concurrency import Pace
from pdflow.errors import CacheError, GuessError, InputError
from pdflow.experiment.loading import Setup
from pdflow.models.execution import Execution
from pdflow.models.identity import Model
from pdflow.models.usage import Usage, tokens
from pdflow.players.strategy import ExternalPolicy
from pdflow.runner.driver import Lineup, Match, Round, Transcript, asking, sample
from pdflow.runner.fallbacks import Guesses, opening_rounds, trial_games
from pdflow.runner.live import live, logger, opened
from pdflow.runner.live_placing import Out, confirming, library_versions, place
from pdflow.runner.replay import replay
from pdflow.runner.scheduler import CONCURRENCY, Driver, play_all
from pdflow.runner.wording import FORMER_WORDING, NEW_WORDING, is_former_cached
from pdflow.runs import old_games as games
from pdflow.values import under
from pdflow_cache.errors import MissError
from pdflow_cache.store import Store
from pdflow_cache.threads import off_loop
from pdflow_replay.folder import MANIFEST, RunFolder
from pdflow_replay.writer import RunWriter, claim, holds

_OTHER_READING = (
    "If an earlier release filled this cache, a reply may now be read better, which leads to "
    "requests that were never sent. `pdflow replay` on that release's run lists such replies."
)


@attrs.define
class Progress:
    games: int = 0
    model_decisions: int = 0
    hits: int = 0
    computed: int = 0
    trial_rounds: int = 0


@attrs.frozen
class Outcome:
    path: Path
    computed: int = 0
    """How many distinct requests reached a model."""
    usage: dict[str, Usage] = attrs.Factory(dict)
    """By player, of what was sent in this call. A server's checks count too."""


async def run_experiment(
    setup: Setup,
    out: Out,
    execution: Execution,
    show: Callable[[Progress], None] = lambda progress: None,
    warn: Callable[[str], None] = lambda warning: None,
) -> Outcome:
    async with opened(setup, out, execution) as (store, models):
        run = partial(
            _run, models=models, out=out, store=store, execution=execution, show=show, warn=warn
        )
        if not setup.former:
            return await run(setup)
        former = attrs.evolve(setup, design=setup.former)
        if holds(*place(former, models, out)[:2]):
            done = await run(former)
        else:
            was_played = await off_loop(lambda: is_former_cached(setup, models, store), daemon=True)
            if was_played and not execution.cache_only:
                warn(NEW_WORDING)  # before anything is paid for again
            try:
                done = await run(setup)
            except MissError as miss:
                try:
                    done = await run(former)
                except (MissError, InputError):
                    raise miss from None
            else:
                if was_played and execution.cache_only:
                    warn(NEW_WORDING)
                return done
        warn(FORMER_WORDING)
        return done


async def _run(
    setup: Setup,
    *,
    models: dict[str, Model],
    out: Out,
    store: Store,
    execution: Execution,
    show: Callable[[Progress], None],
    warn: Callable[[str], None],
) -> Outcome:
    path, subject, models = place(setup, models, out)
    # Offline, a model's commit may be unknown, and the next attempt then another experiment.
    discard_on = (InputError, GuessError, *[CacheError] * execution.cache_only)
    with claim(path, subject, discard_on) as finished:
        if finished:
            with confirming(path):
                await replay(path, partial(ExternalPolicy, setup.design, setup.functions))
            return Outcome(path)
        if execution.cache_only or _begun_in_format_1(path):
            # Nothing is paid for, or the run was begun when none stopped. The report marks guesses.
            setup = attrs.evolve(setup, guessing=())
        with RunWriter(path, subject, library_versions()) as writer, under(setup.origin):
            return Outcome(path, *await _play(setup, models, store, execution, writer, show, warn))


def _begun_in_format_1(path: Path) -> bool:
    return (path / MANIFEST).exists() and RunFolder(path, unfinished=True).manifest.format == 1


async def _play(
    setup: Setup,
    models: dict[str, Model],
    store: Store,
    execution: Execution,
    writer: RunWriter,
    show: Callable[[Progress], None],
    warn: Callable[[str], None],
) -> tuple[int, dict[str, Usage]]:
    design, log, progress = setup.design, logger(writer.log, warn), Progress()
    usage: dict[str, Usage] = {}
    identities = {name: model.identity for name, model in models.items()}
    log.info("run_started", games=design.game_count, device=execution.device)
    try:
        async with live(design, store, models, execution, log, usage) as cache:

            async def counted(match: Match) -> AsyncIterator[Round]:
                async for round in sample(match):
                    progress.model_decisions += sum(policy.waits for policy in match.policies)
                    progress.hits, progress.computed = cache.hits, cache.computed
                    show(progress)
                    yield round

            async def tried(match: Match) -> AsyncIterator[Round]:
                async for round in opening_rounds(match):
                    progress.trial_rounds += 1
                    show(progress)
                    yield round

            def driver(match: Match) -> AsyncIterator[Round]:
                return (counted if any(p.waits for p in match.policies) else sample)(match)

            external = partial(ExternalPolicy, design, setup.functions)
            lineup = Lineup(design, asking(design, identities, cache.complete), external)
            await _try_out(lineup, setup.guessing, tried)
            guesses = Guesses(design, setup.guessing)
            async with aclosing(write_games(lineup, writer, driver)) as written:
                async for transcript in written:
                    guesses.add(transcript)
                    progress.games += 1
                    show(progress)
            guesses.check()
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
    """The same few rounds on any schedule, before the other games are paid for."""
    guesses, trial = Guesses(lineup.design, models), trial_games(lineup.design, models)
    async with aclosing(play_all(lineup, trial, Pace(), driver)) as played:
        async for transcript in played:
            guesses.add(transcript)
    guesses.check()


async def write_games(
    lineup: Lineup, writer: RunWriter, driver: Driver = sample, concurrency: int = CONCURRENCY
) -> AsyncGenerator[Transcript, None]:
    """Play the whole plan into a run. Yields each game once it is written."""
    design, pace = lineup.design, Pace()
    async with aclosing(play_all(lineup, design.plan(), pace, driver, concurrency)) as played:
        async for transcript in played:
            writer.add_game(games.encode(transcript.record, design))
            for key, entry in transcript.entries.items():
                writer.add_entry(entry, transcript.threads[key])
                if pace.due():
                    await pace.pause()
            if transcript.entries:
                writer.flush()
            yield transcript
