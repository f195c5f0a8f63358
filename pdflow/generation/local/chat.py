"""Between text and tokens: the chat template, the answers' tokens, and where a reply ends."""

import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import attrs
import jinja2
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_MASKED_LM_MAPPING,
    AutoConfig,
    AutoTokenizer,
    GenerationConfig,
)

from pdflow.errors import InputError, TooLongError
from pdflow_cache.request import Completion, Message, Request, Sampling, TemplateOptions

# Some templates ask for today's date. transformers lets only plain data in, so the clock is
# shadowed by a macro that fills in the codes of a fixed day. Jinja trims the line break after it,
# and would otherwise trim the template's own.
_PIN_CLOCK = (
    "{% macro strftime_now(format) %}{% set day = namespace(text=format) %}"
    "{% for code, value in pinned_day %}{% set day.text = day.text.replace(code, value) %}"
    "{% endfor %}{{ day.text }}{% endmacro %}\n"
)
_NEXT_TURN = re.compile(r"\n\s*User(?::|\s*$)")
_SAMPLE_REPLY = "Quite so"
_THINK_TAGS = ("<think>", "</think>")
_SPEAKERS = {"system": "", "user": "User: ", "assistant": "Assistant: "}


@attrs.frozen
class Job:
    """A request in tokens."""

    rendered: str
    tokens: list[int]
    reusable: int
    """How many of the tokens later prompts may begin with."""
    answers: list[list[int]]
    sampling: Sampling | None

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
    def __init__(self, tokenizer: Any, context: int | None, end_tokens: set[int]) -> None:
        self._tokenizer = tokenizer
        self._context = context
        # A checkpoint need not declare the token that ends a turn, nor prompt with the space that
        # starts one, as after Mistral's `[/INST]`. Its template shows both.
        self._gap, closing = self._around_a_reply()
        first = tokenizer.encode(closing.strip(), add_special_tokens=False)[:1]
        special = {token for token, kind in tokenizer.added_tokens_decoder.items() if kind.special}
        self._end_tokens = end_tokens | (special & set(first))
        self._control = _control_tokens(tokenizer)

    def _around_a_reply(self) -> tuple[str, str]:
        """The white space that the template puts between prompt and reply, and what follows."""
        if not self._tokenizer.chat_template:
            return "", ""
        turns, options = [Message("user", "Well?")], TemplateOptions()
        try:
            prompt = self._template(turns, options)
            whole = self._template([*turns, Message("assistant", _SAMPLE_REPLY)], options, False)
        except Exception:  # it need not take a reply, and a broken one fails again in `render`
            return "", ""
        before, _, after = whole.partition(_SAMPLE_REPLY)
        gap = before.removeprefix(prompt)
        return gap if gap.isspace() else "", after

    @classmethod
    def load(cls, folder: Path) -> "Chat":
        try:
            whole = AutoConfig.from_pretrained(folder, trust_remote_code=False)
            config = whole.get_text_config()
            tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            declared: list[Any] = [config, tokenizer]
            if (folder / "generation_config.json").is_file():
                declared.append(GenerationConfig.from_pretrained(folder))
        except Exception as error:  # transformers raises every kind for a broken file
            raise InputError(f"model: transformers cannot open it: {error}") from None
        if not (_is_causal(whole) or _is_causal(config)):
            raise InputError(f"model: {whole.model_type} is no causal language model. Use another.")
        # Without its files, a tokenizer still loads, and reads every text as nothing.
        if not set(tokenizer.encode("Round 1")) - set(tokenizer.all_special_ids):
            raise InputError(f"model: {folder} has no tokenizer. Save one beside the weights.")
        ends = [getattr(each, "eos_token_id", None) for each in declared]
        listed = [t for end in ends for t in (end if isinstance(end, list) else [end])]
        end_tokens = {token for token in listed if token is not None}
        return cls(tokenizer, getattr(config, "max_position_embeddings", None), end_tokens)

    def render(self, request: Request) -> str:
        messages = [
            Message(m.role, self._as_text(m.content, request, m.role)) for m in request.messages
        ]
        options = request.model.template or TemplateOptions()
        if not self._tokenizer.chat_template:
            # A base model gets a plain transcript.
            bos = self._tokenizer.bos_token_id
            start = self._tokenizer.bos_token if self._tokenizer.encode("a")[:1] == [bos] else ""
            turns = "".join(f"{_SPEAKERS[m.role]}{m.content}\n\n" for m in messages)
            rendered = f"{start}{turns}Assistant:"
        else:
            try:
                rendered = self._template(messages, options)
            except jinja2.TemplateError:
                rendered = ""
            # A template may refuse the system role, or drop it without a word.
            if not _holds(rendered, messages):
                rendered = self._template(_without_system(messages), options)
                if not _holds(rendered, messages):
                    raise InputError("model: its chat template leaves out the prompt. Use another.")
            # Left open, a thought would be scored as the answer, or read as one when cut short.
            if rendered.rstrip().endswith("<think>") and not options.enable_thinking:
                rendered += "\n</think>\n\n"
        return _joined(rendered, self._as_text(request.opening, request), self._gap)

    def _as_text(self, text: str, request: Request, role: str = "user") -> str:
        """Where a model's words may be among them, every control token is broken by a space."""
        if role == "assistant":
            return self._control.sub(_broken, text)
        if not request.literal:
            return text
        # These make no turn, and a prompt may name them. Quoted words come without them.
        return self._control.sub(
            lambda at: at[0] if text.startswith(_THINK_TAGS, at.start()) else _broken(at), text
        )

    def _template(
        self, messages: Sequence[Message], options: TemplateOptions, asking: bool = True
    ) -> str:
        day = datetime.strptime(options.date_string, "%d %b %Y")
        rendered: str = self._tokenizer.apply_chat_template(
            [attrs.asdict(message) for message in messages],
            chat_template=_PIN_CLOCK + self._tokenizer.get_chat_template(),
            tokenize=False,
            add_generation_prompt=asking,
            pinned_day=[[f"%{code}", day.strftime(f"%{code}")] for code in "aAbBdHIjmMpSyY"],
            **attrs.asdict(options),
        )
        return rendered

    def jobs(self, requests: Sequence[Request]) -> list[Job]:
        rendered = [self.render(request) for request in requests]
        groups = []
        for request, text in zip(requests, rendered, strict=True):
            tail = text[max(0, text.rfind(self._as_text(request.hint.tail, request).strip())) :]
            gap = "" if request.opening else self._gap
            groups.append([text, tail, *(_joined(text, a, gap) for a in request.answers or ())])
        texts = list(dict.fromkeys(text for group in groups for text in group))
        # The template has already put in any start token.
        encoded = self._tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
        tokens = dict(zip(texts, encoded, strict=True))
        return [
            self._job(request, group[0], *(tokens[text] for text in group))
            for request, group in zip(requests, groups, strict=True)
        ]

    def _job(
        self,
        request: Request,
        rendered: str,
        prompt: list[int],
        tail: list[int],
        *answered: list[int],
    ) -> Job:
        # An answer's first token may swallow the prompt's last, which is then scored with it.
        shared = len(prompt)
        while any(whole[:shared] != prompt[:shared] or len(whole) == shared for whole in answered):
            shared -= 1
        reusable = max(0, min(shared - 1, len(prompt) - len(tail)))
        answers = [whole[shared:] for whole in answered]
        job = Job(rendered, prompt[:shared], reusable, answers, request.sampling)
        if self._context and job.length > self._context:
            what = "conversation: the chat" if _is_chat(request) else "rounds: the last round"
            raise TooLongError(
                f"{what} takes up to {job.length:,} tokens, and the model's "
                f"context holds {self._context:,}. Lower rounds or max_new_tokens, or set "
                "history_window."
            )
        return job

    def extend(self, job: Job, reply: Reply, token: int) -> None:
        """Add a sampled token to a reply, and end the reply if that is due."""
        assert job.sampling
        if token in self._end_tokens:
            reply.finish_reason = "stop"
            return
        reply.tokens.append(token)
        # Where turns are plain text, no token ends one: the model goes on to play the user.
        if "\nUser:" in job.rendered and _NEXT_TURN.search(self._decode(reply.tokens[-6:])):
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


def _is_causal(config: Any) -> bool:
    """transformers also loads BERT as a causal model, where it sees the answer that it scores."""
    encodes = type(config) in MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", 0)
    return type(config) in MODEL_FOR_CAUSAL_LM_MAPPING and not encodes


def _control_tokens(tokenizer: Any) -> re.Pattern[str]:
    """Finds the first character of each. Group 1 has it unless it is the whole token.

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
    """The system message leads the first turn, where it stays as the chat grows."""
    lead = 2 if messages[0].role == "system" else 1
    return [Message("user", "\n\n".join(m.content for m in messages[:lead])), *messages[lead:]]


def _holds(rendered: str, messages: Sequence[Message]) -> bool:
    """Whether every message is there. Templates are free to change white space."""
    return bool(rendered) and all(
        message.content in rendered or "".join(message.content.split()) in "".join(rendered.split())
        for message in messages
    )


def _joined(text: str, more: str, gap: str) -> str:
    """A model would write the `gap` first, and likewise a space after a colon."""
    gap = gap or " " * text.endswith(":")
    return text + gap + more if more[:1].strip() else text + more
