"""The servers that pdflow recognises, and the values that turn their own samplers off."""

import json
from collections.abc import Mapping
from typing import Any

from pdflow.models.served.failures import parsed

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
            "penalties",
            "dry",
            "top_n_sigma",
            "temperature",
            "top_k",
            "typ_p",
            "top_p",
            "min_p",
            "xtc",
        ],
    },
    OLLAMA: _GGML,
    VLLM: {"top_k": -1, "min_p": 0, "repetition_penalty": 1, **_NO_PENALTY},
}
_OWNERS = {"llamacpp": LLAMA_CPP, "library": OLLAMA, "vllm": VLLM}


def recognise(body: str, headers: Mapping[str, str]) -> str | None:
    """Name the server that sent a chat completion or a list of models, if it is a known one."""
    if headers.get("server") == LLAMA_CPP:
        return LLAMA_CPP
    match parsed(body):
        case {"timings": {"predicted_n": _}}:
            return LLAMA_CPP
        case {"system_fingerprint": "fp_ollama"}:
            return OLLAMA
        case {"choices": [{"stop_reason": _}], "prompt_logprobs": _}:
            return VLLM
        # It gives an answer its request's id, and a Hub model's name its branch.
        case {"id": str(number), "model": str(name)}:
            is_it = number == headers.get("x-request-id") or name.endswith("@main")
            return TRANSFORMERS if is_it else None
        case {"data": list(models)}:
            owners = {str(each.get("owned_by")) for each in models if isinstance(each, dict)}
            return next((_OWNERS[owner] for owner in _OWNERS if owner in owners), None)
    return None


def to_ollama(body: Mapping[str, Any]) -> dict[str, Any]:
    """Translate a request for Ollama's own API. Its OpenAI endpoint ignores top-k, and cuts."""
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
    return fields | {"options": options, "stream": False, "truncate": False, "shift": False}


def from_ollama(body: str) -> str:
    """Translate an answer of Ollama's own API into a chat completion."""
    match answer := parsed(body):
        case {"message": dict(message), "done": True}:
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
