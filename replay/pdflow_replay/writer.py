"""Write a run folder, so that it is never marked complete unless it is.

The data files are written afresh by each attempt, since the cache keeps the costly part. The
manifest says `running` until they are on disk, and is then replaced in one step.
"""

import hashlib
import json
import os
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import attrs
import filelock

from pdflow_cache.canonical import differences, dumps, to_json
from pdflow_cache.database import is_cache_file
from pdflow_cache.errors import InputError
from pdflow_cache.request import Entry
from pdflow_replay.errors import RecordError
from pdflow_replay.folder import (
    COMPLETIONS,
    DATA_FILES,
    FORMAT_VERSION,
    GAMES,
    KINDS,
    LOG,
    MANIFEST,
    Manifest,
    RunFolder,
    Subject,
    run_digest,
)
from pdflow_replay.packing import Packer

_LOCK = ".lock"
_DRAFT = ".manifest.part"


@contextmanager
def claim(
    path: Path, subject: Subject, discard_on: tuple[type[Exception], ...]
) -> Iterator[RunFolder | None]:
    """Hold `path` for this process. Yields the finished run of `subject`, if it is there.

    After an error in `discard_on`, what is to be run has to change. A run that was begun here is
    then removed, since it would block the folder.
    """
    if finished := _finished(path, subject):
        yield finished
        return
    if is_cache_file(path):
        raise InputError(f"{path} cannot hold a run: a cache needs that name. Change --out.")
    created = not path.exists()
    try:
        path.mkdir(parents=True, exist_ok=True)
    except (NotADirectoryError, FileExistsError, PermissionError) as error:
        raise InputError(f"{path} cannot hold a run: {error.strerror}. Change --out.") from None
    except OSError as error:
        raise _unwritable(path, error) from error
    try:
        with filelock.FileLock(path / _LOCK, timeout=0):
            # Asked again under the lock: another process may have been here in between.
            finished, fresh = _finished(path, subject), not (path / MANIFEST).exists()
            try:
                yield finished
            except discard_on:
                if fresh:
                    _discard(path, created)
                raise
    except filelock.Timeout:
        raise InputError(f"Another process is writing {path}. Wait, or change --out.") from None
    except OSError as error:
        raise _unwritable(path, error) from error
    # Safe only now: whoever locks a new file of this name will find the run finished.
    with suppress(OSError):
        (path / _LOCK).unlink()


def holds(path: Path, subject: Subject) -> bool:
    """Whether a run of `subject` is there, finished or not."""
    try:
        _finished(path, subject)
    except InputError:
        return False
    return (path / MANIFEST).exists()


def _discard(path: Path, folder_too: bool) -> None:
    # The manifest goes after the data, so that a kill in between leaves a run to resume.
    with suppress(OSError):
        for name in (*DATA_FILES, LOG, MANIFEST, _LOCK):
            (path / name).unlink(missing_ok=True)
        if folder_too:
            path.rmdir()


def _unwritable(path: Path, error: OSError) -> RecordError:
    return RecordError(
        f"The run {path} cannot be written: {error.strerror or error}. Check that its disk has "
        "room and may be written, then repeat the command."
    )


def _finished(path: Path, subject: Subject) -> RunFolder | None:
    if not (path / MANIFEST).exists():
        if path.is_dir() and {item.name for item in path.iterdir()} - {_LOCK, _DRAFT, ".DS_Store"}:
            raise InputError(f"{path} holds other files. Give --out a new or empty folder.")
        return None
    try:
        folder = RunFolder(path, kind=None, unfinished=True)
    except RecordError as error:
        raise InputError(f"{path} is taken, so change --out. {error}") from None
    if (kind := folder.manifest.kind) != subject.kind:
        raise InputError(f"{path} holds {KINDS[kind]}. It is never overwritten, so change --out.")
    # A newer parser makes no other experiment. A finished run keeps the readings that it has.
    found = attrs.evolve(folder.manifest.subject, parser=subject.parser)
    if other := next(differences(to_json(found), to_json(subject)), None):
        there, here = other.excerpts()
        raise InputError(
            f"{path} holds a run of another experiment: {other.field} is {there} there and "
            f"{here} here. A run is never overwritten, so change --out."
        )
    return folder if folder.manifest.status == "complete" else None


class RunWriter:
    """A writer that takes games in canonical order, and completions in the order of first use."""

    def __init__(
        self,
        path: Path,
        subject: Subject,
        versions: dict[str, str],
        source: dict[str, Any] | None = None,
    ) -> None:
        self._path = path
        self._manifest = Manifest(
            **attrs.asdict(subject, recurse=False),
            format=FORMAT_VERSION,
            status="running",
            versions=versions,
            files={},
            digest=None,
            source=source,
        )
        self._digests = {name: hashlib.sha256() for name in DATA_FILES}
        self._written: set[str] = set()
        self._packer = Packer()
        self._stack = ExitStack()

    def __enter__(self) -> "RunWriter":
        if (self._path / MANIFEST).exists():
            begun = RunFolder(self._path, kind=None, unfinished=True).manifest
            self._manifest = attrs.evolve(self._manifest, devices=begun.devices)
        self._publish(self._manifest)
        self._files = {name: self._stack.enter_context(self._create(name)) for name in DATA_FILES}
        if (self._path / LOG).is_symlink():
            (self._path / LOG).unlink()
        self.log = self._stack.enter_context(
            (self._path / LOG).open("a", encoding="utf-8", newline="\n")
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _create(self, name: str) -> TextIO:
        # Removed first, so that a link left in its place is not followed.
        (self._path / name).unlink(missing_ok=True)
        return (self._path / name).open("x", encoding="utf-8", newline="\n")

    def _write(self, name: str, content: str, packed: str) -> None:
        self._files[name].write(packed + "\n")
        self._digests[name].update(f"{content}\n".encode())

    def add_device(self, device: str) -> None:
        # A model's thread may outlive a run that was stopped.
        if device not in self._manifest.devices and not self.log.closed:
            self._manifest = attrs.evolve(self._manifest, devices=(*self._manifest.devices, device))
            self._publish(self._manifest)

    def add_game(self, game: object) -> None:
        self._write(GAMES, line := dumps(game), line)

    def add_entry(self, entry: Entry, thread: Hashable) -> None:
        """Write an entry unless it is there. Requests that extend each other share `thread`."""
        if entry.request.key not in self._written:
            self._written.add(entry.request.key)
            self._write(COMPLETIONS, line := entry.encode(), self._packer.pack(entry, line, thread))

    def flush(self) -> None:
        """Let what is written so far outlive this process."""
        for name in reversed(DATA_FILES):
            self._files[name].flush()

    def finish(self) -> str:
        for file in self._files.values():
            _sync(file)
        files = {name: "sha256:" + digest.hexdigest() for name, digest in self._digests.items()}
        digest = run_digest(self._manifest.subject, files)
        self._publish(attrs.evolve(self._manifest, status="complete", files=files, digest=digest))
        return digest

    def _publish(self, manifest: Manifest) -> None:
        with self._create(_DRAFT) as file:
            json.dump({**to_json(manifest), "checksum": manifest.checksum}, file, indent=2)
            file.write("\n")
            _sync(file)
        (self._path / _DRAFT).replace(self._path / MANIFEST)


def _sync(file: TextIO) -> None:
    file.flush()
    os.fsync(file.fileno())
