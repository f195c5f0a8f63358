"""Charts as inline SVG. Every run writes the page, and matplotlib would take most of its time."""

import math
from collections.abc import Callable, Iterator, Sequence
from html import escape

from rich.cells import cell_len

from pdflow.report.charts import COLOURS, MARKERS, Panel, marked, round_ticks, shortened

Scale = Callable[[float], float]

_WIDTH, _RIGHT, _BELOW = 460, 16, 42
_LETTER = 7.9
# Each marker as a regular polygon: its corners, and the angle of the first.
_SHAPES = {
    **{"o": (12, 0), "s": (4, 45), "^": (3, -90), "D": (4, 0)},
    **{"v": (3, 90), "<": (3, 180), ">": (3, 0), "p": (5, -90)},
}


def _scale(low: float, high: float, start: float, end: float) -> Scale:
    return lambda value: start + (value - low) / (high - low) * (end - start)


def _points(corners: Sequence[tuple[float, float]]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in corners)


def _marker(series: int, x: float, y: float) -> str:
    corners, first = _SHAPES[MARKERS[series]]
    radius = 3.6 / math.cos(math.pi / corners) ** 0.6
    angles = (math.radians(first + 360 * i / corners) for i in range(corners))
    shape = _points([(x + radius * math.cos(a), y + radius * math.sin(a)) for a in angles])
    return f'<polygon points="{shape}" fill="{COLOURS[series]}"/>'


def _line(x1: float, y1: float, x2: float, y2: float, attributes: str) -> str:
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" {attributes}/>'


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y + 4:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _tick(value: float) -> str:
    return f"{value:z,.10g}".replace("-", "−")


def key(series: int) -> str:
    """A legend's sign for a series."""
    stroke = _line(0, 7, 26, 7, f'stroke="{COLOURS[series]}" stroke-width="2"')
    return f'<svg width="26" height="14" aria-hidden="true">{stroke}{_marker(series, 13, 7)}</svg>'


def panel(panel: Panel) -> str:
    row = max(24, 9 * len(panel.series) + 8)
    height = len(panel.categories) * row + 6 + _BELOW if panel.categories else 270
    body = "".join(_dots(panel, row) if panel.categories else _lines(panel, height - _BELOW))
    label = escape(f"{panel.title} {panel.axis}. The tables hold the figures.".strip())
    return f'<svg viewBox="0 0 {_WIDTH} {height}" role="img" aria-label="{label}">{body}</svg>'


def _dots(panel: Panel, row: int) -> Iterator[str]:
    names, ticks = shortened(panel.categories), panel.ticks
    left = min(_WIDTH * 0.6, max(map(cell_len, names)) * _LETTER + 16)
    bottom = len(names) * row + 6
    x = _scale(ticks[0], ticks[-1], left, _WIDTH - _RIGHT)
    for index, name in enumerate(names):
        if not index % 2:
            yield (
                f'<rect class="band" x="{left:.1f}" y="{6 + index * row}" '
                f'width="{_WIDTH - _RIGHT - left:.1f}" height="{row}"/>'
            )
        yield _text(left - 10, 6 + (index + 0.5) * row, name, "end")
    for tick in ticks:
        kind = "zero" if panel.zero and tick == 0 else "grid"
        yield _line(x(tick), 6, x(tick), bottom, f'class="{kind}"')
        yield _text(x(tick), bottom + 12, _tick(tick))
    yield _text((left + _WIDTH - _RIGHT) / 2, bottom + 31, panel.axis)
    for series, points in enumerate(panel.series):
        for point in points:
            y = 6 + (point.place + 0.5) * row + 9 * (series - (len(panel.series) - 1) / 2)
            stroke = f'stroke="{COLOURS[series]}" stroke-width="2"'
            yield _line(x(point.low), y, x(point.high), y, stroke)
            yield _marker(series, x(point.value), y)


def _lines(panel: Panel, bottom: int) -> Iterator[str]:
    left, ticks = 52, panel.ticks
    last = max(point.place for points in panel.series for point in points)
    margin = max(0.3, last / 40)
    x = _scale(1 - margin, last + margin, left, _WIDTH - _RIGHT)
    y = _scale(ticks[0], ticks[-1], bottom, 10)
    for tick in ticks:
        yield _line(left, y(tick), _WIDTH - _RIGHT, y(tick), 'class="grid"')
        yield _text(left - 8, y(tick), _tick(tick), "end")
    for tick in round_ticks(last):
        yield _text(x(tick), bottom + 14, _tick(tick))
    yield _text((left + _WIDTH - _RIGHT) / 2, bottom + 32, "Round")
    yield f'<g transform="rotate(-90)">{_text(-(bottom + 10) / 2, 9, panel.axis)}</g>'
    for series, points in enumerate(panel.series):
        upper = [(x(p.place), y(p.high)) for p in points]
        band = _points(upper + [(x(p.place), y(p.low)) for p in reversed(points)])
        yield f'<polygon points="{band}" fill="{COLOURS[series]}" opacity=".13"/>'
    for series, points in enumerate(panel.series):
        path = _points([(x(p.place), y(p.value)) for p in points])
        yield f'<polyline points="{path}" fill="none" stroke="{COLOURS[series]}" stroke-width="2"/>'
        yield from (_marker(series, x(p.place), y(p.value)) for p in marked(points))
