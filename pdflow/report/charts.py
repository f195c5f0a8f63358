"""What a chart is made of, and what the sections' charts have in common."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import product
from typing import Literal

import attrs

from pdflow.analyses.group import Row
from pdflow.analyses.measures import P_COOPERATE, POINTS_PER_ROUND, Measure
from pdflow.analyses.results import Results
from pdflow.report.axes import shortened
from pdflow.report.cells import featured, grouped, model_names, ranked_by, with_penalties
from pdflow.report.choice import by_importance, fitting, fitting_rows, ranked_players
from pdflow.report.numbers import FORMATS, percent_span
from pdflow.report.scope import is_crowded
from pdflow.report.words import words

MAX_PLAYERS = 24
MAX_PANELS = 12
MAX_SERIES = 8
FEW_GAMES = 5
OWN, OTHER = -1, -2
"""The places in the palette that name nobody: a panel's own figure, and what it is held against."""

HEAT = (244, 248, 252), (8, 64, 129)
"""One hue, from the fewest points to the most."""


def blend(start: Sequence[int], end: Sequence[int], share: float) -> str:
    mixed = (round(a + (b - a) * share) for a, b in zip(start, end, strict=True))
    return f"#{bytes(mixed).hex()}"


@attrs.frozen
class Point:
    place: float
    """A round, or the index of a category."""
    value: float
    low: float
    high: float
    fallbacks: float = 0
    """Their share of the player's moves behind it, or else of its opponents'."""
    thin: bool = False
    """Whether it rests on a few games that outlasted the others."""


@attrs.frozen
class Panel:
    title: str
    axis: str
    series: Sequence[Sequence[Point]]
    categories: Sequence[str] = ()
    """The rows of a dot plot. Without them, the series are lines over rounds."""
    limits: tuple[float, float] | None = None
    zero: bool = False
    """Whether to mark where there is no change."""
    along: str = "Round"
    """What the places of a line count."""
    colours: Sequence[int] = range(MAX_SERIES)
    """For each series, its place in the palette."""

    @property
    def span(self) -> tuple[float, float]:
        """The values that the axis must hold."""
        ends = [end for points in self.series for p in points for end in (p.low, p.high)]
        ends += [0] * (self.zero or not ends)
        return self.limits or (min(ends), max(ends))


@attrs.frozen
class Chart:
    name: str
    description: str
    legend: Sequence[str]
    """One name for each series."""
    panels: Sequence[Panel]
    omitted: str
    """What there was no room for, if anything."""
    in_terminal: bool = False
    """Whether the terminal draws its first panel, in letters."""
    series: Literal["conditions", "players", "figures"] = "conditions"
    """What the legend names. Of figures, the first is the panel's own."""

    @property
    def caveats(self) -> str:
        """For its caption: what it leaves out, and which series hold how many fallbacks."""
        parts = []
        titles = dict.fromkeys(panel.title for panel in self.panels)
        for title, (index, name) in product(titles, enumerate(self.legend)):
            its = (panel.series[index] for panel in self.panels if panel.title == title)
            if shares := [p.fallbacks for points in its for p in points if p.fallbacks]:
                parts.append(f"{title}{', ' * bool(title)}{name} {percent_span(shares)}")
        marks = f" Hollow marks hold fallbacks, in these shares of moves: {'; '.join(parts)}."
        thin = any(p.thin for panel in self.panels for points in panel.series for p in points)
        hairline = f" A hairline rests on fewer than {FEW_GAMES} games."
        return self.omitted + hairline * thin + marks * bool(parts)


def coloured(charts: Sequence[Chart]) -> list[Chart]:
    """Each condition and each player has one colour in all of them, and nothing else has it."""
    places: dict[tuple[str, str], int] = {}

    def painted(chart: Chart) -> Chart:
        if chart.series == "figures":
            colours = [OWN] + [OTHER] * len(chart.legend[1:])
        else:
            colours = [places.setdefault((chart.series, n), len(places)) for n in chart.legend]
        return attrs.evolve(chart, panels=[attrs.evolve(p, colours=colours) for p in chart.panels])

    return list(map(painted, charts))


def fitting_players(results: Results) -> tuple[list[str], str]:
    shown, cut = fitting(by_importance(results), MAX_PLAYERS, "players")
    models = model_names(results)
    ranked = (name for name in ranked_players(results) if name in shown)
    return sorted(ranked, key=lambda name: name not in models), cut


def shown_players(results: Results) -> list[str]:
    """Those that a picture has room for: models, then strategies, each as they are ranked."""
    return fitting_players(results)[0]


def fallbacks_of(row: Row) -> float:
    share: float = row.get("fallback_share") or row.get("opponent_fallback_share", 0)
    return share


def point(place: float, row: Row, measure: Measure, key: str = "") -> list[Point]:
    """`key` is where the row holds the figure, if not under the measure's own."""
    key, scale = key or measure.key, 100 if measure.format == "percent" else 1
    if row.get(key) is None:
        return []
    low, high = row[f"{key}_ci"] or (row[key], row[key])
    ends = scale * low, scale * high
    return [Point(place, scale * row[key], *ends, fallbacks_of(row), row.get("thin", False))]


def change_panel(
    measure: Measure, series: Sequence[Sequence[Point]], categories: Sequence[str]
) -> Panel:
    """A dot plot of changes. Those too small for a table to show are not magnified."""
    title = measure.title if measure.title.startswith("P(") else measure.title.lower()
    if measure.format != "percent":
        return Panel("", f"Change in {title}", series, categories, zero=True)
    drawn = Panel("", f"Change in {title}, percentage points", series, categories, zero=True)
    return attrs.evolve(drawn, limits=(-1, 1)) if max(map(abs, drawn.span)) < 0.1 else drawn


def panel(
    title: str, measure: Measure, series: Sequence[Sequence[Point]], categories: Sequence[str]
) -> Panel:
    if measure.format == "percent":
        return Panel(title, f"{measure.title}, %", series, categories, (0, 100))
    return Panel(title, measure.title, series, categories)


def panelled(results: Results, rows: Iterable[Row]) -> tuple[list[list[Row]], str]:
    """The rows of each player that gets a panel, and a sentence if some do not."""
    return fitting_rows(results, rows, MAX_PANELS)


def charted_conditions(results: Results) -> tuple[list[str], str]:
    """Those that can be series of one chart, and a sentence if there are more."""
    every = [rows[0]["condition"] for rows in grouped(results["summary"], "condition")]
    return fitting(every, MAX_SERIES, "conditions")


def per_player(
    results: Results,
    part: str,
    description: str,
    place: Callable[[Row], float],
    categories: Sequence[str] = (),
) -> Chart:
    """P(C) in a part's rows, with a panel for each player and a series for each condition."""
    conditions, cut = charted_conditions(results)
    (players, left_out), panels = panelled(results, featured(results, part)), []
    # A few series of many would say little.
    for rows in () if is_crowded(results) else players:
        series = [
            [p for r in rows if r["condition"] == each for p in point(place(r), r, P_COOPERATE)]
            for each in conditions
        ]
        panels.append(
            panel(rows[0]["player"], words(results).measure(P_COOPERATE), series, categories)
        )
    return Chart(part.replace("_", "-"), description, conditions, panels, left_out + cut)


@attrs.frozen
class HeatMap:
    """Head to head under one condition. A pair that never met has no cell."""

    condition: str
    players: Sequence[str]
    cells: dict[tuple[str, str], Row]
    limits: tuple[float, float]
    """The same for every condition."""
    measure: Measure = POINTS_PER_ROUND
    penalties: bool = False
    opponents: Sequence[str] = attrs.Factory(lambda self: self.players, takes_self=True)
    """Its columns."""
    omitted: str = ""
    """Whom there was no room for."""

    @cached_property
    def short(self) -> dict[str, str]:
        names = list(dict.fromkeys([*self.players, *self.opponents]))
        return dict(zip(names, shortened(names), strict=True))

    def shade(self, row: Row) -> float:
        low, high = self.limits
        return float(row[self.measure.key] - low) / (high - low) if high > low else 0.5

    def is_dark(self, row: Row) -> bool:
        """Whether white text reads better on the cell than black."""
        return self.shade(row) > 0.67

    def colour(self, row: Row) -> str:
        return blend(*HEAT, self.shade(row))

    def ink(self, row: Row) -> str:
        return "#fff" if self.is_dark(row) else "#000"

    def text(self, row: Row) -> str:
        return FORMATS[self.measure.format](row[self.measure.key])


def _opponents(results: Results, players: Sequence[str]) -> tuple[list[str], str]:
    """The shown players, unless a log names opponents that have no rows of their own."""
    met = {row["opponent"] for row in results["head_to_head"]}
    others = sorted(met - {row["player"] for row in results["summary"]})
    shown, cut = fitting(others, MAX_PLAYERS, "other opponents")
    return [*(name for name in players if name in met or not others), *shown], cut


def heat_maps(results: Results) -> list[HeatMap]:
    players, rows_cut = fitting_players(results)
    opponents, columns_cut = _opponents(results, players)
    down, across = set(players), set(opponents)
    rows = [r for r in results["head_to_head"] if r["player"] in down and r["opponent"] in across]
    measure, penalties = words(results).measure(ranked_by(rows)), with_penalties(results)
    points = [row[measure.key] for row in rows]
    return [
        HeatMap(
            group[0]["condition"],
            players,
            {(row["player"], row["opponent"]): row for row in group},
            (min(points), max(points)),
            measure,
            group[0]["condition"] in penalties,
            opponents,
            rows_cut + columns_cut,
        )
        for group in grouped(rows, "condition")
    ]
