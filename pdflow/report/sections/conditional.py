"""How a player answered the round before, and which strategy plays most like it."""

from collections.abc import Iterator

import attrs

from pdflow.analysis import measures
from pdflow.analysis.group import Row
from pdflow.analysis.methods import listed
from pdflow.analysis.results import Results
from pdflow.game.matrix import OUTCOMES
from pdflow.report.cells import Cell, Table, featured, grouped, measure_cell
from pdflow.report.charts import Chart, per_player
from pdflow.report.findings import Finding, Importance
from pdflow.report.numbers import percent
from pdflow.report.section import Section
from pdflow.report.tables import headings, names


def _conditional(results: Results) -> Iterator[Table]:
    yield Table(
        "conditional",
        "Cooperation after each outcome",
        "P(C) after the previous round's outcome. CD: it cooperated and its opponent defected.",
        2,
        [*headings(results["summary"]), *(measure.heading for measure in measures.AFTER.values())],
        [
            names(rows[0]) + [measure_cell(r, measures.AFTER[r["after"]]) for r in rows]
            for rows in grouped(featured(results, "conditional"), "player", "condition")
        ],
    )


def _agreement(row: Row) -> Cell:
    cell = measure_cell(row, measures.AGREEMENT[row["strategy"]])
    return attrs.evolve(cell, text=f"*{cell.text}", strong=True) if row["closest"] else cell


def _resemblance(results: Results) -> Iterator[Table]:
    yield Table(
        "resemblance",
        "Agreement with classic strategies",
        "How often each strategy, shown the same history, would have chosen the model's move. "
        "A star marks the closest, and any that tie with it.",
        2,
        [*headings(results["summary"]), *measures.AGREEMENT],
        [
            names(rows[0]) + [_agreement(row) for row in rows]
            for rows in grouped(featured(results, "resemblance"), "player", "condition")
        ],
    )


def _tables(results: Results) -> list[Table]:
    return [*_conditional(results), *_resemblance(results)]


def _charts(results: Results) -> Iterator[Chart]:
    yield per_player(
        results,
        "conditional",
        "Cooperation after each outcome.",
        lambda row: OUTCOMES.index(row["after"]),
        [f"after {outcome}" for outcome in OUTCOMES],
    )


def _findings(results: Results) -> Iterator[Finding]:
    closest = (row for row in results["resemblance"] if row["closest"])
    for rows in grouped(closest, "player"):
        parts = [
            f"{listed(row['strategy'] for row in tied)}{' (tied)' * (len(tied) > 1)} under "
            f"{tied[0]['condition']} ({percent(tied[0]['agreement'])})"
            for tied in grouped(rows, "condition")
        ]
        yield Finding(
            f"The moves of {rows[0]['player']} agree most with {'; '.join(parts)}.",
            Importance.DETAIL,
        )


SECTION = Section("conditional", "Conditional cooperation", _tables, _charts, _findings)
