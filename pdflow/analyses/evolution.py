"""Who would last in a population where more points mean more offspring.

These are replicator dynamics on the table of mean points, as docs/reference/strategies.md says.
"""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import groupby

import attrs
import numpy as np

from pdflow.analyses.analysis import Analysis
from pdflow.analyses.layout import MAX_PANELS, fallbacks_of, figure, headings, names
from pdflow.analyses.measures import POINTS_PER_ROUND, tally
from pdflow.analyses.moves import Group, Moves, groups
from pdflow.analyses.result import Label, Result, Row
from pdflow.analyses.results import Results, by_importance, grouped, model_names
from pdflow.games.matrix import SEATS
from pdflow.presentation.numbers import percent
from pdflow.presentation.parts import MAX_SERIES, Cell, Chart, Panel, Point, Table
from pdflow.presentation.text import fitting
from pdflow.stats.statistics import TAIL, Estimate, Floats, Indices

GENERATIONS = 1_000
RESAMPLES = 200
MAX_RESAMPLED_PLAYERS = 32
SURVIVES = 0.1
"""The part of its first share that a player must keep."""
_MOST_DRAWN = 30
_STEPS_KEPT = 50


@attrs.frozen(kw_only=True)
class Fate(Result):
    """A player's share of the population at the end, and on the way there."""

    label: Label
    share: Estimate
    survives: bool
    survival: float | None
    """The share of the resamples in which it survives, if there are any."""
    generations: list[int]
    shares: list[float]


def _resampled(by_game: Floats, pair: int) -> Floats:
    """The sums of each column over one ordered pair's games, in each resample.

    The draws depend on the pair alone, so both of its players get the same games. Fewer games are
    drawn than were played, and the spread is scaled to that of all (Rao and Wu 1988).
    """
    games = len(by_game)
    drawn = min(games - 1, _MOST_DRAWN)
    bits = hashlib.shake_128(str(pair).encode()).digest(4 * RESAMPLES * drawn)
    picked = np.frombuffer(bits, "<u4").reshape(drawn, RESAMPLES) % games
    mean = by_game.mean(0)
    spread = (by_game[picked].mean(0) - mean) * np.sqrt(drawn / (games - 1))
    sums: Floats = games * (mean + spread)
    return sums


@attrs.frozen(eq=False)
class _Entrant:
    label: Label
    points: Floats
    """Points per round against each player: as played, and then in each resample."""
    bounds: tuple[float, float]
    open_to_chance: bool


def _entrant(group: Group, players: Indices) -> _Entrant:
    found, games = tally(POINTS_PER_ROUND, group), group.games
    by_game = np.column_stack([found.totals, found.counts])
    column = np.searchsorted(players, games.opponent)
    played = np.column_stack([np.bincount(column, each) for each in by_game.T])
    resampled = len(players) <= MAX_RESAMPLED_PLAYERS
    sums, chance = np.tile(played, (1 + RESAMPLES if resampled else 1, 1, 1)), False
    for rows in np.split(np.arange(len(column)), np.flatnonzero(np.diff(games.pair)) + 1):
        if resampled and len(rows) > 1 and not games.fixed[rows[0]]:
            again = _resampled(by_game[rows], int(games.pair[rows[0]]))
            sums[1:, column[rows[0]]] += again - by_game[rows].sum(0)
            chance = True
    return _Entrant(group.label, sums[..., 0] / sums[..., 1], found.bounds, chance)


def replicate(fitness: Floats) -> tuple[Floats, Floats]:
    """Run the dynamics from equal shares, on several tables with no value below zero.

    Returns the first table's shares in every generation, and each table's last.
    """
    shares = np.full(fitness.shape[:2], 1 / fitness.shape[1])
    history = [shares[0]]
    for _ in range(GENERATIONS - 1):
        # The small term keeps the shares as they are where nobody earns anything.
        grown = shares * (np.einsum("tij,tj->ti", fitness, shares) + 1e-30)
        shares = np.maximum(grown / grown.sum(1, keepdims=True), 1e-250)
        history.append(shares[0].copy())
    return np.array(history), shares


def _rows(entrants: Sequence[_Entrant], lower_is_better: bool) -> Iterator[Fate]:
    chance = any(entrant.open_to_chance for entrant in entrants)
    points = np.stack([entrant.points[: None if chance else 1] for entrant in entrants], axis=1)
    least, most = min(e.bounds[0] for e in entrants), max(e.bounds[1] for e in entrants)
    if not np.ptp(points[0]) > 1e-9 * (most - least):
        return
    gains = most - points if lower_is_better else points - least
    history, last = (s.round(9) for s in replicate(np.maximum(gains / (most - least), 0)))
    moving = np.flatnonzero(np.abs(history - history[-1]).max(1) > 0.005)
    end = next(n for n in (50, 100, 200, 500, GENERATIONS) if n > max(moving, default=0) + 1)
    # More of the early ones, in which most happens.
    kept = np.unique((end * np.arange(_STEPS_KEPT + 1) ** 2 // _STEPS_KEPT**2).clip(1))
    for index, entrant in enumerate(entrants):
        share, again = float(last[0, index]), last[1:, index]
        ends = [share, *(np.quantile(again, [TAIL, 1 - TAIL]).tolist() if chance else ())]
        # Resamples that all agree do not make a share exact.
        interval = (min(ends), max(ends)) if max(ends) > min(ends) else None
        yield Fate(
            label=entrant.label,
            share=Estimate(share, interval),
            survives=share >= SURVIVES / len(entrants),
            survival=float((again >= SURVIVES / len(entrants)).mean()) if chance else None,
            generations=kept.tolist(),
            shares=history[kept - 1, index].tolist(),
        )


def _population(moves: Moves, condition: int) -> Indices | None:
    """Return a condition's players, if they are several and each has met all, itself too."""
    sides = moves.sides[moves.sides["condition"] == condition]
    players = np.union1d(sides["player"], sides["opponent"])
    met = sides["player"] * len(moves.players) + sides["opponent"]
    if (matrix := moves.conditions[condition].matrix) and not matrix.is_symmetric:
        # From both seats, or a seat's advantage would pass for a player's.
        met = np.intersect1d(*(met[sides["seat"] == seat] for seat in SEATS))
    return players if len(np.unique(met)) == len(players) ** 2 > 1 else None


def evolution(moves: Moves) -> Iterator[Fate]:
    populations = {c.name: _population(moves, index) for index, c in enumerate(moves.conditions)}
    if all(players is None for players in populations.values()):
        return
    for condition, each in groupby(groups(moves), lambda group: group.condition):
        if (players := populations[condition.name]) is None:
            continue
        entrants = [_entrant(group, players) for group in each if group.has_points]
        if len(entrants) == len(players):
            yield from _rows(entrants, condition.lower_is_better)


def _tables(results: Results) -> Iterator[Table]:
    models = model_names(results)
    rows = [
        row
        for rows in grouped(results["evolution"], "condition")
        for row in sorted(rows, key=lambda row: -row["share"])
        if row["survives"] or row["survival"] or row["player"] in models
    ]
    note = (
        f"Shares after {GENERATIONS:,} generations of replicator dynamics from equal shares. A "
        f"player survives if it keeps {SURVIVES:.0%} of its first share."
    )
    if resampled := any(row["survival"] is not None for row in rows):
        note += f" Survival and the ranges are over {RESAMPLES} resamples of the games."
    if len(rows) < len(results["evolution"]):
        note += f" Those that are left out {'never' if resampled else 'do not'} survive."
    yield Table(
        "evolution",
        "Evolution",
        note,
        2,
        [*headings(results["summary"]), "Share", *(["Survival"] if resampled else [])],
        [
            [
                Cell(row["player"], strong=row["player"] in models),
                *names(row)[1:],
                figure(row, "share", percent),
                *([figure(row, "survival", percent)] if resampled else []),
            ]
            for row in rows
        ],
    )


def _line(row: Row) -> list[Point]:
    steps = zip(row.get("generations", ()), row.get("shares", ()), strict=True)
    return [
        Point(at, 100 * share, 100 * share, 100 * share, fallbacks_of(row)) for at, share in steps
    ]


def _charts(results: Results) -> Iterator[Chart]:
    models, every = model_names(results), results["evolution"]
    # Those that last come first, or many models would hide who took the population over.
    lasting = sorted(every, key=lambda row: (-row["share"], -max(row["shares"])))
    players = list(dict.fromkeys(row["player"] for row in lasting))
    studied = (name for name in by_importance(results) if name in models and name in players)
    wanted = dict.fromkeys([*players[: MAX_SERIES // 2], *studied, *players])
    drawn, left_out = fitting(list(wanted), MAX_SERIES, "players")
    conditions, panels = grouped(every, "condition"), []
    _, cut = fitting([rows[0]["condition"] for rows in conditions], MAX_PANELS, "conditions")
    for rows in conditions[:MAX_PANELS]:
        of = {row["player"]: row for row in rows}
        series = [_line(of.get(player, {})) for player in drawn]
        panels.append(Panel(rows[0]["condition"], "Share, %", series, along="Generation"))
    yield Chart(
        "evolution",
        "Each player's share of a population in which those who do better have more offspring.",
        drawn,
        panels,
        left_out + cut,
        series="players",
        estimate="The points are as played.",
    )


def _methods(results: Results) -> Iterator[str]:
    if rows := results["evolution"]:
        text = f"Evolution is the discrete replicator dynamic over {GENERATIONS:,} generations"
        if any(row["survival"] is not None for row in rows):
            text += f", repeated on {RESAMPLES} resamples of the games"
        yield f"{text}."


ANALYSIS = Analysis(
    name="evolution",
    title="Evolution",
    question="Who would last in a population?",
    comparisons={"evolution": lambda data: evolution(data.moves)},
    two_by_two=True,
    tables=_tables,
    charts=_charts,
    methods=_methods,
)
