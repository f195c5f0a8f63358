"""Long prompts, in a run's file and in memory. Each is kept as what it adds to the one before it.

A packed line has `back`, the number of lines up to its base. Its `messages`, their `content` and
its `rendered_prompt` are then pieces of the base's. Unpacked, it is the line of format 1.
"""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import attrs

from pdflow_cache.canonical import dumps, loads
from pdflow_cache.request import Entry, Message
from pdflow_replay.splices import Pieces, parts, splice

WHOLE_UP_TO = 4_000
"""The most characters of a line that is left unpacked, for grep and the eye."""
MAX_LINE = 2**27
_REACH = 256
_RECENT = 64
"""The number of entries kept whole after use. In the order of play, each finds its base there."""

Line = dict[str, Any]


class Texts(NamedTuple):
    """The parts of an entry that grow with its game."""

    messages: tuple[Message, ...]
    rendered: str | None

    @classmethod
    def of(cls, entry: Entry) -> "Texts":
        return cls(entry.request.messages, entry.completion.rendered_prompt)

    def within(self, entry: Entry) -> Entry:
        """Copy an entry with these texts."""
        return Entry(
            attrs.evolve(entry.request, messages=self.messages),
            attrs.evolve(entry.completion, rendered_prompt=self.rendered),
        )

    def pack(self, new: "Texts") -> tuple[Pieces, object]:
        """Write later messages and their rendered prompt as pieces of these."""
        pieces: Pieces = []
        done = 0
        for message in new.messages:
            try:
                start = self.messages.index(message, done)
            except ValueError:
                content = splice(self._last_of(message.role), message.content)
                pieces.append({"role": message.role, "content": content})
                continue
            if start == done and pieces and isinstance(pieces[-1], list):
                pieces[-1][1] += 1
            else:
                pieces.append([start, start + 1])
            done = start + 1
        return pieces, new.rendered and splice(self.rendered or "", new.rendered)

    def unpack(self, pieces: Pieces, rendered: Any) -> "Texts":
        """Undo `pack`, and refuse to unfold a prompt of over `MAX_LINE` characters."""
        messages, size = list[Message](), 0
        for part in parts(self.messages, pieces):
            if isinstance(part, tuple):
                messages += part
                size += sum(len(message.content) for message in part)
            else:
                content = "".join(parts(self._last_of(part["role"]), part["content"]))
                messages.append(Message(**part | {"content": content}))
                size += len(content)
            if size > MAX_LINE:
                raise ValueError(f"its prompt is longer than {MAX_LINE:,} characters")
        return Texts(tuple(messages), rendered and "".join(parts(self.rendered or "", rendered)))

    def _last_of(self, role: str) -> str:
        """Return the text that a changed message is spliced from: the last of its role."""
        return next((each.content for each in reversed(self.messages) if each.role == role), "")


class Packer:
    """The writer of packed lines, which remembers the latest line of each thread."""

    def __init__(self) -> None:
        self._count = 0
        self._latest: dict[Hashable, tuple[int, Texts]] = {}

    def pack(self, entry: Entry, text: str, thread: Hashable) -> str:
        """Pack an entry's line if it is long. Requests that extend each other share `thread`."""
        self._count += 1
        texts = Texts.of(entry)
        number, base = self._latest.get(thread, (-_REACH, texts))
        self._latest[thread] = self._count, texts
        if len(text) <= WHOLE_UP_TO or self._count - number > _REACH:
            return text
        return dumps({"back": self._count - number, **_with_texts(loads(text), *base.pack(texts))})


class Unpacked(str):
    """The whole text of a line that was packed."""

    back: int
    """The number of lines up to its base."""


def with_threads(lines: Iterable[str]) -> Iterator[tuple[int, str, int]]:
    """Yield each line's number, its text, and the number of the first in its chain of bases."""
    threads: deque[int] = deque(maxlen=_REACH)
    for number, line in enumerate(lines, 1):
        threads.append(threads[-line.back] if isinstance(line, Unpacked) else number)
        yield number, line, threads[-1]


class Unpacker:
    """The reader of packed lines."""

    def __init__(self) -> None:
        self._recent: deque[str | Texts] = deque(maxlen=_REACH)

    def unpack(self, text: str) -> str:
        """Unpack the next line, with its line end. Raise a `ValueError` for a damaged one."""
        if not text.startswith('{"back":'):
            self._recent.append(text)
            return text
        packed = loads(text)
        # A key that stands twice would show one value to us and another to a reader.
        if dumps(packed) + "\n" != text:
            raise ValueError("it is not in canonical form")
        try:
            if (back := packed.pop("back")) < 1:
                raise IndexError
            base = _parsed(self._recent[-back])
            texts = base.unpack(
                packed["request"]["messages"], packed["completion"]["rendered_prompt"]
            )
        except (LookupError, TypeError):
            raise ValueError("its pieces do not fit the line that they refer to") from None
        self._recent.append(texts)
        messages = [{"role": each.role, "content": each.content} for each in texts.messages]
        whole = Unpacked(dumps(_with_texts(packed, messages, texts.rendered)) + "\n")
        whole.back = back
        return whole


def _parsed(base: str | Texts) -> Texts:
    if isinstance(base, Texts):
        return base
    line = loads(base)
    messages = tuple(Message(**each) for each in line["request"]["messages"])
    return Texts(messages, line["completion"]["rendered_prompt"])


def _with_texts(line: Line, messages: object, rendered: object) -> Line:
    return line | {
        "request": line["request"] | {"messages": messages},
        "completion": line["completion"] | {"rendered_prompt": rendered},
    }


@attrs.frozen
class _Spliced:
    base: str
    """The key of the entry that the pieces refer to."""
    rest: Entry
    """The entry without its messages and its rendered prompt."""
    pieces: tuple[Pieces, object]


class Entries(Mapping[str, Entry]):
    """Entries by their key, in the order of adding. They grow with a game, not with its square."""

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
                kept = _Spliced(base.request.key, Texts((), None).within(entry), pieces)
            self._latest[thread] = entry
        self._kept[entry.request.key] = kept

    def __getitem__(self, key: str) -> Entry:
        found, chain = self._recent.get(key) or self._kept[key], []
        while isinstance(found, _Spliced):
            chain.append(found)
            found = self._recent.get(found.base) or self._kept[found.base]
        for spliced in reversed(chain):
            found = Texts.of(found).unpack(*spliced.pieces).within(spliced.rest)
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
