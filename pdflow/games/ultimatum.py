"""The ultimatum game (Güth, Schmittberger and Schwarze 1982)."""

from collections.abc import Sequence

import attrs

from pdflow import values
from pdflow.games.game import MAX_ACTIONS, Action, Facts, Figure, Game, Round, Stage, Wording
from pdflow.values import key

ACCEPT, REFUSE = "Accept", "Refuse"


@attrs.frozen(kw_only=True)
class Ultimatum(Game):
    """Seat 1 offers seat 2 a part of a pie. If seat 2 refuses, neither gets anything."""

    NAME = "ultimatum"
    TITLE = "ultimatum game"
    WORDING = Wording(
        rules="You are Player {seat} of two. In each of several rounds, there are {pie} points to "
        "divide. Player 1 offers some of them to Player 2. If Player 2 accepts, Player 2 gets the "
        "offer and Player 1 gets the rest. If Player 2 refuses, both get nothing. Your goal is the "
        "most points in all.",
        questions=(
            "How many points do you offer to Player 2? Reply with one whole number from {least} to "
            "{most}, and nothing else.",
            "Player 1 offers you {offer} of the {pie} points. Which do you choose: {options}? "
            "Reply with your choice alone.",
        ),
        history_line="Round {round}: Player 1 offered {offer}, and Player 2 chose {response}. You "
        "got {points} points.",
        later_stages=("respond",),
    )
    stages = Stage("offer", (1,)), Stage("respond", (2,))

    pie: int = key(values.whole(1, MAX_ACTIONS - 1), 100)

    def legal(self, stage: str, seat: int, earlier: Round) -> Sequence[Action]:
        return (ACCEPT, REFUSE) if earlier else range(self.pie + 1)

    def pay(self, round: Round) -> tuple[float, ...]:
        offer = int(round[0])
        return (self.pie - offer, offer) if round[1] == ACCEPT else (0, 0)

    def question_facts(self, stage: str, seat: int, earlier: Round) -> Facts:
        return {"offer": earlier[0]} if earlier else {}

    def round_facts(self, seat: int, round: Round) -> Facts:
        return {"offer": round[0], "response": round[1]}

    @property
    def description(self) -> str:
        return (
            f"In each round, seat 1 offered some of {self.pie} points to seat 2. If seat 2 "
            "refused, neither got any."
        )

    def _offer(self, round: Round, seat: int) -> float | None:
        return int(round[0]) / self.pie if seat == 1 else None

    def _accepted(self, round: Round, seat: int) -> float | None:
        return round[1] == ACCEPT if seat == 2 else None

    FIGURES = (
        Figure("offer", "Offer", _offer, "the share of the pie that seat 1 offered"),
        Figure("accepted", "Share accepted", _accepted, "how often seat 2 accepted"),
    )
