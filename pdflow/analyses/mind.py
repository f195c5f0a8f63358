"""Theory of Mind in three parts: whether a model predicts, acts on that, and plays well."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

import attrs
import numpy as np

from pdflow.analyses import measures
from pdflow.analyses.aivat import best_reply
from pdflow.analyses.analysis import Analysis, Dataset
from pdflow.analyses.comparisons import Comparison, Contrast, change
from pdflow.analyses.effects import amount
from pdflow.analyses.expected import Expected
from pdflow.analyses.facts import holds
from pdflow.analyses.findings import Claim, Importance
from pdflow.analyses.layout import beside, figure, headings, measure_table, names, omissions, size
from pdflow.analyses.measures import ACCURACY, P_COOPERATE, Measure, measured
from pdflow.analyses.moves import Group
from pdflow.analyses.result import Figures, Label, Result, Row, optional
from pdflow.analyses.results import Results, by_player, grouped, is_crowded, words, words_for
from pdflow.experiment.design import PROMPT
from pdflow.games.matrix import SEATS
from pdflow.presentation import numbers
from pdflow.presentation.numbers import percent
from pdflow.presentation.parts import Cell, Chart, Table
from pdflow.presentation.text import counted, listed
from pdflow.stats.statistics import Estimate, Floats, Strata, ratios

_UNKNOWN = Estimate(None, None)

_RIGHT = Measure("accuracy", "Predictions right", "")
_REGRET = Measure("per_round", "Regret per round", "", format="decimal")
_WHEN_TOLD = (
    Measure("value", "Told C", ""),
    Measure("baseline_value", "Told D", ""),
    Measure("change", "Change", "", format="percentage_points"),
)


@attrs.frozen(kw_only=True)
class Predictions(Result):
    """How well a model foresaw its opponents' moves."""

    label: Label
    figures: Figures
    confusion: dict[str, Figures] | None = optional()
    """In a 2x2 game, the predictions, counted by what was said and what the opponent did."""


@attrs.frozen(kw_only=True)
class PredictionUse(Result):
    """A model's P(C) once it has written each prediction."""

    label: Label
    n: int
    figures: Figures


@attrs.frozen(kw_only=True)
class Told(Result):
    """A model's P(C) when told C, against that under the `baseline` condition, which tells D."""

    label: Label
    baseline: str
    games: int
    value: float
    baseline_value: float
    change: Estimate
    expected_value: float | None
    expected_baseline_value: float | None
    expected_change: Estimate


@attrs.frozen(kw_only=True)
class Regret(Result):
    """What a model lost against the best reply to one `opponent`, or to so many `opponents`."""

    label: Label
    opponent: str | None = optional()
    opponents: int | None = optional()
    per_round: Estimate = _UNKNOWN
    expected_per_round: Estimate = _UNKNOWN


def _predictions(group: Group, data: Dataset) -> Iterator[Predictions]:
    taken = *measures.PREDICTIONS, *measures.PREDICTED_MOVES, measures.BEST_REPLY
    if figures := measured(taken, group):
        figures.setdefault("brier", _UNKNOWN)
        cells = measured(measures.CONFUSION, group)
        # No prediction that counts is a fallback.
        label = attrs.evolve(group.label_of(holds(group, {"said": "CD"})), fallback_share=0.0)
        confusion = {said: {did: cells[said + did] for did in "CD"} for said in "CD"}
        yield Predictions(label=label, figures=figures, confusion=confusion)
    elif figures := measured(measures.LARGER_PREDICTIONS, group):
        label = attrs.evolve(group.label_of(measures.has_prediction(group)), fallback_share=0.0)
        yield Predictions(label=label, figures=figures)


def _is_two_by_two(results: Results) -> bool:
    return bool(results["conditions"][0]["labels"])


def _prediction_use(group: Group, data: Dataset) -> Iterator[PredictionUse]:
    if group.condition.is_two_by_two and (found := measured(measures.PREDICTION_USE, group)):
        yield PredictionUse(label=group.label, n=len(group.own), figures=found)


def _told_apart(groups: Sequence[Group]) -> Iterator[Comparison]:
    """Pair prompts that tell D with those that tell C, preferring any that are otherwise alike."""
    told: dict[str | None, list[tuple[int, Group]]] = {"C": [], "D": []}
    for group in groups:
        if (asking := group.player.asking) and asking.told in told:
            told[asking.told].append((asking.wording, group))
    every = [
        (one == other, d, c)
        for (one, d), (other, c) in product(told["D"], told["C"])
        if (d.name, d.condition.factors) == (c.name, c.condition.factors)
    ]
    for _, d, c in [twins for twins in every if twins[0]] or every:
        yield Comparison(Contrast(PROMPT, d.condition.prompt, c.condition.prompt), [(d, c)])


def _told_changes(data: Dataset) -> Iterator[Told]:
    """How much more often a model plays C when told C than when told D, paired by game."""
    for comparison in _told_apart(data.compared):
        expected = data.shared(Expected.of)
        played, sure = change(comparison, P_COOPERATE), None
        if all(group in expected for group in comparison.groups):
            sure = change(comparison, P_COOPERATE, expected.tally)
        yield Told(
            label=played.label,
            baseline=comparison.pairs[0][0].condition.name,
            games=played.games,
            value=played.value,
            baseline_value=played.baseline_value,
            change=played.change,
            expected_value=sure.value if sure else None,
            expected_baseline_value=sure.baseline_value if sure else None,
            expected_change=sure.change if sure else _UNKNOWN,
        )


def _shortfalls(group: Group, opponent: str) -> Floats | None:
    """Return, by seat and outcome, what the best reply expects for a round less what that pays."""
    rules, strategy = group.condition, group.condition.players[opponent].strategy
    if not (strategy and rules.matrix and rules.rounds):
        return None
    gains = [rules.matrix.utilities(seat) for seat in SEATS]
    best = [
        best_reply(strategy, g, rules.rounds, rules.noise, rules.end_probability) for g in gains
    ]
    shortfalls: Floats = np.array(best)[:, None] - gains
    if set(strategy.p_cooperate) in ({0}, {1}) and not rules.noise:
        # It has one move only, and what the other would pay must not widen an interval.
        only = int(strategy.p_cooperate[0] == 0)
        shortfalls = shortfalls[:, [only, only, 2 + only, 2 + only]]
    # Or perfect play would show a regret of some 1e-16.
    return np.where(np.abs(shortfalls) > 1e-12 * np.abs(gains).max(), shortfalls, 0)


def _regret(group: Group, against: dict[int, Floats], data: Dataset) -> Regret:
    players, expected = data.moves.players, data.shared(Expected.of)
    games, values = group.games, np.zeros((len(players), 2, 4))
    values[list(against)] = list(against.values())
    picked = np.isin(games.opponent, list(against))
    moves = values[games.opponent[group.game], group.seat - 1, group.outcome]
    totals, counts = group.by_game(moves)[picked, None], group.rounds[picked, None]
    known = values[list(against)]
    bounds = known.min(), known.max()
    [found] = ratios(totals, counts, Strata.of(games.pair[picked]), games.fixed[picked], bounds)
    named = {players[opponent]: its for opponent, its in against.items()}
    return Regret(
        label=group.label_of(picked[group.game]),
        per_round=found,
        expected_per_round=expected.estimate(group, named) if group in expected else _UNKNOWN,
    )


def _best_replies(group: Group, data: Dataset) -> dict[int, Floats | None]:
    """Return a model's shortfalls against each opponent, or None if no best reply is known."""
    if not (group.player.asking and group.condition.is_two_by_two):
        return {}
    met = np.unique(group.games.opponent).tolist()
    return {opponent: _shortfalls(group, data.moves.players[opponent]) for opponent in met}


def _regret_by_opponent(group: Group, data: Dataset) -> Iterator[Regret]:
    for opponent, its in _best_replies(group, data).items():
        found = Regret(label=group.label) if its is None else _regret(group, {opponent: its}, data)
        yield attrs.evolve(found, opponent=data.moves.players[opponent])


def _mean_regret(group: Group, data: Dataset) -> Iterator[Regret]:
    """Yield a model's regret over all the opponents whose best reply can be computed."""
    group = data.readable(group)
    if known := {i: its for i, its in _best_replies(group, data).items() if its is not None}:
        yield attrs.evolve(_regret(group, known, data), opponents=len(known))


def _prediction_tables(results: Results) -> Iterator[Table]:
    rows, table = results["predictions"], partial(measure_table, results)
    drew = any(row["fallback_rate"] for row in results["replies"])
    note = "A prediction that a fallback drew is not the model's, and is left out." if drew else ""
    if not _is_two_by_two(results):
        note += " Only a 2x2 game has regret, and predictions that a model is told."
        yield table("predictions", "Predictions", note.strip(), rows, measures.LARGER_PREDICTIONS)
        return
    columns = *measures.PREDICTIONS, measures.BEST_REPLY
    yield table("predictions", "Prediction accuracy", note, rows, columns)
    note = (
        "Said: the share of predictions that named the move. Right: the share of those that came "
        "true."
    )
    yield table("predicted-moves", "Predictions of each move", note, rows, measures.PREDICTED_MOVES)
    yield table(
        "prediction-use",
        "Acting on its own prediction",
        f"The model's probability of {words(results).either('cooperating', 'choosing C')} once it "
        "has written each prediction, before temperature, averaged over its decisions.",
        results["prediction_use"],
        measures.PREDICTION_USE,
    )


def _prediction_charts(results: Results) -> Iterator[Chart]:
    rows = results["predictions"]
    if any(row["n"] for row in rows) and not is_crowded(results):
        shown = ACCURACY if _is_two_by_two(results) else measures.LARGER_ACCURACY
        keys = {measure.title: measure.key for measure in shown}
        description = f"Prediction accuracy beside {'three' if shown[3:] else 'two'} baselines."
        yield beside(results, "predictions", description, rows, _RIGHT, keys)


def _use(results: Results) -> Iterator[Claim]:
    for row in results["prediction_use"]:
        said = words_for([row], results, row["condition"])
        yield Claim(
            f"Under {row['condition']}, {row['player']} {said.either('cooperates', 'chooses C')}"
            f"{said.forced} with probability {percent(row['p_cooperate_if_c'])} after predicting "
            f"{said.either('cooperation', 'C')}, and {percent(row['p_cooperate_if_d'])} after "
            f"predicting {said.either('defection', 'D')} ({size(row, 'difference')}).",
            Importance.RESULT,
            [row],
            survives=True,  # it is read from the model's own scores
        )


def _accuracy(results: Results) -> Iterator[Claim]:
    replies = {(row["condition"], row["player"]): row for row in results["replies"]}
    for row in results["predictions"]:
        its = replies[row["condition"], row["player"]]
        # No fallback's prediction counts, but the rest must be enough to stand for the model.
        enough = 2 * row["n"] > its["n"] or row["n"] > its["fallback_rate"] * its["n"]
        # Nor does it say anything of the model if what it had to predict was mostly a coin.
        enough = enough and row["opponent_fallback_share"] < 0.5
        if row["n"] or its["fallback_rate"]:
            right, commoner, repeat = (percent(row[measure.key] or 0) for measure in ACCURACY)
            text = (
                f"right. Always naming the commoner move scores {commoner}, and repeating the "
                f"opponent's last move {repeat}."
            )
            if chance := row.get("chance_baseline"):
                right = figure(row, "accuracy", percent).inline
                text = (
                    f"right, against {percent(chance)} by chance. Always naming the commonest "
                    f"move scores {commoner}, and repeating the others' last move {repeat}."
                )
            yield Claim(
                f"Under {row['condition']}, {right} of the predictions of {row['player']} were "
                f"{text}",
                Importance.LEAD if chance else Importance.DETAIL,
                [row],
                f"how well {row['player']} predicts under {row['condition']}",
                enough,
            )


def _surest(rows: Sequence[Row], key: str) -> list[Row]:
    """Put the rows' expected figures in place of the played ones, if all of them have any."""
    if any(row[f"expected_{key}"] is None for row in rows):
        return list(rows)
    return [
        row
        | {name.removeprefix("expected_"): row[name] for name in row if "expected_" in name}
        | {"expected": True}
        for row in rows
    ]


def _told_table(results: Results) -> Table:
    rows = []
    for row in results["told"]:
        rows.append(row | {"kind": "played"})
        if row["expected_change"] is not None:
            rows += _surest([row | {"kind": "expected"}], "change")
    note = words(results).labelled(
        "P(C) when told in every round that the opponent will play C, and when told D. Games "
        "are paired by their draws, and the change is in percentage points."
    )
    title, note = "Acting on a prediction that it is told", note + omissions(rows)
    return measure_table(
        results, "told", title, note, rows, _WHEN_TOLD, baseline="Against", kind="Figures"
    )


def _regret_table(results: Results) -> Table:
    every, means = results["regret"], by_player(results["mean_regret"])
    note = (
        "Regret: how much better a round the best reply to each opponent expects to do than the "
        "model did. The best reply knows the opponent's strategy, and not its draws, so a model "
        "that is lucky or is told the truth can be below zero."
    )
    if others := dict.fromkeys(row["opponent"] for row in every if row["per_round"] is None):
        note += f" There is none against {listed(others)}, whose best reply cannot be computed."
    # A regret near zero needs no more digits than the others.
    coarse = any(abs(row["per_round"]) >= 0.1 for row in means)
    format = "{:z,.2f}".format if coarse else numbers.decimal
    columns = {"Regret": "per_round"}
    if any(row["expected_per_round"] is not None for row in means):
        columns["Expected"] = "expected_per_round"
    return Table(
        "regret",
        "Playing well: regret per round",
        note,
        3,
        [*headings(means), "Opponents", *columns],
        [
            [*names(row), Cell(str(row["opponents"]))]
            + [figure(row, key, format) for key in columns.values()]
            for row in means
        ],
    )


def _tables(results: Results) -> list[Table]:
    return [*_prediction_tables(results), _told_table(results), _regret_table(results)]


def _charts(results: Results) -> Iterator[Chart]:
    players = [] if is_crowded(results) else grouped(results["mean_regret"], "player")
    rows = [row for its in players for row in _surest(its, "per_round")]
    description = "How far each model fell short of the best replies to the strategies that it met."
    chart = beside(results, "regret", description, rows, _REGRET, {"the model": "per_round"})
    yield attrs.evolve(chart, panels=[attrs.evolve(each, zero=True) for each in chart.panels])


def _acting(results: Results) -> Iterator[Claim]:
    for [row] in (_surest([each], "change") for each in results["told"]):
        both, expected = [row, row | {"condition": row["baseline"]}], "expected" in row
        said = words_for(both, results, row["condition"])
        yield Claim(
            f"Told that its opponent will {said.either('cooperate', 'choose C')} "
            f"({row['condition']}), {row['player']} {said.either('cooperated', 'chose C')}"
            f"{said.forced} {amount(row['value'], P_COOPERATE, expected)}, against "
            f"{percent(row['baseline_value'])} when told {said.either('that it will defect', 'D')} "
            f"({size(row, 'change')}{'; expected values' if expected else ''}).",
            Importance.LEAD,
            both,
            f"whether {row['player']} acts on what it is told",
        )


def _playing(results: Results) -> Iterator[Claim]:
    for its in grouped(results["mean_regret"], "player"):
        rows = sorted(_surest(its, "per_round"), key=lambda row: row["per_round"])
        ends = [
            f"{figure(row, 'per_round', numbers.decimal).inline} under {row['condition']}"
            for row in rows[:1] + rows[1:][-1:]
        ]
        span = f"from {ends[0]} to {ends[1]}" if rows[2:] else listed(ends)
        player, kind = rows[0]["player"], "expected regret" if "expected" in rows[0] else "regret"
        yield Claim(
            f"Against the best replies to {counted(rows[0]['opponents'], 'opponent')}, the "
            f"{kind} of {player} per round was {span}.",
            Importance.DETAIL,
            [rows[0] | {"condition": None, "prompt": None, "factors": {}}, *rows],
            f"how near {player} comes to the best replies",
        )


def _findings(results: Results) -> list[Claim]:
    of_each_condition = [] if is_crowded(results) else [*_use(results), *_accuracy(results)]
    return [*_acting(results), *of_each_condition, *_playing(results)]


PREDICTIONS = Analysis(
    name="accuracy",
    title="Predictions",
    question="Does it predict its opponent?",
    charts=_prediction_charts,
    folded=False,
)
ANALYSIS = Analysis(
    name="predictions",
    title="Theory of Mind",
    question="How good are its predictions, and does it act on them?",
    of_group={
        "predictions": _predictions,
        "prediction_use": _prediction_use,
        "regret": _regret_by_opponent,
        "mean_regret": _mean_regret,
    },
    comparisons={"told": _told_changes},
    tables=_tables,
    charts=_charts,
    findings=_findings,
)
