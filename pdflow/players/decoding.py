"""A model's role: its prompt, and the settings that turn its output into an answer."""

from collections.abc import Mapping
from typing import Any

import attrs

from pdflow import values
from pdflow.errors import InputError
from pdflow.prompts.prompt import Prompt, Step
from pdflow.values import key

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
    """The settings by which a model's answer is scored or written, and sampled."""

    mode: str = key(values.one_of("auto", "choice", "generate"), "auto")
    temperature: float = key(values.number(0, 100), 1.0)
    max_new_tokens: int = key(values.whole(1, 32_768), 32)
    top_p: float = key(values.probability, 1.0)
    top_k: int = key(values.whole(0, 1_000_000), 0)
    retries: int = key(values.whole(0, 20), 2)
    on_invalid: str = key(
        values.one_of("choice", "random", "cooperate", "defect", "error", "ask"), "choice"
    )
    thinking: bool | int = key(_thinking, False, added=True)
    """The tokens at which a thought is ended, or true if it must end by itself."""

    @property
    def thought_tokens(self) -> int:
        return THOUGHT_TOKENS if self.thinking is True else self.thinking

    @property
    def cuts_the_tail(self) -> bool:
        """Whether `top_p` or `top_k` has a say. They act on written tokens, and not on scores."""
        return bool(self.temperature and (self.top_k or self.top_p < 1))

    def reply_tokens(self, step: Step | None) -> int:
        """The limit of a step's free reply, or of the move's."""
        return (step and step.max_new_tokens) or self.max_new_tokens

    def last_resort(self, is_served: bool) -> str:
        """Name what makes the move of a model that names none, even when it is asked."""
        if self.on_invalid != "ask":
            return self.on_invalid
        return "random" if is_served else "choice"


@attrs.frozen
class Role:
    """One model's prompt and decoding under one condition."""

    prompt: Prompt
    decoding: Decoding
    is_free: bool = False
    """Whether a user's agent writes the prompts, and `prompt` only stands in for them."""

    def with_variables(self, variables: Mapping[str, str]) -> "Role":
        return attrs.evolve(self, prompt=self.prompt.with_variables(variables))

    @property
    def writes(self) -> bool:
        """Whether the model may give a free reply."""
        by_steps = any(step.is_free_text for step in self.prompt.steps)
        return self.is_free or self.prompt.mixed or self.decoding.mode != "choice" or by_steps
