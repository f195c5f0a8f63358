"""Who scored most: under each condition, from each seat, and over many conditions at a glance."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter

import attrs
import numpy as np

from pdflow.analyses import measures
from pdflow.analyses.analysis import Analysis, Dataset
from pdflow.analyses.facts import in_doubt
from pdflow.analyses.findings import Claim, Importance
from pdflow.analyses.layout import (
    applying,
    charted_conditions,
    dots,
    estimates,
    fitting_players,
    fitting_rows,
    headings,
    measure_cell,
    measure_table,
    names,
    noted,
)
from pdflow.analyses.measures import (
    EFFECTS,
    P_COOPERATE,
    POINTS_PER_ROUND,
    measured,
    with_bounds,
)
from pdflow.analyses.moves import Group, groups
from pdflow.analyses.result import Figures, Label, Result, Row, optional
from pdflow.analyses.results import (
    Results,
    featured,
    grouped,
    is_crowded,
    model_names,
    ranked_by,
    rankings,
    seated_unequally,
    with_penalties,
    words,
)
from pdflow.presentation.numbers import decimal
from pdflow.presentation.parts import DASH, MAX_SERIES, Cell, Chart, Table
from pdflow.presentation.text import few, fitting, listed

_MOST_PLACES = 4
"""The most models that one sentence places. Past it, only the best and the worst are named."""

_MOST_DRAWN = 48
_RANKED_WITH = POINTS_PER_ROUND, P_COOPERATE, measures.COORDINATION, *measures.OF_GAMES


@attrs.frozen(kw_only=True)
class Summary(Result):
    """A player's figures under one condition, over all its opponents and seats."""

    label: Label
    games: int
    rounds: int
    subjects: int | None = optional()
    figures: Figures
    deterministic: bool
    """Whether chance picked neither the moves nor the length of any game."""
    doubtful_share: float
    """The share of the rounds from a game's first fallback on."""


def _summary(group: Group, data: Dataset) -> Iterator[Summary]:
    yield Summary(
        label=group.label,
        games=len(group.games.key),
        rounds=len(group.own),
        subjects=len(np.unique(group.games.subject)) if group.has_subjects else None,
        figures=with_bounds(EFFECTS, group, measured(measures.SUMMARY, group)),
        deterministic=bool(group.games.fixed.all()),
        doubtful_share=float(in_doubt(group).mean()) if group.holds_fallbacks else 0.0,
    )


def _other_games(group: Group, data: Dataset) -> Iterable[Summary]:
    readable = data.readable(group)
    return () if readable is group else _summary(readable, data)


def _tables(results: Results) -> Iterator[Table]:
    models = model_names(results)
    for kind, rows in rankings(results):
        said = words(results, rows[0]["condition"])
        columns = [
            said.measure(measure)
            for measure in applying(measures.SUMMARY, rows)
            if said.cooperation or measure not in measures.OF_COOPERATION
        ]
        fewer = " The fewest penalty points rank first." if said.penalties else ""
        unequal = f" This is no ranking: {why}." if (why := seated_unequally(rows, results)) else ""
        fewest, most = (pick(row["rounds"] for row in rows) for pick in (min, max))
        rounds = f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"
        yield Table(
            "ranking",
            f"Ranking{kind and f' of the {kind}'} under {rows[0]['condition']}, as played",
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
    if is_crowded(results):
        return
    conditions, cut = charted_conditions(results)
    shown, left_out = fitting_players(results)
    rows = [row for _, its in _stated(results) for row in its if row["player"] in shown]
    rows = [row for row in rows if row["condition"] in conditions]
    series = [[row for row in rows if row["condition"] == each] for each in conditions]
    drawn = map(words(results).measure, applying(_RANKED_WITH, rows))
    yield Chart(
        "ranking",
        "How each player did.",
        conditions,
        [dots("", measure, series, itemgetter("player")) for measure in drawn],
        left_out + cut,
        estimate=estimates(rows),
    )


def _leaders(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if row["points_per_round"] == rows[0]["points_per_round"]]


def _keeps_its_place(row: Row, rows: Sequence[Row]) -> bool:
    """Tell whether a place holds whatever was played in the rounds that fallbacks put in doubt."""
    low, high = row["points_per_round_bounds"]
    others = (other["points_per_round_bounds"] for other in rows if other is not row)
    return all(b < low or high < a or (a == b and low == high) for a, b in others)


def _lead_survives(rows: Sequence[Row]) -> bool:
    return all(_keeps_its_place(row, rows) for row in _leaders(rows))


def _surest(results: Results) -> Iterator[tuple[str, list[Row]]]:
    """Yield each ranking by expected values if all of its players have them, or else as played."""
    expected = {(r["condition"], r["player"]): r | {"expected": True} for r in results["expected"]}
    penalties = with_penalties(results)
    for kind, rows in rankings(results):
        if all((row["condition"], row["player"]) in expected for row in rows):
            its = [expected[row["condition"], row["player"]] for row in rows]
            fewer = rows[0]["condition"] in penalties
            yield kind, sorted(its, key=itemgetter("points_per_round"), reverse=not fewer)
        else:
            yield kind, rows


def _places(rows: Sequence[Row]) -> dict[str, int]:
    key = ranked_by(rows).key
    figures = [row[key] for row in rows]
    return {row["player"]: 1 + figures.index(row[key]) for row in rows}


def _among_readable(rows: list[Row], results: Results) -> list[list[Row]]:
    """Rank the players again without the unreadable models, if fallbacks blur a place."""
    models = model_names(results)
    keys = {(row["condition"], row["player"]) for row in rows}
    readable = [row for row in results["other_games"] if (row["condition"], row["player"]) in keys]
    if len(readable) < 2 or seated_unequally(rows, results):
        return []
    if all(_keeps_its_place(r, rows) for r in rows if r["player"] in models or r is rows[0]):
        return []
    again = (its for _, its in rankings(results | {"summary": readable}))
    return [its for its in again if len(its) > 1 and any(r["player"] in models for r in its)]


def _stated(results: Results) -> Iterator[tuple[str, list[Row]]]:
    """Yield the rankings that the findings state, for the table and the chart to show."""
    for kind, rows in _surest(results):
        for its in _among_readable(rows, results) or [rows]:
            yield kind, its


def _judged(results: Results) -> Iterator[tuple[str, list[Row]]]:
    """Yield the rankings that get a finding. Of many conditions, only the first does."""
    first = results["summary"][0]["condition"]
    for kind, rows in _surest(results):
        if len(rows) < 2 or kind == "strategies" or ranked_by(rows) is not POINTS_PER_ROUND:
            continue
        if rows[0]["condition"] == first or not is_crowded(results):
            yield from ((kind, its) for its in (rows, *_among_readable(rows, results)))


def _findings(results: Results) -> Iterator[Claim]:
    models, penalties = model_names(results), with_penalties(results)
    for kind, rows in _judged(results):
        is_first = rows[0]["condition"] == results["summary"][0]["condition"]
        # Nobody seats players in different groups to find a winner.
        leads = is_first and "uneven_groups" not in results["conditions"][0]
        importance = Importance.RESULT if leads else Importance.DETAIL
        if why := seated_unequally(rows, results):
            yield Claim(
                f"The run cannot tell who did best under {rows[0]['condition']}: {why}.",
                importance,
                [rows[0] | {"player": None}],
                stated=False,
            )
            continue
        condition, best = rows[0]["condition"], [row["player"] for row in _leaders(rows)]
        did = "had the fewest penalty points" if condition in penalties else "scored most"
        among, points = kind and f" of the {kind}", [row["points_per_round"] for row in rows]
        under = condition + (", in expected values" if "expected" in rows[0] else "")
        text = f"Under {under}, {few(best, 'player')} {did}{among}, {decimal(points[0])} per round"
        if len(best) == 1 and (close := _near_the_lead(rows)):
            text += f" (the intervals do not set it apart from {few(close, 'player')})"
        place = _places(rows)
        places = [
            f"{row['player']} was number {place[row['player']]} of {len(rows)} with {decimal(its)}"
            if _keeps_its_place(row, rows)
            else f"the run cannot tell the place of {row['player']}"
            for row, its in zip(rows, points, strict=True)
            if row["player"] in models and row["player"] not in best
        ]
        if places[_MOST_PLACES:]:
            places[1:-1] = [f"{len(places) - 2} more models followed"]
        yield Claim(
            "; ".join([text, *places]) + ".",
            importance,
            [rows[0] | {"player": None}, *rows],
            f"who did best{among} under {condition}",
            _lead_survives(rows),
        )


def _span(row: Row) -> list[float]:
    return row["points_per_round_ci"] or [row["points_per_round"]] * 2


def _near_the_lead(rows: Sequence[Row]) -> list[str]:
    """The other players whose intervals overlap a leader's."""
    best = _leaders(rows)
    low, high = min(_span(row)[0] for row in best), max(_span(row)[1] for row in best)
    return [r["player"] for r in rows[len(best) :] if _span(r)[1] >= low and _span(r)[0] <= high]


def _one_ranking(results: Results) -> Iterator[Table]:
    """Rank every player under the first condition, and the models under a few others."""
    models, first = model_names(results), results["summary"][0]["condition"]

    def has_place(row: Row, rows: Sequence[Row]) -> bool:
        judged = row["player"] in models and ranked_by(rows) is POINTS_PER_ROUND
        return not seated_unequally(rows, results) and (not judged or _keeps_its_place(row, rows))

    places = [
        (f"{place} of {len(rows)}" if has_place(row, rows) else DASH, row)
        for kind, rows in _stated(results)
        if kind != "strategies" and (rows[0]["condition"] == first or not is_crowded(results))
        for row, place in zip(rows, _places(rows).values(), strict=True)
        if row["condition"] == first or row["player"] in models or not models
    ]
    rows = [row for _, row in places]
    conditions = dict.fromkeys(row["condition"] for row in rows)
    said = words(results, None if len(conditions) > 1 else first)
    columns = list(map(said.measure, applying(_RANKED_WITH, rows)))
    note = f"{estimates(rows)} Ranges are 95% intervals, where one is possible."
    placed = any(place not in (DASH, "1 of 1") for place, _ in places)
    if any(place == DASH for place, _ in places):
        note += " A dash: the run cannot tell the place." if placed else " This is no ranking."
    if with_penalties(results) & conditions.keys():
        note += " The fewest penalty points rank first."
    labels = headings(rows)[: 2 if len(conditions) > 1 else 1]
    cells = [
        [
            Cell(row["player"], strong=row["player"] in models),
            *names(row)[1 : len(labels)],
            *([Cell(place)] if placed else []),
            *(measure_cell(row, measure) for measure in columns),
        ]
        for place, row in places
    ]
    title = "Ranking" if placed else "Results"
    title += "" if len(conditions) > 1 else f" under {first}"
    labels += ["Place"] if placed else []
    yield Table("places", title, note, len(labels), [*labels, *(m.title for m in columns)], cells)


ANALYSIS = Analysis(
    name="ranking",
    title="Ranking",
    question="Who did best?",
    of_group={"summary": _summary, "other_games": _other_games},
    tables=_one_ranking,
    findings=_findings,
    folded=False,
)
IN_FULL = Analysis(
    name="rankings",
    title="Rankings",
    question="How did every player do under each condition?",
    tables=_tables,
    charts=_charts,
)


def _overview_tables(results: Results) -> Iterator[Table]:
    rows = featured(results, "summary") if is_crowded(results) else []
    yield measure_table(results, "conditions", "Each condition, as played", "", rows, EFFECTS)


def _overview_charts(results: Results) -> Iterator[Chart]:
    if not is_crowded(results):
        return
    levels = {
        r["condition"]: {"prompt": r["prompt"], **r["factors"]} for r in results["conditions"]
    }
    first = next(iter(levels.values()))
    factors = [name for name in first if any(its[name] != first[name] for its in levels.values())]
    label = {name: ", ".join(its[each] for each in factors) for name, its in levels.items()}
    drawn, cut = fitting(list(levels), _MOST_DRAWN, "conditions")
    rows = [row for row in featured(results, "summary") if row["condition"] in drawn]
    players, left_out = fitting_rows(results, rows, MAX_SERIES)
    yield Chart(
        "conditions",
        f"Each condition, by {listed(factors)}.",
        [its[0]["player"] for its in players],
        [
            dots("", measure, players, lambda row: label[row["condition"]])
            for measure in map(words(results).measure, applying(EFFECTS, rows))
        ],
        cut + left_out,
        series="players",
        estimate=estimates(rows),
    )


def _has_clear_lead(rows: Sequence[Row], results: Results) -> bool:
    """Tell whether the intervals show a lead. A lucky one would repeat in each condition."""
    measured = all(row["points_per_round_ci"] or row["deterministic"] for row in rows)
    apart = len(_leaders(rows)) < len(rows) and not _near_the_lead(rows)
    return measured and apart and not seated_unequally(rows, results)


def _overview_findings(results: Results) -> Iterator[Claim]:
    if not is_crowded(results):
        return
    certain = {(r["condition"], r["player"]): r["deterministic"] for r in results["summary"]}
    ranked = [
        (kind, [row | {"deterministic": certain[row["condition"], row["player"]]} for row in rows])
        for kind, rows in _surest(results)
        if rows[1:] and kind != "strategies"
    ]
    if not ranked:
        return
    # A condition whose lead is in doubt counts for nobody.
    readable = [rows for _, rows in ranked if _lead_survives(rows)]
    sure = [_leaders(rows) for rows in readable if _has_clear_lead(rows, results)]
    counts = Counter(row["player"] for best in sure for row in best).most_common(3)
    parts = [f"{player} in {count}" for player, count in counts]
    doubt = f"; in {len(ranked) - len(sure)} the run cannot tell" if len(sure) < len(ranked) else ""
    among = ranked[0][0] and " of the models"
    yield Claim(
        f"Of {len(ranked)} conditions, which share their draws, the best{among} were "
        f"{listed(parts)}{doubt}."
        if sure
        else f"In none of {len(ranked)} conditions is one{among or ' player'} clearly the best.",
        Importance.RESULT,
        [{"condition": None, "player": None}, *(row for _, rows in ranked for row in rows)],
        f"who did best{among}",
        bool(readable),
    )


OF_MANY_CONDITIONS = Analysis(
    name="conditions",
    title="Conditions",
    question="How did each condition go?",
    tables=_overview_tables,
    charts=_overview_charts,
    findings=_overview_findings,
)


@attrs.frozen(kw_only=True)
class SeatSummary(Result):
    """A player's figures from one seat."""

    label: Label
    seat: int
    games: int
    rounds: int
    figures: Figures


def _by_seat(data: Dataset) -> Iterator[SeatSummary]:
    """Yield each seat's figures where seats are paid differently, and a mean can hide much."""
    moves = data.moves
    # A log whose payoffs are unknown does not show that its seats differ.
    known = (each for each in moves.conditions if each.matrix or not each.is_two_by_two)
    uneven = {each.name for each in known if not each.game.is_symmetric}
    for seat in np.unique(moves.sides["seat"]).tolist() if uneven else ():
        for group in groups(moves, seat):
            if group.condition.name in uneven:
                yield SeatSummary(
                    label=group.label,
                    seat=seat,
                    games=len(group.games.key),
                    rounds=len(group.own),
                    figures=measured(EFFECTS, group),
                )


def _seat_tables(results: Results) -> Iterator[Table]:
    both = grouped(featured(results, "by_seat"), "player", "condition")
    rows, note = [row for seats in both for row in seats], "The other tables pool the seats."
    yield measure_table(results, "by-seat", "From each seat", note, rows, EFFECTS, seat="Seat")


BY_SEAT = Analysis(
    name="by-seat",
    title="Seats",
    question="Does the seat matter?",
    of_run={"by_seat": _by_seat},
    tables=_seat_tables,
)
