"""The course that a game would have taken after another move."""

from typing import Any

import attrs

from pdflow.errors import DivergenceError
from pdflow.game.rules import Action
from pdflow.language.parser import Reading
from pdflow.review.replay import recorded_readings
from pdflow.review.stored import StoredRun
from pdflow.tournament.outsiders import SeatOutsider
from pdflow.tournament.play import Table, play
from pdflow.tournament.records import GameRecord
from pdflow_cache.canonical import differences, to_json
from pdflow_cache.request import Complete, Completion, Request
from pdflow_replay.folder import COMPLETIONS, GAMES


async def whatif(
    run: StoredRun,
    place: tuple[GameRecord, int, int],
    action: Action,
    complete: Complete,
    outsiders: SeatOutsider,
) -> dict[str, Any]:
    """Force one action and play on with the same draws. `complete` gets what the run lacks."""
    game, round, seat = place
    as_recorded = recorded_readings(run.design, game, [])
    unchanged = game.rounds if game.actions[seat - 1][round - 1] == action else round

    async def from_the_run(request: Request) -> Completion:
        if request.key not in run.entries:
            raise DivergenceError(COMPLETIONS, None, "key", "(absent)", request.key)
        return run.entries[request.key].completion

    async def from_the_run_first(request: Request) -> Completion:
        return await (from_the_run if request.key in run.entries else complete)(request)

    def read(reply: str, round: int, seat: int, attempt: int) -> Reading:
        # The run's own parser decides as long as the game is the recorded one.
        if round <= unchanged:
            return as_recorded(reply, round, seat, attempt)
        return run.design.prompt[game.prompt].read(reply)

    # Unless the game repeats itself when left alone, a difference says nothing of the forced move.
    table = Table(run.design, run.manifest.models, from_the_run, outsiders, read=as_recorded)
    for found in differences(to_json(game), to_json((await play(table, game)).record)):
        raise DivergenceError(GAMES, game.id, found.field, found.left, found.right)

    forced = {(round, seat): action}
    table = attrs.evolve(table, complete=from_the_run_first, read=read, forced=forced)
    other = (await play(table, game)).record
    return {
        "id": game.decision_id(round, seat),
        "play": action,
        "players": list(game.players),
        "recorded": {"actions": list(game.actions), "points": list(game.points)},
        "whatif": {"actions": list(other.actions), "points": list(other.points)},
    }
