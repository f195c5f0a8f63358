"""How a player answered the round before, and which strategy plays most like it."""

from collections.abc import Iterator

import attrs

from pdflow.analyses import measures
from pdflow.analyses.analysis import Analysis, Dataset
from pdflow.analyses.facts import holds
from pdflow.analyses.layout import dots, headings, measure_cell, names, per_player
from pdflow.analyses.measures import measured
from pdflow.analyses.moves import Group
from pdflow.analyses.result import Figures, Label, Result
from pdflow.analyses.results import Results, featured, grouped, words
from pdflow.presentation.parts import Chart, Table


@attrs.frozen(kw_only=True)
class AfterOutcome(Result):
    """A player's P(C) in the `n` rounds that followed one outcome."""

    label: Label
    after: str
    n: int
    figures: Figures


@attrs.frozen(kw_only=True)
class Agreement(Result):
    """How often a classic, shown the same history, would have chosen a model's move."""

    label: Label
    strategy: str
    figures: Figures
    closest: bool


def _after_each_outcome(group: Group, data: Dataset) -> Iterator[AfterOutcome]:
    for outcome, measure in measures.AFTER.items():
        among, figures = holds(group, measure.among), measured([measure], group)
        yield AfterOutcome(
            label=group.label_of(among), after=outcome, n=int(among.sum()), figures=figures
        )


def _agreement_rows(group: Group, data: Dataset) -> Iterator[Agreement]:
    taken = {name: each for name, each in measures.AGREEMENT.items() if each.applies(group)}
    hits = {name: holds(group, measure.hit).sum() for name, measure in taken.items()}
    for name, measure in taken.items():
        yield Agreement(
            label=group.label,
            strategy=name,
            figures=measured([measure], group),
            closest=bool(hits[name] == max(hits.values())),
        )


def _tables(results: Results) -> Iterator[Table]:
    said = words(results)
    yield Table(
        "conditional",
        f"{said.choice} after each outcome",
        said.labelled("P(C) after the previous round's outcome. CD: it ")
        + said.either("cooperated and its opponent defected.", "chose C and its opponent D."),
        2,
        [
            *headings(results["summary"]),
            *(said.labelled(m.heading) for m in measures.AFTER.values()),
        ],
        [
            names(rows[0]) + [measure_cell(r, measures.AFTER[r["after"]]) for r in rows]
            for rows in grouped(featured(results, "conditional"), "player", "condition")
        ],
    )


def _charts(results: Results) -> Iterator[Chart]:
    said = words(results)
    measure = said.measure(measures.P_COOPERATE)
    yield per_player(
        results,
        "conditional",
        f"{said.choice} after each outcome.",
        featured(results, "conditional"),
        lambda player, series: dots(
            player, measure, series, lambda row: said.labelled(f"after {row['after']}")
        ),
    )


ANALYSIS = Analysis(
    name="conditional",
    title="After each outcome",
    question="How does it answer the round before?",
    of_group={"conditional": _after_each_outcome, "resemblance": _agreement_rows},
    two_by_two=True,
    tables=_tables,
    charts=_charts,
)
