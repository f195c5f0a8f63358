"""Forward passes that keep their keys and values in a pool, for the models that allow it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from pdflow.models.local import hardware
from pdflow.models.local.attention import (
    Ints,
    Segment,
    TreeAttention,
    attending,
    padded_rows,
    passes,
    replaced,
)
from pdflow.models.local.hardware import pack_linear_layers, reserve, upload

# Each is held against the reference path in the tests. Another may mix tokens outside attention.
SHARING = (
    *("llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "gemma3_text"),
    *("falcon", "gpt2", "phi3", "granite", "olmo2", "smollm3", "gemma4_text", "ministral3"),
    *("mixtral", "qwen2_moe", "qwen3_moe", "olmoe", "granitemoe"),
    *("gemma3", "gemma4", "mistral3"),  # around one of the above
)


class CannotShareError(Exception):
    """A model cannot share a tree of prefixes. The message is the reason."""


def key_shapes(model: Any) -> dict[Any, torch.Size]:
    """Find the heads and their size for each attention module, if the model can share a tree."""
    config = model.config.get_text_config()
    layers = getattr(config, "layer_types", None) or ()
    if "linear_attention" in layers:
        raise CannotShareError(f"{config.model_type} has layers that keep one state for a prompt")
    for kind in (model.config.model_type, config.model_type):
        if kind not in SHARING:
            raise CannotShareError(f"the architecture {kind} is not known to be safe")
    if getattr(config, "alibi", False):
        raise CannotShareError("ALiBi takes positions from the mask")
    if getattr(config, "attn_logit_softcapping", None):
        raise CannotShareError("its attention is soft-capped")
    if getattr(config, "use_bidirectional_attention", None) not in (None, False, "vision"):
        raise CannotShareError("its attention is not causal")
    if any(kind in str(getattr(config, "rope_parameters", "")) for kind in ("dynamic", "longrope")):
        raise CannotShareError("its rotary embedding changes with the prompt's length")

    shapes, windows = {}, []

    def note(module: Any, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
        shapes[module] = key[0, :, 0].shape
        windows.append(options.get("sliding_window"))
        return query.transpose(1, 2)

    token = torch.zeros(1, 1, dtype=torch.long, device=model.device)
    if model._can_set_attn_implementation():
        with replaced(model), attending(note):
            model(input_ids=token, position_ids=token, use_cache=False)
    if len(shapes) != config.num_hidden_layers:
        raise CannotShareError("this transformers release does not let its attention be replaced")
    if "sliding_attention" in layers and not any(windows):
        raise CannotShareError("its sliding window is known only to its mask")
    return shapes


T = TypeVar("T")
Read = Callable[[list[int], Tensor], T]
"""A function that takes wanted slots and the logits after them, and gives what is to be kept."""
_needed: ContextVar[tuple[Tensor, int, int]] = ContextVar("needed")
"""The padded rows of this pass that need logits, how many are real, and the rows in all."""


class Forward:
    """A model's passes over new tokens, with a pool of `budget` bytes for their keys and values."""

    def __init__(self, model: Any, budget: int) -> None:
        self._model = model
        self._device, self.on_cpu = model.device, model.device.type == "cpu"
        shapes = key_shapes(model)
        # Only plain layers are known to keep no state, and so to serve two passes at once.
        is_plain = pack_linear_layers(model)
        self.lanes = hardware.Lanes() if is_plain and not torch.get_num_threads() % 2 else None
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
        segments: Sequence[Segment],
        wanted: Collection[int],
        read: Read[T],
        most: int,
        *,
        decoding: bool = False,
    ) -> list[T]:
        """Compute the segments in order, about `most` tokens at a time."""
        is_large = sum(len(segment.tokens) for segment in segments) >= self.fewest_for_lanes
        both = self.lanes if self.on_cpu and is_large else None
        parts = passes(segments, most, hardware.LANES if both else 1)
        work = [partial(self._pass, part, wanted, read, decoding) for part in parts]
        with replaced(self._model), _only_needed_rows(self._last_mlp):
            found = both.run(work, len(self.pool)) if both else [w(lambda: None) for w in work]
        return [each for part in found for each in part]

    def _pass(
        self,
        segments: Sequence[Segment],
        wanted: Collection[int],
        read: Read[T],
        decoding: bool,
        turn: hardware.Turn,
    ) -> list[T]:
        slots = np.concatenate(
            [segment.slots[-len(segment.tokens) :] for segment in segments]
        ).tolist()
        rows = [row for row, slot in enumerate(slots) if slot in wanted]
        tokens = self._padded(np.array([token for segment in segments for token in segment.tokens]))
        positions = self._padded(np.concatenate([r.positions[-len(r.tokens) :] for r in segments]))
        kept = self._padded(np.array(rows, np.int64))
        _needed.set((kept, len(rows), len(tokens)))
        attention = TreeAttention(
            self.pool, segments, self.gathered, turn, on_cpu=self.on_cpu, decoding=decoding
        )
        with attending(attention):
            logits: Tensor = self._model(
                input_ids=tokens[None],
                position_ids=positions[None],
                logits_to_keep=kept,
                use_cache=False,
            ).logits
        return [read([slots[row] for row in rows], logits[0, : len(rows)])] if rows else []

    def _padded(self, numbers: Ints) -> Tensor:
        padded = np.zeros(padded_rows(len(numbers), on_cpu=self.on_cpu), np.int64)
        padded[: len(numbers)] = numbers
        return upload(padded, self._device)


@contextmanager
def _only_needed_rows(mlp: torch.nn.Module | None) -> Iterator[None]:
    """Skip the last layer's MLP for rows without logits, since nothing else reads its output."""
    if mlp is None:
        yield
        return

    def narrow(_: object, inputs: tuple[Tensor]) -> Tensor:
        return inputs[0].index_select(1, _needed.get()[0])

    def widen(_: object, __: object, output: Tensor) -> Tensor:
        kept, real, total = _needed.get()
        whole = output.new_zeros(1, total, output.shape[-1])
        return whole.index_copy_(1, kept[:real], output[:, :real])

    with mlp.register_forward_pre_hook(narrow), mlp.register_forward_hook(widen):
        yield
