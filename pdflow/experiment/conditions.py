"""A condition: one prompt and one level of each factor, under which the tournament is played."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import attrs

from pdflow import values
from pdflow.experiment.factors import KEYS, Level
from pdflow.games.matrix import Matrix
from pdflow.games.rules import Rules
from pdflow.players.player import Decoding, ModelPlayer, Player
from pdflow.prompts.builtin import changed, states_the_dilemma
from pdflow.prompts.placeholders import CELLS, OPPONENT
from pdflow.prompts.prompt import Prompt


@attrs.frozen
class Role:
    """How one model is asked, and how it answers."""

    prompt: Prompt
    decoding: Decoding

    @property
    def writes(self) -> bool:
        """Whether it may give a free reply."""
        return self.decoding.mode != "choice" or any(s.is_free_text for s in self.prompt.steps)


@attrs.frozen
class Condition:
    prompt: str
    levels: Mapping[str, str]
    """For each factor, the name of its level."""
    rules: Rules
    roles: Mapping[str, Role]
    """For each model player."""
    variables: Mapping[str, str]
    """For every player that has no value of its own."""

    @property
    def name(self) -> str:
        return ",".join([self.prompt, *map("=".join, self.levels.items())])

    def variables_of(self, reader: Player, opponent: Player) -> dict[str, str]:
        """By placeholder."""
        theirs = {**self.variables, **opponent.variables}
        return {
            **self.variables,
            **reader.variables,
            **{OPPONENT + name: text for name, text in theirs.items()},
        }

    def warnings(self) -> Iterator[str]:
        for name, role in self.roles.items():
            if not role.writes and (role.decoding.top_p < 1 or role.decoding.top_k):
                yield f"{name} is in choice mode, where top_p and top_k have no effect."
            yield from role.prompt.warnings([each.prompt for each in self.roles.values()])
            if not role.prompt.shows_the_past:
                seen = (
                    "none of their opponent's moves"
                    if role.prompt.conversation
                    else "no earlier round"
                )
                yield f"The prompt {role.prompt.name!r} has no {{history}}, so models see {seen}."
        payoffs, prompts = self.rules.payoffs, [role.prompt for role in self.roles.values()]
        if payoffs.lower_is_better and (game := Matrix(payoffs.cells).name):
            yield (
                f"With lower_is_better, the points of {game} are read as penalties, which makes "
                "another game. To keep the game, write its four cells as penalties."
            )
        # Numbers under the names of a dilemma are likely meant as one, unless the game is told.
        other_game = (
            payoffs.name
            or payoffs.lower_is_better
            or not payoffs.is_symmetric
            or any(CELLS.keys() & prompt.placeholders for prompt in prompts)
        )
        called_one = any(map(states_the_dilemma, prompts))
        if not payoffs.is_dilemma and (called_one or not other_game):
            yield (
                "These payoffs make no prisoner's dilemma, which needs temptation > reward > "
                "punishment > sucker and 2 x reward > temptation + sucker."
                + ' The prompt calls the game one: "neutral" does not.'
                * called_one
            )


def resolve(
    prompt: Prompt,
    levels: Mapping[str, Level],
    rules: Rules,
    models: Sequence[ModelPlayer],
    variables: Mapping[str, str],
) -> Condition:
    """What a player sets for itself stands, whatever the levels."""
    keys = {name: value for level in levels.values() for name, value in level.keys.items()}

    def of(kind: type, but: Sequence[str] = ()) -> dict[str, Any]:
        return {name: keys[name] for name in values.keys(kind) if name in keys and name not in but}

    wording = tuple(of(Prompt).items())
    return Condition(
        prompt.name,
        {factor: level.name for factor, level in levels.items()},
        attrs.evolve(rules, **of(Rules), payoffs=rules.payoffs.changed(keys)),
        {
            model.name: Role(
                _varied(model.prompt or prompt, wording),
                attrs.evolve(model.decoding, **of(Decoding, model.unvaried)),
            )
            for model in models
        },
        {**variables, **{name: text for name, text in keys.items() if name not in KEYS}},
    )


@lru_cache(maxsize=256)
def _varied(prompt: Prompt, keys: tuple[tuple[str, Any], ...]) -> Prompt:
    """One object for equal prompts, since it keeps what is worked out of it."""
    return changed(prompt, dict(keys)) if keys else prompt
