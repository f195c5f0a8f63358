"""Charts as inline SVG. Every run writes the page, and matplotlib would take most of its time."""

import math
from collections.abc import Callable, Iterator
from html import escape
from typing import assert_never

from rich.cells import cell_len

from pdflow.presentation.parts import Panel
from pdflow.presentation.text import shortened
from pdflow.report import marks
from pdflow.report.marks import Axis

Scale = Callable[[float], float]

# A phone shows this width nearly at its own size.
_WIDTH, _ABOVE, _BELOW = 380, 6, 42
_INCH, _LETTER, _LINE = 110, 7.9, 17
_NAME_BESIDE = 16
"""The most letters of a name beside its row. Longer names stand above their rows."""
# These follow the page's scheme, light or dark.
_THEMED = {marks.INK: "var(--ink)", marks.GRID: "var(--rule)", marks.STRIPE: "var(--wash)"}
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
    colour = _THEMED.get(mark.colour, mark.colour)
    match mark:
        case marks.Line(places, _, weight):
            paint = f"fill:none;stroke:{colour};stroke-width:{2 * weight:g}"
            return f'<polyline points="{_points(places, x, y)}" style="{paint}"/>'
        case marks.Band(places, _, opacity):
            paint = f"fill:{colour};opacity:{opacity}"
            return f'<polygon points="{_points(places, x, y)}" style="{paint}"/>'
        case marks.Markers(places, _, shape, hollow):
            paint = "stroke-width:1.5;fill:var(--paper);stroke:" if hollow else "fill:"
            outlines = (f'<polygon points="{_shape(shape, x(a), y(b))}"/>' for a, b in places)
            return f'<g style="{paint}{colour}">{"".join(outlines)}</g>'
        case marks.Text((a, b), _, text):
            return _text(x(a), y(b), text, more=f' style="fill:{colour}"')
        case _:
            assert_never(mark)


def _parts(plot: marks.Plot, height: int, above: int) -> Iterator[str]:
    """Yield a plot's elements. `above` is the room that each row has above it for its name."""
    across, down = (shortened(list(axis.ticks.values())) for axis in (plot.x, plot.y))
    beside = across[0][: len(across[0]) // 2] if above else max(down, key=cell_len)
    left = min(_WIDTH * 0.6, cell_len(beside) * _LETTER + (28 if plot.y.label else 16))
    right = _WIDTH - max(16, cell_len(across[-1]) * _LETTER / 2)
    x, plain = _scale(plot.x, left, right), _scale(plot.y, _ABOVE + height, _ABOVE)
    bottom = _ABOVE + height + above * len(down)

    def y(value: float) -> float:
        return plain(value) + above * math.ceil(value + 0.5) if above else plain(value)

    for mark in plot.marks:
        yield _mark(mark, x, y)
    for tick, text in zip(plot.x.ticks, across, strict=True):
        yield _text(x(tick), bottom + 12, text)
    for tick, text in zip(plot.y.ticks, down, strict=True):
        if above:
            yield _text(left + 3, y(tick - 0.5) + 11, text, "start", _squeezed(text, right - left))
        else:
            yield _text(left - 8, y(tick), text, "end")
    # A long label keeps within the picture.
    middle = max(_WIDTH / 2, min((left + right) / 2, _WIDTH - cell_len(plot.x.label) * _LETTER / 2))
    yield _text(middle, bottom + 31, plot.x.label, more=_squeezed(plot.x.label, _WIDTH))
    yield _text(-(bottom + _ABOVE) / 2, 9, plot.y.label, more=' transform="rotate(-90)"')


def _squeezed(text: str, room: float) -> str:
    fit = f' textLength="{room:.0f}" lengthAdjust="spacingAndGlyphs"'
    return fit if cell_len(text) * _LETTER * 0.85 > room else ""


def drawn(plot: marks.Plot, label: str, behind: str = "") -> str:
    """Draw a plot. `label` is read out in place of the picture."""
    names = list(plot.y.ticks.values()) if plot.y.named else []
    above = _LINE if any(cell_len(name) > _NAME_BESIDE for name in names) else 0
    height = round(plot.height * _INCH)
    box = f"0 0 {_WIDTH} {_ABOVE + height + above * len(names) + _BELOW}"
    body = behind + "".join(_parts(plot, height, above))
    return f'<svg viewBox="{box}" role="img" aria-label="{escape(label)}">{body}</svg>'


def panel(panel: Panel) -> str:
    label = f"{panel.title} {panel.axis}. The tables hold the figures.".strip()
    # A browser that darkens pages by itself leaves pictures alone, so each brings its own paper.
    paper = '<rect width="100%" height="100%" style="fill:var(--paper)"/>'
    return drawn(marks.plot(panel), label, paper)


def key(panel: Panel, series: int) -> str:
    """A legend's sign for a series."""
    colour, shape = marks.sign(panel, series)
    sign = _mark(marks.Line([(0, 7), (26, 7)], colour))
    sign += _mark(marks.Markers([(13, 7)], colour, shape))
    return f'<svg width="26" height="14" aria-hidden="true">{sign}</svg>'
