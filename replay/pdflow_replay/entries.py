"""Requests and completions in memory that grows with a game's rounds, and not with their square.

A long prompt repeats the one before it. So, as in a run's file, only what is new in it is kept.
"""

from collections.abc import Hashable, Iterator, Mapping

import attrs

from pdflow_cache.request import Entry, Message
from pdflow_replay.packing import WHOLE_UP_TO
from pdflow_replay.splices import Pieces, parts, splice

_RECENT = 64
"""The number of entries kept whole after use. In the order of play, each finds its base there."""


@attrs.frozen
class _Spliced:
    base: str
    """The key of the entry that the pieces refer to."""
    rest: Entry
    """The entry without its messages and its rendered prompt."""
    messages: Pieces
    rendered: Pieces | None


class Entries(Mapping[str, Entry]):
    """Entries by their key, in the order in which they were added."""

    def __init__(self) -> None:
        self._kept: dict[str, Entry | _Spliced] = {}
        self._latest: dict[Hashable, Entry] = {}
        self._recent: dict[str, Entry] = {}

    def add(self, entry: Entry, thread: Hashable) -> None:
        """Keep an entry, unless its key is here. Requests that extend each other share `thread`."""
        if entry.request.key in self._kept:
            return
        kept: Entry | _Spliced = entry
        if sum([len(message.content) for message in entry.request.messages]) > WHOLE_UP_TO:
            if base := self._latest.get(thread):
                kept = _spliced(base, entry)
            self._latest[thread] = entry
        self._kept[entry.request.key] = kept

    def __getitem__(self, key: str) -> Entry:
        found, chain = self._recent.get(key) or self._kept[key], []
        while isinstance(found, _Spliced):
            chain.append(found)
            found = self._recent.get(found.base) or self._kept[found.base]
        for spliced in reversed(chain):
            found = _restored(found, spliced)
        if chain:
            # The key is a cached property, and hashing a long request again would double its cost.
            object.__setattr__(found.request, "key", key)
            self._recent[key] = found
            if len(self._recent) > _RECENT:
                del self._recent[next(iter(self._recent))]
        return found

    def __contains__(self, key: object) -> bool:
        return key in self._kept

    def __iter__(self) -> Iterator[str]:
        return iter(self._kept)

    def __len__(self) -> int:
        return len(self._kept)


def _spliced(base: Entry, entry: Entry) -> _Spliced:
    old, done = base.request.messages, 0
    messages: Pieces = []
    for message in entry.request.messages:
        try:
            start = old.index(message, done)
        except ValueError:
            messages.append((message.role, splice(_last_text(old, message.role), message.content)))
            continue
        if start == done and messages and isinstance(messages[-1], slice):
            messages[-1] = slice(messages[-1].start, start + 1)
        else:
            messages.append(slice(start, start + 1))
        done = start + 1
    text = entry.completion.rendered_prompt
    rendered = None if text is None else splice(base.completion.rendered_prompt or "", text)
    return _Spliced(base.request.key, _with_texts(entry, (), None), messages, rendered)


def _restored(base: Entry, spliced: _Spliced) -> Entry:
    old = base.request.messages
    messages: list[Message] = []
    for piece in spliced.messages:
        if isinstance(piece, slice):
            messages += old[piece]
        else:
            role, content = piece
            messages.append(Message(role, "".join(parts(_last_text(old, role), content))))
    rendered = None
    if spliced.rendered is not None:
        rendered = "".join(parts(base.completion.rendered_prompt or "", spliced.rendered))
    return _with_texts(spliced.rest, tuple(messages), rendered)


def _last_text(messages: tuple[Message, ...], role: str) -> str:
    return next((each.content for each in reversed(messages) if each.role == role), "")


def _with_texts(entry: Entry, messages: tuple[Message, ...], rendered: str | None) -> Entry:
    return Entry(
        attrs.evolve(entry.request, messages=messages),
        attrs.evolve(entry.completion, rendered_prompt=rendered),
    )
