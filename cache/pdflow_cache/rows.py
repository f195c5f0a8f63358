"""An entry as a row of the cache: whole if its request is short, and abridged if it is long.

A prompt holds the game so far, so whole rows would grow with the square of the rounds. A lookup has
the request in hand, so a row need not repeat it. No row depends on another.
"""

import json
from typing import Any

import attrs

from pdflow_cache import wire
from pdflow_cache.canonical import dumps, from_json, loads, sha256, text_sha256, to_json
from pdflow_cache.frames import filled, frame_of
from pdflow_cache.request import Completion, Entry, ModelIdentity, Request, StoredEntry

_LONG = 2500
"""The stored characters of messages that make a request long. A ten-round game stays below."""
_PER_MESSAGE = len('{"content":"","role":"user"},')
_ENDS = 100

# Canonical JSON puts each checksum at a fixed place, so it is checked on the text as it lies.
_WHOLE = '{"checksum":"%s","completion":'
_ABRIDGED = '{"abridged":'
_ABRIDGED_END = ',"checksum":"%s"}'
_DIGEST = "0" * 64
_first_value = json.JSONDecoder().raw_decode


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


def abridged(request: Request) -> wire.Request:
    fields = to_json(request)
    text = "\n".join(message.content for message in request.messages)
    digest = sha256(fields["messages"])[:16]
    messages = wire.Messages(len(request.messages), len(text), text[:_ENDS], text[-_ENDS:], digest)
    return from_json(fields | {"messages": to_json(messages)}, wire.Request)


def encode(entry: Entry) -> str:
    request = entry.request
    if not is_long(request):
        return entry.encode()
    fields = attrs.asdict(entry.completion, recurse=False)
    rendered = fields.pop("rendered_prompt")
    frame = None if rendered is None else frame_of(rendered, request.messages)
    body = dumps(to_json(wire.Abridged(abridged(request), wire.Completion(frame, **fields))))
    return _sealed(request.key, body)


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


def completion(text: str, request: Request) -> Completion:
    """The answer to `request` in its row, or a `ValueError` that names the damage."""
    if text.startswith(_ABRIDGED):
        stored, _ = _first_value(_unsealed(request.key, text), len('{"completion":'))
        fields = attrs.asdict(from_json(stored, wire.Completion), recurse=False)
        frame = fields.pop("frame")
        found = Completion(frame and filled(frame, request.messages), **fields)
    elif text.startswith(head := _WHOLE % text_sha256("{" + text.partition(",")[2])):
        stored, end = _first_value(text, len(head))
        if not text.startswith(f',"key":"{request.key}"', end):
            raise ValueError("it holds another request")
        found = from_json(stored, Completion)
    else:
        return _whole(request.key, text).completion  # slower, and says what is wrong
    if not found.fits(request):
        raise ValueError("its completion does not answer its request")
    return found


def checked(key: str, text: str) -> Row:
    """Check a row as far as is possible without its request. Raise a `ValueError` for damage."""
    if not text.startswith(_ABRIDGED):
        entry = _whole(key, text)
        summary = RequestSummary(key, entry.request.model, entry.request.answers)
        return Row(summary, len(text))
    row = from_json(loads(_unsealed(key, text)), wire.Abridged)
    model = row.request.model
    answer = Completion(scores=row.completion.scores, text=row.completion.text)
    if not answer.fits(Request(model, (), "", row.request.answers, None)):
        raise ValueError("its completion does not answer its request")
    return Row(RequestSummary(key, model, row.request.answers), len(text))


def unchecked_request(text: str) -> tuple[Any, bool]:
    """A row's request as JSON, and whether it is abridged."""
    row, is_abridged = loads(text), text.startswith(_ABRIDGED)
    return (row["abridged"] if is_abridged else row)["request"], is_abridged
