"""What an experiment can and cannot ask of a served model."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from pdflow.errors import InputError
from pdflow.experiment.design import Design
from pdflow.models.served.shaping import NEUTRAL
from pdflow.models.source import Source


def unsent(source: Source) -> dict[str, Any]:
    """The decoding keys that it omits, at values that claim nothing of what the server does."""
    return {key: value for key, value in NEUTRAL.items() if key in source.omit}


def unsent_warnings(
    name: str, source: Source, given: Mapping[str, Any], varied: list[str]
) -> Iterator[str]:
    for key, neutral in unsent(source).items():
        if key in varied or given.get(key, neutral) != neutral:
            yield f"{name} omits {key}, so it plays at its server's own, and not at the one given."
    if "max_tokens" in source.omit:
        yield (
            f"{name} omits max_tokens, so max_new_tokens does not limit its replies, and they may "
            "take more tokens than a dry run says."
        )


def check_served(name: str, source: Source, design: Design) -> None:
    for role in (condition.roles[name] for condition in design.conditions.values()):
        if role.decoding.thinking:
            raise InputError(
                f"player {name}: thinking: it is for a local model. Set thinking = false for this "
                "player, and ask its server for reasoning in extra_body."
            )
        if role.decoding.top_k and "top_k" in json.loads(source.extra_body):
            raise InputError(f"player {name}: top_k is in extra_body too. Remove it there.")
        if role.prompt.opening and role.decoding.mode != "choice":
            raise InputError(
                f"opening: {name} is served, and a server cannot be given one for a free reply."
            )
