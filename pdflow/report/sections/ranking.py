"""Who scored most under each condition."""

from collections.abc import Iterator

from pdflow.analysis import measures
from pdflow.analysis.group import Row
from pdflow.analysis.measures import P_COOPERATE, POINTS_PER_ROUND, Measure
from pdflow.analysis.methods import listed
from pdflow.analysis.results import Results
from pdflow.report.cells import Cell, Table, measure_cell, model_names, rankings
from pdflow.report.charts import (
    Chart,
    Panel,
    charted_conditions,
    omitted,
    panel,
    point,
    ranked_players,
    shown_players,
)
from pdflow.report.findings import Finding, Importance
from pdflow.report.numbers import decimal
from pdflow.report.section import Section
from pdflow.report.tables import applying, noted


def _tables(results: Results) -> Iterator[Table]:
    models = model_names(results)
    for kind, rows in rankings(results):
        columns = applying(measures.SUMMARY, rows)
        fewest, most = (pick(row["rounds"] for row in rows) for pick in (min, max))
        rounds = f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"
        yield Table(
            "ranking",
            f"Ranking{kind and f' of the {kind}'} under {rows[0]['condition']}",
            noted(f"Rounds per player: {rounds}.", columns),
            1,
            ["Player", *(measure.heading for measure in columns)],
            [
                [
                    Cell(row["player"], strong=row["player"] in models),
                    *(measure_cell(row, measure) for measure in columns),
                ]
                for row in rows
            ],
        )


def _charts(results: Results) -> Iterator[Chart]:
    conditions, cut = charted_conditions(results)
    shown, every = shown_players(results), ranked_players(results)
    players = [name for name in every if name in shown]
    rows = {(row["condition"], row["player"]): row for row in results["summary"]}

    def of(measure: Measure) -> Panel:
        series = [
            [p for i, n in enumerate(players) for p in point(i, rows.get((each, n), {}), measure)]
            for each in conditions
        ]
        return panel("", measure, series, players)

    yield Chart(
        "ranking",
        "Points and cooperation of each player.",
        conditions,
        [of(POINTS_PER_ROUND), of(P_COOPERATE)],
        omitted(len(players), len(every), "players") + cut,
    )


def _findings(results: Results) -> Iterator[Finding]:
    models = model_names(results)
    for kind, rows in rankings(results):
        if len(rows) < 2 or kind == "strategies":
            continue
        best = rows[0]["points_per_round"]
        leaders = [row["player"] for row in rows if row["points_per_round"] == best]
        who = _few(leaders)
        among = kind and f" of the {kind}"
        text = f"Under {rows[0]['condition']}, {who} scored most{among}, {decimal(best)} per round"
        close = [row["player"] for row in rows[1:] if _span(row)[1] >= _span(rows[0])[0]]
        if len(leaders) == 1 and close:
            text += f" (the intervals do not set it apart from {_few(close)})"
        places = [
            f"{row['player']} was number "
            f"{1 + sum(r['points_per_round'] > row['points_per_round'] for r in rows)} "
            f"of {len(rows)} with {decimal(row['points_per_round'])}"
            for row in rows
            if row["player"] in models and row["player"] not in leaders
        ]
        yield Finding("; ".join([text, *places]) + ".", Importance.RESULT)


def _few(players: list[str]) -> str:
    return listed(players) if len(players) < 5 else f"{len(players)} players"


def _span(row: Row) -> list[float]:
    return row["points_per_round_ci"] or [row["points_per_round"]] * 2


SECTION = Section("ranking", "Ranking", _tables, _charts, _findings)
