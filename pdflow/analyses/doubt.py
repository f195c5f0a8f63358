"""How sure an expected value is.

Corrected games agree closely even where their baseline is wrong, so their spread is not enough.
benchmarks/expected.py measures what the allowances below are worth.
"""

import math
from collections.abc import Sequence

import attrs
import numpy as np
from scipy import special

from pdflow.analyses.luck import Corrected
from pdflow.analyses.meeting import AS_SEEN, Meeting
from pdflow.stats.statistics import TAIL, Estimate, Floats, Strata, unseen_share

_MISJUDGED = 0.25
"""The share of the luck that a baseline may have misjudged in every game alike."""
_ENTANGLED = 1.25
"""Each game is in the others' baselines, so their mean varies more than their spread says."""
_REACH = 1.8
"""In standard errors, the worst that untried branches can do. A 95% interval goes a little past."""
_EITHER_WAY = 0.2
"""The share of an unseen game that may be better or worse, however extreme the seen ones are."""


@attrs.frozen
class Doubt:
    """What the spread of the games cannot show, in the units of the figure."""

    error: float = 0
    """A standard error."""
    below: float = 0
    above: float = 0
    """How far the figure would move if all that was never tried were at its worst or best."""

    @classmethod
    def of_change(cls, added: Sequence["Doubt"], taken: Sequence["Doubt"], pairs: int) -> "Doubt":
        """Conditions share their draws, and so may all have missed the same branch."""
        plus, minus = (
            cls(*np.sum([attrs.astuple(each) for each in some], 0) / pairs)
            for some in (added, taken)
        )
        return cls(
            max(plus.error, minus.error),
            math.hypot(plus.below, minus.above),
            math.hypot(plus.above, minus.below),
        )


def _is_blind(meeting: Meeting) -> bool:
    """Whether chance may pick moves there whose probabilities are not known."""
    return not meeting.deterministic and not all(seat.known for seat in meeting.seats)


def _varies(meeting: Meeting) -> bool:
    counts = np.add.reduceat(np.eye(4)[meeting.outcomes], meeting.starts)
    return bool(np.ptp(counts / meeting.lengths[:, None], axis=0).any())


def figure(name: str, games: Sequence[Corrected], values: Floats) -> tuple[Floats, Floats, Doubt]:
    """A player's totals and rounds by game, and their doubt.

    `values` is what a round adds, by seat and outcome, and before those by meeting if they differ.
    """
    values = np.broadcast_to(values, (len(games), 2, 4))
    # Self-play counts both seats.
    sits = np.array([[seat.name == name for seat in each.meeting.seats] for each in games])
    seats, weights = sits.sum(1), np.einsum("ms,mso->mo", sits, values[:, [[0], [1]], AS_SEEN])
    meeting = np.repeat(np.arange(len(games)), [len(each.counts) for each in games])
    outcomes = np.concatenate([each.counts for each in games])
    totals, counts = (outcomes * weights[meeting]).sum(1), outcomes.sum(1) * seats[meeting]

    untried = np.array([each.untried for each in games])
    # Where luck stays in, leave room for unseen games, as the interval of a played figure does.
    blind = np.array([_is_blind(each.meeting) for each in games])
    alike = np.array(
        [b and not _varies(g.meeting) for b, g in zip(blind, games, strict=True)], bool
    )
    unseen = blind / (blind[meeting].sum() + 1)
    if alike.any():
        unseen += alike * unseen_share(counts[alike[meeting]], (blind & ~alike).any())
    np.add.at(untried, meeting, unseen[meeting, None] * outcomes)
    # A greedy player's probabilities give no sign that another history would turn its move round.
    if (abrupt := np.array([each.abrupt for each in games]) * ~blind).any():
        unseen = abrupt * unseen_share(abrupt[meeting] / abrupt.max(), np.True_)
        blurred = (1 - _EITHER_WAY) * outcomes + _EITHER_WAY * outcomes.mean(1, keepdims=True)
        np.add.at(untried, meeting, unseen[meeting, None] * blurred)

    whole = counts.sum()
    centred = weights - totals.sum() / whole * seats[:, None]
    luck = np.einsum("mo,moc,mc->", centred, np.array([each.luck for each in games]), centred)
    least, most = ((seats * end)[:, None] for end in (values.min((1, 2)), values.max((1, 2))))
    below, above = ((untried * room).sum() / whole for room in (weights - least, most - weights))
    return totals, counts, Doubt(_MISJUDGED * math.sqrt(max(luck, 0)) / whole, below, above)


def estimated(
    totals: Floats, counts: Floats, strata: Strata, bounds: tuple[float, float], doubt: Doubt
) -> tuple[Estimate, float]:
    """A figure with its 95% interval, and the two-sided p-value that it is zero."""
    value = float(totals.sum() / counts.sum())
    # Relative to the bounds, or the squares of tiny payoffs would vanish.
    unit = max(map(abs, bounds)) or 1
    residuals = (totals - value * counts) / unit / counts.sum()
    spread = squares = 0.0
    for rows in (rows for rows in strata.blocks if rows.shape[1] > 1):
        parts = _ENTANGLED * rows.shape[1] * residuals[rows].var(axis=1, ddof=1)
        spread, squares = spread + parts.sum(), squares + (parts**2).sum() / (rows.shape[1] - 1)

    def side(reach: float) -> tuple[float, float]:
        """The standard error, and Satterthwaite's degrees of freedom."""
        variance = spread + (doubt.error / unit) ** 2 + (reach / unit / _REACH) ** 2
        freedom = variance**2 / squares if squares > 1e-6 * variance**2 else 1e6
        # Rounding alone must never pass for a change.
        return max(math.sqrt(variance), 1e-12), freedom

    sides = side(doubt.below), side(doubt.above)
    down, up = (-error * special.stdtrit(freedom, TAIL) * unit for error, freedom in sides)
    error, freedom = sides[value < 0]
    ends = np.clip([value - down, value, value + up], *bounds)
    # Equal figures must not differ by their rounding errors, or one would be ranked first.
    low, mean, high = (float(f"{x:.12g}") if abs(x) > 1e-13 * unit else 0.0 for x in ends)
    p_value = 2 * float(special.stdtr(freedom, -abs(value / unit) / error))
    return Estimate(mean, (low, high) if strata.repeated else None), p_value
