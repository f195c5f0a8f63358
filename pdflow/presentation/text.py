"""Lists, counts and long names, as a report writes them."""

import re
from collections.abc import Collection, Iterable, Sequence

_MOST_NAMED = 40
_MOST_LETTERS = 34


def listed(words: Iterable[str]) -> str:
    *most, last = words
    return f"{', '.join(most)} and {last}" if most else last


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' if number != 1 else ''}"


def few(names: Collection[str], noun: str, most: int = 4) -> str:
    """The names, or else their number."""
    return listed(names) if len(names) <= most else counted(len(names), noun)


def fitting(names: Sequence[str], most: int, noun: str) -> tuple[list[str], str]:
    """The first so many, and a sentence that names any others."""
    if not (rest := list(names[most:])):
        return list(names), ""
    if more := rest[_MOST_NAMED:]:
        rest[_MOST_NAMED:] = [f"{len(more):,} more"]
    between = "; " if any("," in name for name in names) else ", "
    cut = f" Only {most} of {len(names):,} {noun} are drawn. Left out: {between.join(rest)}."
    return list(names[:most]), cut


def _by_levels(name: str) -> str | None:
    """A contrast or a list of levels, with its longest parts cut at their ends."""
    parts = re.split("(, |: | vs )", name)
    for most in range(_MOST_LETTERS, 3, -1) if parts[1:] else ():
        short = "".join(part if len(part) <= most else f"{part[: most - 1]}…" for part in parts)
        if len(short) <= _MOST_LETTERS:
            return short
    return None


def shortened(names: Sequence[str]) -> list[str]:
    """Shorten long names to the start of each level in them, if that tells them all apart.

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
