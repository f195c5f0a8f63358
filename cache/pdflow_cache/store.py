"""The cache on disk: write-once, never evicting, and holding nothing but ASCII JSON."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import diskcache

from pdflow_cache.canonical import dumps, loads, sha256
from pdflow_cache.errors import CacheError, InputError
from pdflow_cache.request import Entry, StoredEntry

FORMAT_VERSION = 1
_NOTE = "note/"


class _TextDisk(diskcache.Disk):  # type: ignore[misc]
    """diskcache's own `Disk` unpickles rows and follows their file names. This one does neither."""

    def __init__(self, directory: str, **_stored_settings: object) -> None:
        super().__init__(directory)

    def get(self, key: object, raw: bool) -> object:
        return key

    def store(self, value: str, read: bool, key: object = None) -> tuple[int, int, None, str]:
        return 0, diskcache.core.MODE_RAW, None, value

    def fetch(self, mode: int, filename: str | None, value: object, read: bool) -> str:
        # Anything else reads as empty, which is reported as damage; None would pass for a miss.
        return value if mode == diskcache.core.MODE_RAW and isinstance(value, str) else ""

    def remove(self, file_path: str) -> None:
        """There are no side files to remove."""


class _Database(diskcache.Cache):  # type: ignore[misc]
    """Applies only known settings: diskcache would set any attribute or pragma that a row names."""

    def reset(self, key: str, value: Any = diskcache.ENOVAL, update: bool = True) -> Any:
        if key in diskcache.DEFAULT_SETTINGS or key in diskcache.core.METADATA:
            return super().reset(key, value, update)
        return None

    @property
    def _con(self) -> sqlite3.Connection:
        connection: sqlite3.Connection = super()._con
        # A flipped bit must read as one damaged entry, and not as a failing database.
        connection.text_factory = lambda data: data.decode(errors="replace")
        return connection

    def check_pages(self) -> None:
        """A row that its index has lost would pass for a miss, and no checksum shows that."""
        ((verdict,),) = self._con.execute("PRAGMA integrity_check(1)").fetchall()
        if verdict != "ok":
            raise sqlite3.DatabaseError(verdict)


class Store:
    """Entries by key, and a few notes by name. Several processes may share one."""

    def __init__(self, folder: Path, *, create: bool = True, checked: bool = True) -> None:
        """Without `checked`, it opens even if the note of its format is damaged."""
        self.folder = folder
        if not create and not self.exists(folder):
            raise InputError(f"{folder} holds no cache. Check --cache or PDFLOW_CACHE.")
        settings = diskcache.DEFAULT_SETTINGS | {"eviction_policy": "none", "cull_limit": 0}
        # A memory map turns a full disk into SIGBUS.
        settings["sqlite_mmap_size"] = 0
        with self._guard():
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except (FileExistsError, NotADirectoryError, PermissionError) as error:
                raise InputError(
                    f"{folder} cannot hold a cache: {error.strerror}. Change --cache."
                ) from None
            self._rows = _Database(folder, disk=_TextDisk, **settings)
        try:
            version = self.note("format") or self.add_note("format", FORMAT_VERSION)
        except CacheError:
            if checked:
                raise
            version = FORMAT_VERSION
        if version != FORMAT_VERSION:
            raise CacheError(f"The cache {folder} has format {version}. Upgrade pdflow to use it.")

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / str(diskcache.core.DBNAME)).is_file()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._rows.close()

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, diskcache.Timeout, OSError) as error:
            raise CacheError(
                f"The cache {self.folder} cannot be used: {str(error) or 'it stays locked'}. Check "
                "that its disk has room and may be written, then repeat the command."
            ) from error
        except sqlite3.DatabaseError as error:
            raise CacheError(
                f"The cache {self.folder} is damaged: {error}. Move it away, and refill a new one "
                "with `pdflow cache import RUN`."
            ) from error

    def _damaged(self, key: object, error: ValueError) -> CacheError:
        return CacheError(
            f"The cache entry {key} is damaged: {error}. Drop it with "
            f'`pdflow cache verify --repair --cache "{self.folder}"`.'
        )

    def _text(self, key: object) -> str | None:
        with self._guard():
            text: str | None = self._rows.get(key, retry=False)
        return text

    def get(self, key: str) -> Entry | None:
        if (text := self._text(key)) is None:
            return None
        try:
            entry = StoredEntry.decode(text).checked()
            if entry.request.key != key:
                raise ValueError("it holds another request")
        except ValueError as error:
            raise self._damaged(key, error) from None
        return entry

    def add(self, entries: Iterable[Entry]) -> list[Entry]:
        """Store in one commit. Returns what the store now holds: the first writer's entry wins."""
        with self._guard(), self._rows.transact():
            return [
                entry
                if self._rows.add(entry.request.key, entry.encode())
                else self.get(entry.request.key) or entry
                for entry in entries
            ]

    def note(self, name: str) -> Any:
        if (text := self._text(_NOTE + name)) is None:
            return None
        try:
            note = loads(text)
            if not isinstance(note, list) or note[1:] != [sha256([name, *note[:1]])]:
                raise ValueError("it does not match its checksum")
        except ValueError as error:
            raise self._damaged(_NOTE + name, error) from None
        return note[0]

    def add_note(self, name: str, value: object, *, replace: bool = False) -> Any:
        """Returns what the note now says, which without `replace` is its first value."""
        write = self._rows.set if replace else self._rows.add
        with self._guard():
            write(_NOTE + name, dumps([value, sha256([name, value])]))
        return self.note(name)

    def _keys(self) -> Iterator[Any]:
        with self._guard():
            yield from reversed(self._rows)

    def entries(self) -> Iterator[Entry]:
        """Newest first."""
        for key in self._keys():
            if not str(key).startswith(_NOTE) and (entry := self.get(key)):
                yield entry

    def unchecked_requests(self) -> Iterator[object]:
        """Newest first, as JSON. Faster than `entries`, and good only for explaining a miss."""
        for key in self._keys():
            with suppress(ValueError, LookupError, TypeError):  # a note, or a damaged entry
                yield loads(self._text(key) or "")["request"]

    def damaged(self) -> tuple[int, list[Any]]:
        """The number of sound entries, and the keys of all damaged rows."""
        with self._guard():
            self._rows.check_pages()
        sound, keys = 0, []
        for key in self._keys():
            try:
                if isinstance(key, str) and key.startswith(_NOTE):
                    self.note(key.removeprefix(_NOTE))
                elif self.get(key):
                    sound += 1
            except CacheError:
                keys.append(key)
        return sound, keys

    def drop(self, keys: Iterable[Any], note_prefixes: Iterable[str] = ()) -> None:
        prefixes = tuple(_NOTE + prefix for prefix in note_prefixes)
        notes = [key for key in self._keys() if str(key).startswith(prefixes)] if prefixes else []
        with self._guard(), self._rows.transact():
            for key in (*keys, *notes):
                self._rows.delete(key)
