"""The power of a paired test at a larger size, from the spread that a pilot showed.

The power is averaged over the variances that the pilot leaves possible, as in Julious and Owen
(2006), "Sample size calculations for clinical studies allowing for uncertainty about the variance".
"""

import math
from bisect import bisect_left

import attrs
import numpy as np
from scipy import special

from pdflow.stats.statistics import FEWEST_LEVELS, Floats, Sample

_QUANTILES = (np.arange(200) + 0.5) / 200
_TINY = 1e-300


def fewest_games(alpha: float) -> int:
    """Return how many games must differ before `paired_test` can give a p-value below `alpha`."""
    return math.floor(1 - math.log2(alpha)) + 1


def _power(change: float, variance: Floats | float, freedom: Floats | float, alpha: float) -> float:
    """Return a two-sided t-test's chance to find a change, averaged over the given variances."""
    critical = special.stdtrit(freedom, 1 - alpha / 2)
    shift = abs(change) / np.sqrt(np.maximum(variance, _TINY))
    return float(np.mean(special.stdtr(freedom, shift - critical)))


def _possible(variance: float, freedom: int) -> Floats:
    """Return equally likely values of the true variance, given its estimate."""
    values: Floats = variance * freedom / special.chdtri(freedom, _QUANTILES)
    return values


@attrs.frozen
class Pilot:
    """A change as a pilot found it."""

    sample: Sample
    """The change at each sampled level, such as a wording. With one, the game is the unit."""
    games: int
    """The games of each pair of players."""
    pairs: int
    """The pairs in whose games chance has a part."""
    distance: float
    """How far apart the two sides' games were, on average and whichever way."""

    @property
    def levels(self) -> int:
        return len(self.sample.values)

    def games_for(
        self, change: float, power: float, alpha: float, levels: int, most: int
    ) -> int | None:
        """Return the fewest games a pair, from the pilot's up to `most`, that reach a power."""
        sizes = range(self.games, most + 1)
        at = bisect_left(sizes, power, key=lambda games: self.power(change, alpha, games, levels))
        return sizes[at] if at < len(sizes) else None

    def power(self, change: float, alpha: float, games: int, levels: int) -> float:
        """Return the chance that a study of this size finds a true change."""
        if 0 < self.pairs * games < fewest_games(alpha):
            return 0
        shrink, freedom = self.games / games, max(self.pairs, 1) * (games - 1)
        luck = float(self.sample.covariance.diagonal().mean())
        if self.levels == 1:
            variance = _possible(luck, self.pairs * (self.games - 1)) * shrink
            # A change beyond the pilot's distance needs more games to differ, which adds spread.
            least = luck * abs(change) / self.distance * shrink
            return min(_power(change, each, freedom, alpha) for each in (variance, least))
        if levels < FEWEST_LEVELS:
            return 0
        # More games shrink only the luck. More levels shrink all but the luck that they share.
        shared = self.sample.shared_variance
        own, seen = luck - shared, float(self.sample.values.var(ddof=1))
        true = np.maximum(_possible(seen, self.levels - 1) - own, 0)
        apart, together = (true + own * shrink) / levels + _TINY, shared * shrink
        variance = apart + together
        both = 1 / ((apart / variance) ** 2 / (levels - 1) + (together / variance) ** 2 / freedom)
        return _power(change, variance, both, alpha)
