"""The folder of a run or a probe: where it is, and what its manifest names."""

import platform
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import metadata
from os import PathLike
from pathlib import Path

import attrs

from pdflow.errors import InputError, RecordError
from pdflow.experiment.loading import Setup
from pdflow.models.identity import Model
from pdflow.parser.parser import PARSER_VERSION
from pdflow.runs.encoding import encode_design
from pdflow.values import user_path
from pdflow_cache.canonical import sha256, to_json
from pdflow_replay.folder import Subject

Out = str | PathLike[str] | None

_LIBRARIES = ("pdflow", "torch", "transformers", "tokenizers", "axelrod", "openai", "distributed")


def place(
    setup: Setup, found: Mapping[str, Model], out: Out, kind: str = "run"
) -> tuple[Path, Subject, dict[str, Model]]:
    """Return the output folder, what it will hold, and the models as its manifest names them."""
    identities, parser = {name: model.identity for name, model in found.items()}, PARSER_VERSION
    if not setup.design.reads_replies:
        # Without free replies, a run depends on no parser or sampler.
        identities, parser = {n: attrs.evolve(m, sampler=1) for n, m in identities.items()}, 1
    subject = Subject(encode_design(setup.design), identities, parser, kind=kind)
    models = {name: Model(subject.models[name], model.source) for name, model in found.items()}
    name = setup.name if kind == "run" else f"{kind}-{setup.name}"
    return user_path(out) if out else _default_folder(name, subject), subject, models


def _default_folder(name: str, subject: Subject) -> Path:
    """Name a folder after what it holds, so the same command finds it again under any parser."""
    stem = re.sub(r"[^\w.-]+", "-", name)[:50]
    return Path("runs", f"{stem}-{sha256(to_json(attrs.evolve(subject, parser=1)))[:8]}")


@contextmanager
def confirming(path: Path, kind: str = "run") -> Iterator[None]:
    """Refuse a finished folder as this experiment's, if the replay in the block fails."""
    try:
        yield
    except RecordError as error:
        # Only what differs: the cause may be a strategy's new code, and not damage.
        found = str(error).partition("\n")[0]
        raise InputError(
            f"{path} holds a {kind} that this experiment does not give. A {kind} is never "
            f"overwritten, so change --out. {found}"
        ) from None


def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions
