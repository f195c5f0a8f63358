"""Attention for many prompts packed into one unpadded row, over a pool of keys and values.

The model's own code runs everything else: this is only registered as its attention function.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

Ints = NDArray[np.int64]
BLOCK = 64
"""Queries are taken in runs that lie within one block of this many places of their prompt."""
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
def attending(model: Any, attention: Attention) -> Iterator[None]:
    own, model.config._attn_implementation = model.config._attn_implementation, _NAME
    token = _current.set(attention)
    try:
        yield
    finally:
        _current.reset(token)
        model.config._attn_implementation = own


@attrs.frozen
class Run:
    """Consecutive new tokens of one prompt, with everything that stands before them.

    Answers branch off a prompt, so its places are laid out depth first: the token at place i sees
    place j if j <= i < ends[j].
    """

    tokens: Sequence[int]
    slots: Ints
    """Of every place up to the run's last; likewise `positions` and `ends`."""
    positions: Ints
    ends: Ints


class _Group:
    """Runs padded to one shape, which take one attention call together."""

    def __init__(
        self, runs: list[tuple[int, Run]], height: int, width: int, device: torch.device
    ) -> None:
        # Padding repeats something real. An unwritten slot could hold NaN, which no mask hides.
        keys = np.zeros((3, len(runs), width), np.int64)
        queries = np.zeros((2, len(runs), height), np.int64)
        real = np.zeros((len(runs), height), bool)
        for row, (offset, run) in enumerate(runs):
            count, places = len(run.tokens), len(run.slots)
            keys[:, row, :places] = run.slots, run.positions, run.ends
            keys[0, row, places:] = run.slots[0]
            steps = np.minimum(np.arange(height), count - 1)
            queries[:, row] = offset + steps, places - count + steps
            real[row, :count] = True
        self.slots, self._positions, self._ends = torch.from_numpy(keys).to(device)
        self.queries, self._places = torch.from_numpy(queries).to(device)
        self.real = torch.from_numpy(np.flatnonzero(real)).to(device)
        self.targets = self.queries.flatten()[self.real]
        self._masks: dict[tuple[int | None, int], torch.Tensor] = {}

    def mask(self, window: int | None, repeats: int, dtype: torch.dtype) -> torch.Tensor:
        if (window, repeats) not in self._masks:
            query = self._places[:, :, None]
            places = torch.arange(self._ends.shape[1], device=query.device)
            sees = (places <= query) & (query < self._ends[:, None])
            if window:
                own = self._positions.gather(1, self._places)[:, :, None]
                sees &= own - self._positions[:, None] < window
            mask = torch.zeros_like(sees, dtype=dtype).masked_fill_(~sees, -math.inf)
            self._masks[window, repeats] = mask.repeat_interleave(repeats, 1)[:, None]
        return self._masks[window, repeats]


def _round_up(number: int, step: int) -> int:
    return -(-number // step) * step


def _shapes(runs: Sequence[Run], device: torch.device, decoding: bool) -> list[tuple[int, int]]:
    """On a CPU, a run's shape depends on that run alone, and so does the rounding of its sums.

    Accelerators round differently by batch size anyway, so there all runs share one shape, and a
    layer takes a handful of kernels however many prompts it serves.
    """
    shapes = [
        (1 if decoding else _round_up(len(run.tokens), 8), _round_up(len(run.slots), BLOCK))
        for run in runs
    ]
    if device.type == "cpu":
        return shapes
    return [(max(h for h, _ in shapes), max(w for _, w in shapes))] * len(runs)


def _groups(runs: Sequence[Run], device: torch.device, decoding: bool, most: int) -> list[_Group]:
    alike, offset = defaultdict(list), 0
    for shape, run in zip(_shapes(runs, device, decoding), runs, strict=True):
        alike[shape].append((offset, run))
        offset += len(run.tokens)
    groups = []
    for (height, width), members in alike.items():
        size = max(1, most // width)
        for start in range(0, len(members), size):
            groups.append(_Group(members[start : start + size], height, width, device))
    return groups


class TreeAttention:
    """The attention of one forward pass. Rows past the runs' tokens are padding."""

    def __init__(
        self, pool: dict[Any, torch.Tensor], runs: Sequence[Run], decoding: bool, gathered: int
    ) -> None:
        """`pool` holds [slot, key or value, head, dimension] for each attention module.

        At most `gathered` slots are copied out of it at a time.
        """
        device = next(iter(pool.values())).device
        written = np.concatenate([run.slots[-len(run.tokens) :] for run in runs])
        self._pool = pool
        self._written = torch.from_numpy(written).to(device)
        self._groups = _groups(runs, device, decoding, gathered)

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
        heads, size = pool.shape[2:]
        # Query heads that share a key head become rows of it, so keys are never repeated.
        rows = query[0].transpose(0, 1).unflatten(1, (heads, -1))
        repeats = rows.shape[2]
        output: torch.Tensor = rows.new_zeros(rows.shape)
        for group in self._groups:
            count, height = group.queries.shape
            asking = rows.index_select(0, group.queries.flatten()).unflatten(0, (count, height))
            known = pool.index_select(0, group.slots.flatten()).unflatten(0, (count, -1))
            result = scaled_dot_product_attention(
                asking.transpose(1, 2).reshape(count, heads, height * repeats, size),
                known[:, :, 0].transpose(1, 2),
                known[:, :, 1].transpose(1, 2),
                group.mask(options.get("sliding_window"), repeats, query.dtype),
                scale=options.get("scaling"),
            )
            result = result.unflatten(2, (height, repeats)).transpose(1, 2).flatten(0, 1)
            output.index_copy_(0, group.targets, result.index_select(0, group.real))
        return output.flatten(1, 2)[None]
