"""What each chart shows, taken from the results. `marks` says how it looks."""

from collections.abc import Iterator, Sequence

import attrs

from pdflow.analysis.group import Row
from pdflow.analysis.measures import ACCURACY, EFFECTS, P_COOPERATE, POINTS_PER_ROUND, Measure
from pdflow.analysis.results import Results
from pdflow.game.matrix import OUTCOMES
from pdflow.report.axes import nice_ticks as nice_ticks
from pdflow.report.axes import shortened as shortened
from pdflow.report.cells import featured, grouped, model_names, rankings
from pdflow.report.numbers import FORMATS

MAX_PLAYERS = 24
MAX_PANELS = 12
MAX_SERIES = 8

HEAT = (244, 248, 252), (8, 64, 129)
"""One hue, from the fewest points to the most."""


@attrs.frozen
class Point:
    place: float
    """A round, or the index of a category."""
    value: float
    low: float
    high: float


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


def _ranked_players(results: Results) -> list[str]:
    """As the first condition ranks them."""
    return list(dict.fromkeys(row["player"] for _, rows in rankings(results) for row in rows))


def shown_players(results: Results) -> list[str]:
    """Those that a picture has room for: models, then strategies."""
    models = model_names(results)
    return sorted(_ranked_players(results), key=lambda name: name not in models)[:MAX_PLAYERS]


def _point(place: float, row: Row, measure: Measure, key: str = "") -> list[Point]:
    """`key` is where the row holds the figure, if not under the measure's own."""
    key, scale = key or measure.key, 100 if measure.format == "percent" else 1
    if row.get(key) is None:
        return []
    low, high = row[f"{key}_ci"] or (row[key], row[key])
    return [Point(place, scale * row[key], scale * low, scale * high)]


def _panel(
    title: str, measure: Measure, series: Sequence[Sequence[Point]], categories: Sequence[str]
) -> Panel:
    if measure.format == "percent":
        return Panel(title, f"{measure.title}, %", series, categories, (0, 100))
    return Panel(title, measure.title, series, categories)


def _part(shown: int, whole: int, noun: str) -> str:
    return f" Only {shown} of {whole} {noun} are drawn." if shown < whole else ""


def charts(results: Results) -> Iterator[Chart]:
    every = [rows[0]["condition"] for rows in grouped(results["summary"], "condition")]
    conditions, cut = every[:MAX_SERIES], _part(MAX_SERIES, len(every), "conditions")
    yield _ranking(results, conditions, cut)
    yield from _per_player(results, conditions, cut)
    if results["effects"]:
        yield _effects(results)
    if any(row["n"] for row in results["predictions"]):
        yield _predictions(results)


def _ranking(results: Results, conditions: list[str], cut: str) -> Chart:
    shown, every = shown_players(results), _ranked_players(results)
    names = [name for name in every if name in shown]
    rows = {(row["condition"], row["player"]): row for row in results["summary"]}

    def panel(measure: Measure) -> Panel:
        series = [
            [p for i, n in enumerate(names) for p in _point(i, rows.get((each, n), {}), measure)]
            for each in conditions
        ]
        return _panel("", measure, series, names)

    return Chart(
        "ranking",
        "Points and cooperation of each player.",
        conditions,
        [panel(POINTS_PER_ROUND), panel(P_COOPERATE)],
        _part(len(names), len(every), "players") + cut,
    )


def _per_player(results: Results, conditions: list[str], cut: str) -> Iterator[Chart]:
    for name, part, description in (
        ("by-round", "by_round", "Cooperation in each round."),
        ("conditional", "conditional", "Cooperation after each outcome."),
    ):
        players, panels = grouped(featured(results, part), "player"), []
        for rows in players[:MAX_PANELS]:
            series = [
                [
                    point
                    for row in rows
                    if row["condition"] == each
                    for point in _point(_place(row), row, P_COOPERATE)
                ]
                for each in conditions
            ]
            categories = [f"after {outcome}" for outcome in OUTCOMES if part == "conditional"]
            panels.append(_panel(rows[0]["player"], P_COOPERATE, series, categories))
        yield Chart(
            name, description, conditions, panels, _part(MAX_PANELS, len(players), "players") + cut
        )


def _place(row: Row) -> float:
    return (
        OUTCOMES.index(row["after"]) if "after" in row else (row["round"] + row["last_round"]) / 2
    )


def _effects(results: Results) -> Chart:
    every = grouped(results["effects"], "baseline", "condition")
    names = [rows[0]["player"] for rows in grouped(results["effects"], "player")]
    contrasts = [f"{rows[0]['condition']} vs {rows[0]['baseline']}" for rows in every[:MAX_PLAYERS]]
    panels = []
    for measure in EFFECTS:
        words = measure.title.lower() if measure.title[1:].islower() else measure.title
        axis = f"Change in {words}"
        axis += ", percentage points" * (measure.format == "percent")
        series = [
            [
                point
                for index, rows in enumerate(every[:MAX_PLAYERS])
                for row in rows
                if (row["player"], row["measure"]) == (name, measure.key)
                for point in _point(index, row, measure, "change")
            ]
            for name in names[:MAX_SERIES]
        ]
        panels.append(Panel("", axis, series, contrasts, zero=True))
    return Chart(
        "effects",
        "What each prompt changed, paired by game.",
        names[:MAX_SERIES],
        panels,
        _part(MAX_SERIES, len(names), "models") + _part(MAX_PLAYERS, len(every), "comparisons"),
    )


def _predictions(results: Results) -> Chart:
    players = grouped(results["predictions"], "player")
    panels = [
        Panel(
            rows[0]["player"],
            "Predictions right, %",
            [[p for i, row in enumerate(rows) for p in _point(i, row, m)] for m in ACCURACY],
            [row["condition"] for row in rows],
            (0, 100),
        )
        for rows in players[:MAX_PANELS]
    ]
    return Chart(
        "predictions",
        "Prediction accuracy beside two baselines.",
        [measure.title for measure in ACCURACY],
        panels,
        _part(MAX_PANELS, len(players), "models"),
    )


@attrs.frozen
class HeatMap:
    """Head to head under one condition. A pair that never met has no cell."""

    condition: str
    players: Sequence[str]
    cells: dict[tuple[str, str], Row]
    limits: tuple[float, float]
    """Of points per round, the same for every condition."""

    def shade(self, row: Row) -> float:
        low, high = self.limits
        return float(row[POINTS_PER_ROUND.key] - low) / (high - low) if high > low else 0.5

    def is_dark(self, row: Row) -> bool:
        """Whether white text reads better on the cell than black."""
        return self.shade(row) > 0.67

    def colour(self, row: Row) -> str:
        mixed = (round(a + (b - a) * self.shade(row)) for a, b in zip(*HEAT, strict=True))
        return f"#{bytes(mixed).hex()}"

    def ink(self, row: Row) -> str:
        return "#fff" if self.is_dark(row) else "#000"

    def text(self, row: Row) -> str:
        return FORMATS[POINTS_PER_ROUND.format](row[POINTS_PER_ROUND.key])


def heat_maps(results: Results) -> list[HeatMap]:
    players = shown_players(results)
    shown = set(players)
    rows = [row for row in results["head_to_head"] if {row["player"], row["opponent"]} <= shown]
    points = [row[POINTS_PER_ROUND.key] for row in rows]
    return [
        HeatMap(
            group[0]["condition"],
            players,
            {(row["player"], row["opponent"]): row for row in group},
            (min(points), max(points)),
        )
        for group in grouped(rows, "condition")
    ]
