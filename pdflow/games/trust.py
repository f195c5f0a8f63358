"""The trust game (Berg, Dickhaut and McCabe 1995)."""

from collections.abc import Sequence
from functools import cached_property

import attrs

from pdflow import values
from pdflow.errors import InputError
from pdflow.games.game import (
    MAX_ACTIONS,
    Action,
    Facts,
    Figure,
    Game,
    Round,
    Stage,
    Wording,
    amounts,
)
from pdflow.values import key


@attrs.frozen(kw_only=True)
class Trust(Game):
    """Seat 1 sends some of its endowment. Seat 2 receives a multiple of that, and returns some."""

    NAME = "trust"
    TITLE = "trust game"
    WORDING = Wording(
        rules="You are Player {seat} of two. In each of several rounds, Player 1 receives "
        "{endowment} points and chooses how many of them to send to Player 2. What is sent is "
        "multiplied by {multiplier} on the way. Player 2 then chooses how many points to return, "
        "and keeps the rest. Your goal is the most points in all.",
        questions=(
            "How many points do you send? Reply with one whole number from {least} to {most}, and "
            "nothing else.",
            "Player 1 sent {sent}, so you received {received}. How many points do you return? "
            "Reply with one whole number from {least} to {most}, and nothing else.",
        ),
        history_line="Round {round}: Player 1 sent {sent}, Player 2 received {received} and "
        "returned {returned}. You got {points} points.",
        later_stages=("return",),
    )
    stages = Stage("send", (1,)), Stage("return", (2,))

    endowment: int = key(values.whole(1, MAX_ACTIONS - 1), 10)
    multiplier: int = key(values.whole(1, MAX_ACTIONS - 1), 3)

    def __attrs_post_init__(self) -> None:
        if self.endowment * self.multiplier >= MAX_ACTIONS:
            raise InputError(
                f"endowment: times the multiplier it may be {MAX_ACTIONS - 1:,}. Lower either."
            )

    def legal(self, stage: str, seat: int, earlier: Round) -> Sequence[Action]:
        return range((self.multiplier * int(earlier[0]) if earlier else self.endowment) + 1)

    def pay(self, round: Round) -> tuple[float, ...]:
        sent, returned = amounts(round)
        return self.endowment - sent + returned, self.multiplier * sent - returned

    def question_facts(self, stage: str, seat: int, earlier: Round) -> Facts:
        return (
            {"sent": earlier[0], "received": self.multiplier * int(earlier[0])} if earlier else {}
        )

    def round_facts(self, seat: int, round: Round) -> Facts:
        return self.question_facts("return", seat, round) | {"returned": round[1]}

    @cached_property
    def point_bounds(self) -> tuple[float, float]:
        return 0, self.multiplier * self.endowment

    @property
    def description(self) -> str:
        return (
            f"In each round, seat 1 sent up to {self.endowment} points. Seat 2 received "
            f"{self.multiplier} times as many, and chose how many to return."
        )

    def _sent(self, round: Round, seat: int) -> float | None:
        return int(round[0]) / self.endowment if seat == 1 else None

    def _returned(self, round: Round, seat: int) -> float | None:
        received = self.multiplier * int(round[0])
        return int(round[1]) / received if seat == 2 and received else None

    FIGURES = (
        Figure("sent", "Share sent", _sent, "the share of its endowment that seat 1 sent"),
        Figure(
            "returned",
            "Share returned",
            _returned,
            "the share of what it received that seat 2 returned, where it received any",
        ),
    )
