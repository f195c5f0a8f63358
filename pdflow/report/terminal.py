"""The report on a terminal. A table that is too wide is folded or split, and never cut."""

import re
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.console import Console
from rich.text import Text

from pdflow.presentation.parts import Cell, Chart, Notice, Report, Table
from pdflow.presentation.text import counted, listed, shortened
from pdflow.report.marks import value_axis
from pdflow.terminal import visible

_MOST_ROWS, _MOST_SENTENCES = 18, 5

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
        """Add a chart, if it is one for the terminal, with at most so many of its points."""
        if not chart.in_terminal:
            return
        *points, axis = ascii_plot(chart, self.width)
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

    def warnings(self, notices: Sequence[Notice]) -> None:
        self.bullets("Warnings", "bold yellow", [each.message for each in notices])

    def show(self) -> None:
        self._console.print(Text("\n").join(self.lines), soft_wrap=True)


def print_report(report: Report, console: Console) -> None:
    """Print every unfolded section. The findings come last, where they stay on the screen."""
    out = Printout(console)
    for section in report.unfolded:
        for chart in section.charts():
            out.chart(chart)
        for table in section.tables():
            out.table(table)
    out.prose(report.legend, "dim")
    if any(section.folded for section in report.sections):
        out.prose("The page and --json have every table and finding of each condition.", "dim")
    out.bullets("Findings", "bold", report.headlines()[0])
    out.warnings(report.warnings)
    out.show()


def print_summary(report: Report, console: Console, command: str) -> None:
    """Print what fits on a screen after a run, and the `command` that prints the rest."""
    out = Printout(console)
    for chart in (chart for section in report.unfolded for chart in section.charts()):
        out.chart(chart, _MOST_ROWS)
    for table in (table for section in report.unfolded for table in section.summary()):
        out.table(table)
    findings, later = report.headlines()
    shown, waiting = report.first_warnings(_MOST_SENTENCES)
    out.bullets("Findings", "bold", findings[:_MOST_SENTENCES])
    out.warnings(shown)
    more = {"more finding": len(findings[_MOST_SENTENCES:] + later), "more warning": len(waiting)}
    rest = listed([*(counted(n, noun) for noun, n in more.items() if n), "all the tables"])
    out.gap()
    out.prose(f"For {rest}, open the report or run:")
    out.lines.append(Text(f"  {visible(command)}"))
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


def ascii_plot(chart: Chart, width: int) -> Iterator[str]:
    """Draw a chart's first panel: a line for each point, then the axis. A hollow mark is a "?"."""
    panel = chart.panels[0]
    categories, legend = (
        shortened(list(map(visible, n))) for n in (panel.categories, chart.legend)
    )
    points = sorted(
        (
            (each, name)
            for name, series in zip(legend, panel.series, strict=True)
            for each in series
        ),
        key=lambda both: both[0].place,
    )
    names = [
        categories[int(each.place)] + (f", {name}" if len(legend) > 1 else "")
        for each, name in points
    ]
    left = min(max(map(cell_len, names)), max(width - 30, 10))
    room, axis = max(width - left - 10, 10), value_axis("", *panel.span)

    def column(value: float) -> int:
        return 2 + round((value - axis.limits[0]) / (axis.limits[1] - axis.limits[0]) * room)

    for (each, _), name in zip(points, names, strict=True):
        low, value, high = (column(axis.at(end)) for end in (each.low, each.value, each.high))
        line = [" "] * (room + 3)
        line[low : high + 1] = "-" * (high + 1 - low)
        line[column(0)], line[value] = "|", "?" if each.fallbacks else "o"
        yield (set_cell_size(name, left) + " " + "".join(line)).rstrip()
    ticks = ""
    for tick, text in axis.ticks.items():
        if (start := column(tick) - len(text) // 2) > len(ticks):
            ticks = ticks.ljust(start) + text.replace("−", "-")
    yield " " * (left + 1) + ticks
