"""Requests and completions in memory that grows with a game's rounds, and not with their square.

A long prompt repeats the one before it. So, as in a run's file, only what is new in it is kept.
"""

from collections.abc import Hashable, Iterator, Mapping

import attrs

from pdflow_cache.request import Entry
from pdflow_replay.packing import WHOLE_UP_TO, Texts
from pdflow_replay.splices import Pieces

_RECENT = 64
"""The number of entries kept whole after use. In the order of play, each finds its base there."""


@attrs.frozen
class _Spliced:
    base: str
    """The key of the entry that the pieces refer to."""
    rest: Entry
    """The entry without its messages and its rendered prompt."""
    pieces: tuple[Pieces, object]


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
                pieces = Texts.of(base).pack(Texts.of(entry))
                kept = _Spliced(base.request.key, _with_texts(entry, Texts((), None)), pieces)
            self._latest[thread] = entry
        self._kept[entry.request.key] = kept

    def __getitem__(self, key: str) -> Entry:
        found, chain = self._recent.get(key) or self._kept[key], []
        while isinstance(found, _Spliced):
            chain.append(found)
            found = self._recent.get(found.base) or self._kept[found.base]
        for spliced in reversed(chain):
            found = _with_texts(spliced.rest, Texts.of(found).unpack(*spliced.pieces))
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


def _with_texts(entry: Entry, texts: Texts) -> Entry:
    return Entry(
        attrs.evolve(entry.request, messages=texts.messages),
        attrs.evolve(entry.completion, rendered_prompt=texts.rendered),
    )
