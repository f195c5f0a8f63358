"""Requests to a model, and its completions.

A request's JSON is what its key hashes, and released keys hold. So no field may change or go, and a
later one is `added`.
"""

import math
import re
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Literal

import attrs

from pdflow_cache.canonical import added, dumps, from_json, loads, sha256, text_sha256, to_json

KEY_VERSION = 1


@attrs.frozen
class TemplateOptions:
    """The values that chat templates would otherwise take from the clock or choose themselves."""

    date_string: str = "26 Jul 2024"
    enable_thinking: bool = False


@attrs.frozen(cache_hash=True)
class ModelIdentity:
    """The facts that tell which model answers, wherever it is kept."""

    source: Literal["hub", "folder", "served"]
    name: str
    """The Hub id or the served name. Empty for a folder, which may be moved and renamed."""
    revision: str
    """The Hub commit, the digest of a folder's files, or a served model's stand-in for one."""
    dtype: str | None
    template: TemplateOptions | None
    renderer: int = added(1)
    """The version of pdflow's code that renders a chat for a local model."""
    sampler: int = added(1)
    """The version of the code that samples its tokens, or that tells its server how to."""
    adapter: str | None = added(None)
    """A LoRA adapter: the digest of its files, or its Hub id and commit as `id@commit`."""
    omit: tuple[str, ...] = added(())
    """The fields that a served model's requests leave out."""
    extra_body: str | None = added(None)
    """The fields that they add, as canonical JSON without secrets."""

    def __str__(self) -> str:
        adapter = re.split("[:@]", self.adapter or "")[-1][:12]
        model = f"{self.name or 'folder'}@{self.revision.removeprefix('sha256:')[:12]}"
        return f"{model}+{adapter}" if adapter else model


@attrs.frozen
class Message:
    role: str
    content: str


@attrs.frozen
class Sampling:
    """The settings of a free reply. Greedy decoding has neither seed nor attempt."""

    temperature: float = attrs.field(converter=float)
    top_p: float = attrs.field(converter=float)
    top_k: int
    max_new_tokens: int
    seed: int | None
    attempt: int | None


@attrs.frozen
class Hint:
    """Facts that may make a request faster. They never change the answer, and are never stored."""

    game: str = ""
    """Requests with the same value tend to extend each other's prompts."""
    tail: str = ""
    """The end of the last message, which later prompts will not hold in the same place."""


@attrs.frozen
class Request:
    """A question to a model, with either `answers` to score or `sampling` for a free reply."""

    model: ModelIdentity
    messages: tuple[Message, ...]
    opening: str
    """Text that is put in the model's mouth before its reply."""
    answers: tuple[str, ...] | None
    sampling: Sampling | None
    literal: bool = added(False)
    """The messages may quote a model, so a local model finds no special token in them."""
    thought: Sampling | None = added(None)
    """The settings of a local model's thought, which turn on the template's `enable_thinking`."""
    raw: bool = added(False)
    """No chat template: the model continues the messages, a blank line apart, and `opening`."""
    closed: bool = added(False)
    """Whether each score holds the answer's end too, so that `1` leaves out `10` and `100`."""
    hint: Hint = attrs.field(default=Hint(), eq=False)

    @cached_property
    def key(self) -> str:
        if self.model.sampler != 1 and self.sampling is None and self.thought is None:
            # Scores outlive a sampler.
            return attrs.evolve(self, model=attrs.evolve(self.model, sampler=1)).key
        return text_sha256(f'{{"request":{self.json},"version":{KEY_VERSION}}}')

    @cached_property
    def json(self) -> str:
        """The canonical JSON that the request's key, row and line in a run all hold."""
        return dumps(to_json(self))


@attrs.frozen
class Completion:
    rendered_prompt: str | None = None
    """The exact text that the model read. Most servers do not tell."""
    scores: tuple[float, ...] | None = None
    """The log-probability of each of the request's answers."""
    text: str | None = None
    finish_reason: str | None = None
    """`stop`, `length`, or a server's own word."""
    prompt_tokens: int | None = None
    reply_tokens: int | None = None
    served_model: str | None = None
    reasoning: str | None = added(None)
    """The model's thinking. It is kept out of `text`, and never read as the answer."""
    thought_cut: bool = added(False)
    """A local model's thought met its limit, and was ended there for the answer to follow."""
    refusal: str | None = added(None)
    """A content filter's own words."""
    omitted: tuple[str, ...] = added(())
    """The optional fields that the server refused, and that the request was sent without."""
    server: str | None = added(None)
    """The server, such as llama.cpp, if pdflow knew it and turned its own samplers off."""

    def fits(self, request: Request) -> bool:
        """Whether this can be an answer to `request` at all."""
        if request.answers is None:
            return self.text is not None and self.scores is None
        scores = self.scores or ()
        return len(scores) == len(request.answers) > 0 and all(-math.inf < s <= 0 for s in scores)


Complete = Callable[[Request], Awaitable[Completion]]
"""The one seam between a game and whatever answers it."""


@attrs.frozen
class Entry:
    """A request with its completion: in the cache, and in a run."""

    request: Request
    completion: Completion

    def encode(self) -> str:
        """One line of canonical JSON, with the whole text."""
        request, completion = self.request, dumps(to_json(self.completion))
        return _with_checksum(
            f'{{"completion":{completion},"key":"{request.key}","request":{request.json}}}'
        )


def _with_checksum(body: str) -> str:
    # The checksum sorts before the other keys.
    return f'{{"checksum":"{text_sha256(body)}",{body[1:]}'


@attrs.frozen
class StoredEntry:
    """An entry as it was read, not yet trusted."""

    key: str
    checksum: str
    request: Request
    completion: Completion

    @classmethod
    def decode(cls, text: str) -> "StoredEntry":
        return from_json(loads(text), cls)

    def checked(self, text: str) -> Entry:
        """The entry that was decoded from `text`, or a `ValueError` that names its damage."""
        entry = Entry(self.request, self.completion)
        if self.request.key != self.key:
            raise ValueError(f"its request has the key {self.request.key}")
        # Spelled as `encode` does it, the text shows its checksum without being written again.
        as_written = _with_checksum("{" + text.partition(",")[2].rstrip()) == text.rstrip()
        if not as_written and sha256({"key": self.key, **to_json(entry)}) != self.checksum:
            raise ValueError("its completion does not match its checksum")
        if not self.completion.fits(self.request):
            raise ValueError("its completion does not answer its request")
        return entry
