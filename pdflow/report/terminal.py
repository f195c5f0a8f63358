"""The report on a terminal. A table that is too wide is folded or split, and never cut."""

import re
from collections.abc import Iterator, Sequence

import attrs
from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from pdflow.presentation.parts import Cell, Report, Table
from pdflow.presentation.text import counted, few, listed
from pdflow.terminal import visible

_MOST_LINES = 60
_FEWEST_ROWS, _MOST_ROWS = 3, 24
_MOST_WARNINGS = 3
_GAP = 2
_MOST_COLUMNS = 100

Lines = list[tuple[str, str]]
"""The lines of one cell, each with its style."""


class Printout:
    """Lines for a console, printed all at once."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self.width = min(console.width, _MOST_COLUMNS)
        self.lines: list[Text] = []

    def prose(self, text: str, style: str = "", bullet: str = "") -> None:
        if not text:
            return
        wrapped = Text(visible(text), style).wrap(self._console, max(self.width - len(bullet), 20))
        for number, line in enumerate(wrapped):
            line.rstrip()
            self.lines.append(Text(" " * len(bullet) if number else bullet) + line)

    def gap(self) -> None:
        if self.lines and self.lines[-1]:
            self.lines.append(Text())

    def table(self, table: Table) -> None:
        self.gap()
        self.prose(table.title, "bold")
        self.lines.extend(_table(table, self.width))
        self.prose(table.note, "dim")

    def bullets(self, title: str, style: str, sentences: Sequence[str]) -> None:
        if sentences:
            self.gap()
            self.prose(title, style)
        for sentence in sentences:
            self.prose(sentence, bullet="- ")

    def facts(self, facts: Sequence[str]) -> None:
        """Add short facts, as many to a line as fit."""
        lines: list[str] = []
        for fact in facts:
            if lines and ":" not in lines[-1] and cell_len(f"{lines[-1]}, {fact}") <= self.width:
                lines[-1] += f", {fact}"
            else:
                lines.append(fact)
        for line in lines:
            self.prose(line)

    def show(self) -> None:
        self._console.print(Text("\n").join(self.lines), soft_wrap=True)


def _first_rows(table: Table, most: int) -> Table:
    """Shorten a table to its first rows. A strong row, such as a model's, is the last to go."""
    if len(table.rows) <= most:
        return table
    wanted = sorted(range(len(table.rows)), key=lambda i: i > 0 and not table.rows[i][0].strong)
    title = f"{table.title} ({most} of {len(table.rows):,} rows)"
    return attrs.evolve(table, title=title, rows=[table.rows[i] for i in sorted(wanted[:most])])


def _short(report: Report, console: Console, command: str, most_rows: int) -> Printout:
    (findings, later), (voiding, others) = report.headlines(), report.first_warnings()
    out = Printout(console)
    out.facts(report.facts)
    out.bullets("Warnings", "bold yellow", [each.message for each in voiding[:_MOST_WARNINGS]])
    if unseen := voiding[_MOST_WARNINGS:]:
        whose = few(dict.fromkeys(each.player or "the run" for each in unseen), "model")
        out.prose(f"And {len(unseen)} more that void a result, about {whose}.", bullet="- ")
    out.bullets("Findings", "bold", findings)
    out.prose(report.scope, "dim")
    for table in (table for section in report.unfolded for table in section.tables()):
        out.table(_first_rows(table, most_rows))
    more = {"more finding": len(later), "warning": len(others + unseen)}
    rest = listed([*(counted(n, noun) for noun, n in more.items() if n), "all the tables"])
    out.gap()
    out.lines.append(Text(f"For {rest}: {visible(command)}"))
    return out


def print_summary(report: Report, console: Console, command: str) -> None:
    """Print the answer in 60 lines, and the `command` that prints the rest.

    The longest tables give way, down to their first three rows.
    """
    for most_rows in range(_MOST_ROWS, _FEWEST_ROWS - 1, -1):
        if len((out := _short(report, console, command, most_rows)).lines) <= _MOST_LINES:
            break
    out.show()


def print_report(report: Report, console: Console) -> None:
    """Print every warning, finding and table."""
    out = Printout(console)
    out.facts(report.facts)
    voiding, others = report.first_warnings()
    out.bullets("Warnings", "bold yellow", [each.message for each in voiding + others])
    findings, later = report.headlines()
    out.bullets("Findings", "bold", findings + later)
    out.prose(report.scope, "dim")
    for table in (table for section in report.sections for table in section.tables()):
        out.table(table)
    out.gap()
    out.prose(report.legend, "dim")
    out.show()


def _figure(cell: Cell, inline: int) -> Lines:
    """Lay out a figure, with `inline` columns beside it for its interval, or 0 to put it below."""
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
    """Break a condition's name after its commas, and a contrast's at its spaces."""
    lines = [""]
    for part in re.split("(?<=[, ])", visible(name)):
        if cell_len((lines[-1] + part).rstrip()) <= width:
            lines[-1] += part
        else:
            lines += chop_cells(part, width)
    return [line.rstrip() for line in lines if line.strip()] or [""]


def _label(cell: Cell, width: int) -> Lines:
    """Lay out a row's name, with its marks beside it if there is room."""
    style, whole = "bold" if cell.strong else "", ", ".join([visible(cell.text), *cell.fallbacks])
    if cell_len(whole) <= width:
        return [(whole, style)]
    return [(line, style) for line in _folded(cell.text, width)] + _marks(cell)


def _column(table: Table, index: int, fold: int, inline: bool) -> list[Lines]:
    cells = [row[index] for row in table.rows]
    heading: Lines = [(visible(table.columns[index]), "")]
    if index < table.labels:
        return [heading] + [_label(cell, fold) for cell in cells]
    room = max(len(cell.interval) for cell in cells) if inline else 0
    return [heading, *(_figure(cell, room) + _marks(cell) for cell in cells)]


def _width(column: Sequence[Lines]) -> int:
    return max(cell_len(text) for lines in column for text, _ in lines)


def _table(table: Table, room: int) -> Iterator[Text]:
    narrow = max(8, room // (table.labels + 2))
    for fold, inline in (room, True), (narrow, True), (narrow, False):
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
