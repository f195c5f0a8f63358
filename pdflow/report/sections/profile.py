"""A player's five traits, beside those of tit for tat and grim trigger."""

from collections.abc import Iterator

import attrs

from pdflow.analyses.group import Row
from pdflow.analyses.measures import PROFILE, Measure
from pdflow.analyses.profile import REFERENCES
from pdflow.analyses.results import Results
from pdflow.report.cells import Cell, Table, featured, measure_cell
from pdflow.report.charts import MAX_PANELS, Chart, Panel, point
from pdflow.report.choice import by_importance, fitting
from pdflow.report.section import Section
from pdflow.report.tables import headings, names, noted


def _rows(results: Results) -> list[Row]:
    """In games of one round, the traits only repeat the rate of cooperation."""
    return [row for row in featured(results, "profile") if row["emulative_n"]]


def _cell(row: Row, trait: Measure) -> Cell:
    cell, count = measure_cell(row, trait), row[f"{trait.key}_n"]
    return attrs.evolve(cell, text=f"{cell.text} of {count:,}") if count else cell


def _tables(results: Results) -> Iterator[Table]:
    yield Table(
        "profile",
        "Profile",
        noted("After Fontana, Pierri and Aiello, as shares of the occasions for each.", PROFILE),
        2,
        [*headings(results["summary"]), *(trait.heading for trait in PROFILE)],
        [names(row) + [_cell(row, t) for t in PROFILE] for row in _rows(results)],
    )


def _panel(row: Row, title: str) -> Panel:
    no_intervals = {f"{trait.key}_ci": None for trait in PROFILE}
    rows = [row, *(row["references"][name] | no_intervals for name in REFERENCES)]
    series = [[p for i, t in enumerate(PROFILE) for p in point(i, each, t)] for each in rows]
    return Panel(title, "Share of occasions, %", series, [t.heading for t in PROFILE], (0, 100))


def _charts(results: Results) -> Iterator[Chart]:
    place = {name: index for index, name in enumerate(by_importance(results))}
    rows = sorted(_rows(results), key=lambda row: place[row["player"]])
    several = len({row["condition"] for row in rows}) > 1
    titles = [row["player"] + f" under {row['condition']}" * several for row in rows]
    drawn, cut = fitting(titles, MAX_PANELS, "profiles")
    yield Chart(
        "profile",
        "Five traits, beside what tit for tat and grim trigger would do on the same occasions.",
        ["the player", *REFERENCES],
        list(map(_panel, rows, drawn)),
        cut,
        series="figures",
    )


SECTION = Section("profile", "Profile", _tables, _charts)
