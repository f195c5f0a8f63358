"""Intervals and tests over games or levels. docs/reference/statistics.md gives the reasons."""

import math
from collections.abc import Sequence

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]

ALPHA = 0.05
TAIL = ALPHA / 2
_BACKSTOP_TAIL = 0.2
_ENTANGLED = 1.25
"""Each game is in the others' baselines, so their mean varies more than their spread says."""
_REACH = 1.8
"""The standard errors that untried branches can do at worst. A 95% interval goes a little past."""


@attrs.frozen
class Estimate:
    value: float | None
    """The figure, or None if it was never seen."""
    interval: tuple[float, float] | None

    def exact(self) -> "Estimate":
        """Mark a figure that the rules leave no room to be otherwise."""
        return self if self.value is None else Estimate(self.value, (self.value, self.value))


@attrs.frozen(eq=False)
class Strata:
    """Games, sorted into the pairs that played them. Only spread within a pair is chance."""

    blocks: Sequence[Indices]
    """Indices of games: a block for each size of stratum from 2, with a row for each stratum."""
    repeated: bool
    """Whether any pair played more than one game."""

    @classmethod
    def of(cls, pairs: Indices) -> "Strata":
        """Build the strata from each game's pair, given in rising order."""
        _, starts, sizes = np.unique(pairs, return_index=True, return_counts=True)
        blocks = [starts[sizes == size, None] + np.arange(size) for size in np.unique(sizes)]
        # A lone game shows no spread, so all such games form one stratum. That errs wide.
        blocks = [block if block.shape[1] > 1 else block.T for block in blocks if block.size > 1]
        return cls(blocks, bool(sizes.max() > 1))


def ratios(
    totals: Floats,
    counts: Floats,
    strata: Strata,
    fixed: Flags,
    bounds: tuple[float, float] = (0, 1),
    *,
    skewed: bool = False,
) -> list[Estimate]:
    """Each figure's total over its count, with a 95% interval.

    `totals` and `counts` are indexed by game and figure. `fixed`, by game or by game and figure,
    marks where chance plays no part. `bounds` are the least and the most that one count can add.
    `skewed` is for figures that may owe most to rare games, which the spread then fails to show.
    """
    least, span = bounds[0], bounds[1] - bounds[0]
    with np.errstate(all="ignore"):
        values = totals.sum(0) / counts.sum(0)
        low = high = np.full_like(values, np.nan)
        if strata.repeated and span:
            shares = (totals - least * counts) / span
            low, high = _share_interval(shares, counts, strata, fixed, skewed)
            # Rounding must not put an estimate outside its own interval.
            low = np.minimum(least + span * low, values)
            high = np.maximum(least + span * high, values)
    return [
        Estimate(None if math.isnan(value) else value, (a, b) if a <= b else None)
        for value, a, b in zip(values.tolist(), low.tolist(), high.tolist(), strict=True)
    ]


def ratios_by_subject(
    totals: Floats, counts: Floats, subjects: NDArray[np.int32], bounds: tuple[float, float]
) -> list[Estimate]:
    """Estimate ratios with each person's games as one unit, and all people as one stratum."""
    people, unit = np.unique(subjects, return_inverse=True)
    pooled = np.zeros((2, len(people), totals.shape[1]))
    np.add.at(pooled[0], unit, totals)
    np.add.at(pooled[1], unit, counts)
    strata = Strata.of(np.zeros(len(people), np.intp))
    return ratios(pooled[0], pooled[1], strata, np.zeros(len(people), bool), bounds)


def _share_interval(
    totals: Floats, counts: Floats, strata: Strata, fixed: Flags, skewed: bool
) -> tuple[Floats, Floats]:
    """Return the ends of each share's interval: NaN if no game that counts was open to chance."""
    whole = counts.sum(0)
    share = np.clip(totals.sum(0) / whole, 0, 1)
    random = ~fixed.reshape(len(fixed), -1)
    totals, counts = totals * random, counts * random

    # The linearised variance of a ratio, with Satterthwaite's degrees of freedom.
    residuals, alike = totals - share * counts, np.ones(totals.shape, bool)
    variance, squares = np.zeros((2, len(whole)))
    most = max(rows.shape[1] for rows in strata.blocks) - 1
    for rows in strata.blocks:
        block, games = residuals[rows], rows.shape[1]
        flat = np.ptp(block, axis=1) <= 1e-9 * counts[rows].max(axis=1)
        alike[rows] = flat[:, None]
        parts = np.where(flat, 0, games * block.var(axis=1, ddof=1)) / whole**2
        variance += parts.sum(0)
        squares += (parts**2).sum(0) * (most / (games - 1))
    freedom = most * variance**2 / squares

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
    alike_counts = counts * alike
    alike_count, alike_total = alike_counts.sum(0), (totals * alike).sum(0)
    unseen = unseen_share(alike_counts, variance > 0)
    low = np.fmin(low, share - unseen * alike_total / whole)
    high = np.fmax(high, share + unseen * (alike_count - alike_total) / whole)

    # Room for one more game, at either extreme. Two games leave that much room anyway.
    if skewed:
        games = _even_games(counts)
        extra = (games > 2) / (games + 1) / whole
        low = share - np.hypot(share - low, extra * totals.sum(0))
        high = share + np.hypot(high - share, extra * (counts - totals).sum(0))
    return np.clip(low, 0, 1), np.clip(high, 0, 1)


def unseen_share(counts: Floats, others_vary: Flags | np.bool_) -> Floats:
    """The share of contrary games that could have gone unseen among these."""
    share: Floats = 1 - np.where(others_vary, _BACKSTOP_TAIL, TAIL) ** (1 / _even_games(counts))
    return share


def _even_games(counts: Floats) -> Floats:
    """Count the games of equal weight that would say as much as these (Kish)."""
    games: Floats = counts.sum(0) ** 2 / (counts**2).sum(0)
    return games


@attrs.frozen
class Allowance:
    """What the spread of the games cannot show, in the units of the figure."""

    error: float = 0
    """A standard error."""
    below: float = 0
    above: float = 0
    """How far the figure would move if all that was never tried were at its worst or best."""

    @classmethod
    def of_change(
        cls, added: Sequence["Allowance"], taken: Sequence["Allowance"], pairs: int
    ) -> "Allowance":
        """Combine allowances for a change. Conditions may all have missed the same branch."""
        plus, minus = (
            cls(*np.sum([attrs.astuple(each) for each in some], 0) / pairs)
            for some in (added, taken)
        )
        return cls(
            max(plus.error, minus.error),
            math.hypot(plus.below, minus.above),
            math.hypot(plus.above, minus.below),
        )


def ratio_with_allowance(
    totals: Floats,
    counts: Floats,
    strata: Strata,
    bounds: tuple[float, float],
    allowance: Allowance,
) -> tuple[Estimate, float]:
    """A figure with its 95% interval, and the two-sided p-value that it is zero."""
    value = float(totals.sum() / counts.sum())
    # Relative to the bounds, or the squares of tiny payoffs would vanish.
    unit = max(map(abs, bounds)) or 1
    residuals = (totals - value * counts) / unit / counts.sum()
    spread = squares = 0.0
    for rows in strata.blocks:
        parts = _ENTANGLED * rows.shape[1] * residuals[rows].var(axis=1, ddof=1)
        spread, squares = spread + parts.sum(), squares + (parts**2).sum() / (rows.shape[1] - 1)

    def side(reach: float) -> tuple[float, float]:
        """The standard error, and Satterthwaite's degrees of freedom."""
        variance = spread + (allowance.error / unit) ** 2 + (reach / unit / _REACH) ** 2
        freedom = variance**2 / squares if squares > 1e-6 * variance**2 else 1e6
        # Rounding alone must never pass for a change.
        return max(math.sqrt(variance), 1e-12), freedom

    sides = side(allowance.below), side(allowance.above)
    down, up = (-error * special.stdtrit(freedom, TAIL) * unit for error, freedom in sides)
    error, freedom = sides[value < 0]
    ends = np.clip([value - down, value, value + up], *bounds)
    # Equal figures must not differ by their rounding errors, or one would be ranked first.
    low, mean, high = (float(f"{x:.12g}") if abs(x) > 1e-13 * unit else 0.0 for x in ends)
    p_value = 2 * float(special.stdtr(freedom, -abs(value / unit) / error))
    return Estimate(mean, (low, high) if strata.repeated else None), p_value


def sum_of_ratios(totals: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """Return totals and counts by game, whose ratio is the sum of several ratios.

    The arguments are indexed by ratio and game. A ratio to be subtracted has negative totals.
    Where the games differ in length, the result has the sum's linearised variance.
    """
    mean, sizes = counts.mean(0), np.abs(totals)
    if (counts != counts[0]).any():
        whole = counts.sum(1, keepdims=True)
        values = totals.sum(1, keepdims=True) / whole
        totals = values * mean + (totals - values * counts) / whole * mean.sum()
        sizes = np.abs(totals) + np.abs(values) * mean
    # Totals that cancel must leave no rounding error, which would count as a game that differed.
    summed = totals.sum(0)
    return np.where(np.abs(summed) > 1e-14 * sizes.sum(0), summed, 0), mean


def paired_test(differences: Floats, strata: Strata, deterministic: Flags) -> float | None:
    """The two-sided p-value of a t-test that the games' differences average to zero.

    `deterministic` marks the games whose moves owe nothing to chance. A test needs some others.
    """
    if deterministic.all():
        return None
    # Squares of tiny payoffs would vanish. Scaling by a power of two rounds nothing.
    differences = np.ldexp(differences, -math.frexp(np.abs(differences).max())[1])
    total = abs(differences.sum())
    if total <= 1e-9 * np.abs(differences).sum():
        return 1.0
    # Few or equal differences can show no spread by luck, so p stays at or above the chance that
    # all would lean one way. Deterministic games repeat each other, and count as one between them.
    changed = differences != 0
    signs = int(changed[~deterministic].sum() + changed[deterministic].any())
    least = min(1.0, 2.0 ** (1 - signs))
    blocks = [differences[rows] for rows in strata.blocks]
    if not any((np.ptp(block, axis=1) > 1e-100).any() for block in blocks):
        return least
    games = np.concatenate([np.full(*block.shape) for block in blocks])
    parts = games * np.concatenate([block.var(axis=1, ddof=1) for block in blocks])
    most = games.max() - 1
    freedom = most / ((parts / parts.sum()) ** 2 * (most / (games - 1))).sum()
    return max(least, 2 * float(special.stdtr(freedom, -total / math.sqrt(parts.sum()))))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's step-down correction. A test that could not be made is not one of the family."""
    ranked = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    corrected: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, index) in enumerate(ranked):
        corrected[index] = highest = min(1.0, max(highest, p * (len(ranked) - rank)))
    return corrected


FEWEST_LEVELS = 4
"""The fewest sampled levels whose spread is trusted to show how far another might lie."""


@attrs.frozen(eq=False)
class Sample:
    """One figure at each level of a factor whose levels are a sample of many possible ones."""

    values: Floats
    covariance: Floats
    """The covariance that the luck of the games gives the values. Levels share their draws."""
    freedom: float
    """The degrees of freedom of that covariance. Infinite where chance plays no part."""

    @classmethod
    def of(
        cls,
        totals: Floats,
        counts: Floats,
        strata: Strata,
        fixed: Flags,
        allowances: Sequence[Allowance] = (),
    ) -> "Sample":
        """Take each level's ratio. `totals` and `counts` are indexed by level and game."""
        whole = counts.sum(1, keepdims=True)
        values = totals.sum(1, keepdims=True) / whole
        covariance, freedom = np.zeros((len(values), len(values))), 0
        if fixed.all():
            return cls(values[:, 0], covariance, math.inf)
        residuals = (totals - values * counts) / whole
        for rows in strata.blocks:
            block, games = residuals[:, rows], rows.shape[1]
            centred = (block - block.mean(2, keepdims=True)).reshape(len(values), -1)
            covariance += games / (games - 1) * centred @ centred.T
            freedom += rows.size - len(rows)
        if allowances:
            unseen = [a.error**2 + (max(a.below, a.above) / _REACH) ** 2 for a in allowances]
            covariance = _ENTANGLED * covariance + np.diag(unseen)
        return cls(values[:, 0], covariance, freedom)

    @property
    def is_exact(self) -> bool:
        return self.freedom == math.inf

    @property
    def varies(self) -> bool:
        return bool(np.ptp(self.values) > 1e-9 * np.abs(self.values).max())

    @property
    def shared_variance(self) -> float:
        """The variance of the luck that all levels have in common, which their spread hides."""
        between_levels = ~np.eye(len(self.values), dtype=bool)
        return max(0.0, float(self.covariance[between_levels].mean()))

    @property
    def p_equal(self) -> float | None:
        """The p-value that all levels have one true value.

        It is the F-test of a repeated-measures ANOVA, with Greenhouse and Geisser's correction.
        """
        if not self.freedom:
            return None
        if not self.varies:
            return 1.0
        unit = np.abs(self.values).max()
        centring = np.eye(len(self.values)) - 1 / len(self.values)
        luck = centring @ self.covariance @ centring / unit / unit
        if luck.trace() < 1e-18:
            # Games of chance that all agree can do so by luck, as in `paired_test`.
            return float(2.0**-self.freedom)
        freedom = luck.trace() ** 2 / (luck**2).sum()
        ratio = ((centring @ self.values / unit) ** 2).sum() / luck.trace()
        return float(special.fdtrc(freedom, freedom * self.freedom, ratio))


def across_levels(
    samples: Sequence[Sample], found: Estimate, p_value: float | None, bounds: tuple[float, float]
) -> tuple[Estimate, float]:
    """Widen an estimate and its test, whose unit is the game, to take the level as the unit.

    The variance is that of the mean over each sample's levels, plus the luck that they share
    (after Clark, 1973). The result is never surer than the games alone allow.
    """
    value, unit = found.value or 0.0, max(map(abs, bounds)) or 1
    fewest = min(len(each.values) for each in samples)
    parts = [
        (float((each.values / unit).var(ddof=1)) / len(each.values), len(each.values) - 1.0)
        for each in samples
        if each.varies
    ]
    # So few levels, or equal ones with no test of games behind them, can agree by luck.
    by_luck = fewest < FEWEST_LEVELS or (not parts and p_value is None)
    least = max(p_value or 0, 2.0 ** (1 - fewest) if by_luck else 0) if value else 1.0
    if not parts or not samples[0].freedom:
        return found, least
    parts.append((max(each.shared_variance for each in samples) / unit / unit, samples[0].freedom))
    variance = sum(part for part, _ in parts)
    freedom = 1 / sum((part / variance) ** 2 / its for part, its in parts)
    error = math.sqrt(variance) * unit
    reach = -error * float(special.stdtrit(freedom, TAIL))
    low, high = found.interval or (value, value)
    interval = min(low, max(value - reach, bounds[0])), max(high, min(value + reach, bounds[1]))
    p_value = 2 * float(special.stdtr(freedom, -abs(value) / error))
    return Estimate(value, interval), max(least, p_value)
