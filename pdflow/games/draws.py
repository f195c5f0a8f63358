"""Random draws that depend on nothing but the place where they are made."""

import json
from bisect import bisect_right
from collections.abc import Sequence
from decimal import Context, Decimal, localcontext
from functools import lru_cache
from hashlib import sha256
from itertools import accumulate
from struct import Struct

# The C library's exp() differs between platforms in its last bit; decimal's does not.
_ARITHMETIC = Context(prec=20, traps=[])
_FIRST_64_BITS = Struct(">Q").unpack_from


@lru_cache(maxsize=1024)
def _spelled(name: str) -> str:
    return json.dumps(name.casefold())


class Draws:
    """The draws of one game. They are the same in every condition, which pairs its games."""

    def __init__(self, seed: int, players: Sequence[str], game: int) -> None:
        self._prefix = f"[{seed},{','.join(map(_spelled, players))},{game}]"

    def uniform(self, round: int, seat: int, purpose: str) -> float:
        """Return a number in [0, 1), of 53 bits."""
        digest = sha256(f"{self._prefix}/{round}/{seat}/{purpose}".encode()).digest()
        bits: int = _FIRST_64_BITS(digest)[0]
        return (bits >> 11) * 2**-53

    def seed(self, round: int, seat: int, purpose: str) -> int:
        """Return a seed of 31 bits, which is what every server accepts."""
        return int(self.uniform(round, seat, purpose) * 2**31)

    def happens(self, probability: float, round: int, seat: int, purpose: str) -> bool:
        if 0.0 < probability < 1.0:
            return self.uniform(round, seat, purpose) < probability
        return probability == 1.0


def shares(scores: Sequence[float], temperature: float = 1.0) -> list[float]:
    """Return each score's share of exp(score / temperature). At 0, the best share it all."""
    return list(_shares(tuple(scores), temperature))


# Exact arithmetic is slow. A decision asks twice, and many games meet the same scores.
@lru_cache(maxsize=2**14)
def _shares(scores: tuple[float, ...], temperature: float) -> list[float]:
    best = max(scores)
    with localcontext(_ARITHMETIC):
        if temperature == 0:
            weights = [Decimal(score == best) for score in scores]
        else:
            weights = [((Decimal(s) - Decimal(best)) / Decimal(temperature)).exp() for s in scores]
        total = sum(weights)
        return [float(weight / total) for weight in weights]


def mass(scores: Sequence[float]) -> float:
    """Return the total probability of answers, from their log-probabilities."""
    with localcontext(_ARITHMETIC):
        return float(sum(Decimal(score).exp() for score in scores))


def pick(probabilities: Sequence[float], draw: float) -> int:
    """Return the index whose stretch of [0, 1) holds `draw`."""
    bounds = list(accumulate(probabilities))
    return bisect_right(bounds, draw * bounds[-1])
