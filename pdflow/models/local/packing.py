"""Linear layers on oneDNN, with their weights laid out for it once.

Nearly all of the tree's time on a CPU goes into these products. torch's default for them repacks
the weights in every call, and is slower on AMD processors. The operations are private to torch, so
they are tried first, and a model keeps its own layers where they fail.
"""

from functools import cache
from types import MethodType
from typing import Any

import torch
from torch.nn.functional import silu

# Each computes down(act(gate(x)) * up(x)), and nothing more.
_GATED = {
    f"{family}MLP"
    for family in (
        "Llama",
        "Mistral",
        "Ministral3",
        "Qwen2",
        "Qwen3",
        "SmolLM3",
        "Granite",
        "Olmo2",
    )
}


def product(
    rows: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None
) -> torch.Tensor:
    found: torch.Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return found


class PackedLinear(torch.nn.Module):
    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach(), 1024)
        self.bias = bias

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return product(rows, self._packed, self.bias)


def _gated_in_place(mlp: Any, rows: torch.Tensor) -> Any:
    """The same sums, without two more copies of the model's widest activations."""
    return mlp.down_proj(silu(mlp.gate_proj(rows), inplace=True).mul_(mlp.up_proj(rows)))


@cache
def is_available(dtype: torch.dtype) -> bool:
    """Whether this CPU and this torch have the operations, and they give the right answer."""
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
    """In place, and only on a CPU. Returns whether it did."""
    # Quantised layers and an adapter's read their own weights.
    is_wrapped = any(hasattr(module, "base_layer") for module in model.modules())
    if is_wrapped or getattr(model, "is_quantized", False):
        return False
    if model.device.type != "cpu" or not is_available(model.dtype):
        return False
    for mlp in model.modules():
        if type(mlp).__name__ in _GATED and type(mlp.act_fn).__name__.startswith("SiLU"):
            mlp.forward = MethodType(_gated_in_place, mlp)
    # By name, so that each old layer is freed before the next is packed.
    for name in [name for name, module in model.named_modules() if type(module) is torch.nn.Linear]:
        linear = model.get_submodule(name)
        if linear.weight.dtype == model.dtype:
            model.set_submodule(name, PackedLinear(linear.weight, linear.bias))
    return True
