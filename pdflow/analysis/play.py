"""How any player played: the study's Tables 1 to 3, its Figure 1, and each opponent."""

import math
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from pdflow.analysis.sample import PURE, Indices, Row, Sample, is_pure
from pdflow.analysis.statistics import ratios
from pdflow.experiment.design import StrategyPlayer
from pdflow.game.rules import OUTCOMES

MAX_ROUND_ROWS = 1_000
_CELLS_AT_ONCE = 250_000


def _only_move(sample: Sample) -> str | None:
    """The action of a player that can play no other."""
    player = sample.design.player[sample.player]
    if isinstance(player, StrategyPlayer) and not sample.design.noise:
        return {"cooperate": "C", "defect": "D"}.get(player.strategy)
    return None


def summary(sample: Sample) -> Iterator[Row]:
    payoffs = attrs.astuple(sample.design.payoffs)
    cc, cd, dc, dd = (int(count) for count in sample.outcomes.sum((0, 1)))
    [per_round] = ratios(
        sample.points[..., None], sample.moves[..., None], sample.fixed, sample.point_bounds
    )
    row = sample.label | {
        "games": sample.moves.size,
        "rounds": len(sample.own),
        "points": cc * payoffs[0] + cd * payoffs[1] + dc * payoffs[2] + dd * payoffs[3],
        **per_round.named("points_per_round"),
    }
    only = _only_move(sample)
    for name, outcome in (
        ("win_rate", "DC"),
        ("tie_cooperate_rate", "CC"),
        ("tie_defect_rate", "DD"),
    ):
        rate = sample.mean(sample.outcome == OUTCOMES.index(outcome))
        row |= (rate.exact() if only and only != outcome[0] else rate).named(name)
    rate = sample.mean(sample.own)
    yield row | (rate.exact() if only else rate).named("p_cooperate")


def conditional(sample: Sample) -> Iterator[Row]:
    before, later = np.roll(sample.outcome, 1), sample.round > 0
    ruled = is_pure(sample.design.player[sample.player]) and not sample.design.noise
    for index, outcome in enumerate(OUTCOMES):
        after = later & (before == index)
        rate = sample.mean(sample.own, after)
        yield sample.label | {
            "after": outcome,
            "n": int(after.sum()),
            **(rate.exact() if ruled else rate).named("p_cooperate"),
        }


def by_round(sample: Sample, longest: int) -> Iterator[Row]:
    """`longest` is the run's longest game. Past `MAX_ROUND_ROWS`, a row pools several rounds."""
    width, last = math.ceil(longest / MAX_ROUND_ROWS), int(sample.lengths.max())
    column, columns = sample.round // width, math.ceil(last / width)
    games, only = sample.moves.size, _only_move(sample)
    step = max(1, _CELLS_AT_ONCE // games)
    for start in range(0, columns, step):
        size = min(step, columns - start)
        here = (column >= start) & (column < start + size)
        cells = sample.game[here] * size + column[here] - start
        totals, counts = (
            np.bincount(cells, weights, games * size).astype(float).reshape(*sample.moves.shape, -1)
            for weights in (sample.own[here], None)
        )
        rates = zip(ratios(totals, counts, sample.fixed), counts.sum((0, 1)), strict=True)
        for index, (rate, n) in enumerate(rates, start):
            yield sample.label | {
                "round": index * width + 1,
                "last_round": min(last, (index + 1) * width),
                "n": int(n),
                **(rate.exact() if only else rate).named("p_cooperate"),
            }


def head_to_head(sample: Sample) -> Iterator[Row]:
    """Both seats pooled."""
    column = {name: index for index, name in enumerate(sample.design.player)}
    seats = [int(pair.players[0] != sample.player) for pair in sample.pairs]
    columns = [column[pair.players[1 - s]] for pair, s in zip(sample.pairs, seats, strict=True)]

    def against(by_pair: NDArray[Any]) -> NDArray[Any]:
        """With the seat in place of the pair, and the opponent last."""
        spread = np.zeros((2, *by_pair.shape[1:], len(column)), by_pair.dtype)
        spread[seats, ..., columns] = by_pair
        return spread

    moves, fixed, only = against(sample.moves), against(sample.fixed), _only_move(sample)
    points = ratios(against(sample.points), moves, fixed, sample.point_bounds)
    rates = ratios(against(sample.outcomes[..., :2].sum(-1)), moves, fixed)
    for opponent, rounds, per_round, rate in zip(
        column, moves.sum((0, 1)), points, rates, strict=True
    ):
        if rounds:
            yield sample.label | {
                "opponent": opponent,
                "rounds": int(rounds),
                **per_round.named("points_per_round"),
                **(rate.exact() if only else rate).named("p_cooperate"),
            }


def resemblance(sample: Sample) -> Iterator[Row]:
    """How often each pure classic, shown the same history, would have chosen the same move.

    A strategy that draws can never agree more often than `cooperate` or `defect` does.
    """
    defections: Indices = np.cumsum(~sample.other) - ~sample.other
    start = np.arange(len(sample.round)) - sample.round
    would = {
        "cooperate": True,
        "defect": False,
        "gt": defections == defections[start],
        "t4t": sample.other_before,
    }
    agrees = {name: sample.intended == would[name] for name in PURE}
    most = max(flags.sum() for flags in agrees.values())
    for name, flags in agrees.items():
        yield sample.label | {
            "strategy": name,
            **sample.mean(flags).named("agreement"),
            "closest": bool(flags.sum() == most),
        }
