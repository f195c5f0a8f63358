"""Each seat apart, where the two are paid differently."""

from collections.abc import Iterator

from pdflow.analyses.measures import EFFECTS
from pdflow.analyses.results import Results
from pdflow.report.cells import Cell, Table, featured, figure, grouped
from pdflow.report.numbers import FORMATS
from pdflow.report.section import Section
from pdflow.report.tables import applying, headings, names, noted
from pdflow.report.words import words


def _tables(results: Results) -> Iterator[Table]:
    both = grouped(featured(results, "by_seat"), "player", "condition")
    rows = [row for seats in both for row in seats]
    columns = list(map(words(results).measure, applying(EFFECTS, rows)))
    yield Table(
        "by-seat",
        "From each seat",
        noted("The other tables pool both seats.", columns),
        3,
        [*headings(rows), "Seat", *(measure.heading for measure in columns)],
        [
            [*names(row), Cell(str(row["seat"]))]
            + [figure(row, m.key, FORMATS[m.format]) for m in columns]
            for row in rows
        ],
    )


SECTION = Section("by-seat", "Seats", _tables)
