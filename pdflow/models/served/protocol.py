"""The request that each kind of server gets for a free reply, and remedies for a refused field."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

import attrs

from pdflow.models.continuation import raw_text
from pdflow.models.served.responses import parsed
from pdflow.models.source import Source
from pdflow_cache.request import Request

LLAMA_CPP, OLLAMA, VLLM, TRANSFORMERS = "llama.cpp", "Ollama", "vLLM", "transformers serve"

_NO_PENALTY = {"presence_penalty": 0, "frequency_penalty": 0}
_GGML = {"top_k": 0, "min_p": 0, "typical_p": 1, "repeat_penalty": 1, **_NO_PENALTY}
NEUTRAL: dict[str, dict[str, Any]] = {
    LLAMA_CPP: {
        **_GGML,
        "dry_multiplier": 0,
        "dynatemp_range": 0,
        "mirostat": 0,
        "top_n_sigma": -1,
        "xtc_probability": 0,
        # Its own order has the temperature last, so that top-p keeps other tokens than elsewhere.
        "samplers": [
            *("penalties", "dry", "top_n_sigma", "temperature"),
            *("top_k", "typ_p", "top_p", "min_p", "xtc"),
        ],
    },
    OLLAMA: _GGML,
    VLLM: {"top_k": -1, "min_p": 0, "repetition_penalty": 1, **_NO_PENALTY},
}
"""The values that turn off each known server's own samplers."""
_OWNERS = {"llamacpp": LLAMA_CPP, "library": OLLAMA, "vllm": VLLM}


def recognise(body: str, headers: Mapping[str, str], model: str) -> str | None:
    """Name the server that sent an answer, an error or its list of models, if it is a known one."""
    if headers.get("server") == LLAMA_CPP:
        return LLAMA_CPP
    match parsed(body):
        case {"timings": {"predicted_n": _}}:
            return LLAMA_CPP
        case {"system_fingerprint": "fp_ollama"}:
            return OLLAMA
        case {"choices": [{"stop_reason": _}], "prompt_logprobs": _}:
            return VLLM
        case {"choices": [{"stop_reason": _, "prompt_logprobs": _}]}:
            return VLLM
        # It gives an answer its request's id, and a Hub model's name its branch.
        case {"id": str(number), "model": str(name)}:
            is_it = number == headers.get("x-request-id") or name.endswith("@main")
            return TRANSFORMERS if is_it else None
        case {"detail": str(said)} if "Unexpected fields in the request" in said:
            return TRANSFORMERS
        case {"data": list(models)}:
            # A gateway lists the models of several servers. llama.cpp answers to any name.
            for each in (each for each in models if isinstance(each, dict)):
                if len(models) == 1 or each.get("id") in (model, f"{model}:latest"):
                    return _OWNERS.get(str(each.get("owned_by")))
    return None


def to_ollama(body: Mapping[str, Any]) -> tuple[dict[str, Any], str]:
    """Give the body and path for Ollama's own API. Its OpenAI endpoint ignores top-k, and cuts."""
    fields = dict(body)
    options = {
        name: fields.pop(name)
        for name in (*_GGML, "temperature", "top_p", "seed", "stop")
        if name in fields
    }
    if isinstance(options.get("stop"), str):
        options["stop"] = [options["stop"]]
    if "max_tokens" in fields:
        options["num_predict"] = fields.pop("max_tokens")
    match fields:
        case {"reasoning_effort": effort} | {"reasoning": {"effort": effort}}:
            fields["think"] = effort != "none" and effort
    match fields.get("response_format"):
        case {"json_schema": {"schema": schema}}:
            fields["format"] = schema
        case {"type": "json_object"}:
            fields["format"] = "json"
    if isinstance(own := fields.get("options"), dict):
        options = own | options | {name: own[name] for name in own.keys() & _GGML.keys()}
    fields |= {"options": options, "stream": False, "truncate": False, "shift": False}
    return (fields | {"raw": True}, "/api/generate") if "prompt" in body else (fields, "/api/chat")


def from_ollama(body: str) -> str:
    """Translate an answer of Ollama's own API into a chat completion. Leave any other as it is."""
    match answer := parsed(body):
        case {"done": True} if isinstance(answer.get("message"), dict) or "response" in answer:
            message = answer.get("message") or {"content": answer.get("response")}
            choice = {
                "message": message | {"reasoning": message.get("thinking")},
                "finish_reason": answer.get("done_reason"),
            }
            usage = {
                "prompt_tokens": answer.get("prompt_eval_count"),
                "completion_tokens": answer.get("eval_count"),
            }
            chat = {"model": answer.get("model"), "choices": [choice], "usage": usage}
            return json.dumps(chat | {"system_fingerprint": "fp_ollama"})
    return body


_LIMIT, _NEW_LIMIT = "max_tokens", "max_completion_tokens"
_UNKNOWN = re.compile(r"(?i)unsupported|not supported|unknown|unrecognized|not permitted")
_ECHOED = re.compile(r"""\w+\\*['"]: ?[\d.]+(?=[,}])""")
"""A field with its number, as in an error that repeats the whole request."""


def _spare(body: dict[str, Any]) -> list[str]:
    """List the fields that ask for nothing, the least telling first."""
    at_one = [name for name in ("n", "top_p", "temperature") if body.get(name) == 1]
    return ["seed", *at_one] if "seed" in body else at_one


def prompt_fields(request: Request) -> dict[str, Any]:
    """State a request's prompt: as a chat, or as the text that a `raw` request continues."""
    if request.raw:
        return {"prompt": raw_text(request.messages, request.opening)}
    return {"messages": [attrs.asdict(message) for message in request.messages]}


def reply_body(
    source: Source, request: Request, refused: Collection[str], server: str | None
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Write the request for a free reply, and list the `refused` fields that it goes without."""
    sampling, extra = request.sampling, json.loads(source.extra_body)
    assert sampling
    body: dict[str, Any] = {
        "model": source.model,
        **prompt_fields(request),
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
    if re.search(r"""(messages|prompt)\\*['"]: """, words):
        words = _ECHOED.sub("", words)
    quoted = rf"""(['"`]|: ){field}(\\*['"`)]|$)|\b{field} (is|must)\b"""
    return bool(re.search(quoted if field == "n" else rf"(?<![\w-]){field}\b", words))


def to_leave_out(body: dict[str, Any], words: str) -> str | None:
    """Find a field that the server's `words` name, and that the request means the same without."""
    # Ollama knows only the limit's old name, and some hosted models only the new one.
    unknown = _names(words, _LIMIT) and _UNKNOWN.search(words)
    if _LIMIT in body and (unknown or _names(words, _NEW_LIMIT)):
        return _LIMIT
    return next((name for name in _spare(body) if _names(words, name)), None)


def remedy_for(body: dict[str, Any], words: str, server: str | None) -> str | None:
    """Say what to do about a refused field that cannot be left out."""
    for name in body:
        if name in ("model", "messages", "prompt") or not _names(words, name):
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


def omission_notice(field: str) -> str:
    if field == _LIMIT:
        return f"refuses {_LIMIT}, so the limit is sent as {_NEW_LIMIT}."
    then = {"seed": "Each game is still a sample of its own.", "n": ""}
    own = "It was 1, and the server's own value now applies."
    return f"refuses {field}, so requests go without it. {then.get(field, own)}".strip()
