"""What a table is made of, and the ways in which rows of results are arranged."""

from collections.abc import Iterable, Iterator, Sequence

import attrs

from pdflow.analyses.group import Row
from pdflow.analyses.measures import P_COOPERATE, POINTS_PER_ROUND, Measure
from pdflow.analyses.results import Results
from pdflow.games.matrix import SEATS
from pdflow.report import numbers
from pdflow.report.numbers import Format

DASH = "-"
MARKS = "fb, opp fb: the share of fallbacks in the player's moves, and in its opponents'."


@attrs.frozen
class Cell:
    text: str
    interval: str = ""
    trace: tuple[str, ...] = ()
    """The decisions behind it: condition, player, the measure's link, and for a change its
    baseline."""
    strong: bool = False
    fallbacks: tuple[str, ...] = ()
    """Its marks, if some of the moves behind it were fallbacks."""

    @property
    def inline(self) -> str:
        """For a sentence."""
        return f"{self.text} {self.interval}".strip()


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
        (row["condition"], row["player"], *link) if link and row["condition"] else (),
        fallbacks=fallback_marks(row),
    )


def fallback_marks(row: Row) -> tuple[str, ...]:
    shares = ("fb", row.get("fallback_share")), ("opp fb", row.get("opponent_fallback_share"))
    return tuple(f"{mark} {numbers.percent(share)}" for mark, share in shares if share)


def unmarked(row: Row) -> Row:
    """For figures that count no moves."""
    return row | {"fallback_share": 0, "opponent_fallback_share": 0}


def marked(table: Table) -> Table:
    """With a note on its marks. One that holds for a whole row stands once, under its name."""

    def once(row: Sequence[Cell]) -> Sequence[Cell]:
        marks = {cell.fallbacks for cell in row[table.labels :] if cell.text != DASH}
        if len(marks) != 1:
            return row
        bare = [attrs.evolve(cell, fallbacks=()) for cell in row[1:]]
        return [attrs.evolve(row[0], fallbacks=marks.pop()), *bare]

    if not any(cell.fallbacks for row in table.rows for cell in row):
        return table
    note = f"{table.note} {MARKS}".strip()
    return attrs.evolve(table, note=note, rows=list(map(once, table.rows)))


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


def with_penalties(results: Results) -> set[str]:
    """The conditions in which fewer points are better."""
    return {row["condition"] for row in results["conditions"] if row["lower_is_better"]}


def ranked_by(rows: Iterable[Row]) -> Measure:
    """A log may have no points."""
    return POINTS_PER_ROUND if all(POINTS_PER_ROUND.key in row for row in rows) else P_COOPERATE


def seated_unequally(rows: Sequence[Row], results: Results) -> bool:
    """Whether the seats are paid differently, and these players did not share them alike."""
    games = {
        (row["player"], row["seat"]): row["games"]
        for row in results["by_seat"]
        if row["condition"] == rows[0]["condition"]
    }
    seats = [[games.get((row["player"], seat), 0) for seat in SEATS] for row in rows]
    return len({first / (first + second) for first, second in seats if first + second}) > 1


def rankings(results: Results) -> Iterator[tuple[str, list[Row]]]:
    """Each condition's players from best to worst: by points per round, or without any by P(C).

    Where models met only strategies, the two kinds' points say nothing about each other, so each
    is ranked alone and its kind is named.
    """
    models = model_names(results)
    apart = models and all(
        (row["player"] in models) != (row["opponent"] in models) for row in results["head_to_head"]
    )
    penalties = with_penalties(results)
    for rows in grouped(results["summary"], "condition"):
        key, sign = ranked_by(rows).key, 1 if rows[0]["condition"] in penalties else -1
        rows.sort(key=lambda row: sign * row[key])
        if apart and len(rows) > 2:
            for kind in "models", "strategies":
                if its := [row for row in rows if (row["player"] in models) == (kind == "models")]:
                    yield kind, its
        else:
            yield "", rows
