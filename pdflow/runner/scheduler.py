"""Play all games at once, as a bounded number of asyncio tasks."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable

import attrs

from pdflow.concurrency import Pace
from pdflow.errors import PdflowError
from pdflow.experiment.design import Design, GameId
from pdflow.runner.driver import Lineup, Match, Move, Transcript, transcribe
from pdflow.runner.machines import play_machines
from pdflow.runs.records import GameRecord

CONCURRENCY = 4096
"""The most games under way. It is high, since a model that is swapped in serves only those."""

Driver = Callable[[Match], AsyncIterator[list[Move]]]


async def play_all(
    lineup: Lineup, games: Iterable[GameId], pace: Pace, driver: Driver
) -> AsyncGenerator[Transcript, None]:
    """Play the games, and yield them in their order. Close it to stop those under way.

    A game holds its place until it is yielded, which bounds memory too. Games without a model
    have nothing to wait for, so they are played when their turn comes. If one fails, those that
    have ended are still yielded, before its error.
    """
    waiting: deque[asyncio.Task[Transcript] | GameId] = deque()
    under_way = 0
    failures: list[BaseException] = []
    changed = asyncio.Event()
    certain: GameRecord | None = None  # the last game that the rest of its pair's can only repeat

    async def played(game: GameId) -> Transcript:
        nonlocal certain
        if certain and (certain.condition, certain.players) == (game.condition, game.players):
            return Transcript(attrs.evolve(certain, game=game.game))
        if record := await play_machines(lineup.design, game, pace):
            transcript = Transcript(record)
        else:
            match = lineup.match(game)
            transcript = await transcribe(match, driver(match), pace)
        if _is_certain(lineup.design, game):
            certain = transcript.record
        return transcript

    def finished(task: asyncio.Task[Transcript]) -> None:
        if not task.cancelled() and (error := task.exception()):
            failures.append(error)
        changed.set()

    async def next_played() -> Transcript:
        nonlocal under_way
        head = waiting[0]
        while not (failures or isinstance(head, GameId) or head.done()):
            changed.clear()
            await changed.wait()
        if failures:
            raise failures[0]
        under_way -= not isinstance(waiting.popleft(), GameId)
        return await played(head) if isinstance(head, GameId) else head.result()

    async def stop() -> list[Transcript]:
        tasks = [each for each in waiting if not isinstance(each, GameId)]
        for task in tasks:
            task.cancel()
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        return [each for each in outcomes if isinstance(each, Transcript)]

    try:
        for game in games:
            if lineup.design.models.keys().isdisjoint(game.players):
                waiting.append(game)
            else:
                task = asyncio.create_task(played(game))
                task.add_done_callback(finished)
                waiting.append(task)
                under_way += 1
            await pace.pause()
            while waiting and under_way in (0, CONCURRENCY):
                yield await next_played()
        while waiting:
            yield await next_played()
    except PdflowError:
        for ended in await stop():
            yield ended
        raise
    finally:
        await stop()


def _is_certain(design: Design, game: GameId) -> bool:
    """Tell whether a game takes the same course on any draws."""
    condition = design.conditions[game.condition]
    return not (condition.rules.noise or condition.rules.end_probability) and all(
        design.player[name].draws(condition.roles.get(name)) is False for name in game.players
    )
