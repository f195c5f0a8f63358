"""How figures are written, wherever they appear. Rounding never turns "some" into "none"."""

from collections.abc import Callable, Iterable

Format = Callable[[float], str]

EXACT = "exact"


def percent(rate: float) -> str:
    text = f"{100 * rate:.1f}"
    if text == "0.0" and rate > 1e-12:
        return "<0.1%"
    return ">99.9%" if text == "100.0" and rate < 1 - 1e-12 else f"{text}%"


def percent_span(rates: Iterable[float]) -> str:
    ordered = sorted(rates)
    return " to ".join(dict.fromkeys(map(percent, (ordered[0], ordered[-1]))))


def _is_tiny(number: float) -> bool:
    return 1e-12 < abs(number) < 0.01


def decimal(number: float) -> str:
    """Two decimals, or two digits where payoffs are so small that those would show nothing."""
    return f"{number:.2g}" if _is_tiny(number) else f"{number:z,.2f}"


def fine(number: float) -> str:
    return f"{number:z.3f}"


def fine_points(number: float) -> str:
    """Write points with three decimals, unless they are so tiny that those would show nothing."""
    return decimal(number) if _is_tiny(number) else fine(number)


def total(number: float) -> str:
    return f"{number:z,.0f}" if number == round(number) else decimal(number)


def change(number: float) -> str:
    return ("+" if number > 1e-12 else "") + decimal(number)


def percentage_points(difference: float) -> str:
    return f"{100 * difference:+.1f}" if abs(difference) > 1e-12 else "0.0"


FORMATS: dict[str, Format] = {
    format.__name__: format for format in (percent, percentage_points, decimal, fine, total)
}
"""The formats, by the name that a measure gives."""


def of_change(format: str) -> Format:
    return percentage_points if format == "percent" else change


def p_value(p: float) -> str:
    text = f"{p:.3f}"
    if text == "0.050" and p != 0.05:
        return "<0.050" if p < 0.05 else ">0.050"
    return "<0.001" if p < 0.001 else text


def interval(bounds: list[float], format: Format) -> str:
    if bounds[0] == bounds[1]:
        return EXACT
    if format is decimal and 0 < bounds[0] < 0.005 and bounds[1] >= 0.1:
        bounds = [0, bounds[1]]  # outwards, and not to 3.8e-10
    low, high = (f"{100 * x:.1f}" if format is percent else format(x) for x in bounds)
    return f"[{low}, {high}]"
