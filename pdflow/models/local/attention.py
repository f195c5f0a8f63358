"""Attention for many prompts packed into one unpadded row, over a pool of keys and values.

The model's own code runs everything else: this is only registered as its attention function.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

import numpy as np
import torch
from transformers import AttentionInterface

from pdflow.models.local import kernels
from pdflow.models.local.hardware import upload
from pdflow.models.local.lanes import Turn
from pdflow.models.local.runs import Run, shapes

_NAME = "pdflow_tree"


class Attention(Protocol):
    def __call__(
        self,
        module: Any,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        **options: Any,
    ) -> torch.Tensor: ...


_current: ContextVar[Attention] = ContextVar("attention")


def _dispatch(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: object = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    return _current.get()(module, query, key, value, **options), None


AttentionInterface.register(_NAME, _dispatch)


@contextmanager
def replaced(model: Any) -> Iterator[None]:
    """Meanwhile, the model's attention is what each thread gives to `attending`."""
    own, model.config._attn_implementation = model.config._attn_implementation, _NAME
    try:
        yield
    finally:
        model.config._attn_implementation = own


@contextmanager
def attending(attention: Attention) -> Iterator[None]:
    token = _current.set(attention)
    try:
        yield
    finally:
        _current.reset(token)


class TreeAttention:
    """The attention of one forward pass. Rows past the runs' tokens are padding."""

    def __init__(
        self,
        pool: dict[Any, torch.Tensor],
        runs: Sequence[Run],
        gathered: int,
        turn: Turn,
        *,
        on_cpu: bool,
        decoding: bool,
    ) -> None:
        """`pool` holds [slot, key or value, head, dimension] for each attention module.

        At most `gathered` slots are copied out of it at a time.
        """
        module, first = next(iter(pool.items()))
        biased = any(name.endswith("bias") for name, _ in module.named_parameters())
        self._pool, self._device, self._turn = pool, first.device, turn
        written = np.concatenate([run.slots[-len(run.tokens) :] for run in runs])
        self._written = upload(written, self._device)
        self._starts = np.cumsum([0, *(len(run.tokens) for run in runs)])
        alike = defaultdict(list)
        for index, shape in enumerate(shapes(runs, on_cpu=on_cpu, decoding=decoding)):
            alike[shape].append(index)
        self._groups: list[tuple[list[int], kernels.Group, kernels.Kernel]] = []
        for (height, width), indexes in alike.items():
            kernel = kernels.choose(first.dtype, height, width, on_cpu=on_cpu, biased=biased)
            size = max(1, gathered // width)
            for members in (indexes[at : at + size] for at in range(0, len(indexes), size)):
                group = kernels.Group([runs[i] for i in members], height, width, self._device)
                self._groups.append((members, group, kernel))
        self._orders: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def _order(self, rows: int, heads: int) -> tuple[torch.Tensor, torch.Tensor]:
        """From [token, head] to each group's [run, head, query] in turn, and back."""
        if heads not in self._orders:
            parts = []
            for members, group, _ in self._groups:
                tokens = self._starts[members, None] + group.steps
                parts.append((tokens[:, None] * heads + np.arange(heads)[:, None]).ravel())
            there = np.concatenate(parts)
            real, first = np.unique(there, return_index=True)
            back = np.zeros(rows * heads, np.int64)
            back[real] = first
            self._orders[heads] = upload(there, self._device), upload(back, self._device)
        return self._orders[heads]

    def __call__(
        self,
        module: Any,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        **options: Any,
    ) -> torch.Tensor:
        pool = self._pool[module]
        new = torch.stack([key[0].transpose(0, 1), value[0].transpose(0, 1)], 1)
        pool.index_copy_(0, self._written, new[: len(self._written)])
        self._turn()
        heads, size = pool.shape[2:]
        # Query heads that share a key head become rows of it, so keys are never repeated.
        rows, repeats = query.shape[2], query.shape[1] // heads
        there, back = self._order(rows, heads)
        ordered = query[0].transpose(0, 1).reshape(rows * heads, -1).index_select(0, there)
        window, scale = options.get("sliding_window"), options.get("scaling") or size**-0.5
        parts = ordered.split_with_sizes([group.steps.size * heads for _, group, _ in self._groups])
        for part, (members, group, kernel) in zip(parts, self._groups, strict=True):
            asking = part.view(len(members), heads, -1, size)
            mask = group.mask(window, repeats, query.dtype)
            asking.copy_(kernel(asking, pool, group, mask, scale))
        return ordered.index_select(0, back).view(1, rows, -1, size)
