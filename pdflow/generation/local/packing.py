"""Linear layers on oneDNN, with their weights laid out for it once.

Nearly all of the tree's time on a CPU goes into these products. torch's default for them repacks
the weights in every call, and is slower on AMD processors.
"""

from typing import Any

import torch


class _PackedLinear(torch.nn.Module):
    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 1024)
        self.bias = linear.bias

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        product: torch.Tensor = torch.ops.mkldnn._linear_pointwise(
            rows, self._packed, self.bias, "none", [], ""
        )
        return product


def pack_linear_layers(model: Any) -> None:
    """In place, and only for float32 on x86."""
    on_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not (on_x86 and torch.backends.mkldnn.is_available()):
        return
    # Quantised layers and an adapter's read their own weights.
    if model.dtype != torch.float32 or getattr(model, "is_quantized", False):
        return
    # By name, so that each old layer is freed before the next is packed.
    for name in [name for name, module in model.named_modules() if type(module) is torch.nn.Linear]:
        linear = model.get_submodule(name)
        assert isinstance(linear, torch.nn.Linear)
        if linear.weight.device.type == "cpu" and linear.weight.dtype == torch.float32:
            model.set_submodule(name, _PackedLinear(linear))
