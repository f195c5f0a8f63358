"""The figures and changes that remain once the luck of the draws is taken out."""

from collections.abc import Iterator

import attrs

from pdflow.analyses.measures import EFFECTS
from pdflow.analyses.results import Results
from pdflow.report.cells import (
    Cell,
    Table,
    by_player,
    featured,
    figure,
    measure_cell,
    model_names,
    rankings,
)
from pdflow.report.charts import Chart
from pdflow.report.numbers import FORMATS
from pdflow.report.scope import has_factors, is_crowded, leads_with_expected
from pdflow.report.section import Section
from pdflow.report.sections import effects
from pdflow.report.tables import applying, headings, names
from pdflow.report.words import words

WHAT = (
    "An expected value is the played figure with the luck of the draws taken out, as far as the "
    "probabilities of the moves are known, so it aims at the same truth with less error."
)


def _figures(results: Results) -> Iterator[Table]:
    models = model_names(results)
    rows = sorted(by_player(results["expected"]), key=lambda row: row["player"] not in models)
    # Strategies matter here only where findings rank them with the models.
    if is_crowded(results) or any(kind for kind, _ in rankings(results)):
        rows = featured(results, "expected")
    played = {(row["condition"], row["player"]): row for row in results["summary"]}
    columns = list(map(words(results).measure, applying(EFFECTS, rows)))
    yield Table(
        "expected",
        "Expected values beside the played ones",
        WHAT,
        2,
        [*headings(rows), *(text for m in columns for text in (m.heading, "Played"))],
        [
            names(row)
            + [
                cell
                for m in columns
                for cell in (
                    figure(row, m.key, FORMATS[m.format]),
                    measure_cell(played[row["condition"], row["player"]], m),
                )
            ]
            for row in rows
        ],
    )


def _unlinked(cell: Cell) -> Cell:
    """No count of moves gives an expected value."""
    return attrs.evolve(cell, trace=())


def _changes(results: Results) -> Iterator[Table]:
    for table in effects.SECTION.tables(results | {"effects": results["expected_effects"]}):
        yield attrs.evolve(
            table,
            name="expected-effects",
            title=f"Expected c{table.title[1:]}",
            note=f"{WHAT} {table.note}" if has_factors(results) else table.note,
            rows=[list(map(_unlinked, row)) for row in table.rows],
        )


def _charts(results: Results) -> Iterator[Chart]:
    for chart in effects.SECTION.charts(results | {"effects": results["expected_effects"]}):
        description = f"{chart.description} These are expected values."
        yield attrs.evolve(
            chart,
            name="expected-effects",
            description=description,
            in_terminal=leads_with_expected(results),
        )


SECTION = Section("expected", "Expected values", _figures)
EFFECTS_SECTION = Section(
    "expected-effects",
    "Expected effects",
    _changes,
    _charts,
    overview=True,
    leads=leads_with_expected,
)
