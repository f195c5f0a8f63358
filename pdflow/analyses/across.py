"""Whether each effect holds across the levels of a factor that is a sample, such as wordings."""

from collections.abc import Iterator, Sequence
from typing import Literal

import attrs

from pdflow.analyses.analysis import Analysis, Dataset
from pdflow.analyses.comparisons import ByLevel, Effect, holm_by_family
from pdflow.analyses.effects import (
    CONTRAST,
    contrast,
    expected_changes,
    finding,
    played_changes,
    too_few,
    weightiest_first,
)
from pdflow.analyses.findings import Claim, Importance
from pdflow.analyses.layout import MAX_PLAYERS, change_panel, figure, point
from pdflow.analyses.result import Result, Row
from pdflow.analyses.results import (
    Results,
    grouped,
    is_clear,
    is_robust_to_fallbacks,
    lead_effects,
    measure_of,
    words,
)
from pdflow.presentation import numbers
from pdflow.presentation.parts import DASH, Cell, Chart, Panel, Table
from pdflow.presentation.text import counted, fitting, listed
from pdflow.stats.statistics import ALPHA, holm

Verdict = Literal["holds", "depends", "too-few"]

_MOST_PANELS = 4


@attrs.frozen(kw_only=True)
class Across(Result):
    """One effect at each level of a sampled factor, and overall with the level as the unit."""

    effect: Effect
    across: str
    changes: dict[str, float | None]
    changes_ci: dict[str, list[float] | None]
    same_sign: int
    """The number of levels whose change goes the way of the overall one."""
    p_equal: float | None
    """The corrected p-value that the effect is the same at every level."""
    verdict: Verdict | None
    """None if fallbacks leave the effect in doubt, overall or at any level."""


def _way(effect: Effect) -> int:
    """Return the sign of a change. Rounding errors have none."""
    size, figures = effect.change.value or 0.0, abs(effect.value) + abs(effect.baseline_value)
    return 0 if abs(size) <= 1e-12 * figures else 1 if size > 0 else -1


def _reverses(effect: Effect, by_level: ByLevel) -> bool:
    """Tell whether the change surely goes the other way at some level."""
    levels = by_level.changes.values()
    return any(
        _way(each) == -_way(effect)
        and (by_level.sample.is_exact or is_clear(each.row | {"p_holm": p}))
        for each, p in zip(levels, holm([each.p_value for each in levels]), strict=True)
    )


def _interval(effect: Effect) -> tuple[float, float]:
    return effect.change.interval or (effect.change.value or 0.0,) * 2


def _lacks(level: Effect, effect: Effect) -> bool:
    """Tell whether a level may have none of the overall change, and surely has less than half."""
    least, most = sorted(end / (effect.change.value or 1) for end in _interval(level))
    return least <= 1e-9 and most < 0.5


def _rests_on_fallbacks(level: Effect) -> bool:
    """Tell whether fallbacks could undo a level's change, and can move it more than chance can."""
    (least, most), (low, high) = level.change_bounds, _interval(level)
    return least - 1e-12 <= 0 <= most + 1e-12 and most - least > high - low


def _verdict(effect: Effect, by_level: ByLevel, p_equal: float | None) -> Verdict | None:
    levels, differ = by_level.changes.values(), p_equal is not None and p_equal < ALPHA
    in_doubt = not is_robust_to_fallbacks(effect.row) or any(map(_rests_on_fallbacks, levels))
    if effect.p_value is None or in_doubt:
        return None
    if is_clear(effect.row):
        is_absent = differ and any(_lacks(each, effect) for each in levels)
        return "depends" if is_absent or _reverses(effect, by_level) else "holds"
    # Changes that differ in size but all go one way may well hold, which more levels would show.
    return "depends" if differ and len(set(map(_way, levels))) > 1 else "too-few"


def across(effects: list[Effect]) -> Iterator[Across]:
    """Judge each effect across each factor that was sampled."""
    every = [(effect, by_level) for effect in effects for by_level in effect.by_level]
    tests = holm_by_family([(its.sample.p_equal, bool(effect.primary)) for effect, its in every])
    for (effect, by_level), p_equal in zip(every, tests, strict=True):
        levels = by_level.changes
        yield Across(
            effect=effect,
            across=by_level.factor,
            changes={name: each.change.value for name, each in levels.items()},
            changes_ci={name: each.row["change_ci"] for name, each in levels.items()},
            same_sign=sum(_way(each) == _way(effect) != 0 for each in levels.values()),
            p_equal=p_equal,
            verdict=_verdict(effect, by_level, p_equal),
        )


def _of_lead_effects(data: Dataset) -> Iterator[Across]:
    """Judge the estimates that the report leads with: expected ones, where there are any."""
    every = *data.shared(played_changes), *data.shared(expected_changes)
    lead = {(e.label.player, e.factor, e.baseline, e.level, e.measure): e for e in every}
    return across(list(lead.values()))


def _ranked(results: Results) -> Iterator[tuple[list[Row], Importance]]:
    """Yield each effect's row for each sampled factor, and its importance, the weightiest first."""
    for rows in weightiest_first(results["across"], "player", *CONTRAST):
        main, *rest = sorted(grouped(rows, "measure"), key=lambda its: "primary" not in its[0])
        yield main, Importance.PRIMARY if "primary" in main[0] else Importance.LEAD
        for its in rest:
            # Points follow from the moves, so they are news only where no move changed.
            news = is_clear(its[0]) and (measure_of(its[0]).of_moves or not is_clear(main[0]))
            yield its, Importance.RESULT if news else Importance.DETAIL


def _sentence(row: Row, results: Results) -> str:
    """Put a verdict into words."""
    if row["verdict"] is None:
        return f"Fallbacks leave open whether it depends on the {row['across']}."
    measure, changes = measure_of(row), row["changes"].values()
    least, most = map(numbers.of_change(measure.format), (min(changes), max(changes)))
    span = f"the change runs from {least} to {most}" if least != most else f"each gives {least}"
    levels = f"{len(changes)} levels of {row['across']}"
    if row["verdict"] == "holds":
        return f"It holds across the {levels}: {row['same_sign']} go this way, and {span}."
    if row["verdict"] == "depends":
        return f"It depends on the {row['across']}: over {len(changes)} levels, {span}."
    if not any(row["changes_ci"].values()):
        return f"The {levels} are too few to tell: {span}."
    # Chance plays a part, so more games may be what is needed.
    family = [each for each in lead_effects(results) if ("primary" in each) == ("primary" in row)]
    games = f"{counted(row['games'], 'game')} a condition"
    if too_few(family):
        return f"Over the {levels}, {span}, but {games} are too few to tell, so raise games."
    return f"The {levels}, with {games}, are too few to tell: {span}."


def _findings(results: Results) -> Iterator[Claim]:
    for rows, importance in _ranked(results):
        if importance > Importance.DETAIL or is_clear(rows[0]):
            claim = finding(rows[0], results, importance)
            verdicts = (_sentence(row, results) for row in rows)
            yield attrs.evolve(claim, text=" ".join([claim.text, *verdicts]))


def _at(row: Row, level: str) -> Row:
    """Return a row with one level's change in place of the overall one."""
    return row | {"change": row["changes"][level], "change_ci": row["changes_ci"][level]}


def _panel(row: Row, levels: Sequence[str], results: Results) -> Panel:
    """Draw the overall change above each level's."""
    measure = words(results).measure(measure_of(row))
    by_level = [
        each
        for place, level in enumerate(levels, 1)
        if level in row["changes"]
        for each in point(place, _at(row, level), measure, "change")
    ]
    names = ["overall", *(f"{row['across']} {level}" for level in levels)]
    panel = change_panel(measure, [point(0, row, measure, "change"), by_level], names)
    return attrs.evolve(panel, title=f"{row['player']}, {contrast(row)}")


def _charts(results: Results) -> Iterator[Chart]:
    """Draw a chart for each sampled factor, since the panels of one chart share their rows."""
    main = (row for rows, rank in _ranked(results) if rank > Importance.DETAIL for row in rows)
    for number, rows in enumerate(grouped(main, "across"), 1):
        every = dict.fromkeys(level for row in rows for level in row["changes"])
        levels, cut = fitting(list(every), MAX_PLAYERS, "levels")
        if more := rows[_MOST_PANELS:]:
            cut += f" The table by level has {counted(len(more), 'more effect')}."
        yield Chart(
            "across" if number == 1 else f"across-{number}",
            f"The change at each level of {rows[0]['across']}, beside the overall one.",
            ["overall", "one level"],
            [_panel(row, levels, results) for row in rows[:_MOST_PANELS]],
            cut,
            series="figures",
        )


def _tables(results: Results) -> Iterator[Table]:
    every = [row for rows, _ in _ranked(results) for row in rows]
    for rows in grouped(every, "measure", "across"):
        measure = words(results).measure(measure_of(rows[0]))
        format, cells = numbers.of_change(measure.format), []
        for row in rows:
            name = Cell(f"{row['player']}, {contrast(row)}")
            verdict = (row["verdict"] or DASH).replace("too-few", "too few")
            overall = Cell("overall", strong=True)
            cells.append([name, overall, figure(row, "change", format), Cell(verdict)])
            for level in row["changes"]:
                change = figure(_at(row, level), "change", format)
                cells.append([name, Cell(level), change, Cell("")])
        unit = "In percentage points. " if measure.format == "percent" else ""
        yield Table(
            "by-level",
            f"{measure.title}: changes by {rows[0]['across']}",
            f"{unit}A level's interval covers the luck of its games. The overall one also covers "
            "the choice of levels.",
            2,
            ["Effect", "Level", "Change", "Verdict"],
            cells,
        )


def _methods(results: Results) -> Iterator[str]:
    if factors := dict.fromkeys(row["across"] for row in results["across"]):
        yield (
            f"The levels of {listed(factors)} were treated as a sample. Each change was also "
            "t-tested with the level as its unit, adding the variance of the draws that the levels "
            "share (after Clark 1973); the wider interval and the larger p are reported. Whether "
            "levels differ was tested by a repeated-measures F-test with the Greenhouse-Geisser "
            "correction."
        )


ANALYSIS = Analysis(
    name="across",
    title="Does it hold?",
    question="Does each effect hold across the levels that were sampled?",
    comparisons={"across": _of_lead_effects},
    charts=_charts,
    findings=_findings,
    methods=_methods,
    folded=False,
)
BY_LEVEL = Analysis(
    name="by-level",
    title="Effects by level",
    question="What was each change at each level that was sampled?",
    tables=_tables,
)
