"""The exact score of each answer, from the two kinds of server that can give it.

vLLM scores the tokens of a prompt that ends in the answer. llama.cpp is made to write the answer's
tokens by a grammar, and reports the probability that each had before the grammar was applied.
"""

import math
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import attrs

from pdflow.models import continuation
from pdflow.models.continuation import SAMPLE_QUESTION, SAMPLE_REPLY, joined
from pdflow.models.served.protocol import prompt_fields
from pdflow_cache.request import Completion, Message, Request, TemplateOptions

_GENERATE = 'mode = "generate" for this player, with an on_invalid other than "choice".'
INSTEAD = (
    '"choice" needs the exact probability of each answer, which vLLM and llama.cpp give. Ollama '
    "and hosted services give at most their top 20 tokens, which may leave an answer out. "
    f"Set {_GENERATE}"
)
UNREACHED = f"Scores need llama.cpp's own API, so point base_url straight at it. Or set {_GENERATE}"
_CONTROL = re.compile(r"<.*\w.*>|\[\w{3,}\]")
"""The spelling of a control token, such as the one that ends a turn."""
_ONLY_THE_GRAMMAR = {
    "temperature": 0,
    "samplers": ["temperature"],
    "logit_bias": [],
    "stop": [],
    "logprobs": 1,
    "n_probs": 1,
    "post_sampling_probs": False,
    "backend_sampling": False,
}


class CannotScoreError(Exception):
    """A server gave no exact score. The message goes on from the server's name."""

    def __init__(self, cause: str, remedy: str = INSTEAD) -> None:
        super().__init__(f"{cause}. {remedy}")


Ask = Callable[[dict[str, Any], str | None], Awaitable[tuple[Completion, Any]]]
"""Post fields for a completion, or to a path of the server's own API. Also gives the JSON."""


@attrs.frozen
class Token:
    """One token of a prompt that vLLM scored."""

    id: str
    text: str
    logprob: float


def _is_logprob(value: object) -> bool:
    """Tell a log-probability from the huge number that stands for none."""
    return isinstance(value, int | float) and -1e9 < value <= 0


async def by_prompt_logprobs(request: Request, ask: Ask) -> Completion:
    """Score a request's answers as vLLM does it, each at the end of a prompt."""
    answers, prompts = request.answers or (), []
    for answer in answers:
        fields = prompt_fields(request)
        if request.raw:
            fields["prompt"] = joined(fields["prompt"], answer, "")
        else:
            fields["messages"].append({"role": "assistant", "content": request.opening + answer})
            fields |= {"add_generation_prompt": False, "continue_final_message": True}
        done, said = await ask(fields | {"prompt_logprobs": 0, "max_tokens": 1}, None)
        prompts.append(_prompt_tokens(said))
    return Completion(
        scores=scores(answers, prompts),
        prompt_tokens=done.prompt_tokens,
        served_model=done.served_model,
    )


def _prompt_tokens(answer: Any) -> list[Token]:
    """Read every token of a scored prompt but the first, which has no probability."""
    match answer:
        case {"prompt_logprobs": [_, *places]} | {"choices": [{"prompt_logprobs": [_, *places]}]}:
            return list(map(_token, places or [None]))
    raise CannotScoreError("gives no prompt_logprobs")


def _token(place: Any) -> Token:
    """Read the prompt's own token, which comes before any that the model found likelier."""
    match list(place.items()) if isinstance(place, dict) else None:
        case [(id, {"logprob": logprob, "decoded_token": str(text)}), *_] if _is_logprob(logprob):
            return Token(id, text, logprob)
    raise CannotScoreError("gives no prompt_logprobs for some token")


def scores(answers: Sequence[str], prompts: Sequence[list[Token]]) -> tuple[float, ...]:
    """Sum each answer's score from one place, up to which all prompts have the same tokens."""
    shared = min(map(_start, answers, prompts))
    while len({tuple(token.id for token in prompt[:shared]) for prompt in prompts}) > 1:
        shared -= 1
    return tuple(math.fsum(token.logprob for token in prompt[shared:]) for prompt in prompts)


def _start(answer: str, prompt: list[Token]) -> int:
    """Find the token in which the answer begins. Some tokenizers decode one without its space."""
    for spelled in (str, lambda text: "".join(text.split())):
        start, end, wanted = len(prompt), "", spelled(answer)
        # A token that holds part of a character decodes to nothing.
        while start and (len(end) < len(wanted) or not prompt[start - 1].text):
            start -= 1
            end = spelled(prompt[start].text) + end
        if end.endswith(wanted):
            return start
    raise CannotScoreError("scored a prompt that does not end in the answer")


class LlamaCppScorer:
    """A scorer of the tokens that a local model would score, by llama.cpp's own template."""

    def __init__(self, extra_body: dict[str, Any]) -> None:
        own = extra_body.get("chat_template_kwargs")
        self._options = attrs.asdict(TemplateOptions()) | (own if isinstance(own, dict) else {})
        self._gap: str | None = None

    async def score(self, request: Request, ask: Ask) -> Completion:
        text, gap = await self._prompt(request, ask)
        answers = request.answers or ()
        prompt, _ = await self._tokenize(text, ask)
        wholes = [await self._tokenize(joined(text, answer, gap), ask) for answer in answers]
        shared = continuation.unscored_length(prompt, [tokens for tokens, _ in wholes])
        if shared < 1:
            raise CannotScoreError("has no token of this text to go on from", "Lengthen it.")
        for answer, (_, pieces) in zip(answers, wholes, strict=True):
            if not all(map(_can_be_forced, pieces[shared:])):
                raise CannotScoreError(
                    f"cannot score {answer!r}, which holds a control token, or a character that "
                    "its tokenizer splits",
                    f"Use other labels, or run the model locally. Or set {_GENERATE}",
                )
        forced = [await self._force(prompt[:shared], ids[shared:], ask) for ids, _ in wholes]
        sums, names = zip(*forced, strict=True)
        return Completion(text, sums, prompt_tokens=shared, served_model=names[-1])

    async def _prompt(self, request: Request, ask: Ask) -> tuple[str, str]:
        """Give the text before the answers, and the white space that a reply starts with."""
        if request.raw:
            return continuation.raw_text(request.messages, request.opening), ""
        if self._gap is None:
            asking = await self._render([SAMPLE_QUESTION], ask)
            # A last turn of the assistant's would be taken for the start of its reply.
            answered = await self._render([SAMPLE_QUESTION, SAMPLE_REPLY, SAMPLE_QUESTION], ask)
            self._gap = continuation.gap_before_reply(asking, answered)
        text = continuation.without_open_thought(await self._render(request.messages, ask))
        if text.endswith("<|start|>assistant") and "<|message|>" not in request.opening:
            raise CannotScoreError(
                "answers only after a thought, as gpt-oss does", f"Set {_GENERATE}"
            )
        return joined(text, request.opening, self._gap), "" if request.opening else self._gap

    async def _render(self, messages: Sequence[Message], ask: Ask) -> str:
        fields = {"messages": [*map(attrs.asdict, messages)], "chat_template_kwargs": self._options}
        match (await ask(fields, "/apply-template"))[1]:
            case {"prompt": str(text)}:
                return text
        raise CannotScoreError("does not show its prompt at /apply-template", UNREACHED)

    async def _tokenize(self, text: str, ask: Ask) -> tuple[list[int], list[object]]:
        """Give each token's id, and its piece: a text, or bytes for part of a character."""
        fields = {"content": text, "add_special": True, "parse_special": True, "with_pieces": True}
        match (await ask(fields, "/tokenize"))[1]:
            case {"tokens": list(tokens)} if all(
                isinstance(each, dict) and isinstance(each.get("id"), int) for each in tokens
            ):
                return [each["id"] for each in tokens], [each.get("piece") for each in tokens]
        raise CannotScoreError("does not show its tokens at /tokenize", UNREACHED)

    async def _force(
        self, prompt: list[int], answer: list[int], ask: Ask
    ) -> tuple[float, str | None]:
        """Have the server write an answer's tokens. Give their score, and the model's name."""
        grammar = "root ::= " + " ".join(f"<[{token}]>" for token in answer)
        fields = {"prompt": prompt, "grammar": grammar, "max_tokens": len(answer)}
        done, said = await ask(fields | _ONLY_THE_GRAMMAR, None)
        match said:
            case {"choices": [{"logprobs": {"content": list(places)}}]}:
                terms = list(map(_forced_logprob, places, answer))
                is_whole = done.prompt_tokens == len(prompt)
                if is_whole and len(places) == len(answer) and None not in terms:
                    return math.fsum(filter(None, terms)), done.served_model
        raise CannotScoreError(
            "did not give the probability of each token of an answer, after the whole prompt",
            "Use a recent llama.cpp, with no draft model and a context (-c) that holds the "
            f"prompt. Or set {_GENERATE}",
        )


def _can_be_forced(piece: object) -> bool:
    """Tell an ordinary token from one that would crash llama.cpp if a grammar forced it."""
    return isinstance(piece, str) and bool(piece) and not _CONTROL.fullmatch(piece)


def _forced_logprob(place: Any, token: int) -> float | None:
    """Read a forced token's log-probability. One from a draft model is 0, and has no rivals."""
    match place:
        case {"id": id, "logprob": own, "top_logprobs": [{"logprob": best}, *_]} if id == token:
            return float(own) if _is_logprob(own) and _is_logprob(best) and own <= best else None
    return None
