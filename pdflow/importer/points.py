"""A log's points: its own, those of `--payoffs`, or none. What it does not say stays unknown."""

import attrs
import numpy as np
from numpy.typing import NDArray

from pdflow import values
from pdflow.errors import InputError
from pdflow.games.matrix import MIRRORED, OUTCOMES, Matrix
from pdflow.importer.games import Sorted
from pdflow.importer.rounds import Rounds

Floats = NDArray[np.float64]
Outcomes = NDArray[np.integer]
"""Indices into `OUTCOMES`."""


@attrs.frozen
class Payment:
    """What is known of a log's points."""

    matrices: list[Matrix | None]
    """Each condition's matrix, or None unless both seats' points are known for every outcome."""
    has_points: bool
    warnings: list[str] = attrs.Factory(list)


def _first(flags: NDArray[np.bool_]) -> tuple[int, int]:
    """Find the side and the index of the first row that is flagged."""
    index = int(flags.any(0).argmax())
    return int(flags[:, index].argmax()), index


def payment(
    rounds: Rounds, games: Sorted, payoffs: Matrix | None, lower_is_better: bool | None
) -> Payment:
    """Check the points, and find each condition's matrix. `lower_is_better` is None if not told."""
    conditions = len(rounds.condition.names) - 1
    given = ~np.isnan(rounds.points)
    outcome: Outcomes = 2 * rounds.defects.astype(np.int8) + rounds.defects[::-1]
    cell = 8 * (rounds.condition.codes - 1) + np.array([[0], [4]], np.int8) + outcome
    least, most = np.full((2, 8 * conditions), np.nan)  # by condition, seat and outcome
    np.fmin.at(least, cell, rounds.points)
    np.fmax.at(most, cell, rounds.points)
    if (least < most).any():
        _refuse_totals(rounds, games, outcome)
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
        if lower_is_better is None:
            _refuse_penalties(np.array([payoffs.payoffs(1)] * 2), "in --payoffs", several=False)
        return Payment([payoffs] * conditions, True)
    if not given.any():
        if lower_is_better:
            raise InputError(
                "it has no points for --lower-is-better to rank by. Name their column with "
                "--column, or give --payoffs R,S,T,P."
            )
        return Payment([None] * conditions, False)
    if (lacking := rounds.counted & ~given).any():
        side, index = _first(lacking)
        raise InputError(
            f"row {rounds.rows[index]} has no points for {_player(rounds, side, index)}. Fill "
            "them in, or give --payoffs R,S,T,P."
        )
    if lower_is_better is None:
        sums, counts = (
            np.bincount(cell[given], weights, 8 * conditions).reshape(-1, 2, 4)
            for weights in (rounds.points[given], None)
        )
        means = sums / np.where(counts, counts, np.nan)
        for name, paid in zip(rounds.condition.names[1:], means, strict=True):
            where = f"under {name}" if conditions > 1 else "in this log"
            _refuse_penalties(paid, where, several=conditions > 1)
    matrices = list(map(_matrix, np.where(least == most, least, np.nan).reshape(-1, 2, 4)))
    if not (uneven := least < most).any():
        return Payment(matrices, True)
    return Payment(matrices, True, [_uneven(rounds, outcome, cell == uneven.argmax())])


def _player(rounds: Rounds, side: int, index: int) -> str:
    return rounds.players.names[int(rounds.players.codes[side, index])]


def _played(outcome: int) -> str:
    return " against ".join(OUTCOMES[outcome])


def cooperation_gains(paid: Floats) -> Floats:
    """List the differences that a social dilemma makes positive, as far as `paid` has them.

    `paid` is by seat and outcome, with NaN for the unknown. The differences are what the
    opponent's C adds to either move, and what CC pays over DD.
    """
    cc, cd, dc, dd = paid.T
    gains = np.concatenate([cc - cd, dc - dd, cc - dd])
    if np.isnan(gains).all():
        gains = np.subtract.outer(dc, cd).ravel()
    known: Floats = gains[~np.isnan(gains)]
    return known


def looks_like_penalties(paid: Floats) -> bool:
    """Whether the points make a social dilemma only as penalties, or with C and D swapped."""
    gains = cooperation_gains(paid)
    return bool((gains < 0).any() and (gains <= 0).all())


def _refuse_penalties(paid: Floats, where: str, *, several: bool) -> None:
    if not looks_like_penalties(paid):
        return
    known = np.where(np.isnan(paid[0]), paid[1], paid[0])
    shown = ", ".join(
        f"{points:.6g} for {_played(outcome)}"
        for outcome, points in enumerate(known)
        if not np.isnan(points)
    )
    raise InputError(
        f"the points {where} ({shown}) make a dilemma only as penalties, or with the labels "
        "swapped. Which is meant? If they are penalties, such as years in prison, add "
        "--lower-is-better. If the labels are swapped, give the word for cooperating first in "
        "--labels. If both are right as they are, add --higher-is-better."
        + (" Each holds for all conditions, so import apart any that differ." if several else "")
    )


def _refuse_totals(rounds: Rounds, games: Sorted, outcome: Outcomes) -> None:
    order = games.order
    begins = np.zeros(len(order), bool)
    begins[games.starts[:-1]] = True
    for part in np.split(
        np.arange(len(order)), np.flatnonzero(np.diff(rounds.condition.codes[0, order])) + 1
    ):
        for side in range(2):
            own = part[~np.isnan(rounds.points[side, order[part]])]
            at = order[own]
            points, played = rounds.points[side, at], outcome[side, at]
            if (pair := find_totals(points, played, begins[own])) is None:
                continue
            one, other = pair
            raise InputError(
                f"rows {rounds.rows[at[one]]} and {rounds.rows[at[other]]} give {points[one]:.10g} "
                f"and {points[other]:.10g} points for the same moves, {_played(played[one])}, and "
                "the column behaves like running totals, not like each round's points. Name the "
                "column of each round's points with --column. Or leave the totals unread, with "
                "--column points= or with --column points1= --column points2=, and give --payoffs "
                "R,S,T,P."
            )


def _alike(outcome: Outcomes) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Pair each round with the next that has the same outcome."""
    order = np.argsort(outcome, kind="stable")
    same = np.diff(outcome[order]) == 0
    return order[:-1][same], order[1:][same]


def find_totals(
    points: Floats, outcome: Outcomes, begins: NDArray[np.bool_]
) -> tuple[int, int] | None:
    """Find two rounds that show one seat's points, game after game, to be totals."""
    one, other = _alike(outcome)
    if not (differ := points[one] != points[other]).any():
        return None
    within, step = ~begins, np.diff(points, prepend=0)
    turns = np.diff(outcome % 2, prepend=0)[within]
    # Whatever the payoffs, a round's points fall when the opponent turns one way or the other.
    never_fall = min((turns > 0).sum(), (turns < 0).sum()) >= 5 and (
        (step[within] >= 0).all() or (step[within] <= 0).all()
    )
    if (
        never_fall
        or _adds_up(points, np.where(begins, points, step), outcome, begins)
        # A total may start from an endowment or from the last game's, and may lag by a round.
        or _adds_up(points[within], step[within], outcome[within])
        or _adds_up(points[within], step[within], np.roll(outcome, 1)[within])
    ):
        at = np.flatnonzero(differ)[other[differ].argmin()]
        return int(one[at]), int(other[at])
    return None


def _adds_up(
    points: Floats, step: Floats, outcome: Outcomes, begins: NDArray[np.bool_] | None = None
) -> bool:
    """Whether the same moves mostly add the same step, where the points themselves differ.

    A bonus that grows by the round adds a steady step too. Unlike that, totals have a step for
    each outcome, or a first round (`begins`) that pays just the step.
    """
    one, other = _alike(outcome)
    same = np.isclose(step[one], step[other], rtol=1e-6, atol=0)
    if begins is None:
        if len(np.unique(step[one][same].round(9))) < min(len(np.unique(outcome)), 2):
            return False
    elif 2 * same[opening := begins[one] != begins[other]].sum() <= opening.sum():
        return False
    telling = same & (step[one] != 0) & (points[one] != points[other])
    return bool(telling.sum() > 3 * (~same).sum())


def _uneven(rounds: Rounds, outcome: Outcomes, same_moves: NDArray[np.bool_]) -> str:
    """Warn of two rows that pay differently for the same moves."""
    one = _first(alike := rounds.counted & same_moves)
    other = _first(alike & (rounds.points != rounds.points[one]))
    return (
        f"Rows {rounds.rows[one[1]]} and {rounds.rows[other[1]]} pay {rounds.points[one]:.10g} and "
        f"{rounds.points[other]:.10g} for the same moves, {_played(outcome[one])}. The points are "
        "taken as written, and the report shows no payoff matrix for them."
    )


def _matrix(paid: Floats) -> Matrix | None:
    """Build a matrix from each seat's points for each outcome, unless one is NaN."""
    if np.isnan(paid).any():
        return None
    first, second = ([values.points(points) for points in seat] for seat in paid.tolist())
    cc, cd, dc, dd = ((first[i], second[MIRRORED[i]]) for i in range(4))
    return Matrix((cc, cd, dc, dd))
