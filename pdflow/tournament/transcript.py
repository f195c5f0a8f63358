"""From a driver's rounds to the record of a game."""

from collections.abc import AsyncIterable, Hashable

import attrs

from pdflow.experiment.design import Game
from pdflow.game.drivers import Move, Round
from pdflow.game.matrix import Matrix
from pdflow.game.policy import Choice
from pdflow.game.state import View
from pdflow.tournament.answering import ModelChoice
from pdflow.tournament.pace import Pace
from pdflow.tournament.records import Decision, GameRecord
from pdflow_replay.entries import Entries

_QUICK_ROUNDS = 16
"""Machines play so many for each look at the clock. A bare action may come from slow code."""


@attrs.frozen
class Transcript:
    record: GameRecord
    entries: Entries = attrs.Factory(Entries)
    """In the order in which a replay first asks."""
    threads: dict[str, Hashable] = attrs.Factory(dict)
    """By an entry's key, the seat and step that first asked."""


def decision_of(move: Move, round: int, seat: int) -> Decision | None:
    return move.choice.decision(round, seat, move) if isinstance(move.choice, ModelChoice) else None


async def transcribe(
    game: Game, payoffs: Matrix, rounds: AsyncIterable[Round], pace: Pace
) -> Transcript:
    first: list[str] = []
    second: list[str] = []
    decided: list[Decision] = []
    entries = Entries()
    threads: dict[str, Hashable] = {}
    await pace.pause()
    async for round in rounds:
        one, other = round.moves
        first.append(one.intended)
        second.append(other.intended)
        if not type(one.choice) is type(other.choice) is Choice:  # which two strategies give
            calls = []
            for seat, move in (1, one), (2, other):
                if isinstance(move.choice, ModelChoice):
                    decided.append(move.choice.decision(round.state.rounds, seat, move))
                    calls += [(seat, call) for call in move.choice.calls]
            calls.sort(key=lambda made: made[1].phase)
            for seat, call in calls:
                thread = threads.setdefault(call.entry.request.key, (seat, call.step))
                entries.add(call.entry, thread)
        elif one.choice.chances and other.choice.chances and len(first) % _QUICK_ROUNDS:
            continue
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
    return Transcript(record, entries, threads)
