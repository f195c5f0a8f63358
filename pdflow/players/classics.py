"""The classic strategies, each a small machine that play and analysis both read."""

from collections.abc import Sequence
from functools import cached_property

import attrs


@attrs.frozen
class Strategy:
    """A state machine for a 2x2 game. A game starts in its first state."""

    p_cooperate: tuple[float, ...]
    """The chance of C in each state."""
    after: tuple[tuple[int, ...], ...]
    """For each state, the next one after CC, CD, DC and DD."""

    @cached_property
    def draws(self) -> bool:
        return any(0 < p < 1 for p in self.p_cooperate)


def machine(**states: tuple[float, str]) -> Strategy:
    """Build a strategy from each state's P(C) and its next states after CC, CD, DC and DD."""
    names = list(states)
    return Strategy(
        tuple(float(p) for p, _ in states.values()),
        tuple(tuple(map(names.index, after.split())) for _, after in states.values()),
    )


def always(probability: float) -> Strategy:
    return machine(only=(probability, "only only only only"))


def memory_one(probabilities: Sequence[float]) -> Strategy:
    """Build a strategy from P(C) at first and after each outcome (Nowak and Sigmund 1993)."""
    return Strategy(tuple(map(float, probabilities)), ((1, 2, 3, 4),) * 5)


CLASSICS: dict[str, Strategy] = {
    "cooperate": always(1),
    "defect": always(0),
    # Cooperate until the opponent has defected once (Friedman 1971).
    "gt": machine(calm=(1, "calm grim calm grim"), grim=(0, "grim grim grim grim")),
    # Cooperate, then repeat the opponent's last action (Axelrod 1980).
    "t4t": memory_one([1, 1, 0, 1, 0]),
    "random": always(0.5),
    "more-cooperate": always(0.75),
    "more-defect": always(0.25),
    # Win-stay, lose-shift: cooperate after both chose alike (Nowak and Sigmund 1993).
    "wsls": memory_one([1, 1, 0, 0, 1]),
    "suspicious-t4t": memory_one([0, 1, 0, 1, 0]),
    # Tit for two tats: defect after two defections in a row (Axelrod 1984).
    "t42t": machine(
        calm=(1, "calm wary calm wary"),
        wary=(1, "calm angry calm angry"),
        angry=(0, "calm angry calm angry"),
    ),
    # Cooperate, then play the opposite of its own last action.
    "alternator": memory_one([1, 0, 0, 1, 1]),
    # These two answer a defection by either side: twice, or for good (Dal Bó and Fréchette 2011).
    "t2": machine(
        calm=(1, "calm first first first"),
        first=(0, "second second second second"),
        second=(0, "calm calm calm calm"),
    ),
    "gt-either": machine(calm=(1, "calm grim grim grim"), grim=(0, "grim grim grim grim")),
}
ALIASES = {"tit-for-tat": "t4t", "grim-trigger": "gt"}
MEMORY_ONE = "memory-one"
