"""Who plays: strategies, and models with their way of answering."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import attrs

from pdflow import values
from pdflow.errors import InputError
from pdflow.players.classics import CLASSICS, MEMORY_ONE, Strategy, memory_one
from pdflow.prompts.placeholders import check_free, plain
from pdflow.prompts.prompt import Prompt
from pdflow.prompts.steps import Step
from pdflow.values import key

MAX_VARIABLES = 100
AXELROD = "axelrod:"
PYTHON = "python"
THOUGHT_TOKENS = 4096
"""The limit of `thinking = true`. Replay makes its requests again, so it is part of the format."""
ENOUGH_MASS = 0.9
"""The valid answers' probability at which `auto` draws among them. It too is part of the format."""


def _thinking(value: Any) -> bool | int:
    try:
        return value if isinstance(value, bool) else values.whole(8, 131_072)(value)
    except InputError:
        raise InputError(
            f"{value!r} is not true, false, or a thought's most tokens, from 8 to 131,072."
        ) from None


@attrs.frozen(kw_only=True)
class Decoding:
    mode: str = key(values.one_of("auto", "choice", "generate"), "auto")
    temperature: float = key(values.number(0, 100), 1.0)
    max_new_tokens: int = key(values.whole(1, 32_768), 32)
    top_p: float = key(values.probability, 1.0)
    top_k: int = key(values.whole(0, 1_000_000), 0)
    retries: int = key(values.whole(0, 20), 2)
    on_invalid: str = key(
        values.one_of("choice", "random", "cooperate", "defect", "error", "ask"), "choice"
    )
    thinking: bool | int = attrs.field(default=False, metadata={"check": _thinking, "added": True})
    """With a number, a thought is ended at that many tokens. With true it must end by itself."""

    @property
    def thought_tokens(self) -> int:
        return THOUGHT_TOKENS if self.thinking is True else self.thinking

    def reply_tokens(self, step: Step | None) -> int:
        """The limit of a step's free reply, or of the move's."""
        return (step and step.max_new_tokens) or self.max_new_tokens

    def last_resort(self, is_served: bool) -> str:
        """What makes the move of a model that names none, even when it is asked."""
        if self.on_invalid != "ask":
            return self.on_invalid
        return "random" if is_served else "choice"


def variable_text(value: Any) -> str:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return plain(values.number(-(10**15), 10**15)(value)) if is_number else values.prose(value)


def variables(given: Any) -> Mapping[str, str]:
    names = values.mapping(given)
    if len(names) > MAX_VARIABLES:
        raise InputError(f"there may be {MAX_VARIABLES} variables. Remove some.")
    checked = values.table(given, dict.fromkeys(names, variable_text))
    return {check_free(values.identifier(name)): text for name, text in sorted(checked.items())}


@attrs.frozen(kw_only=True)
class ModelPlayer:
    name: str = key(values.name)
    decoding: Decoding
    prompt: Prompt | None = None
    """In place of the tournament's."""
    variables: Mapping[str, str] = key(variables, attrs.Factory(dict))
    unvaried: tuple[str, ...] = ()
    """The decoding keys that it sets for itself, and that a factor would otherwise change."""


@attrs.frozen(kw_only=True)
class StrategyPlayer:
    name: str = key(values.name)
    strategy: str = key(values.line)
    probabilities: tuple[float, ...] | None = key(values.several(values.probability, 5, 5), None)
    variables: Mapping[str, str] = key(variables, attrs.Factory(dict))
    says: str = key(values.prose, "")
    """Its answer to every step that is a message."""

    @property
    def machine(self) -> Strategy | None:
        """None for an external strategy: one of Axelrod's, or a user's function."""
        if self.strategy == MEMORY_ONE and self.probabilities:
            return memory_one(self.probabilities)
        return CLASSICS.get(self.strategy)


Player = ModelPlayer | StrategyPlayer
