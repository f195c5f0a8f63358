"""Games of two seats that choose at once among labelled actions, such as rock-paper-scissors."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product

import attrs

from pdflow import values
from pdflow.errors import InputError
from pdflow.games.game import MAX_ACTIONS, Action, Facts, Figure, Game, Round, Stage, Wording
from pdflow.values import key

Table = tuple[tuple[tuple[float, ...], ...], ...]
_CELL = values.several(values.points, 2, 2)
_MOST_DESCRIBED = 4
"""The most actions of a matrix whose cells a sentence lists."""


@attrs.frozen(kw_only=True)
class MatrixGame(Game):
    """A table of points, with a row for each of seat 1's actions and a column for seat 2's."""

    NAME = "matrix"
    TITLE = "matrix game"
    stages = (Stage("move", (1, 2)),)
    FIGURES = (
        Figure(
            "shares",
            "Share",
            lambda game, round, seat: round[seat - 1],
            "how often a player chose each action",
            parts=lambda game: game.actions,
        ),
    )
    WORDING = Wording(
        rules="You and another player each choose one of {options} at the same time. This is "
        "repeated over several rounds, and your goal is the most points in all.\n{payoff_table}",
        questions=("Which do you choose: {options}? Reply with your choice alone.",),
        history_line="Round {round}: you chose {action}, they chose {opponent_action}, and you "
        "got {points}.",
    )

    actions: tuple[str, ...] = key(values.several(values.label, 2, MAX_ACTIONS))
    points: Table = key(values.several(values.several(_CELL, 1, MAX_ACTIONS), 1, MAX_ACTIONS))

    def __attrs_post_init__(self) -> None:
        if len({label.casefold() for label in self.actions}) < (size := len(self.actions)):
            raise InputError("actions: two are the same. Give each a name of its own.")
        if {len(self.points), *map(len, self.points)} != {size}:
            raise InputError(
                f"points: with {size} actions it needs {size} rows of {size} cells. Write "
                "points[i][j] = [seat 1's, seat 2's]."
            )

    def legal(self, stage: str, seat: int, earlier: Round) -> Sequence[Action]:
        return self.actions

    @cached_property
    def _index(self) -> dict[Action, int]:
        return {label: index for index, label in enumerate(self.actions)}

    def pay(self, round: Round) -> tuple[float, ...]:
        return self.points[self._index[round[0]]][self._index[round[1]]]

    @cached_property
    def is_symmetric(self) -> bool:
        return all(self.pay((a, b))[0] == self.pay((b, a))[1] for a, b in self._pairs)

    @property
    def _pairs(self) -> Iterator[tuple[str, str]]:
        return product(self.actions, self.actions)

    @cached_property
    def _tables(self) -> dict[int, str]:
        """By seat, the points in words."""

        def line(own: str, other: str, step: int) -> str:
            mine, theirs = map(values.plain, self.pay((own, other)[::step])[::step])
            points = f"you get {mine} and they get {theirs}"
            return f"If you choose {own} and they choose {other}, {points}."

        steps = {1: 1, 2: -1}
        return {
            n: "\n".join(line(*pair, step) for pair in self._pairs) for n, step in steps.items()
        }

    def question_facts(self, stage: str, seat: int, earlier: Round) -> Facts:
        return {"payoff_table": self._tables[seat]}

    @property
    def description(self) -> str:
        chose = f"In each round, two players chose at once among {len(self.actions):,} actions."
        if len(self.actions) > _MOST_DESCRIBED:
            return chose
        cells = (
            f"{' and '.join(map(values.plain, self.pay(pair)))} for {' against '.join(pair)}"
            for pair in self._pairs
        )
        return f"{chose} The points of seats 1 and 2 were {'; '.join(cells)}."


@attrs.frozen(kw_only=True)
class RockPaperScissors(MatrixGame):
    NAME = "rock-paper-scissors"
    TITLE = "game of rock-paper-scissors"
    WORDING = attrs.evolve(
        MatrixGame.WORDING,
        rules="You are playing rock-paper-scissors against another player, over several rounds. "
        "Rock beats Scissors, Scissors beats Paper, and Paper beats Rock. A win gives you 1 point, "
        "a loss -1 and a tie 0. Your goal is the most points in all.",
    )

    description = "A win gave 1 point, a tie 0 and a loss -1."

    # These are no keys here.
    actions: tuple[str, ...] = ("Rock", "Paper", "Scissors")
    points: Table = (
        ((0, 0), (-1, 1), (1, -1)),
        ((1, -1), (0, 0), (-1, 1)),
        ((-1, 1), (1, -1), (0, 0)),
    )
