"""The cache on disk: write-once, never evicting, and holding nothing but ASCII JSON."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import diskcache

from pdflow_cache import rows
from pdflow_cache.canonical import dumps, loads, sha256
from pdflow_cache.database import FILE_NAME, PATIENCE, TEXT, Reader, Writer, may_write
from pdflow_cache.errors import CacheError, InputError, LockedError, ReadOnlyError
from pdflow_cache.request import Completion, Entry, Request

FORMAT_VERSION = 3
"""The format of any cache that this release writes to. Older ones are read as they are."""
_NOTE = "note/"
_BY_KEY = f"SELECT {TEXT} FROM Cache WHERE key = ? AND raw = 1"
_PAGE = f"SELECT rowid, key, {TEXT} FROM Cache WHERE rowid < ? AND raw = 1 ORDER BY 1 DESC LIMIT 50"


def _database(folder: Path) -> Path:
    # diskcache expands variables, and the working folder may change before the first write.
    return Path(os.path.expandvars(folder), FILE_NAME).absolute()


def _note_text(name: str, value: object) -> str:
    return dumps([value, sha256([name, value])])


class Store:
    """Completions by request, and a few notes by name. Several processes may share one.

    Nothing is created or changed until something is added. Until then a missing cache is empty.
    """

    def __init__(self, folder: Path, *, create: bool = True, checked: bool = True) -> None:
        """Open a cache. Without `checked`, it opens even if the note of its format is damaged."""
        self.folder = folder
        self._file = _database(folder)
        self._reader = Reader(self._file)
        self._writer: Writer | None = None
        self._remembered: dict[str, object] = {}
        with self._guard():
            if not create and not self._file.is_file():
                raise InputError(f"{folder} holds no cache. Check --cache or PDFLOW_CACHE.")
            if folder.is_file():
                raise InputError(f"{folder} cannot hold a cache: it is a file. Change --cache.")
        try:
            version = self.note("format")
        except CacheError:
            if checked:
                raise
            version = None
        if version not in (None, *range(1, FORMAT_VERSION + 1)):
            raise CacheError(f"The cache {folder} has format {version}. Upgrade pdflow to use it.")

    @staticmethod
    def exists(folder: Path) -> bool:
        return _database(folder).is_file()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        # Opening the writer waits for locks, which a run that is being cancelled must not.
        if self._remembered and not failure and self._file.is_file():
            with suppress(CacheError), self._transaction(patience=0):
                pass
        self._reader.close()
        if self._writer is not None:
            self._writer.close()

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except diskcache.Timeout as error:
            raise LockedError(
                f"The cache {self.folder} cannot be used: it stays locked. Let the process that "
                "is writing to it end, then repeat the command."
            ) from error
        except (sqlite3.OperationalError, OSError) as error:
            raise CacheError(
                f"The cache {self.folder} cannot be used: {error}. Check that its disk has room "
                "and may be written, then repeat the command."
            ) from error
        except sqlite3.DatabaseError as error:
            raise CacheError(
                f"The cache {self.folder} is damaged: {error}. Move it away, and refill a new one "
                "with `pdflow cache import RUN`."
            ) from error

    @contextmanager
    def _reading(self, key: object) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise CacheError(
                f"The cache entry {key} is damaged: {error}. Drop it with "
                f'`pdflow cache verify --repair --cache "{self.folder}"`.'
            ) from None

    def _text(self, key: str) -> str | None:
        with self._guard():
            found = self._reader.select(_BY_KEY, key)
        return found[0][0] if found else None

    def _texts(self) -> Iterator[tuple[Any, str]]:
        """Yield each key with its row, newest first."""
        below = 2**63 - 1
        with self._guard():
            while page := self._reader.select(_PAGE, below):
                below = page[-1][0]
                yield from (row[1:] for row in page)

    def get(self, request: Request) -> Completion | None:
        if (text := self._text(request.key)) is None:
            return None
        with self._reading(request.key):
            return rows.completion(text, request)

    def note(self, name: str) -> Any:
        if name in self._remembered:
            return self._remembered[name]
        if (text := self._text(_NOTE + name)) is None:
            return None
        with self._reading(_NOTE + name):
            note = loads(text)
            if not isinstance(note, list) or note[1:] != [sha256([name, *note[:1]])]:
                raise ValueError("it does not match its checksum")
        return note[0]

    def entries(self) -> Iterator[rows.Row]:
        """Check and yield every row, newest first."""
        for key, text in self._texts():
            if not str(key).startswith(_NOTE):
                with self._reading(key):
                    row = rows.checked(str(key), text)
                yield row

    def unchecked_requests(self) -> Iterator[tuple[Any, bool]]:
        """Yield each row's `rows.unchecked_request`, newest first, for explaining a miss."""
        for _, text in self._texts():
            with suppress(ValueError, LookupError, TypeError):  # a note, or a damaged entry
                yield rows.unchecked_request(text)

    def damaged(self) -> tuple[int, list[Any]]:
        """The number of sound entries, and the keys of all damaged rows."""
        with self._guard():
            # A row that its index has lost would pass for a miss, and no checksum shows that.
            for (verdict,) in self._reader.select("PRAGMA integrity_check(1)"):
                if verdict != "ok":
                    raise sqlite3.DatabaseError(verdict)
        sound, keys = 0, []
        for key, text in self._texts():
            try:
                if isinstance(key, str) and key.startswith(_NOTE):
                    self.note(key.removeprefix(_NOTE))
                else:
                    rows.checked(str(key), text)
                    sound += 1
            except (CacheError, ValueError):
                keys.append(key)
        return sound, keys

    def open_for_writing(self) -> Writer:
        """Create the cache if need be, or say why nothing can be added to it."""
        if self._writer is None:
            with self._guard():
                try:
                    self._file.parent.mkdir(parents=True, exist_ok=True)
                except (FileExistsError, NotADirectoryError, PermissionError) as error:
                    raise InputError(
                        f"{self.folder} cannot hold a cache: {error.strerror}. Change --cache."
                    ) from None
                if not may_write(self._file):
                    raise ReadOnlyError(
                        f"The cache {self.folder} is read-only, and this has to write to it. Make "
                        "it writable, or give --cache a copy that is."
                    )
                writer = Writer(self._file.parent)
                older = [_note_text("format", version) for version in range(1, FORMAT_VERSION)]
                if self._text(_NOTE + "format") in (None, *older):
                    writer.set(_NOTE + "format", _note_text("format", FORMAT_VERSION), retry=True)
                writer.close()  # only this thread's connection, which may not be used again
            self._writer = writer
        return self._writer

    @contextmanager
    def _transaction(self, patience: float = PATIENCE) -> Iterator[Writer]:
        writer, deadline = self.open_for_writing(), time.monotonic() + patience
        with self._guard(), ExitStack() as stack:
            while True:
                try:
                    stack.enter_context(writer.transact())
                    break
                except diskcache.Timeout:
                    if time.monotonic() >= deadline:
                        raise
            for name, value in self._remembered.items():
                writer.set(_NOTE + name, _note_text(name, value))
            yield writer
        self._remembered.clear()

    def add(self, entries: Iterable[Entry], patience: float = PATIENCE) -> list[Entry]:
        """Store in one commit. Returns what the store now holds: the first writer's entry wins."""
        with self._transaction(patience) as writer:
            won = [(e, writer.add_text(e.request.key, rows.encode(e))) for e in entries]
        return [
            entry if first else Entry(entry.request, self.get(entry.request) or entry.completion)
            for entry, first in won
        ]

    def add_note(self, name: str, value: object) -> Any:
        """Write a note unless there is one of that name, and return the value that stands."""
        with self._transaction() as writer:
            writer.add(_NOTE + name, _note_text(name, value))
        return self.note(name)

    def remember(self, name: str, value: object) -> None:
        """Keep a note that only saves work. It creates no cache, and a read-only one drops it."""
        if self._text(_NOTE + name) != _note_text(name, value) or name in self._remembered:
            self._remembered[name] = value

    def drop(self, keys: Iterable[Any], note_prefixes: Iterable[str] = ()) -> None:
        dropped = set(keys)
        if prefixes := tuple(_NOTE + prefix for prefix in note_prefixes):
            dropped |= {key for key, _ in self._texts() if str(key).startswith(prefixes)}
        if not dropped:
            return
        with self._transaction() as writer:
            for key in dropped:
                writer.delete(key)
            if _NOTE + "format" in dropped:
                # Without its note, an older release would take newer rows for damaged ones.
                writer.set(_NOTE + "format", _note_text("format", FORMAT_VERSION))
