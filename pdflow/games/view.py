"""What one seat sees of a game at the moment of a decision."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from pdflow.games.game import Action, Line, Round
from pdflow.games.rules import Rules


@attrs.frozen
class Setting:
    """All that a seat is told before its game begins."""

    rules: Rules
    seat: int
    game: int = 1
    condition: str = ""
    factors: Mapping[str, str] = attrs.Factory(dict)
    variables: Mapping[str, str] = attrs.Factory(dict)


# Not frozen, which would slow a long game by a fifth. Nothing changes a view.
@attrs.define(eq=False)
class View:
    """A game so far, from one seat. It holds no move that another seat makes at the same time."""

    setting: Setting
    _history: Sequence[Round]
    """The rounds played. A game's views share this list, so it may have grown past `round`."""
    round: int
    """The round being decided, counted from 1."""
    stage: str
    """The name of the stage being decided."""
    earlier: Round = ()
    """The actions of the stages of this round that the seat has seen."""
    _notes: Mapping[int, Any] = attrs.Factory(dict)

    @classmethod
    def after(cls, history: Sequence[Round], setting: Setting, notes: Any = None) -> "View":
        """Return the view at the start of the round that follows `history`."""
        stage = setting.rules.game.stages[0].name
        return cls(setting, history, len(history) + 1, stage, (), {} if notes is None else notes)

    @property
    def seat(self) -> int:
        """This seat's number, counted from 1."""
        return self.setting.seat

    @property
    def game(self) -> int:
        """The game's number among those of the same players, counted from 1."""
        return self.setting.game

    @property
    def condition(self) -> str:
        """The condition's name."""
        return self.setting.condition

    @property
    def factors(self) -> dict[str, str]:
        """The level of each factor in this condition."""
        return dict(self.setting.factors)

    @property
    def variables(self) -> dict[str, str]:
        """The text of each variable, by the name that a template would use."""
        return dict(self.setting.variables)

    @property
    def actions(self) -> Sequence[Action]:
        """The legal actions."""
        return self.setting.rules.game.legal(self.stage, self.seat, self.earlier)

    def past(self, start: int = 0) -> Sequence[Round]:
        """Return the finished rounds, without the first `start` of them."""
        return self._history[start : self.round - 1]

    @property
    def turn(self) -> int:
        """The index of this decision among the moves of a round."""
        return self.setting.rules.game.turn_at[self.stage, self.seat]

    def _line(self, turn: int) -> Line:
        return self.setting.rules.game.line([round[turn] for round in self.past()])

    @property
    def own(self) -> Line:
        """This seat's action in each past round, at this stage. In a 2x2 game, a text like "CD"."""
        return self._line(self.turn)

    @property
    def others(self) -> tuple[Line, ...]:
        """The past actions of each other seat, in seat order."""
        return tuple(map(self._line, self.setting.rules.game.facing[self.turn]))

    @property
    def opponent(self) -> Line:
        """The other seat's past actions, in a game of two seats."""
        if len(others := self.others) != 1:
            raise AttributeError("this game has several opponents. Use `others`.")
        return others[0]

    @property
    def points(self) -> float:
        """This seat's total so far."""
        game = self.setting.rules.game
        return game.totals([self._line(turn) for turn in range(len(game.turns))])[self.seat - 1]

    def notes(self, round: int) -> Any:
        """Return what this seat's choice noted last in a round. No other seat can read it."""
        return self._notes.get(round)
