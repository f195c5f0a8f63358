"""A dot plot in letters, for the terminal."""

from collections.abc import Iterator

from rich.cells import cell_len, set_cell_size

from pdflow.report.axes import shortened, value_axis
from pdflow.report.charts import Chart
from pdflow.terminal import visible


def lettered(chart: Chart, width: int) -> Iterator[str]:
    """Its first panel: a line for each point, and then the axis. A hollow mark is a "?"."""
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
    names = [categories[int(each.place)] + f", {name}" * (len(legend) > 1) for each, name in points]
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
