"""A researcher's own function of an exported row, with the report's intervals and paired tests."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from pdflow.analyses.analysis import Dataset
from pdflow.analyses.comparisons import Units, effects
from pdflow.analyses.loading import moves_of
from pdflow.analyses.measures import Measure, Tally
from pdflow.analyses.moves import Group, groups
from pdflow.analyses.result import Row, as_json
from pdflow.errors import InputError
from pdflow.runs.rows import places
from pdflow.runs.stored import StoredRun
from pdflow.stats.statistics import Estimate, Floats, Indices, ratios, ratios_by_subject

RowMeasure = Callable[[dict[str, Any]], float | None]
Bounds = tuple[float, float]


class _Value(NamedTuple):
    """What the measure gave for one row."""

    row: Row
    game: int
    """The game's key, as in `Games.key`."""
    number: float


def _values(run: StoredRun, rows: Sequence[Row], measure: RowMeasure) -> list[_Value]:
    """Apply a measure to all of a run's rows, and keep those that it gives a number for."""
    if not callable(measure):
        raise InputError(
            f"measure: {measure!r:.100} is no function. Give one of a row, such as "
            'lambda row: row["action"] == "C".'
        )
    lineups, found = moves_of(run).lineups, list[_Value]()
    games = (record for record in run.games for _ in places(run, record))
    for record, row in zip(games, rows, strict=True):
        if (number := measure(dict(row))) is None:
            continue
        if not (isinstance(number, Real | np.bool_) and math.isfinite(number)):
            raise InputError(
                f"measure: it gave {number!r:.100} for the row {row['id']}. Return a finite "
                "number, or None to leave a row out."
            )
        found.append(_Value(row, (lineups[record.players] << 32) + record.game, float(number)))
    if not found:
        raise InputError("measure: it gave None for every row, so there is nothing to measure.")
    return found


def _bounds(values: Sequence[_Value]) -> Bounds:
    """Return the range that intervals allow for: that of a share, or else all that was seen."""
    least, most = min(each.number for each in values), max(each.number for each in values)
    return (0, 1) if least >= 0 and most <= 1 else (least, most)


def _cell(row: Row, name: str) -> object:
    cells = row if name in row else row["factors"]
    if name not in cells or isinstance(cells[name], dict | list):
        plain = [key for key, cell in row.items() if not isinstance(cell, dict | list)]
        known = ", ".join([*plain, *row["factors"]])
        raise InputError(f"by: the rows cannot be grouped by {name!r}. Choose from {known}.")
    return cells[name]


def estimate(
    run: StoredRun, rows: Sequence[Row], measure: RowMeasure, by: Sequence[str]
) -> list[Row]:
    """Return the measure's mean and interval for each combination of the columns `by`."""
    values = _values(run, rows, measure)
    cells: dict[tuple[object, ...], list[_Value]] = defaultdict(list)
    for each in values:
        cells[tuple(_cell(each.row, name) for name in by)].append(each)
    every, bounds = {(g.condition.name, g.name): g for g in groups(moves_of(run))}, _bounds(values)
    return [
        dict(zip(by, cell, strict=True))
        | as_json({"n": len(its), "value": _mean(its, every, bounds)})
        for cell, its in cells.items()
    ]


def _mean(
    values: Sequence[_Value], every: Mapping[tuple[str, str], Group], bounds: Bounds
) -> Estimate:
    """Estimate a mean. A game's rows are one unit, with those of its twins in other conditions."""
    whose = list(dict.fromkeys(every[each.row["condition"], each.row["player"]] for each in values))

    def sums(units: Indices, size: int) -> tuple[Floats, Floats]:
        totals = np.bincount(units, [each.number for each in values], size)
        counts = np.bincount(units, minlength=size)
        return totals.astype(float)[:, None], counts.astype(float)[:, None]

    # Games and people with no row that counts are units too, as they are in the report.
    if all(group.has_subjects for group in whose):
        people = np.unique(np.concatenate([group.games.subject for group in whose]))
        _, person = np.unique([each.row["subject"] for each in values], return_inverse=True)
        return ratios_by_subject(*sums(person, len(people)), people, bounds)[0]
    units = Units.of(whose)
    games = np.searchsorted(units.keys, [each.game for each in values])
    return ratios(*sums(games, len(units.keys)), units.strata, units.fixed, bounds)[0]


def compare(run: StoredRun, rows: Sequence[Row], measure: RowMeasure) -> list[Row]:
    """Return the measure's changes, as rows like the report's `effects`."""
    if run.caution:
        raise InputError(
            "The run is unfinished, so its conditions met different opponents and cannot be "
            "compared. Repeat the `pdflow run` command that began it."
        )
    values = _values(run, rows, measure)
    # A move in several stages has several rows.
    by_move: dict[tuple[object, ...], list[float]] = defaultdict(list)
    for row, game, number in values:
        by_move[row["condition"], game, row["round"] - 1, row["seat"]].append(number)

    def sums(group: Group) -> tuple[Floats, Floats]:
        """Return the total and the number of each move's rows."""
        columns = group.games.key[group.game], group.round, group.seat
        moves = zip(*(column.tolist() for column in columns), strict=True)
        found = [by_move.get((group.condition.name, *move), ()) for move in moves]
        return np.array([*map(sum, found)], float), np.array([*map(len, found)], float)

    def means(group: Group) -> Floats:
        totals, counts = sums(group)
        return totals / np.where(counts, counts, np.nan)

    def count(own: Measure, group: Group) -> Tally:
        totals, counts = map(group.by_game, sums(group))
        return Tally(totals[:, None], (1,), counts, own.bounds)

    name = getattr(measure, "__name__", "measure")
    own = Measure(name, name, "", value=means, bounds=_bounds(values))
    return [each.row for each in effects(Dataset.of(run).comparisons, count, [own])]
