"""How every player is called: from its view of a game to a choice."""

from collections.abc import Callable, Coroutine, Mapping
from functools import cached_property, lru_cache
from typing import Any, Protocol

import attrs

from pdflow.games.matrix import ACTIONS, Code
from pdflow.games.view import START, View
from pdflow.players.classics import Strategy


@attrs.frozen
class Choice:
    """A distribution over answers, each of which plays an action."""

    actions: tuple[Code, ...]
    chances: tuple[float, ...] = ()
    """Empty for one bare action, whose probability nobody knows."""
    notes: Callable[[int, Code], object] | None = None
    """What the seat keeps of this round, from the answer drawn and the move it takes as its own."""

    @cached_property
    def p_cooperate(self) -> float | None:
        if not self.chances:
            return None
        return sum((p for a, p in zip(self.actions, self.chances, strict=True) if a == "C"), 0.0)


@attrs.frozen
class Pause:
    """A policy's stop within a round, to be heard by the other seat or to learn its move."""

    said: Mapping[str, str]
    """By the name of the message. Empty while it waits for the move."""
    resume: Callable[[Mapping[str, str], Code | None], Coroutine[Any, Any, "Choice | Pause"]]
    """Takes all that the other seat has said in this round, and its move if it has made it."""


BARE: dict[str, Choice] = {action: Choice((action,)) for action in ACTIONS}


class Policy(Protocol):
    """Plays one seat of one game. Its choice depends on the view alone, in any order of calls."""

    @property
    def draws(self) -> bool | None:
        """Whether chance has a say in its moves. None if only its games can show that."""

    @property
    def waits(self) -> bool:
        """Whether it awaits anything, so that the other seat is best asked meanwhile."""

    async def decide(self, view: View) -> Choice | Pause: ...


@lru_cache(maxsize=1024)
def _choices(p_cooperate: tuple[float, ...]) -> list[Choice]:
    return [
        Choice(ACTIONS, (p, 1 - p)) if 0 < p < 1 else Choice((ACTIONS[p == 0],), (1.0,))
        for p in p_cooperate
    ]


class StrategyPolicy:
    """Runs a strategy's machine."""

    waits = False

    def __init__(self, strategy: Strategy) -> None:
        self._strategy = strategy
        self._choices = _choices(strategy.p_cooperate)
        self._seen, self._memory = START, 0

    @property
    def draws(self) -> bool:
        return self._strategy.draws

    async def decide(self, view: View) -> Choice:
        if len(self._choices) == 1:
            return self._choices[0]
        if (last := view.one_after(self._seen)) is not None:
            memory = self._strategy.after[self._memory][last]
        else:
            seen = self._seen
            start, memory = (seen.rounds, self._memory) if view.extends(seen) else (0, 0)
            for outcome in view.outcomes(start):
                memory = self._strategy.after[memory][outcome]
        self._seen, self._memory = view, memory
        return self._choices[memory]


@attrs.frozen
class RecordedPolicy:
    """Repeats the moves of a player that is not asked again."""

    intended: str
    draws: bool | None = None
    waits = False

    async def decide(self, view: View) -> Choice:
        # Any other letter is played as C, and a replay then reports it as the difference it is.
        return BARE["D" if self.intended[view.rounds : view.rounds + 1] == "D" else "C"]
