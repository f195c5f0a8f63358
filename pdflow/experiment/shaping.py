"""`omit` and `extra_body`: what a user may change in a served request, and what is recorded."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pdflow import values
from pdflow.errors import InputError, suggest
from pdflow_cache.canonical import depth, sha256

HIDDEN = "[key]"
NEUTRAL: dict[str, Any] = {"temperature": 1.0, "top_p": 1.0, "top_k": 0}
"""The decoding keys that can be left out, each with the value that asks for nothing."""

_OPTIONAL = (*NEUTRAL, "n", "seed", "max_tokens", "max_completion_tokens")
_OWN = {
    **dict.fromkeys(("model", "temperature", "top_p"), "Set it as a key of the player instead."),
    **dict.fromkeys(("seed", "random_seed"), "One seed would make every game the same sample."),
    "max_tokens": "Set the player's max_new_tokens instead.",
    **dict.fromkeys(
        ("messages", "n", "stream", "continue_final_message", "prompt_logprobs"), "Remove it."
    ),
}
_KEY_NAME = re.compile(
    r"(?i)key|token|auth|.*((api|access|secret|subscription).?key|secret|passw(or)?d|credentials?"
    r"|authorization|(access|api|auth|bearer|hf|refresh|session).?token)"
)
_SHORT = 15
"""The characters of a text that is recorded as it is. A longer one could be a key."""
_DIGEST = re.compile("sha256:[0-9a-f]{64}")
_MOST = 20_000


def omit(given: Any) -> tuple[str, ...]:
    names = values.several(values.line, 0, 20)([given] if isinstance(given, str) else given)
    for name in names:
        if name not in _OPTIONAL:
            raise InputError(f"{name[:40]!r} is no optional field. {suggest(name, _OPTIONAL)}")
    return tuple(sorted({name.replace("_completion", "") for name in names}))


def extra_body(given: Any) -> str:
    """As JSON. No error repeats a value, since it may be a key."""
    if not isinstance(given, dict):
        raise InputError('write a table, such as { reasoning_effort = "low" }.')
    try:
        text = json.dumps(given, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        raise InputError("it holds a value that JSON lacks. Put a date in quotes.") from None
    if len(text) > _MOST or depth(given) > 20:
        raise InputError(f"it may have {_MOST:,} characters and 20 levels. Shorten it.")
    for name in given.keys() & _OWN.keys():
        raise InputError(f"{name} is pdflow's to set. {_OWN[name]}")
    return text


def recorded(body: str) -> str | None:
    """What a cache key and a run hold of an `extra_body`. A new secret makes no new model."""

    def shown(name: str, value: Any) -> Any:
        if _is_key(name, value):
            return HIDDEN
        if isinstance(value, dict):
            # A model writes a schema's properties in their order, so there the order counts.
            names = list(value) if name == "properties" else sorted(value)
            return {each: shown(each, value[each]) for each in names}
        if isinstance(value, list):
            return [shown(name, each) for each in value]
        return f"sha256:{sha256(value)}" if _is_long(value) else value

    fields = shown("", json.loads(body))
    return json.dumps(fields, separators=(",", ":")) if fields else None


def has_stand_ins(body: str) -> bool:
    """Whether it was copied from a run. That finds the cached answers, but cannot be sent."""
    return any(text == HIDDEN or _DIGEST.fullmatch(text) for text, _ in _texts(json.loads(body)))


def keys_in(body: str) -> list[str]:
    """The texts that stand under a name such as `api_key`."""
    return [text for text, is_key in _texts(json.loads(body)) if is_key]


def unrecorded(body: str) -> list[str]:
    """Those, and all others that could be a key."""
    return [text for text, is_key in _texts(json.loads(body)) if is_key or _is_long(text)]


def _is_long(value: Any) -> bool:
    return isinstance(value, str) and len(value) > _SHORT and not _DIGEST.fullmatch(value)


def _is_key(name: str, value: Any) -> bool:
    return isinstance(value, str | list | dict) and bool(_KEY_NAME.fullmatch(name))


def _texts(value: Any, is_key: bool = False) -> Iterator[tuple[str, bool]]:
    if isinstance(value, str):
        yield value, is_key
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each, is_key)
    elif isinstance(value, dict):
        for name, each in value.items():
            yield from _texts(each, is_key or _is_key(name, each))
