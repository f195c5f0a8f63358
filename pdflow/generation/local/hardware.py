"""Devices and their memory."""

import gc
from pathlib import Path

import psutil
import torch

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
