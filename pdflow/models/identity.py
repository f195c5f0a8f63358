"""Find out which model a source is, without loading it, and where its files are."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import attrs

from pdflow.errors import InputError
from pdflow.models.source import Source, recorded
from pdflow_cache.canonical import sha256
from pdflow_cache.errors import ReadOnlyError
from pdflow_cache.request import ModelIdentity, Request, TemplateOptions
from pdflow_cache.store import Store

# These versions are part of a model's identity, and so of its keys. Raise one with any change that
# gives some request another answer: tests/models/local/test_versions.py pins what each one does.
RENDERER = 1
"""The version of the code that turns messages into the tokens that a model reads and scores."""
SAMPLER = 1
"""The version of the code that draws a free reply and ends it. Scores do not depend on it."""
SERVED_SAMPLER = 2
"""A served model's `sampler`. Version 1 leaves a server's own samplers on, and 2 turns them off."""


def require_versions(request: Request) -> None:
    """Refuse a request of a stored run that other versions of the code played."""
    checks = [("renders a chat", request.model.renderer, RENDERER)]
    if request.sampling or request.thought:
        checks.append(("samples a token", request.model.sampler, SAMPLER))
    for code, theirs, ours in checks:
        if theirs != ours:
            remedy = "Upgrade pdflow" if theirs > ours else "Use the pdflow that its manifest names"
            raise InputError(
                f"{request.model} played this run with version {theirs} of the code that {code}. "
                f"This pdflow has only version {ours}, which answers otherwise. {remedy}, or run "
                "the experiment again."
            )


# No pickled weights and no code: a model that a run names must be safe to load.
SMALL_FILES = ("*.json", "*.txt", "*.model", "*.tiktoken", "*.jinja")
WEIGHTS = "*.safetensors"
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
COMMIT = re.compile("[0-9a-f]{40}")
NOT_FINITE = "If float16 overflowed, use --dtype float32, or bfloat16 if the device has it."


@attrs.frozen
class Model:
    """A model's identity, and where this user keeps it."""

    identity: ModelIdentity
    source: Source


def pin_note(hub_id: str, revision: str | None = None) -> str:
    """Name the note with the commit for which a branch first stood, so re-runs need no network."""
    return f"pin/{hub_id}@{revision or 'main'}"


def place_note(digest: str) -> str:
    """Name the note that holds where this user last kept a folder model."""
    return f"place/{digest}"


def identify(source: Source, store: Store, *, offline: bool = False) -> ModelIdentity:
    """Find a source's identity. This may ask the Hub or hash gigabytes, so use `off_loop`."""
    if source.base_url:
        revision = source.revision or "sha256:" + sha256(source.base_url)
        served = ModelIdentity("served", source.model, revision, None, None, sampler=SERVED_SAMPLER)
        return attrs.evolve(served, omit=source.omit, extra_body=recorded(source.extra_body))
    adapter = _identify_adapter(source, store, offline)
    settings = source.dtype, TemplateOptions(), RENDERER, SAMPLER, adapter
    if source.folder:
        digest = source.revision
        if source.folder.is_dir():
            digest = _model_digest(source.folder, store)
        if source.revision not in (None, digest):
            raise InputError(
                f"revision: the files in {source.folder} have the digest {digest}. "
                "Write that, or remove the key."
            )
        return ModelIdentity("folder", "", str(digest), *settings)
    commit = _commit(source.model, source.revision, "model", store, offline)
    return ModelIdentity("hub", source.model, commit, *settings)


def _identify_adapter(source: Source, store: Store, offline: bool) -> str | None:
    if source.adapter_folder:
        return adapter_digest(source.adapter_folder, store)
    if not source.adapter:
        return None
    hub_id, _, revision = source.adapter.partition("@")
    return f"{hub_id}@{_commit(hub_id, revision or None, 'adapter', store, offline)}"


def _commit(hub_id: str, revision: str | None, key: str, store: Store, offline: bool) -> str:
    if revision and COMMIT.fullmatch(revision):
        return revision
    note = pin_note(hub_id, revision)
    if commit := store.note(note):
        return str(commit)
    if offline:  # the request is left to miss, which tells what the cache holds instead
        return "unknown"
    commit = _hub_commit(hub_id, revision, key)
    with suppress(ReadOnlyError):  # such a cache may hold every answer
        commit = store.add_note(note, commit)
    return str(commit)


def _refuse_an_adapter(folder: Path, name: object) -> None:
    """Refuse an adapter as a model: transformers would play it on some base, or ignore it."""
    if not (folder / ADAPTER_CONFIG).is_file():
        return
    base = "its base model"
    with suppress(ValueError, KeyError, TypeError):
        base = json.loads((folder / ADAPTER_CONFIG).read_bytes())["base_model_name_or_path"] or base
    raise InputError(
        f"model: {name} holds a LoRA adapter. Give it as `adapter`, and as `model` give {base!r}, "
        f"with no {ADAPTER_CONFIG} in it."
    )


def _files(folder: Path) -> list[Path]:
    files = {file for pattern in (*SMALL_FILES, WEIGHTS) for file in folder.glob(pattern)}
    return sorted(file for file in files if file.is_file() and not file.name.startswith("."))


def _stamp(folder: Path) -> str:
    """Hash the sizes and times of a folder's files, which change whenever one is touched."""
    stats = ((str(file), file.stat()) for file in _files(folder))
    return sha256([(file, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for file, s in stats])


@lru_cache(256)
def _hashed(folder: Path, stamp: str) -> str:
    digests = {}
    for path in _files(folder):
        with path.open("rb") as file:
            digests[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return "sha256:" + sha256(digests)


def folder_digest(folder: Path) -> str:
    """Hash the files of a model or of an adapter, unless this process has done so."""
    return _hashed(folder, _stamp(folder))


def _noted_digest(folder: Path, store: Store) -> str:
    """Hash a folder's files, unless the cache holds their digest, and note where they are."""
    note = f"files/{_stamp(folder)}"
    digest: str = store.note(note) or folder_digest(folder)
    store.remember(note, digest)
    store.remember(place_note(digest), str(folder))
    return digest


def _model_digest(folder: Path, store: Store) -> str:
    _refuse_an_adapter(folder, folder)
    files = _files(folder)
    if folder / "config.json" not in files or not any(file.match(WEIGHTS) for file in files):
        raise InputError(
            f"model: {folder} lacks a config.json or .safetensors weights. "
            "Give the folder that transformers' save_pretrained wrote."
        )
    return _noted_digest(folder, store)


def adapter_digest(folder: Path, store: Store) -> str:
    if not {ADAPTER_CONFIG, ADAPTER_WEIGHTS} <= {file.name for file in _files(folder)}:
        raise InputError(
            f"adapter: {folder} lacks an {ADAPTER_CONFIG} or {ADAPTER_WEIGHTS}. "
            "Give the folder that peft's save_pretrained wrote."
        )
    return _noted_digest(folder, store)


@contextmanager
def _hub_errors(hub_id: str, key: str) -> Iterator[None]:
    from huggingface_hub import errors

    kind = "a LoRA adapter" if key == "adapter" else "a transformers model"
    try:
        yield
    except InputError:
        raise
    except errors.GatedRepoError:
        raise InputError(
            f"{key}: {hub_id} is gated. Accept its licence at https://huggingface.co/{hub_id}, "
            "then run `hf auth login`."
        ) from None
    except errors.RevisionNotFoundError:
        place = "revision" if key == "model" else key
        raise InputError(f"{place}: {hub_id} has no such branch, tag or commit.") from None
    except (
        errors.RepositoryNotFoundError,
        errors.RemoteEntryNotFoundError,
        errors.HFValidationError,
    ):
        raise InputError(
            f"{key}: {hub_id} is neither a folder nor {kind} on the Hub. Check its "
            "spelling, or run `hf auth login` if it is private."
        ) from None
    except Exception as error:  # a download fails in its HTTP client's words, or the disk's
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(
            f"{key}: {hub_id} is no folder, and the Hub did not give it ({cause}). Check its "
            "spelling, your connection and the disk under HF_HOME, and run `hf auth login` if it "
            "is gated or private."
        ) from None


def _hub_commit(hub_id: str, revision: str | None, key: str) -> str:
    from huggingface_hub import errors, hf_hub_download

    def folder_with(name: str) -> Path:
        return Path(hf_hub_download(hub_id, name, revision=revision)).parent

    # Fetching one file also shows that a gated model is open to this user.
    with _hub_errors(hub_id, key):
        try:
            return folder_with(ADAPTER_CONFIG if key == "adapter" else "config.json").name
        except errors.RemoteEntryNotFoundError:
            _refuse_an_adapter(folder_with(ADAPTER_CONFIG), hub_id)
            raise


def fetch(model: Model, *, weights: bool) -> Path:
    """Give the folder with the model's files, downloaded if need be."""
    if folder := model.source.folder:
        if not folder.is_dir():
            raise InputError(f"model: the cache lacks an answer, and there is no folder {folder}.")
    else:
        patterns = [*SMALL_FILES, WEIGHTS] if weights else [*SMALL_FILES]
        folder = Path(_download(model.identity.name, model.identity.revision, "model", patterns))
    _refuse_an_adapter(folder, model.identity.name or folder)
    return folder


def stored_bytes(model: Model, folder: Path) -> int:
    """Give the size of a model's safetensors: those in its folder, or else those on the Hub."""
    sizes = [file.stat().st_size for file in folder.glob(WEIGHTS)]
    if not sizes and not model.source.folder:
        hub_id, commit = model.identity.name, model.identity.revision
        files = _download(hub_id, commit, "model", [WEIGHTS], dry_run=True)
        sizes = [file.file_size or 0 for file in files]
    if not sizes:
        raise InputError(
            f"model: {model.identity} has no .safetensors weights. Give a revision that has "
            "them, or save it to a folder with transformers' save_pretrained."
        )
    return sum(sizes)


def fetch_adapter(model: Model) -> Path | None:
    """Give the folder with the model's adapter, if it has one, downloaded if need be."""
    if not model.identity.adapter:
        return None
    hub_id, _, commit = model.identity.adapter.partition("@")
    patterns = [*SMALL_FILES, ADAPTER_WEIGHTS]
    return model.source.adapter_folder or Path(_download(hub_id, commit, "adapter", patterns))


def _download(hub_id: str, commit: str, key: str, patterns: list[str], **options: Any) -> Any:
    """Call the Hub's `snapshot_download`. Its errors are put under the player's `key`."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class Bar(tqdm):
        """A bar that shows only on a terminal, and only while a download takes time."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            options |= {"disable": None, "delay": 1, "leave": False}
            super().__init__(*arguments, **options)  # type: ignore[no-untyped-call, unused-ignore]

        def refresh(self, *arguments: Any, **options: Any) -> None:
            # The Hub also asks for this directly, which would draw the bar despite its delay.
            if not self.disable and self.format_dict["elapsed"] >= self.delay:
                super().refresh(*arguments, **options)

    with _hub_errors(hub_id, key):
        return snapshot_download(
            hub_id,
            revision=commit,
            allow_patterns=patterns,
            ignore_patterns=["*/*", "consolidated*"],  # other formats of the same weights
            tqdm_class=Bar,
            **options,
        )
