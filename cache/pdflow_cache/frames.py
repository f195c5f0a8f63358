"""Take a request's messages out of its rendered prompt, and put them back exactly."""

import re
from collections.abc import Sequence
from typing import get_args

from pdflow_cache.request import Message
from pdflow_cache.wire import Cut, Frame

_SMALL = 600
"""The characters of a frame that is too small to be worth trying another cut."""


def _parts(messages: Sequence[Message], cut: Cut) -> list[str]:
    """Cut messages into what a chat template keeps: each whole, stripped, or line by line."""
    if cut == "whole":
        return [message.content for message in messages]
    if cut == "stripped":
        return [message.content.strip(" \t\r\n") for message in messages]
    lines = (line.strip(" \t\r") for message in messages for line in message.content.split("\n"))
    return [line for line in lines if line]


def frame_of(rendered: str, messages: Sequence[Message]) -> Frame:
    frames = {}
    for cut in get_args(Cut):
        frame = _frame(rendered, _parts(messages, cut), cut)
        frames[size := len(repr(frame))] = frame
        if size <= _SMALL:
            break
    return frames[min(frames)]


def _frame(rendered: str, parts: list[str], cut: Cut) -> Frame:
    before: list[str | None] = []
    place = 0
    for part in parts:
        # Turns alternate. A search alone would find a reply such as "a" within the role's name.
        usual = before[-2] if len(before) > 2 else None
        if usual is not None and rendered.startswith(usual + part, place):
            start = place + len(usual)
        elif (start := rendered.find(part, place)) < 0:
            before.append(None)
            continue
        before.append(rendered[place:start])
        place = start + len(part)
    return Frame(cut, _counted(before), rendered[place:])


def _counted(texts: list[str | None]) -> tuple[tuple[int, tuple[str | None, ...]], ...]:
    """Write texts as short patterns with their repeats, so that a chat's length does not show."""
    letters = {text: chr(number) for number, text in enumerate(dict.fromkeys(texts))}
    repeats = re.finditer(r"(?s)(.{1,4}?)\1+|.", "".join(letters[text] for text in texts))
    spans = ((found.start(), len(found[1] or found[0]), len(found[0])) for found in repeats)
    return tuple((length // size, tuple(texts[at : at + size])) for at, size, length in spans)


def filled(frame: Frame, messages: Sequence[Message]) -> str:
    before = (text for count, pattern in frame.before for _ in range(count) for text in pattern)
    pairs = zip(before, _parts(messages, frame.cut), strict=True)
    return "".join([text + part for text, part in pairs if text is not None]) + frame.after
