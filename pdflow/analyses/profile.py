"""A player's five traits, after Fontana, Pierri and Aiello (arXiv 2406.13605)."""

from collections.abc import Iterator

import attrs

from pdflow.analyses.analysis import Analysis
from pdflow.analyses.facts import holds
from pdflow.analyses.layout import (
    MAX_PANELS,
    estimates,
    headings,
    measure_cell,
    names,
    noted,
    point,
)
from pdflow.analyses.measures import PROFILE, Measure, measured
from pdflow.analyses.moves import Group
from pdflow.analyses.result import Figures, Label, Result, Row
from pdflow.analyses.results import Results, by_importance, featured
from pdflow.presentation.parts import Cell, Chart, Panel, Table
from pdflow.presentation.text import fitting

REFERENCES = "t4t", "gt"


@attrs.frozen(kw_only=True)
class Profile(Result):
    """A player's traits, each with its number of occasions as `TRAIT_n`."""

    label: Label
    figures: Figures
    references: dict[str, dict[str, float | None]]


def profile(group: Group) -> Iterator[Profile]:
    """Yield a player's traits, beside what each reference would have played in its place."""
    if not group.condition.cooperation:
        return
    figures = measured(PROFILE, group)
    references: dict[str, dict[str, float | None]] = {name: {} for name in REFERENCES}
    for trait in PROFILE:
        among = holds(group, trait.among)
        n = figures[f"{trait.key}_n"] = int(among.sum())
        for name, its in references.items():
            hits = among & holds(group, {name: trait.hit["own"]})
            its[trait.key] = int(hits.sum()) / n if n else None
    yield Profile(label=group.label, figures=figures, references=references)


def _rows(results: Results) -> list[Row]:
    """List the profiles to show. In games of one round they only repeat the rate of cooperation."""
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
    titles = [row["player"] + (f" under {row['condition']}" if several else "") for row in rows]
    drawn, cut = fitting(titles, MAX_PANELS, "profiles")
    yield Chart(
        "profile",
        "Five traits, beside what tit for tat and grim trigger would do on the same occasions.",
        ["the player", *REFERENCES],
        list(map(_panel, rows, drawn)),
        cut,
        series="figures",
        estimate=estimates(rows),
    )


ANALYSIS = Analysis(
    name="profile",
    title="Profile",
    question="Is it nice, retaliatory and forgiving?",
    of_group={"profile": lambda group, data: profile(group)},
    two_by_two=True,
    tables=_tables,
    charts=_charts,
)
