"""The rules under which a game is played."""

from typing import Any

import attrs

from pdflow import values
from pdflow.errors import InputError
from pdflow.games.matrix import DILEMMA_KEYS, NAMED, OUTCOMES, Matrix
from pdflow.values import key

PAYOFF_KEYS: dict[str, values.Check] = {
    **dict.fromkeys(DILEMMA_KEYS, values.points),
    **dict.fromkeys(OUTCOMES, values.several(values.points, 2, 2)),
    "lower_is_better": values.flag,
}


def payoff_keys(given: Any) -> dict[str, Any]:
    """What a game's name or a `[payoffs]` table sets."""
    if isinstance(given, str):
        name = values.one_of(*NAMED)(given.replace("'", "").replace("’", ""))
        return dict(zip(OUTCOMES, NAMED[name].cells, strict=True))
    keys: dict[str, Any] = values.table(given, PAYOFF_KEYS)
    if keys.keys() & OUTCOMES:
        if mixed := next((name for name in DILEMMA_KEYS if name in keys), None):
            raise InputError(f"{mixed}: it cannot stand beside cells such as CC. Use one form.")
        if missing := next((name for name in OUTCOMES if name not in keys), None):
            raise InputError(
                f"{missing}: this cell is missing. Write {missing} = [seat 1's points, seat 2's]."
            )
    return keys


def _payoffs(given: Any) -> Matrix:
    return Matrix.symmetric().changed(payoff_keys(given))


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
