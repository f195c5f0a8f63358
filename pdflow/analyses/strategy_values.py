"""What can be worked out exactly about play against a strategy, with no game played."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from pdflow.games.matrix import MIRRORED
from pdflow.players.classics import Strategy

_NEGLIGIBLE = 1e-17


def after_noise(p_cooperate: NDArray[np.float64], noise: float) -> NDArray[np.float64]:
    """The chance that C is played, from the chance that it is intended."""
    return noise + (1 - 2 * noise) * p_cooperate


def joint(own: NDArray[np.float64], other: NDArray[np.float64]) -> NDArray[np.float64]:
    """The chance of each outcome, on a new last axis, from each seat's P(C)."""
    return np.stack([a * b for a in (own, 1 - own) for b in (other, 1 - other)], -1)


@lru_cache(maxsize=1024)
def best_reply(
    opponent: Strategy, utilities: tuple[float, ...], rounds: int, noise: float, end: float
) -> float:
    """The most that a player who knows the strategy can expect for each round played.

    It sees the moves so far, and so the strategy's memory. Noise flips its moves too.
    """
    theirs = after_noise(np.array(opponent.p_cooperate), noise)
    chances = joint(np.array([[1 - noise], [noise]]), theirs)
    after = np.array(opponent.after)[:, MIRRORED]
    gains, values, length = np.array(utilities), np.zeros(len(theirs)), 0.0
    for left in range(rounds):
        if (1 - end) ** left < _NEGLIGIBLE:
            break
        values = (chances * (gains + (1 - end) * values[after])).sum(-1).max(0)
        length = 1 + (1 - end) * length
    return float(values[0] / length)


@lru_cache(maxsize=1024)
def outcome_counts(
    first: Strategy, second: Strategy, rounds: int, noise: float, end: float
) -> NDArray[np.float64]:
    """How often a game between two strategies has each outcome, on average."""
    p, q = (after_noise(np.array(each.p_cooperate), noise) for each in (first, second))
    chances = joint(p[:, None], q).reshape(-1, 4)
    after = np.array(first.after)[:, None] * len(q) + np.array(second.after)[:, MIRRORED]
    # A Markov chain over both memories, with four further states that only count.
    size = len(chances)
    step = np.zeros((size + 4, size + 4))
    np.add.at(step, (np.arange(size)[:, None], after.reshape(-1, 4)), (1 - end) * chances)
    step[:, size:] = np.vstack([chances, np.eye(4)])
    return np.linalg.matrix_power(step, rounds)[0, size:].copy()
