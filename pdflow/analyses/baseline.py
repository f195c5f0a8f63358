"""A guess at how a player answers each history, fitted on its other games.

A poor guess leaves more luck in an expected value, and never biases it.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from pdflow.games.matrix import OUTCOMES
from pdflow.stats.statistics import Floats, Indices


class Memory(NamedTuple):
    """What the guess recalls of a game."""

    last: str = ""
    earlier: str = ""
    """The last two outcomes."""
    own: int = 0
    other: int = 0
    """How often each side has defected, up to a limit."""

    def after(self, outcome: str) -> "Memory":
        own, other = self.own + (outcome[0] == "D"), self.other + (outcome[1] == "D")
        return Memory(outcome, self.last, min(own, 2), min(other, 3))

    @property
    def situation(self) -> tuple[str, bool, bool]:
        return self.last, self.own > 0, self.other > 0


def _memories() -> list[Memory]:
    found = [Memory()]
    for memory in found:
        found += [after for after in map(memory.after, OUTCOMES) if after not in found]
    return found


def _numbered(keys: Sequence[Hashable]) -> Indices:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


_MEMORIES = _memories()
AFTER = tuple(tuple(_MEMORIES.index(each.after(o)) for o in OUTCOMES) for each in _MEMORIES)
"""As a strategy's machine has it."""
SITUATION = _numbered([each.situation for each in _MEMORIES])
"""Of each memory. The first round's is 0."""
CELLS = 2, len(_MEMORIES), 2
"""By seat, memory, and the opponent's move in this round, which is 0 unless the player sees it."""

# What may bear on P(C), and the variance that it is expected to explain.
_FEATURES: Sequence[tuple[float, Callable[[int, Memory], Hashable]]] = (
    (1, lambda seat, m: None),
    (0.5, lambda seat, m: m.last[:1]),
    (0.3, lambda seat, m: m.last[1:]),
    (0.3, lambda seat, m: m.last),
    (0.1, lambda seat, m: m.situation),
    (0.05, lambda seat, m: m.earlier[:1]),
    (0.05, lambda seat, m: m.earlier[1:]),
    (0.05, lambda seat, m: m.own > 0),
    (0.05, lambda seat, m: m.own > 1),
    (0.05, lambda seat, m: m.other > 0),
    (0.05, lambda seat, m: m.other > 1),
    (0.05, lambda seat, m: m.other > 2),
    (0.05, lambda seat, m: (seat, m.last)),
    (0.02, lambda seat, m: m),
    (0.02, lambda seat, m: (seat, m)),
)
_UNEXPLAINED = 0.01
_PRIOR_MOVES = 0.25


@cache
def _likeness() -> Floats:
    """Of any two cells: the kernel of a ridge regression on the features."""
    cells = [(seat, _MEMORIES[memory], seen) for seat, memory, seen in np.ndindex(CELLS)]
    likeness = np.zeros((len(cells), len(cells)))
    for weight, feature in _FEATURES:
        values = _numbered([(feature(seat, memory), seen) for seat, memory, seen in cells])
        likeness += weight * (values[:, None] == values)
    return likeness


def _regression(sums: Floats, moves: Floats) -> Floats:
    met = np.flatnonzero(moves)
    likeness = _likeness()[met]
    system = likeness[:, met] + np.diag(_UNEXPLAINED / moves[met])
    guess: Floats = 0.5 + np.linalg.solve(system, sums[met] / moves[met] - 0.5) @ likeness
    return guess


def fitted(shown: Floats, opponents: Indices) -> Floats:
    """For each batch of one player's games, its P(C) in each cell as the other batches show it.

    `shown` is indexed by batch, by sum of P(C) or number of moves, and by cell.
    """
    guess = np.array([_regression(*others) for others in shown.sum(0) - shown])
    # An opponent leaves marks in a history that no memory holds, so its own games count extra.
    by_opponent = np.zeros((opponents.max() + 1, *shown.shape[1:]))
    np.add.at(by_opponent, opponents, shown)
    sums, moves = (by_opponent[opponents] - shown).swapaxes(0, 1)
    guess += (sums - moves * guess) / (moves + _PRIOR_MOVES)
    chances: Floats = np.clip(guess, 0, 1)
    return chances.reshape(-1, *CELLS)
