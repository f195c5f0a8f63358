"""The fields of a request for a free reply, and what to do when a server refuses one."""

import json
import re
from collections.abc import Collection
from typing import Any

import attrs

from pdflow.models.served.servers import NEUTRAL, TRANSFORMERS
from pdflow.models.source import Source
from pdflow_cache.request import Request

_LIMIT, _NEW_LIMIT = "max_tokens", "max_completion_tokens"
_UNKNOWN = re.compile(r"(?i)unsupported|not supported|unknown|unrecognized|not permitted")
_ECHOED = re.compile(r"""\w+\\*['"]: ?[\d.]+(?=[,}])""")
"""A field with its number, as in an error that repeats the whole request."""


def _spare(body: dict[str, Any]) -> list[str]:
    """The fields that ask for nothing, the least telling first."""
    at_one = [name for name in ("n", "top_p", "temperature") if body.get(name) == 1]
    return ["seed"] * ("seed" in body) + at_one


def reply_body(
    source: Source, request: Request, refused: Collection[str], server: str | None
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The body, and those of the `refused` fields that it goes without."""
    sampling, extra = request.sampling, json.loads(source.extra_body)
    assert sampling
    body: dict[str, Any] = {
        "model": source.model,
        "messages": [attrs.asdict(message) for message in request.messages],
        # Each server has its own default for what is left out.
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "n": 1,
        "seed": sampling.seed or 0,
        _LIMIT: sampling.max_new_tokens,
    }
    # Beyond the protocol, only what is needed: strict servers refuse what they do not know.
    if server == TRANSFORMERS:
        # Without this, `transformers serve` ignores the temperature for most small models.
        top_k = extra.pop("top_k", sampling.top_k)
        own = {"do_sample": True, "top_k": top_k, "repetition_penalty": 1.0}
        body["generation_config"] = json.dumps(own)
    else:
        body |= NEUTRAL.get(server or "", {})
        if sampling.top_k:
            body["top_k"] = sampling.top_k
    for name in source.omit:
        body.pop(name, None)
    omitted = sorted({*_spare(body), *body.keys() & {_LIMIT}} & {*refused})
    if _LIMIT in omitted:
        body[_NEW_LIMIT] = body[_LIMIT]
    return {name: body[name] for name in body if name not in omitted} | extra, tuple(omitted)


def _names(words: str, field: str) -> bool:
    if re.search(r"""messages\\*['"]: """, words):
        words = _ECHOED.sub("", words)
    quoted = rf"""(['"`]|: ){field}(\\*['"`)]|$)|\b{field} (is|must)\b"""
    return bool(re.search(quoted if field == "n" else rf"(?<![\w-]){field}\b", words))


def to_leave_out(body: dict[str, Any], words: str) -> str | None:
    """A field that the server's `words` name, and that the request means the same without."""
    # Ollama knows only the limit's old name, and some hosted models only the new one.
    unknown = _names(words, _LIMIT) and _UNKNOWN.search(words)
    if _LIMIT in body and (unknown or _names(words, _NEW_LIMIT)):
        return _LIMIT
    return next((name for name in _spare(body) if _names(words, name)), None)


def remedy_for(body: dict[str, Any], words: str, server: str | None) -> str | None:
    """Say what to do about a refused field that cannot be left out."""
    for name in body:
        if name in ("model", "messages") or not _names(words, name):
            continue
        if (name, body[name]) in NEUTRAL.get(server or "", {}).items():
            return unreached(server)
        if name in ("temperature", "top_p", "top_k"):
            return (
                f"It does not take {name} = {body[name]}. Give this player another value, or "
                f'omit = ["{name}"] for the server\'s own.'
            )
        if name in (_LIMIT, _NEW_LIMIT):
            return "Change max_new_tokens."
        return f"Change {name} in extra_body, or remove it."
    return None


def unreached(server: str | None) -> str:
    """Say what to do when a proxy keeps pdflow from turning off a server's samplers."""
    return (
        f"pdflow cannot turn off the samplers of {server} there. Point base_url at {server} "
        'itself, or set omit = ["top_k"] to play with them.'
    )


def notice(field: str) -> str:
    if field == _LIMIT:
        return f"refuses {_LIMIT}, so the limit is sent as {_NEW_LIMIT}."
    then = {"seed": "Each game is still a sample of its own.", "n": ""}
    own = "It was 1, and the server's own value now applies."
    return f"refuses {field}, so requests go without it. {then.get(field, own)}".strip()
