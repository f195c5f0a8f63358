"""A condition: one way in which the whole tournament is played."""

from collections.abc import Iterator, Mapping

import attrs

from pdflow.errors import InputError
from pdflow.experiment.players import Decoding
from pdflow.game.rules import Rules
from pdflow.language.prompts import Prompt
from pdflow.language.rendering import Renderer

MAX_MODEL_ROUNDS = 10_000
MAX_HISTORY_CHARACTERS = 1_000_000


@attrs.frozen
class Role:
    """How one model is asked, and how it answers."""

    prompt: Prompt
    decoding: Decoding


@attrs.frozen
class Condition:
    prompt: str
    levels: Mapping[str, str]
    """For each factor, the name of its level."""
    rules: Rules
    roles: Mapping[str, Role]
    """For each model player."""

    @property
    def name(self) -> str:
        return ",".join([self.prompt, *map("=".join, self.levels.items())])

    def check(self) -> None:
        if self.roles and (
            self.rules.rounds > MAX_MODEL_ROUNDS
            or any(
                Renderer(role.prompt, self.rules).history_length() > MAX_HISTORY_CHARACTERS
                for role in self.roles.values()
            )
        ):
            raise InputError(
                f"rounds: a model's game may have {MAX_MODEL_ROUNDS:,} rounds, and its history "
                f"{MAX_HISTORY_CHARACTERS:,} characters. Lower rounds, or set history_window."
            )

    def warnings(self) -> Iterator[str]:
        for name, role in self.roles.items():
            decoding = role.decoding
            if decoding.mode == "choice" and (decoding.top_p < 1 or decoding.top_k):
                yield f"{name} is in choice mode, where top_p and top_k have no effect."
        if not self.rules.payoffs.is_dilemma:
            yield (
                "These payoffs make no prisoner's dilemma, which needs temptation > reward > "
                "punishment > sucker and 2 x reward > temptation + sucker."
            )
