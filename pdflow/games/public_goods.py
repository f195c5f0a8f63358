"""The public-goods game, with or without punishment (Fehr and Gächter 2000)."""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress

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

MOST_SPENT = 10
"""The most points that a seat may spend on punishing one other seat in a round."""
_DIGITS = 12
"""The decimals of a round's points: so many that rounded thirds never look like a change."""


@attrs.frozen(kw_only=True)
class PublicGoods(Game):
    """Each seat gives to a pot, which is multiplied and shared equally.

    With `punishment`, there is a further stage `punish-N` for each seat N, in which each other seat
    spends points on it. All of those are decided at once, from the contributions alone.
    """

    NAME = "public-goods"
    TITLE = "public-goods game"
    WORDING = Wording(
        rules="You are Player {seat} in a group of {size}. In each of several rounds, every player "
        "receives {endowment} points and chooses how many of them to give to a common pot. The pot "
        "is multiplied by {multiplier} and shared equally among all {size} players. You keep what "
        "you do not give.{punishment_rule} Your goal is the most points in all.",
        questions=(
            "How many points do you give to the pot? Reply with one whole number from {least} to "
            "{most}, and nothing else.",
            "In this round you gave {given}. The others gave: {others_gave}. How many points do "
            "you spend on punishing Player {target}, who gave {target_gave}? Reply with one whole "
            "number from {least} to {most}, and nothing else.",
        ),
        history_line="Round {round}: you gave {action}. The others gave: {others_gave}."
        "{punishment_result} You got {points} points.",
        later_stages=("punish",),
    )
    is_symmetric = True

    size: int = key(values.whole(2, MAX_SEATS), 4)
    endowment: int = key(values.whole(1, MAX_ACTIONS - 1), 20)
    multiplier: float = key(values.number(0, 1_000), 1.6)
    punishment: float = key(values.number(0, 1_000), 0.0)
    """The points that a seat loses for each point spent on it. At 0, nobody can punish."""

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        seats = range(1, self.size + 1)
        punishing = (
            Stage(f"punish-{target}", tuple(n for n in seats if n != target), blind=target > 1)
            for target in (seats if self.punishment else ())
        )
        return Stage("give", tuple(seats)), *punishing

    def legal(self, stage: str, seat: int, earlier: Round) -> Sequence[Action]:
        return range((self.endowment if stage == "give" else self._most_on_one) + 1)

    @property
    def _most_on_one(self) -> int:
        return min(MOST_SPENT, self.endowment) if self.punishment else 0

    def _most_on_all(self) -> int:
        return (self.size - 1) * self._most_on_one

    def _punishing(self, round: Round) -> tuple[list[int], list[int]]:
        """Return the points that each seat spent on others, and that others spent on it."""
        spent, received = [0] * self.size, [0] * self.size
        for turn in compress(range(self.size, len(round)), round[self.size :]):
            stage, seat = self.turns[turn]
            spent[seat - 1] += int(round[turn])
            received[_target(stage) - 1] += int(round[turn])
        return spent, received

    def pay(self, round: Round) -> tuple[float, ...]:
        given = amounts(round[: self.size])
        share = self.multiplier * sum(given) / self.size
        return tuple(
            tidy(self.endowment - own + share - spent - self.punishment * received, _DIGITS)
            for own, spent, received in zip(given, *self._punishing(round), strict=True)
        )

    def _others_gave(self, seat: int, round: Round) -> str:
        return ", ".join(f"{round[n - 1]} (Player {n})" for n in self.seats if n != seat)

    def question_facts(self, stage: str, seat: int, earlier: Round) -> Facts:
        loss = values.plain(self.punishment)
        rule = (
            " After seeing what everyone gave, each player may spend points on punishing others. "
            f"Each point that you spend on a player takes {loss} from them."
        )
        facts: Facts = {"punishment_rule": rule if self.punishment else ""}
        if stage != "give":
            facts["given"], facts["others_gave"] = (
                earlier[seat - 1],
                self._others_gave(seat, earlier),
            )
            facts["target"], facts["target_gave"] = _target(stage), earlier[_target(stage) - 1]
        return facts

    def round_facts(self, seat: int, round: Round) -> Facts:
        spent, received = (each[seat - 1] for each in self._punishing(round))
        lost = values.plain(tidy(self.punishment * received))
        result = f" You spent {spent} on punishing, and lost {lost} by being punished."
        return {
            "others_gave": self._others_gave(seat, round),
            "points": tidy(self.pay(round)[seat - 1], 2),
            "pot": sum(amounts(round[: self.size])),
            "punishment_result": result if self.punishment else "",
        }

    @cached_property
    def point_bounds(self) -> tuple[float, float]:
        back = self.multiplier * self.endowment / self.size  # to each seat, of one whole endowment
        least, most = sorted([self.endowment, back])
        punished = (1 + self.punishment) * self._most_on_all()
        return tidy(least - punished, _DIGITS), tidy(most + (self.size - 1) * back, _DIGITS)

    @property
    def description(self) -> str:
        giving = (
            f"In each round, each of {self.size} players gave up to {self.endowment} points to a "
            f"pot, which was multiplied by {self.multiplier:g} and shared equally."
        )
        punishing = (
            f" Each then saw what all gave, and could spend up to {self._most_on_one} points on "
            f"each other player, who lost {self.punishment:g} for each."
        )
        return giving + punishing if self.punishment else giving

    FIGURES = (
        Figure(
            "contribution",
            "Contribution",
            lambda game, round, seat: round[seat - 1] / game.endowment,
            "the share of its endowment that a player gave",
        ),
        Figure(
            "punishing",
            "Spending on punishment",
            lambda game, round, seat: game._punishing(round)[0][seat - 1],
            "the points that a player spent on all others in a round",
            most=_most_on_all,
        ),
    )


def _target(stage: str) -> int:
    return int(stage.removeprefix("punish-"))
