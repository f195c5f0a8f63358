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
from structlog.typing import EventDict

from pdflow.errors import InputError
from pdflow.models.identity import Model, folder_digest
from pdflow_cache import request
from pdflow_cache.canonical import sha256
from pdflow_cache.request import Completion, ModelIdentity, Request

if TYPE_CHECKING:
    from pdflow.models.local.host import Host


def version() -> str:
    """Give the version, with a hash of the code that answers: checkouts can share a number."""
    here = Path(__file__)
    files = [here, Path(request.__file__), *sorted(here.parents[1].glob("local/*.py"))]
    code = sha256([file.read_text(encoding="utf-8") for file in files])
    return f"{metadata.version('pdflow')}+{code[:8]}"


VERSION = version()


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


# A worker may have several threads, and several drivers.
_lock = threading.Lock()
_events: list[dict[str, Any]] = []


def carry_out(drivers_version: str, packed: bytes) -> bytes:
    """Turn a packed `Order` into a packed `Outcome`."""
    # Checked every time, since a worker can be replaced by another at the same address.
    if drivers_version != VERSION:
        raise InputError(
            f"it has pdflow {VERSION}, and the driver has {drivers_version}. "
            "Install the same on both, and restart the worker."
        )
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

    log = structlog.wrap_logger(None, [_keep], structlog.make_filtering_bound_logger(0))
    return Host(device, pool_mb, log, threading.Event())


def _require_weights(model: Model) -> None:
    """Check that a folder model is the driver's. A Hub model is fetched by its commit."""
    for key, folder, digest in [
        ("model", model.source.folder, model.identity.revision),
        ("adapter", model.source.adapter_folder, model.identity.adapter),
    ]:
        if folder and folder_digest(folder) != digest:
            raise InputError(
                f"{key}: its {folder} is missing, or holds other weights or settings than the "
                "driver's. Copy the driver's folder there."
            )
