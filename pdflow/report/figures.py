"""The charts as matplotlib figures: files for a manuscript, or objects for a notebook."""

import io
import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, assert_never

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon

from pdflow.presentation.parts import MARKS, MAX_SERIES, Chart, HeatMap, Report, coloured
from pdflow.presentation.text import fitting, shortened
from pdflow.report import marks
from pdflow.report.export import replacing

_TEXT_WIDTH, _LINE_WIDTH = 6.5, 1.3
_UNFINISHED = "UNFINISHED RUN: only the games that had ended."
_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": _LINE_WIDTH,
    "lines.markersize": 3.8,
    "text.parse_math": False,  # a name may hold "$"
    "pdf.fonttype": 42,  # many publishers refuse Type 3 fonts
}


Figures = Iterator[tuple[str, Figure]]
"""Figures by name. Each is drawn as it is taken, and so in the style that holds then."""


@contextmanager
def _our_style() -> Iterator[None]:
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        yield


def save_figures(figures: Figures, folder: Path) -> list[Path]:
    written = []
    with _our_style():
        for name, figure in figures:
            for format, metadata in ("pdf", {"CreationDate": None}), ("png", None):
                written.append(folder / f"{name}.{format}")
                with replacing(written[-1]) as draft:
                    figure.savefig(draft, format=format, dpi=300, metadata=metadata)
    return written


def shown_figures(figures: Figures) -> dict[str, Figure]:
    with _our_style():
        drawn = dict(figures)
    for figure in drawn.values():
        # By itself, a notebook shows a figure only once pyplot has drawn one.
        vars(figure)["_repr_png_"] = partial(_png, figure)
    return drawn


def _png(figure: Figure) -> bytes:
    figure.savefig(image := io.BytesIO(), format="png", dpi=130)
    return image.getvalue()


def figures(report: Report) -> Figures:
    """Draw each chart with its caption, since a figure travels without its report."""
    caution = _UNFINISHED if report.unfinished else ""
    for chart in coloured([chart for section in report.sections for chart in section.charts()]):
        scope = "" if chart.estimate else report.scope
        yield chart.name, _noted(_chart(chart), f"{caution} {chart.caption} {scope}")
    if maps := [heat for section in report.sections for heat in section.heat_maps()][:MAX_SERIES]:
        cut = maps[0].omitted + fitting(maps[0].conditions, MAX_SERIES, "conditions")[1]
        marked = MARKS if any(heat.has_fallbacks for heat in maps) else ""
        yield "head-to-head", _noted(_heat_maps(maps), f"{caution} {maps[0].note} {cut} {marked}")


def _noted(figure: Figure, note: str) -> Figure:
    lines = textwrap.wrap(drawable(" ".join(note.split())), int(17 * figure.get_figwidth()))
    figure.supxlabel("\n".join(lines), fontsize=7)
    figure.set_figheight(figure.get_figheight() + 0.12 * len(lines))
    return figure


def drawable(name: str) -> str:
    """Write each character that the font lacks as its code point, so that names still differ."""
    font = font_manager.get_font(font_manager.findfont("DejaVu Sans"))
    return "".join(c if font.get_char_index(ord(c)) else f"[U+{ord(c):04X}]" for c in name)


def _labels(names: Iterable[str]) -> list[str]:
    return shortened([drawable(name) for name in names])


def _title(name: str) -> str:
    """Break a condition's name into a line for each level."""
    return "\n".join(textwrap.fill(part, 24) for part in re.split("(?<=,)", drawable(name)))


def _inches(names: Sequence[str]) -> float:
    """Estimate the width of the longest name."""
    return 0.062 * max(map(len, names))


def _mark(ax: Axes, mark: marks.Mark) -> None:
    style: dict[str, Any] = {"color": mark.colour, "zorder": 1}  # one layer keeps their order
    match mark:
        case marks.Line(places, _, weight):
            width = weight * _LINE_WIDTH
            ax.plot(*zip(*places, strict=True), lw=width, solid_capstyle="butt", **style)
        case marks.Band(places, _, opacity):
            ax.add_artist(Polygon(np.reshape(places, (-1, 2)), alpha=opacity, lw=0, **style))
        case marks.Markers(places, _, shape, hollow):
            style["markerfacecolor"] = "white" if hollow else mark.colour
            ax.plot(*zip(*places, strict=True), marker=shape, ls="", clip_on=False, **style)
        case marks.Text(place, _, text, size):
            ax.text(*place, drawable(text), ha="center", va="center", fontsize=6 * size, **style)
        case _:
            assert_never(mark)


def _draw(ax: Axes, plot: marks.Plot) -> None:
    for mark in plot.marks:
        _mark(ax, mark)
    for drawn, axis, side in (ax.xaxis, plot.x, "bottom"), (ax.yaxis, plot.y, "left"):
        drawn.set_ticks(list(axis.ticks), _labels(axis.ticks.values()))
        drawn.set_label_text(drawable(axis.label))
        drawn.set_tick_params(tick1On=not axis.named)
        ax.spines[side].set_visible(not axis.named)
    ax.set(title=_title(plot.title), xlim=plot.x.limits, ylim=plot.y.limits)


def _grid(
    plots: Sequence[marks.Plot], columns: int, width: float, below: float, legend_rows: int = 1
) -> Figure:
    """Lay plots out in a grid, each with `below` inches for what is written under it."""
    rows = math.ceil(len(plots) / columns)
    height = below + max(p.height + 0.15 * (_title(p.title).count("\n") + 1) for p in plots)
    layout = ConstrainedLayoutEngine(wspace=0.05)
    figure = Figure(figsize=(width, rows * height + 0.18 * (legend_rows + 1)), layout=layout)
    for index, plot in enumerate(plots):
        ax = figure.add_subplot(rows, columns, index + 1)
        _draw(ax, plot)
        if columns > 2:
            ax.set_xlabel(textwrap.fill(ax.get_xlabel(), 22))
        if index % columns and plot.y == plots[index - 1].y:
            ax.set_ylabel("")
            ax.tick_params(labelleft=False)
    return figure


def _chart(chart: Chart) -> Figure:
    plots, names = list(map(marks.plot, chart.panels)), list(map(drawable, chart.legend))
    # The middle of a condition's name matters too, and a legend has room for it.
    names = names if _inches(names) < 3.1 else shortened(names)
    columns = 2 if len(plots) == 4 else min(len(plots), 3)
    width = _TEXT_WIDTH if len(plots) > 1 else 3.6
    room = max(1, int(width / (0.4 + _inches(names))))
    figure = _grid(
        plots, columns, width, 0.6 if columns > 2 else 0.45, math.ceil(len(names) / room)
    )
    signs = (marks.sign(chart.panels[0], series) for series in range(len(names)))
    keys = [Line2D([], [], color=colour, marker=shape) for colour, shape in signs]
    figure.legend(
        keys, names, loc="outside upper center", ncols=room, frameon=False, columnspacing=1
    )
    return figure


def _heat_maps(maps: Sequence[HeatMap]) -> Figure:
    plots, players = list(map(marks.heat_plot, maps)), maps[0].players
    across = len(maps[0].opponents)
    letters = max(len(cell.text) for heat in maps for cell in heat.cells.values())
    titles = [line for plot in plots for line in _title(plot.title).split("\n")]
    side = max(*(p.height for p in plots), 0.056 * letters * across, 1.2 * _inches(titles))
    columns = min(len(maps), 2 if side < 3 else 1)
    margin = max(0.9, _inches(_labels(players)), _inches(_labels(maps[0].opponents)))
    figure = _grid(plots, columns, max(3.6, columns * side + margin + 0.3), 0.7 * margin + 0.25)
    for name in (name for ax in figure.axes for name in ax.get_xticklabels()):
        name.set(rotation=45, ha="right", rotation_mode="anchor")
    return figure
