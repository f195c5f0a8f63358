"""What every game is: seats, the stages of a round, legal actions and points."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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
Facts = dict[str, str | float]
"""What a prompt may say of a game, by placeholder."""
MAX_SEATS = 32
MAX_ACTIONS = 2_001
MOST_PARTS = 12
"""The most labels whose shares a report shows and compares. `summary` holds any number."""


@attrs.frozen
class Wording:
    """The templates of a game's built-in prompt."""

    rules: str
    questions: tuple[str, ...]
    """The question of the first stage, and then of each of `later_stages`."""
    history_line: str
    later_stages: tuple[str, ...] = ()
    """The `kind` of each stage that a round may have after its first."""


@attrs.frozen
class Figure:
    """One of a game's own measures: a number for a seat in a round. Its functions take the game."""

    key: str
    title: str
    value: Callable[[Any, Round, int], Action | float | None]
    """Gives the number from the round and the seat, or None where the seat has none."""
    meaning: str
    """A definition, to follow the title and a colon."""
    most: Callable[[Any], float] | None = None
    """Gives the most that the number can be. At 0 the game lacks it. A share needs none."""
    parts: Callable[[Any], Sequence[str]] | None = None
    """Gives the labels that `value` can be in place of a number. Each has a share of its own."""
    marks: Callable[[Any], dict[str, float]] = lambda game: {}
    """Gives values from theory to show beside it, by name."""


@attrs.frozen
class Stage:
    """A part of a round in which some seats move at once, having seen the stages before it."""

    name: str
    seats: tuple[int, ...]
    """The seats that move, counted from 1."""
    blind: bool = False
    """Whether it is decided at once with the stage before, and so without seeing that one."""

    @property
    def kind(self) -> str:
        """The name without a number, which stages that ask the same question share."""
        return self.name.partition("-")[0]


class Game(ABC):
    """The rules of one round. A subclass is a frozen attrs class whose keys are `values.key`s."""

    NAME: ClassVar[str]
    """The `name` that chooses it in a `[game]` table."""
    TITLE: ClassVar = ""
    """The name in a sentence, after "the", if that is not `NAME`."""
    FIGURES: ClassVar[tuple[Figure, ...]] = ()
    """The game's own measures. The report leads with the first."""
    WORDING: ClassVar = Wording("", ("What do you choose: {options}?",), "{action}; {others}.")
    lower_is_better: bool = False

    @property
    @abstractmethod
    def stages(self) -> tuple[Stage, ...]:
        """The stages of every round, in order."""

    @abstractmethod
    def legal(self, stage: str, seat: int, earlier: Round) -> Sequence[Action]:
        """Return a seat's legal actions, given those of this round's earlier stages."""

    @abstractmethod
    def pay(self, round: Round) -> tuple[float, ...]:
        """Return each seat's points for a whole round."""

    @property
    def is_symmetric(self) -> bool:
        """Whether the game looks the same from every seat."""
        return False

    @property
    def unit(self) -> str:
        """The word for what a round pays."""
        return "penalty" if self.lower_is_better else "points"

    @cached_property
    def turns(self) -> tuple[tuple[str, int], ...]:
        """The stage and seat of each move in a round."""
        return tuple((stage.name, seat) for stage in self.stages for seat in stage.seats)

    @cached_property
    def seats(self) -> range:
        return range(1, max(seat for _, seat in self.turns) + 1)

    @cached_property
    def turn_at(self) -> dict[tuple[str, int], int]:
        """By stage and seat, the index of that turn."""
        return {place: turn for turn, place in enumerate(self.turns)}

    @cached_property
    def first_turns(self) -> dict[int, int]:
        """For each seat, the index of its first turn in a round."""
        return {seat: turn for turn, (_, seat) in reversed(list(enumerate(self.turns)))}

    @cached_property
    def last_turns(self) -> dict[int, int]:
        """For each seat, the index of its last turn in a round."""
        return {seat: turn for turn, (_, seat) in enumerate(self.turns)}

    @cached_property
    def facing(self) -> list[list[int]]:
        """For each turn, each other seat's turn in the same stage, or else that seat's first."""
        first, index = self.first_turns, self.turn_at
        return [
            [index.get((stage, other), first[other]) for other in self.seats if other != seat]
            for stage, seat in self.turns
        ]

    def index(self, stage: str) -> int:
        """Return a stage's place in a round, counted from 0."""
        return list(self.suffixes).index(stage)

    @cached_property
    def suffixes(self) -> dict[str, str]:
        """By stage, what ids and draws add to name it: nothing, if a round has only one."""
        return {each.name: f"/{each.name}" if len(self.stages) > 1 else "" for each in self.stages}

    @cached_property
    def _seen(self) -> dict[str, int]:
        """By stage, the number of turns that its seats have seen."""
        seen, start = {}, 0
        for stage in self.stages:
            start = start if stage.blind else self.turn_at[stage.name, stage.seats[0]]
            seen[stage.name] = start
        return seen

    def earlier(self, round: Round, stage: str) -> Round:
        """Return the actions of a round that a stage's seats see when they move."""
        return round[: self._seen[stage]]

    def made_up(self, rounds: int, index: Callable[[int, int], int]) -> list[Round]:
        """Return a history in which `index(round, seat)`, with round from 0, picks each action."""
        history: list[Round] = []
        for round in range(rounds):
            played: Round = ()
            for stage in self.stages:
                legal = {
                    seat: self.legal(stage.name, seat, self.earlier(played, stage.name))
                    for seat in stage.seats
                }
                played += tuple(its[index(round, seat)] for seat, its in legal.items())
            history.append(played)
        return history

    @cached_property
    def widest(self) -> Round:
        """The round in which each seat takes its last action, which leaves later ones the most."""
        return self.made_up(1, lambda round, seat: -1)[0]

    def is_legal(self, lines: Sequence[Line], intended: Sequence[Line]) -> bool:
        """Tell whether there is a line for each turn, whose actions are legal, before noise too."""
        if not len(lines) == len(intended) == len(self.turns):
            return False
        if {(type(line), len(line)) for line in (*lines, *intended)} != {(tuple, len(lines[0]))}:
            return False
        rounds = zip(zip(*lines, strict=True), zip(*intended, strict=True), strict=True)
        return all(
            action in self.legal(stage, seat, self.earlier(played, stage))
            for played, meant in set(rounds)
            for turn, (stage, seat) in enumerate(self.turns)
            for action in {played[turn], meant[turn]}
        )

    def line(self, actions: Iterable[Action]) -> Line:
        """Return actions in the form in which they are stored."""
        return tuple(actions)

    def totals(self, lines: Sequence[Line]) -> tuple[float, ...]:
        """Return each seat's points in all. The order of rounds does not change the rounding."""
        totals: list[float] = [0] * len(self.seats)
        for round, count in sorted(Counter(zip(*lines, strict=True)).items()):
            totals = [t + count * p for t, p in zip(totals, self.pay(round), strict=True)]
        return tuple(map(tidy, totals))

    def preference(self, round: Round, seat: int) -> tuple[float, ...]:
        """Return what a best reply makes as large as it can."""
        points = self.pay(round)[seat - 1]
        return (-points if self.lower_is_better else points,)

    def predictable(self, turn: int) -> Sequence[Action]:
        """Return every action that a turn's seat could predict of the others."""
        stage, seat = self.turns[self.facing[turn][0]]
        return self.legal(stage, seat, self.earlier(self.widest, stage))

    def question_facts(self, stage: str, seat: int, earlier: Round) -> Facts:
        """Return what a question may tell a seat, beside the game's keys and its legal actions."""
        return {}

    def round_facts(self, seat: int, round: Round) -> Facts:
        """Return what a seat's history may say of a round, beside the actions and its points."""
        return {}

    @property
    def figures(self) -> list[Figure]:
        """The `FIGURES` that the game has with these keys."""
        return [each for each in self.FIGURES if not each.most or each.most(self) > 0]

    @property
    def compared(self) -> Iterator[str]:
        """The keys under which a report compares its figures. A label's share is KEY.LABEL."""
        for figure in self.figures:
            if not figure.parts:
                yield figure.key
            elif len(parts := figure.parts(self)) <= MOST_PARTS:
                yield from (f"{figure.key}.{part}" for part in parts)

    @property
    def description(self) -> str:
        """The rules of a round, in sentences for a report."""
        keys = "".join(f", {name} = {getattr(self, name)}" for name in self.checks)
        return f"The game had {len(self.seats)} seats{keys}."

    def rounds_after(self, played: Round = ()) -> Iterator[Round]:
        """Yield every round that can begin with these actions."""
        if len(played) == len(self.turns):
            yield played
            return
        stage, seat = self.turns[len(played)]
        for action in self.legal(stage, seat, self.earlier(played, stage)):
            yield from self.rounds_after((*played, action))

    @cached_property
    def point_bounds(self) -> tuple[float, float]:
        """The least and the most that a round can pay a seat. A large game must work them out."""
        paid = {points for round in self.rounds_after() for points in self.pay(round)}
        return min(paid), max(paid)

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


def amounts(actions: Iterable[Action]) -> list[int]:
    return [int(action) for action in actions]


def tidy(points: float, digits: int = 9) -> float:
    """Round off the error of binary fractions. A whole number is `int`, and so prints as one."""
    rounded = round(points, digits)
    return int(rounded) if rounded == int(rounded) else rounded


def consensus(actions: Sequence[Action]) -> Action:
    """Return several seats' actions as one: the rounded mean amount, or the commonest label."""
    if isinstance(actions[0], str):
        return Counter(actions).most_common(1)[0][0]
    return (2 * sum(amounts(actions)) + len(actions)) // (2 * len(actions))
