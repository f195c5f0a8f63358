"""What a report is made of. Analyses make these parts, and the renderers draw any of them."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import attrs

from pdflow.presentation.numbers import percent_span
from pdflow.presentation.text import few, shortened

DASH = "-"
MARKS = "fb, opp fb: the share of fallbacks in the player's moves, and in its opponents'."
MAX_SERIES = 8
FEW_GAMES = 5
OWN, OTHER = -1, -2
"""The places in the palette that name nobody: a panel's own figure, and what it is held against."""

HEAT = (244, 248, 252), (8, 64, 129)
"""One hue, from the fewest points to the most."""
_MOST_HEADLINES, _MOST_ALIKE = 3, 8


@attrs.frozen
class Cell:
    text: str
    interval: str = ""
    trace: tuple[str, ...] = ()
    """The decisions behind it: condition, player, the measure's link, and for a change its
    baseline."""
    strong: bool = False
    fallbacks: tuple[str, ...] = ()
    """The marks that say how many of the moves behind the figure were fallbacks."""

    @property
    def inline(self) -> str:
        """The figure and its interval, for a sentence."""
        return f"{self.text} {self.interval}".strip()


@attrs.frozen
class Table:
    name: str
    """The name that tables of one kind share."""
    title: str
    note: str
    labels: int
    """How many of the first columns name the row."""
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]


def marked(table: Table) -> Table:
    """Add a note on a table's marks. One that holds for a whole row stands once, under its name."""

    def once(row: Sequence[Cell]) -> Sequence[Cell]:
        marks = {cell.fallbacks for cell in row[table.labels :] if cell.text != DASH}
        if len(marks) != 1:
            return row
        bare = [attrs.evolve(cell, fallbacks=()) for cell in row[1:]]
        return [attrs.evolve(row[0], fallbacks=marks.pop()), *bare]

    if not any(cell.fallbacks for row in table.rows for cell in row):
        return table
    note = f"{table.note} {MARKS}".strip()
    return attrs.evolve(table, note=note, rows=list(map(once, table.rows)))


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
    """The share of fallbacks in the player's moves behind it, or else in its opponents'."""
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
    """Each series' place in the palette."""
    marks: Mapping[str, float] = attrs.Factory(dict)
    """Values to rule across the lines, by name."""

    @property
    def span(self) -> tuple[float, float]:
        """The values that the axis must hold."""
        ends = [end for points in self.series for p in points for end in (p.low, p.high)]
        ends += self.marks.values()
        ends += [0] if self.zero or not ends else []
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
    series: Literal["conditions", "players", "figures"] = "conditions"
    """What the legend names. Of figures, the first is the panel's own."""
    estimate: str = ""
    """A sentence on whether these are expected values. Effects leave that to the report's scope."""

    @property
    def caption(self) -> str:
        """What is drawn, what is left out, and which series hold how many fallbacks."""
        sentences = [self.description, self.estimate]
        points = [p for panel in self.panels for points in panel.series for p in points]
        if any(p.low < p.high for p in points):
            sentences.append("Bars and bands are 95% intervals, where one is possible.")
        sentences.append(self.omitted.strip())
        if any(p.thin for p in points):
            sentences.append(f"A hairline rests on fewer than {FEW_GAMES} games.")
        shares: dict[str, list[float]] = {}
        for panel in self.panels:
            for name, its in zip(self.legend, panel.series, strict=True):
                whose = f"{panel.title}, {name}" if panel.title else name
                shares.setdefault(whose, []).extend(p.fallbacks for p in its if p.fallbacks)
        if held := "; ".join(f"{name} {percent_span(its)}" for name, its in shares.items() if its):
            sentences.append(f"Hollow marks hold fallbacks, in these shares of moves: {held}.")
        return " ".join(filter(None, sentences))


def coloured(charts: Sequence[Chart]) -> list[Chart]:
    """Give each condition and each player one colour in all the charts, which nothing else has."""
    places: dict[tuple[str, str], int] = {}

    def painted(chart: Chart) -> Chart:
        if chart.series == "figures":
            colours = [OWN] + [OTHER] * len(chart.legend[1:])
        else:
            colours = [places.setdefault((chart.series, n), len(places)) for n in chart.legend]
        return attrs.evolve(chart, panels=[attrs.evolve(p, colours=colours) for p in chart.panels])

    return list(map(painted, charts))


@attrs.frozen
class HeatCell:
    """One player's figure against one opponent."""

    value: float
    text: str
    second: str = ""
    """A second figure, which the page writes below the first."""
    details: str = ""
    """Both figures in words, with the intervals that the cell has no room for."""
    fallbacks: tuple[str, ...] = ()


@attrs.frozen
class HeatMap:
    """Players against opponents under one condition. A pair that never met has no cell."""

    condition: str
    players: Sequence[str]
    cells: Mapping[tuple[str, str], HeatCell]
    limits: tuple[float, float]
    """The least and the most of the scale, which all conditions share."""
    note: str = ""
    """The sentences that say how to read it."""
    opponents: Sequence[str] = attrs.Factory(lambda self: self.players, takes_self=True)
    omitted: str = ""
    """A sentence that names the players for whom there was no room."""
    conditions: Sequence[str] = ()
    """Every condition that has such figures, whether or not it is drawn."""

    @cached_property
    def short(self) -> dict[str, str]:
        names = list(dict.fromkeys([*self.players, *self.opponents]))
        return dict(zip(names, shortened(names), strict=True))

    @property
    def has_fallbacks(self) -> bool:
        return any(cell.fallbacks for cell in self.cells.values())

    def shade(self, cell: HeatCell) -> float:
        low, high = self.limits
        return (cell.value - low) / (high - low) if high > low else 0.5

    def colour(self, cell: HeatCell) -> str:
        return blend(*HEAT, self.shade(cell))

    def ink(self, cell: HeatCell) -> str:
        """Return white or black, whichever reads better on the cell."""
        return "#fff" if self.shade(cell) > 0.67 else "#000"


@attrs.frozen
class Finding:
    """A result in a sentence. It claims no more than the intervals and tests support."""

    text: str
    kind: str
    """The name of its section."""
    stated: bool = True
    """False if the sentence says only that the run cannot tell."""
    caveats: Mapping[str, str] = attrs.Factory(dict)
    """Each caveat as a clause, with the few words that recall it."""
    leads: bool = True
    """False if it is a detail, which opens a report only for want of any other finding."""
    player: str = ""
    gist: Hashable = None
    """A value that it shares with the findings that say the same of other players, or None."""

    def sentence(self, known: Collection[str] = ()) -> str:
        """Return the text with its caveats. The `known` ones are only recalled."""
        new = ", and ".join(clause for clause in self.caveats if clause not in known)
        old = " and ".join(name for clause, name in self.caveats.items() if clause in known)
        text = f"{self.text.removesuffix('.')} [{old}, as above]." if old else self.text
        return f"{text} Note that {new}." if new else text


def _likewise(first: Finding, others: Sequence[Finding]) -> str:
    """Name the other players for whom a finding holds, with any caveats of their own."""
    names = []
    for each in others:
        own = " and ".join(name for text, name in each.caveats.items() if text not in first.caveats)
        names.append(f"{each.player} [{own}]" if own else each.player)
    whom = few(names, "other player", _MOST_ALIKE) if names else ""
    return whom and f" The same goes for {whom}, with other figures."


@attrs.frozen
class Notice:
    """A warning that changes how the figures should be read."""

    kind: str
    message: str
    condition: str | None = None
    player: str | None = None
    voids: bool = False
    """Whether it voids a result, and so must be read before the findings."""


@attrs.frozen(kw_only=True)
class Section:
    """The answer to one question. Its parts are made only when a renderer calls for them."""

    name: str
    """The anchor in the page."""
    question: str
    tables: Callable[[], Sequence[Table]] = tuple
    charts: Callable[[], Sequence[Chart]] = tuple
    heat_maps: Callable[[], Sequence[HeatMap]] = tuple
    folded: bool = False
    """Whether the page folds it under its question, and the terminal keeps it for `--all`."""


@attrs.frozen(kw_only=True)
class Report:
    """All that the renderers show of a run, an imported log or a probe."""

    json: Mapping[str, Any]
    """The object that `report --json` prints. No other renderer reads it."""
    title: str
    game: str = ""
    facts: Sequence[str] = ()
    """What was run, in a few words each: every model, the game, and the size of the run."""
    digest: str
    sections: Sequence[Section]
    findings: Sequence[Finding] = ()
    """The findings, the most important first."""
    scope: str = ""
    """The sentences that follow the findings: which estimates they give, and where they hold."""
    warnings: Sequence[Notice]
    methods: str
    legend: str
    """The sentences that say how to read every table."""
    players: Sequence[str] = ()
    """The players that pictures have room for."""
    stored_names: Mapping[str, str] = attrs.Factory(dict)
    """Each condition's name in ids, by the name that is shown."""

    @property
    def unfinished(self) -> str:
        """The warning that the run is unfinished, or an empty text."""
        return "".join(each.message for each in self.warnings if each.kind == "unfinished")

    @property
    def unfolded(self) -> list[Section]:
        return [section for section in self.sections if not section.folded]

    def headlines(self) -> tuple[list[str], list[str]]:
        """Split the findings into the three or fewer that open the report, and the others.

        Of those that say the same of several players, the first speaks for all. A caveat is
        spelled out where it first applies, so the sentences must be shown in order.
        """
        alike: dict[Hashable, list[Finding]] = {}
        for number, each in enumerate([f for f in self.findings if f.leads] or self.findings):
            alike.setdefault(each.gist or number, []).append(each)
        lead = list(alike.values())[:_MOST_HEADLINES]
        later = [[each] for each in self.findings if all(each is not its[0] for its in lead)]
        sentences, known = [], set[str]()
        for first, *others in lead + later:
            sentences.append(first.sentence(known) + _likewise(first, others))
            known.update(first.caveats)
        return sentences[: len(lead)], sentences[len(lead) :]

    def first_warnings(self) -> tuple[list[Notice], list[Notice]]:
        """Split the warnings into those that void a result, and the others."""
        return (
            [each for each in self.warnings if each.voids],
            [each for each in self.warnings if not each.voids],
        )
