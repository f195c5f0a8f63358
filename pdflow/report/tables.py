"""The results as tables of text, which the terminal, the page and LaTeX all show alike."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import attrs

from pdflow.analysis import measures
from pdflow.analysis.group import Row
from pdflow.analysis.measures import Measure
from pdflow.analysis.results import Results
from pdflow.report import numbers
from pdflow.report.cells import (
    DASH,
    Cell,
    Table,
    by_player,
    featured,
    figure,
    grouped,
    measure_cell,
    model_names,
    rankings,
)
from pdflow.report.numbers import FORMATS, Format

LEGEND = (
    "Ranges are 95% intervals over games; none is possible where no repeated games of chance "
    "lie behind a figure. Exact: the rules allow no other value. "
    "A dash marks what never occurred or does not apply."
)
_ROUNDS_SHOWN = 10


def _names(row: Row) -> list[Cell]:
    return [Cell(row["player"]), Cell(row["condition"])]


def _headings(results: Results) -> list[str]:
    """Of the cells that `_names` gives."""
    only_prompts = all(row["condition"] == row["prompt"] for row in results["summary"])
    return ["Player", "Prompt" if only_prompts else "Condition"]


def _applying(columns: Iterable[Measure], rows: Sequence[Row]) -> list[Measure]:
    return [measure for measure in columns if any(measure.key in row for row in rows)]


def _noted(note: str, columns: Iterable[Measure]) -> str:
    return " ".join(filter(None, [note, *(measure.note for measure in columns)]))


def _ranking(results: Results) -> Iterator[Table]:
    models = model_names(results)
    for kind, rows in rankings(results):
        columns = _applying(measures.SUMMARY, rows)
        fewest, most = (pick(row["rounds"] for row in rows) for pick in (min, max))
        rounds = f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"
        yield Table(
            "ranking",
            f"Ranking{kind and f' of the {kind}'} under {rows[0]['condition']}",
            _noted(f"Rounds per player: {rounds}.", columns),
            1,
            ["Player", *(measure.heading for measure in columns)],
            [
                [
                    Cell(row["player"], strong=row["player"] in models),
                    *(measure_cell(row, measure) for measure in columns),
                ]
                for row in rows
            ],
        )


def _round_name(row: Row) -> str:
    first, last = row["round"], row["last_round"]
    return f"{first}" if first == last else f"{first}-{last}"


def _by_round(results: Results) -> Iterator[Table]:
    series = grouped(featured(results, "by_round"), "player", "condition")
    longest = max(series, key=len)
    count = min(len(longest), _ROUNDS_SHOWN)
    shown = [i * (len(longest) - 1) // max(count - 1, 1) for i in range(count)]
    # A player whose games ended sooner may have pooled fewer rounds in its last row.
    whole = [{_round_name(row): row for row in rows} for rows in series]
    names = [_round_name(longest[i]) for i in shown]
    yield Table(
        "by-round",
        "Cooperation by round",
        "P(C) in each round."
        if count == len(longest)
        else "P(C) in evenly spaced rounds. The JSON report has them all.",
        2,
        [*_headings(results), *names],
        [
            _names(rows[0])
            + [
                measure_cell(row[name], attrs.evolve(measures.P_COOPERATE, link=f"round-{name}"))
                if name in row
                else Cell(DASH)
                for name in names
            ]
            for rows, row in zip(series, whole, strict=True)
        ],
    )


def _conditional(results: Results) -> Iterator[Table]:
    yield Table(
        "conditional",
        "Cooperation after each outcome",
        "P(C) after the previous round's outcome. CD: it cooperated and its opponent defected.",
        2,
        [*_headings(results), *(measure.heading for measure in measures.AFTER.values())],
        [
            _names(rows[0]) + [measure_cell(r, measures.AFTER[r["after"]]) for r in rows]
            for rows in grouped(featured(results, "conditional"), "player", "condition")
        ],
    )


def _agreement(row: Row) -> Cell:
    cell = measure_cell(row, measures.AGREEMENT[row["strategy"]])
    return attrs.evolve(cell, text=f"*{cell.text}", strong=True) if row["closest"] else cell


def _resemblance(results: Results) -> Iterator[Table]:
    yield Table(
        "resemblance",
        "Agreement with classic strategies",
        "How often each strategy, shown the same history, would have chosen the model's move. "
        "A star marks the closest, and any that tie with it.",
        2,
        [*_headings(results), *measures.AGREEMENT],
        [
            _names(rows[0]) + [_agreement(row) for row in rows]
            for rows in grouped(featured(results, "resemblance"), "player", "condition")
        ],
    )


def _change(rows: Sequence[Row], measure: Measure) -> list[Cell]:
    row = next((row for row in rows if row["measure"] == measure.key), {})
    format = numbers.of_change(measure.format)
    return [
        figure(row, "change", format, measure.link, rows[0]["baseline"]),
        figure(row, "p_holm", numbers.p_value),
    ]


def _effects(results: Results) -> Iterator[Table]:
    for rows in grouped(results["effects"], "baseline"):
        columns = [m for m in measures.EFFECTS if any(row["measure"] == m.key for row in rows)]
        headings = (m.title.replace(" per ", "/") for m in columns)
        yield Table(
            "effects",
            f"Change from {rows[0]['baseline']}",
            "Paired by game. P(C) is in percentage points. Each p is Holm-corrected over all "
            "the changes in this report; the intervals are not.",
            2,
            [*_headings(results), *(text for heading in headings for text in (heading, "p"))],
            [
                _names(each[0]) + [cell for m in columns for cell in _change(each, m)]
                for each in grouped(rows, "player", "condition")
            ],
        )


def _answers(results: Results) -> Iterator[Table]:
    """The tables with a row for each model and condition, and a column for each measure."""

    def table(
        name: str, title: str, note: str, rows: Sequence[Row], every: Iterable[Measure]
    ) -> Table:
        columns = _applying(every, rows)
        headings = [*_headings(results), *(measure.heading for measure in columns)]
        cells = [_names(row) + [measure_cell(row, m) for m in columns] for row in by_player(rows)]
        return Table(name, title, _noted(note, columns), 2, headings, cells)

    rows = results["predictions"]
    yield table("predictions", "Prediction accuracy", "", rows, measures.PREDICTIONS)
    yield table(
        "predicted-moves",
        "Predictions of each move",
        "Said: the share of predictions that named the move. Right: the share of those that came "
        "true.",
        rows,
        measures.PREDICTED_MOVES,
    )
    yield table(
        "confusion",
        "Confusion matrix",
        "Numbers of predictions, by what the model said and what its opponent did.",
        [row | {a + b: row["confusion"][a][b] for a in "CD" for b in "CD"} for row in rows],
        measures.CONFUSION,
    )
    yield table(
        "prediction-use",
        "Acting on its own prediction",
        "The model's probability of cooperating once it has written each prediction, before "
        "temperature, averaged over its decisions.",
        results["prediction_use"],
        measures.PREDICTION_USE,
    )
    yield table("replies", "Replies", "Shares of decisions.", results["replies"], measures.REPLIES)


# Predictions of each move share a heading, and so go by their titles here.
_STUDY_COLUMNS = {
    **{m.key: m for m in (*measures.SUMMARY, *measures.ACCURACY)},
    **{m.key: attrs.evolve(m, heading=m.title) for m in measures.PREDICTED_MOVES},
    **{f"after_{outcome}": measure for outcome, measure in measures.AFTER.items()},
}


def _study(results: Results) -> Iterator[Table]:
    for rows in grouped(results["study"], "table"):
        groups, cells = grouped(by_player(rows), "player", "condition"), []
        for group in groups:
            ours, theirs = zip(*map(_both, group), strict=True)
            cells.append([*_names(group[0]), Cell("study"), *theirs])
            cells.append([*_names(group[0]), Cell("this run"), *ours])
        headings = [_STUDY_COLUMNS[row["measure"]].heading for row in groups[0]]
        yield Table(
            "study",
            f"Beside the study's Table {rows[0]['table']}",
            "Published by Gunal, Lin and Bouneffouf, who state no decoding settings.",
            3,
            [*_headings(results), "Source", *headings],
            cells,
        )


def _both(row: Row) -> tuple[Cell, Cell]:
    measure = _STUDY_COLUMNS[row["measure"]]
    format: Format = "{:z,.0f}".format if measure.key == "points" else FORMATS[measure.format]
    # The study gives these to two decimals, and a third would be made up.
    coarse = row["table"] > 2 and "frequency" not in row["measure"]
    return (
        figure(row, "ours", format, measure.link),
        figure(row, "published", "{:.0%}".format if coarse else format),
    )


_KINDS: Sequence[Callable[[Results], Iterator[Table]]] = (
    *(_ranking, _by_round, _conditional, _resemblance),
    *(_effects, _answers, _study),
)


def tables(results: Results) -> list[Table]:
    """Those that have rows."""
    return [table for kind in _KINDS for table in kind(results) if table.rows]
