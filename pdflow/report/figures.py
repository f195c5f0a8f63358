"""The charts as PDF and PNG files for a manuscript. The only module that imports matplotlib."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from pdflow.analysis.results import Results
from pdflow.report.charts import (
    COLOURS,
    HEAT,
    MARKERS,
    MAX_SERIES,
    Chart,
    HeatMap,
    Panel,
    charts,
    heat_maps,
    marked,
    round_ticks,
    shortened,
)
from pdflow.report.numbers import decimal
from pdflow.report.output import replacing

_TEXT_WIDTH = 6.5
_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#dddddd",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.8,
    "text.parse_math": False,  # a name may hold "$"
    "pdf.fonttype": 42,  # many publishers refuse Type 3 fonts
}


def write_figures(results: Results, folder: Path) -> list[Path]:
    written = []
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        for name, figure in _figures(results):
            for format, metadata in ("pdf", {"CreationDate": None}), ("png", None):
                written.append(folder / f"{name}.{format}")
                with replacing(written[-1]) as draft:
                    figure.savefig(draft, format=format, dpi=300, metadata=metadata)
    return written


def _figures(results: Results) -> Iterator[tuple[str, Figure]]:
    drawn = list(charts(results))
    for chart in drawn:
        yield chart.name, _noted(_chart(chart), chart.omitted)
    if maps := heat_maps(results):
        # It has room for the same players and prompts as the ranking, which comes first.
        yield "head-to-head", _noted(_heat_maps(maps[:MAX_SERIES]), drawn[0].omitted)


def _noted(figure: Figure, omitted: str) -> Figure:
    if omitted:
        figure.supxlabel(omitted.strip(), fontsize=7)
    return figure


def _drawable(name: str) -> str:
    """A character that the font lacks is written as its code point, so that names still differ."""
    font = font_manager.get_font(font_manager.findfont("DejaVu Sans"))
    return "".join(c if font.get_char_index(ord(c)) else f"[U+{ord(c):04X}]" for c in name)


def _labels(names: Sequence[str]) -> list[str]:
    return shortened([_drawable(name) for name in names])


def _title(name: str) -> str:
    return textwrap.fill(_drawable(name), 24)


def _inches(names: Sequence[str]) -> float:
    """About how wide the longest is."""
    return 0.062 * max(map(len, names))


def _grid(
    count: int, columns: int, width: float, height: float, legend_rows: int = 1
) -> tuple[Figure, list[Axes]]:
    rows = math.ceil(count / columns)
    layout = ConstrainedLayoutEngine(wspace=0.05)
    figure = Figure(figsize=(width, rows * height + 0.18 * (legend_rows + 1)), layout=layout)
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _chart(chart: Chart) -> Figure:
    first, count = chart.panels[0], len(chart.panels)
    columns = 2 if count == 4 else min(count, 3)
    row = max(0.2, 0.075 * len(chart.legend) + 0.07)
    height = len(first.categories) * row + 0.7 if first.categories else 2.1
    height += 0.15 * max(_title(panel.title).count("\n") for panel in chart.panels)
    names = _labels(chart.legend)
    width = _TEXT_WIDTH if count > 1 else 3.6
    room = max(1, int(width / (0.4 + _inches(names))))
    figure, axes = _grid(count, columns, width, height, math.ceil(len(names) / room))
    for index, (ax, panel) in enumerate(zip(axes, chart.panels, strict=True)):
        ax.set_title(_title(panel.title))
        (_dots if panel.categories else _lines)(ax, panel)
        if index % columns:
            ax.set_ylabel("")
            ax.tick_params(labelleft=False)
    keys = [Line2D([], [], color=COLOURS[i], marker=MARKERS[i]) for i in range(len(chart.legend))]
    figure.legend(
        keys, names, loc="outside upper center", ncols=room, frameon=False, columnspacing=1
    )
    return figure


def _dots(ax: Axes, panel: Panel) -> None:
    ticks, step = panel.ticks, 0.7 / max(len(panel.series), 2)
    for index in range(0, len(panel.categories), 2):
        ax.axhspan(index - 0.5, index + 0.5, color="#f4f6f8", linewidth=0, zorder=0)
    for series, points in enumerate(panel.series):
        y = [p.place + step * (series - (len(panel.series) - 1) / 2) for p in points]
        ax.hlines(y, [p.low for p in points], [p.high for p in points], color=COLOURS[series])
        x = [p.value for p in points]
        ax.plot(x, y, MARKERS[series], color=COLOURS[series], clip_on=False, zorder=3)
    if panel.zero:
        ax.axvline(0, color="black", linewidth=0.8)
    margin = (ticks[-1] - ticks[0]) / 40
    ax.set_xticks(ticks)
    ax.set_yticks(range(len(panel.categories)), _labels(panel.categories))
    ax.set(xlabel=panel.axis, xlim=(ticks[0] - margin, ticks[-1] + margin))
    ax.set_ylim(len(panel.categories) - 0.5, -0.5)
    ax.spines["left"].set_visible(False)
    ax.tick_params(left=False)
    ax.grid(axis="x")


def _lines(ax: Axes, panel: Panel) -> None:
    for series, points in enumerate(panel.series):
        x, colour = [p.place for p in points], COLOURS[series]
        low, high = [p.low for p in points], [p.high for p in points]
        ax.fill_between(x, low, high, color=colour, alpha=0.13, linewidth=0)
        ax.plot(x, [p.value for p in points], color=colour)
        few = marked(points)
        ax.plot([p.place for p in few], [p.value for p in few], MARKERS[series], color=colour)
    ax.set_xticks(round_ticks(max(p.place for points in panel.series for p in points)))
    ax.set_yticks(panel.ticks)
    ax.set(xlabel="Round", ylabel=panel.axis, ylim=(-3, 103))
    ax.grid(axis="y")


def _heat_maps(maps: Sequence[HeatMap]) -> Figure:
    players = maps[0].players
    names = _labels(players)
    columns = min(len(maps), 2 if len(players) <= 10 else 1)
    side = max(1.2, 0.28 * len(players))
    margin = max(0.9, _inches(names))
    figure, axes = _grid(
        len(maps), columns, columns * side + margin + 1.1, side + 0.7 * margin + 0.4
    )
    colours = LinearSegmentedColormap.from_list("points", np.array(HEAT) / 255)
    for index, (ax, heat) in enumerate(zip(axes, maps, strict=True)):
        points = np.full((len(players), len(players)), np.nan)
        for (player, opponent), row in heat.cells.items():
            y, x = players.index(player), players.index(opponent)
            points[y, x] = row["points_per_round"]
            ink = "white" if heat.is_dark(row) else "black"
            text = decimal(row["points_per_round"])
            ax.text(x, y, text, ha="center", va="center", fontsize=6, color=ink)
        edges = np.arange(len(players) + 1) - 0.5
        low, high = heat.limits
        mesh = ax.pcolormesh(edges, edges, points, cmap=colours, vmin=low, vmax=high)
        ax.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
        ax.set_yticks(range(len(names)), [""] * len(names) if index % columns else names)
        ax.set(title=_title(heat.prompt), ylim=(edges[-1], edges[0]))
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
    figure.colorbar(mesh, ax=axes, shrink=0.6, aspect=30, label="The row's points per round")
    return figure
