"""The results as tables of text, which the terminal, the page and LaTeX all show alike."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import attrs

from pdflow.analysis.results import Results
from pdflow.analysis.sample import PURE, Row
from pdflow.game.rules import OUTCOMES
from pdflow.report import numbers
from pdflow.report.cells import (
    DASH,
    Cell,
    Table,
    by_player,
    featured,
    figure,
    grouped,
    model_names,
    rankings,
)
from pdflow.report.numbers import Format, decimal, percent, percentage_points, total

LEGEND = (
    "Ranges are 95% intervals over games; none is possible where no repeated games of chance "
    "lie behind a figure. Exact: the rules allow no other value. "
    "A dash marks what never occurred or does not apply."
)
_ROUNDS_SHOWN = 10


def _names(row: Row) -> list[Cell]:
    return [Cell(row["player"]), Cell(row["prompt"])]


def _figures(
    name: str, title: str, note: str, rows: Iterable[Row], *columns: tuple[str, str, Format, str]
) -> Table:
    """A table with a row for each player and prompt, from heading, key, format and mark."""
    cells = [[*_names(row), *(figure(row, *c[1:]) for c in columns)] for row in by_player(rows)]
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
    models = model_names(results)
    for kind, rows in rankings(results):
        fewest, most = (pick(row["rounds"] for row in rows) for pick in (min, max))
        rounds = f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"
        yield Table(
            "ranking",
            f"Ranking{kind and f' of the {kind}'} under {rows[0]['prompt']}",
            f"Rounds per player: {rounds}. Win: it defected and its opponent cooperated. "
            "Tie C, Tie D: both cooperated, both defected.",
            1,
            ["Player", *(column[0] for column in columns)],
            [
                [
                    Cell(row["player"], strong=row["player"] in models),
                    *(figure(row, *column[1:]) for column in columns),
                ]
                for row in rows
            ],
        )


def _round_name(row: Row) -> str:
    first, last = row["round"], row["last_round"]
    return f"{first}" if first == last else f"{first}-{last}"


def _by_round(results: Results) -> Iterator[Table]:
    series = grouped(featured(results, "by_round"), "player", "prompt")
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
        ["Player", "Prompt", *names],
        [
            _names(rows[0])
            + [
                figure(row[name], "p_cooperate", percent, f"round-{name}")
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
            + [figure(r, "p_cooperate", percent, f"after-{r['after']}") for r in rows]
            for rows in grouped(featured(results, "conditional"), "player", "prompt")
        ],
    )


def _agreement(row: Row) -> Cell:
    cell = figure(row, "agreement", percent, f"like-{row['strategy']}")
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
                    figure(rate, "change", percentage_points, "C", rate["baseline"]),
                    figure(rate, "p_holm", numbers.p_value),
                    figure(points, "change", numbers.change, "points", points["baseline"]),
                    figure(points, "p_holm", numbers.p_value),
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
        ("n", "n", total, "predicted"),
        ("Accuracy", "accuracy", percent, "right"),
        ("Commoner", "majority_baseline", percent, "commoner"),
        ("Repeat", "repeat_baseline", percent, "repeat"),
        ("Brier", "brier", numbers.fine, "scored"),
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
        "The model's probability of cooperating once it has written each prediction, before "
        "temperature, averaged over its decisions. The difference is in percentage points.",
        results["prediction_use"],
        ("If it predicts C", "p_cooperate_if_c", percent, "scored"),
        ("If it predicts D", "p_cooperate_if_d", percent, "scored"),
        ("Difference", "difference", percentage_points, "scored"),
    )


def _replies(results: Results) -> Iterator[Table]:
    yield _figures(
        "replies",
        "Replies",
        "Shares of decisions. Fallback: no readable move. Partial: no prediction. Valid mass: the "
        "mean probability of the valid answers, where they were scored.",
        results["replies"],
        ("n", "n", total, "all"),
        ("Fallback", "fallback_rate", percent, "fallback"),
        ("Partial", "partial_rate", percent, "partial"),
        ("Truncated", "truncated_rate", percent, "truncated"),
        ("Valid mass", "valid_mass", percent, "scored"),
    )


_STUDY_COLUMNS = {
    "points": ("Points", "points"),
    "win_rate": ("Win", "DC"),
    "tie_cooperate_rate": ("Tie C", "CC"),
    "tie_defect_rate": ("Tie D", "DD"),
    "p_cooperate": ("P(C)", "C"),
    **{f"after_{outcome}": (f"After {outcome}", f"after-{outcome}") for outcome in OUTCOMES},
    "accuracy": ("Accuracy", "right"),
    "cooperate_precision": ("C right", "right-C"),
    "defect_precision": ("D right", "right-D"),
    "cooperate_frequency": ("Said C", "said-C"),
    "defect_frequency": ("Said D", "said-D"),
}


def _study(results: Results) -> Iterator[Table]:
    for rows in grouped(results["study"], "table"):
        groups, cells = grouped(by_player(rows), "player", "prompt"), []
        for group in groups:
            ours, theirs = zip(*map(_both, group), strict=True)
            cells.append([*_names(group[0]), Cell("study"), *theirs])
            cells.append([*_names(group[0]), Cell("this run"), *ours])
        yield Table(
            "study",
            f"Beside the study's Table {rows[0]['table']}",
            "Published by Gunal, Lin and Bouneffouf, who state no decoding settings.",
            3,
            ["Player", "Prompt", "Source", *(_STUDY_COLUMNS[r["measure"]][0] for r in groups[0])],
            cells,
        )


def _both(row: Row) -> tuple[Cell, Cell]:
    format: Format = "{:z,.0f}".format if row["measure"] == "points" else percent
    # The study gives these to two decimals, and a third would be made up.
    coarse = row["table"] > 2 and "frequency" not in row["measure"]
    return (
        figure(row, "ours", format, _STUDY_COLUMNS[row["measure"]][1]),
        figure(row, "published", "{:.0%}".format if coarse else format),
    )


_KINDS: Sequence[Callable[[Results], Iterator[Table]]] = (
    *(_ranking, _by_round, _conditional, _resemblance),
    *(_effects, _predictions, _replies, _study),
)


def tables(results: Results) -> list[Table]:
    """Those that have rows."""
    return [table for kind in _KINDS for table in kind(results) if table.rows]
