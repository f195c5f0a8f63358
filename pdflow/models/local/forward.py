"""Passes of the model over runs of new tokens, whose keys and values go into its pool."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch

from pdflow.models.local import lanes
from pdflow.models.local.architectures import key_shapes
from pdflow.models.local.attention import TreeAttention, attending, replaced
from pdflow.models.local.hardware import reserve, upload
from pdflow.models.local.packing import pack_linear_layers
from pdflow.models.local.runs import Ints, Run, padded_rows, passes

T = TypeVar("T")
Read = Callable[[list[int], torch.Tensor], T]
"""From some of the wanted slots, and the logits that follow them, to all that is kept of those."""
_needed: ContextVar[tuple[torch.Tensor, int, int]] = ContextVar("needed")
"""The padded rows of this pass that need logits, how many are real, and the rows in all."""


class Forward:
    def __init__(self, model: Any, budget: int) -> None:
        """`budget` is the pool's size in bytes."""
        self._model = model
        self._device, self.on_cpu = model.device, model.device.type == "cpu"
        shapes = key_shapes(model)
        # Only plain layers are known to keep no state, and so to serve two passes at once.
        is_plain = pack_linear_layers(model)
        self.lanes = lanes.Lanes() if is_plain and not torch.get_num_threads() % 2 else None
        # Each lane reads all the weights, which only many rows repay.
        self.fewest_for_lanes = 256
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

    def __call__(
        self,
        runs: Sequence[Run],
        wanted: Collection[int],
        read: Read[T],
        most: int,
        *,
        decoding: bool = False,
    ) -> list[T]:
        """Compute the runs in order, about `most` tokens at a time."""
        is_large = sum(len(run.tokens) for run in runs) >= self.fewest_for_lanes
        both = self.lanes if self.on_cpu and is_large else None
        parts = passes(runs, most, lanes.COUNT if both else 1)
        work = [partial(self._pass, part, wanted, read, decoding) for part in parts]
        with replaced(self._model), _only_needed_rows(self._last_mlp):
            found = both.run(work, len(self.pool)) if both else [w(lambda: None) for w in work]
        return [each for part in found for each in part]

    def _pass(
        self,
        runs: Sequence[Run],
        wanted: Collection[int],
        read: Read[T],
        decoding: bool,
        turn: lanes.Turn,
    ) -> list[T]:
        slots = np.concatenate([run.slots[-len(run.tokens) :] for run in runs]).tolist()
        rows = [row for row, slot in enumerate(slots) if slot in wanted]
        tokens = self._padded(np.array([token for run in runs for token in run.tokens]))
        positions = self._padded(np.concatenate([r.positions[-len(r.tokens) :] for r in runs]))
        kept = self._padded(np.array(rows, np.int64))
        _needed.set((kept, len(rows), len(tokens)))
        attention = TreeAttention(
            self.pool, runs, self.gathered, turn, on_cpu=self.on_cpu, decoding=decoding
        )
        with attending(attention):
            logits: torch.Tensor = self._model(
                input_ids=tokens[None],
                position_ids=positions[None],
                logits_to_keep=kept,
                use_cache=False,
            ).logits
        return [read([slots[row] for row in rows], logits[0, : len(rows)])] if rows else []

    def _padded(self, numbers: Ints) -> torch.Tensor:
        padded = np.zeros(padded_rows(len(numbers), on_cpu=self.on_cpu), np.int64)
        padded[: len(numbers)] = numbers
        return upload(padded, self._device)


@contextmanager
def _only_needed_rows(mlp: torch.nn.Module | None) -> Iterator[None]:
    """Nothing reads the last layer's output but the logits, so most rows can skip its MLP."""
    if mlp is None:
        yield
        return

    def narrow(_: object, inputs: tuple[torch.Tensor]) -> torch.Tensor:
        return inputs[0].index_select(1, _needed.get()[0])

    def widen(_: object, __: object, output: torch.Tensor) -> torch.Tensor:
        kept, real, total = _needed.get()
        whole = output.new_zeros(1, total, output.shape[-1])
        return whole.index_copy_(1, kept[:real], output[:, :real])

    with mlp.register_forward_pre_hook(narrow), mlp.register_forward_hook(widen):
        yield
