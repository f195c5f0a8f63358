"""Each player's figures against each other player, or in each company."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from pdflow.analyses import measures
from pdflow.analyses.analysis import Analysis, Dataset
from pdflow.analyses.layout import (
    MAX_PLAYERS,
    applying,
    fallback_marks,
    figure,
    fitting_players,
    headings,
    measure_cell,
    names,
    noted,
)
from pdflow.analyses.measures import (
    HEAD_TO_HEAD,
    P_COOPERATE,
    Measure,
    Tally,
    labels_by_row,
    named,
    taken,
    tally,
)
from pdflow.analyses.moves import Group
from pdflow.analyses.result import Figures, Label, Result, Row
from pdflow.analyses.results import Results, featured, grouped, ranked_by, with_penalties, words
from pdflow.presentation.numbers import FORMATS, percent
from pdflow.presentation.parts import Cell, HeatCell, HeatMap, Table
from pdflow.presentation.text import fitting
from pdflow.runs.records import UNNAMED
from pdflow.stats.statistics import Estimate, Indices, Strata, ratios, ratios_by_subject

_MOST_MAPS = 100


@attrs.frozen(kw_only=True)
class HeadToHead(Result):
    """A player's figures against one opponent."""

    label: Label
    opponent: str
    rounds: int
    figures: Figures


def _matchups(group: Group, players: int) -> Iterator[tuple[list[int], Strata, Indices]]:
    """Opponents that were met equally often, with their games' indices side by side.

    Intervals are far quicker to find together. A seat that was never taken is filled with -1.
    """
    games, spans = group.games, dict[int, dict[int, range]]()
    _, starts, sizes = np.unique(games.pair, return_index=True, return_counts=True)
    for start, size in zip(starts.tolist(), sizes.tolist(), strict=True):
        seats = spans.setdefault(int(games.opponent[start]), {})
        seats[int(games.seat[start])] = range(start, start + size)
    alike: dict[tuple[int, ...], dict[int, list[int]]] = {}
    for opponent, seats in spans.items():
        unplayed = [-1] * max(map(len, seats.values()))
        first, second = (seats.get(seat, unplayed) for seat in (1, 2))
        alike.setdefault((len(first), len(second)), {})[opponent] = [*first, *second]
    for shape, met in alike.items():
        # numpy adds up a lone column in another order, which would move released last digits.
        opponents = list(met) * (2 if len(met) == 1 < players else 1)
        indices = np.array([met[opponent] for opponent in opponents]).T.copy()
        yield opponents, Strata.of(np.repeat([1, 2], shape)), indices


def _among_subjects(found: Tally, group: Group, games: Indices) -> Estimate:
    totals, counts = found.totals[games, None], found.counts[games, None]
    return ratios_by_subject(totals, counts, group.games.subject[games], found.bounds)[0]


def _in_each_company(group: Group, data: Dataset) -> Iterator[HeadToHead]:
    """Yield a row for each opponent or company, however many lineups and seats it takes."""
    games, moves = group.games, data.moves
    tallies = {measure: tally(measure, group) for measure in taken(measures.EFFECTS, group)}
    for opponent in np.unique(games.opponent).tolist():
        met, figures = games.opponent == opponent, Figures()
        for measure, each in tallies.items():
            totals, counts = each.totals[met, None], each.counts[met, None]
            strata = Strata.of(games.pair[met])
            [figures[measure.key]] = ratios(totals, counts, strata, games.fixed[met], each.bounds)
        yield HeadToHead(
            label=group.label_of(met[group.game]),
            opponent=moves.opponent_name(opponent),
            rounds=int(group.rounds[met].sum()),
            figures=figures,
        )


def _head_to_head(group: Group, data: Dataset) -> Iterator[HeadToHead]:
    """Yield a row for each opponent, with both seats pooled."""
    if not group.condition.is_two_by_two:
        yield from _in_each_company(group, data)
        return
    players = data.moves.players
    tallies = {m: tally(m, group) for m in measures.HEAD_TO_HEAD if m.applies(group)}
    found: dict[int, Figures] = {}
    rounds = np.bincount(group.games.opponent, group.rounds)
    labels = labels_by_row(group, group.games.opponent[group.game], len(players))

    def spread(by_game: NDArray[Any], indices: Indices) -> NDArray[Any]:
        picked: NDArray[Any] = by_game[indices] * (indices >= 0)
        return picked

    for opponents, strata, indices in _matchups(group, len(players)):
        for measure, each in tallies.items():
            totals, counts = spread(each.totals, indices), spread(each.counts, indices)
            if group.has_subjects:
                rates = [_among_subjects(each, group, games[games >= 0]) for games in indices.T]
            else:
                rates = ratios(totals, counts, strata, group.games.fixed[indices], each.bounds)
            for opponent, rate in zip(opponents, rates, strict=True):
                found.setdefault(opponent, {}).update(named(measure, group, rate))
    for opponent in (each for each in sorted(found) if players[each] != UNNAMED):
        yield HeadToHead(
            label=labels[opponent],
            opponent=players[opponent],
            rounds=int(rounds[opponent]),
            figures=found[opponent],
        )


def _opponents(results: Results, players: Sequence[str]) -> tuple[list[str], str]:
    """The shown players, unless a log names opponents that have no rows of their own."""
    met = {row["opponent"] for row in results["head_to_head"]}
    others = sorted(met - {row["player"] for row in results["summary"]})
    shown, cut = fitting(others, MAX_PLAYERS, "other opponents")
    return [*(name for name in players if name in met or not others), *shown], cut


def _cell(row: Row, measure: Measure, both: Sequence[Measure]) -> HeatCell:
    cells = ((each.title, measure_cell(row, each)) for each in both if each.key in row)
    return HeatCell(
        row[measure.key],
        FORMATS[measure.format](row[measure.key]),
        "" if measure.of_moves else percent(row[P_COOPERATE.key]),
        " ".join(f"{title}: {cell.inline}." for title, cell in cells),
        fallback_marks(row),
    )


def _tables(results: Results) -> Iterator[Table]:
    """Show a game's own measures, for which a cell of a heat map has no room."""
    rows = [row for row in featured(results, "head_to_head") if P_COOPERATE.key not in row]
    columns = applying(measures.EFFECTS, rows)
    yield Table(
        "head-to-head",
        "By who else played",
        noted("", columns),
        3,
        [*headings(rows), "Others", *(measure.heading for measure in columns)],
        [
            [*names(row), Cell(row["opponent"])]
            + [figure(row, each.key, FORMATS[each.format]) for each in columns]
            for row in rows
        ],
    )


def _heat_maps(results: Results) -> Iterator[HeatMap]:
    players, rows_cut = fitting_players(results)
    opponents, columns_cut = _opponents(results, players)
    down, across = set(players), set(opponents)
    rows = [r for r in results["head_to_head"] if r["player"] in down and r["opponent"] in across]
    if not rows or P_COOPERATE.key not in rows[0]:
        return
    said, measure, penalties = words(results), ranked_by(rows), with_penalties(results)
    share, against = said.labelled("P(C)"), "of its row's player against its column's"
    if measure.of_moves:
        note = f"Each cell gives the {share} {against}. Darker is more."
    else:
        what = "penalty" if said.penalties else "points"
        note = f"Each cell gives the {what} per round {against}, and below that its {share}. "
        note += "Darker is a higher penalty." if said.penalties else "Darker is more points."
    if penalties:
        note += " Of penalties, fewer is better."
    values, both = [row[measure.key] for row in rows], list(map(said.measure, HEAD_TO_HEAD))
    conditions = {its[0]["condition"]: its for its in grouped(rows, "condition")}
    for condition, its in islice(conditions.items(), _MOST_MAPS):
        points = "penalty per round" if condition in penalties else "points per round"
        yield HeatMap(
            condition,
            players,
            {(row["player"], row["opponent"]): _cell(row, measure, both) for row in its},
            (min(values), max(values)),
            share if measure.of_moves else points,
            note,
            opponents,
            rows_cut + columns_cut,
            list(conditions),
        )


ANALYSIS = Analysis(
    name="head-to-head",
    title="Head to head",
    question="How did it do against each opponent?",
    of_group={"head_to_head": _head_to_head},
    tables=_tables,
    heat_maps=_heat_maps,
)
