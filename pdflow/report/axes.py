"""A chart's axes: where they end, and what is written along them."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal

import attrs

_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_MOST_LETTERS = 34


@attrs.frozen
class Axis:
    label: str
    limits: tuple[float, float]
    """Left then right, or bottom then top."""
    ticks: dict[float, str]
    named: bool = False
    """Whether the ticks are names, which a back end shortens to fit."""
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


def round_axis(last: float) -> Axis:
    ticks = range(1, math.floor(last) + 1) if last <= 12 else nice_ticks(0, last)
    margin = max(0.3, last / 40)
    inside = [max(1, tick) for tick in ticks if tick <= last]
    return Axis("Round", (1 - margin, last + margin), _written(inside))


def name_axis(names: Sequence[str], downwards: bool = True) -> Axis:
    first, last = -0.5, len(names) - 0.5
    return Axis("", (last, first) if downwards else (first, last), dict(enumerate(names)), True)


def _written(ticks: Sequence[float]) -> dict[float, str]:
    decimals = max(len(f"{tick:.12f}".rstrip("0").partition(".")[2]) for tick in ticks)
    texts = {tick: f"{tick:z,.{decimals}f}".replace("-", "−") for tick in ticks}
    crowded = sum(map(len, texts.values())) > 36
    return {tick: texts[tick] for tick in ((ticks[0], ticks[-1]) if crowded else ticks)}


def _by_levels(name: str) -> str | None:
    """A contrast or a list of levels, with its longest parts cut at their ends."""
    parts = re.split("(, |: | vs )", name)
    for most in range(_MOST_LETTERS, 3, -1) if parts[1:] else ():
        short = "".join(part if len(part) <= most else f"{part[: most - 1]}…" for part in parts)
        if len(short) <= _MOST_LETTERS:
            return short
    return None


def shortened(names: Sequence[str]) -> list[str]:
    """A long name keeps the start of each level in it, if that tells all the names apart.

    Or else it keeps its ends, or the part that tells it from another with the same ends.
    """
    levels = list(filter(None, (n if len(n) <= _MOST_LETTERS else _by_levels(n) for n in names)))
    if len(levels) == len(names) and len(set(levels)) == len(set(names)):
        return levels
    cut = {n: n if len(n) <= _MOST_LETTERS else f"{n[:16]}…{n[-17:]}" for n in names}

    def short(name: str) -> str:
        twins = [other for other in names if other != name and cut[other] == cut[name]]
        if not twins:
            return cut[name]
        start = max(n for n in range(len(name) + 1) for twin in twins if twin[:n] == name[:n]) - 8
        return f"{name[:8]}…{name[start : start + 24]}…"

    return [short(name) for name in names]
