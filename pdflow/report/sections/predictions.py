"""How well a model foresaw its opponent's moves, and whether it acted on that."""

from collections.abc import Iterator

from pdflow.analysis import measures
from pdflow.analysis.measures import ACCURACY
from pdflow.analysis.results import Results
from pdflow.report.cells import Table, grouped
from pdflow.report.charts import MAX_PANELS, Chart, Panel, omitted, point
from pdflow.report.findings import Finding, Importance, size
from pdflow.report.numbers import percent
from pdflow.report.section import Section
from pdflow.report.tables import measure_table


def _tables(results: Results) -> Iterator[Table]:
    rows = results["predictions"]
    yield measure_table("predictions", "Prediction accuracy", "", rows, measures.PREDICTIONS)
    yield measure_table(
        "predicted-moves",
        "Predictions of each move",
        "Said: the share of predictions that named the move. Right: the share of those that came "
        "true.",
        rows,
        measures.PREDICTED_MOVES,
    )
    yield measure_table(
        "confusion",
        "Confusion matrix",
        "Numbers of predictions, by what the model said and what its opponent did.",
        [row | {a + b: row["confusion"][a][b] for a in "CD" for b in "CD"} for row in rows],
        measures.CONFUSION,
    )
    yield measure_table(
        "prediction-use",
        "Acting on its own prediction",
        "The model's probability of cooperating once it has written each prediction, before "
        "temperature, averaged over its decisions.",
        results["prediction_use"],
        measures.PREDICTION_USE,
    )


def _charts(results: Results) -> Iterator[Chart]:
    players = grouped(results["predictions"], "player")
    panels = [
        Panel(
            rows[0]["player"],
            "Predictions right, %",
            [[p for i, row in enumerate(rows) for p in point(i, row, m)] for m in ACCURACY],
            [row["condition"] for row in rows],
            (0, 100),
        )
        for rows in players[:MAX_PANELS]
    ]
    yield Chart(
        "predictions",
        "Prediction accuracy beside two baselines.",
        [measure.title for measure in ACCURACY],
        panels if any(row["n"] for row in results["predictions"]) else [],
        omitted(MAX_PANELS, len(players), "models"),
    )


def _use(results: Results) -> Iterator[Finding]:
    for row in results["prediction_use"]:
        yield Finding(
            f"Under {row['condition']}, {row['player']} cooperates with probability "
            f"{percent(row['p_cooperate_if_c'])} after predicting cooperation, and "
            f"{percent(row['p_cooperate_if_d'])} after predicting defection "
            f"({size(row, 'difference')}).",
            Importance.RESULT,
        )


def _accuracy(results: Results) -> Iterator[Finding]:
    for row in results["predictions"]:
        if row["n"]:
            yield Finding(
                f"Under {row['condition']}, {percent(row['accuracy'])} of the predictions of "
                f"{row['player']} were right. Always naming the commoner move scores "
                f"{percent(row['majority_baseline'])}, and repeating the opponent's last move "
                f"{percent(row['repeat_baseline'])}.",
                Importance.DETAIL,
            )


def _findings(results: Results) -> list[Finding]:
    return [*_use(results), *_accuracy(results)]


SECTION = Section("predictions", "Predictions", _tables, _charts, _findings)
