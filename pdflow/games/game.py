"""What every game is: seats, the stages of a round, legal actions and points."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import attrs

from pdflow import values
from pdflow.errors import InputError

Action = str | int
"""A label, or an amount."""
Round = tuple[Action, ...]
"""The actions of one round, in the order of `Game.turns`."""
Line = str | tuple[Action, ...]
"""The actions of one turn, round after round. A 2x2 game's are one text, such as "CCD"."""


@attrs.frozen
class Stage:
    """A part of a round in which some seats move at once, having seen the stages before it."""

    name: str
    seats: tuple[int, ...]
    """The seats that move, counted from 1."""


class Game(ABC):
    """The rules of one round. A subclass is a frozen attrs class whose keys are `values.key`s."""

    NAME: ClassVar[str]
    """The `name` that chooses it in a `[game]` table."""
    lower_is_better: bool = False

    @property
    @abstractmethod
    def stages(self) -> tuple[Stage, ...]:
        """The stages of every round, in order."""

    @abstractmethod
    def actions(self, stage: str, seat: int, earlier: Round) -> Sequence[Action]:
        """Return a seat's legal actions, given those of this round's earlier stages."""

    @abstractmethod
    def points(self, round: Round) -> tuple[float, ...]:
        """Return each seat's points for a whole round."""

    @property
    def is_symmetric(self) -> bool:
        """Whether the game looks the same from every seat."""
        return False

    @cached_property
    def turns(self) -> tuple[tuple[str, int], ...]:
        """The stage and seat of each move in a round."""
        return tuple((stage.name, seat) for stage in self.stages for seat in stage.seats)

    @cached_property
    def seats(self) -> range:
        return range(1, max(seat for _, seat in self.turns) + 1)

    @cached_property
    def last_turns(self) -> dict[int, int]:
        """For each seat, the index of its last turn in a round."""
        return {seat: turn for turn, (_, seat) in enumerate(self.turns)}

    @cached_property
    def facing(self) -> list[list[int]]:
        """For each turn, each other seat's turn in the same stage, or else that seat's first."""
        first = {seat: turn for turn, (_, seat) in reversed(list(enumerate(self.turns)))}
        index = {place: turn for turn, place in enumerate(self.turns)}
        return [
            [index.get((stage, other), first[other]) for other in self.seats if other != seat]
            for stage, seat in self.turns
        ]

    def index(self, stage: str) -> int:
        """Return a stage's place in a round, counted from 0."""
        return [each.name for each in self.stages].index(stage)

    @cached_property
    def suffixes(self) -> dict[str, str]:
        """By stage, what ids and draws add to name it: nothing, if a round has only one."""
        return {each.name: f"/{each.name}" if len(self.stages) > 1 else "" for each in self.stages}

    def earlier(self, round: Round, stage: str) -> Round:
        """Return the actions of a round that were played before a stage."""
        return round[: [name for name, _ in self.turns].index(stage)]

    def made_up(self, rounds: int, index: Callable[[int, int], int]) -> list[Round]:
        """Return a history in which `index(round, seat)`, with round from 0, picks each action."""
        history: list[Round] = []
        for round in range(rounds):
            played: Round = ()
            for stage in self.stages:
                legal = {seat: self.actions(stage.name, seat, played) for seat in stage.seats}
                played += tuple(its[index(round, seat)] for seat, its in legal.items())
            history.append(played)
        return history

    def is_legal(self, lines: Sequence[Line]) -> bool:
        """Tell whether there is a line for each turn, and every round in them can be played."""
        if len(lines) != len(self.turns) or len(set(map(len, lines))) != 1:
            return False
        return all(
            action in self.actions(stage, seat, self.earlier(round, stage))
            for round in set(zip(*lines, strict=True))
            for action, (stage, seat) in zip(round, self.turns, strict=True)
        )

    def line(self, actions: Iterable[Action]) -> Line:
        """Return actions in the form in which they are stored."""
        return tuple(actions)

    def totals(self, rounds: Iterable[Round]) -> tuple[float, ...]:
        """Return each seat's points over some rounds. Their order does not change the rounding."""
        totals: list[float] = [0] * len(self.seats)
        for round, count in sorted(Counter(rounds).items()):
            totals = [t + count * p for t, p in zip(totals, self.points(round), strict=True)]
        return tuple(totals)

    def action_named(self, word: str, legal: Sequence[Action]) -> Action:
        """Return the legal action that a user typed, whatever its case."""
        known = {str(action).casefold(): action for action in legal}
        if (action := known.get(word.strip().casefold())) is None:
            some = ", ".join(map(str, legal if len(legal) < 12 else [*legal[:3], "...", legal[-1]]))
            raise InputError(f"{word!r:.40} is not a legal action here. Use one of: {some}.")
        return action

    @property
    def checks(self) -> dict[str, values.Check]:
        """The keys of this game that `[vary]` can set, each with its check."""
        return values.keys(type(self))

    def changed(self, keys: Mapping[str, Any]) -> Self:
        """Return the game with those of `keys` that are its own."""
        own = {name: getattr(self, name) for name in self.checks}
        return values.make(type(self), own | dict(keys))

    @property
    def table(self) -> dict[str, Any]:
        """The keys of an experiment that give this game."""
        return {"game": {"name": self.NAME, **{name: getattr(self, name) for name in self.checks}}}
