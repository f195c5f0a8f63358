"""Who scored most under each condition."""

from collections.abc import Iterator, Sequence
from operator import itemgetter

from pdflow.analyses import measures
from pdflow.analyses.group import Row
from pdflow.analyses.measures import P_COOPERATE, POINTS_PER_ROUND, Measure
from pdflow.analyses.methods import few
from pdflow.analyses.results import Results
from pdflow.report.cells import (
    Cell,
    Table,
    measure_cell,
    model_names,
    ranked_by,
    rankings,
    seated_unequally,
    with_penalties,
)
from pdflow.report.charts import (
    Chart,
    Panel,
    charted_conditions,
    fitting_players,
    panel,
    point,
)
from pdflow.report.choice import ranked_players
from pdflow.report.findings import Finding, Importance
from pdflow.report.numbers import decimal
from pdflow.report.scope import is_crowded
from pdflow.report.section import Section
from pdflow.report.tables import applying, noted
from pdflow.report.words import words

_MOST_PLACES = 4
"""Of the models, in one sentence. Past it, only the best and the worst are named."""
_UNEQUAL = "the seats are paid differently, and the players did not take each equally often"


def _tables(results: Results) -> Iterator[Table]:
    models, penalties = model_names(results), with_penalties(results)
    for kind, rows in rankings(results):
        said = words(results, rows[0]["condition"])
        columns = [
            said.measure(measure)
            for measure in applying(measures.SUMMARY, rows)
            if said.cooperation or measure not in measures.OF_COOPERATION
        ]
        fewer = " Points are penalties: fewer is better." * (rows[0]["condition"] in penalties)
        unequal = f" This is no ranking: {_UNEQUAL}." if seated_unequally(rows, results) else ""
        fewest, most = (pick(row["rounds"] for row in rows) for pick in (min, max))
        rounds = f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"
        yield Table(
            "ranking",
            f"Ranking{kind and f' of the {kind}'} under {rows[0]['condition']}",
            noted(f"Rounds per player: {rounds}.{fewer}{unequal}", columns),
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
    shown, left_out = fitting_players(results)
    players = [name for name in ranked_players(results) if name in shown]
    rows = {(row["condition"], row["player"]): row for row in results["summary"]}

    said = words(results)
    drawn = applying((POINTS_PER_ROUND, P_COOPERATE, measures.COORDINATION), results["summary"])

    def of(measure: Measure) -> Panel:
        series = [
            [p for i, n in enumerate(players) for p in point(i, rows.get((each, n), {}), measure)]
            for each in conditions
        ]
        return panel("", measure, series, players)

    yield Chart(
        "ranking",
        ("Points and " if POINTS_PER_ROUND in drawn else "The ")
        + said.either("cooperation", "choices")
        + " of each player."
        + " Points are penalties." * bool(with_penalties(results)),
        conditions,
        [] if is_crowded(results) else [of(said.measure(m)) for m in drawn],
        left_out + cut,
    )


def leaders(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if row["points_per_round"] == rows[0]["points_per_round"]]


def _keeps_its_place(row: Row, rows: Sequence[Row]) -> bool:
    """Whatever was played in the rounds that fallbacks put in doubt."""
    low, high = row["points_per_round_bounds"]
    others = (other["points_per_round_bounds"] for other in rows if other is not row)
    return all(b < low or high < a or (a == b and low == high) for a, b in others)


def lead_survives(rows: Sequence[Row]) -> bool:
    return all(_keeps_its_place(row, rows) for row in leaders(rows))


def surest(results: Results) -> Iterator[tuple[str, list[Row], list[Row]]]:
    """Each ranking by expected values, if all of its players have them, and as played."""
    expected = {(row["condition"], row["player"]): row for row in results["expected"]}
    penalties = with_penalties(results)
    for kind, rows in rankings(results):
        if all((row["condition"], row["player"]) in expected for row in rows):
            its = [expected[row["condition"], row["player"]] for row in rows]
            fewer = rows[0]["condition"] in penalties
            yield kind, sorted(its, key=itemgetter("points_per_round"), reverse=not fewer), rows
        else:
            yield kind, rows, rows


def _places(rows: Sequence[Row]) -> dict[str, int]:
    points = [row["points_per_round"] for row in rows]
    return {row["player"]: 1 + points.index(row["points_per_round"]) for row in rows}


def _judged(results: Results) -> Iterator[tuple[str, list[Row], list[Row]]]:
    """The surest rankings. One that fallbacks blur is followed by that of the readable models."""
    models = model_names(results)
    others = {(row["condition"], row["player"]): row for row in results["other_games"]}
    for kind, rows, played in surest(results):
        if len(rows) < 2 or kind == "strategies" or ranked_by(rows) is not POINTS_PER_ROUND:
            continue
        yield kind, rows, played
        named = (row for row in rows if row["player"] in models or row is rows[0])
        if not (
            all(_keeps_its_place(row, rows) for row in named) or seated_unequally(rows, results)
        ):
            keys = ((row["condition"], row["player"]) for row in rows)
            readable = [others[key] for key in keys if key in others]
            for _, its in rankings(results | {"summary": readable}):
                if len(its) > 1 and any(row["player"] in models for row in its):
                    yield kind, its, its


def _findings(results: Results) -> Iterator[Finding]:
    models, penalties = model_names(results), with_penalties(results)
    for kind, rows, played in _judged(results):
        if seated_unequally(rows, results):
            yield Finding(
                f"The run cannot tell who did best under {rows[0]['condition']}: {_UNEQUAL}.",
                Importance.RESULT,
                [rows[0] | {"player": None}],
                stated=False,
            )
            continue
        condition, best = rows[0]["condition"], [row["player"] for row in leaders(rows)]
        did = "had the lowest penalty" if condition in penalties else "scored most"
        among, points = kind and f" of the {kind}", [row["points_per_round"] for row in rows]
        under = condition + ", in expected values" * (rows is not played)
        text = f"Under {under}, {few(best, 'player')} {did}{among}, {decimal(points[0])} per round"
        if len(best) == 1 and (close := near_the_lead(rows)):
            text += f" (the intervals do not set it apart from {few(close, 'player')})"
        # The ranking beside this sentence is of the games as played.
        place, as_played = _places(rows), _places(played)
        if set(led := [row["player"] for row in leaders(played)]) != set(best):
            text += f", though {few(led, 'player')} led as played"
        moved = {n: f" (number {at} as played)" * (at != place[n]) for n, at in as_played.items()}
        places = [
            f"{row['player']} was number {place[row['player']]} of {len(rows)} with {decimal(its)}"
            + moved[row["player"]]
            if _keeps_its_place(row, rows)
            else f"the run cannot tell the place of {row['player']}"
            for row, its in zip(rows, points, strict=True)
            if row["player"] in models and row["player"] not in best
        ]
        if places[_MOST_PLACES:]:
            places[1:-1] = [f"{len(places) - 2} more models followed"]
        yield Finding(
            "; ".join([text, *places]) + ".",
            Importance.RESULT,
            [rows[0] | {"player": None}, *rows],
            f"who did best{among} under {condition}",
            lead_survives(rows),
        )


def _span(row: Row) -> list[float]:
    return row["points_per_round_ci"] or [row["points_per_round"]] * 2


def near_the_lead(rows: Sequence[Row]) -> list[str]:
    """The other players whose intervals overlap a leader's."""
    best = leaders(rows)
    low, high = min(_span(row)[0] for row in best), max(_span(row)[1] for row in best)
    return [r["player"] for r in rows[len(best) :] if _span(r)[1] >= low and _span(r)[0] <= high]


SECTION = Section("ranking", "Ranking", _tables, _charts, _findings)
