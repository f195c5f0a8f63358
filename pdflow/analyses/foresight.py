"""How well a model predicts the others in a game that is no 2x2 game, and whether it acts on that.

A prediction names what the others do in the seat's first stage: their commonest label, or their
rounded mean amount.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from pdflow.analyses.measures import Measure
from pdflow.analyses.moves import Group
from pdflow.games.game import Action, Game, Round, consensus
from pdflow.stats.statistics import Flags, Floats


def _options(game: Game, seat: int) -> Sequence[Action]:
    return game.predictable(game.first_turns[seat])


def _truth(game: Game, round: Round, seat: int) -> int | None:
    """Return the index of the right prediction, unless the seat had seen it already."""
    turn = game.first_turns[seat]
    if game.facing[turn][0] < len(game.earlier(round, game.turns[turn][0])):
        return None
    return _options(game, seat).index(consensus([round[other] for other in game.facing[turn]]))


def counted(group: Group) -> Flags:
    """Mark the moves that came with the model's own prediction of something still unseen."""
    flags: Flags = (group.answers["predicted"] >= 0) & ~np.isnan(group.per_round(_truth))
    return flags


def _right(group: Group, truth: Floats) -> Flags:
    right: Flags = group.answers["predicted"] == truth
    return right


def _chance(group: Group, truth: Floats) -> Floats:
    return group.per_round(lambda game, round, seat: 1 / len(_options(game, seat)))


def _commonest(group: Group, truth: Floats) -> Flags:
    commonest: Flags = truth == np.bincount(truth[counted(group)].astype(int), minlength=1).argmax()
    return commonest


def _repeated(group: Group, truth: Floats) -> Flags:
    """Mark where the others did as in the last round. Round 1 expects the first action."""
    repeated: Flags = truth == np.where(group.round > 0, np.roll(truth, 1), 0)
    return repeated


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


def _predicts(group: Group) -> bool:
    asking = group.player.asking
    return bool(asking and asking.predicts and not group.condition.is_two_by_two)


def _over_predictions(number: Callable[[Group, Floats], Floats | Flags]) -> Callable[..., Floats]:
    """Make a measure's value from a function of a group and of each move's right prediction."""
    return lambda group: np.where(counted(group), number(group, group.per_round(_truth)), np.nan)


_measure = partial(Measure, words="predictions", applies=_predicts, link="foresight")
ACCURACY = (
    _measure("accuracy", "Accuracy", value=_over_predictions(_right), title="model"),
    _measure(
        "chance_baseline",
        "Chance",
        value=_over_predictions(_chance),
        statistic="mean",
        note="Baselines, on the same rounds: predict at random; always predict what the others did "
        "most often; predict that they repeat their last (the first action at first).",
        title="chance",
    ),
    _measure(
        "majority_baseline",
        "Commonest",
        value=_over_predictions(_commonest),
        title="commonest move",
    ),
    _measure(
        "repeat_baseline", "Repeat", value=_over_predictions(_repeated), title="repeat last move"
    ),
)
PREDICTIONS = (
    _measure(
        "n",
        "n",
        value=_over_predictions(lambda group, truth: truth >= 0),
        statistic="sum",
        format="total",
    ),
    *ACCURACY,
    _measure(
        "best_reply_rate",
        "Best reply",
        value=_over_predictions(_replies_best),
        applies=lambda group: _predicts(group) and len(group.condition.game.stages) == 1,
        note="Best reply: the move that it chose pays most in that one round if all others play "
        "what it predicted.",
    ),
)
