"""The 2x2 game: two seats that choose C or D at once, with payoffs for each seat."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from operator import eq
from typing import Any, Literal

import attrs

from pdflow import values
from pdflow.errors import InputError
from pdflow.games.game import Action, Game, Line, Round, Stage

Code = Literal["C", "D"]
"""The stored codes of the first and the second action, whatever a prompt calls them."""
ACTIONS: tuple[Code, Code] = ("C", "D")
OPPOSITE: dict[Code, Code] = {"C": "D", "D": "C"}
OUTCOMES = ("CC", "CD", "DC", "DD")
"""A round as one seat sees it: its own action, then its opponent's."""
MIRRORED = (0, 2, 1, 3)
"""For each outcome, its index as the other seat sees it."""
SEATS = (1, 2)
_ROUNDS: tuple[Round, ...] = tuple(map(tuple, OUTCOMES))
OUTCOME_FOR = {
    1: dict(zip(_ROUNDS, range(4), strict=True)),
    2: dict(zip(_ROUNDS, MIRRORED, strict=True)),
}
"""By seat and round, the index into `OUTCOMES` of that round as the seat sees it."""
DILEMMA_KEYS = ("reward", "sucker", "temptation", "punishment")
"""A symmetric game's payoffs, in the order of `OUTCOMES`."""
PAYOFF_KEYS: dict[str, values.Check] = {
    **dict.fromkeys(DILEMMA_KEYS, values.points),
    **dict.fromkeys(OUTCOMES, values.several(values.points, 2, 2)),
    "lower_is_better": values.flag,
}

Cell = tuple[float, float]
"""Seat 1's points and seat 2's. Whole numbers are `int`, so that they print as written."""


@attrs.frozen
class TwoByTwo(Game):
    """A 2x2 game whose payoffs are not known, as in many imported logs."""

    lower_is_better: bool = attrs.field(default=False, kw_only=True)
    stages = (Stage("move", SEATS),)

    def legal(self, stage: str, seat: int, earlier: Round) -> Sequence[Action]:
        return ACTIONS

    def pay(self, round: Round) -> tuple[float, ...]:
        return math.nan, math.nan

    def is_legal(self, lines: Sequence[Line], intended: Sequence[Line]) -> bool:
        return len(lines) == len(intended) == 2 and all(
            isinstance(line, str) and not line.strip("CD") and len(line) == len(lines[0])
            for line in (*lines, *intended)
        )

    def line(self, actions: Iterable[Any]) -> str:
        return "".join(actions)

    def action_named(self, word: str, legal: Sequence[Action]) -> Action:
        return values.one_of("c", "d", "cooperate", "defect")(word)[0].upper()


@attrs.frozen
class Matrix(TwoByTwo):
    """A 2x2 game with its payoffs, as `[payoffs]` gives it."""

    cells: tuple[Cell, Cell, Cell, Cell]
    """The points of each of `OUTCOMES`, with seat 1's action first."""

    @classmethod
    def symmetric(
        cls, reward: float = 3, sucker: float = 0, temptation: float = 5, punishment: float = 1
    ) -> "Matrix":
        return cls(((reward,) * 2, (sucker, temptation), (temptation, sucker), (punishment,) * 2))

    def changed(self, keys: Mapping[str, Any]) -> "Matrix":
        """Return the matrix with the cells, and then the symmetric payoffs, that `keys` name."""
        cells = [
            list(keys.get(name, cell)) for name, cell in zip(OUTCOMES, self.cells, strict=True)
        ]
        for outcome, name in enumerate(DILEMMA_KEYS):
            if name in keys:
                cells[outcome][0] = cells[MIRRORED[outcome]][1] = keys[name]
        cc, cd, dc, dd = ((first, second) for first, second in cells)
        lower_is_better = keys.get("lower_is_better", self.lower_is_better)
        return Matrix((cc, cd, dc, dd), lower_is_better=lower_is_better)

    @property
    def checks(self) -> dict[str, values.Check]:
        return {"payoffs": payoff_keys, **PAYOFF_KEYS}

    @property
    def table(self) -> dict[str, Any]:
        return {"payoffs": self.keys}

    @property
    def keys(self) -> dict[str, Any]:
        """The `[payoffs]` table that gives this matrix."""
        if self.is_symmetric and not self.lower_is_better:
            return dict(zip(DILEMMA_KEYS, self.payoffs(1), strict=True))
        cells = dict(zip(OUTCOMES, map(list, self.cells), strict=True))
        return {**cells, "lower_is_better": self.lower_is_better}

    @cached_property
    def _by_seat(self) -> tuple[tuple[float, ...], ...]:
        return tuple(cell[0] for cell in self.cells), tuple(self.cells[i][1] for i in MIRRORED)

    def payoffs(self, seat: int) -> tuple[float, ...]:
        """Return a seat's points for each outcome, as that seat sees it."""
        return self._by_seat[seat - 1]

    def utilities(self, seat: int) -> tuple[float, ...]:
        """Return a seat's payoffs, signed so that more is better."""
        return tuple(-points if self.lower_is_better else points for points in self.payoffs(seat))

    def pay(self, round: Round) -> tuple[float, ...]:
        return self.cells[OUTCOME_FOR[1][round]]

    def totals(self, lines: Sequence[Line]) -> tuple[float, ...]:
        one, two = map(str, lines)
        # Counting the pairs themselves would add a twentieth to a long run of classics.
        cc = sum(map(eq, one, two.replace("D", "-")))
        cd, dc = one.count("C") - cc, two.count("C") - cc
        dd = len(one) - cc - cd - dc
        (r1, s1, t1, p1), (r2, s2, t2, p2) = self._by_seat
        # Replay compares these to the last bit, so the order of the terms is part of the format.
        return cc * r1 + cd * s1 + dc * t1 + dd * p1, cc * r2 + dc * s2 + cd * t2 + dd * p2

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
        """The game's name, if it is one of `NAMED`."""
        return next((name for name, matrix in NAMED.items() if matrix == self), None)


NAMED = {
    "prisoners-dilemma": Matrix.symmetric(),
    "stag-hunt": Matrix.symmetric(reward=5, sucker=0, temptation=3, punishment=1),
    "chicken": Matrix.symmetric(reward=3, sucker=1, temptation=5, punishment=0),
    "harmony": Matrix.symmetric(reward=5, sucker=1, temptation=3, punishment=0),
    "battle-of-the-sexes": Matrix(((10, 7), (0, 0), (0, 0), (7, 10))),
    "matching-pennies": Matrix(((1, -1), (-1, 1), (-1, 1), (1, -1))),
}


def payoff_keys(given: Any) -> dict[str, Any]:
    """Return the checked keys that a named game or a `[payoffs]` table sets."""
    if isinstance(given, str):
        name = values.one_of(*NAMED)(given.replace("'", "").replace("’", ""))
        return dict(zip(OUTCOMES, NAMED[name].cells, strict=True))
    keys: dict[str, Any] = values.table(given, PAYOFF_KEYS)
    if keys.keys() & OUTCOMES:
        if mixed := next((name for name in DILEMMA_KEYS if name in keys), None):
            raise InputError(f"{mixed}: it cannot stand beside cells such as CC. Use one form.")
        if missing := next((name for name in OUTCOMES if name not in keys), None):
            raise InputError(
                f"{missing}: this cell is missing. Write {missing} = [seat 1's points, seat 2's]."
            )
    return keys
