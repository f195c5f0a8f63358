"""Finding out which model a source is, without loading it, and where its files are."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import attrs

from pdflow.errors import InputError
from pdflow.experiment.sources import Source
from pdflow.generation import versions
from pdflow_cache.canonical import sha256
from pdflow_cache.errors import ReadOnlyError
from pdflow_cache.request import ModelIdentity, TemplateOptions
from pdflow_cache.store import Store

# No pickled weights and no code: a model that a run names must be safe to load.
SMALL_FILES = ("*.json", "*.txt", "*.model", "*.tiktoken", "*.jinja")
WEIGHTS = "*.safetensors"
COMMIT = re.compile("[0-9a-f]{40}")


@attrs.frozen
class Model:
    identity: ModelIdentity
    source: Source


def pin_note(hub_id: str, revision: str | None = None) -> str:
    """The note that holds the commit for which a branch first stood, so re-runs need no network."""
    return f"pin/{hub_id}@{revision or 'main'}"


def place_note(digest: str) -> str:
    """The note that holds where this user last kept a folder model."""
    return f"place/{digest}"


def identify(source: Source, store: Store, *, offline: bool = False) -> ModelIdentity:
    """It may ask the Hub or hash gigabytes, so a coroutine calls it through `off_loop`."""
    if source.base_url:
        revision = source.revision or "sha256:" + sha256(source.base_url)
        return ModelIdentity("served", source.model, revision, None, None)
    if source.folder:
        digest = _known_digest(source.folder, store) if source.folder.is_dir() else source.revision
        if source.revision not in (None, digest):
            raise InputError(
                f"revision: the files in {source.folder} have the digest {digest}. "
                "Write that, or remove the key."
            )
        return _local("folder", "", str(digest), source)
    if COMMIT.fullmatch(source.revision or ""):
        commit = source.revision
    else:
        note = pin_note(source.model, source.revision)
        commit = store.note(note)
        if commit is None:
            # Offline, the request is left to miss, which tells what the cache holds instead.
            commit = "unknown" if offline else _pin(note, _hub_commit(source), store)
    return _local("hub", source.model, str(commit), source)


def _local(
    kind: Literal["hub", "folder"], name: str, revision: str, source: Source
) -> ModelIdentity:
    options = TemplateOptions()
    return ModelIdentity(
        kind, name, revision, source.dtype, options, versions.RENDERER, versions.SAMPLER
    )


def _pin(note: str, commit: str, store: Store) -> str:
    """A read-only cache may hold every answer all the same. If not, the first miss says so."""
    try:
        return str(store.add_note(note, commit))
    except ReadOnlyError:
        return commit


def _folder_files(folder: Path) -> list[Path]:
    files = {file for pattern in (*SMALL_FILES, WEIGHTS) for file in folder.glob(pattern)}
    if folder / "config.json" not in files or not any(file.match(WEIGHTS) for file in files):
        raise InputError(
            f"model: {folder} lacks a config.json or .safetensors weights. "
            "Give the folder that transformers' save_pretrained wrote."
        )
    return sorted(file for file in files if file.is_file() and not file.name.startswith("."))


def folder_digest(folder: Path) -> str:
    digests = {}
    for path in _folder_files(folder):
        with path.open("rb") as file:
            digests[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return "sha256:" + sha256(digests)


def _known_digest(folder: Path, store: Store) -> str:
    """Gigabytes are hashed again only when a file has been touched."""
    stats = ((str(file), file.stat()) for file in _folder_files(folder))
    note = "files/" + sha256([(f, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for f, s in stats])
    digest: str = store.note(note) or folder_digest(folder)
    store.remember(note, digest)
    store.remember(place_note(digest), str(folder))
    return digest


@contextmanager
def _hub_errors(hub_id: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.GatedRepoError:
        raise InputError(
            f"model: {hub_id} is gated. Accept its licence at https://huggingface.co/{hub_id}, "
            "then run `hf auth login`."
        ) from None
    except errors.RevisionNotFoundError:
        raise InputError(f"revision: {hub_id} has no such branch, tag or commit.") from None
    except (
        errors.RepositoryNotFoundError,
        errors.RemoteEntryNotFoundError,
        errors.HFValidationError,
    ):
        raise InputError(
            f"model: {hub_id} is neither a folder nor a transformers model on the Hub. Check its "
            "spelling, or run `hf auth login` if it is private."
        ) from None
    except Exception as error:  # a download fails in its HTTP client's words, or the disk's
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(
            f"model: {hub_id} is no folder, and the Hub did not give it ({cause}). Check its "
            "spelling, your connection and the disk under HF_HOME, and run `hf auth login` if it "
            "is gated or private."
        ) from None


def _hub_commit(source: Source) -> str:
    from huggingface_hub import hf_hub_download

    # Fetching one file also shows that a gated model is open to this user.
    with _hub_errors(source.model):
        config = hf_hub_download(source.model, "config.json", revision=source.revision)
    return Path(config).parent.name


def fetch(model: Model, *, weights: bool) -> Path:
    """The folder with the model's files, downloaded if need be."""
    if folder := model.source.folder:
        if not folder.is_dir():
            raise InputError(f"model: the cache lacks an answer, and there is no folder {folder}.")
        return folder
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class Bar(tqdm):
        """Shown only on a terminal, and only while a download really takes time."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            options |= {"disable": None, "delay": 1, "leave": False}
            super().__init__(*arguments, **options)  # type: ignore[no-untyped-call, unused-ignore]

        def refresh(self, *arguments: Any, **options: Any) -> None:
            # The Hub also asks for this directly, which would draw the bar despite its delay.
            if not self.disable and self.format_dict["elapsed"] >= self.delay:
                super().refresh(*arguments, **options)

    with _hub_errors(model.identity.name):
        path = snapshot_download(
            model.identity.name,
            revision=model.identity.revision,
            allow_patterns=[*SMALL_FILES, *[WEIGHTS] * weights],
            ignore_patterns=["*/*", "consolidated*"],
            tqdm_class=Bar,
        )
    return Path(path)
