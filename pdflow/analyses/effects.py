"""What a prompt or a factor changes in a player's moves and points, paired by game."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import compress
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdflow.analyses import fallbacks
from pdflow.analyses.comparisons import Comparison, Pair
from pdflow.analyses.counting import Tally, tally
from pdflow.analyses.doubt import Doubt, estimated
from pdflow.analyses.group import Group, Row
from pdflow.analyses.measures import EFFECTS, Measure
from pdflow.stats.statistics import (
    ALPHA,
    Estimate,
    Floats,
    Indices,
    Strata,
    holm,
    paired_test,
    ratio_differences,
    ratios,
)

Count = Callable[[Measure, Group], Tally]
Slack = Callable[[Measure, Group], tuple[float, float]]


def _aligned(
    keys: Indices, groups: Sequence[Group], values: Sequence[NDArray[Any]], absent: int = 0
) -> NDArray[Any]:
    """Each group's values, with a place for every game that any of them played."""
    every = np.full((len(groups), len(keys), *values[0].shape[1:]), absent, values[0].dtype)
    for row, group, its in zip(every, groups, values, strict=True):
        row[np.searchsorted(keys, group.games.key)] = its
    return every


def _differences(keys: Indices, pair: Pair, old: Tally, new: Tally) -> tuple[Floats, Floats]:
    """By game: totals and counts, whose sums have the change as their ratio."""
    counts = _aligned(keys, pair, (old.counts, new.counts))
    if old.weights == new.weights and np.array_equal(*counts):
        # Amounts are subtracted before they are weighted, so equal games differ by exactly 0.
        before, after = _aligned(keys, pair, (old.amounts, new.amounts))
        return ((after - before) * new.weights).sum(-1), counts[0]
    totals = _aligned(keys, pair, (old.totals, new.totals))
    return ratio_differences(totals, counts), counts.mean(0)


def _pooled(parts: Sequence[tuple[Floats, Floats]], signs: Sequence[int]) -> tuple[Floats, Floats]:
    """The same for the signed sum of several changes, however long their games.

    Games of one pair and number share their draws under every condition, so they are one unit.
    """
    totals, counts = map(np.array, zip(*parts, strict=True))
    totals, mean = totals * np.array(signs)[:, None], counts.mean(0)
    if (counts != counts[0]).any():
        whole = counts.sum(1, keepdims=True)
        changes = totals.sum(1, keepdims=True) / whole
        totals = changes * mean + (totals - changes * counts) / whole * mean.sum()
    pooled = totals.sum(0)
    # Changes that cancel must leave no rounding error, which would count as a game that differed.
    return np.where(np.abs(pooled) > 1e-12 * np.abs(totals).max(0), pooled, 0), mean


def _has_one_opponent(groups: Sequence[Group]) -> bool:
    """Besides itself. Then a few rare games can make most of a change."""
    met = np.unique(np.concatenate([group.games.opponent for group in groups]))
    return len(met) - any(group.meets_itself for group in groups) <= 1


def change(
    comparison: Comparison, measure: Measure, count: Count = tally, slack: Slack = fallbacks.slack
) -> Row:
    groups, size = comparison.groups, len(comparison.pairs)
    keys = np.unique(np.concatenate([group.games.key for group in groups]))
    strata = Strata.of(_aligned(keys, groups, [g.games.pair for g in groups]).max(0))
    fixed = _aligned(keys, groups, [g.games.fixed for g in groups], True).min(0)
    alike = _aligned(keys, groups, [g.games.deterministic for g in groups], True).min(0)

    pairs, signs = [*comparison.pairs, *comparison.less], [1] * size + [-1] * len(comparison.less)
    parts = [_differences(keys, (a, b), count(measure, a), count(measure, b)) for a, b in pairs]
    totals, counts = _pooled(parts, signs)
    adds = [each for sign in signs for each in (sign < 0, sign > 0)]

    def reach(ends: Iterable[tuple[float, float]]) -> tuple[float, float]:
        """Of the change, from the least and the most of each group's figure."""
        signed = [(a, b) if add else (-b, -a) for (a, b), add in zip(ends, adds, strict=True)]
        return sum(a for a, _ in signed) / size, sum(b for _, b in signed) / size

    def mean(some: Iterable[Group]) -> float:
        return fmean(each.total / each.counts.sum() for each in (count(measure, g) for g in some))

    bounds = reach(count(measure, group).bounds for group in groups)
    if doubts := [doubt for group in groups if (doubt := count(measure, group).doubt)]:
        added, taken = (list(compress(doubts, [a == side for a in adds])) for side in (1, 0))
        doubt = Doubt.of_change(added, taken, size)
        found, p = estimated(totals / size, counts, strata, bounds, doubt)
        found = Estimate(found.value, None) if fixed.all() else found
        # With one game a pair there is no spread within pairs, so the test goes across them.
        p_value = p if strata.repeated and not alike.all() else paired_test(totals, strata, alike)
    else:
        skewed = _has_one_opponent(groups)
        shares = totals[:, None] / size
        [found] = ratios(shares, counts[:, None], strata, fixed, bounds, skewed=skewed)
        p_value = paired_test(totals, strata, alike)
    row = comparison.label | {
        key: fmean(group.label[key] for group in groups)
        for key in ("fallback_share", "opponent_fallback_share")
    }
    row |= {"measure": measure.key, "games": len(keys), **found.named("change")}
    row["change_bounds"] = [row["change"] + s for s in reach(slack(measure, g) for g in groups)]
    row["baseline_value"], row["value"] = map(mean, zip(*comparison.pairs, strict=True))
    if comparison.less:
        # What the first factor changed, at the second one's baseline and at its level.
        row["value"] -= row["baseline_value"]
        row["baseline_value"] = row["value"] - row["change"]
    return row | {"p_value": None if _tests_fallbacks(comparison, row, p_value) else p_value}


def _tests_fallbacks(comparison: Comparison, row: Row, p_value: float | None) -> bool:
    """Whether one side is nothing but fallbacks, or the test would pass on what they did."""
    if any(all(g.fallback.all() for g in side) for side in zip(*comparison.pairs, strict=True)):
        return True
    least, most = row["change_bounds"]
    explained = least < most and least - 1e-12 <= 0 <= most + 1e-12
    return bool(explained and p_value is not None and p_value < ALPHA)


def _measures(comparison: Comparison) -> Iterator[Measure]:
    groups = comparison.groups
    matrices = [matrix for group in groups if (matrix := group.condition.matrix)]
    for measure in (m for m in EFFECTS if all(map(m.applies, groups))):
        if measure.value == "points" and len({m.lower_is_better for m in matrices}) > 1:
            continue  # points and penalties do not add up
        yield measure


def effects(comparisons: Iterable[Comparison], count: Count = tally) -> list[Row]:
    """All rows form one family for Holm's correction."""
    count, slack = cache(count), cache(fallbacks.slack)
    rows = [change(each, m, count, slack) for each in comparisons for m in _measures(each)]
    corrected = holm([row["p_value"] for row in rows])
    return [row | {"p_holm": p} for row, p in zip(rows, corrected, strict=True)]
