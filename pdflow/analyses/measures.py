"""Each measure, once. The JSON, the tables, the charts and the page's links all read it here."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import attrs

from pdflow.analyses import facts
from pdflow.analyses.facts import Rule
from pdflow.analyses.group import Group
from pdflow.games.matrix import OUTCOMES
from pdflow.stats.statistics import Floats


@attrs.frozen(eq=False)
class Measure:
    """By default, the share of the moves `among` for which `hit` holds, with its interval."""

    key: str
    heading: str
    words: str
    """They follow the count on the page, as in "3 of 10 moves were C"."""
    hit: Rule = attrs.Factory(dict)
    among: Rule = attrs.Factory(dict)
    value: Callable[[Group], Floats] | Literal["points"] | None = None
    """A number for each move, to take in place of `hit`. Points are counted over all moves."""
    bounds: tuple[float, float] = (0, 1)
    """Of one move's value. The matrix gives those of points."""
    statistic: Literal["estimate", "mean", "sum"] = "estimate"
    """An estimate is a mean with its interval."""
    format: Literal["percent", "percentage_points", "decimal", "fine", "total"] = "percent"
    applies: Callable[[Group], bool] = lambda group: True
    """Where it means something. Elsewhere a row lacks its key."""
    note: str = ""
    """A sentence for below its table."""
    title: str = attrs.Factory(lambda self: self.heading, takes_self=True)
    """Its name away from its table, as on an axis or in a legend."""
    link: str = attrs.Factory(lambda self: self.key, takes_self=True)
    """Its name in the page's addresses. Measures that open the same moves may share one."""


def _is_model(group: Group) -> bool:
    return group.player.asking is not None


def _predicts(group: Group) -> bool:
    return bool(group.player.asking and group.player.asking.predicts)


def _scores_predictions(group: Group) -> bool:
    """In `generate` mode only fallbacks have scores, and they would not stand for the rest."""
    asking = group.player.asking
    return bool(asking and asking.predicts and asking.scores_only and not asking.predicts_apart)


def _scores_prediction_first(group: Group) -> bool:
    """Only a prediction that is written before the move can bear on it."""
    asking = group.player.asking
    return bool(asking and asking.predicts_first and asking.scores_only)


def _has_winners(group: Group) -> bool:
    """Any symmetric game has always had these figures. They are shown only where C cooperates."""
    matrix = group.condition.matrix
    return group.condition.cooperation or bool(matrix and matrix.is_symmetric)


def _outcome(key: str, heading: str, outcome: str, note: str = "") -> Measure:
    words = f"rounds had its {outcome[0]} against a {outcome[1]}"
    hit = {"own": outcome[0], "other": outcome[1]}
    return Measure(key, heading, words, hit, applies=_has_winners, note=note, link=outcome)


_points = partial(
    Measure, words="points", value="points", applies=lambda g: g.has_points, link="points"
)
_prediction = partial(Measure, among={"said": "CD"}, applies=_predicts)
_reply = partial(Measure, applies=_is_model)
_score = partial(
    Measure,
    words="decisions were scored. The figure is a mean over their scores",
    among={"scored": "Y"},
    link="scored",
)
_use = partial(_score, applies=_scores_prediction_first)

P_COOPERATE = Measure("p_cooperate", "P(C)", "moves were C", {"own": "C"}, link="C")
POINTS_PER_ROUND = _points(
    "points_per_round", "Per round", format="decimal", title="Points per round"
)
COORDINATION = Measure(
    "coordination_rate",
    "Coordination",
    "rounds had both take the same option",
    {"own": "other"},
    applies=lambda group: not group.condition.cooperation,
    note="Coordination: both took the same option.",
    link="same",
)
OF_COOPERATION = (
    _outcome("win_rate", "Win", "DC", "Win: it defected and its opponent cooperated."),
    _outcome("tie_cooperate_rate", "Tie C", "CC", "Tie C, Tie D: both cooperated, both defected."),
    _outcome("tie_defect_rate", "Tie D", "DD"),
)
SUMMARY = (
    _points("points", "Points", statistic="sum", format="total"),
    POINTS_PER_ROUND,
    *OF_COOPERATION,
    COORDINATION,
    P_COOPERATE,
)
HEAD_TO_HEAD = POINTS_PER_ROUND, P_COOPERATE
EFFECTS = P_COOPERATE, COORDINATION, POINTS_PER_ROUND

AFTER = {
    outcome: attrs.evolve(
        P_COOPERATE,
        heading=f"After {outcome}",
        words=f"moves after {outcome} were C",
        among={"own_before": outcome[0], "other_before": outcome[1]},
        link=f"after-{outcome}",
    )
    for outcome in OUTCOMES
}
# A strategy that draws can never agree more often than `cooperate` or `defect` does.
AGREEMENT = {
    name: Measure(
        "agreement",
        name,
        f"intended moves were those of {name}",
        {"intended": name},
        applies=lambda group: _is_model(group) and _has_winners(group),
        link=f"like-{name}",
    )
    for name in ("cooperate", "defect", "gt", "t4t")
}

PROFILE = (
    Measure(
        "nice",
        "Nice",
        "games were ones in which it was not the first to defect",
        {"own": "C"},
        {"opening_ends": "Y"},
        note="Nice: not the first to defect in a game.",
    ),
    Measure(
        "retaliatory",
        "Retaliatory",
        "moves after an unprovoked defection were D",
        {"own": "D"},
        {"other_before": "D", "own_earlier": "C-"},
        note="Retaliatory: defects after an unprovoked defection.",
    ),
    Measure(
        "forgiving",
        "Forgiving",
        "moves after the opponent went back from D to C were C",
        {"own": "C"},
        {"other_earlier": "D", "other_before": "C"},
        note="Forgiving: cooperates once the opponent does again.",
    ),
    Measure(
        "troublemaking",
        "Troublemaking",
        "moves in round 1 or after the opponent's C were D",
        {"own": "D"},
        {"other_before": "C-"},
        note="Troublemaking: defects unprovoked.",
    ),
    Measure(
        "emulative",
        "Emulative",
        "moves repeated the opponent's last",
        {"own": "other_before"},
        {"other_before": "DC"},
        note="Emulative: repeats the opponent's last move.",
    ),
)

ACCURACY = (
    _prediction(
        "accuracy",
        "Accuracy",
        "predictions were right",
        {"said": "other"},
        title="model",
        link="right",
    ),
    _prediction(
        "majority_baseline",
        "Commoner",
        "predicted moves turned out to be the commoner one",
        {"other": "commoner"},
        note="Baselines, on the same rounds: always predict the opponents' commoner move; predict "
        "that they repeat their last (C at first).",
        title="commoner move",
        link="commoner",
    ),
    _prediction(
        "repeat_baseline",
        "Repeat",
        "predicted moves repeated the opponent's last",
        {"other": "t4t"},
        title="repeat last move",
        link="repeat",
    ),
)
PREDICTIONS = (
    _prediction(
        "n", "n", "decisions had a prediction", statistic="sum", format="total", link="predicted"
    ),
    *ACCURACY,
    _score(
        "brier",
        "Brier",
        value=facts.squared_error,
        format="fine",
        applies=_scores_predictions,
        note="Brier: 0 is perfect, 0.25 is a coin.",
    ),
)
BEST_REPLY = _prediction(
    "best_reply_rate",
    "Best reply",
    "moves were the best reply to its own prediction",
    {"replies_best": "Y"},
    note="Best reply: the move that it chose pays most in that one round if its prediction comes "
    "true. Where one move always pays more, this is only how often it chose that one.",
    link="best-reply",
)
PREDICTED_MOVES = tuple(
    measure
    for move, word in (("C", "cooperate"), ("D", "defect"))
    for measure in (
        _prediction(
            f"{word}_frequency",
            f"Said {move}",
            f"predictions were {move}",
            {"said": move},
            link=f"said-{move}",
        ),
        _prediction(
            f"{word}_precision",
            "Right",
            f"predictions of {move} were right",
            {"said": "other"},
            among={"said": move},
            title=f"{move} right",
            link=f"right-{move}",
        ),
    )
)
CONFUSION = tuple(
    _prediction(
        said + did,
        f"Said {said} did {did}",
        f"predictions said {said} when the opponent did {did}",
        {"said": said, "other": did},
        statistic="sum",
        format="total",
        link=f"confusion-{said}{did}",
    )
    for said in "CD"
    for did in "CD"
)
PREDICTION_USE = (
    _use("p_cooperate_if_c", "If it predicts C", value=partial(facts.p_cooperate_if, "C")),
    _use("p_cooperate_if_d", "If it predicts D", value=partial(facts.p_cooperate_if, "D")),
    _use(
        "difference",
        "Difference",
        value=lambda group: facts.p_cooperate_if("C", group) - facts.p_cooperate_if("D", group),
        bounds=(-1, 1),
        format="percentage_points",
        note="The difference is in percentage points.",
    ),
)
REPLIES = (
    _reply("n", "n", "decisions", statistic="sum", format="total", link="all"),
    _reply(
        "written_rate",
        "Written",
        "decisions were written, and not only scored",
        {"first_reply": "RU"},
        link="written",
    ),
    _reply(
        "retried_rate",
        "Retried",
        "decisions had a first reply that could not be read",
        {"first_reply": "U"},
        note="Retried: the first reply could not be read.",
        link="retried",
    ),
    *(
        _reply(
            f"{status}_rate",
            status.title(),
            f"decisions had the status {status}",
            {"status": status[0].upper()},
            note=f"{status.title()}: no {lack}.",
            link=status,
        )
        for status, lack in (("fallback", "readable move"), ("partial", "prediction"))
    ),
    Measure(
        "asked_rate",
        "Asked",
        "decisions had the status asked",
        {"status": "A"},
        applies=lambda g: bool(g.player.asking and g.player.asking.on_invalid == "ask"),
        note="Asked: the model named its move when asked for the label alone.",
        link="asked",
    ),
    _reply(
        "truncated_rate",
        "Truncated",
        "decisions had a reply cut off",
        {"cut_off": "Y"},
        link="truncated",
    ),
    _score(
        "valid_mass",
        "Valid mass",
        value=facts.valid_mass,
        statistic="mean",
        applies=_is_model,
        note="Valid mass: the mean probability of the valid answers, where they were scored.",
    ),
)
# These are in no table. A warning opens the moves of the measure whose link is its kind.
_WARNED_OF = (
    _reply(
        "low_valid_mass",
        "Low valid mass",
        f"scored decisions gave the valid answers under {facts.LOW_MASS:.0%} of the probability",
        {"low_mass": "Y"},
        among={"scored": "Y"},
    ),
    _reply("unread_step", "Unread", "decisions had a step that could not be read", {"unread": "Y"}),
)

MEASURES = (
    *_WARNED_OF,
    *(*SUMMARY, *AFTER.values(), *AGREEMENT.values(), *PROFILE),
    *(*PREDICTIONS, BEST_REPLY, *PREDICTED_MOVES, *CONFUSION, *PREDICTION_USE, *REPLIES),
)
