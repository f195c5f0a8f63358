"""This run's figures beside those that the study published."""

from collections.abc import Iterator

import attrs

from pdflow.analyses import measures
from pdflow.analyses.group import Row
from pdflow.analyses.results import Results
from pdflow.report.cells import Cell, Table, by_player, figure, grouped, unmarked
from pdflow.report.numbers import FORMATS, Format
from pdflow.report.section import Section
from pdflow.report.tables import headings, names

# Predictions of each move share a heading, and so go by their titles here.
_STUDY_COLUMNS = {
    **{m.key: m for m in (*measures.SUMMARY, *measures.ACCURACY)},
    **{m.key: attrs.evolve(m, heading=m.title) for m in measures.PREDICTED_MOVES},
    **{f"after_{outcome}": measure for outcome, measure in measures.AFTER.items()},
}


def _tables(results: Results) -> Iterator[Table]:
    for rows in grouped(results["study"], "table"):
        groups, cells = grouped(by_player(rows), "player", "condition"), []
        for group in groups:
            ours, theirs = zip(*map(_both, group), strict=True)
            cells.append([*names(group[0]), Cell("study"), *theirs])
            cells.append([*names(group[0]), Cell("this run"), *ours])
        titles = [_STUDY_COLUMNS[row["measure"]].heading for row in groups[0]]
        yield Table(
            "study",
            f"Beside the study's Table {rows[0]['table']}",
            "Published by Gunal, Lin and Bouneffouf, who state no decoding settings.",
            3,
            [*headings(results["summary"]), "Source", *titles],
            cells,
        )


def _both(row: Row) -> tuple[Cell, Cell]:
    measure = _STUDY_COLUMNS[row["measure"]]
    format: Format = "{:z,.0f}".format if measure.key == "points" else FORMATS[measure.format]
    # The study gives these to two decimals, and a third would be made up.
    coarse = row["table"] > 2 and "frequency" not in row["measure"]
    return (
        figure(row, "ours", format, measure.link),
        figure(unmarked(row), "published", "{:.0%}".format if coarse else format),
    )


SECTION = Section("study", "The study", _tables)
