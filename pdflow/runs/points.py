"""Signs that a log's points are not what they seem: penalties, or running totals."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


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


def _alike(outcome: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Pair each round with the next that has the same outcome."""
    order = np.argsort(outcome, kind="stable")
    same = np.diff(outcome[order]) == 0
    return order[:-1][same], order[1:][same]


def find_totals(
    points: Floats, outcome: NDArray[np.intp], begins: NDArray[np.bool_]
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
    points: Floats, step: Floats, outcome: NDArray[np.intp], begins: NDArray[np.bool_] | None = None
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
