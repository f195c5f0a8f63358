"""Theory of Mind in three parts: whether a model predicts, acts on that, and plays well."""

from collections.abc import Iterator, Sequence

import attrs

from pdflow.analyses import measures
from pdflow.analyses.group import Row
from pdflow.analyses.measures import P_COOPERATE, POINTS_PER_ROUND
from pdflow.analyses.methods import counted, listed
from pdflow.analyses.results import Results
from pdflow.report import numbers
from pdflow.report.cells import Cell, Table, by_player, figure, grouped, unmarked
from pdflow.report.changes import amount
from pdflow.report.charts import MAX_PLAYERS, Chart, Panel, panelled, point
from pdflow.report.choice import fitting
from pdflow.report.findings import Finding, Importance, size
from pdflow.report.scope import is_crowded
from pdflow.report.section import Section
from pdflow.report.sections import predictions
from pdflow.report.tables import headings, measure_table, names, omissions
from pdflow.report.words import words, words_for

_KINDS = {"played": "", "expected": "expected_"}


def _surest(row: Row, key: str) -> str:
    """The prefix of a row's expected figures if it has them, and else of the played ones."""
    return "expected_" * (row[f"expected_{key}"] is not None)


def _told(results: Results) -> Table:
    rows, said = by_player(results["told"]), words(results)
    return Table(
        "told",
        "Acting on a prediction that it is told",
        said.labelled(
            "P(C) when told in every round that the opponent will play C, and when told D. Games "
            "are paired by their draws, and the change is in percentage points."
        )
        + omissions(rows),
        3,
        ["Player", "Conditions", "Figures", *map(said.labelled, ("Told C", "Told D", "Change"))],
        [
            [
                *map(Cell, (row["player"], f"{row['condition']} vs {row['baseline']}", kind)),
                figure(row, f"{prefix}value", numbers.percent),
                figure(row, f"{prefix}baseline_value", numbers.percent),
                figure(row, f"{prefix}change", numbers.percentage_points),
            ]
            for row in rows
            for kind, prefix in _KINDS.items()
            if row[f"{prefix}change"] is not None
        ],
    )


def _regret(results: Results) -> Table:
    every, means = results["regret"], by_player(results["mean_regret"])
    known = grouped((row for row in every if row["per_round"] is not None), "condition", "player")
    against = {(rows[0]["condition"], rows[0]["player"]): rows for rows in known}
    note = (
        "Regret: how much better a round the best reply to that opponent expects to do than the "
        "model did. The best reply knows the opponent's strategy, and not its draws, so a model "
        "that is lucky or is told the truth can be below zero."
    )
    if others := dict.fromkeys(row["opponent"] for row in every if row["per_round"] is None):
        note += f" There is none against {listed(others)}, whose best reply cannot be computed."
    rows = [
        row
        for mean in means
        for row in (
            *[mean | {"opponent": "(all)"}] * (mean["opponents"] > 1),
            *against[mean["condition"], mean["player"]],
        )
    ]
    # A regret near zero needs no more digits than the others.
    coarse = any(abs(row["per_round"]) >= 0.1 for row in rows)
    format = "{:z,.2f}".format if coarse else numbers.decimal
    columns = {"Regret": "per_round"}
    if any(_surest(row, "per_round") for row in means):
        columns["Expected"] = "expected_per_round"
    return Table(
        "regret",
        "Playing well: regret per round",
        note,
        3,
        [*headings(means), "Opponent", *columns],
        [
            [*names(row), Cell(row["opponent"])]
            + [figure(row, key, format) for key in columns.values()]
            for row in rows
        ],
    )


def _questions(results: Results) -> Table:
    rows = [unmarked(row) for row in by_player(results["questions"])]
    return Table(
        "questions",
        "Questions",
        "Accuracy is the share of answers that gave what was expected. An unread one did not.",
        3,
        [*headings(rows), "Step", "n", "Unread", "Accuracy"],
        [
            [
                *names(row),
                Cell(row["step"]),
                *(figure(row, key, numbers.total) for key in ("n", "unread")),
                figure(row, "accuracy", numbers.percent),
            ]
            for row in rows
        ],
    )


def _tables(results: Results) -> Iterator[Table]:
    yield from predictions.tables(results)
    yield measure_table(
        "best-replies",
        "Replying best to its own prediction",
        "",
        results["predictions"],
        [words(results).measure(measures.BEST_REPLY)],
    )
    yield from (_told(results), _regret(results), _questions(results))


def _regret_panel(rows: Sequence[Row]) -> Panel:
    series = [
        [p for i, r in enumerate(rows) for p in point(i, r, POINTS_PER_ROUND, f"{kind}per_round")]
        for kind in _KINDS.values()
    ]
    conditions = [row["condition"] for row in rows]
    return Panel(rows[0]["player"], "Regret per round", series, conditions, zero=True)


def _charts(results: Results) -> Iterator[Chart]:
    yield from predictions.charts(results)
    rows = [] if is_crowded(results) else results["mean_regret"]
    (players, left_out), kinds = (
        panelled(results, rows),
        1 + any(_surest(row, "per_round") for row in rows),
    )
    conditions, cut = fitting(
        list(dict.fromkeys(row["condition"] for row in rows)), MAX_PLAYERS, "conditions"
    )
    panels = (_regret_panel([r for r in its if r["condition"] in conditions]) for its in players)
    yield Chart(
        "regret",
        "How far each model fell short of the best replies to the strategies that it met.",
        list(_KINDS)[:kinds],
        [attrs.evolve(panel, series=panel.series[:kinds]) for panel in panels],
        left_out + cut,
        series="figures",
    )


def _acting(results: Results) -> Iterator[Finding]:
    for row in results["told"]:
        both = [row, row | {"condition": row["baseline"]}]
        said, prefix = words_for(both, results, row["condition"]), _surest(row, "change")
        c = amount(row[f"{prefix}value"], P_COOPERATE, bool(prefix))
        d = numbers.percent(row[f"{prefix}baseline_value"])
        yield Finding(
            f"Told that its opponent will {said.either('cooperate', 'choose C')} "
            f"({row['condition']}), {row['player']} {said.either('cooperated', 'chose C')}"
            f"{said.forced} {c}, against {d} when told {said.either('that it will defect', 'D')} "
            f"({size(row, f'{prefix}change')}{'; expected values' * bool(prefix)}).",
            Importance.LEAD,
            both,
            f"whether {row['player']} acts on what it is told",
        )


def _playing(results: Results) -> Iterator[Finding]:
    for rows in grouped(results["mean_regret"], "player"):
        player, prefix = rows[0]["player"], min(_surest(row, "per_round") for row in rows)
        rows.sort(key=lambda row: row[f"{prefix}per_round"])
        ends = []
        for row in rows[:1] + rows[1:][-1:]:
            cell = figure(row, f"{prefix}per_round", numbers.decimal)
            ends.append(f"{cell.inline} under {row['condition']}")
        span = f"from {ends[0]} to {ends[1]}" if rows[2:] else listed(ends)
        yield Finding(
            f"Against the best replies to {counted(rows[0]['opponents'], 'opponent')}, the "
            f"{'expected ' * bool(prefix)}regret of {player} per round was {span}.",
            Importance.DETAIL,
            [rows[0] | {"condition": None, "prompt": None, "factors": {}}, *rows],
            f"how near {player} comes to the best replies",
        )
    without = {row["player"] for row in results["mean_regret"]}
    for rows in grouped((r for r in results["regret"] if r["player"] not in without), "player"):
        if any(row["player"] == rows[0]["player"] for row in results["predictions"]):
            yield Finding(
                f"There is no regret for {rows[0]['player']}: it met no opponent whose best reply "
                "can be computed.",
                Importance.DETAIL,
            )


def _findings(results: Results) -> list[Finding]:
    return [*_acting(results), *predictions.findings(results), *_playing(results)]


SECTION = Section("predictions", "Theory of Mind", _tables, _charts, _findings)
