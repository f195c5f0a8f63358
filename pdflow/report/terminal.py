"""The report on a terminal. A table that is too wide is folded or split, and never cut."""

import re
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from pdflow.analyses.group import Row
from pdflow.analyses.results import Results
from pdflow.report.cells import Cell, Table
from pdflow.report.charts import Chart
from pdflow.report.letters import lettered
from pdflow.report.scope import distinct, is_crowded
from pdflow.report.sections import headlines, ordered
from pdflow.report.tables import legend
from pdflow.terminal import visible

_GAP = 2
_PROSE_WIDTH = 100

Lines = list[tuple[str, str]]
"""The lines of one cell, each with its style."""


class Printout:
    """Lines for a console, printed all at once."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self.width = min(console.width, _PROSE_WIDTH)
        self.lines: list[Text] = []

    def prose(self, text: str, style: str = "", bullet: str = "") -> None:
        wrapped = Text(visible(text), style).wrap(self._console, max(self.width - len(bullet), 20))
        for number, line in enumerate(wrapped):
            line.rstrip()
            self.lines.append(Text(" " * len(bullet) if number else bullet) + line)

    def gap(self) -> None:
        if self.lines and self.lines[-1]:
            self.lines.append(Text())

    def table(self, table: Table) -> None:
        self.prose(table.title, "bold")
        self.lines.extend(_table(table, self._console.width))
        self.prose(table.note, "dim")
        self.gap()

    def chart(self, chart: Chart, most: int | None = None) -> None:
        """If it is one for the terminal, with at most so many of its points."""
        if not chart.in_terminal:
            return
        *points, axis = lettered(chart, self.width)
        note = f"{chart.description} Dashes span the 95% interval."
        note += chart.caveats.replace("Hollow marks", "Question marks")
        if points[:most] != points:
            note += f" Only the first {most} of {len(points)} lines are shown."
        self.prose(chart.panels[0].axis, "bold")
        self.lines.extend(map(Text, [*points[:most], axis]))
        self.prose(note, "dim")
        self.gap()

    def bullets(self, title: str, style: str, sentences: Sequence[str]) -> None:
        if sentences:
            self.gap()
            self.prose(title, style)
        for sentence in sentences:
            self.prose(sentence, bullet="- ")

    def warnings(self, rows: Sequence[Row]) -> None:
        self.bullets("Warnings", "bold yellow", [row["message"] for row in rows])

    def show(self) -> None:
        self._console.print(Text("\n").join(self.lines), soft_wrap=True)


def print_report(results: Results, console: Console) -> None:
    """The findings come last, where they stay on the screen."""
    out, results = Printout(console), distinct(results)
    for section in ordered(results, brief=True):
        for chart in section.shown_charts(results):
            out.chart(chart)
        for table in section.shown_tables(results):
            out.table(table)
    out.prose(legend(results), "dim")
    if is_crowded(results):
        out.prose("The page and --json have every table and finding of each condition.", "dim")
    out.bullets("Findings", "bold", headlines(results)[0])
    out.warnings(results["warnings"])
    out.show()


def _figure(cell: Cell, inline: int) -> Lines:
    """`inline` is the width to leave for an interval beside the figure, or 0 to put it below."""
    style = "bold" if cell.strong else ""
    if inline:
        return [(f"{visible(cell.text)} {cell.interval:<{inline}}", style)]
    # Without brackets, the ranking fits into 80 columns.
    signed = any(sign in cell.interval for sign in "+-")
    short = cell.interval.strip("[]").replace(", ", " to " if signed else "-")
    return [(visible(cell.text), style), *([(short, "dim")] if short else [])]


def _marks(cell: Cell) -> Lines:
    return [(mark, "yellow") for mark in cell.fallbacks]


def _folded(name: str, width: int) -> list[str]:
    """A condition's name breaks after its commas, and a contrast's at its spaces."""
    lines = [""]
    for part in re.split("(?<=[, ])", visible(name)):
        if cell_len((lines[-1] + part).rstrip()) <= width:
            lines[-1] += part
        else:
            lines += chop_cells(part, width)
    return [line.rstrip() for line in lines if line.strip()] or [""]


def _column(table: Table, index: int, fold: int, inline: bool) -> list[Lines]:
    cells = [row[index] for row in table.rows]
    heading: Lines = [(visible(table.columns[index]), "")]
    if index < table.labels:
        return [heading] + [
            [(line, "bold" if cell.strong else "") for line in _folded(cell.text, fold)]
            + _marks(cell)
            for cell in cells
        ]
    room = max(len(cell.interval) for cell in cells) * inline
    return [heading, *(_figure(cell, room) + _marks(cell) for cell in cells)]


def _width(column: Sequence[Lines]) -> int:
    return max(cell_len(text) for lines in column for text, _ in lines)


def _table(table: Table, room: int) -> Iterator[Text]:
    fold = max(8, room // (table.labels + 2))
    for inline in True, False:
        columns = [_column(table, i, fold, inline) for i in range(len(table.columns))]
        widths = [_width(column) + _GAP for column in columns]
        if sum(widths) - _GAP <= room:
            break
    labels = list(range(table.labels))
    parts = [labels.copy()]
    for index in range(table.labels, len(columns)):
        if parts[-1] != labels and sum(widths[i] for i in [*parts[-1], index]) - _GAP > room:
            parts.append(labels.copy())
        parts[-1].append(index)
    for number, part in enumerate(parts):
        if number:
            yield Text()
        for row in range(len(table.rows) + 1):
            for depth in range(max(len(columns[i][row]) for i in part)):
                line = Text()
                for i in part:
                    cell = columns[i][row]
                    text, style = cell[depth] if depth < len(cell) else ("", "")
                    pad = " " * (widths[i] - _GAP - cell_len(text))
                    line.append((text + pad if i in labels else pad + text) + " " * _GAP, style)
                line.rstrip()
                yield line
            if not row:
                yield Text("-" * (sum(widths[i] for i in part) - _GAP), "dim")
