"""How a player answered the round before, and which strategy plays most like it."""

from collections.abc import Iterator, Sequence

import attrs

from pdflow.analyses import measures
from pdflow.analyses.analysis import Analysis, Dataset
from pdflow.analyses.facts import holds
from pdflow.analyses.findings import Claim, Importance
from pdflow.analyses.layout import headings, measure_cell, names, per_player
from pdflow.analyses.measures import measured
from pdflow.analyses.moves import Group
from pdflow.analyses.result import Figures, Label, Result, Row
from pdflow.analyses.results import Results, featured, grouped, has_factors, words
from pdflow.games.matrix import OUTCOMES
from pdflow.presentation.numbers import percent
from pdflow.presentation.parts import Cell, Chart, Table
from pdflow.presentation.text import listed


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


def _conditional(results: Results) -> Iterator[Table]:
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


def _agreement(row: Row) -> Cell:
    cell = measure_cell(row, measures.AGREEMENT[row["strategy"]])
    return attrs.evolve(cell, text=f"*{cell.text}", strong=True) if row["closest"] else cell


def _agreements(results: Results) -> list[list[Row]]:
    """Group the rows by model and condition, where the game is one of cooperation."""
    suited = {row["condition"] for row in results["conditions"] if row["cooperation"]}
    rows = (row for row in featured(results, "resemblance") if row["condition"] in suited)
    return grouped(rows, "player", "condition")


def _resemblance(results: Results) -> Iterator[Table]:
    yield Table(
        "resemblance",
        "Agreement with classic strategies",
        "How often each strategy, shown the same history, would have chosen the model's move. "
        "A star marks the closest, and any that tie with it.",
        2,
        [*headings(results["summary"]), *measures.AGREEMENT],
        [names(rows[0]) + [_agreement(row) for row in rows] for rows in _agreements(results)],
    )


def _tables(results: Results) -> list[Table]:
    return [*_conditional(results), *_resemblance(results)]


def _charts(results: Results) -> Iterator[Chart]:
    yield per_player(
        results,
        "conditional",
        featured(results, "conditional"),
        measures.P_COOPERATE,
        f"{words(results).choice} after each outcome.",
        lambda row: OUTCOMES.index(row["after"]),
        [words(results).labelled(f"after {outcome}") for outcome in OUTCOMES],
    )


def _stays_closest(rows: Sequence[Row]) -> bool:
    """Tell whether the closest strategy stays so, should every fallback have favoured it."""
    best, *rest = sorted({row["agreement"] for row in rows}, reverse=True)
    return bool(best - max(rest, default=0) > 2 * rows[0]["fallback_share"])


def _findings(results: Results) -> Iterator[Claim]:
    together: dict[object, list[list[Row]]] = {}
    for rows in _agreements(results):
        apart = has_factors(results) and rows[0]["condition"]
        together.setdefault((rows[0]["player"], apart, _stays_closest(rows)), []).append(rows)
    for every in together.values():
        closest = [[row for row in rows if row["closest"]] for rows in every]
        player, conditions = every[0][0]["player"], [rows[0]["condition"] for rows in every]
        parts = [
            f"{listed(row['strategy'] for row in tied)}{' (tied)' if tied[1:] else ''} under "
            f"{tied[0]['condition']} ({percent(tied[0]['agreement'])})"
            for tied in closest
        ]
        yield Claim(
            f"The moves of {player} agree most with {'; '.join(parts)}.",
            Importance.DETAIL,
            ([{"condition": None, "player": player}] if len(every) > 1 else [])
            + [r[0] for r in every],
            f"which strategy {player} plays like under {listed(conditions)}",
            _stays_closest(every[0]),
        )


ANALYSIS = Analysis(
    name="conditional",
    title="After each outcome",
    question="How does it answer the round before?",
    of_group={"conditional": _after_each_outcome, "resemblance": _agreement_rows},
    two_by_two=True,
    tables=_tables,
    charts=_charts,
    findings=_findings,
)
