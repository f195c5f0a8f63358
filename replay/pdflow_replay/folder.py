"""The format of a run folder, and reading one. File names are fixed, and links are refused."""

import hashlib
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import attrs

from pdflow_cache.canonical import added, depth, from_json, loads, sha256, to_json
from pdflow_cache.errors import InputError
from pdflow_cache.request import ModelIdentity
from pdflow_replay.errors import DivergenceError, RecordError
from pdflow_replay.packing import MAX_LINE, Unpacker

FORMAT_VERSION = 3
"""The format that is written. Every earlier version is read."""
MANIFEST = "manifest.json"
GAMES = "games.jsonl"
COMPLETIONS = "completions.jsonl"
LOG = "log.jsonl"
DATA_FILES = (GAMES, COMPLETIONS)
_MAX_DEPTH = 20

KINDS = {
    "run": "a run of an experiment",
    "imported": "an imported log, with moves but no experiment, prompts or models",
    "probe": "a probe, with answers at every history but no games",
}
"""The kinds of folder, each in words. Every kind has the same files and digests."""


@attrs.frozen
class Subject:
    """The inputs that decide what a run holds, given the models' answers."""

    experiment: dict[str, Any]
    models: dict[str, ModelIdentity]
    """Each player's model."""
    parser: int
    """The version that read its replies. It is 1 in a run that reads none."""
    kind: str = added("run")
    """One of `KINDS`. It says what `experiment` and the games look like."""


@attrs.frozen(kw_only=True)
class Manifest(Subject):
    format: int
    status: Literal["running", "complete"]
    versions: dict[str, str]
    files: dict[str, str]
    digest: str | None
    source: dict[str, Any] | None = added(None)
    """The source of an imported log. The same moves have one digest, however they came."""
    devices: tuple[str, ...] = added(())
    """The devices on which local models answered. Answers from the cache add none."""

    @property
    def subject(self) -> Subject:
        return Subject(self.experiment, self.models, self.parser, self.kind)

    @property
    def checksum(self) -> str:
        """The manifest's hash, which also covers the fields that the run's digest leaves out."""
        return sha256(to_json(self))


def run_digest(subject: Subject, files: dict[str, str]) -> str:
    return "sha256:" + sha256({**to_json(subject), "files": files})


def _once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a key that stands twice, which would show one value to us and another to a reader."""
    if len(table := dict(pairs)) < len(pairs):
        raise ValueError("a key stands twice")
    return table


class RunFolder:
    """A run on disk. Opening it reads the manifest alone."""

    def __init__(self, path: Path, *, kind: str | None = "run", unfinished: bool = False) -> None:
        """Open a folder, and refuse one of another `kind`. None takes any."""
        self.path = path
        # Files are read later, when a notebook may have changed its working folder.
        self._root = path.absolute()
        if not any((path / name).exists() for name in (MANIFEST, *DATA_FILES)):
            raise InputError(f"{path} is not a run: no folder with a {MANIFEST} is there.")
        self.manifest, self._checksum = self._read_manifest()
        found = self.manifest.kind
        if found not in KINDS:
            raise RecordError(f"{path} holds the unknown kind {found!r:.40}. Upgrade pdflow.")
        self.is_finished = self.manifest.status == "complete"
        self.require(kind or found)
        if not unfinished:
            self.require_finished()

    def require(self, kind: str) -> None:
        """Refuse a folder of another kind."""
        if kind != self.manifest.kind:
            raise InputError(
                f"{self.path} holds {KINDS[self.manifest.kind]}, and this needs {KINDS[kind]}. "
                "`pdflow report` and `pdflow export` show what it has."
            )

    def require_finished(self) -> None:
        if self.is_finished:
            return
        remedy = "Repeat the command that began it."
        if self.manifest.kind == "run":
            remedy = (
                "Repeat the `pdflow run` command that began it. With --partial, report, export "
                "and audit open its finished games."
            )
        raise RecordError(f"The run {self.path} is unfinished. {remedy}")

    def damaged(self, name: str, reason: object) -> RecordError:
        return RecordError(f"{self.path / name} is damaged: {reason}. Ask for a fresh copy.")

    def _read_manifest(self) -> tuple[Manifest, object]:
        try:
            raw = loads(next(self._pieces(MANIFEST, whole=True), ""), object_pairs_hook=_once)
            if depth(raw) > _MAX_DEPTH:
                raise ValueError("it is nested too deeply")
            version = raw.get("format") if isinstance(raw, dict) else None
            if version is None:
                raise ValueError("it names no format")
            if version not in range(1, FORMAT_VERSION + 1):
                raise RecordError(
                    f"{self.path / MANIFEST} has format {version!r:.40}, and this pdflow reads "
                    f"formats up to {FORMAT_VERSION}. Upgrade pdflow."
                )
            checksum = raw.pop("checksum", None)
            manifest = from_json(raw, Manifest)
            _ = manifest.checksum  # fails on NaN, which json.loads lets through
        except ValueError as error:
            raise self.damaged(MANIFEST, error) from None
        return manifest, checksum

    def _pieces(self, name: str, *, whole: bool = False) -> Iterator[str]:
        path = self._root / name
        if path.is_symlink() or not path.is_file():
            raise self.damaged(name, "it is missing, or is not a plain file")
        try:
            # Text mode, so that a run still verifies after git has converted its line ends.
            with path.open(encoding="utf-8") as file:
                while piece := (file.read if whole else file.readline)(MAX_LINE):
                    if len(piece) == MAX_LINE:
                        raise ValueError(f"a record is longer than {MAX_LINE:,} characters")
                    yield piece
        except (OSError, ValueError) as error:
            raise self.damaged(name, error) from None

    @property
    def manifest_edited(self) -> bool:
        return self._checksum != self.manifest.checksum

    def lines(self, name: str) -> Iterator[str]:
        """A data file's content, whatever its packing.

        It is checked against its digest as it is read, so trust no line before the last is out.
        An unfinished run has no digests yet, and its last line may be torn.
        """
        digest, unpacker = hashlib.sha256(), Unpacker()
        packed = name == COMPLETIONS and self.manifest.format > 1
        for number, stored in enumerate(self._pieces(name), 1):
            if not (self.is_finished or stored.endswith("\n")):
                break
            try:
                line = unpacker.unpack(stored) if packed else stored
            except ValueError as error:
                raise self.damaged(name, f"line {number}: {error}") from None
            digest.update(line.encode())
            yield line
        found = "sha256:" + digest.hexdigest()
        if self.is_finished and (recorded := self.manifest.files.get(name)) != found:
            raise DivergenceError(name, None, "its digest", recorded, found)

    def check_files(self) -> None:
        for name in DATA_FILES:
            deque(self.lines(name), maxlen=0)

    def check_manifest(self) -> str:
        """The run's digest, once it is found to cover the manifest and its files' digests."""
        files = {name: self.manifest.files.get(name, "") for name in DATA_FILES}
        expected = run_digest(self.manifest.subject, files)
        if self.manifest.digest != expected:
            raise DivergenceError(MANIFEST, None, "digest", self.manifest.digest, expected)
        if self.manifest_edited:
            raise DivergenceError(
                MANIFEST, None, "checksum", self._checksum, self.manifest.checksum
            )
        return expected
