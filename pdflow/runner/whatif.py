"""The course that a game would have taken after another move."""

from functools import partial
from typing import Any

from pdflow.concurrency import Pace
from pdflow.errors import DivergenceError
from pdflow.games.matrix import Code
from pdflow.runner.driver import Lineup, Seat, asking, deviate, sample, transcribe
from pdflow.runner.replay import recorded_readings
from pdflow.runner.scheduler import Driver
from pdflow.runs.records import GameRecord
from pdflow.runs.stored import StoredRun
from pdflow_cache.canonical import differences, to_json
from pdflow_cache.request import Complete, Completion, Request
from pdflow_replay.folder import GAMES


async def whatif(
    run: StoredRun,
    place: tuple[GameRecord, int, int],
    action: Code,
    complete: Complete,
    external: Seat,
) -> dict[str, Any]:
    """Force one action and play on with the same draws. `complete` gets what the run lacks."""
    game, round, seat = place

    async def from_the_run_first(request: Request) -> Completion:
        return await (run.complete if request.key in run.entries else complete)(request)

    async def course(driver: Driver, answer: Complete) -> GameRecord:
        # A reply that the recorded game had in the same place keeps the reading that it had.
        models = asking(run.design, run.manifest.models, answer, recorded_readings(game, []))
        match = Lineup(run.design, models, external).match(game)
        return (await transcribe(game, match.rules.payoffs, driver(match), Pace())).record

    # Unless the game repeats itself when left alone, a difference says nothing of the forced move.
    for found in differences(to_json(game), to_json(await course(sample, run.complete))):
        raise DivergenceError(GAMES, game.id, found.field, found.left, found.right)

    forced = partial(deviate, round=round, seat=seat, action=action)
    other = await course(forced, from_the_run_first)
    return {
        "id": game.decision_id(round, seat),
        "play": action,
        "players": list(game.players),
        "recorded": {"actions": list(game.actions), "points": list(game.points)},
        "whatif": {"actions": list(other.actions), "points": list(other.points)},
    }
