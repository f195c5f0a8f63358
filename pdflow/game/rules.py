"""The rules under which a game is played."""

from typing import Any

import attrs

from pdflow import values
from pdflow.game.matrix import Matrix
from pdflow.values import key

DILEMMA_KEYS = ("reward", "sucker", "temptation", "punishment")
"""A symmetric game's payoffs, in the order of `OUTCOMES`."""


def _payoffs(given: Any) -> Matrix:
    return Matrix.symmetric(**values.table(given, dict.fromkeys(DILEMMA_KEYS, values.points)))


@attrs.frozen(kw_only=True)
class Rules:
    seed: int = key(values.whole(-(2**63), 2**63 - 1), 0)
    rounds: int = key(values.whole(1, 1_000_000), 10)
    noise: float = key(values.probability, 0.0)
    end_probability: float = key(values.probability, 0.0)
    history_window: int | None = key(values.whole(1, 1_000_000), None)
    payoffs: Matrix = key(_payoffs, Matrix.symmetric())

    @property
    def expected_rounds(self) -> float:
        end = self.end_probability
        return (1 - (1 - end) ** self.rounds) / end if end > 1e-9 else self.rounds
