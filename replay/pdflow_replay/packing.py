"""Format 2's long prompts. Each repeats the one before it, so its line holds only what is new.

A packed line has `back`, the number of lines up to its base. Its `messages`, their `content` and
its `rendered_prompt` are then pieces of the base's. Unpacked, it is the line of format 1.
"""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from pdflow_cache.canonical import dumps, loads
from pdflow_replay.splices import Pieces, parts, splice

WHOLE_UP_TO = 4_000
"""The most characters of a line that is left unpacked, for grep and the eye."""
_REACH = 256

Line = dict[str, Any]


class Packer:
    """The writer of packed lines, which remembers the latest line of each thread."""

    def __init__(self) -> None:
        self._count = 0
        self._latest: dict[Hashable, tuple[int, str | Line]] = {}

    def pack(self, text: str, thread: Hashable) -> str:
        """Pack a line if it is long. Requests that extend each other share `thread`."""
        self._count += 1
        number, base = self._latest.get(thread, (-_REACH, ""))
        if len(text) <= WHOLE_UP_TO or self._count - number > _REACH:
            self._latest[thread] = self._count, text
            return text
        line = loads(text)
        self._latest[thread] = self._count, line
        base = _parsed(base)
        rendered = line["completion"]["rendered_prompt"]
        packed = _with_texts(
            line,
            _pack_messages(base["request"]["messages"], line["request"]["messages"]),
            rendered and splice(base["completion"]["rendered_prompt"] or "", rendered),
        )
        return dumps({"back": self._count - number, **packed})


def _pack_messages(old: list[Line], new: list[Line]) -> Pieces:
    pieces: Pieces = []
    done = 0
    for message in new:
        try:
            start = old.index(message, done)
        except ValueError:
            content = splice(_like(old, message["role"]), message["content"])
            pieces.append(message | {"content": content})
            continue
        if start == done and pieces and isinstance(pieces[-1], list):
            pieces[-1][1] += 1
        else:
            pieces.append([start, start + 1])
        done = start + 1
    return pieces


def _like(messages: list[Line], role: object) -> str:
    """The text that a changed message is spliced from: the base's last of its role."""
    return next((each["content"] for each in reversed(messages) if each["role"] == role), "")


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
    """The reader of packed lines, which refuses a prompt of over `longest` characters."""

    def __init__(self, longest: int) -> None:
        self._longest = longest
        self._recent: deque[str | Line] = deque(maxlen=_REACH)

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
            back = packed["back"]
            line = self._unpacked(packed)
        except (LookupError, TypeError):
            raise ValueError("its pieces do not fit the line that they refer to") from None
        self._recent.append(line)
        whole = Unpacked(dumps(line) + "\n")
        whole.back = back
        return whole

    def _unpacked(self, packed: Line) -> Line:
        if (back := packed.pop("back")) < 1:
            raise IndexError
        base = _parsed(self._recent[-back])
        old, messages, size = base["request"]["messages"], [], 0
        for part in parts(old, packed["request"]["messages"]):
            if not isinstance(part, list):
                content = "".join(parts(_like(old, part["role"]), part["content"]))
                part = [part | {"content": content}]  # noqa: PLW2901
            messages += part
            size += sum(len(message["content"]) for message in part)
            if size > self._longest:
                raise ValueError(f"its prompt is longer than {self._longest:,} characters")
        rendered = packed["completion"]["rendered_prompt"]
        old_rendered = base["completion"]["rendered_prompt"] or ""
        return _with_texts(packed, messages, rendered and "".join(parts(old_rendered, rendered)))


def _parsed(line: str | Line) -> Line:
    parsed: Line = loads(line) if isinstance(line, str) else line
    return parsed


def _with_texts(line: Line, messages: object, rendered: object) -> Line:
    return line | {
        "request": line["request"] | {"messages": messages},
        "completion": line["completion"] | {"rendered_prompt": rendered},
    }
