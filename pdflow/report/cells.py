"""What a table is made of, and the ways in which rows of results are arranged."""

from collections.abc import Iterable, Iterator, Sequence

import attrs

from pdflow.analysis.group import Row
from pdflow.analysis.measures import Measure
from pdflow.analysis.results import Results
from pdflow.report import numbers
from pdflow.report.numbers import Format

DASH = "-"


@attrs.frozen
class Cell:
    text: str
    interval: str = ""
    trace: tuple[str, ...] = ()
    """The decisions behind it: condition, player, the measure's link, and for a change its
    baseline."""
    strong: bool = False


@attrs.frozen
class Table:
    name: str
    """Tables of one kind share it."""
    title: str
    note: str
    labels: int
    """How many of the first columns name the row."""
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]


def figure(row: Row, key: str, format: Format, *link: str) -> Cell:
    if row.get(key) is None:
        return Cell(DASH)
    bounds = row.get(f"{key}_ci")
    return Cell(
        format(row[key]),
        numbers.interval(bounds, format) if bounds else "",
        (row["condition"], row["player"], *link) if link else (),
    )


def measure_cell(row: Row, measure: Measure) -> Cell:
    return figure(row, measure.key, numbers.FORMATS[measure.format], measure.link)


def grouped(rows: Iterable[Row], *keys: str) -> list[list[Row]]:
    """In order of first appearance."""
    groups: dict[tuple[object, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return list(groups.values())


def by_player(rows: Iterable[Row]) -> list[Row]:
    return [row for group in grouped(rows, "player") for row in group]


def model_names(results: Results) -> set[str]:
    return {row["player"] for row in results["replies"]}


def featured(results: Results, part: str) -> list[Row]:
    """The models' rows, or everyone's in a run without models."""
    models = model_names(results)
    return by_player(row for row in results[part] if row["player"] in models or not models)


def rankings(results: Results) -> Iterator[tuple[str, list[Row]]]:
    """Each condition's players by points per round, since their numbers of rounds can differ.

    Where models met only strategies, the two kinds' points say nothing about each other, so each
    is ranked alone and its kind is named.
    """
    models = model_names(results)
    apart = all(
        (row["player"] in models) != (row["opponent"] in models) for row in results["head_to_head"]
    )
    for rows in grouped(results["summary"], "condition"):
        rows.sort(key=lambda row: -row["points_per_round"])
        if apart and len(rows) > 2:
            yield "models", [row for row in rows if row["player"] in models]
            yield "strategies", [row for row in rows if row["player"] not in models]
        else:
            yield "", rows
