"""The stored shape of an abridged row. No field may change or go; a later one is `added`."""

from typing import Literal

import attrs

from pdflow_cache.canonical import added

Cut = Literal["stripped", "whole", "lines"]


@attrs.frozen
class Template:
    date_string: str
    enable_thinking: bool


@attrs.frozen
class Model:
    source: Literal["hub", "folder", "served"]
    name: str
    revision: str
    dtype: str | None
    template: Template | None
    renderer: int = added(1)
    sampler: int = added(1)
    adapter: str | None = added(None)
    omit: tuple[str, ...] = added(())
    extra_body: str | None = added(None)


@attrs.frozen
class Sampling:
    temperature: float
    top_p: float
    top_k: int
    max_new_tokens: int
    seed: int | None
    attempt: int | None


@attrs.frozen
class Messages:
    count: int
    characters: int
    start: str
    end: str
    digest: str


@attrs.frozen
class Request:
    model: Model
    messages: Messages
    opening: str
    answers: tuple[str, ...] | None
    sampling: Sampling | None
    literal: bool = added(False)
    thought: Sampling | None = added(None)
    raw: bool = added(False)
    closed: bool = added(False)


@attrs.frozen
class Frame:
    """A rendered prompt, less the parts that its request's messages hold."""

    cut: Cut
    """How the messages are cut into parts."""
    before: tuple[tuple[int, tuple[str | None, ...]], ...]
    """The text before each part, as counts of a pattern. None where the part was left out."""
    after: str


@attrs.frozen
class Completion:
    frame: Frame | None = added(None)
    scores: tuple[float, ...] | None = added(None)
    text: str | None = added(None)
    finish_reason: str | None = added(None)
    prompt_tokens: int | None = added(None)
    reply_tokens: int | None = added(None)
    served_model: str | None = added(None)
    reasoning: str | None = added(None)
    thought_cut: bool = added(False)
    refusal: str | None = added(None)
    omitted: tuple[str, ...] = added(())
    server: str | None = added(None)


@attrs.frozen
class Abridged:
    request: Request
    completion: Completion
