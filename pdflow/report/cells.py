"""What a table is made of, and the ways in which rows of results are arranged."""

from collections.abc import Iterable, Sequence

import attrs

from pdflow.analysis.results import Results
from pdflow.analysis.sample import Row
from pdflow.report import numbers
from pdflow.report.numbers import Format

DASH = "-"


@attrs.frozen
class Cell:
    text: str
    interval: str = ""
    trace: tuple[str, str, str] | None = None
    """The decisions behind it: prompt, player, and the page's name for those that count."""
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


def figure(row: Row, key: str, format: Format, mark: str | None = None) -> Cell:
    if row[key] is None:
        return Cell(DASH)
    bounds = row.get(f"{key}_ci")
    return Cell(
        format(row[key]),
        numbers.interval(bounds, format) if bounds else "",
        (row["prompt"], row["player"], mark) if mark else None,
    )


def grouped(rows: Iterable[Row], *keys: str) -> list[list[Row]]:
    """In order of first appearance."""
    groups: dict[tuple[object, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return list(groups.values())


def by_player(rows: Iterable[Row]) -> list[Row]:
    return [row for group in grouped(rows, "player") for row in group]


def featured(results: Results, part: str) -> list[Row]:
    """The models' rows, or everyone's in a run without models."""
    models = {row["player"] for row in results["replies"]}
    return by_player(row for row in results[part] if row["player"] in models or not models)


def ranked(rows: Iterable[Row]) -> list[Row]:
    """By points per round, since players can play different numbers of rounds."""
    return sorted(rows, key=lambda row: -row["points_per_round"])
