"""A log's points: its own, those of `--payoffs`, or none."""

import attrs
import numpy as np
from numpy.typing import NDArray

from pdflow import values
from pdflow.errors import InputError
from pdflow.game.matrix import MIRRORED, OUTCOMES, Matrix
from pdflow.logs.rounds import Rounds


@attrs.frozen
class Payment:
    matrices: list[Matrix | None]
    """For each condition. None where the outcome of a round does not tell its points."""
    has_points: bool
    warnings: list[str] = attrs.Factory(list)


def _first(flags: NDArray[np.bool_]) -> tuple[int, int]:
    """The side and the index of the first row that is flagged."""
    index = int(flags.any(0).argmax())
    return int(flags[:, index].argmax()), index


def payment(rounds: Rounds, payoffs: Matrix | None) -> Payment:
    conditions = len(rounds.condition.names) - 1
    given, outcome = ~np.isnan(rounds.points), 2 * rounds.defects + rounds.defects[::-1]
    if payoffs:
        due = np.array(payoffs.payoffs(1))[outcome]
        if (wrong := given & ~np.isclose(rounds.points, due, rtol=1e-9, atol=0)).any():
            side, index = place = _first(wrong)
            raise InputError(
                f"row {rounds.rows[index]} gives {_player(rounds, side, index)} "
                f"{rounds.points[place]:.10g} points for {_played(outcome[place])}, and --payoffs "
                f"gives {due[place]:.10g}. Check its order (R,S,T,P) and that of --labels (C,D), "
                "or leave it out to take the log's own points."
            )
        return Payment([payoffs] * conditions, True)
    if not given.any():
        return Payment([None] * conditions, False)
    if (lacking := rounds.counted & ~given).any():
        side, index = _first(lacking)
        raise InputError(
            f"row {rounds.rows[index]} has no points for {_player(rounds, side, index)}. Fill "
            "them in, or give --payoffs R,S,T,P."
        )
    return _inferred(rounds, outcome, conditions)


def _player(rounds: Rounds, side: int, index: int) -> str:
    return rounds.players.names[int(rounds.players.codes[side, index])]


def _played(outcome: int) -> str:
    return " against ".join(OUTCOMES[outcome])


def _inferred(rounds: Rounds, outcome: NDArray[np.intp], conditions: int) -> Payment:
    cell = 8 * (rounds.condition.codes - 1) + np.array([[0], [4]]) + outcome
    least, most = np.full((2, 8 * conditions), np.nan)
    np.fmin.at(least, cell, rounds.points)
    np.fmax.at(most, cell, rounds.points)
    uneven = least < most
    matrices = [
        None if varies.any() else _matrix(paid)
        for paid, varies in zip(least.reshape(-1, 2, 4), uneven.reshape(-1, 8), strict=True)
    ]
    if not uneven.any():
        return Payment(matrices, True)
    alike = rounds.counted & (cell == uneven.argmax())
    one = _first(alike)
    other = _first(alike & (rounds.points != rounds.points[one]))
    warning = (
        f"Rows {rounds.rows[one[1]]} and {rounds.rows[other[1]]} pay {rounds.points[one]:.10g} and "
        f"{rounds.points[other]:.10g} for the same moves, {_played(outcome[one])}. The points are "
        "taken as written. Check that they are each round's, and not running totals."
    )
    return Payment(matrices, True, [warning])


def _matrix(paid: NDArray[np.float64]) -> Matrix | None:
    """From each seat's points for each outcome, which are NaN where it never came about."""
    if not (np.abs(paid[0] - paid[1]) > 0).any():
        paid = np.array([np.fmax(*paid)] * 2)
    if np.isnan(paid).any():
        return None
    first, second = ([values.points(points) for points in seat] for seat in paid.tolist())
    cc, cd, dc, dd = ((first[i], second[MIRRORED[i]]) for i in range(4))
    return Matrix((cc, cd, dc, dd))
