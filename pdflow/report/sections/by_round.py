"""How play changed over the rounds of a game."""

from collections.abc import Iterator, Sequence

import attrs

from pdflow.analyses import measures
from pdflow.analyses.group import Row
from pdflow.analyses.results import Results
from pdflow.report.cells import DASH, Cell, Table, featured, grouped, measure_cell
from pdflow.report.charts import FEW_GAMES, Chart, per_player
from pdflow.report.section import Section
from pdflow.report.tables import headings, names
from pdflow.report.words import words

_ROUNDS_SHOWN = 10


def _round_name(row: Row) -> str:
    first, last = row["round"], row["last_round"]
    return f"{first}" if first == last else f"{first}-{last}"


def _cell(row: Row, counted: bool) -> Cell:
    cell = measure_cell(row, attrs.evolve(measures.P_COOPERATE, link=f"round-{_round_name(row)}"))
    return attrs.evolve(cell, text=f"{cell.text} ({row['games']:,})") if counted else cell


def _dwindles(rows: Sequence[Row]) -> bool:
    return bool(rows[-1]["games"] < rows[0]["games"])


def _tables(results: Results) -> Iterator[Table]:
    series = grouped(featured(results, "by_round"), "player", "condition")
    said, longest = words(results), max(series, key=len)
    count = min(len(longest), _ROUNDS_SHOWN)
    shown = [i * (len(longest) - 1) // max(count - 1, 1) for i in range(count)]
    # A player whose games ended sooner may have pooled fewer rounds in its last row.
    whole = [{_round_name(row): row for row in rows} for rows in series]
    spans = [_round_name(longest[i]) for i in shown]
    counted = any(map(_dwindles, series))
    yield Table(
        "by-round",
        f"{said.choice} by round",
        said.labelled(
            "P(C) in each round."
            if count == len(longest)
            else "P(C) in evenly spaced rounds. The JSON report has them all."
        )
        + " In parentheses: how many games lasted that long." * counted,
        2,
        [*headings(results["summary"]), *spans],
        [
            names(rows[0])
            + [_cell(row[name], counted) if name in row else Cell(DASH) for name in spans]
            for rows, row in zip(series, whole, strict=True)
        ],
    )


def _charts(results: Results) -> Iterator[Chart]:
    rows = [
        row | {"thin": row["games"] < min(FEW_GAMES, its[0]["games"])}
        for its in grouped(featured(results, "by_round"), "player", "condition")
        for row in its
    ]
    yield per_player(
        results | {"by_round": rows},
        "by_round",
        f"{words(results).choice} in each round.",
        lambda row: (row["round"] + row["last_round"]) / 2,
    )


SECTION = Section("by-round", "By round", _tables, _charts)
