"""Where the effect of one factor depends on another."""

from collections.abc import Iterator

from pdflow.analyses.analysis import Analysis, Dataset
from pdflow.analyses.comparisons import Effect, effects
from pdflow.analyses.effects import (
    all_comparisons,
    behind,
    change_in_words,
    contrast,
    habit,
    throughout,
    too_few,
)
from pdflow.analyses.findings import Claim, Importance
from pdflow.analyses.layout import figure, omissions, tested
from pdflow.analyses.result import Row
from pdflow.analyses.results import (
    Results,
    grouped,
    is_clear,
    measure_of,
    outlasts_fallbacks,
    words,
    words_for,
)
from pdflow.presentation import numbers
from pdflow.presentation.parts import Cell, Table
from pdflow.presentation.text import counted

_MOST_ROWS = 10


def _interactions(data: Dataset) -> list[Effect]:
    return effects(each for each in data.shared(all_comparisons) if each.other)


def _clear(results: Results) -> list[Row]:
    """List the clear interactions: those in the moves first, and the largest first."""
    rows = filter(is_clear, results["interactions"])
    return sorted(rows, key=lambda row: (not measure_of(row).of_moves, -abs(row["change"])))


def _levels(row: Row) -> str:
    return f"{row['other_factor']}: {row['other_baseline']}, {row['other_level']}"


def _tables(results: Results) -> Iterator[Table]:
    for rows in grouped(_clear(results), "measure"):
        measure = words(results).measure(measure_of(rows[0]))
        format, in_percent = numbers.of_change(measure.format), measure.format == "percent"
        yield Table(
            "interactions",
            f"Interactions in {measure.in_sentence}",
            "The change as played, at each of the two levels that it depends on"
            f"{', in percentage points' if in_percent else ''}. Only the "
            f"{'largest ' if rows[_MOST_ROWS:] else ''}clear ones are shown. Each p is "
            f"Holm-corrected over all interactions.{omissions(rows)}",
            3,
            ["Player", "Change", "Depends on", "First", "Second", "Difference", "p"],
            [
                [
                    *map(Cell, (row["player"], contrast(row), _levels(row))),
                    *(figure(row, key, format) for key in ("baseline_value", "value", "change")),
                    figure(row, "p_holm", numbers.p_value),
                ]
                for row in rows[:_MOST_ROWS]
            ],
        )


def _findings(results: Results) -> Iterator[Claim]:
    clear = _clear(results)
    for row, *_ in grouped(clear, "player", "factor", "other_factor"):
        measure, whose = measure_of(row), habit(row, words_for(behind(row, results), results))
        before, after = map(
            numbers.of_change(measure.format), (row["baseline_value"], row["value"])
        )
        both = f"{row['factor']} and {row['other_factor']}"
        yield Claim(
            f"In {whose}, {both} interact: {row['level']} in place of {row['baseline']} changes it "
            f"by {before} with {row['other_factor']} = {row['other_baseline']}, and by {after} "
            f"with {row['other_level']} "
            f"(as played; difference {change_in_words(row)}; {tested(row['p_holm'])}).",
            Importance.LEAD if measure.of_moves else Importance.DETAIL,
            behind(row, results),
            f"whether {both} interact in {whose}",
            outlasts_fallbacks(row),
        )
    tests = (row for row in results["interactions"] if row["p_holm"] is not None)
    for rows in grouped(tests, "player"):
        if all(row["player"] != rows[0]["player"] for row in clear):
            where = f"in the play of {rows[0]['player']}"
            yield Claim(
                f"No two factors clearly interact {where} ({counted(len(rows), 'test')})"
                f"{too_few(results['interactions'])}.",
                Importance.NO_CHANGE,
                throughout(rows[0], results),
                f"whether any factors interact {where}",
                all(map(outlasts_fallbacks, rows)),
            )


ANALYSIS = Analysis(
    name="interactions",
    title="Interactions",
    question="Does one factor's effect depend on another?",
    comparisons={"interactions": _interactions},
    tables=_tables,
    findings=_findings,
)
