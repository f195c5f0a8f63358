"""Read a server's response: a completion, or what went wrong and whether to ask again.

No API key is left in the words that are taken from a response.
"""

import json
import math
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Literal

import attrs

from pdflow.errors import InputError
from pdflow.models.source import HIDDEN, Source, has_stand_ins, secrets
from pdflow_cache.request import Completion

_PIECE = 8
"""The shortest piece of a key that is hidden. A shorter one could be any word."""


@attrs.frozen(repr=False)
class Keys:
    """A server's API key, and the other texts to keep out of what the server says."""

    bearer: str = ""
    in_body: tuple[str, ...] = ()
    """The values that `extra_body` names as keys."""
    possible: tuple[str, ...] = ()
    """The texts of `extra_body` and the parts of `base_url` that may be keys."""

    @classmethod
    def of(cls, source: Source) -> "Keys":
        if has_stand_ins(body := source.extra_body):
            raise InputError(
                f"extra_body: a run records {HIDDEN} or a digest in place of a text that "
                "could be a key. Put the text itself back."
            )
        possible = secrets(body)
        sure = tuple(text for text, is_sure in possible.items() if is_sure)
        return cls(_read_key(source.api_key_env), sure, (*possible, *source.hidden_path))

    def quoted(self, text: str) -> str:
        """Give one short line of a server's words, without a key or any long piece of one."""
        shown = list(text[:2000])
        for key in filter(None, (self.bearer, *self.possible)):
            width = min(len(key), _PIECE)
            for start in range(len(shown)):
                if len(piece := text[start : start + width]) == width and piece in key:
                    shown[start : start + width] = "\0" * width
        return " ".join(re.sub("\0+", HIDDEN, "".join(shown)).split())[:400]

    def recordable(self, value: object) -> str | None:
        """Give a text without the keys that are sure, or None for what is no text."""
        if not isinstance(value, str):
            return None
        # Cutting out a stand-in such as "x" could change what a reply says.
        for key in (self.bearer, *self.in_body):
            value = value.replace(key, HIDDEN) if len(key) >= _PIECE else value
        return value


def _read_key(variable: str | None) -> str:
    if variable is None:
        return ""
    key = os.environ.get(variable, "").strip()
    if not key:
        raise InputError(f"api_key_env: {variable} is unset or empty. Put the server's key in it.")
    if not (key.isascii() and key.isprintable()):
        raise InputError(
            f"api_key_env: {variable} holds a line break or a character outside ASCII. "
            "Put only the key in it."
        )
    return key


SHORTEN = (
    "Give the server a longer context (llama.cpp's -c, Ollama's OLLAMA_CONTEXT_LENGTH), lower "
    "rounds or max_new_tokens, or set history_window."
)

_TOO_LONG = re.compile(
    r"(?i)context[ _](length|size|window)|max.model.len|too long|too many tokens"
)
# Gemini words its limit per minute like OpenAI's empty account, so only its codes tell.
_NO_QUOTA = re.compile(
    r"(?i)insufficient[ _](quota|balance|credits)|credit balance is too low"
    r"|specified \w* ?API usage limits|credits are depleted|exceeded its (monthly )?spending cap"
)
_DAILY = re.compile(r"(?i)per[ _-]?day")
_FILTERED = re.compile(
    r"(?i)content[ _](filter|policy|management policy|exists risk)|ResponsibleAIPolicyViolation"
    r"|\b(input|prompt|content) was flagged|limited access to this content|data_inspection_failed"
)
_NO_SUCH_FIELD = re.compile(
    r"(?i)(unknown|unrecognized|unsupported) (request )?(argument|field|name|parameter)"
    r"|extra_forbidden"
)
_REFUSED = re.compile(
    rf"{_NO_SUCH_FIELD.pattern}|(does not|doesn't) support|(is|are) not (supported|permitted)"
    r"|unsupported ?(params|value)|cannot both be|BadRequestError"
)
_BAD_KEY = re.compile(
    r"(?i)API.key.(not valid|invalid|expired)|(pass a valid|incorrect|invalid) API.key"
    r"|(missing|invalid) (or invalid )?auth(orization)? (header|key)"
)
_CROWDED = "Context size has been exceeded"
"""The words of llama.cpp when the requests that share its context do not fit together."""
_RAN_OUT = "max_tokens or model output limit was reached"

Kind = Literal["lasting", "refused", "busy", "slow", "passing", "crowded", "mended"]


@attrs.frozen
class Failure:
    cause: str
    remedy: str
    kind: Kind = "lasting"
    """The kind: `refused` lasts too, and is about fields. `mended` needs only another try."""
    retry_after: float = 0


def parsed(body: str) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return body


def complaint(body: str) -> str:
    """Find the sentence in an error, however it is wrapped."""
    said = parsed(body)
    if isinstance(said, list) and len(said) == 1:
        said = said[0]
    for field in ("error", "detail", "message"):
        match said:
            case {"metadata": {"raw": str(raw)}}:  # OpenRouter passes on its provider's words
                return f"{said.get('message')}: {complaint(raw)}"
            case dict() if said.get(field):
                said = said[field]
    return str(said)


def _retry_after(headers: Mapping[str, str]) -> float:
    """Read the seconds to wait from Retry-After, which holds a number or a date."""
    value = headers.get("retry-after", "")
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(value)
        seconds = mktime_tz(date) - time.time() if date else float(value)
        if 0 < seconds < math.inf:
            return seconds
    return 0


def _is_filtered(body: str) -> bool:
    """Tell a filter's answer, which is cached for good, from a firewall's or a refused field."""
    is_from_the_api = isinstance(parsed(body), dict | list)
    return is_from_the_api and bool(_FILTERED.search(body)) and not _NO_SUCH_FIELD.search(body)


def read_error(
    status: int, body: str, headers: Mapping[str, str], keys: Keys
) -> Completion | Failure:
    """Read an error. A filter's, and running out of tokens, count as the model's answer."""
    said, wait = keys.quoted(complaint(body)), _retry_after(headers)
    cause = f"answered {status} ({said})" if said else f"answered {status}"
    if status < 400:
        target = keys.quoted(headers.get("location", "nowhere"))
        remedy = "No redirect is followed. If you trust that address, write it in base_url."
        return Failure(f"answered {status}, a redirect to {target}", remedy)
    is_daily = status == 429 and _DAILY.search(body)
    if status == 402 or is_daily or (status < 500 and _NO_QUOTA.search(body)):
        remedy = "Add credit or wait for a new quota, then repeat the command."
        return Failure(f"has no quota left: it {cause}", remedy)
    if status in (400, 403, 422, 451) and _is_filtered(body):
        return Completion(text="", finish_reason="content_filter", refusal=said)
    if status == 400 and _RAN_OUT in body:
        return Completion(text="", finish_reason="length")
    if status == 429 and "Request too large" in body:
        return Failure(cause, "No wait would help. Lower max_new_tokens, or set history_window.")
    if status in (429, 503, 529):
        remedy = "Try later, raise patience, or lower rate_limit or --batch-size."
        return Failure(cause, remedy, "busy", wait)
    if status in (401, 403) or (status == 400 and _BAD_KEY.search(body)):
        check = "Check the key in the variable that api_key_env names."
        name = "Name a variable with its key in api_key_env."
        return Failure(cause, check if keys.bearer else name)
    if status == 404:
        return Failure(cause, "Check the model's name, and base_url, which usually ends in /v1.")
    if status == 500 and _CROWDED in body:
        return Failure(
            cause, f"Its context is full, or other clients share it. {SHORTEN}", "crowded"
        )
    # Some servers report this as a fault of their own.
    if status == 413 or (status <= 500 and status != 408 and _TOO_LONG.search(body)):
        return Failure(cause, f"The prompt is too long. {SHORTEN}")
    # A proxy may report its provider's refusal as a fault of its own.
    if status > 500 or status == 408 or (status == 500 and not _REFUSED.search(body)):
        return Failure(cause, "See the server's log.", "passing", wait)
    remedy = "Check the model's name, and that the server takes these settings."
    return Failure(cause, remedy, "refused")


_FAULT = re.compile(r"(?i).*(error|abort|cancel|timeout|overload|insufficient_system_resource)")
_FILTER = re.compile(r"(?i)content.?filter|refusal|safety|sensitive|prohibited|recitation")
_CUT = re.compile(r"(?i).*(length|max.*tokens|limit|context.window)")


def read_answer(body: str, keys: Keys) -> Completion | Failure:
    """Read a 200. Reasoning, in whichever field, is kept apart from the answer."""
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
            # A plain continuation has a text where a chat has a message.
            message = choice.get(
                "message", {"content": choice["text"]} if "text" in choice else None
            )
            if completion := _completion(answer, message, reason, keys):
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
    """Give the prompt's and the reply's tokens. Some services count reasoning only in the total."""
    names = "prompt_tokens", "completion_tokens", "total_tokens"
    counts = [usage.get(name) if isinstance(usage, dict) else None for name in names]
    prompt, reply, total = (n if type(n) is int and 0 <= n < 2**31 else None for n in counts)
    return prompt, max(reply or 0, total - prompt) if total and prompt else reply
