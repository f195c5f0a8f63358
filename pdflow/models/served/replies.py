"""Reading a server's 200: a completion, or why there is none."""

import re
from typing import Any

from pdflow.models.served.failures import Failure, complaint, parsed, read_error
from pdflow.models.served.keys import Keys
from pdflow_cache.request import Completion

_FAULT = re.compile(r"(?i).*(error|abort|cancel|timeout|overload|insufficient_system_resource)")
_FILTER = re.compile(r"(?i)content.?filter|refusal|safety|sensitive|prohibited|recitation")
_CUT = re.compile(r"(?i).*(length|max.*tokens|limit|context.window)")


def read_answer(body: str, keys: Keys) -> Completion | Failure:
    """Reasoning, in whichever field, is kept apart from the answer."""
    answer = parsed(body)
    match answer:
        case {"error": {"code": int(status)}} if 400 <= status < 600:
            return read_error(status, body, {}, keys)
        case {"choices": [dict(choice)]} if not (answer.get("error") or choice.get("error")):
            reason = keys.recordable(choice.get("finish_reason"))
            if reason and _FAULT.match(reason):
                cause = f"broke off its reply ({keys.quoted(reason)})"
                return Failure(cause, "Try later, or see the server's log.", "passing")
            reason = "length" if reason and _CUT.match(reason) else reason
            if completion := _completion(answer, choice.get("message"), reason, keys):
                return completion
    return Failure(
        f"answered with no chat completion ({keys.quoted(complaint(body))})",
        "Check base_url, which usually ends in /v1, and the server's log.",
        # A web page will be the same page next time.
        "lasting" if body.lstrip().startswith("<") else "passing",
    )


def _completion(
    answer: dict[str, Any], message: Any, reason: str | None, keys: Keys
) -> Completion | None:
    filtered = reason if reason and _FILTER.match(reason) else None
    if message is None and (filtered or reason == "length"):
        message = {}
    if not isinstance(message, dict):
        return None
    content = message.get("content")
    text, refusal = _text(content), _text(message.get("refusal")) or filtered
    # With a reason, no text is an answer too: the model used up its tokens on thinking.
    if text is None or not (text or reason or refusal):
        return None
    thoughts = [message.get("reasoning_content"), message.get("reasoning")]
    if isinstance(content, list):
        parts = (part for part in content if part.get("type") == "thinking")
        thoughts.append("".join(_text(p.get("thinking", p.get("text"))) or "" for p in parts))
    prompt_tokens, reply_tokens = _usage(answer.get("usage"))
    model, provider = answer.get("model"), answer.get("provider")
    if isinstance(model, str) and isinstance(provider, str):
        model += f" via {provider}"
    return Completion(
        text=keys.recordable(text),
        finish_reason=reason,
        prompt_tokens=prompt_tokens,
        reply_tokens=reply_tokens,
        served_model=keys.recordable(model),
        reasoning=keys.recordable(next(filter(None, map(_text, thoughts)), None)),
        refusal=refusal and keys.quoted(refusal),
    )


def _text(content: Any) -> str | None:
    if isinstance(content, list) and all(isinstance(part, dict) for part in content):
        parts = [part.get("text") for part in content if part.get("type") == "text"]
        return "".join(parts) if all(isinstance(part, str) for part in parts) else None
    return content or "" if isinstance(content, str | None) else None


def _usage(usage: Any) -> tuple[int | None, int | None]:
    """The prompt's tokens and the reply's. Some services count reasoning only in the total."""
    names = "prompt_tokens", "completion_tokens", "total_tokens"
    counts = [usage.get(name) if isinstance(usage, dict) else None for name in names]
    prompt, reply, total = (n if type(n) is int and 0 <= n < 2**31 else None for n in counts)
    return prompt, max(reply or 0, total - prompt) if total and prompt else reply
