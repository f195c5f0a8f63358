"""Check a run by playing it again against its own completions."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from itertools import zip_longest
from typing import Any, TypeVar

from pdflow_cache.canonical import differences, dumps, loads, to_json
from pdflow_cache.request import Completion, Entry, Request, StoredEntry
from pdflow_replay.errors import DivergenceError
from pdflow_replay.folder import COMPLETIONS, GAMES, RunFolder
from pdflow_replay.packing import Entries, Unpacked, with_threads

G = TypeVar("G")


class Recording:
    """A run's completions, handed out in the order in which the run first used them."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines = with_threads(lines)
        self._used: dict[str, Completion] = {}
        self._used_long = Entries()

    async def complete(self, request: Request) -> Completion:
        if request.key in self._used_long:
            return self._used_long[request.key].completion
        return self._used.get(request.key) or self._next(request.key, request).completion

    def __contains__(self, key: str) -> bool:
        return key in self._used or key in self._used_long

    def read_ahead(self, keys: Iterable[str]) -> Iterator[Entry]:
        """Take the next lines, which must be those of the new ones among `keys`, in any order."""
        wanted = {key for key in keys if key not in self}
        while wanted:
            yield (entry := self._next(next(iter(wanted)), None))
            if entry.request.key not in wanted:
                raise DivergenceError(COMPLETIONS, None, "key", entry.request.key, min(wanted))
            wanted.remove(entry.request.key)

    def _next(self, key: str, request: Request | None) -> Entry:
        number, line, thread = next(self._lines, (0, None, 0))
        if line is None:
            raise DivergenceError(COMPLETIONS, None, "key", "(end of file)", key)
        try:
            stored = StoredEntry.decode(line)
            request = request or stored.request
            if stored.request != request:
                found = next(differences(to_json(stored.request), to_json(request), "request"))
                field = f"{found.field} (line {number})"
                raise DivergenceError(COMPLETIONS, None, field, found.left, found.right)
            if stored.key != request.key:
                field = f"key (line {number})"
                raise DivergenceError(COMPLETIONS, None, field, stored.key, request.key)
            entry = stored.checked(line)
        except ValueError as error:
            field = f"line {number}"
            raise DivergenceError(COMPLETIONS, None, field, str(error), "a sound entry") from None
        # A key that stands twice in a line would show one value to us and another to a reader.
        if line != (canonical := entry.encode() + "\n"):
            raise DivergenceError(COMPLETIONS, None, f"the text of line {number}", line, canonical)
        if isinstance(line, Unpacked):
            self._used_long.add(entry, thread)
        else:
            self._used[request.key] = entry.completion
        return entry

    def check_used_up(self) -> None:
        for number, line, _ in self._lines:
            raise DivergenceError(COMPLETIONS, None, f"line {number}", line, "(end of file)")


async def verify(
    folder: RunFolder,
    games: Iterable[G],
    play: Callable[[G, Any, Recording], Awaitable[object]],
) -> str:
    """Replay a folder and return its digest, or raise at the first thing that differs.

    `play` gets each planned game with its recorded line, and returns the line that it expects.
    Digests come last: the games can say which decision is wrong, a digest only that one is.
    """
    wrong_digests: list[DivergenceError] = []

    def lines(name: str) -> Iterator[str]:
        try:
            yield from folder.lines(name)
        except DivergenceError as error:
            wrong_digests.append(error)

    recording = Recording(lines(COMPLETIONS))

    async def check(number: int, game: G | None, line: str | None) -> None:
        if game is None:
            raise DivergenceError(GAMES, None, f"line {number}", line, "(end of file)")
        if line is None:
            raise DivergenceError(GAMES, str(game), f"line {number}", "(end of file)", "this game")
        try:
            recorded = loads(line)
        except ValueError as error:
            raise DivergenceError(GAMES, str(game), f"line {number}", str(error), "JSON") from None
        expected = await play(game, recorded, recording)
        if line != (canonical := dumps(expected) + "\n"):
            for found in differences(recorded, expected):
                raise DivergenceError(GAMES, str(game), found.field, found.left, found.right)
            raise DivergenceError(GAMES, str(game), f"the text of line {number}", line, canonical)

    try:
        for number, (game, line) in enumerate(zip_longest(games, lines(GAMES)), 1):
            await check(number, game, line)
        recording.check_used_up()
    except DivergenceError as error:
        error.manifest_edited = folder.manifest_edited
        raise
    if wrong_digests:
        raise wrong_digests[0]
    return folder.check_manifest()
