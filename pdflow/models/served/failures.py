"""Reading a server's error: what went wrong, and whether to ask again."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Literal

import attrs

from pdflow.models.served.keys import Keys
from pdflow_cache.request import Completion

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
"""llama.cpp's words when the requests that share its context do not fit together."""
_RAN_OUT = "max_tokens or model output limit was reached"

Kind = Literal["lasting", "refused", "busy", "slow", "passing", "crowded", "mended"]


@attrs.frozen
class Failure:
    cause: str
    remedy: str
    kind: Kind = "lasting"
    """`refused` lasts too, and is about the request's fields. `mended` needs only another try."""
    retry_after: float = 0


def parsed(body: str) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return body


def complaint(body: str) -> str:
    """The sentence in an error, however it is wrapped."""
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
    """In seconds. The header holds those, or a date."""
    value = headers.get("retry-after", "")
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(value)
        seconds = mktime_tz(date) - time.time() if date else float(value)
        if 0 < seconds < math.inf:
            return seconds
    return 0


def _is_filtered(body: str) -> bool:
    """That is cached for good, so neither a firewall's page nor a refused field may pass for it."""
    is_from_the_api = isinstance(parsed(body), dict | list)
    return is_from_the_api and bool(_FILTERED.search(body)) and not _NO_SUCH_FIELD.search(body)


def read_error(
    status: int, body: str, headers: Mapping[str, str], keys: Keys
) -> Completion | Failure:
    """Some errors are the model's answer: a filter's, and running out of tokens."""
    said, wait = keys.quoted(complaint(body)), _retry_after(headers)
    cause = f"answered {status}" + f" ({said})" * bool(said)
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
