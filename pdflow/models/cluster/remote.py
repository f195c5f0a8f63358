"""A Dask worker's code: one `Host`, which outlives a run so that its models stay loaded."""

import pickle
import threading
import zlib
from collections.abc import Sequence
from functools import lru_cache
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import structlog
from structlog.typing import EventDict, FilteringBoundLogger

from pdflow.errors import InputError
from pdflow.models.identity import Model, folder_digest
from pdflow_cache import request
from pdflow_cache.canonical import sha256
from pdflow_cache.request import Completion, ModelIdentity, Request

if TYPE_CHECKING:
    from pdflow.models.local.host import Host


def _version() -> str:
    """Give the version, with a hash of the code that answers: checkouts can share a number."""
    here = Path(__file__)
    files = [here, Path(request.__file__), *sorted(here.parents[1].glob("local/*.py"))]
    code = sha256([file.read_text(encoding="utf-8") for file in files])
    return f"{metadata.version('pdflow')}+{code[:8]}"


VERSION = _version()


@attrs.frozen
class Order:
    """A batch for a worker to answer or check. Without a model, it only opens the device."""

    device: str
    pool_mb: int | None
    model: Model | None = None
    requests: Sequence[Request] = ()
    check_only: bool = False


@attrs.frozen
class Outcome:
    completions: list[Completion]
    batch_size: int
    loaded: set[ModelIdentity]
    events: list[dict[str, Any]]
    """The host's log events, for the run's log."""


def pack(value: Order | Outcome) -> bytes:
    """Pickle and compress, since Dask would walk through every object and prompts repeat."""
    return zlib.compress(pickle.dumps(value), 1)


def unpack(packed: bytes) -> Any:
    return pickle.loads(zlib.decompress(packed))


def version() -> str:
    return VERSION


def require_version(theirs: str, drivers: str) -> None:
    if theirs != drivers:
        raise InputError(
            f"it has pdflow {theirs}, and the driver has {drivers}. "
            "Install the same on both, and restart the worker."
        )


# A worker may have several threads, and several drivers.
_lock = threading.Lock()
_events: list[dict[str, Any]] = []


def carry_out(drivers_version: str, packed: bytes) -> bytes:
    # Checked every time, since a worker can be replaced by another at the same address.
    require_version(VERSION, drivers_version)
    order: Order = unpack(packed)
    with _lock:
        _events.clear()
        host = open_host(order.device, order.pool_mb)
        completions = []
        if order.model:
            _require_weights(order.model)
            if order.check_only:
                host.check(order.model, order.requests)
            else:
                completions = host.answer(order.model, order.requests)
        return pack(Outcome(completions, host.batch_size, set(host.engines), _events))


def _keep(_: object, level: str, event: EventDict) -> EventDict:
    _events.append({"level": level, **event})
    raise structlog.DropEvent


@lru_cache(1)
def open_host(device: str, pool_mb: int | None) -> "Host":
    from pdflow.models.local.host import Host

    log: FilteringBoundLogger = structlog.wrap_logger(
        structlog.ReturnLogger(), [_keep], structlog.make_filtering_bound_logger(0)
    )
    return Host(device, pool_mb, log, threading.Event())


def _require_weights(model: Model) -> None:
    """Check that a folder model is the driver's. A Hub model is fetched by its commit."""
    if folder := model.source.folder:
        _require_folder("model", folder, model.identity.revision)
    if folder := model.source.adapter_folder:
        _require_folder("adapter", folder, model.identity.adapter)


def _require_folder(key: str, folder: Path, digest: str | None) -> None:
    if not folder.is_dir():
        raise InputError(f"{key}: it has no folder {folder}. Put the {key} there on every worker.")
    stats = ((file.name, file.stat()) for file in sorted(folder.iterdir()) if file.is_file())
    stamp = tuple((name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats)
    if _digest(folder, stamp) != digest:
        raise InputError(
            f"{key}: its {folder} holds other weights or settings than the driver's. "
            "Copy the driver's folder there."
        )


@lru_cache(256)
def _digest(folder: Path, stamp: object) -> str:
    return folder_digest(folder)
