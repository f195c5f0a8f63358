"""What is kept of a game."""

from functools import cached_property
from typing import Literal

import attrs

from pdflow.experiment.design import Game
from pdflow.game.matrix import Action
from pdflow.language.parser import Reading

Status = Literal["ok", "partial", "fallback"]


@attrs.frozen
class Attempt:
    """One call of a model."""

    key: str
    reading: Reading | None
    """What the parser made of a free reply. Scored answers need none."""


@attrs.frozen
class Decision:
    """How a model came to its move. A strategy's move needs no record beyond its letter."""

    round: int
    seat: int
    attempts: tuple[Attempt, ...]
    status: Status
    draw: float | None
    p_cooperate: float | None
    valid_mass: float | None
    prediction: Action | None


@attrs.frozen
class GameRecord(Game):
    intended: tuple[str, str]
    """For each seat, one letter per round: what it chose, before noise."""
    actions: tuple[str, str]
    """What was played."""
    points: tuple[float, float]
    decisions: tuple[Decision, ...]

    @property
    def rounds(self) -> int:
        return len(self.actions[0])

    @cached_property
    def decision_at(self) -> dict[tuple[int, int], Decision]:
        """By round and seat."""
        return {(decision.round, decision.seat): decision for decision in self.decisions}
