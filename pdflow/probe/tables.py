"""A probe's figures as tables, which the terminal, the page and LaTeX show alike."""

from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Console

from pdflow.analyses.group import Row
from pdflow.report import numbers
from pdflow.report.cells import DASH, Cell, Table, grouped
from pdflow.report.numbers import Format
from pdflow.report.tables import headings
from pdflow.report.terminal import Printout


def _cell(value: float | None, format: Format) -> Cell:
    return Cell(DASH if value is None else format(value))


def _values(rows: Sequence[Row]) -> Table:
    seats = sorted({row["seat"] for row in rows})
    lines = []
    for against in grouped(rows, "opponent"):
        for group in grouped(against, "condition"):
            line = [Cell(group[0]["opponent"]), Cell(group[0]["condition"])]
            for seat in seats:
                row = next((row for row in group if row["seat"] == seat), {})
                line.append(_cell(row.get("points_per_round"), numbers.fine_points))
                line.append(_cell(row.get("p_cooperate"), numbers.percent))
            lines.append(line)
    columns = [f"{title}, seat {seat}" for seat in seats for title in ("Points/round", "P(C)")]
    note = "What the player earns, and how often it plays C, on average over all possible games."
    title = f"Values: {rows[0]['player']} against each opponent"
    return Table("values", title, note, 2, ["Opponent", headings(rows)[1], *columns], lines)


def _names(rows: Sequence[Row], *keys: str) -> tuple[list[str], list[list[Cell]]]:
    """The headings and cells that name each row. Opponents count where the rest leave a tie."""
    titles = [*headings(rows), *(key.capitalize() for key in keys)]
    names = [[str(row[key]) for key in ("player", "condition", *keys)] for row in rows]
    if len(set(map(tuple, names))) < len(names):
        titles.append("Opponent like")
        names = [[*name, row["opponents"][0]] for name, row in zip(names, rows, strict=True)]
    return titles, [list(map(Cell, name)) for name in names]


def _influence(rows: Sequence[Row]) -> Table:
    rows = [row | {"like": row["opponents"][0]} for row in rows]
    groups = [
        group
        for player in grouped(rows, "player")
        for group in grouped(player, "condition", "like", "whose")
    ]
    lags = max(map(len, groups))
    titles, names = _names([group[0] for group in groups], "whose")
    lines = [
        name
        + [_cell(row["change"], numbers.percentage_points) for row in group]
        + [Cell(DASH)] * (lags - len(group))
        for name, group in zip(names, groups, strict=True)
    ]
    note = (
        "P(C) after a C so many rounds ago, less P(C) after a D there, in percentage points and "
        "with all other moves alike. It is the mean over all histories and seats. Tit for tat has "
        "+100 for its opponent's move at lag 1. A player that repeats itself has it for its own."
    )
    columns = [*titles, *(f"Lag {lag + 1}" for lag in range(lags))]
    return Table("influence", "Influence of one earlier move", note, len(titles), columns, lines)


def _exploit(rows: Sequence[Row]) -> Table:
    rows = [row for player in grouped(rows, "player") for row in player]
    titles, names = _names(rows, "seat")
    if any(any(row["line"]["says"]) for row in rows):
        titles.append("It says")
        for name, row in zip(names, rows, strict=True):
            said = (", ".join(says.values()) or DASH for says in row["line"]["says"])
            name.append(Cell(" / ".join(said)))
    lines = [
        [
            *name,
            _cell(row["points_per_round"], numbers.fine_points),
            Cell(row["line"]["opponent"]),
            Cell(row["line"]["own"]),
            _cell(row["line"]["probability"], numbers.percent),
        ]
        for name, row in zip(names, rows, strict=True)
    ]
    note = (
        "The opponent that knows the player's policy, and earns the best that anyone can against "
        "it. It answers each move as it comes: the line is the likeliest game between them, and "
        "the last column is that game's chance. The seat is the player's."
    )
    columns = [*titles, "Its points/round", "Its line", "Player's line", "Chance"]
    return Table("exploit", "The best possible opponent", note, len(titles), columns, lines)


def tables(results: dict[str, Any]) -> Iterator[Table]:
    yield from map(_values, grouped(results["values"], "player"))
    if results["influence"]:
        yield _influence(results["influence"])
    yield _exploit(results["exploit"])


def print_report(results: dict[str, Any], console: Console) -> None:
    out = Printout(console)
    for table in tables(results):
        out.table(table)
    out.prose(results["methods"], "dim")
    out.warnings(results["warnings"])
    out.show()
