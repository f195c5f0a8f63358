"""Where the effect of one factor depends on another."""

from collections.abc import Iterator

from pdflow.analyses.group import Row
from pdflow.analyses.methods import counted
from pdflow.analyses.results import Results
from pdflow.report import numbers
from pdflow.report.cells import Cell, Table, figure, grouped
from pdflow.report.changes import behind, change, contrast, habit, measure_of, throughout, too_few
from pdflow.report.findings import Finding, Importance, is_clear, outlasts_fallbacks, tested
from pdflow.report.scope import has_factors
from pdflow.report.section import Section
from pdflow.report.tables import omissions
from pdflow.report.words import words, words_for

_MOST_ROWS = 10


def _clear(results: Results) -> list[Row]:
    """Those in the moves first, the largest first."""
    rows = filter(is_clear, results["interactions"])
    return sorted(rows, key=lambda row: (not measure_of(row).hit, -abs(row["change"])))


def _levels(row: Row) -> str:
    return f"{row['other_factor']}: {row['other_baseline']}, {row['other_level']}"


def _tables(results: Results) -> Iterator[Table]:
    for rows in grouped(_clear(results), "measure"):
        measure = words(results).measure(measure_of(rows[0]))
        format = numbers.of_change(measure.format)
        yield Table(
            "interactions",
            f"Interactions in {measure.title if '(' in measure.title else measure.title.lower()}",
            "The change at each of the two levels that it depends on"
            f"{', in percentage points' * bool(measure.hit)}. Only the "
            f"{'largest ' * (len(rows) > _MOST_ROWS)}clear ones are shown. Each p is "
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


def _findings(results: Results) -> Iterator[Finding]:
    clear = _clear(results)
    for row, *_ in grouped(clear, "player", "factor", "other_factor"):
        measure, whose = measure_of(row), habit(row, words_for(behind(row, results), results))
        before, after = map(
            numbers.of_change(measure.format), (row["baseline_value"], row["value"])
        )
        both = f"{row['factor']} and {row['other_factor']}"
        yield Finding(
            f"In {whose}, {both} interact: {row['level']} in place of {row['baseline']} changes it "
            f"by {before} with {row['other_factor']} = {row['other_baseline']}, and by {after} "
            f"with {row['other_level']} (difference {change(row)}; {tested(row['p_holm'])}).",
            Importance.LEAD if measure.hit else Importance.DETAIL,
            behind(row, results),
            f"whether {both} interact in {whose}",
            outlasts_fallbacks(row),
        )
    tests = (row for row in results["interactions"] if row["p_holm"] is not None)
    for rows in grouped(tests, "player"):
        if all(row["player"] != rows[0]["player"] for row in clear):
            where = f"in the play of {rows[0]['player']}"
            yield Finding(
                f"No two factors clearly interact {where} ({counted(len(rows), 'test')})"
                f"{too_few(results['interactions'])}.",
                Importance.NO_CHANGE,
                throughout(rows[0], results),
                f"whether any factors interact {where}",
                all(map(outlasts_fallbacks, rows)),
            )


SECTION = Section(
    "interactions", "Interactions", _tables, findings=_findings, overview=True, leads=has_factors
)
