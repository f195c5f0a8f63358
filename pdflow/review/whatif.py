"""The course that a game would have taken after another move."""

from typing import Any

from pdflow.game.rules import Action
from pdflow.language.parser import Reading
from pdflow.review.replay import recorded_readings
from pdflow.review.stored import StoredRun
from pdflow.tournament.outsiders import SeatOutsider
from pdflow.tournament.play import Table, play
from pdflow.tournament.records import GameRecord
from pdflow_cache.request import Complete, Completion, Request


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

    async def from_the_run_first(request: Request) -> Completion:
        entry = run.entries.get(request.key)
        return entry.completion if entry else await complete(request)

    def read(reply: str, round: int, seat: int, attempt: int) -> Reading:
        # The run's own parser decides as long as the game is the recorded one.
        if round <= unchanged:
            return as_recorded(reply, round, seat, attempt)
        return run.design.prompt[game.prompt].read(reply)

    table = Table(
        run.design,
        run.manifest.models,
        from_the_run_first,
        outsiders,
        read=read,
        forced={(round, seat): action},
    )
    other = (await play(table, game)).record
    return {
        "id": game.decision_id(round, seat),
        "play": action,
        "players": list(game.players),
        "recorded": {"actions": list(game.actions), "points": list(game.points)},
        "whatif": {"actions": list(other.actions), "points": list(other.points)},
    }
