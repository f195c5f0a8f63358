"""The classic strategies. Each maps a history to its probability of cooperating next."""

from collections.abc import Callable, Sequence

from pdflow.game.rules import OUTCOMES, History

Strategy = Callable[[History], float]


def always(probability: float) -> Strategy:
    return lambda history: probability


def tit_for_tat(history: History) -> float:
    """Cooperate, then repeat the opponent's last action (Axelrod 1980)."""
    return float(not history.other or history.other[-1] == "C")


def grim_trigger(history: History) -> float:
    """Cooperate until the opponent has defected once (Friedman 1971)."""
    return float(not history.betrayed)


def memory_one(probabilities: Sequence[float]) -> Strategy:
    """P(C) in the first round, then after CC, CD, DC and DD (Nowak and Sigmund 1993)."""
    first, after = probabilities[0], dict(zip(OUTCOMES, probabilities[1:], strict=True))
    return lambda history: after[history.own[-1] + history.other[-1]] if history.own else first


CLASSICS: dict[str, Strategy] = {
    "cooperate": always(1.0),
    "defect": always(0.0),
    "gt": grim_trigger,
    "t4t": tit_for_tat,
    "random": always(0.5),
    "more-cooperate": always(0.75),
    "more-defect": always(0.25),
}
ALIASES = {"tit-for-tat": "t4t", "grim-trigger": "gt"}
MEMORY_ONE = "memory-one"
