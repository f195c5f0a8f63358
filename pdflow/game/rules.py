"""Actions, payoffs and what a seat has seen."""

from typing import Literal

import attrs

Action = Literal["C", "D"]
ACTIONS: tuple[Action, Action] = ("C", "D")
OPPOSITE: dict[Action, Action] = {"C": "D", "D": "C"}
OUTCOMES = ("CC", "CD", "DC", "DD")
"""A round as one seat sees it: its own action, then its opponent's."""


@attrs.frozen
class Payoffs:
    """The points of one round. Whole numbers are `int`, so that they print as written."""

    reward: float = 3
    sucker: float = 0
    temptation: float = 5
    punishment: float = 1

    def points(self, own: str, other: str) -> float:
        if own == "C":
            return self.reward if other == "C" else self.sucker
        return self.temptation if other == "C" else self.punishment

    def total(self, own: str, other: str) -> float:
        """The points of a whole game. Counting first keeps rounding independent of its length."""
        outcomes = list(map(str.__add__, own, other))
        cc, cd, dc, dd = (outcomes.count(o) * self.points(o[0], o[1]) for o in OUTCOMES)
        # Not sum(), whose rounding changed in Python 3.12.
        return cc + cd + dc + dd

    @property
    def is_dilemma(self) -> bool:
        ranked = self.temptation > self.reward > self.punishment > self.sucker
        return ranked and 2 * self.reward > self.temptation + self.sucker


@attrs.define
class History:
    """The actions played so far, from one seat. It grows in place, so a long game stays linear."""

    own: list[Action] = attrs.Factory(list)
    other: list[Action] = attrs.Factory(list)
    betrayed: bool = False

    def add(self, own: Action, other: Action) -> None:
        self.own.append(own)
        self.other.append(other)
        self.betrayed = self.betrayed or other == "D"
