"""How a run is carried out. None of it changes what the experiment is."""

import os
import re
from os import PathLike
from pathlib import Path

import attrs
import platformdirs

from pdflow import values
from pdflow.errors import InputError
from pdflow.experiment.files import user_path


def cache_folder(given: str | PathLike[str] | None) -> Path:
    folder = given or os.environ.get("PDFLOW_CACHE") or platformdirs.user_cache_path("pdflow")
    return user_path(folder)


@attrs.frozen(kw_only=True)
class Execution:
    cache: Path = attrs.field(default=None, converter=cache_folder)
    cache_only: bool = False
    device: str = "auto"
    cluster: str | None = None
    batch_size: int | None = None
    """Requests per batch. By default, what suits the device."""
    pool_mb: int | None = None
    """Memory for each model's shared prefixes. 0 shares none: the reference path."""

    def __attrs_post_init__(self) -> None:
        limits = {"batch_size": values.whole(1, 100_000), "pool_mb": values.whole(0, 10**7)}
        values.table({"batch_size": self.batch_size, "pool_mb": self.pool_mb}, limits)
        for device in self.devices:
            if not re.fullmatch(r"auto|cpu|mps|cuda(:(0|[1-9][0-9]?))?", device):
                raise InputError(f"--device: {device!r} is unknown. Use auto, cpu, mps or cuda:N.")
        if self.cluster and len(self.devices) > 1:
            raise InputError("--device: with --cluster, name one. Every worker uses that device.")

    @property
    def devices(self) -> list[str]:
        return [device.strip().lower() for device in str(self.device).split(",")]
