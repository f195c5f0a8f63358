"""A run's options of execution, and what it spends. None changes what the experiment is."""

import os
import re
from collections.abc import Mapping
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import attrs
import platformdirs

from pdflow import values
from pdflow.errors import InputError
from pdflow.values import user_path
from pdflow_cache.request import Completion


def optional_folder(value: Any) -> Path | None:
    # False would otherwise mean the default folder, though it was meant as none.
    if not isinstance(value, str | PathLike | None):
        raise InputError(f"{value!r:.100} is no usable path. Give a folder, or leave it out.")
    return user_path(value) if value else None


def cache_folder(given: Any) -> Path:
    """Give the cache's folder: the one given, or that in PDFLOW_CACHE, or the user's default."""
    default = os.environ.get("PDFLOW_CACHE") or platformdirs.user_cache_path("pdflow")
    with values.under("cache"):
        return optional_folder(given) or user_path(default)


def switch(value: Any) -> bool:
    """Read an on/off option. Any text is true to Python, so only one that reads as true passes."""
    if isinstance(value, str):
        if value.lower() in ("", "1", "true", "yes", "on"):
            return bool(value)
    elif value is None or isinstance(value, Real) or getattr(value, "shape", None) == ():
        return bool(value)
    raise InputError(f"{value!r:.100} will not do. Write True or False.")


def _address(value: Any) -> str | None:
    address = getattr(value, "scheduler_address", value)  # of one of Dask's cluster objects
    if address is None or address is False:
        return None
    if not isinstance(address, str):
        raise InputError(f"{value!r:.100} is no address. Write one such as tcp://node1:8786.")
    return address or None


def _option(name: str, default: object, check: values.Check) -> Any:
    """Make a field that holds what `check` returns, and that is named if `check` refuses."""

    def convert(value: Any) -> Any:
        with values.under(name):
            return check(value)

    return attrs.field(default=default, converter=convert)


def _whole_or_none(low: int, high: int) -> values.Check:
    return lambda value: None if value is None else values.whole(low, high)(value)


@attrs.frozen(kw_only=True)
class Execution:
    """The options that say where and how fast a run is computed."""

    cache: Path = attrs.field(default=None, converter=cache_folder)
    cache_only: bool = _option("cache_only", False, switch)
    device: str = _option("device", "auto", str)
    cluster: str | None = _option("cluster", None, _address)
    batch_size: int | None = _option("batch_size", None, _whole_or_none(1, 100_000))
    """Requests per batch. By default, what suits the device."""
    pool_mb: int | None = _option("pool_mb", None, _whole_or_none(0, 10**7))
    """Memory for each model's shared prefixes. 0 shares none: the reference path."""

    def __attrs_post_init__(self) -> None:
        for device in self.devices:
            if not re.fullmatch(r"auto|cpu|mps|cuda(:(0|[1-9][0-9]?))?", device):
                raise InputError(f"--device: {device!r} is unknown. Use auto, cpu, mps or cuda:N.")
        if self.cluster and len(self.devices) > 1:
            raise InputError("--device: with --cluster, name one. Every worker uses that device.")

    @property
    def devices(self) -> list[str]:
        return [device.strip().lower() for device in self.device.split(",")]


@attrs.define
class Usage:
    """The requests and tokens that one model took, for whoever pays."""

    requests: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    """The tokens written, reasoning included."""

    def add(self, completion: Completion) -> None:
        self.requests += 1
        self.prompt_tokens += completion.prompt_tokens or 0
        self.reply_tokens += completion.reply_tokens or 0


def tokens(usage: Mapping[str, Usage]) -> int:
    return sum(each.prompt_tokens + each.reply_tokens for each in usage.values())
