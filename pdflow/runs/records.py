"""The record of one game, whether it was played here or imported from a log."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import attrs

from pdflow.experiment.design import GameId
from pdflow.games.game import Action, Game, Line, Round
from pdflow.players.agent import Decision
from pdflow_cache.canonical import added

UNNAMED = "-"
"""The name of an opponent that a log does not name. No player can be called so."""


@attrs.frozen
class Origin:
    """A log's facts about a game, beside its moves."""

    seats: tuple[int, ...]
    """The seats whose own rows the log has. The other's moves are only what they played against."""
    subject: str | None
    """The person or agent who played it."""
    name: str | None
    """The log's own name for the game."""
    points: tuple[tuple[float, ...], ...]
    """The points of each of `seats` in each round, where the condition has no payoffs."""


@attrs.frozen
class GameRecord(GameId):
    """A line of `games.jsonl` in today's format."""

    intended: tuple[Line, ...]
    """The actions that were chosen, before noise, for each turn of a round."""
    actions: tuple[Line, ...]
    """The actions that were played, for each turn of a round."""
    points: tuple[float, ...]
    """Each seat's total. Empty for an imported game."""
    decisions: tuple[Decision, ...]
    origin: Origin | None = added(None)
    """The log's facts about an imported game. None for a played one."""

    @classmethod
    def of(
        cls,
        id: GameId,
        game: Game,
        intended: Sequence[Action],
        played: Sequence[Action],
        decisions: Sequence[Decision] = (),
    ) -> "GameRecord":
        """Return the record of a played game, from its moves in the order of play."""
        turns = len(game.turns)
        meant, actions = (
            tuple([game.line(moves[turn::turns]) for turn in range(turns)])
            for moves in (intended, played)
        )
        points = game.totals(actions)
        return cls(id.condition, id.players, id.game, meant, actions, points, tuple(decisions))

    @property
    def rounds(self) -> int:
        return len(self.actions[0])

    def history(self) -> Iterator[Round]:
        """Yield the actions that were played in each round."""
        return zip(*self.actions, strict=True)

    @staticmethod
    def at(lines: Sequence[Line], round: int, turn: int) -> Action | None:
        """Return one action of `intended` or `actions`, or None if a damaged record lacks it."""
        line = lines[turn] if turn < len(lines) else ()
        return line[round - 1] if round <= len(line) else None

    @cached_property
    def decision_at(self) -> dict[tuple[int, int, int], Decision]:
        """The decisions by round, seat and index of the stage."""
        return {(d.round, d.seat, d.stage): d for d in self.decisions}
