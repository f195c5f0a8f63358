"""Reading what a server sends back: a completion, or why there is none."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import attrs

from pdflow_cache.request import Completion

SHORTEN = "Give the server a longer context, lower rounds or max_new_tokens, or set history_window."

_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|max.model.len|too long|too many tokens", re.IGNORECASE
)
_SECRET_LENGTH = 8
"""Fewer of a key's characters than this could be any word."""


@attrs.frozen
class Failure:
    cause: str
    remedy: str
    temporary: bool = False
    """Whether another try may go better."""
    busy: bool = False
    retry_after: float = 0


def hide(text: str, key: str) -> str:
    """One short line of a server's words, without the key or any long piece of it."""
    shown = list(text[:2000])
    width = min(len(key), _SECRET_LENGTH)
    for start in range(len(shown) if key else 0):
        if len(piece := text[start : start + width]) == width and piece in key:
            shown[start : start + width] = "\0" * width
    return " ".join(re.sub("\0+", "[key]", "".join(shown)).split())[:400]


def _parsed(body: str) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return body


def _complaint(body: str) -> str:
    said = _parsed(body)
    for field in ("error", "detail", "message"):
        if isinstance(said, dict) and said.get(field):
            said = said[field]
    return str(said)


def _retry_after(headers: Mapping[str, str]) -> float:
    """In seconds. The header holds those, or a date."""
    value = headers.get("retry-after", "")
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(value)
        seconds = mktime_tz(date) - time.time() if date else float(value)
        if 0 < seconds < math.inf:
            return seconds
    return 0


def read_refusal(status: int, body: str, headers: Mapping[str, str], key: str) -> Failure:
    said = hide(_complaint(body), key)
    cause = f"answered {status}" + f" ({said})" * bool(said)
    if status in (429, 503):
        remedy = "Try later, or lower rate_limit or --batch-size."
        return Failure(cause, remedy, temporary=True, busy=True, retry_after=_retry_after(headers))
    if status < 400:
        target = hide(headers.get("location", "nowhere"), key)
        remedy = "No redirect is followed. If you trust that address, write it in base_url."
        return Failure(f"answered {status}, a redirect to {target}", remedy)
    if status in (401, 403):
        check = "Check the key in the variable that api_key_env names."
        return Failure(cause, check if key else "Name a variable with its key in api_key_env.")
    if status == 404:
        return Failure(cause, "Check the model's name, and base_url, which usually ends in /v1.")
    # Some servers report this as a fault of their own.
    if status == 413 or (status <= 500 and status != 408 and _TOO_LONG.search(body)):
        return Failure(cause, f"The prompt is too long. {SHORTEN}")
    if status >= 500 or status == 408:
        return Failure(cause, "See the server's log.", True, retry_after=_retry_after(headers))
    return Failure(cause, "Check the model's name, and that the server takes these settings.")


def read_answer(body: str, key: str) -> Completion | Failure:
    """Read the body of a 200. Reasoning, in whichever field, is never the answer."""
    answer = _parsed(body)
    match answer:
        case {"choices": [{"message": dict(message)} as choice]} if not answer.get("error"):
            text, reason = _text(message.get("content")), choice.get("finish_reason")
            # With a reason, no text is an answer too: the model used up its tokens on thinking.
            ended = isinstance(reason, str) and reason not in ("error", "abort", "")
            if text is not None and (ended or (text and not reason)):
                usage = answer.get("usage")
                return Completion(
                    text=_recordable(text, key),
                    finish_reason=_recordable(reason, key),
                    prompt_tokens=_count(usage, "prompt_tokens"),
                    reply_tokens=_count(usage, "completion_tokens"),
                    served_model=_recordable(answer.get("model"), key),
                )
    return Failure(
        f"answered with no chat completion ({hide(_complaint(body), key)})",
        "Check base_url, which usually ends in /v1, and the server's log.",
        # A web page will be the same page next time.
        temporary=not body.lstrip().startswith("<"),
    )


def is_from_transformers(body: str, headers: Mapping[str, str]) -> bool:
    """`transformers serve` gives an answer its request's id, and a Hub model's name its branch."""
    match _parsed(body):
        case {"id": str(number), "model": str(name)}:
            return number == headers.get("x-request-id") or name.endswith("@main")
    return False


def _text(content: Any) -> str | None:
    if isinstance(content, list) and all(isinstance(part, dict) for part in content):
        parts = [part.get("text") for part in content if part.get("type") == "text"]
        return "".join(parts) if all(isinstance(part, str) for part in parts) else None
    return content or "" if isinstance(content, str | None) else None


def _recordable(value: Any, key: str) -> str | None:
    if not isinstance(value, str):
        return None
    # Cutting out a stand-in such as "x" could change what a reply says.
    return value.replace(key, "[key]") if len(key) >= _SECRET_LENGTH else value


def _count(usage: Any, name: str) -> int | None:
    count = usage.get(name) if isinstance(usage, dict) else None
    return count if type(count) is int and 0 <= count < 2**31 else None
