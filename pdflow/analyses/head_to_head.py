"""Each player's figures against each other player, or in each company."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

import attrs
import numpy as np

from pdflow.analyses.analysis import Analysis, Dataset
from pdflow.analyses.layout import (
    MAX_PLAYERS,
    fallback_marks,
    fitting_players,
    measure_cell,
    measure_table,
)
from pdflow.analyses.measures import (
    EFFECTS,
    HEAD_TO_HEAD,
    P_COOPERATE,
    Measure,
    Tally,
    labels_by_row,
    named,
    taken,
    tally,
)
from pdflow.analyses.moves import Games, Group
from pdflow.analyses.result import Figures, Label, Result, Row
from pdflow.analyses.results import Results, featured, grouped, ranked_by, with_penalties, words
from pdflow.presentation.numbers import FORMATS, percent
from pdflow.presentation.parts import HeatCell, HeatMap, Table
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


def _matchups(games: Games) -> Iterator[tuple[list[int], Strata, Indices]]:
    """Yield opponents that were met equally often, with their games' indices side by side.

    Intervals are far quicker to find together. Each lineup with an opponent is a stratum.
    """
    lineups: dict[int, list[range]] = {}
    _, starts, sizes = np.unique(games.pair, return_index=True, return_counts=True)
    for start, size in zip(starts.tolist(), sizes.tolist(), strict=True):
        lineups.setdefault(int(games.opponent[start]), []).append(range(start, start + size))
    alike: dict[tuple[int, ...], dict[int, list[int]]] = {}
    for opponent, spans in lineups.items():
        alike.setdefault(tuple(map(len, spans)), {})[opponent] = list(chain(*spans))
    for shape, met in alike.items():
        strata = Strata.of(np.repeat(np.arange(len(shape)), shape))
        yield list(met), strata, np.column_stack(list(met.values()))


def _among_subjects(found: Tally, group: Group, games: Indices) -> Estimate:
    totals, counts = found.totals[games, None], found.counts[games, None]
    return ratios_by_subject(totals, counts, group.games.subject[games], found.bounds)[0]


def _head_to_head(group: Group, data: Dataset) -> Iterator[HeadToHead]:
    """Yield a row for each opponent or company, however many lineups and seats it takes."""
    games, found = group.games, dict[int, Figures]()
    wanted = HEAD_TO_HEAD if group.condition.is_two_by_two else EFFECTS
    tallies = {measure: tally(measure, group) for measure in taken(wanted, group)}
    for opponents, strata, indices in _matchups(games):
        for measure, each in tallies.items():
            if group.has_subjects:
                rates = [_among_subjects(each, group, its) for its in indices.T]
            else:
                totals, counts = each.totals[indices], each.counts[indices]
                rates = ratios(totals, counts, strata, games.fixed[indices], each.bounds)
            for opponent, rate in zip(opponents, rates, strict=True):
                found.setdefault(opponent, {}).update(named(measure, group, rate))
    rounds = np.bincount(games.opponent, group.rounds)
    labels = labels_by_row(group, games.opponent[group.game], len(rounds))
    for opponent, figures in sorted(found.items()):
        if (name := data.moves.opponent_name(opponent)) != UNNAMED:
            yield HeadToHead(
                label=labels[opponent], opponent=name, rounds=int(rounds[opponent]), figures=figures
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
    yield measure_table(
        results, "head-to-head", "By who else played", "", rows, EFFECTS, opponent="Others"
    )


def _heat_maps(results: Results) -> Iterator[HeatMap]:
    players, rows_cut = fitting_players(results)
    opponents, columns_cut = _opponents(results, players)
    down, across = set(players), set(opponents)
    rows = [r for r in results["head_to_head"] if r["player"] in down and r["opponent"] in across]
    if not rows or P_COOPERATE.key not in rows[0]:
        return
    said, measure = words(results), ranked_by(rows)
    share, against = said.labelled("P(C)"), "of its row's player against its column's, as played"
    if measure.of_moves:
        note = f"Each cell gives the {share} {against}. Darker is more."
    else:
        what = "penalty" if said.penalties else "points"
        note = f"Each cell gives the {what} per round {against}, and below that its {share}. "
        note += "Darker is a higher penalty." if said.penalties else "Darker is more points."
    if with_penalties(results):
        note += " Of penalties, fewer is better."
    values, both = [row[measure.key] for row in rows], list(map(said.measure, HEAD_TO_HEAD))
    conditions = {its[0]["condition"]: its for its in grouped(rows, "condition")}
    for condition, its in islice(conditions.items(), _MOST_MAPS):
        yield HeatMap(
            condition,
            players,
            {(row["player"], row["opponent"]): _cell(row, measure, both) for row in its},
            (min(values), max(values)),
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
