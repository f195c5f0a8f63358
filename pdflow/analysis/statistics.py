"""Intervals and tests whose unit is the game. docs/statistics.md gives the reasons."""

import math
from collections.abc import Sequence

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

TAIL = 0.025
_BACKSTOP_TAIL = 0.2


@attrs.frozen
class Estimate:
    value: float | None
    """None if it was never seen."""
    interval: tuple[float, float] | None

    def exact(self) -> "Estimate":
        """For a figure that the rules leave no room to be otherwise."""
        return self if self.value is None else Estimate(self.value, (self.value, self.value))

    def named(self, name: str) -> dict[str, float | list[float] | None]:
        return {name: self.value, f"{name}_ci": list(self.interval) if self.interval else None}


def ratios(
    totals: Floats, counts: Floats, fixed: Flags, bounds: tuple[float, float] = (0, 1)
) -> list[Estimate]:
    """Each figure's total over its count, with a 95% interval.

    `totals` and `counts` are indexed by pair, game and figure. `fixed`, by pair or by pair and
    figure, marks where chance plays no part. `bounds` are the least and the most that one count
    can add.
    """
    least, span = bounds[0], bounds[1] - bounds[0]
    with np.errstate(divide="ignore", invalid="ignore"):
        values = totals.sum((0, 1)) / counts.sum((0, 1))
        low = high = np.full_like(values, np.nan)
        if totals.shape[1] > 1 and span:
            low, high = _share_interval((totals - least * counts) / span, counts, fixed)
            # Rounding must not put an estimate outside its own interval.
            low = np.minimum(least + span * low, values)
            high = np.maximum(least + span * high, values)
    return [
        Estimate(None if math.isnan(value) else value, (a, b) if a <= b else None)
        for value, a, b in zip(values.tolist(), low.tolist(), high.tolist(), strict=True)
    ]


def _share_interval(totals: Floats, counts: Floats, fixed: Flags) -> tuple[Floats, Floats]:
    """NaN where no game that counts was open to chance."""
    games, whole = totals.shape[1], counts.sum((0, 1))
    share = np.clip(totals.sum((0, 1)) / whole, 0, 1)
    chancy = ~fixed.reshape(len(fixed), 1, -1)
    totals, counts = totals * chancy, counts * chancy

    # The linearised variance of a ratio. The pairs are fixed, so only spread within one counts.
    residuals = totals - share * counts
    quiet = np.ptp(residuals, axis=1) <= 1e-9 * counts.max(axis=1)
    parts = np.where(quiet, 0, games * residuals.var(axis=1, ddof=1)) / whole**2
    variance = parts.sum(0)
    freedom = (games - 1) * variance**2 / (parts**2).sum(0)  # Satterthwaite

    # Korn and Graubard: Clopper-Pearson at the size that independent moves would need for this
    # variance, shrunk for the variance's own uncertainty. At worst a game is worth one move.
    shrink = (special.ndtri(TAIL) / special.stdtrit(freedom, TAIL)) ** 2
    size = np.maximum(share * (1 - share) / variance * shrink, _even_games(counts))
    hits, misses = size * share, size * (1 - share)
    low = special.betaincinv(hits, misses + 1, TAIL)
    high = special.betaincinv(hits + 1, misses, 1 - TAIL)

    # Games that all came out alike do not show that the next one would. Leave room for as many
    # contrary games as could have gone unseen. Where this is all the interval has, it must hold
    # the full 95%; beside a variance, that much would make intervals too wide in simulation.
    calm = counts * quiet[:, None]
    calm_count, calm_total = calm.sum((0, 1)), (totals * quiet[:, None]).sum((0, 1))
    unseen = 1 - np.where(variance > 0, _BACKSTOP_TAIL, TAIL) ** (1 / _even_games(calm))
    low = np.fmin(low, share - unseen * calm_total / whole)
    high = np.fmax(high, share + unseen * (calm_count - calm_total) / whole)
    return np.clip(low, 0, 1), np.clip(high, 0, 1)


def _even_games(counts: Floats) -> Floats:
    """How many games of equal weight would say as much as these (Kish)."""
    games: Floats = counts.sum((0, 1)) ** 2 / (counts**2).sum((0, 1))
    return games


def paired_test(differences: Floats, scripted: Flags) -> float | None:
    """The two-sided p-value of a t-test that the differences, by pair and game, average to zero.

    `scripted` marks the pairs whose moves owe nothing to chance. With no others there is no test.
    """
    if scripted.all():
        return None
    total = abs(differences.sum())
    if total <= 1e-9 * np.abs(differences).sum():
        return 1.0
    # Few or equal differences can show no spread by luck, so p stays at or above the chance that
    # all would lean one way. Scripted games repeat each other, and count as one between them.
    changed = differences != 0
    least = min(1.0, 2.0 ** (1 - int(changed[~scripted].sum() + changed[scripted].any())))
    # As in the intervals, only spread within a pair is chance, if there are games to show it.
    strata = differences if differences.shape[1] > 1 else differences.T
    games = strata.shape[1]
    if not np.ptp(strata, axis=1).any():
        return least
    parts = games * strata.var(axis=1, ddof=1)
    freedom = (games - 1) / ((parts / parts.sum()) ** 2).sum()
    return max(least, 2 * float(special.stdtr(freedom, -total / math.sqrt(parts.sum()))))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's step-down correction. A test that could not be made is not one of the family."""
    ranked = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    corrected: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, index) in enumerate(ranked):
        corrected[index] = highest = min(1.0, max(highest, p * (len(ranked) - rank)))
    return corrected
