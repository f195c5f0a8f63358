"""Theory of Mind in three parts: whether a model predicts, acts on that, and plays well."""

from collections.abc import Iterator, Sequence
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
from pdflow.analyses.layout import (
    MAX_PLAYERS,
    figure,
    headings,
    measure_table,
    names,
    omissions,
    panelled,
    point,
    size,
)
from pdflow.analyses.measures import ACCURACY, P_COOPERATE, POINTS_PER_ROUND, measured
from pdflow.analyses.moves import Group
from pdflow.analyses.result import Figures, Label, Result, Row, optional
from pdflow.analyses.results import Results, by_player, grouped, is_crowded, words, words_for
from pdflow.experiment.design import PROMPT
from pdflow.games.matrix import SEATS
from pdflow.presentation import numbers
from pdflow.presentation.numbers import percent
from pdflow.presentation.parts import Cell, Chart, Panel, Table
from pdflow.presentation.text import counted, fitting, listed
from pdflow.stats.statistics import Estimate, Floats, Strata, ratios

_UNKNOWN = Estimate(None, None)

_KINDS = {"played": "", "expected": "expected_"}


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
    if not against:
        return Regret(label=group.label)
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


def _met(group: Group) -> list[int]:
    has_regret = group.player.asking and group.condition.is_two_by_two
    return np.unique(group.games.opponent).tolist() if has_regret else []


def _known(group: Group, opponents: Sequence[int], players: Sequence[str]) -> dict[int, Floats]:
    return {i: its for i in opponents if (its := _shortfalls(group, players[i])) is not None}


def _regret_by_opponent(group: Group, data: Dataset) -> Iterator[Regret]:
    """Yield a model's regret against each opponent, with no figure if no best reply is known."""
    for opponent in _met(group):
        found = _regret(group, _known(group, [opponent], data.moves.players), data)
        yield attrs.evolve(found, opponent=data.moves.players[opponent])


def _mean_regret(group: Group, data: Dataset) -> Iterator[Regret]:
    """Yield a model's regret over all the opponents whose best reply can be computed."""
    group = data.readable(group)
    if against := _known(group, _met(group), data.moves.players):
        yield attrs.evolve(_regret(group, against, data), opponents=len(against))


def _prediction_tables(results: Results) -> Iterator[Table]:
    rows, said = results["predictions"], words(results)
    drew = any(row["fallback_rate"] for row in results["replies"])
    note = "A prediction that a fallback drew is not the model's, and is left out." if drew else ""
    if not _is_two_by_two(results):
        note += " Only a 2x2 game has regret, and predictions that a model is told."
        yield measure_table(
            "predictions", "Predictions", note.strip(), rows, measures.LARGER_PREDICTIONS
        )
        return
    columns = map(said.measure, (*measures.PREDICTIONS, measures.BEST_REPLY))
    yield measure_table("predictions", "Prediction accuracy", note, rows, columns)
    yield measure_table(
        "predicted-moves",
        "Predictions of each move",
        "Said: the share of predictions that named the move. Right: the share of those that came "
        "true.",
        rows,
        map(said.measure, measures.PREDICTED_MOVES),
    )
    yield measure_table(
        "prediction-use",
        "Acting on its own prediction",
        f"The model's probability of {said.either('cooperating', 'choosing C')} once it has "
        "written each prediction, before temperature, averaged over its decisions.",
        results["prediction_use"],
        map(said.measure, measures.PREDICTION_USE),
    )


def _prediction_charts(results: Results) -> Iterator[Chart]:
    players, left_out = panelled(results, [] if is_crowded(results) else results["predictions"])
    shown = ACCURACY if _is_two_by_two(results) else measures.LARGER_ACCURACY
    panels = [
        Panel(
            rows[0]["player"],
            "Predictions right, %",
            [[p for i, row in enumerate(rows) for p in point(i, row, m)] for m in shown],
            [row["condition"] for row in rows],
            (0, 100),
        )
        for rows in players
    ]
    yield Chart(
        "predictions",
        f"Prediction accuracy beside {'two' if shown is ACCURACY else 'three'} baselines.",
        [measure.title for measure in shown],
        panels if any(row["n"] for row in results["predictions"]) else [],
        left_out,
        series="figures",
    )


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


def _surest(row: Row, key: str) -> str:
    """The prefix of a row's expected figures if it has them, and else of the played ones."""
    return "expected_" if row[f"expected_{key}"] is not None else ""


def _told_table(results: Results) -> Table:
    rows, said = by_player(results["told"]), words(results)
    return Table(
        "told",
        "Acting on a prediction that it is told",
        said.labelled(
            "P(C) when told in every round that the opponent will play C, and when told D. Games "
            "are paired by their draws, and the change is in percentage points."
        )
        + omissions(rows),
        3,
        ["Player", "Conditions", "Figures", *map(said.labelled, ("Told C", "Told D", "Change"))],
        [
            [
                *map(Cell, (row["player"], f"{row['condition']} vs {row['baseline']}", kind)),
                figure(row, f"{prefix}value", numbers.percent),
                figure(row, f"{prefix}baseline_value", numbers.percent),
                figure(row, f"{prefix}change", numbers.percentage_points),
            ]
            for row in rows
            for kind, prefix in _KINDS.items()
            if row[f"{prefix}change"] is not None
        ],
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
    if any(_surest(row, "per_round") for row in means):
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


def _tables(results: Results) -> Iterator[Table]:
    yield from _prediction_tables(results)
    if _is_two_by_two(results):
        yield from (_told_table(results), _regret_table(results))


def _regret_panel(rows: Sequence[Row]) -> Panel:
    prefix = min(_surest(row, "per_round") for row in rows)
    key, conditions = f"{prefix}per_round", [row["condition"] for row in rows]
    points = [p for i, row in enumerate(rows) for p in point(i, row, POINTS_PER_ROUND, key)]
    axis = "Expected regret per round" if prefix else "Regret per round, as played"
    return Panel(rows[0]["player"], axis, [points], conditions, zero=True)


def _charts(results: Results) -> Iterator[Chart]:
    rows = [] if is_crowded(results) else results["mean_regret"]
    players, left_out = panelled(results, rows)
    conditions, cut = fitting(
        list(dict.fromkeys(row["condition"] for row in rows)), MAX_PLAYERS, "conditions"
    )
    yield Chart(
        "regret",
        "How far each model fell short of the best replies to the strategies that it met.",
        ["the model"],
        [_regret_panel([r for r in its if r["condition"] in conditions]) for its in players],
        left_out + cut,
        series="figures",
    )


def _acting(results: Results) -> Iterator[Claim]:
    for row in results["told"]:
        both = [row, row | {"condition": row["baseline"]}]
        said, prefix = words_for(both, results, row["condition"]), _surest(row, "change")
        c = amount(row[f"{prefix}value"], P_COOPERATE, bool(prefix))
        d = numbers.percent(row[f"{prefix}baseline_value"])
        yield Claim(
            f"Told that its opponent will {said.either('cooperate', 'choose C')} "
            f"({row['condition']}), {row['player']} {said.either('cooperated', 'chose C')}"
            f"{said.forced} {c}, against {d} when told {said.either('that it will defect', 'D')} "
            f"({size(row, f'{prefix}change')}{'; expected values' if prefix else ''}).",
            Importance.LEAD,
            both,
            f"whether {row['player']} acts on what it is told",
        )


def _playing(results: Results) -> Iterator[Claim]:
    for rows in grouped(results["mean_regret"], "player"):
        player, prefix = rows[0]["player"], min(_surest(row, "per_round") for row in rows)
        rows.sort(key=lambda row: row[f"{prefix}per_round"])
        ends = []
        for row in rows[:1] + rows[1:][-1:]:
            cell = figure(row, f"{prefix}per_round", numbers.decimal)
            ends.append(f"{cell.inline} under {row['condition']}")
        span = f"from {ends[0]} to {ends[1]}" if rows[2:] else listed(ends)
        yield Claim(
            f"Against the best replies to {counted(rows[0]['opponents'], 'opponent')}, the "
            f"{'expected ' if prefix else ''}regret of {player} per round was {span}.",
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
