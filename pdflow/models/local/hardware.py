"""Devices, their memory, and two ways to keep a CPU busy: packed layers, and lanes."""

import gc
import math
import os
import re
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from pathlib import Path
from types import MethodType
from typing import Any, TypeVar

import numpy as np
import psutil
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import silu

from pdflow.errors import InputError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
# Only CUDA's allocator has an exception of its own. The rest are known by their words.
_OUT_OF_MEMORY = (
    *("out of memory", "can't allocate memory", "cannot allocate memory", "not enough memory"),
    *("alloc_failed", "allocation_failed", "invalid buffer size"),
)
_DEVICE_ERROR = re.compile(r"\b(CUDA|HIP|cuDNN) (driver )?error|CUBLAS_STATUS|MPS backend")


def pick_device(name: str) -> torch.device:
    # The count alone includes GPUs whose driver is too old for this build of torch.
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    present = [f"cuda:{index}" for index in range(gpus)]
    present += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    wanted = {"auto": present[0], "cuda": "cuda:0"}.get(name, name)
    if wanted not in present:
        why = unusable_gpu() if name.startswith("cuda") else ""
        raise InputError(
            f"--device: torch finds no {name} here. Use one of: {', '.join(present)}. {why}".strip()
        )
    return torch.device(wanted)


def unusable_gpu() -> str:
    """Say why torch cannot use this machine's NVIDIA GPU. Empty if it can, or there is none."""
    if torch.cuda.is_available() or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return ""
    try:
        listed = subprocess.check_output(["nvidia-smi", "-L"], stderr=subprocess.STDOUT, timeout=10)
    except (OSError, subprocess.SubprocessError):
        return ""
    if not (gpu := re.search(r"GPU \d+: ([^(\n]+)", listed.decode(errors="replace"))):
        return ""
    cuda = torch.version.cuda
    why = f"needs a driver for CUDA {cuda}" if cuda else "was built without CUDA"
    return (
        f"This machine has a GPU ({gpu[1].strip()}), but torch {torch.__version__} cannot use it: "
        f"it {why}. Install the torch that pytorch.org lists for the driver's CUDA version."
    )


def describe(device: torch.device) -> str:
    """Name a device for people, as in `cuda:0 (Tesla T4)`."""
    is_cuda = device.type == "cuda"
    return f"{device} ({torch.cuda.get_device_name(device)})" if is_cuda else str(device)


def has_bfloat16(device: torch.device) -> bool:
    """Tell whether a device computes in bfloat16. torch's own test counts a slow emulation too."""
    is_nvidia = device.type == "cuda" and not torch.version.hip
    return not is_nvidia or torch.cuda.get_device_capability(device) >= (8, 0)


def try_out(device: torch.device) -> None:
    """Run one kernel. A torch may list a GPU for whose generation it has none."""
    torch.ones(1, device=device).add_(1).item()


def _cpu() -> Mapping[str, Any]:
    return getattr(torch.cpu, "get_capabilities", dict)()  # older releases lack it


def cpu_has_bfloat16() -> bool:
    """Tell whether bfloat16 products are twice as fast as float32's here, and not slower."""
    return bool(_cpu().get("avx512_bf16"))


def cpu_is_intel() -> bool:
    return "Intel" in _cpu().get("cpu_name", "")


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    free = psutil.virtual_memory().available
    if device.type == "mps":
        # It shares the machine's memory, and weights may exceed what is recommended.
        left = torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory()
        return max(0, min(free, left))
    return max(0, int(min(free, _container_limit() - psutil.Process().memory_info().rss)))


def most_bytes(device: torch.device) -> int:
    """Give the most that weights could take on a device, with no other model of ours on it."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
    return int(min(psutil.virtual_memory().total + psutil.swap_memory().total, _container_limit()))


def _container_limit() -> float:
    """Read the memory at which a container is killed. psutil sees the whole host's."""
    try:
        return int(_CONTAINER_LIMIT.read_text())
    except (OSError, ValueError):
        return math.inf


def reserve(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Unwritten memory. numpy asks for huge pages, which are faster to fill and to read apart."""
    if device.type != "cpu" or not all(shape):
        return torch.empty(shape, dtype=dtype, device=device)
    raw = np.empty(math.prod(shape) * dtype.itemsize, np.uint8)
    return torch.from_numpy(raw).view(dtype).view(shape)


def upload(numbers: NDArray[Any], device: torch.device) -> Tensor:
    """Copy numbers to a device, without waiting for the work that is queued on it."""
    tensor = torch.from_numpy(numbers).contiguous()
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def release(device: torch.device) -> None:
    """Hand back what is no longer referenced."""
    gc.collect()
    if device.type != "cpu":
        getattr(torch, device.type).empty_cache()


def is_device_error(error: Exception) -> bool:
    """Tell a failure of the device, its memory or its driver from one of a model's files."""
    is_named = isinstance(error, RuntimeError) and bool(_DEVICE_ERROR.search(str(error)))
    return is_named or isinstance(error, torch.AcceleratorError) or is_out_of_memory(error)


def is_out_of_memory(error: Exception) -> bool:
    said = str(error).lower() if isinstance(error, RuntimeError) else ""
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(
        words in said for words in _OUT_OF_MEMORY
    )


# Each computes down(act(gate(x)) * up(x)), and nothing more.
_GATED = re.compile("(Llama|Mistral|Ministral3|Qwen2|Qwen3|SmolLM3|Granite|Olmo2)MLP")


def product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    found: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return found


class PackedLinear(torch.nn.Module):
    """A linear layer on oneDNN, with its weights laid out for it once.

    Nearly all of the tree's time on a CPU goes into these products. torch's default repacks the
    weights in every call, and is slower on AMD processors. The operations are private to torch, so
    `has_onednn` tries them first, and a model keeps its own layers where they fail.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach(), 1024)
        self.bias = bias

    def forward(self, rows: Tensor) -> Tensor:
        return product(rows, self._packed, self.bias)


def _gated_in_place(mlp: Any, rows: Tensor) -> Any:
    """Compute a gated MLP without two more copies of the model's widest activations."""
    return mlp.down_proj(silu(mlp.gate_proj(rows), inplace=True).mul_(mlp.up_proj(rows)))


@cache
def has_onednn(dtype: torch.dtype) -> bool:
    """Tell whether this CPU and torch have oneDNN's operations, and get them right."""
    on_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not on_x86 or dtype not in (torch.float32, torch.bfloat16):
        return False
    # Small whole numbers, whose sums are exact in either type.
    rows = (torch.arange(256).view(16, 16) % 3).to(dtype)
    try:
        found = PackedLinear(rows, None)(rows), product(rows, rows.T)
    except (AttributeError, RuntimeError, TypeError):
        return False
    return torch.equal(found[0], rows @ rows.T) and torch.equal(found[1], rows @ rows)


def pack_linear_layers(model: Any) -> bool:
    """Replace a model's linear layers by packed ones where that is safe, and tell if it was."""
    # Quantised layers and an adapter's read their own weights.
    is_wrapped = any(hasattr(module, "base_layer") for module in model.modules())
    if is_wrapped or getattr(model, "is_quantized", False):
        return False
    if model.device.type != "cpu" or not has_onednn(model.dtype):
        return False
    for mlp in model.modules():
        if _GATED.fullmatch(type(mlp).__name__) and type(mlp.act_fn).__name__.startswith("SiLU"):
            mlp.forward = MethodType(_gated_in_place, mlp)
    # By name, so that each old layer is freed before the next is packed.
    for name in [name for name, module in model.named_modules() if type(module) is torch.nn.Linear]:
        linear = model.get_submodule(name)
        if linear.weight.dtype == model.dtype:
            model.set_submodule(name, PackedLinear(linear.weight, linear.bias))
    return True


LANES = 2
T = TypeVar("T")
Turn = Callable[[], None]
"""A pass's call in each layer, between writing its keys and reading those of earlier passes."""


class Lanes:
    """Two forward passes at once on a CPU, each on half of the threads.

    Python and a model's small operations use one core, and a second pass fills the idle ones.
    """

    def __init__(self) -> None:
        threads, ready = torch.get_num_threads(), threading.Barrier(LANES)

        def share_threads() -> None:
            torch.get_num_threads()  # a thread's first call resets its number
            torch.set_num_threads(max(1, threads // LANES))
            ready.wait()

        self._pool = ThreadPoolExecutor(LANES, "pdflow-lane")
        try:
            wait([self._pool.submit(share_threads) for _ in range(LANES)])
        finally:
            # A thread left waiting for one that never started would keep Python from exiting.
            ready.abort()
        # The number is each thread's own, but the last one set is also where new threads start.
        torch.set_num_threads(threads)

    def run(self, passes: Sequence[Callable[[Turn], T]], layers: int) -> list[T]:
        """Run the passes to their end. None overtakes the one before it."""
        written = [threading.Semaphore(0) for _ in passes]
        failures: list[BaseException] = []

        @torch.inference_mode()
        def work(index: int) -> T:
            def turn() -> None:
                if index:
                    written[index - 1].acquire()
                if failures:
                    raise failures[0]
                written[index].release()

            try:
                return passes[index](turn)
            except BaseException as error:
                failures.append(error)
                raise
            finally:
                written[index].release(layers)

        futures = [self._pool.submit(work, index) for index in range(len(passes))]
        wait(futures)
        return [future.result() for future in futures]
