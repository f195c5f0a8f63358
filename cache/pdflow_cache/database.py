"""The cache's database: diskcache writes it, and plain SQLite reads it.

diskcache writes its settings whenever it opens a database, so it cannot read a read-only one.
"""

import os
import sqlite3
import threading
import time
from pathlib import Path
from typing import Any

import diskcache
from diskcache.core import MODE_RAW

FILE_NAME: str = diskcache.core.DBNAME
PATIENCE = 60
"""The seconds for which another process may hold the database locked."""
# Anything but plain text reads as empty, which is reported as damage; None would pass for a miss.
TEXT = f"CASE WHEN mode = {MODE_RAW} AND typeof(value) = 'text' THEN value ELSE '' END"
_ADD = (
    "INSERT OR IGNORE INTO Cache (key, raw, store_time, access_time, mode, value) "
    f"VALUES (?, 1, ?, ?, {MODE_RAW}, ?)"
)
_TRIES = 20


def is_cache_file(path: Path) -> bool:
    """Whether `path` is, or is within, a name that a cache's database or its logs take."""
    names = {FILE_NAME + ending for ending in ("", "-wal", "-shm", "-journal")}
    real = Path(os.path.realpath(path))
    return any(
        each.name.casefold() in names and not each.is_dir() for each in (real, *real.parents)
    )


def may_write(file: Path) -> bool:
    """Tell whether a database and its folder are writable. SQLite keeps its log beside it."""
    return all(os.access(path, os.W_OK) for path in (file.parent, file) if path.exists())


def _decode(data: bytes) -> str:
    # A flipped bit must read as one damaged entry, and not as a failing database.
    return data.decode(errors="replace")


class Reader:
    """A reader for any thread, which creates nothing and sees what other processes commit."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._log = f"{file}-wal"
        self._connection: sqlite3.Connection | None = None
        self._unlocked_at: object = None
        """The state of the files, if they are being read without locks."""
        self._turn = threading.RLock()

    def _state(self) -> tuple[bool, int, int, int]:
        logging, file = os.access(self._log, os.F_OK), self._file.stat()
        return logging, file.st_ino, file.st_size, file.st_mtime_ns

    def _connect(self) -> sqlite3.Connection:
        # Locks live in files beside the database, which are there only while it is open. Who may
        # not write cannot make them, or would leave behind some that shut the owner out.
        state = self._state()
        self._unlocked_at = None if state[0] or may_write(self._file) else state
        uri = f"{self._file.as_uri()}?{'immutable=1' if self._unlocked_at else 'mode=rw'}"
        connection = sqlite3.connect(uri, PATIENCE, uri=True, check_same_thread=False)
        connection.text_factory = _decode
        return connection

    def _overtaken(self) -> bool:
        return self._unlocked_at is not None and self._unlocked_at != self._state()

    def select(self, query: str, *values: object) -> list[Any]:
        with self._turn:
            tries = 0
            while self._connection or self._file.is_file():
                tries += 1
                try:
                    self._connection = self._connection or self._connect()
                    found = self._connection.execute(query, values).fetchall()
                    if not self._overtaken():
                        return found
                except sqlite3.DatabaseError as error:
                    if not self._overtaken():
                        if "no such table" in str(error):  # its creation has not ended
                            break
                        # These two also mean that a writer is just making or removing its locks.
                        racing = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)
                        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                        if code not in racing or tries >= _TRIES:
                            raise
                        time.sleep(0.005)
                self.close()
            return []

    def close(self) -> None:
        with self._turn:
            if self._connection:
                self._connection.close()
            self._connection = None


class _TextDisk(diskcache.Disk):  # type: ignore[misc]
    """A `Disk` of plain text. diskcache's own pickles, and follows a row's file name."""

    def __init__(self, directory: str, **_stored_settings: object) -> None:
        super().__init__(directory)

    def store(self, value: str, read: bool, key: object = None) -> tuple[int, int, None, str]:
        return 0, MODE_RAW, None, value

    def remove(self, file_path: str) -> None:
        """Do nothing, since there are no side files to remove."""


class Writer(diskcache.Cache):  # type: ignore[misc]
    """A cache that never evicts. A lock soon raises `diskcache.Timeout`, so callers can wait."""

    def __init__(self, folder: Path) -> None:
        settings = diskcache.DEFAULT_SETTINGS | {"eviction_policy": "none", "cull_limit": 0}
        # A memory map turns a full disk into SIGBUS.
        settings["sqlite_mmap_size"] = 0
        super().__init__(folder, timeout=0.05, disk=_TextDisk, **settings)

    def add_text(self, key: str, text: str) -> bool:
        """Add a row in a transaction, without the look-up of `add`, and tell whether it is new."""
        now = time.time()
        return bool(self._con.execute(_ADD, (key, now, now, text)).rowcount)

    def reset(self, key: str, value: Any = diskcache.ENOVAL, update: bool = True) -> Any:
        """Set only known settings: diskcache would set any attribute or pragma that a row names."""
        if key in diskcache.DEFAULT_SETTINGS or key in diskcache.core.METADATA:
            return super().reset(key, value, update)
        return None

    @property
    def _con(self) -> sqlite3.Connection:
        connection: sqlite3.Connection = super()._con
        connection.text_factory = _decode
        return connection
