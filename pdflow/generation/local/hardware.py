"""Devices and their memory."""

import gc

import psutil
import torch

from pdflow.errors import InputError


def pick_device(name: str) -> torch.device:
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    wanted = {"auto": present[0], "cuda": "cuda:0"}.get(name, name)
    if wanted not in present:
        raise InputError(f"--device: torch finds no {name} here. Use one of: {', '.join(present)}.")
    return torch.device(wanted)


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory()
    return psutil.virtual_memory().available


def release(device: torch.device) -> None:
    """Hand back what is no longer referenced."""
    gc.collect()
    if device.type != "cpu":
        getattr(torch, device.type).empty_cache()


def is_out_of_memory(error: Exception) -> bool:
    # Only CUDA has an exception of its own for this.
    said = isinstance(error, RuntimeError) and str(error)
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(
        words in (said or "") for words in ("out of memory", "can't allocate memory")
    )
