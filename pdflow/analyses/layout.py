"""Rows of results as the cells of tables and the points of charts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain

import attrs

from pdflow.analyses.measures import Measure, among_keys
from pdflow.analyses.result import Row, suffixed
from pdflow.analyses.results import (
    Results,
    by_importance,
    by_player,
    grouped,
    is_crowded,
    lead_effects,
    model_names,
    ranked_players,
    words,
)
from pdflow.presentation import numbers
from pdflow.presentation.numbers import Format
from pdflow.presentation.parts import DASH, MAX_SERIES, Cell, Chart, Panel, Point, Table
from pdflow.presentation.text import few, fitting, listed

MAX_PLAYERS = 24
MAX_PANELS = 12


def figure(row: Row, key: str, format: Format, *link: str) -> Cell:
    if row.get(key) is None:
        return Cell(DASH)
    value, bounds = row[key], row.get(suffixed(key, "ci"))
    if format is numbers.change and bounds and bounds[1] - bounds[0] >= 0.1:
        value = round(value, 2)  # no 5.2e-05 beside an interval of tenths
    return Cell(
        format(value),
        numbers.interval(bounds, format) if bounds else "",
        (row["condition"], row["player"], *link) if link and row["condition"] else (),
        fallbacks=fallback_marks(row),
    )


def fallback_marks(row: Row) -> tuple[str, ...]:
    shares = ("fb", row.get("fallback_share")), ("opp fb", row.get("opponent_fallback_share"))
    return tuple(f"{mark} {numbers.percent(share)}" for mark, share in shares if share)


def unmarked(row: Row) -> Row:
    """Return a row without its shares of fallbacks, for figures that count no moves."""
    return row | {"fallback_share": 0, "opponent_fallback_share": 0}


def measure_cell(row: Row, measure: Measure, *, linked: bool = True) -> Cell:
    # The page opens all of a player's moves, which give no such figure.
    link = (measure.link,) if linked and not row.keys() & {"expected", "left_out"} else ()
    return figure(row, measure.key, numbers.FORMATS[measure.format], *link)


def size(row: Row, key: str) -> str:
    """Write a difference of rates, with its interval."""
    cell = figure(row, key, numbers.percentage_points)
    return f"{cell.text} percentage points {cell.interval}".strip()


def tested(p: float | None) -> str:
    if p is None:
        return "no test is possible"
    written = numbers.p_value(p)
    return f"Holm p {written[0]} {written[1:]}" if written[0] in "<>" else f"Holm p = {written}"


def legend(results: Results) -> str:
    units = {"subjects" if "subjects" in row else "games" for row in results["summary"]}
    over = " or ".join(sorted(units, reverse=True))
    if factors := dict.fromkeys(row["across"] for row in results["across"]):
        over += f", and for a change also over the levels of {listed(factors)}"
    return (
        f"Ranges are 95% intervals over {over}; none is possible where no repeated games of chance "
        "lie behind a figure. Exact: the rules allow no other value. "
        "A dash marks what never occurred or does not apply."
    )


def scope(results: Results) -> str:
    """Say which estimates lead the report, and that one wording is all that was tried."""
    sentences, effects = [], lead_effects(results)
    if any("expected" in row for row in effects):
        played = dict.fromkeys(row["player"] for row in effects if "expected" not in row)
        sentences.append("Effects are expected values: the luck of the draws is taken out.")
        if played:
            sentences.append(f"The exceptions, for {few(played, 'player')}, are as played.")
    elif effects:
        sentences.append("Effects count the moves as played.")
    if results["replies"] and not results.get("across"):
        sentences.append("The findings are about this wording of the prompts.")
    return " ".join(sentences)


def names(row: Row) -> list[Cell]:
    return [Cell(row["player"]), Cell(row["condition"])]


def headings(rows: Iterable[Row]) -> list[str]:
    """Return the headings of the cells that `names` gives."""
    only_prompts = all(row["condition"] == row["prompt"] for row in rows)
    return ["Player", "Prompt" if only_prompts else "Condition"]


def applying(columns: Iterable[Measure], rows: Sequence[Row]) -> list[Measure]:
    return among_keys(columns, chain.from_iterable(rows))


def noted(note: str, columns: Iterable[Measure]) -> str:
    return " ".join(filter(None, dict.fromkeys([note, *(measure.note for measure in columns)])))


def omissions(rows: Iterable[Row]) -> str:
    """A sentence to follow a table's note, if some of its rows leave out games."""
    names = dict.fromkeys(name for row in rows for name in row.get("left_out", ()))
    return f" Readable players' games against {listed(names)} are left out." if names else ""


def estimates(rows: Sequence[Row]) -> str:
    """Say which of some rows are expected values, and which games they leave out."""
    expected = {row["condition"] for row in rows if "expected" in row}
    whose = ((row["player"], row["condition"]) for row in rows if "expected" not in row)
    played = dict.fromkeys(
        f"for {player} under {name}" if name in expected else f"under {name}"
        for player, name in whose
    )
    note = f"Expected values, but as played {listed(played)}." if played else "Expected values."
    return (note if expected else "As played.") + omissions(rows)


def measure_table(
    results: Results,
    name: str,
    title: str,
    note: str,
    rows: Sequence[Row],
    measures: Iterable[Measure],
    **labels: str,
) -> Table:
    """Make a table with a column for each measure that its rows have.

    A row is named by its player, its condition, and any `labels`: keys, with their headings.
    """
    columns = list(map(words(results).measure, applying(measures, rows)))
    cells = [
        [
            *names(row),
            *(Cell(str(row[key])) for key in labels),
            *(measure_cell(row, measure, linked=not labels) for measure in columns),
        ]
        for row in by_player(rows)
    ]
    titles = [*headings(rows), *labels.values(), *(measure.heading for measure in columns)]
    return Table(name, title, noted(note, columns), 2 + len(labels), titles, cells)


def fitting_rows(results: Results, rows: Iterable[Row], most: int) -> tuple[list[list[Row]], str]:
    """Return the rows of the most important players, and a sentence that names any others."""
    of = {its[0]["player"]: its for its in grouped(rows, "player")}
    shown, cut = fitting([name for name in by_importance(results) if name in of], most, "players")
    return [of[name] for name in shown], cut


def fitting_players(results: Results) -> tuple[list[str], str]:
    shown, cut = fitting(by_importance(results), MAX_PLAYERS, "players")
    models = model_names(results)
    ranked = (name for name in ranked_players(results) if name in shown)
    return sorted(ranked, key=lambda name: name not in models), cut


def fallbacks_of(row: Row) -> float:
    share: float = row.get("fallback_share") or row.get("opponent_fallback_share", 0)
    return share


def point(place: float, row: Row, measure: Measure, key: str = "") -> list[Point]:
    """Make a row's figure a point, if it has one. `key` names it, if the measure's does not."""
    key, scale = key or measure.key, 100 if measure.format == "percent" else 1
    if row.get(key) is None:
        return []
    low, high = row.get(suffixed(key, "ci")) or (row[key], row[key])
    ends = scale * low, scale * high
    return [Point(place, scale * row[key], *ends, fallbacks_of(row), row.get("thin", False))]


def change_panel(
    measure: Measure, series: Sequence[Sequence[Point]], categories: Sequence[str]
) -> Panel:
    """A dot plot of changes. Those too small for a table to show are not magnified."""
    title = measure.in_sentence
    if measure.format != "percent":
        return Panel("", f"Change in {title}", series, categories, zero=True)
    drawn = Panel("", f"Change in {title}, percentage points", series, categories, zero=True)
    return attrs.evolve(drawn, limits=(-1, 1)) if max(map(abs, drawn.span)) < 0.1 else drawn


def panel(
    title: str, measure: Measure, series: Sequence[Sequence[Point]], categories: Sequence[str] = ()
) -> Panel:
    if measure.format == "percent":
        return Panel(title, f"{measure.title}, %", series, categories, (0, 100))
    return Panel(title, measure.title, series, categories)


def dots(
    title: str,
    measure: Measure,
    series: Sequence[Sequence[Row]],
    category: Callable[[Row], str],
) -> Panel:
    """Make a dot plot of some series of rows, with the categories in order of first appearance."""
    names = list(dict.fromkeys(category(row) for rows in series for row in rows))
    points = [
        [each for row in rows for each in point(names.index(category(row)), row, measure)]
        for rows in series
    ]
    return panel(title, measure, points, names)


def charted_conditions(results: Results) -> tuple[list[str], str]:
    """Return the conditions that fit one chart as series, and a sentence if there are more."""
    every = [rows[0]["condition"] for rows in grouped(results["summary"], "condition")]
    return fitting(every, MAX_SERIES, "conditions")


def per_player(
    results: Results,
    name: str,
    description: str,
    rows: Sequence[Row],
    draw: Callable[[str, list[list[Row]]], Panel],
) -> Chart:
    """Chart rows with a panel for each player, which `draw` makes of its rows by condition."""
    conditions, cut = charted_conditions(results)
    # A few series of many would say little.
    players, left_out = fitting_rows(results, [] if is_crowded(results) else rows, MAX_PANELS)
    panels = [
        draw(its[0]["player"], [[r for r in its if r["condition"] == c] for c in conditions])
        for its in players
    ]
    return Chart(name, description, conditions, panels, left_out + cut, estimate=estimates(rows))


def beside(
    results: Results,
    name: str,
    description: str,
    rows: Sequence[Row],
    measure: Measure,
    keys: Mapping[str, str],
) -> Chart:
    """Chart a figure beside others, with a panel for each player and a row for each condition.

    `keys` go from the names in the legend to the keys of the figures, the player's own first.
    """
    own, panels = next(iter(keys.values())), []
    players, left_out = fitting_rows(results, rows, MAX_PANELS)
    every = list(dict.fromkeys(row["condition"] for row in rows))
    conditions, cut = fitting(every, MAX_PLAYERS, "conditions")
    for its in players:
        drawn = [row for row in its if row["condition"] in conditions]
        series = [
            [
                each
                for place, row in enumerate(drawn)
                for each in point(place, row if key == own else unmarked(row), measure, key)
            ]
            for key in keys.values()
        ]
        panels.append(panel(its[0]["player"], measure, series, [r["condition"] for r in drawn]))
    return Chart(name, description, list(keys), panels, left_out + cut, "figures", estimates(rows))
