"""How each kind of chart looks, as axes and plain marks. `svg` and `figures` draw any of them."""

import math
from collections.abc import Sequence
from decimal import Decimal

import attrs

from pdflow.presentation.parts import OWN, HeatMap, Panel, Point

Places = Sequence[tuple[float, float]]
"""Points as x and y, in the units of the axes."""

# The first six are Okabe and Ito's, which hold without colour vision. Each series has a shape too.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#8e63ce", "#999933", "#e0245e", "#66bb33", "#a6661d", "#d030d0", "#5566ee"),
    *("#ff8c78", "#00a6b0", "#b39ddb"),
)
SHAPES = "os^Dv<>p"
INK, GREY, GRID, STRIPE = "#1c2229", "#888888", "#d9dee4", "#f4f6f8"

_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@attrs.frozen
class Axis:
    label: str
    limits: tuple[float, float]
    """The ends of the axis: left then right, or bottom then top."""
    ticks: dict[float, str]
    named: bool = False
    """Whether the ticks are names, and not numbers."""
    power: int = 0
    """The axis counts in units of ten to this power."""

    def at(self, value: float) -> float:
        return _in_units(value, self.power)


def _in_units(value: float, power: int) -> float:
    # Ten to the power of the smallest payoffs is no float.
    return float(Decimal(value).scaleb(-power))


def nice_ticks(low: float, high: float) -> list[float]:
    """Round numbers from `low` or below to `high` or above, which are of everyday size."""
    if high - low <= 1e-9 * max(abs(low), abs(high)):
        low, high = low - (abs(low) or 1) / 2, high + (abs(high) or 1) / 2
    unit = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(unit * size for size in (1, 2, 5, 10, 20) if (high - low) / (unit * size) <= 5)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [index * step for index in range(first, last + 1)]


def value_axis(label: str, low: float, high: float) -> Axis:
    """Very small or large values are counted in a power of ten, which the label states."""
    size = Decimal(max(abs(low), abs(high))).adjusted()
    power = 0 if -3 < size < 4 else size
    if power:
        label += f" (×10{str(power).translate(_RAISED)})"
    ticks = nice_ticks(_in_units(low, power), _in_units(high, power))
    margin = (ticks[-1] - ticks[0]) / 40
    return Axis(label, (ticks[0] - margin, ticks[-1] + margin), _written(ticks), power=power)


def _counting_axis(label: str, last: float) -> Axis:
    ticks = range(1, math.floor(last) + 1) if last <= 12 else nice_ticks(0, last)
    margin = max(0.3, last / 40)
    inside = [max(1, tick) for tick in ticks if tick <= last]
    return Axis(label, (1 - margin, last + margin), _written(inside))


def name_axis(names: Sequence[str], downwards: bool = True) -> Axis:
    first, last = -0.5, len(names) - 0.5
    return Axis("", (last, first) if downwards else (first, last), dict(enumerate(names)), True)


def _written(ticks: Sequence[float]) -> dict[float, str]:
    decimals = max(len(f"{tick:.12f}".rstrip("0").partition(".")[2]) for tick in ticks)
    texts = {tick: f"{tick:z,.{decimals}f}".replace("-", "−") for tick in ticks}
    crowded = sum(map(len, texts.values())) > 36
    return {tick: texts[tick] for tick in ((ticks[0], ticks[-1]) if crowded else ticks)}


@attrs.frozen
class Line:
    places: Places
    colour: str
    weight: float = 1
    """The thickness, relative to the line of a series."""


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
    """The marks, of which later ones lie on top."""
    height: float
    """The height of the area within the axes, in inches on paper."""


def sign(panel: Panel, series: int) -> tuple[str, str]:
    """A series' colour and shape. Past the last colour it is grey, which names nobody."""
    palette = dict(enumerate(COLOURS)) | {OWN: INK}
    return palette.get(panel.colours[series], GREY), SHAPES[series]


def plot(panel: Panel) -> Plot:
    return _dots(panel) if panel.categories else _lines(panel)


def _box(x: tuple[float, float], y: tuple[float, float], colour: str) -> Band:
    return Band([(x[0], y[0]), (x[1], y[0]), (x[1], y[1]), (x[0], y[1])], colour)


def _markers(points: Sequence[Point], places: Places, colour: str, shape: str) -> list[Mark]:
    """Make the markers of some points. Those that hold fallbacks are hollow."""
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
    last = max((p.place for points in panel.series for p in points), default=1)
    x, y = _counting_axis(panel.along, last), value_axis(panel.axis, *panel.span)
    marks: list[Mark] = [Line([(end, tick) for end in x.limits], GRID, 0.5) for tick in y.ticks]
    for series, points in enumerate(panel.series):
        upper = [(p.place, y.at(p.high)) for p in points]
        lower = [(p.place, y.at(p.low)) for p in reversed(points)]
        marks.append(Band(upper + lower, sign(panel, series)[0], 0.13))
    for index, (name, value) in enumerate(panel.marks.items()):
        marks.append(Line([(end, y.at(value)) for end in x.limits], GREY, 0.4))
        # The names stand side by side, since their lines may lie close.
        across = x.limits[0] + (index + 0.5) / len(panel.marks) * (x.limits[1] - x.limits[0])
        above = y.at(value) + (y.limits[1] - y.limits[0]) / 25
        marks.append(Text((across, above), GREY, name, 0.8))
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
    lines = 1
    for (player, opponent), cell in heat.cells.items():
        x, y = heat.opponents.index(opponent), heat.players.index(player)
        marks.append(_box((x - 0.5, x + 0.5), (y - 0.5, y + 0.5), heat.colour(cell)))
        texts = list(filter(None, [cell.text, cell.second, *cell.fallbacks]))
        for line, text in enumerate(texts):
            place = x, y - 0.5 + (line + 1) / (len(texts) + 1)
            marks.append(Text(place, heat.ink(cell), text, 0.75 if line else 1))
        lines = max(lines, len(texts))
    across, down = name_axis(heat.opponents, downwards=False), name_axis(heat.players)
    return Plot(heat.condition, across, down, marks, max(1.2, 0.16 * lines * len(heat.players)))
