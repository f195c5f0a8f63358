"""All games at once, as a bounded number of asyncio tasks."""

import asyncio
from collections import deque
from collections.abc import Callable

from pdflow.experiment.design import Game
from pdflow.tournament.play import Played, Table, play

CONCURRENCY = 4096
"""High, since a model that is swapped in serves only the games that are under way."""


async def play_all(
    table: Table, record: Callable[[Played], None], concurrency: int = CONCURRENCY
) -> None:
    """Play the whole plan, and hand each game to `record` in canonical order.

    A game holds its place until it is recorded, which bounds memory too. Games without a model
    have nothing to wait for, so they are played when their turn comes.
    """
    waiting: deque[asyncio.Task[Played] | Game] = deque()
    under_way = 0
    failures: list[BaseException] = []
    changed = asyncio.Event()

    def finished(task: asyncio.Task[Played]) -> None:
        if not task.cancelled() and (error := task.exception()):
            failures.append(error)
        changed.set()

    async def record_next() -> None:
        nonlocal under_way
        head = waiting[0]
        if isinstance(head, Game):
            await asyncio.sleep(0)
        while not (failures or isinstance(head, Game) or head.done()):
            changed.clear()
            await changed.wait()
        if failures:
            raise failures[0]
        record(await play(table, head) if isinstance(head, Game) else head.result())
        under_way -= not isinstance(waiting.popleft(), Game)

    try:
        for game in table.design.plan():
            if any(name in table.models for name in game.players):
                task = asyncio.create_task(play(table, game))
                task.add_done_callback(finished)
                waiting.append(task)
                under_way += 1
            else:
                waiting.append(game)
            while waiting and under_way in (0, concurrency):
                await record_next()
        while waiting:
            await record_next()
    finally:
        tasks = [each for each in waiting if not isinstance(each, Game)]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
