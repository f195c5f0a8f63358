"""What each placeholder of a template stands for."""

from collections.abc import Callable
from decimal import Decimal

import attrs

from pdflow.game.matrix import OUTCOMES
from pdflow.game.rules import DILEMMA_KEYS, Rules


@attrs.frozen
class Scene:
    """A moment of a game, from the reader's seat."""

    rules: Rules
    labels: tuple[str, str]
    seat: int
    round: int
    """The one being decided or, in a line of the history, the one that the line tells of."""
    last: int | None = None
    """The latest outcome, as an index into `OUTCOMES`."""

    def label(self, side: int) -> str:
        """Of the latest action: the reader's (0) or its opponent's (1)."""
        return "" if self.last is None else self.labels[OUTCOMES[self.last][side] == "D"]


Placeholder = Callable[[Scene], object]


def plain(number: float, shift: int = 0) -> str:
    """No exponent, no trailing zero and no binary rounding: 0.07 is 7 percent."""
    sign, digits, exponent = Decimal(repr(number)).as_tuple()
    text = f"{Decimal((sign, digits, int(exponent) + shift)):f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _payoff(name: str, outcome: int) -> dict[str, Placeholder]:
    def points(scene: Scene) -> float:
        return scene.rules.payoffs.payoffs(scene.seat)[outcome]

    return {
        name: lambda scene: plain(points(scene)),
        f"{name}_points": lambda scene: f"{plain(points(scene))} point{'s' * (points(scene) != 1)}",
    }


def _probability(name: str) -> dict[str, Placeholder]:
    return {
        name: lambda scene: plain(getattr(scene.rules, name)),
        f"{name}_percent": lambda scene: plain(getattr(scene.rules, name), shift=2),
    }


IN_MESSAGES: dict[str, Placeholder] = {
    "seat": lambda scene: scene.seat,
    "opponent_seat": lambda scene: 3 - scene.seat,
    "round": lambda scene: scene.round,
    "rounds": lambda scene: scene.rules.rounds,
    "history_window": lambda scene: scene.rules.history_window or scene.rules.rounds,
    "cooperate": lambda scene: scene.labels[0],
    "defect": lambda scene: scene.labels[1],
    **{n: f for i, name in enumerate(DILEMMA_KEYS) for n, f in _payoff(name, i).items()},
    **_probability("noise"),
    **_probability("end_probability"),
}
IN_LINES: dict[str, Placeholder] = {
    "round": lambda scene: scene.round,
    "action": lambda scene: scene.label(0),
    "opponent_action": lambda scene: scene.label(1),
    "action1": lambda scene: scene.label(scene.seat - 1),
    "action2": lambda scene: scene.label(2 - scene.seat),
}
MESSAGE_NAMES = ("history", *IN_MESSAGES)
LINE_NAMES = tuple(IN_LINES)
