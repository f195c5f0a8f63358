"""From a driver's rounds to the record of a game."""

from collections.abc import AsyncIterable

import attrs

from pdflow.experiment.design import Game
from pdflow.game.drivers import Move, Round
from pdflow.game.matrix import Matrix
from pdflow.game.state import View
from pdflow.tournament.model_policy import ModelChoice
from pdflow.tournament.pace import Pace
from pdflow.tournament.records import Decision, GameRecord
from pdflow_cache.request import Entry


@attrs.frozen
class Transcript:
    record: GameRecord
    entries: list[tuple[int, Entry]]
    """In the order of their use, each with the seat that asked."""


def decision_of(move: Move, round: int, seat: int) -> Decision | None:
    return move.choice.decision(round, seat, move) if isinstance(move.choice, ModelChoice) else None


async def transcribe(
    game: Game, payoffs: Matrix, rounds: AsyncIterable[Round], pace: Pace
) -> Transcript:
    first: list[str] = []
    second: list[str] = []
    decided: list[Decision] = []
    entries: list[tuple[int, Entry]] = []
    await pace.pause()
    async for round in rounds:
        one, other = round.moves
        first.append(one.intended)
        second.append(other.intended)
        for seat, move in (1, one), (2, other):
            if isinstance(move.choice, ModelChoice):
                decided.append(move.choice.decision(round.state.rounds, seat, move))
                entries += [(seat, call.entry) for call in move.choice.calls]
        if pace.due():
            await pace.pause()
    played = View(round.state, 1)
    record = GameRecord(
        game.condition,
        game.players,
        game.game,
        intended=("".join(first), "".join(second)),
        actions=(played.own, played.opponent),
        points=round.state.points(payoffs),
        decisions=tuple(decided),
    )
    return Transcript(record, entries)
