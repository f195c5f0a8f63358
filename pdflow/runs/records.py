"""What is kept of a game."""

from functools import cached_property
from typing import Literal

import attrs

from pdflow.experiment.design import GameId
from pdflow.games.matrix import Code
from pdflow.parser.parser import Reading

Status = Literal["ok", "partial", "asked", "fallback"]
StepStatus = Literal["ok", "asked", "told", "unread"]


@attrs.frozen
class Attempt:
    """One call of a model."""

    key: str
    reading: Reading | None
    """What the parser made of a free reply. Scored answers need none."""


@attrs.frozen
class StepRecord:
    """What a model answered, or was told, in one step before its move."""

    name: str
    status: StepStatus
    answer: str | None
    """As later templates get it. None if it could not be read."""
    action: Code | None = None
    """The move that a prediction names."""
    attempts: tuple[Attempt, ...] = ()
    draw: float | None = None
    expected: str | None = None
    """A question's right answer."""
    low_scores: str | None = None
    """As a decision's."""


@attrs.frozen
class Decision:
    """How a model came to its move. A strategy's move needs no record beyond its letter."""

    round: int
    seat: int
    attempts: tuple[Attempt, ...]
    """The move's."""
    status: Status
    draw: float | None
    p_cooperate: float | None
    valid_mass: float | None
    prediction: Code | None
    """Its own, from its answer or from a step. Never one that it was told."""
    steps: tuple[StepRecord, ...] = ()
    low_scores: str | None = None
    """The key of the scores that held too little, so that `auto` had the model write."""

    @property
    def told(self) -> Code | None:
        return next((step.action for step in self.steps if step.status == "told"), None)

    @property
    def asked(self) -> list[tuple[str, "StepRecord | Decision"]]:
        """Each step by its name, and last the move, whose name is empty."""
        return [*((step.name, step) for step in self.steps), ("", self)]


@attrs.frozen
class GameRecord(GameId):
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
