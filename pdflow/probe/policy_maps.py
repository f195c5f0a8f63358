"""The picture of a policy: for each round, a square with a cell for each history.

The player's own moves choose the row and its opponent's the column, the latest move first. So tit
for tat splits each square into left and right, and repeating oneself into top and bottom.
"""

from collections.abc import Sequence
from itertools import product

import attrs

from pdflow.games.matrix import ACTIONS
from pdflow.probe.stored import Probe, Unfolded
from pdflow.probe.walk import History
from pdflow.report.charts import blend

MAX_ROUNDS = 6
"""Cells of later rounds would be too small to see."""
STOPS = ((143, 54, 0), (245, 243, 238), (0, 90, 148))
"""The colours of P(C) = 0, one half and 1."""
HOW_TO_READ = (
    "Each square is one round, and each cell one history, coloured by the chance of C after it. "
    "The top half of a square follows the player's own C, and the left half follows its "
    "opponent's C. Each half is split again by the move before. So a player that reciprocates is "
    "bluer on the left, and one that repeats itself is bluer at the top."
)


@attrs.frozen
class Comparison:
    """One player in one seat, under each condition."""

    title: str
    policies: Sequence[Unfolded]


def comparisons(probe: Probe) -> list[Comparison]:
    rows: dict[str, list[Unfolded]] = {}
    order = list(probe.design.models)
    for policy in sorted(probe.policies, key=lambda each: order.index(each.seating.player)):
        seating = policy.seating
        like = f", against an opponent like {seating.opponents[0]}" * seating.told_apart
        rows.setdefault(f"{seating.player} in seat {seating.seat}{like}", []).append(policy)
    return [Comparison(*row) for row in rows.items()]


def drawn_rounds(policy: Unfolded) -> range:
    return range(1, min(MAX_ROUNDS, policy.seating.condition.rules.rounds) + 1)


def square(round: int) -> list[list[History]]:
    """The histories before a round, row by row."""
    moves = [each[::-1] for each in product(ACTIONS, repeat=round - 1)]
    return [[tuple(map(str.__add__, own, other)) for other in moves] for own in moves]


def colour(p_cooperate: float) -> str:
    return blend(STOPS[1], STOPS[2 * (p_cooperate > 0.5)], abs(2 * p_cooperate - 1))
