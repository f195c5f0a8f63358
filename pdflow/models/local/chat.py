"""Between text and tokens: the prompt, a thought, the answers' tokens, and where a reply ends."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import jinja2

from pdflow.errors import InputError, TooLongError
from pdflow.models import continuation
from pdflow.models.continuation import SAMPLE_QUESTION, SAMPLE_REPLY, joined
from pdflow.models.local import checkpoint
from pdflow.models.local.tokenizer import ChatTemplate, Encoder
from pdflow_cache.request import Completion, Message, Request, Sampling, TemplateOptions


@attrs.frozen
class Thought:
    written: str
    """The text between the opening mark and the answer."""
    text: str
    is_cut: bool


@attrs.frozen
class Marks:
    """The texts that a model writes around the thought before its answer."""

    start: str
    end: str
    sign: str
    """A text in the template or the vocabulary of any model that uses these marks."""
    gap: str = ""
    """The usual white space after the end."""

    def opened(self, prompt: str) -> str:
        """Add the opening mark to a prompt, unless its template has written it."""
        return prompt if prompt.rstrip().endswith(self.start.strip()) else prompt + self.start

    def is_over(self, tail: str) -> bool:
        """Tell whether the answer has begun. The white space before it is the model's choice."""
        return bool(tail.partition(self.end)[2].strip())

    def closed(self, written: str, at_limit: bool) -> Thought:
        """Read a thought, and end it for a model that ran out of tokens or ended its turn."""
        text, end, after = written.partition(self.end)
        gap = after.removesuffix(after.lstrip()) if after.strip() else self.gap
        last = "" if end else self.gap[:1]
        return Thought(text + last + self.end + gap, text.strip(), at_limit and not end)


HARMONY = Marks(
    "<|channel|>analysis<|message|>",
    "<|end|><|start|>assistant<|channel|>final<|message|>",
    "<|channel|>",
)
"""The marks of gpt-oss, which writes a channel's name before anything else."""
_KNOWN = (
    HARMONY,
    Marks("<|channel>thought\n", "<channel|>", "<|channel>"),  # Gemma 4
    Marks("<think>", "</think>", "</think>", "\n\n"),  # Qwen3, SmolLM3, DeepSeek-R1
    Marks("[THINK]", "[/THINK]", "[THINK]"),  # Magistral, Ministral 3
)


def marks_of(tokenizer: Any, prompt: str) -> Marks | None:
    """Find a model's marks. An empty thought at the end of a plain `prompt` shows their gap."""
    added = " ".join(token.content for token in tokenizer.added_tokens_decoder.values())
    places = (str(tokenizer.chat_template), added)
    found = next((marks for place in places for marks in _KNOWN if marks.sign in place), None)
    if found and prompt.rstrip().endswith(found.end):
        return attrs.evolve(found, gap=prompt.rpartition(found.end)[2])
    return found


_NEXT_TURN = re.compile(r"\n\s*User(?::|\s*$)")
_THINK_TAGS = ("<think>", "</think>")
_AFTER_A_THOUGHT = 32
"""Tokens for a thought's closing mark and for an answer to score."""
_SPEAKERS = {"system": "", "user": "User: ", "assistant": "Assistant: "}


@attrs.frozen
class Job:
    """A request in tokens."""

    rendered: str
    tokens: list[int]
    reusable: int
    """The number of first tokens that later prompts may begin with."""
    answers: list[list[int]]
    sampling: Sampling | None
    marks: Marks | None = None
    """The marks of the thought, if that is what this job writes."""

    @property
    def length(self) -> int:
        """The most tokens that the model will have to see."""
        more = self.sampling.max_new_tokens if self.sampling else max(map(len, self.answers))
        return len(self.tokens) + more


@attrs.define
class Reply:
    tokens: list[int] = attrs.Factory(list)
    finish_reason: str | None = None


class Chat:
    """One model's text side, which turns requests into jobs, and their results into completions."""

    def __init__(self, tokenizer: Any, context: int | None, end_tokens: set[int]) -> None:
        self._tokenizer = tokenizer
        self._template = ChatTemplate(tokenizer).render
        self._encoder = Encoder(tokenizer)
        self._context = context
        adds_start = tokenizer.encode("a")[:1] == [tokenizer.bos_token_id]
        self._start: str = tokenizer.bos_token if adds_start else ""
        # A checkpoint need not declare the token that ends a turn, nor prompt with the space that
        # starts one, as after Mistral's `[/INST]`. Its template shows both.
        prompt, self._gap, closing = self._around_a_reply()
        first = tokenizer.encode(closing.strip(), add_special_tokens=False)[:1]
        special = {token for token, kind in tokenizer.added_tokens_decoder.items() if kind.special}
        self._closing = list(special & set(first))
        self._end_tokens = end_tokens | set(self._closing)
        self._control = _control_tokens(tokenizer)
        self._marks = marks_of(tokenizer, prompt)

    def _around_a_reply(self) -> tuple[str, str, str]:
        """A prompt, the white space that the template puts before the reply, and what follows."""
        if not self._tokenizer.chat_template:
            return "", "", ""
        turns, options = [SAMPLE_QUESTION], TemplateOptions()
        try:
            prompt = self._template(turns, options)
            whole = self._template([*turns, SAMPLE_REPLY], options, False)
        except Exception:  # it need not take a reply, and a broken one fails again in `render`
            return "", "", ""
        after = whole.partition(SAMPLE_REPLY.content)[2]
        return prompt, continuation.gap_before_reply(prompt, whole), after

    @classmethod
    def load(cls, folder: Path, adapter: Path | None = None) -> "Chat":
        config = checkpoint.read_config(folder)
        # An adapter that was saved with a tokenizer was trained with that one's template.
        has_own = adapter and (adapter / "tokenizer_config.json").is_file()
        tokenizer = checkpoint.read_tokenizer(adapter if adapter and has_own else folder, config)
        context = getattr(config.get_text_config(), "max_position_embeddings", None)
        return cls(tokenizer, context, checkpoint.end_tokens(folder, config, tokenizer))

    def render(self, request: Request) -> str:
        """The text before the reply, or before the thought if one comes first."""
        messages: Sequence[Message] = request.messages
        if request.literal or _is_chat(request):
            messages = [
                Message(m.role, self._as_text(m.content, request, m.role)) for m in messages
            ]
        opening = self._as_text(request.opening, request)
        if request.raw:
            rendered = self._start + continuation.raw_text(messages, "")
            return self._thinking(rendered) if request.thought else rendered + opening
        options = request.model.template or TemplateOptions()
        if request.thought:
            thinking = attrs.evolve(options, enable_thinking=True)
            return self._thinking(self._as_chat(messages, thinking))
        rendered = self._as_chat(messages, options)
        must_think = self._marks and self._marks.start == HARMONY.start
        if must_think and request.answers and "<|message|>" not in request.opening:
            raise InputError(
                "thinking: this model answers only after a thought, so its answers cannot be "
                "scored without one. Set thinking = true."
            )
        return joined(rendered, opening, self._gap)

    def _as_chat(self, messages: Sequence[Message], options: TemplateOptions) -> str:
        if not self._tokenizer.chat_template:
            # A base model gets a plain transcript.
            turns = "".join(f"{_SPEAKERS[m.role]}{m.content}\n\n" for m in messages)
            return f"{self._start}{turns}Assistant:"
        try:
            rendered = self._template(messages, options)
        except jinja2.TemplateError:
            rendered = ""
        # A template may refuse the system role, or drop it without a word.
        if not _holds(rendered, messages):
            rendered = self._template(_without_system(messages), options)
            if not _holds(rendered, messages):
                raise InputError("model: its chat template leaves out the prompt. Use another.")
        return rendered if options.enable_thinking else continuation.without_open_thought(rendered)

    def _thinking(self, prompt: str) -> str:
        if not self._marks or prompt.rstrip().endswith(self._marks.end):
            raise InputError(
                "thinking: this model's template and tokens have no place for a thought. Remove "
                'the key, and give the prompt a step of kind = "thought".'
            )
        return self._marks.opened(prompt)

    def _as_text(self, text: str, request: Request, role: str = "user") -> str:
        """Break every control token by a space, in text that may quote a model."""
        if role == "assistant":
            return self._control.sub(_broken, text)
        if not request.literal:
            return text
        # These make no turn, and a prompt may name them. Quoted words come without them.
        return self._control.sub(
            lambda at: at[0] if text.startswith(_THINK_TAGS, at.start()) else _broken(at), text
        )

    def jobs(self, requests: Sequence[Request]) -> list[Job]:
        """Tokenise requests. For one with a thought, `after_thought` gives the second job."""
        return self._jobs(requests, [self.render(request) for request in requests], self._gap)

    def after_thought(self, request: Request, job: Job, reply: Reply) -> tuple[Job, Thought]:
        assert job.marks
        thought = job.marks.closed(self._decode(reply.tokens), reply.finish_reason == "length")
        text = joined(job.rendered + thought.written, self._as_text(request.opening, request), "")
        (rest,) = self._jobs([attrs.evolve(request, thought=None)], [text], "")
        return attrs.evolve(rest, reusable=min(job.reusable, rest.reusable)), thought

    def _jobs(self, requests: Sequence[Request], rendered: list[str], gap: str) -> list[Job]:
        groups = []
        for request, text in zip(requests, rendered, strict=True):
            tail = text[max(0, text.rfind(self._as_text(request.hint.tail, request).strip())) :]
            answers = () if request.thought else request.answers or ()
            if request.closed and not self._end_of_turn(request):
                answers = tuple(f"{answer}\n" for answer in answers)
            space = "" if request.opening or request.raw else gap
            settled = self._encoder.settled(text)
            start, end = text[:settled], text[settled:]
            groups.append([start, end, tail, *(joined(end, answer, space) for answer in answers)])
        texts = list(dict.fromkeys(text for group in groups for text in group))
        tokens = dict(zip(texts, self._encoder.encode(texts), strict=True))
        return [
            self._job(request, text, *map(tokens.__getitem__, group))
            for request, text, group in zip(requests, rendered, groups, strict=True)
        ]

    def _end_of_turn(self, request: Request) -> list[int]:
        """Return the token that ends a reply. In plain text there is none, and a line ends it."""
        return [] if request.raw else self._closing

    def _job(self, request: Request, rendered: str, start: list[int], *rest: list[int]) -> Job:
        """Make a job from the tokens of a prompt's start, end, tail, and end with each answer."""
        end, tail, *answered = rest
        shared = continuation.unscored_length(end, answered)
        if not start and shared < 1:
            raise InputError("raw: the text leaves the model no token to go on from. Lengthen it.")
        reusable = max(0, len(start) + min(shared - 1, len(end) - len(tail)))
        closing = self._end_of_turn(request) if request.closed else []
        answers = [whole[shared:] + closing for whole in answered]
        job = Job(rendered, start + end[:shared], reusable, answers, request.sampling)
        later = 0
        if request.thought:
            job = attrs.evolve(job, sampling=request.thought, marks=self._marks)
            later = _AFTER_A_THOUGHT + (request.sampling.max_new_tokens if request.sampling else 0)
        if self._context and job.length + later > self._context:
            what, also = "rounds: the last round", ""
            if _is_chat(request):
                what = "conversation: the chat"
                also = ' With on_invalid = "ask", a chat holds two replies.'
            limit = "the tokens for thinking" if request.thought else "max_new_tokens"
            raise TooLongError(
                f"{what} takes up to {job.length + later:,} tokens, and the model's context "
                f"holds {self._context:,}. Lower rounds or {limit}, or set history_window.{also}"
            )
        return job

    def extend(self, job: Job, reply: Reply, token: int) -> None:
        """Add a sampled token to a reply, and end the reply if that is due."""
        assert job.sampling
        if token in self._end_tokens:
            reply.finish_reason = "stop"
            return
        reply.tokens.append(token)
        if job.marks:
            is_over = job.marks.is_over(self._decode(reply.tokens[-_AFTER_A_THOUGHT * 2 :]))
        else:
            # Where turns are plain text, no token ends one: the model goes on to play the user.
            is_plain = "\nUser:" in job.rendered
            is_over = is_plain and bool(_NEXT_TURN.search(self._decode(reply.tokens[-6:])))
        if is_over:
            reply.finish_reason = "stop"
        elif len(reply.tokens) == job.sampling.max_new_tokens:
            reply.finish_reason = "length"

    def _decode(self, tokens: list[int]) -> str:
        # Special tokens stay, since some models mark their reasoning with them.
        text: str = self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False)
        return text

    def completion(self, job: Job, result: Reply | list[float]) -> Completion:
        if not isinstance(result, Reply):
            return Completion(job.rendered, tuple(result), prompt_tokens=len(job.tokens))
        text = self._decode(result.tokens)
        return Completion(
            job.rendered,
            text=_NEXT_TURN.split(text)[0] if "\nUser:" in job.rendered else text,
            finish_reason=result.finish_reason,
            prompt_tokens=len(job.tokens),
            reply_tokens=len(result.tokens),
        )


def _control_tokens(tokenizer: Any) -> re.Pattern[str]:
    """Match the first character of each control token, in group 1 unless it is the whole token.

    `<think>` is added without being special, and so are plain words and runs of white space.
    """
    added = tokenizer.added_tokens_decoder.values()
    marks = [t.content for t in added if t.special or re.search(r"[^\w\s▁].|.[^\w\s▁]", t.content)]
    longer = "|".join(re.escape(mark) for mark in marks if len(mark) > 1)
    single = [re.escape(mark) for mark in marks if len(mark) == 1 and mark.strip()]
    return re.compile("|".join([*single, f"(?={longer or '(?!)'})(.)"]), re.DOTALL)


def _broken(start: re.Match[str]) -> str:
    return f"{start[0]} " if start[1] else "\ufffd"


def _is_chat(request: Request) -> bool:
    return any(message.role == "assistant" for message in request.messages)


def _without_system(messages: Sequence[Message]) -> list[Message]:
    """Move the system message into the first turn, where it stays as the chat grows."""
    lead = 2 if messages[0].role == "system" else 1
    return [Message("user", "\n\n".join(m.content for m in messages[:lead])), *messages[lead:]]


def _holds(rendered: str, messages: Sequence[Message]) -> bool:
    """Tell whether every message is in the text. Templates are free to change white space."""
    return bool(rendered) and all(
        message.content in rendered or "".join(message.content.split()) in "".join(rendered.split())
        for message in messages
    )
