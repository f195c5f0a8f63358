"""How play changed over the rounds of a game."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from pdflow.analyses.analysis import Analysis, Dataset
from pdflow.analyses.cautions import MAX_ROUND_ROWS
from pdflow.analyses.findings import Claim, Importance
from pdflow.analyses.layout import applying, figure, headings, names, panel, per_player, point
from pdflow.analyses.measures import (
    OF_GAMES,
    P_COOPERATE,
    POINTS_PER_ROUND,
    Measure,
    bounds_of,
    labels_by_row,
    named,
    per_move,
    taken,
)
from pdflow.analyses.moves import Group
from pdflow.analyses.result import Figures, Label, Result, Row
from pdflow.analyses.results import Results, featured, grouped, words
from pdflow.presentation.numbers import FORMATS
from pdflow.presentation.parts import DASH, FEW_GAMES, Cell, Chart, Panel, Table
from pdflow.presentation.text import listed
from pdflow.stats.statistics import Flags, Floats

_CELLS_AT_ONCE = 50_000
_ROUNDS_SHOWN = 10
_FOLLOWED = P_COOPERATE, *OF_GAMES


@attrs.frozen(kw_only=True)
class Stretch(Result):
    """A player's figures in one round, or in several that are pooled."""

    label: Label
    round: int
    last_round: int
    games: int
    """The number of games that lasted so long."""
    n: int
    figures: Figures


def _by_round(group: Group, data: Dataset) -> Iterator[Stretch]:
    """Follow the measures of the moves, or else the points. Very long games pool their rounds."""
    width, last = math.ceil(data.moves.longest / MAX_ROUND_ROWS), int(group.round.max()) + 1
    column, columns = group.round // width, math.ceil(last / width)
    games = len(group.games.key)
    followed = taken(_FOLLOWED, group) or [POINTS_PER_ROUND]
    by_move = {measure: per_move(measure, group) for measure in followed}
    labels = labels_by_row(group, column, columns)
    step = max(1, _CELLS_AT_ONCE // games)
    for start in range(0, columns, step):
        size = min(step, columns - start)
        here = (column >= start) & (column < start + size)
        cells = group.game[here] * size + column[here] - start
        moves = _summed(cells, None, games, size)
        figures: list[Figures] = [{} for _ in range(size)]
        for measure, (values, among) in by_move.items():
            totals = _summed(cells, values[here], games, size)
            counts = moves if among.all() else _summed(cells, among[here], games, size)
            means = group.estimates(totals, counts, bounds_of(measure, group))
            for found, mean in zip(figures, means, strict=True):
                found.update(named(measure, group, mean))
        sizes = zip(moves.sum(0), np.count_nonzero(moves, axis=0), figures, strict=True)
        for index, (n, lasted, found) in enumerate(sizes, start):
            yield Stretch(
                label=labels[index],
                round=index * width + 1,
                last_round=min(last, (index + 1) * width),
                games=int(lasted),
                n=int(n),
                figures=found,
            )


def _summed(cells: NDArray[Any], values: Floats | Flags | None, games: int, size: int) -> Floats:
    return np.bincount(cells, values, games * size).astype(float).reshape(games, size)


def _shown(results: Results) -> Iterator[tuple[str, str, Measure]]:
    """Yield the name and the title of each measure's table and chart, with the measure."""
    rows = featured(results, "by_round")
    for index, measure in enumerate(applying((*_FOLLOWED, POINTS_PER_ROUND), rows)):
        if all(row.get(measure.key) is None for row in rows):
            continue  # as for a seat that no model took
        said = words(results)
        points = "Penalty" if said.penalties else "Points"
        titles = {P_COOPERATE: said.choice, POINTS_PER_ROUND: points}
        title = titles.get(measure, measure.title)
        # A label is the user's text, and a chart's name is also that of its file.
        name = index + 1 if "." in measure.key else measure.key
        yield f"by-round-{name}" if index else "by-round", title, measure


def _round_name(row: Row) -> str:
    first, last = row["round"], row["last_round"]
    return f"{first}" if first == last else f"{first}-{last}"


def _cell(row: Row, measure: Measure, counted: bool) -> Cell:
    link = [f"round-{_round_name(row)}"] if measure is P_COOPERATE else []
    cell = figure(row, measure.key, FORMATS[measure.format], *link)
    return attrs.evolve(cell, text=f"{cell.text} ({row['games']:,})") if counted else cell


def _tables(results: Results) -> Iterator[Table]:
    series = grouped(featured(results, "by_round"), "player", "condition")
    longest = max(series, key=len)
    count = min(len(longest), _ROUNDS_SHOWN)
    shown = [i * (len(longest) - 1) // max(count - 1, 1) for i in range(count)]
    # A player whose games ended sooner may have pooled fewer rounds in its last row.
    whole = [{_round_name(row): row for row in rows} for rows in series]
    spans = [_round_name(longest[i]) for i in shown]
    note = "in each round."
    if count < len(longest):
        note = "in evenly spaced rounds. The JSON report has them all."
    if dwindles := any(rows[-1]["games"] < rows[0]["games"] for rows in series):
        note += " In parentheses: how many games lasted that long."
    for name, title, measure in _shown(results):
        yield Table(
            name,
            f"{title} by round",
            f"{words(results).labelled(measure.title)} {note}",
            2,
            [*headings(results["summary"]), *spans],
            [
                names(rows[0])
                + [
                    _cell(row[span], measure, dwindles) if span in row else Cell(DASH)
                    for span in spans
                ]
                for rows, row in zip(series, whole, strict=True)
            ],
        )


def _panel(
    results: Results, measure: Measure, player: str, series: Sequence[Sequence[Row]]
) -> Panel:
    lines = [
        [p for row in rows for p in point((row["round"] + row["last_round"]) / 2, row, measure)]
        for rows in series
    ]
    # A line from theory holds for a panel only if it does for every condition in it.
    first, *rest = (row.get("marks", {}).get(measure.key, {}) for row in results["conditions"])
    marks = first if all(each == first for each in rest) else {}
    return attrs.evolve(panel(player, words(results).measure(measure), lines), marks=marks)


def _charts(results: Results) -> Iterator[Chart]:
    rows = [
        row | {"thin": row["games"] < min(FEW_GAMES, its[0]["games"])}
        for its in grouped(featured(results, "by_round"), "player", "condition")
        for row in its
    ]
    for name, title, measure in _shown(results):
        draw = partial(_panel, results, measure)
        yield per_player(results, name, f"{title} in each round.", rows, draw)


def _findings(results: Results) -> Iterator[Claim]:
    """State a game's own figures, with where the first began and ended."""
    series = grouped(results["by_round"], "condition", "player")
    rounds = {(rows[0]["condition"], rows[0]["player"]): rows for rows in series}
    for row in featured(results, "summary"):
        known = [each for each in applying(OF_GAMES, [row]) if row[each.key] is not None]
        if not known:
            continue
        figures = [
            f"{each.in_sentence} {figure(row, each.key, FORMATS[each.format]).inline}"
            for each in known
        ]
        where = f"{row['player']} under {row['condition']}"
        text, lead = f"The play of {where}: {listed(figures)}.", known[0]
        its = [r for r in rounds[row["condition"], row["player"]] if r[lead.key] is not None]
        if its[1:] and not lead.part:
            first, last = (
                f"{FORMATS[lead.format](each[lead.key])} in round {_round_name(each)}"
                for each in (its[0], its[-1])
            )
            text += f" Its {lead.in_sentence} was {first}, and {last}."
        is_first = row["condition"] == results["summary"][0]["condition"]
        importance = Importance.RESULT if is_first else Importance.DETAIL
        yield Claim(text, importance, [row], f"the play of {where}")


ANALYSIS = Analysis(
    name="by-round",
    title="By round",
    question="How did play change over the rounds?",
    of_group={"by_round": _by_round},
    charts=_charts,
    findings=_findings,
    folded=False,
)
IN_FIGURES = Analysis(
    name="rounds",
    title="Each round",
    question="What are the figures for each round?",
    tables=_tables,
)
