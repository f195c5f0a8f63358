"""An entry as a row of the cache: whole if its request is short, and abridged if it is long.

A prompt holds the game so far, so whole rows would grow with the square of the rounds. A lookup has
the request in hand, so a row need not repeat it. No row depends on another.
"""

import json
import re
from collections.abc import Sequence
from typing import Any, Literal, get_args

import attrs

from pdflow_cache.canonical import dumps, from_json, loads, sha256, text_sha256, to_json
from pdflow_cache.request import Completion, Entry, Message, ModelIdentity, Request, StoredEntry

_LONG = 2500
"""The stored characters of messages that make a request long. A ten-round game stays below."""
_PER_MESSAGE = len('{"content":"","role":"user"},')
_ENDS = 100
_SMALL = 600
"""The characters of a frame that is too small to be worth trying another cut."""

# Canonical JSON puts each checksum at a fixed place, so it is checked on the text as it lies.
_WHOLE = '{"checksum":"%s","completion":'
_ABRIDGED = '{"abridged":'
_ABRIDGED_END = ',"checksum":"%s"}'
_DIGEST = "0" * 64
_first_value = json.JSONDecoder().raw_decode
Cut = Literal["stripped", "whole", "lines"]


@attrs.frozen
class Frame:
    """A rendered prompt, less the parts that its request's messages hold. No field may change."""

    cut: Cut
    """The way in which the messages are cut into parts."""
    before: tuple[tuple[int, tuple[str | None, ...]], ...]
    """The text before each part, as counts of a pattern. None where the part was left out."""
    after: str


@attrs.frozen
class RequestSummary:
    """The part of a request that both kinds of row hold."""

    key: str
    model: ModelIdentity
    answers: tuple[str, ...] | None


@attrs.frozen
class Row:
    request: RequestSummary
    size: int


def is_long(request: Request) -> bool:
    return sum(len(message.content) + _PER_MESSAGE for message in request.messages) > _LONG


def abridged(request: Request) -> dict[str, Any]:
    """Return a request's JSON, with a summary in place of its messages."""
    fields: dict[str, Any] = to_json(request)
    text = "\n".join(message.content for message in request.messages)
    fields["messages"] = {
        "count": len(request.messages),
        "characters": len(text),
        "start": text[:_ENDS],
        "end": text[-_ENDS:],
        "digest": sha256(fields["messages"])[:16],
    }
    return fields


def encode(entry: Entry) -> str:
    request = entry.request
    if not is_long(request):
        return entry.encode()
    fields = {name: each for name, each in to_json(entry.completion).items() if each is not None}
    if (rendered := fields.pop("rendered_prompt", None)) is not None:
        fields["frame"] = to_json(frame_of(rendered, request.messages))
    return _sealed(request.key, dumps({"completion": fields, "request": abridged(request)}))


def _sealed(key: str, body: str) -> str:
    return _ABRIDGED + body + _ABRIDGED_END % text_sha256(key + body)


def _unsealed(key: str, text: str) -> str:
    body = text[len(_ABRIDGED) : -len(_ABRIDGED_END % _DIGEST)]
    if text != _sealed(key, body):
        raise ValueError("it does not match its checksum")
    return body


def _whole(key: str, text: str) -> Entry:
    entry = StoredEntry.decode(text).checked(text)
    if entry.request.key != key:
        raise ValueError("it holds another request")
    return entry


def _answer(stored: Any, request: Request) -> Completion:
    found = from_json(stored, Completion)
    if not found.fits(request):
        raise ValueError("its completion does not answer its request")
    return found


def completion(text: str, request: Request) -> Completion:
    """The answer to `request` in its row, or a `ValueError` that names the damage."""
    if text.startswith(_ABRIDGED):
        stored, _ = _first_value(_unsealed(request.key, text), len('{"completion":'))
        if isinstance(stored, dict) and "frame" in stored:
            frame = from_json(stored.pop("frame"), Frame)
            stored["rendered_prompt"] = filled(frame, request.messages)
        return _answer(stored, request)
    if text.startswith(head := _WHOLE % text_sha256("{" + text.partition(",")[2])):
        stored, end = _first_value(text, len(head))
        if text.startswith(f',"key":"{request.key}"', end):
            return _answer(stored, request)
    return _whole(request.key, text).completion  # slower, and says what is wrong


def checked(key: str, text: str) -> Row:
    """Check a row as far as is possible without its request. Raise a `ValueError` for damage."""
    if not text.startswith(_ABRIDGED):
        request = _whole(key, text).request
        return Row(RequestSummary(key, request.model, request.answers), len(text))
    match loads(_unsealed(key, text)):
        case {"request": dict(asked), "completion": dict(stored)}:
            request = from_json(asked | {"messages": []}, Request)
            if "frame" in stored:
                from_json(stored.pop("frame"), Frame)
            _answer(stored, request)
            return Row(RequestSummary(key, request.model, request.answers), len(text))
    raise ValueError("it lacks a request or a completion")


def unchecked_request(text: str) -> tuple[Any, bool]:
    """A row's request as JSON, and whether it is abridged."""
    row, is_abridged = loads(text), text.startswith(_ABRIDGED)
    return (row["abridged"] if is_abridged else row)["request"], is_abridged


def _parts(messages: Sequence[Message], cut: Cut) -> list[str]:
    """Cut messages into what a chat template keeps: each whole, stripped, or line by line."""
    if cut == "whole":
        return [message.content for message in messages]
    if cut == "stripped":
        return [message.content.strip(" \t\r\n") for message in messages]
    lines = (line.strip(" \t\r") for message in messages for line in message.content.split("\n"))
    return [line for line in lines if line]


def frame_of(rendered: str, messages: Sequence[Message]) -> Frame:
    """Take the messages out of their rendered prompt. `filled` puts them back exactly."""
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
