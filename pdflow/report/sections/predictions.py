"""How well a model foresaw its opponent's moves, and whether it acted on that: part of `mind`."""

from collections.abc import Iterator

from pdflow.analyses import measures
from pdflow.analyses.measures import ACCURACY
from pdflow.analyses.results import Results
from pdflow.report.cells import Table
from pdflow.report.charts import Chart, Panel, panelled, point
from pdflow.report.findings import Finding, Importance, size
from pdflow.report.numbers import percent
from pdflow.report.scope import is_crowded
from pdflow.report.tables import measure_table
from pdflow.report.words import words, words_for


def tables(results: Results) -> Iterator[Table]:
    rows, said = results["predictions"], words(results)
    drew = any(row["fallback_rate"] for row in results["replies"])
    note = "A prediction that a fallback drew is not the model's, and is left out." * drew
    yield measure_table(
        "predictions", "Prediction accuracy", note, rows, map(said.measure, measures.PREDICTIONS)
    )
    yield measure_table(
        "predicted-moves",
        "Predictions of each move",
        "Said: the share of predictions that named the move. Right: the share of those that came "
        "true.",
        rows,
        map(said.measure, measures.PREDICTED_MOVES),
    )
    yield measure_table(
        "confusion",
        "Confusion matrix",
        "Numbers of predictions, by what the model said and what its opponent did.",
        [row | {a + b: row["confusion"][a][b] for a in "CD" for b in "CD"} for row in rows],
        map(said.measure, measures.CONFUSION),
    )
    yield measure_table(
        "prediction-use",
        "Acting on its own prediction",
        f"The model's probability of {said.either('cooperating', 'choosing C')} once it has "
        "written each prediction, before temperature, averaged over its decisions.",
        results["prediction_use"],
        map(said.measure, measures.PREDICTION_USE),
    )


def charts(results: Results) -> Iterator[Chart]:
    players, left_out = panelled(results, [] if is_crowded(results) else results["predictions"])
    panels = [
        Panel(
            rows[0]["player"],
            "Predictions right, %",
            [[p for i, row in enumerate(rows) for p in point(i, row, m)] for m in ACCURACY],
            [row["condition"] for row in rows],
            (0, 100),
        )
        for rows in players
    ]
    yield Chart(
        "predictions",
        "Prediction accuracy beside two baselines.",
        [measure.title for measure in ACCURACY],
        panels if any(row["n"] for row in results["predictions"]) else [],
        left_out,
        series="figures",
    )


def _use(results: Results) -> Iterator[Finding]:
    for row in results["prediction_use"]:
        said = words_for([row], results, row["condition"])
        yield Finding(
            f"Under {row['condition']}, {row['player']} {said.either('cooperates', 'chooses C')}"
            f"{said.forced} with probability {percent(row['p_cooperate_if_c'])} after predicting "
            f"{said.either('cooperation', 'C')}, and {percent(row['p_cooperate_if_d'])} after "
            f"predicting {said.either('defection', 'D')} ({size(row, 'difference')}).",
            Importance.RESULT,
            [row],
            survives=True,  # it is read from the model's own scores
        )


def _accuracy(results: Results) -> Iterator[Finding]:
    replies = {(row["condition"], row["player"]): row for row in results["replies"]}
    for row in results["predictions"]:
        its = replies[row["condition"], row["player"]]
        # No fallback's prediction counts, but the rest must be enough to stand for the model.
        enough = 2 * row["n"] > its["n"] or row["n"] > its["fallback_rate"] * its["n"]
        # Nor does it say anything of the model if what it had to predict was mostly a coin.
        enough = enough and row["opponent_fallback_share"] < 0.5
        if row["n"] or its["fallback_rate"]:
            right, commoner, repeat = (percent(row[measure.key] or 0) for measure in ACCURACY)
            yield Finding(
                f"Under {row['condition']}, {right} of the predictions of {row['player']} were "
                f"right. Always naming the commoner move scores {commoner}, and repeating the "
                f"opponent's last move {repeat}.",
                Importance.DETAIL,
                [row],
                f"how well {row['player']} predicts under {row['condition']}",
                enough,
            )


def findings(results: Results) -> list[Finding]:
    return [*_use(results), *_accuracy(results)]
