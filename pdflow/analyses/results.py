"""Every figure of a run. docs/reference/report.md lists the keys, which scripts rely on."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from pdflow.analyses import cautions, fallbacks, mind, rows, steps
from pdflow.analyses.comparisons import comparisons
from pdflow.analyses.effects import effects
from pdflow.analyses.evolution import evolution
from pdflow.analyses.expected import Expected
from pdflow.analyses.feed import moves_of
from pdflow.analyses.group import Group, Row, groups
from pdflow.analyses.methods import methods
from pdflow.analyses.moves import Moves
from pdflow.analyses.people import beside_people
from pdflow.analyses.profile import profile
from pdflow.analyses.shares import strategies
from pdflow.analyses.strategy_methods import strategy_methods
from pdflow.analyses.study import comparison
from pdflow.runs.stored import StoredRun

Results = dict[str, Any]

_ON_OTHER_GAMES = "strategies", "mean_regret"
"""Parts that, like all changes, leave out a readable player's games against unreadable models."""


def analyse(
    moves: Moves, baseline: str | None = None, candidates: Sequence[str] | None = None
) -> dict[str, list[Row]]:
    """All that the moves alone can tell."""
    expected = Expected.of(moves)
    others = {(group.condition.name, group.name): group for group in fallbacks.other_games(moves)}
    # The parts that have rows for each player and condition.
    parts: dict[str, Callable[[Group], Iterable[Row]]] = {
        "summary": rows.summary,
        "expected": expected.rows,
        "conditional": rows.conditional,
        "by_round": partial(rows.by_round, longest=int(moves.length.max())),
        "head_to_head": partial(rows.head_to_head, players=moves.players),
        "predictions": rows.predictions,
        "prediction_use": rows.prediction_use,
        "regret": partial(mind.regret, players=moves.players, expected=expected),
        "mean_regret": partial(mind.mean_regret, players=moves.players, expected=expected),
        "questions": steps.questions,
        "resemblance": rows.resemblance,
        "replies": rows.replies,
        "strategies": partial(strategies, names=candidates),
        "profile": profile,
    }
    found: dict[str, list[Row]] = {part: [] for part in (*parts, "other_games", "study")}
    models, judged_models, compared = [], [], []
    has_models = len(moves.answers) > 0
    for group in groups(moves):
        judged = others.get((group.condition.name, group.name), group)
        for part, rows_of in parts.items():
            found[part] += rows_of(judged if part in _ON_OTHER_GAMES else group)
        if judged is not group:
            found["other_games"] += rows.summary(judged)
        if group.player.asking:
            models.append(group)
            judged_models.append(judged)
        # With no model to study, the factors can only be about the strategies.
        if group.player.asking if has_models else group.condition.factors:
            compared += [] if group.condition.repeats else [judged]
    found["conditions"], found["by_seat"] = list(rows.conditions(moves)), list(rows.by_seat(moves))
    found["warnings"] = [
        *cautions.about_moves(moves, found["summary"]),
        *cautions.about_models(models),
    ]
    every = list(comparisons(compared, baseline))
    found["effects"] = effects(each for each in every if not each.other)
    expected = _without(expected, others.values())
    found["expected_effects"] = expected.effects(
        [each for each in every if not each.other], found["effects"]
    )
    found["told"] = list(mind.told(judged_models, expected))
    found["interactions"] = effects(each for each in every if each.other)
    found["evolution"] = list(evolution(moves))
    found["people"] = list(beside_people(moves, found))
    return found


def _without(expected: Expected, judged: Iterable[Group]) -> Expected:
    """The corrected games, less those that the groups leave out."""
    games = dict(expected.games)
    for group in (group for group in judged if group in expected):
        key = group.condition.name, group.name
        games[key] = [g for g in games[key] if g.meeting.opponent(group.name) not in group.left_out]
    return Expected(games)


def results(run: StoredRun, candidates: Sequence[str] | None = None) -> Results:
    """The report adds its `findings` to these."""
    found = analyse(moves_of(run), run.design.baseline, candidates)
    found["warnings"][:0] = cautions.about_design(run.design, found["summary"])
    found["study"] = list(comparison(run.design, run.manifest.models, found))
    # An unfinished run shows neither evolution nor people.
    sentences = [methods(run, found), *(() if run.caution else strategy_methods(found))]
    return {"digest": run.digest, **found, "methods": " ".join(sentences)}
