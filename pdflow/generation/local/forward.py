"""One pass of the model over runs of new tokens, whose keys and values go into its pool."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from pdflow.generation.local.architectures import key_shapes
from pdflow.generation.local.attention import TreeAttention, attending
from pdflow.generation.local.hardware import reserve, upload
from pdflow.generation.local.packing import pack_linear_layers
from pdflow.generation.local.runs import Ints, Run, padded_rows


class Forward:
    def __init__(self, model: Any, budget: int) -> None:
        """`budget` is the pool's size in bytes."""
        self._model = model
        self._device, self.on_cpu = model.device, model.device.type == "cpu"
        shapes = key_shapes(model)
        pack_linear_layers(model)
        sizes = [2 * shape.numel() * model.dtype.itemsize for shape in shapes.values()]
        self.capacity: int = budget // sum(sizes)
        self.pool = {
            module: reserve((self.capacity, 2, *shape), model.dtype, model.device)
            for module, shape in shapes.items()
        }
        # On a CPU, what is copied out of the pool should still be in its cache when it is used.
        self.gathered = (2**22 if self.on_cpu else 2**30) // max(sizes)
        last = list(shapes)[-1]
        layer = next(module for module in model.modules() if last in module.children())
        self._last_mlp = getattr(layer, "mlp", None)

    def __call__(self, runs: Sequence[Run], rows: list[int], *, decoding: bool) -> torch.Tensor:
        """The logits after the given rows of the runs' tokens."""
        tokens = self._padded(np.array([token for run in runs for token in run.tokens]))
        positions = self._padded(np.concatenate([r.positions[-len(r.tokens) :] for r in runs]))
        kept = self._padded(np.array(rows, np.int64))
        attention = TreeAttention(
            self.pool, runs, self.gathered, on_cpu=self.on_cpu, decoding=decoding
        )
        with attending(self._model, attention), self._last_layer_for(kept, len(rows), len(tokens)):
            logits: torch.Tensor = self._model(
                input_ids=tokens[None],
                position_ids=positions[None],
                logits_to_keep=kept,
                use_cache=False,
            ).logits
        return logits[0, : len(rows)]

    def _padded(self, numbers: Ints) -> torch.Tensor:
        padded = np.zeros(padded_rows(len(numbers), on_cpu=self.on_cpu), np.int64)
        padded[: len(numbers)] = numbers
        return upload(padded, self._device)

    @contextmanager
    def _last_layer_for(self, kept: torch.Tensor, real: int, total: int) -> Iterator[None]:
        """Nothing reads the last layer's output but the logits, so most rows can skip its MLP."""
        mlp = self._last_mlp
        if mlp is None or len(kept) >= total:
            yield
            return

        def narrow(_: object, inputs: tuple[torch.Tensor]) -> torch.Tensor:
            return inputs[0].index_select(1, kept)

        def widen(_: object, __: object, output: torch.Tensor) -> torch.Tensor:
            whole = output.new_zeros(1, total, output.shape[-1])
            return whole.index_copy_(1, kept[:real], output[:, :real])

        with mlp.register_forward_pre_hook(narrow), mlp.register_forward_hook(widen):
            yield
