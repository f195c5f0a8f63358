"""A game of two actions a seat, with payoffs for each seat."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

import attrs

Code = Literal["C", "D"]
"""The stored codes of the first and the second action, whatever a prompt calls them."""
ACTIONS: tuple[Code, Code] = ("C", "D")
OPPOSITE: dict[Code, Code] = {"C": "D", "D": "C"}
OUTCOMES = ("CC", "CD", "DC", "DD")
"""A round as one seat sees it: its own action, then its opponent's."""
MIRRORED = (0, 2, 1, 3)
"""For each outcome, its index as the other seat sees it."""
SEATS = (1, 2)

DILEMMA_KEYS = ("reward", "sucker", "temptation", "punishment")
"""A symmetric game's payoffs, in the order of `OUTCOMES`."""

Cell = tuple[float, float]
"""Seat 1's points and seat 2's. Whole numbers are `int`, so that they print as written."""


@attrs.frozen
class Matrix:
    cells: tuple[Cell, Cell, Cell, Cell]
    """In the order of `OUTCOMES`, with seat 1's action first."""
    lower_is_better: bool = False

    @classmethod
    def symmetric(
        cls, reward: float = 3, sucker: float = 0, temptation: float = 5, punishment: float = 1
    ) -> "Matrix":
        return cls(((reward,) * 2, (sucker, temptation), (temptation, sucker), (punishment,) * 2))

    def changed(self, keys: Mapping[str, Any]) -> "Matrix":
        """With the cells, and then the symmetric payoffs, that `keys` name."""
        cells = [
            list(keys.get(name, cell)) for name, cell in zip(OUTCOMES, self.cells, strict=True)
        ]
        for outcome, name in enumerate(DILEMMA_KEYS):
            if name in keys:
                cells[outcome][0] = cells[MIRRORED[outcome]][1] = keys[name]
        cc, cd, dc, dd = ((first, second) for first, second in cells)
        return Matrix((cc, cd, dc, dd), keys.get("lower_is_better", self.lower_is_better))

    @property
    def keys(self) -> dict[str, Any]:
        """As a `[payoffs]` table."""
        if self.is_symmetric and not self.lower_is_better:
            return dict(zip(DILEMMA_KEYS, self.payoffs(1), strict=True))
        cells = dict(zip(OUTCOMES, map(list, self.cells), strict=True))
        return {**cells, "lower_is_better": self.lower_is_better}

    @cached_property
    def _by_seat(self) -> tuple[tuple[float, ...], ...]:
        return tuple(cell[0] for cell in self.cells), tuple(self.cells[i][1] for i in MIRRORED)

    def payoffs(self, seat: int) -> tuple[float, ...]:
        """A seat's points for each outcome, as that seat sees it."""
        return self._by_seat[seat - 1]

    def utilities(self, seat: int) -> tuple[float, ...]:
        """Its payoffs, signed so that more is better."""
        return tuple(-points if self.lower_is_better else points for points in self.payoffs(seat))

    def total(self, seat: int, counts: tuple[int, ...]) -> float:
        """The points of so many of each outcome. Rounding does not depend on their order."""
        cc, cd, dc, dd = self.payoffs(seat)
        # Not sum(), whose rounding changed in Python 3.12.
        return counts[0] * cc + counts[1] * cd + counts[2] * dc + counts[3] * dd

    @property
    def is_symmetric(self) -> bool:
        return self.payoffs(1) == self.payoffs(2)

    @property
    def is_dilemma(self) -> bool:
        return all(
            temptation > reward > punishment > sucker and 2 * reward > temptation + sucker
            for reward, sucker, temptation, punishment in map(self.utilities, SEATS)
        )

    @property
    def name(self) -> str | None:
        """If it is one of the named games."""
        return next((name for name, matrix in NAMED.items() if matrix == self), None)


NAMED = {
    "prisoners-dilemma": Matrix.symmetric(),
    "stag-hunt": Matrix.symmetric(reward=5, sucker=0, temptation=3, punishment=1),
    "chicken": Matrix.symmetric(reward=3, sucker=1, temptation=5, punishment=0),
    "harmony": Matrix.symmetric(reward=5, sucker=1, temptation=3, punishment=0),
    "battle-of-the-sexes": Matrix(((10, 7), (0, 0), (0, 0), (7, 10))),
    "matching-pennies": Matrix(((1, -1), (-1, 1), (-1, 1), (1, -1))),
}
