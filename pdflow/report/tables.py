"""What the sections' tables have in common. The terminal, the page and LaTeX show them alike."""

from collections.abc import Iterable, Sequence

from pdflow.analyses.group import Row
from pdflow.analyses.measures import Measure
from pdflow.analyses.methods import listed
from pdflow.analyses.results import Results
from pdflow.report.cells import Cell, Table, by_player, measure_cell


def legend(results: Results) -> str:
    units = {"subjects" if "subjects" in row else "games" for row in results["summary"]}
    over = " or ".join(sorted(units, reverse=True))
    return (
        f"Ranges are 95% intervals over {over}; none is possible where no repeated games of chance "
        "lie behind a figure. Exact: the rules allow no other value. "
        "A dash marks what never occurred or does not apply."
    )


def names(row: Row) -> list[Cell]:
    return [Cell(row["player"]), Cell(row["condition"])]


def headings(rows: Iterable[Row]) -> list[str]:
    """Of the cells that `names` gives."""
    only_prompts = all(row["condition"] == row["prompt"] for row in rows)
    return ["Player", "Prompt" if only_prompts else "Condition"]


def applying(columns: Iterable[Measure], rows: Sequence[Row]) -> list[Measure]:
    return [measure for measure in columns if any(measure.key in row for row in rows)]


def noted(note: str, columns: Iterable[Measure]) -> str:
    return " ".join(filter(None, [note, *(measure.note for measure in columns)]))


def omissions(rows: Iterable[Row]) -> str:
    """A sentence to follow a table's note, if some of its rows leave out games."""
    names = dict.fromkeys(name for row in rows for name in row.get("left_out", ()))
    return f" Readable players' games against {listed(names)} are left out." if names else ""


def measure_table(
    name: str, title: str, note: str, rows: Sequence[Row], every: Iterable[Measure]
) -> Table:
    """With a row for each player and condition, and a column for each measure that applies."""
    columns = applying(every, rows)
    titles = [*headings(rows), *(measure.heading for measure in columns)]
    cells = [names(row) + [measure_cell(row, m) for m in columns] for row in by_player(rows)]
    return Table(name, title, noted(note, columns), 2, titles, cells)
