"""The stored shape of an abridged row. No field may change or go; a later one is `added`."""

from typing import Literal

import attrs

from pdflow_cache.canonical import added
from pdflow_cache.request import ModelIdentity, Sampling

Cut = Literal["stripped", "whole", "lines"]


@attrs.frozen
class Messages:
    count: int
    characters: int
    start: str
    end: str
    digest: str


@attrs.frozen
class Request:
    model: ModelIdentity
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
    """The way in which the messages are cut into parts."""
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
