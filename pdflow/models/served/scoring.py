"""`choice` mode on a server: each answer ends a prompt, whose tokens the server scores.

vLLM does this for `continue_final_message` with `prompt_logprobs`.
"""

import json
import math
from collections.abc import Sequence
from typing import Any

import attrs

from pdflow.models.served.failures import Failure, parsed
from pdflow.models.source import Source
from pdflow_cache.request import Message, Request

INSTEAD = (
    '"choice" needs the exact probability of each answer, which vLLM gives and most servers do '
    'not. Set mode = "generate" for this player, with an on_invalid other than "choice".'
)


@attrs.frozen
class Token:
    id: str
    text: str
    logprob: float


def score_body(source: Source, request: Request, answer: str) -> dict[str, Any]:
    messages = (*request.messages, Message("assistant", request.opening + answer))
    return {
        **json.loads(source.extra_body),
        "model": source.model,
        "messages": [attrs.asdict(message) for message in messages],
        "add_generation_prompt": False,
        "continue_final_message": True,
        "prompt_logprobs": 0,
        "max_tokens": 1,
    }


def read_tokens(body: str) -> list[Token] | Failure:
    """Every token of the prompt but the first, which has no probability."""
    answer = parsed(body)
    match answer.get("prompt_logprobs") if isinstance(answer, dict) else None:
        case [_, *places] if places and all(tokens := list(map(_token, places))):
            return [token for token in tokens if token]
    return Failure("gives no prompt_logprobs", INSTEAD, "refused")


def _token(place: Any) -> Token | None:
    """The prompt's own token comes first, before any that the model found likelier."""
    match list(place.items()) if isinstance(place, dict) else None:
        case [(id, {"logprob": int(p) | float(p), "decoded_token": str(text)}), *_]:
            return Token(id, text, p) if -1e9 < p <= 0 else None
    return None


def scores(answers: Sequence[str], prompts: Sequence[list[Token]]) -> tuple[float, ...] | Failure:
    """Each is summed from one place, up to which all the prompts have the same tokens."""
    starts = list(map(_start, answers, prompts))
    if None in starts:
        cause = "scored a prompt that does not end in the answer"
        return Failure(cause, INSTEAD, "refused")
    shared = min(start or 0 for start in starts)
    while len({tuple(token.id for token in prompt[:shared]) for prompt in prompts}) > 1:
        shared -= 1
    return tuple(math.fsum(token.logprob for token in prompt[shared:]) for prompt in prompts)


def _start(answer: str, prompt: list[Token]) -> int | None:
    """The token in which the answer begins. Some tokenizers decode a token without its space."""
    for spelled in (str, lambda text: "".join(text.split())):
        start, end, wanted = len(prompt), "", spelled(answer)
        # A token that holds part of a character decodes to nothing.
        while start and (len(end) < len(wanted) or not prompt[start - 1].text):
            start -= 1
            end = spelled(prompt[start].text) + end
        if end.endswith(wanted):
            return start
    return None
