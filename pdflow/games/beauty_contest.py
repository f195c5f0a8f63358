"""The beauty contest, or guessing game (Nagel 1995)."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property

import attrs

from pdflow import values
from pdflow.games.game import (
    MAX_ACTIONS,
    MAX_SEATS,
    Action,
    Facts,
    Figure,
    Game,
    Round,
    Stage,
    Wording,
    amounts,
    tidy,
)
from pdflow.values import key

_LEVELS = 3


@attrs.frozen(kw_only=True)
class BeautyContest(Game):
    """Each seat names a number. Those nearest to a fraction of the mean share one point."""

    NAME = "beauty-contest"
    TITLE = "beauty contest"
    WORDING = Wording(
        rules="You are one of {size} players. In each of several rounds, every player names a "
        "whole number from 0 to {highest}, all at the same time. The player whose number is "
        "nearest to {fraction} times the mean of all the numbers wins 1 point. Players who tie "
        "share it. Your goal is the most points in all.",
        questions=(
            "Which number do you name? Reply with one whole number from {least} to {most}, and "
            "nothing else.",
        ),
        history_line="Round {round}: you named {action}, and the others named {others}. The mean "
        "was {mean}, so the target was {target}. You got {points}.",
    )
    is_symmetric = True
    point_bounds = 0, 1

    size: int = key(values.whole(2, MAX_SEATS), 4)
    fraction: float = key(values.number(0, 10), 0.667)
    highest: int = key(values.whole(1, MAX_ACTIONS - 1), 100)

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        return (Stage("guess", tuple(range(1, self.size + 1))),)

    def legal(self, stage: str, seat: int, earlier: Round) -> Sequence[Action]:
        return range(self.highest + 1)

    @cached_property
    def _factor(self) -> Fraction:
        return Fraction(str(self.fraction)) / self.size

    def _distances(self, round: Round) -> list[int]:
        """Return how far each guess is from the target, in whole units, so that ties are exact."""
        guesses, (times, over) = amounts(round), self._factor.as_integer_ratio()
        target = times * sum(guesses)
        return [abs(over * guess - target) for guess in guesses]

    def pay(self, round: Round) -> tuple[float, ...]:
        distances = self._distances(round)
        prize = tidy(1 / distances.count(nearest := min(distances)), 15)
        return tuple(prize if distance == nearest else 0 for distance in distances)

    def preference(self, round: Round, seat: int) -> tuple[float, ...]:
        """Prefer, of the guesses that win alike, the one nearest to the target."""
        return self.pay(round)[seat - 1], -self._distances(round)[seat - 1]

    def round_facts(self, seat: int, round: Round) -> Facts:
        mean = sum(amounts(round)) / self.size
        facts = {"mean": mean, "target": self.fraction * mean, "points": self.pay(round)[seat - 1]}
        return {name: tidy(number, 2) for name, number in facts.items()}

    @property
    def description(self) -> str:
        return (
            f"In each round, each of {self.size} players named a whole number from 0 to "
            f"{self.highest}, and those nearest to {self.fraction:g} times the mean shared one "
            "point."
        )

    def _levels(self) -> dict[str, float]:
        """Level 0 names any number, and each further level replies to the one before it."""
        levels = {f"level {k}": self.highest / 2 * self.fraction**k for k in range(_LEVELS + 1)}
        return {name: tidy(guess) for name, guess in levels.items() if guess <= self.highest}

    FIGURES = (
        Figure(
            "guess",
            "Guess",
            lambda game, round, seat: round[seat - 1],
            "the number that a player named",
            most=lambda game: game.highest,
            marks=_levels,
        ),
    )
