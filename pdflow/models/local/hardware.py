"""Devices and their memory."""

import gc
import math
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from numpy.typing import NDArray

from pdflow.errors import InputError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
# Only CUDA's allocator has an exception of its own. The rest are known by their words.
_OUT_OF_MEMORY = (
    *("out of memory", "can't allocate memory", "cannot allocate memory", "not enough memory"),
    *("alloc_failed", "allocation_failed", "invalid buffer size"),
)


def pick_device(name: str) -> torch.device:
    # The count alone includes GPUs whose driver is too old for this build of torch.
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    present = [f"cuda:{index}" for index in range(gpus)]
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    wanted = {"auto": present[0], "cuda": "cuda:0"}.get(name, name)
    if wanted not in present:
        raise InputError(f"--device: torch finds no {name} here. Use one of: {', '.join(present)}.")
    return torch.device(wanted)


def cpu_has_bfloat16() -> bool:
    """Then its matrix products are about twice as fast as in float32. Otherwise they are slower."""
    ask = getattr(torch.cpu, "get_capabilities", None)  # older releases lack it
    return bool(ask and ask().get("avx512_bf16"))


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    free = psutil.virtual_memory().available
    if device.type == "mps":
        # It shares the machine's memory, and weights may exceed what is recommended.
        left = torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory()
        return max(0, min(free, left))
    # psutil sees the whole host, and a container is killed at its limit without any exception.
    try:
        limit = int(_CONTAINER_LIMIT.read_text())
    except (OSError, ValueError):
        return free
    return max(0, min(free, limit - psutil.Process().memory_info().rss))


def reserve(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Unwritten memory. numpy asks for huge pages, which are faster to fill and to read apart."""
    if device.type != "cpu" or not all(shape):
        return torch.empty(shape, dtype=dtype, device=device)
    raw = np.empty(math.prod(shape) * dtype.itemsize, np.uint8)
    return torch.from_numpy(raw).view(dtype).view(shape)


def upload(numbers: NDArray[Any], device: torch.device) -> torch.Tensor:
    """A plain copy to a GPU would make the host wait for all the work that it has queued."""
    tensor = torch.from_numpy(numbers).contiguous()
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def release(device: torch.device) -> None:
    """Hand back what is no longer referenced."""
    gc.collect()
    if device.type != "cpu":
        getattr(torch, device.type).empty_cache()


def is_out_of_memory(error: Exception) -> bool:
    said = str(error).lower() if isinstance(error, RuntimeError) else ""
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(
        words in said for words in _OUT_OF_MEMORY
    )
