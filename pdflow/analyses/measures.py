"""Each measure, once, and how it is taken. The JSON, tables, charts and links all read it here."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any, Literal

import attrs
import numpy as np
from numpy.typing import NDArray

from pdflow.analyses.facts import (
    Rule,
    holds,
    in_doubt,
    is_settled,
    p_cooperate_if,
    squared_error,
    valid_mass,
)
from pdflow.analyses.moves import LOW_MASS, Group
from pdflow.analyses.result import Figures, Label, suffixed
from pdflow.games.game import MOST_PARTS, Action, Figure, Game, Round, consensus
from pdflow.games.matrix import OUTCOMES
from pdflow.games.rules import GAMES
from pdflow.stats.statistics import Allowance, Estimate, Flags, Floats


@attrs.frozen(eq=False)
class Measure:
    """A figure of a player's moves: by default, the share of those `among` where `hit` holds."""

    key: str
    heading: str
    words: str
    """The words after the count on the page, as in "3 of 10 moves were C"."""
    hit: Rule = attrs.Factory(dict)
    among: Rule = attrs.Factory(dict)
    value: Callable[[Group], Floats] | Literal["points"] | None = None
    """A number for each move, in place of `hit`. A move whose number is NaN does not count."""
    bounds: tuple[float, float] = (0, 1)
    """The least and the most of one move's value. The game gives those of points."""
    statistic: Literal["estimate", "mean", "sum"] = "estimate"
    """An estimate is a mean with its interval."""
    format: Literal["percent", "percentage_points", "decimal", "fine", "total"] = "percent"
    applies: Callable[[Group], bool] = lambda group: True
    """Whether the measure means something for a group. If not, the group's rows lack its key."""
    note: str = ""
    """A sentence for below its table."""
    title: str = attrs.Factory(lambda self: self.heading, takes_self=True)
    """The name away from its table, as on an axis or in a legend."""
    link: str = attrs.Factory(lambda self: self.key, takes_self=True)
    """The name in the page's addresses. Measures that open the same moves may share one."""
    figure: Figure | None = None
    """The game's own figure, if it is one."""
    part: str = ""
    """The label whose share it is, if the figure has several."""

    @property
    def of_moves(self) -> bool:
        """Whether it measures what was played, and not the points that this earned."""
        return self.value != "points"

    @property
    def in_sentence(self) -> str:
        """The title within a sentence. Labels keep their capitals."""
        return self.title if self.title.startswith("P(") else self.title[0].lower() + self.title[1:]


def _is_prompted(group: Group) -> bool:
    return bool(group.player.asking and group.player.asking.is_prompted)


def _predicts(group: Group) -> bool:
    return bool(group.player.asking and group.player.asking.predicts)


def _scores_predictions(group: Group) -> bool:
    """Tell whether all predictions were scored. Fallbacks' scores would not stand for the rest."""
    asking = group.player.asking
    return bool(asking and asking.predicts and asking.scores_only and not asking.predicts_apart)


def _scores_prediction_first(group: Group) -> bool:
    """Tell whether a scored prediction comes before the move, and so can bear on it."""
    asking = group.player.asking
    return bool(asking and asking.predicts_first and asking.scores_only)


def _has_winners(group: Group) -> bool:
    """Tell whether a group has rates of outcomes. They are shown only where C cooperates."""
    matrix = group.condition.matrix
    return group.condition.cooperation or bool(matrix and matrix.is_symmetric)


def _outcome(key: str, heading: str, outcome: str, note: str = "") -> Measure:
    words = f"rounds had its {outcome[0]} against a {outcome[1]}"
    hit = {"own": outcome[0], "other": outcome[1]}
    return Measure(key, heading, words, hit, applies=_has_winners, note=note, link=outcome)


_points = partial(
    Measure, words="points", value="points", applies=lambda g: g.has_points, link="points"
)
_prediction = partial(
    Measure, among={"said": "CD"}, applies=lambda g: _predicts(g) and g.condition.is_two_by_two
)
_reply = partial(Measure, applies=_is_prompted)
_score = partial(
    Measure,
    words="decisions were scored. The figure is a mean over their scores",
    among={"scored": "Y"},
    link="scored",
)
_use = partial(_score, applies=_scores_prediction_first)

P_COOPERATE = Measure(
    "p_cooperate",
    "P(C)",
    "moves were C",
    {"own": "C"},
    applies=lambda group: group.condition.is_two_by_two,
    link="C",
)
POINTS_PER_ROUND = _points(
    "points_per_round", "Per round", format="decimal", title="Points per round"
)
COORDINATION = Measure(
    "coordination_rate",
    "Coordination",
    "rounds had both take the same option",
    {"own": "other"},
    applies=lambda group: group.condition.is_two_by_two and not group.condition.cooperation,
    note="Coordination: both took the same option.",
    link="same",
)
OF_COOPERATION = (
    _outcome("win_rate", "D alone", "DC", "D alone: it defected and its opponent cooperated."),
    _outcome("tie_cooperate_rate", "Both C", "CC"),
    _outcome("tie_defect_rate", "Both D", "DD"),
)


@cache
def of_figure(figure: Figure, part: str = "") -> Measure:
    """Return the measure of a game's figure. One label's share has the key KEY.LABEL."""

    def value(group: Group) -> Floats:
        if not part:
            return group.per_round(figure.value)
        return group.per_round(lambda *move: figure.value(*move) == part)

    def applies(group: Group) -> bool:
        game = group.condition.game
        if figure not in game.figures:
            return False
        return not (part and figure.parts) or part in figure.parts(game)

    return Measure(
        f"{figure.key}.{part}" if part else figure.key,
        part or figure.title,
        f"rounds count for {figure.meaning}",
        value=value,
        format="decimal" if figure.most else "percent",
        applies=applies,
        note=f"{figure.title}: {figure.meaning}.",
        title=f"{figure.title} of {part}" if part else figure.title,
        figure=figure,
        part=part,
    )


def parts_of(measure: Measure, group: Group, most: float = MOST_PARTS) -> list[Measure]:
    """Return a measure for each label's share, or else the measure itself."""
    figure = measure.figure
    if not (figure and figure.parts) or measure.part:
        return [measure]
    parts = figure.parts(group.condition.game) if measure.applies(group) else ()
    return [of_figure(figure, part) for part in parts] if len(parts) <= most else []


def taken(measures: Iterable[Measure], group: Group, most: float = MOST_PARTS) -> list[Measure]:
    """Return the measures that apply to a group, with one for each part of a figure."""
    return [part for m in measures if m.applies(group) for part in parts_of(m, group, most)]


def among_keys(measures: Iterable[Measure], keys: Iterable[str]) -> list[Measure]:
    """Return the measures that these keys name, with one for each part of a figure."""
    known, found = dict.fromkeys(keys), []
    for measure in measures:
        if (figure := measure.figure) and figure.parts and not measure.part:
            split = (key.partition(".") for key in known)
            parts = [part for whole, _, part in split if whole == measure.key]
            found += [of_figure(figure, part) for part in parts] if len(parts) <= MOST_PARTS else []
        elif measure.key in known:
            found.append(measure)
    return found


OF_GAMES = [*map(of_figure, dict.fromkeys(each for game in GAMES for each in game.FIGURES))]
"""The games' own measures, each for the ranking, the effects and the figures by round."""
SUMMARY = (
    _points("points", "Points", statistic="sum", format="total"),
    POINTS_PER_ROUND,
    *OF_COOPERATION,
    COORDINATION,
    P_COOPERATE,
    *OF_GAMES,
)
HEAD_TO_HEAD = POINTS_PER_ROUND, P_COOPERATE
EFFECTS = P_COOPERATE, COORDINATION, *OF_GAMES, POINTS_PER_ROUND
WITH_EXPECTATION = P_COOPERATE, COORDINATION, POINTS_PER_ROUND
"""The measures that have expected values."""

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
        applies=lambda group: bool(group.player.asking) and _has_winners(group),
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
        value=squared_error,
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
    )
    for said in "CD"
    for did in "CD"
)
PREDICTION_USE = (
    _use("p_cooperate_if_c", "If it predicts C", value=partial(p_cooperate_if, "C")),
    _use("p_cooperate_if_d", "If it predicts D", value=partial(p_cooperate_if, "D")),
    _use(
        "difference",
        "Difference",
        value=lambda group: p_cooperate_if("C", group) - p_cooperate_if("D", group),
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
        value=valid_mass,
        statistic="mean",
        applies=_is_prompted,
        note="Valid mass: the mean probability of the valid answers, where they were scored.",
    ),
)
# These are in no table. A warning opens the moves of the measure whose link is its kind.
_WARNED_OF = (
    _reply(
        "low_valid_mass",
        "Low valid mass",
        f"scored decisions gave the valid answers under {LOW_MASS:.0%} of the probability",
        {"low_mass": "Y"},
        among={"scored": "Y"},
    ),
    _reply("unread_step", "Unread", "decisions had a step that could not be read", {"unread": "Y"}),
)

MEASURES = (
    *_WARNED_OF,
    *(*SUMMARY, *AFTER.values(), *AGREEMENT.values(), *PROFILE),
    *(*PREDICTIONS, BEST_REPLY, *PREDICTED_MOVES, *PREDICTION_USE, *REPLIES),
)


# In a larger game, a prediction names what the others do in the seat's first stage: their commonest
# label, or their rounded mean amount. It is held as an index into the seat's options.


def _options(game: Game, seat: int) -> Sequence[Action]:
    return game.predictable(game.first_turns[seat])


def _truth(game: Game, round: Round, seat: int) -> int | None:
    """Return the right prediction, unless the seat had seen it already."""
    turn = game.first_turns[seat]
    if game.facing[turn][0] < len(game.earlier(round, game.turns[turn][0])):
        return None
    return _options(game, seat).index(consensus([round[other] for other in game.facing[turn]]))


def has_prediction(group: Group) -> Flags:
    """Mark a larger game's moves that came with the model's own prediction of something unseen."""
    flags: Flags = (group.answers["predicted"] >= 0) & ~np.isnan(group.per_round(_truth))
    return flags


def _over_predictions(
    key: str, heading: str, number: Callable[[Group, Floats], Any], **keys: Any
) -> Measure:
    """Make a larger game's measure from a function of a group and each move's right prediction."""

    def value(group: Group) -> Floats:
        return np.where(has_prediction(group), number(group, group.per_round(_truth)), np.nan)

    keys.setdefault("applies", lambda g: _predicts(g) and not g.condition.is_two_by_two)
    return Measure(key, heading, "predictions", value=value, link="predictions", **keys)


def _commonest(group: Group, truth: Floats) -> int:
    return int(np.bincount(truth[has_prediction(group)].astype(int), minlength=1).argmax())


def _replies_best(group: Group, truth: Floats) -> Floats:
    game = group.condition.game

    @cache
    def best(seat: int, predicted: int) -> set[int]:
        others = (_options(game, seat)[predicted],) * (len(game.seats) - 1)
        worth = [
            game.preference((*others[: seat - 1], own, *others[seat - 1 :]), seat)
            for own in game.legal(game.stages[0].name, seat, ())
        ]
        most = max(worth)
        return {index for index, each in enumerate(worth) if each == most}

    columns = group.seat, group.answers["predicted"], group.answers["meant"]
    moves = zip(*(column.tolist() for column in columns), strict=True)
    hits = [meant in best(seat, predicted) for seat, predicted, meant in moves]
    return np.where(group.fallback, np.nan, hits)


LARGER_ACCURACY = (
    _over_predictions(
        "accuracy", "Accuracy", lambda g, truth: truth == g.answers["predicted"], title="model"
    ),
    _over_predictions(
        "chance_baseline",
        "Chance",
        lambda g, truth: g.per_round(lambda game, round, seat: 1 / len(_options(game, seat))),
        statistic="mean",
        note="Baselines, on the same rounds: predict at random; always predict what the others did "
        "most often; predict that they repeat their last (the first action at first).",
        title="chance",
    ),
    _over_predictions(
        "majority_baseline",
        "Commonest",
        lambda g, truth: truth == _commonest(g, truth),
        title="commonest move",
    ),
    _over_predictions(
        "repeat_baseline",
        "Repeat",
        lambda g, truth: truth == np.where(g.round > 0, np.roll(truth, 1), 0),
        title="repeat last move",
    ),
)
LARGER_PREDICTIONS = (
    _over_predictions("n", "n", lambda g, truth: 1, statistic="sum", format="total"),
    *LARGER_ACCURACY,
    _over_predictions(
        "best_reply_rate",
        "Best reply",
        _replies_best,
        applies=lambda g: LARGER_ACCURACY[0].applies(g) and len(g.condition.game.stages) == 1,
        note="Best reply: the move that it chose pays most in that one round if all others play "
        "what it predicted.",
    ),
)


@attrs.frozen(eq=False)
class Tally:
    """What a measure counted in each game."""

    amounts: Floats
    """The amount of each weight in each game."""
    weights: tuple[float, ...]
    counts: Floats
    """The moves that it was counted among."""
    bounds: tuple[float, float]
    allowance: Allowance | None = None
    """What the games' spread cannot show, if their luck was taken out."""

    @property
    def totals(self) -> Floats:
        totals: Floats = (self.amounts * self.weights).sum(-1)
        return totals

    @property
    def total(self) -> float:
        """The sum over all games: whole if the weights are, and rounded alike in any order."""
        total: float = 0
        for amount, weight in zip(self.amounts.sum(0).tolist(), self.weights, strict=True):
            total += (int(amount) if amount.is_integer() else amount) * weight
        return total


def per_move(measure: Measure, group: Group) -> tuple[Floats | Flags, Flags]:
    """Return what each move adds to a measure, and whether the move counts."""
    among = holds(group, measure.among)
    if isinstance(measure.value, str):
        return group.paid, among
    if not measure.value:
        return holds(group, measure.hit) & among, among
    values = measure.value(group)
    among &= ~np.isnan(values)
    return np.where(among, values, 0), among


def bounds_of(measure: Measure, group: Group) -> tuple[float, float]:
    """Return the least and the most that one move can add to a measure."""
    if measure.figure and measure.figure.most:
        return 0, measure.figure.most(group.condition.game)
    if measure.of_moves:
        return measure.bounds
    if group.payoffs:
        return min(group.payoffs), max(group.payoffs)
    return group.condition.point_bounds or group.condition.game.point_bounds


def tally(measure: Measure, group: Group) -> Tally:
    bounds = bounds_of(measure, group)
    if group.payoffs and not measure.of_moves:
        return Tally(group.payouts, group.payoffs, group.rounds, bounds)
    values, among = per_move(measure, group)
    counts = group.rounds if among.all() else group.by_game(among)
    return Tally(group.by_game(values)[:, None], (1,), counts, bounds)


def named(measure: Measure, group: Group, estimate: Estimate) -> Figures:
    """Put an estimate under its measure's key, marked as exact if the rules settle it."""
    if measure.statistic == "mean":
        return {measure.key: estimate.value}
    exact = is_settled(group, measure.hit, measure.among)
    return {measure.key: estimate.exact() if exact else estimate}


def measured(measures: Iterable[Measure], group: Group) -> Figures:
    """Take each of the measures that applies to the group."""
    row: Figures = {}
    for measure in taken(measures, group, math.inf):
        found = tally(measure, group)
        if measure.statistic == "sum":
            row[measure.key] = found.total
        else:
            totals, counts = found.totals[:, np.newaxis], found.counts[:, np.newaxis]
            [estimate] = group.estimates(totals, counts, found.bounds)
            row |= named(measure, group, estimate)
    return row


def fallback_slack(measure: Measure, group: Group) -> tuple[float, float]:
    """Return what a mean would lose and gain, had the moves in doubt been least or most."""
    if not group.holds_fallbacks:
        return 0, 0
    (values, among), doubtful = per_move(measure, group), in_doubt(group)
    # A move in doubt that did not count might have, so it stands at the mean until it is moved.
    stands = np.where(among, values, values.sum() / among.sum())[doubtful]
    size = int((among | doubtful).sum())
    down, up = (float((end - stands).sum() / size) for end in bounds_of(measure, group))
    return down, up


def with_bounds(measures: Iterable[Measure], group: Group, figures: Figures) -> Figures:
    """Add `KEY_bounds` for each of the measures: the least and the most that fallbacks allow."""
    bounds: Figures = {}
    for measure in taken(measures, group):
        if isinstance(found := figures.get(measure.key), Estimate) and found.value is not None:
            bounds[suffixed(measure.key, "bounds")] = [
                found.value + s for s in fallback_slack(measure, group)
            ]
    return figures | bounds


def labels_by_row(group: Group, row_of_move: NDArray[Any], rows: int) -> list[Label]:
    """Label each row with the shares of fallbacks among its own moves."""
    if not group.holds_fallbacks:
        return [group.label] * rows
    moves = np.maximum(np.bincount(row_of_move, minlength=rows), 1)
    own, other = (
        (np.bincount(row_of_move[flags], minlength=rows) / moves).tolist()
        for flags in (group.fallback, group.opponent_fallback)
    )
    shares = zip(own, other, strict=True)
    return [
        attrs.evolve(group.label, fallback_share=a, opponent_fallback_share=b) for a, b in shares
    ]
