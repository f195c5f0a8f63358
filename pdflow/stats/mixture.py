"""The likeliest mixture of pure strategies with one error rate (Dal Bó and Fréchette 2011).

A unit keeps one strategy, and departs from it in each move with the same probability. All that
matters of a unit is then how many moves it made, and how many departed from each strategy.
"""

from functools import cached_property

import attrs
import numpy as np
from scipy import special

from pdflow.stats.statistics import TAIL, Flags, Floats

MAX_ERROR_RATE = 0.2
"""The rate past which strategies describe nothing. People stay under 0.14, and a coin has 0.5."""
NO_UNIT = 1e-3
"""What the search leaves of a share that is zero is less than this much of one unit."""
_TINY = 1e-12
_MOST_STEPS, _STALL_STEPS = 2_000, 25
_FLAT = 0.02
"""The change in log-likelihood below which nothing is preferred."""
_ALIKE = 0.25
"""Two strategies are one if swapping them would bear on less than this much of one unit."""


@attrs.frozen(eq=False)
class Units:
    """One row for each kind of unit."""

    errors: Floats
    """The number of errors, by kind and strategy."""
    moves: Floats
    weights: Floats
    """How many units are of each kind."""

    @classmethod
    def merged(cls, errors: Floats, moves: Floats, weights: Floats) -> "Units":
        table = np.vstack([moves, errors.T]).astype(np.min_scalar_type(int(moves.max())))
        order = np.lexsort(table)
        table = table[:, order]
        first = np.flatnonzero(np.r_[True, (table[:, 1:] != table[:, :-1]).any(0)])
        kinds = table[:, first].astype(float)
        return cls(kinds[1:].T, kinds[0], np.add.reduceat(weights[order], first))

    @cached_property
    def fewest(self) -> Floats:
        fewest: Floats = self.errors.min(1)
        return fewest

    @cached_property
    def excess(self) -> Floats:
        """The errors past the best strategy's, by strategy and kind. Long games would underflow."""
        return np.ascontiguousarray((self.errors - self.fewest[:, None]).T)

    @cached_property
    def totals(self) -> tuple[float, float, float]:
        """The numbers of units, of moves and of fewest errors."""
        weights = self.weights
        return float(weights.sum()), float(weights @ self.moves), float(weights @ self.fewest)


@attrs.frozen(eq=False)
class Fit:
    shares: Floats
    error_rate: float
    log_likelihood: float


def _chances(units: Units, shares: Floats, odds: Floats) -> tuple[Floats, Floats]:
    """Return each trial's chance of every kind under each strategy, and under the mixture."""
    each = np.exp(odds[:, None, None] * units.excess)
    return each, (shares[:, None] @ each)[:, 0]


def _climb(
    units: Units, shares: Floats, error_rate: Floats, held: Flags, close: float
) -> tuple[Floats, Floats, Floats]:
    """EM from several starts at once, to within `close` of the greatest log-likelihood.

    Each trial keeps the total share of its `held` strategies. EM crawls where strategies are
    alike, so a step is stretched further for as long as that gains (over-relaxed EM).
    """
    count, moves, fewest = units.totals
    part = (shares * held).sum(1, keepdims=True)
    totals = np.where(held, part, 1 - part)
    together = (held[:, :, None] == held[:, None, :]).astype(float)

    def scaled(logs: Floats) -> Floats:
        raw = np.exp(logs)
        shares: Floats = totals * raw / (together @ raw[..., None])[..., 0]
        return np.maximum(shares, _TINY)

    trials = len(shares)
    best, stretch = np.full(trials, -np.inf), np.ones(trials)
    at = kept = np.column_stack([np.log(shares), special.logit(error_rate)])
    step, gap = np.zeros_like(at), np.full(trials, np.inf)
    earlier = best
    for number in range(1, _MOST_STEPS):
        shares, odds = scaled(at[:, :-1]), np.clip(at[:, -1], np.log(_TINY), 0)
        each, mixed = _chances(units, shares, odds)
        height = np.log(mixed) @ units.weights + fewest * odds - moves * np.logaddexp(0, odds)
        weights = (units.weights / mixed)[..., None]
        slopes = (each @ weights)[..., 0]
        errors = fewest + (shares * ((each * units.excess) @ weights)[..., 0]).sum(1)
        rate = np.clip(errors / moves, _TINY, 0.5)
        here = np.column_stack([np.log(shares), odds])
        moved = scaled(np.log(shares * slopes + 1e-300))
        ahead = np.column_stack([np.log(moved), special.logit(rate)])
        # The log-likelihood is concave in the shares, so its slopes bound what is left to gain.
        left = (shares * (together * slopes[:, None]).max(2)).sum(1) - count
        left += moves * np.abs(rate - special.expit(odds))

        gained = (height >= best) | (stretch == 1)
        best, gap = np.where(gained, height, best), np.where(gained, left, gap)
        kept = np.where(gained[:, None], here, kept)
        step = np.where(gained[:, None], ahead - here, step)
        if number % _STALL_STEPS == 0:  # that bound is loose where the likelihood is nearly flat
            gap, earlier = np.minimum(gap, best - earlier), best
        if gap.max() < close:
            break
        stretch = np.where(gained, np.minimum(2 * stretch, 1e6), np.maximum(stretch / 16, 1))
        at = kept + np.clip(stretch[:, None] * step, -3, 3)
    last = kept + step  # a plain step never loses, and is exact where each unit is clear
    return np.exp(last[:, :-1]), special.expit(last[:, -1]), best


def fit(units: Units) -> Fit:
    """The likelihood can have more than one peak in the error rate, so several are tried."""
    rates, size = np.array([0.01, 0.15, 0.4]), units.errors.shape[1]
    even = np.full((len(rates), size), 1 / size)
    shares, rates, heights = _climb(units, even, rates, even < 0, 0.1)
    best = [heights.argmax()]
    # Where nothing fits the search is at its slowest, and its last digits tell nothing.
    close = 1e-4 if rates[best[0]] < 1.25 * MAX_ERROR_RATE else 0.1
    shares, rates, heights = _climb(units, shares[best], rates[best], even[best] < 0, close)
    return Fit(shares[0], float(rates[0]), float(heights[0]))


def groups(units: Units, found: Fit) -> Flags:
    """Find the groups of strategies within which share can move without changing the likelihood."""
    each, mixed = _chances(units, found.shares[None], special.logit([found.error_rate]))
    ratios = each[0] / mixed
    linked = (units.excess[:, None] == units.excess).all(2)
    # Two that differ only on units which a third explains are as hard to tell apart.
    count, joint = units.totals[0], found.shares[:, None] + found.shares
    apart = np.abs(ratios[:, None] - ratios) @ units.weights * np.maximum(joint, 1 / count)
    linked |= (apart < _ALIKE) & (joint * count > NO_UNIT)
    # Share may also move freely among several, though no two of them are alike.
    live = np.flatnonzero(ratios @ units.weights > count - _FLAT)
    curvatures, directions = np.linalg.eigh(ratios[live] * units.weights @ ratios[live].T)
    flat = directions[:, curvatures < _FLAT]
    linked[np.ix_(live, live)] |= np.abs(flat @ flat.T) > 0.05
    linked = np.linalg.matrix_power(linked, len(linked))
    members: Flags = linked[np.unique(linked.argmax(1))]
    return members


def intervals(units: Units, found: Fit, members: Flags, evidence: float) -> Floats:
    """Each group's 95% profile-likelihood interval, as if there were `evidence` units.

    It is never narrower than if every unit's strategy had been seen (Clopper and Pearson), which
    keeps its coverage near a share of 0 or 1.
    """
    if len(members) == 1:
        return np.ones((1, 2))
    # A lower end is the upper end of all the other strategies together.
    held = np.concatenate([~members, members])
    share = np.clip(held @ found.shares, 0, 1)
    floor = special.betaincinv(evidence * share + 1, evidence * (1 - share) + _TINY, 1 - TAIL)
    # On this scale the root of the deviance is nearly a straight line.
    start, low = np.arcsin(np.sqrt([share, floor]))
    at, high = low.copy(), np.full(len(held), np.inf)
    wanted, active = -special.ndtri(TAIL), np.arange(len(held))
    for _ in range(12):
        part = np.clip(np.sin(at[active]) ** 2, 1e-9, 1 - 1e-9)[:, None]
        near, inside = found.shares + 0.01, held[active]
        within = (inside @ near)[:, None]
        shares = near * np.where(inside, part / within, (1 - part) / (near.sum() - within))
        rates = np.full(len(active), np.clip(found.error_rate, 0.01, 0.45))
        heights = _climb(units, shares, rates, inside, 0.05 * units.totals[0] / evidence)[2]
        loss = np.maximum(found.log_likelihood - heights, _TINY) * evidence / units.totals[0]
        ratio = wanted / np.sqrt(2 * loss)
        low[active] = np.where(ratio > 1, at[active], low[active])
        high[active] = np.where(ratio > 1, high[active], at[active])
        room = (np.minimum(high, np.pi / 2) - low)[active]
        unsettled = (np.abs(ratio - 1) > 0.005) & (room > 1e-4)
        if not len(active := active[unsettled]):
            break
        guess = np.minimum(start[active] + (at - start)[active] * ratio[unsettled], np.pi / 2)
        bracketed = (low[active] < guess) & (guess < high[active])
        at[active] = np.where(bracketed, guess, (low + high)[active] / 2)
    others, ends = np.sin(at).reshape(2, -1) ** 2
    return np.column_stack([1 - others, ends])
