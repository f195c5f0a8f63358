"""Which of a player's conditions are compared with which, and each change, paired by game."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import combinations, compress, product
from statistics import fmean
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from pdflow.analyses.measures import EFFECTS, Measure, Tally, fallback_slack, parts_of, tally
from pdflow.analyses.moves import Group
from pdflow.analyses.result import Label, Result, Row, hidden, optional
from pdflow.experiment.design import PROMPT, Design, baseline_prompt
from pdflow.stats.statistics import (
    ALPHA,
    Allowance,
    Estimate,
    Flags,
    Floats,
    Indices,
    Sample,
    Strata,
    across_levels,
    holm,
    paired_test,
    ratio_differences,
    ratio_with_allowance,
    ratios,
)

Pair = tuple[Group, Group]
"""Before and after: two conditions that differ in one factor."""


@attrs.frozen
class Contrast:
    factor: str
    baseline: str
    level: str


@attrs.frozen
class Comparison:
    """The mean change within `pairs`. An interaction takes away that within `less`."""

    contrast: Contrast
    pairs: Sequence[Pair]
    other: Contrast | None = None
    """An interaction's second factor: `pairs` are at its level, and `less` at its baseline."""
    less: Sequence[Pair] = ()
    across: Sequence[str] = ()
    """The factors whose levels are a sample. A change takes their levels as its unit."""
    primary: str | None = None
    """The key of the measure in which this is the study's primary comparison."""

    def by_level(self, factor: str) -> dict[str, "Comparison"]:
        """Split it into a comparison at each level of another factor."""

        def at(level: str, pairs: Sequence[Pair]) -> list[Pair]:
            return [pair for pair in pairs if _levels(pair[1])[factor] == level]

        levels = dict.fromkeys(_levels(after)[factor] for _, after in self.pairs)
        return {
            each: Comparison(self.contrast, at(each, self.pairs), self.other, at(each, self.less))
            for each in levels
        }

    @property
    def groups(self) -> list[Group]:
        return [group for pair in (*self.pairs, *self.less) for group in pair]

    @property
    def label(self) -> Label:
        """The label of its changes, with the condition and levels that they all lead to."""
        first, *rest = (after.condition for _, after in self.pairs)
        labels = [group.label for group in self.groups]
        return attrs.evolve(
            labels[0],
            condition=None if rest else first.name,
            prompt=None if any(c.prompt != first.prompt for c in rest) else first.prompt,
            factors={
                k: v for k, v in first.factors.items() if all(c.factors[k] == v for c in rest)
            },
            fallback_share=fmean(label.fallback_share for label in labels),
            opponent_fallback_share=fmean(label.opponent_fallback_share for label in labels),
        )


@attrs.frozen
class Spread:
    """One effect at each level of a factor that is a sample."""

    factor: str
    changes: Mapping[str, "Effect"]
    sample: Sample


@attrs.frozen(kw_only=True)
class Effect(Result):
    """The change in one measure from a factor's baseline to a level.

    An interaction names a second factor. Its two values are then the first factor's changes, at
    the second one's baseline and at its level.
    """

    label: Label
    factor: str
    baseline: str
    level: str
    other_factor: str | None = optional()
    other_baseline: str | None = optional()
    other_level: str | None = optional()
    measure: str
    games: int
    change: Estimate
    change_bounds: list[float]
    """The least and the most that it could be, whatever was played from a fallback on."""
    baseline_value: float
    value: float
    p_value: float | None
    p_holm: float | None = None
    primary: bool | None = optional()
    sampled: list[str] | None = optional()
    """The factors whose levels are the unit of its interval and test."""
    spreads: Sequence[Spread] = hidden(())
    """The changes by level, for each of those factors."""


def _levels(group: Group) -> dict[str, str]:
    return {PROMPT: group.condition.prompt, **group.condition.factors}


def _prompts(names: Sequence[str], baseline: str | None) -> list[tuple[str, str]]:
    """Pair all prompts with the baseline. If none is named, pair controls with `tom` too."""
    base = baseline_prompt(names, baseline)
    others = [name for name in names if name != base]
    controls = [name for name in others if name != "tom" and "tom" in others and not baseline]
    return [(base, name) for name in others] + [("tom", name) for name in controls]


def _contrasts(groups: Sequence[Group], baseline: str | None) -> Iterator[list[Contrast]]:
    """Yield the contrasts of each factor in turn."""
    asking = groups[0].player.asking
    for factor in _levels(groups[0]):
        names = list(dict.fromkeys(_levels(group)[factor] for group in groups))
        if factor != PROMPT:
            yield [Contrast(factor, names[0], name) for name in names[1:]]
        elif asking and asking.is_prompted and not asking.own_prompt:
            yield [Contrast(factor, *pair) for pair in _prompts(names, baseline)]


def _can_differ(one: Group, other: Group) -> bool:
    return one.player.setting is None or one.player.setting != other.player.setting


def sampled(groups: Sequence[Group], design: Design | None) -> list[str]:
    """List the factors of `across` whose levels can make a difference to one player."""

    def reaches(factor: str) -> bool:
        first: dict[tuple[str, ...], Group] = {}
        for group in groups:
            others = tuple(level for name, level in _levels(group).items() if name != factor)
            if (twin := first.setdefault(others, group)) is not group and _can_differ(twin, group):
                return True
        return False

    return list(filter(reaches, design.across if design else ()))


def _primary_measure(contrast: Contrast, design: Design | None) -> str | None:
    if not (design and (primary := design.primary)):
        return None
    named = Contrast(primary.factor, design.levels[primary.factor][0], primary.level)
    return primary.measure if contrast == named else None


def _of_player(groups: Sequence[Group], design: Design | None) -> Iterator[Comparison]:
    at = {tuple(_levels(group).values()): group for group in groups}
    place = {factor: index for index, factor in enumerate(_levels(groups[0]))}

    def before(group: Group, contrast: Contrast) -> Group | None:
        """Find the group at the contrast's baseline, which an unfinished run may lack."""
        levels = list(_levels(group).values())
        levels[place[contrast.factor]] = contrast.baseline
        return at.get(tuple(levels))

    baseline, samples = (design.baseline, design.across) if design else (None, ())
    across = sampled(groups, design)
    factors = [
        [contrast for contrast in contrasts if contrast.factor not in samples]
        for contrasts in _contrasts(groups, baseline)
    ]
    pairs = {
        contrast: {
            after: old
            for levels, after in at.items()
            if levels[place[contrast.factor]] == contrast.level and (old := before(after, contrast))
        }
        for contrasts in factors
        for contrast in contrasts
    }
    # The conditions in which a contrast reaches the player. Elsewhere it would dilute the change.
    reached = {
        contrast: {new: old for new, old in olds.items() if _can_differ(old, new)}
        for contrast, olds in pairs.items()
    }
    for contrast, olds in reached.items():
        if olds:
            changed = [(old, after) for after, old in olds.items()]
            primary = _primary_measure(contrast, design)
            yield Comparison(contrast, changed, across=across, primary=primary)
    for contrast, other in (both for two in combinations(factors, 2) for both in product(*two)):
        olds = pairs[contrast]
        corners = [(new, twin) for new, twin in pairs[other].items() if {new, twin} <= olds.keys()]
        if corners and reached[contrast] and reached[other]:
            more, less = ([(olds[g], g) for g in side] for side in zip(*corners, strict=True))
            yield Comparison(contrast, more, other, less, across)


def comparisons(groups: Sequence[Group], design: Design | None = None) -> Iterator[Comparison]:
    """Yield each player's levels against their factor's first, and then each two factors."""
    by_player: dict[str, list[Group]] = {}
    for group in groups:
        by_player.setdefault(group.name, []).append(group)
    for its in by_player.values():
        yield from _of_player(its, design)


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
    """Return totals and counts by game, whose sums have the change as their ratio."""
    counts = _aligned(keys, pair, (old.counts, new.counts))
    if old.weights == new.weights and np.array_equal(*counts):
        # Amounts are subtracted before they are weighted, so equal games differ by exactly 0.
        before, after = _aligned(keys, pair, (old.amounts, new.amounts))
        return ((after - before) * new.weights).sum(-1), counts[0]
    totals = _aligned(keys, pair, (old.totals, new.totals))
    return ratio_differences(totals, counts), counts.mean(0)


def _pooled(parts: Sequence[tuple[Floats, Floats]], signs: Sequence[int]) -> tuple[Floats, Floats]:
    """Return totals and counts by game for a signed sum of changes, however long their games.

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
    """Tell whether a player met one other at most. A few rare games can then make a change."""
    met = np.unique(np.concatenate([group.games.opponent for group in groups]))
    return len(met) - any(group.meets_itself for group in groups) <= 1


@attrs.frozen(eq=False)
class _Units:
    """All the games that some groups played. Those of one pair and number are one unit."""

    keys: Indices
    strata: Strata
    fixed: Flags
    deterministic: Flags

    @classmethod
    def of(cls, groups: Sequence[Group]) -> "_Units":
        keys = np.unique(np.concatenate([group.games.key for group in groups]))
        return cls(
            keys,
            Strata.of(_aligned(keys, groups, [g.games.pair for g in groups]).max(0)),
            _aligned(keys, groups, [g.games.fixed for g in groups], True).min(0),
            _aligned(keys, groups, [g.games.deterministic for g in groups], True).min(0),
        )


def _adds(comparison: Comparison) -> list[bool]:
    """Tell for each group whether its figure is added to the change, or taken from it."""
    return [False, True] * len(comparison.pairs) + [True, False] * len(comparison.less)


def _by_game(
    comparison: Comparison, keys: Indices, tallied: Callable[[Group], Tally]
) -> tuple[Floats, Floats, Allowance | None]:
    """Return totals and counts by game, whose ratio is the change once for each pair.

    Expected values come with their allowance.
    """
    size, adds = len(comparison.pairs), _adds(comparison)
    pairs, signs = [*comparison.pairs, *comparison.less], [1] * size + [-1] * len(comparison.less)
    parts = [_differences(keys, (a, b), tallied(a), tallied(b)) for a, b in pairs]
    totals, counts = _pooled(parts, signs)
    allowances = [each for group in comparison.groups if (each := tallied(group).allowance)]
    if not allowances:
        return totals, counts, None
    added, taken = (list(compress(allowances, [a == side for a in adds])) for side in (1, 0))
    return totals, counts, Allowance.of_change(added, taken, size)


def _spreads(
    comparison: Comparison, measure: Measure, count: Count, slack: Slack, units: _Units
) -> Iterator[Spread]:
    for factor in comparison.across:
        if len(levels := comparison.by_level(factor)) < 2:
            continue
        by_game = (_by_game(each, units.keys, partial(count, measure)) for each in levels.values())
        totals, counts, allowances = zip(*by_game, strict=True)
        means = np.array(totals) / [[len(each.pairs)] for each in levels.values()]
        known = list(filter(None, allowances))
        yield Spread(
            factor,
            {level: change(each, measure, count, slack) for level, each in levels.items()},
            Sample.of(means, np.array(counts), units.strata, units.fixed, known),
        )


def as_one_level(comparison: Comparison, measure: Measure) -> tuple[Sample, float]:
    """Return a change as played with its variance, and its size had all games leant one way."""
    units = _Units.of(comparison.groups)
    totals, counts, _ = _by_game(comparison, units.keys, partial(tally, measure))
    totals = totals / len(comparison.pairs)
    sample = Sample.of(totals[None], counts[None], units.strata, units.fixed)
    return sample, float(np.abs(totals).sum() / counts.sum())


def change(
    comparison: Comparison, measure: Measure, count: Count = tally, slack: Slack = fallback_slack
) -> Effect:
    """Estimate and test one change. Its unit is the game, or else the level of `across`."""
    groups, size, adds = comparison.groups, len(comparison.pairs), _adds(comparison)
    units = _Units.of(groups)
    strata, fixed, alike = units.strata, units.fixed, units.deterministic
    totals, counts, allowance = _by_game(comparison, units.keys, partial(count, measure))

    def reach(ends: Iterable[tuple[float, float]]) -> tuple[float, float]:
        """Return the least and the most of the change, from those of each group's figure."""
        signed = [(a, b) if add else (-b, -a) for (a, b), add in zip(ends, adds, strict=True)]
        return sum(a for a, _ in signed) / size, sum(b for _, b in signed) / size

    def mean(some: Iterable[Group]) -> float:
        return fmean(each.total / each.counts.sum() for each in (count(measure, g) for g in some))

    bounds = reach(count(measure, group).bounds for group in groups)
    if allowance:
        found, p = ratio_with_allowance(totals / size, counts, strata, bounds, allowance)
        found = Estimate(found.value, None) if fixed.all() else found
        # With one game a pair there is no spread within pairs, so the test goes across them.
        p_value = p if strata.repeated and not alike.all() else paired_test(totals, strata, alike)
    else:
        skewed = _has_one_opponent(groups)
        shares = totals[:, None] / size
        [found] = ratios(shares, counts[:, None], strata, fixed, bounds, skewed=skewed)
        p_value = paired_test(totals, strata, alike)
    if spreads := list(_spreads(comparison, measure, count, slack, units)):
        found, p_value = across_levels([each.sample for each in spreads], found, p_value, bounds)
    size_of_change = found.value or 0.0
    ends = [size_of_change + shift for shift in reach(slack(measure, g) for g in groups)]
    before, after = map(mean, zip(*comparison.pairs, strict=True))
    if comparison.less:
        before, after = after - before - size_of_change, after - before
    other = attrs.asdict(comparison.other) if comparison.other else {}
    return Effect(
        label=comparison.label,
        **attrs.asdict(comparison.contrast),
        **{f"other_{key}": name for key, name in other.items()},
        measure=measure.key,
        games=len(units.keys),
        change=found,
        change_bounds=ends,
        baseline_value=before,
        value=after,
        p_value=None if _tests_fallbacks(comparison, ends, p_value) else p_value,
        primary=comparison.primary == measure.key or None,
        sampled=[each.factor for each in spreads] or None,
        spreads=spreads,
    )


def _tests_fallbacks(comparison: Comparison, ends: list[float], p_value: float | None) -> bool:
    """Whether one side is nothing but fallbacks, or the test would pass on what they did."""
    if any(all(g.fallback.all() for g in side) for side in zip(*comparison.pairs, strict=True)):
        return True
    least, most = ends
    explained = least < most and least - 1e-12 <= 0 <= most + 1e-12
    return bool(explained and p_value is not None and p_value < ALPHA)


def measures_of(
    comparison: Comparison, measures: Iterable[Measure], count: Count
) -> Iterator[Measure]:
    """Yield the measures that all of a comparison's groups have."""
    groups = comparison.groups
    mixed = len({group.condition.lower_is_better for group in groups}) > 1
    for measure in (part for each in measures for part in parts_of(each, groups[0])):
        if measure.key != comparison.primary and not all(map(measure.applies, groups)):
            continue
        if mixed and not measure.of_moves:
            continue  # points and penalties do not add up
        if all(count(measure, group).counts.any() for group in groups):
            yield measure


def effects(
    comparisons: Iterable[Comparison], count: Count = tally, measures: Sequence[Measure] = EFFECTS
) -> list[Effect]:
    """Estimate every change. The rows form one family for Holm's correction."""
    count, slack = cache(count), cache(fallback_slack)
    return with_holm(
        [
            change(each, m, count, slack)
            for each in comparisons
            for m in measures_of(each, measures, count)
        ]
    )


def corrected(tests: Sequence[tuple[float | None, bool]]) -> list[float | None]:
    """Apply Holm's correction to p-values, each given with whether its comparison is primary.

    The primary comparison stands apart, in a family of its own with one test for each player.
    """
    alone, rest = (holm([p if its == side else None for p, its in tests]) for side in (True, False))
    return [alone[n] if primary else rest[n] for n, (_, primary) in enumerate(tests)]


def with_holm(tests: Sequence[Effect], others: Iterable[Row] = ()) -> list[Effect]:
    """Correct the p-values, in a family that also holds the rows of `others`."""
    rows = [*(each.row for each in tests), *others]
    found = corrected([(row["p_value"], "primary" in row) for row in rows])
    return [attrs.evolve(each, p_holm=p) for each, p in zip(tests, found, strict=False)]
