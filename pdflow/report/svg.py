"""Charts as inline SVG. Every run writes the page, and matplotlib would take most of its time."""

import math
from collections.abc import Callable, Iterator
from html import escape
from typing import assert_never

from rich.cells import cell_len

from pdflow.report import marks
from pdflow.report.axes import Axis, shortened
from pdflow.report.charts import Panel

Scale = Callable[[float], float]

_WIDTH, _ABOVE, _BELOW = 460, 6, 42
_INCH, _LETTER = 120, 7.9
# Each marker as a regular polygon: its corners, and the angle of the first.
_SHAPES = {
    **{"o": (12, 0), "s": (4, 45), "^": (3, -90), "D": (4, 0)},
    **{"v": (3, 90), "<": (3, 180), ">": (3, 0), "p": (5, -90)},
}


def _scale(axis: Axis, start: float, end: float) -> Scale:
    low, high = axis.limits
    return lambda value: start + (value - low) / (high - low) * (end - start)


def _points(places: marks.Places, x: Scale = float, y: Scale = float) -> str:
    return " ".join(f"{x(a):.1f},{y(b):.1f}" for a, b in places)


def _shape(shape: str, x: float, y: float) -> str:
    corners, first = _SHAPES[shape]
    radius = 3.6 / math.cos(math.pi / corners) ** 0.6
    angles = (math.radians(first + 360 * i / corners) for i in range(corners))
    return _points([(x + radius * math.cos(a), y + radius * math.sin(a)) for a in angles])


def _text(x: float, y: float, text: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y + 4:.1f}" text-anchor="{anchor}"{more}>{escape(text)}</text>'


def _mark(mark: marks.Mark, x: Scale = float, y: Scale = float) -> str:
    match mark:
        case marks.Line(places, colour, weight):
            stroke = f'stroke="{colour}" stroke-width="{2 * weight:g}"'
            return f'<polyline points="{_points(places, x, y)}" fill="none" {stroke}/>'
        case marks.Band(places, colour, opacity):
            fill = f'fill="{colour}" opacity="{opacity}"'
            return f'<polygon points="{_points(places, x, y)}" {fill}/>'
        case marks.Markers(places, colour, shape, hollow):
            outlines = (_shape(shape, x(a), y(b)) for a, b in places)
            paint = (
                f'stroke="{colour}" stroke-width="1.5" fill="#fff"'
                if hollow
                else f'fill="{colour}"'
            )
            return "".join(f'<polygon points="{each}" {paint}/>' for each in outlines)
        case marks.Text((a, b), colour, text):
            return _text(x(a), y(b), text, more=f' style="fill:{colour}"')
        case _:
            assert_never(mark)


def _texts(axis: Axis) -> list[str]:
    texts = list(axis.ticks.values())
    return shortened(texts) if axis.named else texts


def _parts(plot: marks.Plot, bottom: float) -> Iterator[str]:
    across, down = _texts(plot.x), _texts(plot.y)
    left = min(_WIDTH * 0.6, max(map(cell_len, down)) * _LETTER + (28 if plot.y.label else 16))
    right = _WIDTH - max(16, cell_len(across[-1]) * _LETTER / 2)
    x, y = _scale(plot.x, left, right), _scale(plot.y, bottom, _ABOVE)
    for mark in plot.marks:
        yield _mark(mark, x, y)
    for tick, text in zip(plot.x.ticks, across, strict=True):
        yield _text(x(tick), bottom + 12, text)
    for tick, text in zip(plot.y.ticks, down, strict=True):
        yield _text(left - 8, y(tick), text, "end")
    # A long label keeps within the picture.
    middle = min((left + right) / 2, _WIDTH - cell_len(plot.x.label) * _LETTER / 2)
    yield _text(middle, bottom + 31, plot.x.label)
    yield _text(-(bottom + _ABOVE) / 2, 9, plot.y.label, more=' transform="rotate(-90)"')


def drawn(plot: marks.Plot, label: str) -> str:
    """`label` is read out in place of the picture."""
    bottom = _ABOVE + round(plot.height * _INCH)
    box, body = f"0 0 {_WIDTH} {bottom + _BELOW}", "".join(_parts(plot, bottom))
    return f'<svg viewBox="{box}" role="img" aria-label="{escape(label)}">{body}</svg>'


def panel(panel: Panel) -> str:
    label = f"{panel.title} {panel.axis}. The tables hold the figures.".strip()
    return drawn(marks.plot(panel), label)


def key(series: int) -> str:
    """A legend's sign for a series."""
    colour, shape = marks.COLOURS[series], marks.SHAPES[series]
    sign = _mark(marks.Line([(0, 7), (26, 7)], colour))
    sign += _mark(marks.Markers([(13, 7)], colour, shape))
    return f'<svg width="26" height="14" aria-hidden="true">{sign}</svg>'
