"""An agent's choice, and the record of how it came to it."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import Literal

import attrs

from pdflow.games.game import Action
from pdflow.parser.parser import Reading
from pdflow_cache.canonical import added

Status = Literal["ok", "partial", "asked", "fallback"]
StepStatus = Literal["ok", "asked", "told", "unread"]


@attrs.frozen
class Attempt:
    """One call of a model."""

    key: str
    reading: Reading | None
    """The parser's reading of a free reply. Scored answers need none."""


@attrs.frozen
class StepRecord:
    """A model's answer, or what it was told, in one step before its move."""

    name: str
    status: StepStatus
    answer: str | None
    """The text that later templates get, or None if the reply could not be read."""
    action: Action | None = added(None)
    """The move that a prediction names."""
    attempts: tuple[Attempt, ...] = added(())
    draw: float | None = added(None)
    expected: str | None = added(None)
    """A question's right answer."""
    low_scores: str | None = added(None)
    """The key of scores that held too little probability, so that `auto` had the model write."""
    said: tuple[str, ...] = added(())
    """Each of the seat's messages, where the seats spoke in turn."""


@attrs.frozen
class Decision:
    """The record of how a model or a user's agent came to a move. A strategy's move needs none."""

    round: int
    seat: int
    attempts: tuple[Attempt, ...]
    """The calls that were made for the move itself."""
    status: Status = "ok"
    draw: float | None = None
    p_cooperate: float | None = None
    valid_mass: float | None = None
    prediction: Action | None = None
    """The model's own prediction, from its answer or from a step. Never one that it was told."""
    steps: tuple[StepRecord, ...] = added(())
    low_scores: str | None = added(None)
    """The key of scores that held too little probability, so that `auto` had the model write."""
    stage: int = added(0)
    """The index of the stage within its round."""
    chances: tuple[tuple[Action, float], ...] = added(())
    """The probabilities that a reply stated or an agent returned, from which the move was drawn."""
    memory: str | None = added(None)
    """An agent's memory after the move, as JSON."""

    @property
    def told(self) -> Action | None:
        """The prediction that the model was given, if it was given one."""
        return next((step.action for step in self.steps if step.status == "told"), None)

    @property
    def asked(self) -> list[tuple[str, "StepRecord | Decision"]]:
        """Each step by its name, and last the move, whose name is empty."""
        return [*((step.name, step) for step in self.steps), ("", self)]

    def keys(self) -> Iterator[str]:
        """Yield the key of every request that was made."""
        for _, asked in self.asked:
            if asked.low_scores:
                yield asked.low_scores
            yield from (attempt.key for attempt in asked.attempts)


@attrs.frozen
class Choice:
    """An action, or a distribution over answers that each play an action. The driver draws one."""

    actions: tuple[Action, ...]
    chances: tuple[float, ...] = ()
    """Each answer's probability. Empty for one action whose probability nobody knows."""
    record: Callable[[int, float | None], Decision] | None = None
    """A function from the answer drawn and the draw to the decision. By default it lists calls."""
    notes: Callable[[int, Action], object] | None = None
    """A function from the answer drawn and the seat's own move to what later views show."""

    @cached_property
    def p_cooperate(self) -> float | None:
        """The probability of C, in a 2x2 game where that is known."""
        if not self.chances or not {"C", "D"}.issuperset(self.actions):
            return None
        return sum((p for a, p in zip(self.actions, self.chances, strict=True) if a == "C"), 0.0)


@cache
def just(action: Action) -> Choice:
    """Return the choice of one action, with no word of its probability."""
    return Choice((action,))
