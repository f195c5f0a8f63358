"""Which of a player's conditions are compared with which, and each change, paired by game."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import combinations, groupby, product
from statistics import fmean

import attrs
import numpy as np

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
    ratio_with_allowance,
    ratios,
    sum_of_ratios,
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

    def split(self, factor: str) -> dict[str, "Comparison"]:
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
    def signs(self) -> list[int]:
        """1 for each group whose figure is added to the change, and -1 for each that is taken."""
        return [-1, 1] * len(self.pairs) + [1, -1] * len(self.less)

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
class ByLevel:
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
    expected: bool | None = optional()
    """Whether it is a change in expected values."""
    by_level: Sequence[ByLevel] = hidden(())
    """The changes by level, for each sampled factor."""


def _levels(group: Group) -> dict[str, str]:
    return {PROMPT: group.condition.prompt, **group.condition.factors}


def _other_levels(group: Group, factor: str) -> tuple[str, ...]:
    return tuple(level for name, level in _levels(group).items() if name != factor)


def _prompts(names: Sequence[str], baseline: str | None) -> list[tuple[str, str]]:
    """Pair all prompts with the baseline. If none is named, pair controls with `tom` too."""
    base = baseline_prompt(names, baseline)
    others = [name for name in names if name != base]
    controls = [name for name in others if name != "tom" and "tom" in others and not baseline]
    return [(base, name) for name in others] + [("tom", name) for name in controls]


def _contrasts(groups: Sequence[Group], design: Design | None) -> Iterator[Contrast]:
    """Yield one player's contrasts, factor by factor. A factor that is a sample has none."""
    asking = groups[0].player.asking
    baseline, samples = (design.baseline, design.across) if design else (None, ())
    for factor in (factor for factor in _levels(groups[0]) if factor not in samples):
        names = list(dict.fromkeys(_levels(group)[factor] for group in groups))
        if factor != PROMPT:
            yield from (Contrast(factor, names[0], name) for name in names[1:])
        elif asking and asking.is_prompted and not asking.own_prompt:
            yield from (Contrast(factor, *pair) for pair in _prompts(names, baseline))


def _can_differ(one: Group, other: Group) -> bool:
    return one.player.setting is None or one.player.setting != other.player.setting


def sampled(groups: Sequence[Group], design: Design | None) -> list[str]:
    """List the factors of `across` whose levels can make a difference to one player."""

    def reaches(factor: str) -> bool:
        first: dict[tuple[str, ...], Group] = {}
        for group in groups:
            twin = first.setdefault(_other_levels(group, factor), group)
            if twin is not group and _can_differ(twin, group):
                return True
        return False

    return list(filter(reaches, design.across if design else ()))


def _primary_measure(contrast: Contrast, design: Design | None) -> str | None:
    if not (design and (primary := design.primary)):
        return None
    named = Contrast(primary.factor, design.levels[primary.factor][0], primary.level)
    return primary.measure if contrast == named else None


def _twins(groups: Sequence[Group], contrast: Contrast) -> dict[Group, Group]:
    """Map each group at a contrast's level to its twin at the baseline, if the run has one."""

    def at(level: str) -> dict[tuple[str, ...], Group]:
        its = (group for group in groups if _levels(group)[contrast.factor] == level)
        return {_other_levels(group, contrast.factor): group for group in its}

    before = at(contrast.baseline)
    return {group: before[key] for key, group in at(contrast.level).items() if key in before}


def _by_player(groups: Sequence[Group]) -> Iterable[list[Group]]:
    by_player: dict[str, list[Group]] = {}
    for group in groups:
        by_player.setdefault(group.name, []).append(group)
    return by_player.values()


def comparisons(groups: Sequence[Group], design: Design | None = None) -> Iterator[Comparison]:
    """Yield each player's levels against their factor's first."""
    for its in _by_player(groups):
        across = sampled(its, design)
        for contrast in _contrasts(its, design):
            # The conditions in which it does not reach the player would dilute the change.
            twins = _twins(its, contrast).items()
            if pairs := [(old, new) for new, old in twins if _can_differ(old, new)]:
                primary = _primary_measure(contrast, design)
                yield Comparison(contrast, pairs, across=across, primary=primary)


def interactions(groups: Sequence[Group], design: Design | None = None) -> Iterator[Comparison]:
    """Yield an interaction for each two of a player's comparisons that are of different factors."""
    for its in _by_player(groups):
        factors = groupby(comparisons(its, design), lambda each: each.contrast.factor)
        twins = cache(partial(_twins, its))
        for two_factors in combinations([list(levels) for _, levels in factors], 2):
            for one, other in product(*two_factors):
                olds = twins(one.contrast)
                corners = [two for two in twins(other.contrast).items() if {*two} <= olds.keys()]
                if corners:
                    sides = zip(*corners, strict=True)
                    more, less = ([(olds[group], group) for group in side] for side in sides)
                    yield Comparison(one.contrast, more, other.contrast, less, one.across)


Count = Callable[[Measure, Group], Tally]
"""A way to count a measure: as played, in expected values, or by the user's own function."""
Slack = Callable[[Measure, Group], tuple[float, float]]


@attrs.frozen(eq=False)
class Units:
    """All the games that some groups played.

    Games of one lineup and number share their draws under every condition, so they are one unit.
    """

    keys: Indices
    strata: Strata
    fixed: Flags
    deterministic: Flags

    @classmethod
    def of(cls, groups: Sequence[Group]) -> "Units":
        games = [group.games for group in groups]
        keys, unit = np.unique(np.concatenate([each.key for each in games]), return_inverse=True)
        return cls(
            keys,
            Strata.of(keys >> 32),
            np.bincount(unit, ~np.concatenate([each.fixed for each in games])) == 0,
            np.bincount(unit, ~np.concatenate([each.deterministic for each in games])) == 0,
        )


def differences(
    comparison: Comparison, measure: Measure, units: Units, count: Count = tally
) -> tuple[Floats, Floats, Allowance | None]:
    """Return totals and counts by unit, whose ratio is the change, and any allowance for it."""
    groups, size = comparison.groups, len(comparison.pairs)
    totals, counts = np.zeros((2, len(groups), len(units.keys)))
    allowances: dict[int, list[Allowance]] = {1: [], -1: []}
    for row, (group, sign) in enumerate(zip(groups, comparison.signs, strict=True)):
        found, games = count(measure, group), np.searchsorted(units.keys, group.games.key)
        totals[row, games], counts[row, games] = sign * found.totals, found.counts
        if found.allowance:
            allowances[sign].append(found.allowance)
    totals, counts = sum_of_ratios(totals, counts)
    allowance = Allowance.of_change(allowances[1], allowances[-1], size) if allowances[1] else None
    return totals / size, counts, allowance


def _has_one_opponent(groups: Sequence[Group]) -> bool:
    """Tell whether a player met one other at most. A few rare games can then make a change."""
    met = np.unique(np.concatenate([group.games.opponent for group in groups]))
    return len(met) - any(group.meets_itself for group in groups) <= 1


def _by_level(
    comparison: Comparison, measure: Measure, count: Count, slack: Slack, units: Units
) -> Iterator[ByLevel]:
    for factor in comparison.across:
        if len(levels := comparison.split(factor)) < 2:
            continue
        by_unit = (differences(each, measure, units, count) for each in levels.values())
        totals, counts, allowances = zip(*by_unit, strict=True)
        known = list(filter(None, allowances))
        yield ByLevel(
            factor,
            {level: change(each, measure, count, slack) for level, each in levels.items()},
            Sample.of(np.array(totals), np.array(counts), units.strata, units.fixed, known),
        )


def change(
    comparison: Comparison, measure: Measure, count: Count = tally, slack: Slack = fallback_slack
) -> Effect:
    """Estimate and test one change. Its unit is the game, or else the level of `across`."""
    groups, size = comparison.groups, len(comparison.pairs)
    units = Units.of(groups)
    strata, fixed = units.strata, units.fixed
    totals, counts, allowance = differences(comparison, measure, units, count)

    def reach(ends: Iterable[tuple[float, float]]) -> tuple[float, float]:
        """Return the least and the most of the change, from those of each group's figure."""
        both = zip(ends, comparison.signs, strict=True)
        signed = [(a, b) if sign > 0 else (-b, -a) for (a, b), sign in both]
        return sum(a for a, _ in signed) / size, sum(b for _, b in signed) / size

    def mean(some: Iterable[Group]) -> float:
        return fmean(each.total / each.counts.sum() for each in (count(measure, g) for g in some))

    bounds = reach(count(measure, group).bounds for group in groups)
    p_value = paired_test(totals, strata, units.deterministic)
    if allowance:
        found, p = ratio_with_allowance(totals, counts, strata, bounds, allowance)
        found = Estimate(found.value, None) if fixed.all() else found
        # With one game a pair there is no spread within pairs, so the test goes across them.
        p_value = p if strata.repeated and p_value is not None else p_value
    else:
        skewed = _has_one_opponent(groups)
        [found] = ratios(totals[:, None], counts[:, None], strata, fixed, bounds, skewed=skewed)
    if by_level := list(_by_level(comparison, measure, count, slack, units)):
        found, p_value = across_levels([each.sample for each in by_level], found, p_value, bounds)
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
        sampled=[each.factor for each in by_level] or None,
        expected=bool(allowance) or None,
        by_level=by_level,
    )


def _tests_fallbacks(comparison: Comparison, ends: list[float], p_value: float | None) -> bool:
    """Tell whether one side is nothing but fallbacks, or the test would pass on what they did."""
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


def holm_by_family(tests: Sequence[tuple[float | None, bool]]) -> list[float | None]:
    """Apply Holm's correction to p-values, each given with whether its comparison is primary.

    The primary comparison stands apart, in a family of its own with one test for each player.
    """
    alone, rest = (holm([p if its == side else None for p, its in tests]) for side in (True, False))
    return [alone[n] if primary else rest[n] for n, (_, primary) in enumerate(tests)]


def with_holm(tests: Sequence[Effect], others: Iterable[Row] = ()) -> list[Effect]:
    """Correct the p-values, in a family that also holds the rows of `others`."""
    rows = [*(each.row for each in tests), *others]
    found = holm_by_family([(row["p_value"], "primary" in row) for row in rows])
    return [attrs.evolve(each, p_holm=p) for each, p in zip(tests, found, strict=False)]
