"""`omit` and `extra_body`: what a user may change in a served request, and what is recorded."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pdflow import values
from pdflow.errors import InputError, suggest
from pdflow_cache.canonical import depth, sha256

Names = tuple[str, ...]
"""Those of the tables that lead to a value, and its own."""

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
    r"(?i).*((api|access|secret|subscription).?key|client.?secret|passw(or)?d|credential"
    r"|authorization|(access|api|auth|bearer|hf|refresh|session).?token)s?"
)
"""A value directly under such a name only lets the request in, and cannot change its answer."""
_DOUBTFUL_NAME = re.compile(
    r"(?i).*(key|token|auth|secret|pwd|pass|passphrase|bearer|jwt|signature|cookie|header)s?"
)
"""Under such a name may be a key, or a setting such as a token to favour."""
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

    def shown(names: Names, value: Any) -> Any:
        if isinstance(value, dict):
            # A model writes a schema's properties in their order, so there the order counts.
            order = list(value) if names[-1:] == ("properties",) else sorted(value)
            return {name: shown((*names, name), value[name]) for name in order}
        if isinstance(value, list):
            return [shown(names, each) for each in value]
        return _stand_in(names, value) or value

    fields = shown((), json.loads(body))
    return json.dumps(fields, separators=(",", ":")) if fields else None


def has_stand_ins(body: str) -> bool:
    """Whether it was copied from a run. That finds the cached answers, but cannot be sent."""
    return any(_is_stand_in(value) for _, value in _leaves(json.loads(body)))


def keys_in(body: str) -> list[str]:
    """The values that are surely keys, and no words that a model may be meant to say."""
    return [
        str(value)
        for names, value in _leaves(json.loads(body))
        if _stand_in(names, value)
        and (_under(_KEY_NAME, names) or (_under(_DOUBTFUL_NAME, names) and len(value) > _SHORT))
    ]


def unrecorded(body: str) -> list[str]:
    """Those, and all others that could be a key."""
    return [str(value) for names, value in _leaves(json.loads(body)) if _stand_in(names, value)]


def _stand_in(names: Names, value: Any) -> str | None:
    """A digest wherever the value could change an answer, so that two values share no cache."""
    if isinstance(value, bool | None) or _is_stand_in(value):
        return None
    if _under(_KEY_NAME, names[-1:]):
        return HIDDEN
    is_doubtful = isinstance(value, str) and (len(value) > _SHORT or _under(_DOUBTFUL_NAME, names))
    return f"sha256:{sha256(value)}" if is_doubtful or _under(_KEY_NAME, names) else None


def _is_stand_in(value: Any) -> bool:
    return isinstance(value, str) and (value == HIDDEN or bool(_DIGEST.fullmatch(value)))


def _under(pattern: re.Pattern[str], names: Names) -> bool:
    return any(map(pattern.fullmatch, names))


def _leaves(value: Any, names: Names = ()) -> Iterator[tuple[Names, Any]]:
    if isinstance(value, list):
        for each in value:
            yield from _leaves(each, names)
    elif isinstance(value, dict):
        for name, each in value.items():
            yield from _leaves(each, (*names, name))
    else:
        yield names, value
