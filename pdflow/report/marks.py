"""How each kind of chart looks, as plain marks. `svg` and `figures` draw any list of them."""

import math
from collections.abc import Sequence

import attrs

from pdflow.report.axes import Axis, name_axis, round_axis, value_axis
from pdflow.report.cells import fallback_marks
from pdflow.report.charts import OWN, HeatMap, Panel, Point

Places = Sequence[tuple[float, float]]
"""Each as x and y, in the units of the axes."""

# The first six are Okabe and Ito's, which hold without colour vision. Each series has a shape too.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#8e63ce", "#999933", "#e0245e", "#66bb33", "#a6661d", "#d030d0", "#5566ee"),
    *("#ff8c78", "#00a6b0", "#b39ddb"),
)
SHAPES = "os^Dv<>p"
INK, GREY, GRID, STRIPE = "#1c2229", "#888888", "#d9dee4", "#f4f6f8"


@attrs.frozen
class Line:
    places: Places
    colour: str
    weight: float = 1
    """Beside the line of a series."""


@attrs.frozen
class Band:
    """A filled outline."""

    places: Places
    colour: str
    opacity: float = 1


@attrs.frozen
class Markers:
    places: Places
    colour: str
    shape: str
    hollow: bool = False


@attrs.frozen
class Text:
    place: tuple[float, float]
    colour: str
    text: str
    size: float = 1


Mark = Line | Band | Markers | Text


@attrs.frozen
class Plot:
    title: str
    x: Axis
    y: Axis
    marks: Sequence[Mark]
    """Later ones lie on top."""
    height: float
    """Of the area within the axes, in inches on paper."""


def sign(panel: Panel, series: int) -> tuple[str, str]:
    """A series' colour and shape. Past the last colour it is grey, which names nobody."""
    palette = dict(enumerate(COLOURS)) | {OWN: INK}
    return palette.get(panel.colours[series], GREY), SHAPES[series]


def plot(panel: Panel) -> Plot:
    return _dots(panel) if panel.categories else _lines(panel)


def _box(x: tuple[float, float], y: tuple[float, float], colour: str) -> Band:
    return Band([(x[0], y[0]), (x[1], y[0]), (x[1], y[1]), (x[0], y[1])], colour)


def _markers(points: Sequence[Point], places: Places, colour: str, shape: str) -> list[Mark]:
    """Those that hold fallbacks are hollow."""
    kinds: dict[bool, list[tuple[float, float]]] = {}
    for each, place in zip(points, places, strict=True):
        kinds.setdefault(bool(each.fallbacks), []).append(place)
    return [Markers(its, colour, shape, hollow) for hollow, its in kinds.items()]


def _dots(panel: Panel) -> Plot:
    x, y = value_axis(panel.axis, *panel.span), name_axis(panel.categories)
    rows, count = len(panel.categories), len(panel.series)
    marks: list[Mark] = [_box(x.limits, (i - 0.5, i + 0.5), STRIPE) for i in range(0, rows, 2)]
    marks += [Line([(tick, end) for end in y.limits], GRID, 0.5) for tick in x.ticks]
    if panel.zero:
        marks.append(Line([(0, end) for end in y.limits], INK, 0.5))
    for series, points in enumerate(panel.series):
        (colour, shape), shift = sign(panel, series), (series - (count - 1) / 2) / (count + 1)
        marks += [
            Line([(x.at(end), p.place + shift) for end in (p.low, p.high)], colour) for p in points
        ]
        dots = [(x.at(p.value), p.place + shift) for p in points]
        marks += _markers(points, dots, colour, shape)
    return Plot(panel.title, x, y, marks, rows * max(0.2, 0.075 * (count + 1)))


def _lines(panel: Panel) -> Plot:
    x = round_axis(max((p.place for points in panel.series for p in points), default=1))
    x, y = attrs.evolve(x, label=panel.along), value_axis(panel.axis, *panel.span)
    marks: list[Mark] = [Line([(end, tick) for end in x.limits], GRID, 0.5) for tick in y.ticks]
    for series, points in enumerate(panel.series):
        upper = [(p.place, y.at(p.high)) for p in points]
        lower = [(p.place, y.at(p.low)) for p in reversed(points)]
        marks.append(Band(upper + lower, sign(panel, series)[0], 0.13))
    for series, points in enumerate(panel.series):
        path = [(p.place, y.at(p.value)) for p in points]
        firm = sum(not p.thin for p in points)  # games only get fewer
        few = slice(None, firm, math.ceil(firm / 20) or 1)  # more would run together
        colour, shape = sign(panel, series)
        if path[firm:]:
            marks.append(Line(path[max(firm - 1, 0) :], colour, 0.25))
        marks += [Line(path[:firm], colour), *_markers(points[few], path[few], colour, shape)]
    return Plot(panel.title, x, y, marks, 1.7)


def heat_plot(heat: HeatMap) -> Plot:
    marks: list[Mark] = []
    for (player, opponent), row in heat.cells.items():
        x, y = heat.opponents.index(opponent), heat.players.index(player)
        marks.append(_box((x - 0.5, x + 0.5), (y - 0.5, y + 0.5), heat.colour(row)))
        shares = fallback_marks(row)
        marks.append(Text((x, y - 0.12 * len(shares)), heat.ink(row), heat.text(row)))
        for line, share in enumerate(shares, 1):
            marks.append(Text((x, y + 0.24 * line - 0.1 * len(shares)), heat.ink(row), share, 0.7))
    across, down = name_axis(heat.opponents, downwards=False), name_axis(heat.players)
    cell = 0.5 if any(map(fallback_marks, heat.cells.values())) else 0.28
    return Plot(heat.condition, across, down, marks, max(1.2, cell * len(heat.players)))


def heat_scale(heat: HeatMap) -> Axis:
    """From the palest colour to the darkest."""
    what = "penalty per round" if heat.penalties else "points per round"
    axis = value_axis(f"The row's {heat.measure.title if heat.measure.hit else what}", *heat.limits)
    low, high = map(axis.at, heat.limits)
    # Points that are all alike take the middle colour.
    low, high = (low, high) if low < high else (low - 0.5, high + 0.5)
    inside = {tick: text for tick, text in axis.ticks.items() if low <= tick <= high}
    ends = {end: f"{end:z.10g}" for end in (low, high)}
    return attrs.evolve(axis, limits=(low, high), ticks=inside if len(inside) > 1 else ends)
