"""The results as tables of text, which the terminal, the page and LaTeX all show alike."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import attrs

from pdflow.analysis.results import Results
from pdflow.analysis.sample import PURE, Row
from pdflow.game.rules import OUTCOMES
from pdflow.report import numbers
from pdflow.report.numbers import Format, decimal, percent, percentage_points, total

DASH = "-"
LEGEND = (
    "Ranges are 95% intervals over games. Exact: the rules allow no other value. "
    "A dash marks what never occurred or does not apply."
)
_ROUNDS_SHOWN = 10


@attrs.frozen
class Cell:
    text: str
    interval: str = ""
    trace: tuple[str, str, str] | None = None
    """The decisions behind it: prompt, player, and the page's name for those that count."""
    strong: bool = False


@attrs.frozen
class Table:
    name: str
    """Tables of one kind share it."""
    title: str
    note: str
    labels: int
    """How many of the first columns name the row."""
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]


def _cell(row: Row, key: str, format: Format, mark: str | None = None) -> Cell:
    if row[key] is None:
        return Cell(DASH)
    bounds = row.get(f"{key}_ci")
    return Cell(
        format(row[key]),
        numbers.interval(bounds, format) if bounds else "",
        (row["prompt"], row["player"], mark) if mark else None,
    )


def _names(row: Row) -> list[Cell]:
    return [Cell(row["player"]), Cell(row["prompt"])]


def grouped(rows: Iterable[Row], *keys: str) -> list[list[Row]]:
    """In order of first appearance."""
    groups: dict[tuple[object, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return list(groups.values())


def _by_player(rows: Iterable[Row]) -> list[Row]:
    return [row for group in grouped(rows, "player") for row in group]


def featured(results: Results, part: str) -> list[Row]:
    """The models' rows, or everyone's in a run without models."""
    models = {row["player"] for row in results["replies"]}
    return _by_player(row for row in results[part] if row["player"] in models or not models)


def ranked(rows: Iterable[Row]) -> list[Row]:
    """By points per round, since players can play different numbers of rounds."""
    return sorted(rows, key=lambda row: -row["points_per_round"])


def _figures(
    name: str, title: str, note: str, rows: Iterable[Row], *columns: tuple[str, str, Format, str]
) -> Table:
    """A table with a row for each player and prompt, from heading, key, format and mark."""
    cells = [[*_names(row), *(_cell(row, *c[1:]) for c in columns)] for row in _by_player(rows)]
    return Table(name, title, note, 2, ["Player", "Prompt", *(c[0] for c in columns)], cells)


def _ranking(results: Results) -> Iterator[Table]:
    columns: list[tuple[str, str, Format, str]] = [
        ("Points", "points", total, "points"),
        ("Per round", "points_per_round", decimal, "points"),
        ("Win", "win_rate", percent, "DC"),
        ("Tie C", "tie_cooperate_rate", percent, "CC"),
        ("Tie D", "tie_defect_rate", percent, "DD"),
        ("P(C)", "p_cooperate", percent, "C"),
    ]
    models = {row["player"] for row in results["replies"]}
    for rows in grouped(results["summary"], "prompt"):
        fewest, most = (pick(row["rounds"] for row in rows) for pick in (min, max))
        rounds = f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"
        yield Table(
            "ranking",
            f"Ranking under {rows[0]['prompt']}",
            f"Rounds per player: {rounds}. Win: it defected and its opponent cooperated. "
            "Tie C, Tie D: both cooperated, both defected.",
            1,
            ["Player", *(column[0] for column in columns)],
            [
                [
                    Cell(row["player"], strong=row["player"] in models),
                    *(_cell(row, *column[1:]) for column in columns),
                ]
                for row in ranked(rows)
            ],
        )


def round_name(row: Row) -> str:
    first, last = row["round"], row["last_round"]
    return f"{first}" if first == last else f"{first}-{last}"


def _by_round(results: Results) -> Iterator[Table]:
    series = grouped(featured(results, "by_round"), "player", "prompt")
    longest = max(series, key=len)
    count = min(len(longest), _ROUNDS_SHOWN)
    shown = [i * (len(longest) - 1) // max(count - 1, 1) for i in range(count)]
    # A player whose games ended sooner may have pooled fewer rounds in its last row.
    whole = [{round_name(row): row for row in rows} for rows in series]
    names = [round_name(longest[i]) for i in shown]
    yield Table(
        "by-round",
        "Cooperation by round",
        "P(C) in each round."
        if count == len(longest)
        else "P(C) in evenly spaced rounds. The JSON report has them all.",
        2,
        ["Player", "Prompt", *names],
        [
            _names(rows[0])
            + [
                _cell(row[name], "p_cooperate", percent, f"round-{name}")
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
        ["Player", "Prompt", *(f"After {outcome}" for outcome in OUTCOMES)],
        [
            _names(rows[0])
            + [_cell(r, "p_cooperate", percent, f"after-{r['after']}") for r in rows]
            for rows in grouped(featured(results, "conditional"), "player", "prompt")
        ],
    )


def _agreement(row: Row) -> Cell:
    cell = _cell(row, "agreement", percent, f"like-{row['strategy']}")
    return attrs.evolve(cell, text=f"*{cell.text}", strong=True) if row["closest"] else cell


def _resemblance(results: Results) -> Iterator[Table]:
    yield Table(
        "resemblance",
        "Agreement with classic strategies",
        "How often each strategy, shown the same history, would have chosen the model's move. "
        "A star marks the closest, and any that tie with it.",
        2,
        ["Player", "Prompt", *PURE],
        [
            _names(rows[0]) + [_agreement(row) for row in rows]
            for rows in grouped(featured(results, "resemblance"), "player", "prompt")
        ],
    )


def _effects(results: Results) -> Iterator[Table]:
    for rows in grouped(results["effects"], "baseline"):
        yield Table(
            "effects",
            f"Change from {rows[0]['baseline']}",
            "Paired by game. P(C) is in percentage points. Each p is Holm-corrected over all "
            "the changes in this report; the intervals are not.",
            2,
            ["Player", "Prompt", "P(C)", "p", "Points/round", "p"],
            [
                [
                    *_names(rate),
                    _cell(rate, "change", percentage_points, "C"),
                    _cell(rate, "p_holm", numbers.p_value),
                    _cell(points, "change", numbers.change, "points"),
                    _cell(points, "p_holm", numbers.p_value),
                ]
                for rate, points in grouped(rows, "player", "prompt")
            ],
        )


def _predictions(results: Results) -> Iterator[Table]:
    rows = results["predictions"]
    yield _figures(
        "predictions",
        "Prediction accuracy",
        "Baselines, on the same rounds: always predict the opponents' commoner move; predict "
        "that they repeat their last (C at first). Brier: 0 is perfect, 0.25 is a coin.",
        rows,
        ("n", "n", total, "right"),
        ("Accuracy", "accuracy", percent, "right"),
        ("Commoner", "majority_baseline", percent, "commoner"),
        ("Repeat", "repeat_baseline", percent, "repeat"),
        ("Brier", "brier", numbers.fine, "right"),
    )
    yield _figures(
        "predicted-moves",
        "Predictions of each move",
        "Said: the share of predictions that named the move. Right: the share of those that came "
        "true.",
        rows,
        ("Said C", "cooperate_frequency", percent, "said-C"),
        ("Right", "cooperate_precision", percent, "right-C"),
        ("Said D", "defect_frequency", percent, "said-D"),
        ("Right", "defect_precision", percent, "right-D"),
    )
    yield _figures(
        "confusion",
        "Confusion matrix",
        "Numbers of predictions, by what the model said and what its opponent did.",
        [
            row | {a + b: row["confusion"][a][b] for a, b in ("CC", "CD", "DC", "DD")}
            for row in rows
        ],
        *((f"Said {o[0]} did {o[1]}", o, total, f"confusion-{o}") for o in OUTCOMES),
    )
    yield _figures(
        "prediction-use",
        "Acting on its own prediction",
        "The model's probability of cooperating once it has written each prediction, averaged "
        "over its decisions. The difference is in percentage points.",
        results["prediction_use"],
        ("If it predicts C", "p_cooperate_if_c", percent, "C"),
        ("If it predicts D", "p_cooperate_if_d", percent, "C"),
        ("Difference", "difference", percentage_points, "C"),
    )


def _replies(results: Results) -> Iterator[Table]:
    yield _figures(
        "replies",
        "Replies",
        "Shares of decisions. Fallback: no readable move. Partial: no prediction. Valid mass: the "
        "mean probability of the valid answers, where they were scored.",
        results["replies"],
        ("n", "n", total, "C"),
        ("Fallback", "fallback_rate", percent, "fallback"),
        ("Partial", "partial_rate", percent, "partial"),
        ("Truncated", "truncated_rate", percent, "truncated"),
        ("Valid mass", "valid_mass", percent, "C"),
    )


def _study(results: Results) -> Iterator[Table]:
    headings = {
        1: ["Points", "Win", "Tie C", "Tie D", "P(C)"],
        3: [f"After {outcome}" for outcome in OUTCOMES],
        4: ["Accuracy", "C right", "D right", "Said C", "Said D"],
    }
    for rows in grouped(results["study"], "table"):
        number, cells = rows[0]["table"], []
        for group in grouped(_by_player(rows), "player", "prompt"):
            for source, key in ("this run", "ours"), ("study", "published"):
                figures = [_cell(row, key, _study_format(row, key)) for row in group]
                cells.append([*_names(group[0]), Cell(source), *figures])
        yield Table(
            "study",
            f"Beside the study's Table {number}",
            "Published by Gunal, Lin and Bouneffouf, who state no decoding settings.",
            3,
            ["Player", "Prompt", "Source", *headings.get(number, headings[1])],
            cells,
        )


def _study_format(row: Row, key: str) -> Format:
    if row["measure"] == "points":
        return lambda points: total(round(points))
    # The study gives these to two decimals, and a third would be made up.
    coarse = key == "published" and row["table"] > 2 and "frequency" not in row["measure"]
    return "{:.0%}".format if coarse else percent


_KINDS: Sequence[Callable[[Results], Iterator[Table]]] = (
    *(_ranking, _by_round, _conditional, _resemblance),
    *(_effects, _predictions, _replies, _study),
)


def tables(results: Results) -> list[Table]:
    """Those that have rows."""
    return [table for kind in _KINDS for table in kind(results) if table.rows]
