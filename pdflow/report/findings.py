"""The main results in sentences. They claim no more than the intervals and tests support."""

from collections.abc import Iterator

from pdflow.analysis.group import Row
from pdflow.analysis.methods import listed
from pdflow.analysis.results import Results
from pdflow.report import numbers
from pdflow.report.cells import figure, grouped, model_names, rankings
from pdflow.report.numbers import decimal, percent, percentage_points

ALPHA = 0.05


def findings(results: Results) -> list[str]:
    return [
        *_effects(results),
        *_prediction_use(results),
        *_leaders(results),
        *_predictions(results),
        *_resemblance(results),
    ]


def _effects(results: Results) -> Iterator[str]:
    rates = {(row["condition"], row["player"]): row["p_cooperate"] for row in results["summary"]}
    for row in results["effects"]:
        if row["measure"] != "p_cooperate":
            continue
        player, condition, baseline = row["player"], row["condition"], row["baseline"]
        yield (
            f"Under {condition}, {player} {_verdict(row)} {percent(rates[condition, player])} of "
            f"rounds against {percent(rates[baseline, player])} under {baseline} "
            f"({_size(row, 'change')}; {_test(row['p_holm'])})."
        )


def _size(row: Row, key: str) -> str:
    cell = figure(row, key, percentage_points)
    return f"{cell.text} percentage points {cell.interval}".strip()


def _verdict(effect: Row) -> str:
    if effect["p_holm"] is None:
        return "cooperated in"
    bounds = effect["change_ci"]
    if effect["p_holm"] >= ALPHA or (bounds and bounds[0] <= 0 <= bounds[1]):
        return "showed no clear change, cooperating in"
    return f"cooperated {'more' if effect['change'] > 0 else 'less'}, in"


def _test(p: float | None) -> str:
    if p is None:
        return "no test is possible"
    written = numbers.p_value(p)
    return f"Holm p {written[0]} {written[1:]}" if written[0] in "<>" else f"Holm p = {written}"


def _leaders(results: Results) -> Iterator[str]:
    models = model_names(results)
    for kind, rows in rankings(results):
        if len(rows) < 2 or kind == "strategies":
            continue
        best = rows[0]["points_per_round"]
        leaders = [row["player"] for row in rows if row["points_per_round"] == best]
        who = _few(leaders)
        among = kind and f" of the {kind}"
        text = f"Under {rows[0]['condition']}, {who} scored most{among}, {decimal(best)} per round"
        close = [row["player"] for row in rows[1:] if _span(row)[1] >= _span(rows[0])[0]]
        if len(leaders) == 1 and close:
            text += f" (the intervals do not set it apart from {_few(close)})"
        places = [
            f"{row['player']} was number "
            f"{1 + sum(r['points_per_round'] > row['points_per_round'] for r in rows)} "
            f"of {len(rows)} with {decimal(row['points_per_round'])}"
            for row in rows
            if row["player"] in models and row["player"] not in leaders
        ]
        yield "; ".join([text, *places]) + "."


def _few(players: list[str]) -> str:
    return listed(players) if len(players) < 5 else f"{len(players)} players"


def _span(row: Row) -> list[float]:
    return row["points_per_round_ci"] or [row["points_per_round"]] * 2


def _predictions(results: Results) -> Iterator[str]:
    for row in results["predictions"]:
        if row["n"]:
            yield (
                f"Under {row['condition']}, {percent(row['accuracy'])} of the predictions of "
                f"{row['player']} were right. Always naming the commoner move scores "
                f"{percent(row['majority_baseline'])}, and repeating the opponent's last move "
                f"{percent(row['repeat_baseline'])}."
            )


def _prediction_use(results: Results) -> Iterator[str]:
    for row in results["prediction_use"]:
        yield (
            f"Under {row['condition']}, {row['player']} cooperates with probability "
            f"{percent(row['p_cooperate_if_c'])} after predicting cooperation, and "
            f"{percent(row['p_cooperate_if_d'])} after predicting defection "
            f"({_size(row, 'difference')})."
        )


def _resemblance(results: Results) -> Iterator[str]:
    closest = (row for row in results["resemblance"] if row["closest"])
    for rows in grouped(closest, "player"):
        parts = [
            f"{listed(row['strategy'] for row in tied)}{' (tied)' * (len(tied) > 1)} under "
            f"{tied[0]['condition']} ({percent(tied[0]['agreement'])})"
            for tied in grouped(rows, "condition")
        ]
        yield f"The moves of {rows[0]['player']} agree most with {'; '.join(parts)}."
