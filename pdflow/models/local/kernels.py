"""The ways to sum attention for a group of runs, and which is fastest where.

Each takes queries as [run, key head, row, dimension] and returns that shape. A pool is
[slot, key or value, head, dimension].
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch.nn.functional import embedding_bag, scaled_dot_product_attention

from pdflow.models.local import packing
from pdflow.models.local.hardware import cpu_has_bfloat16, upload
from pdflow.models.local.runs import LONG, Run


class Group:
    """Runs padded to one shape. What it works out serves every layer of the pass."""

    def __init__(self, runs: Sequence[Run], height: int, width: int, device: torch.device) -> None:
        # Padding repeats something real. An unwritten slot could hold NaN, which no mask hides.
        keys = np.zeros((3, len(runs), width), np.int64)
        for row, run in enumerate(runs):
            keys[:, row, : len(run.slots)] = run.slots, run.positions, run.ends
            keys[0, row, len(run.slots) :] = run.slots[0]
        counts, places = np.array([(len(run.tokens), len(run.slots)) for run in runs]).T[..., None]
        self.steps = np.minimum(np.arange(height), counts - 1)
        """For each query, which of its run's tokens it is."""
        self.slots, self._positions, self._ends = upload(keys, device)
        self._places = upload(places - counts + self.steps, device)
        self._masks: dict[tuple[int | None, int], torch.Tensor] = {}
        self._rows: dict[tuple[int, int, int], torch.Tensor] = {}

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

    def rows(self, heads: int, half: int, repeats: int = 1) -> torch.Tensor:
        """The keys (half 0) or values (1) in a flat pool, as [run and head and repeat, place]."""
        if (heads, half, repeats) not in self._rows:
            head = torch.arange(heads).repeat_interleave(repeats)[:, None]
            rows = (self.slots[:, None] * 2 + half) * heads + head
            self._rows[heads, half, repeats] = rows.flatten(0, 1)
        return self._rows[heads, half, repeats]

    def gather(self, pool: torch.Tensor, half: int) -> torch.Tensor:
        """The keys or values as [run, head, place, dimension], each head's in one piece."""
        heads, size = pool.shape[2:]
        found = pool.view(-1, size).index_select(0, self.rows(heads, half).view(-1))
        return found.view(len(self.slots), heads, -1, size)


Kernel = Callable[[torch.Tensor, torch.Tensor, Group, torch.Tensor, float], torch.Tensor]


def fused(
    query: torch.Tensor, pool: torch.Tensor, group: Group, mask: torch.Tensor, scale: float
) -> torch.Tensor:
    """torch's own kernel."""
    known = pool.index_select(0, group.slots.view(-1)).unflatten(0, group.slots.shape)
    keys, values = known.permute(2, 0, 3, 1, 4)
    return scaled_dot_product_attention(query, keys, values, mask, scale=scale)


def _weights(
    query: torch.Tensor, keys: torch.Tensor, mask: torch.Tensor, scale: float
) -> torch.Tensor:
    scores = query @ keys.mT
    return torch.add(mask, scores, alpha=scale, out=scores).softmax(-1)


def by_products(
    query: torch.Tensor, pool: torch.Tensor, group: Group, mask: torch.Tensor, scale: float
) -> torch.Tensor:
    """As transformers' eager attention. In bfloat16 these products outrun the fused kernel."""
    return _weights(query, group.gather(pool, 0), mask, scale) @ group.gather(pool, 1)


def in_place(
    query: torch.Tensor, pool: torch.Tensor, group: Group, mask: torch.Tensor, scale: float
) -> torch.Tensor:
    """For one new token a run, where copying costs more than the sums: values stay in the pool."""
    weights = _weights(query, group.gather(pool, 0), mask, scale).flatten(0, 2)
    _, heads, repeats, size = query.shape
    rows = group.rows(heads, 1, repeats)
    sums = embedding_bag(rows, pool.view(-1, size), mode="sum", per_sample_weights=weights)
    return sums.view(query.shape)


def head_by_head(
    query: torch.Tensor, pool: torch.Tensor, group: Group, mask: torch.Tensor, scale: float
) -> torch.Tensor:
    """On oneDNN, whose speed in float32 repays a call for each head once a history is long."""
    output = query * scale
    keys, values = group.gather(pool, 0), group.gather(pool, 1).mT
    for run, head in np.ndindex(*query.shape[:2]):
        scores = packing.product(output[run, head], keys[run, head]).add_(mask[run, 0])
        output[run, head] = packing.product(scores.softmax(-1), values[run, head])
    return output


def choose(dtype: torch.dtype, height: int, width: int, *, on_cpu: bool, biased: bool) -> Kernel:
    # Only the fused kernel keeps scores in float32. They can overflow float16, and biases on
    # queries and keys, as in Qwen 2, can make them so large that bfloat16 loses their differences.
    if not on_cpu or dtype == torch.float16 or (biased and dtype == torch.bfloat16):
        return fused
    if height == 1:
        return in_place
    if not packing.is_available(dtype):
        return fused
    if dtype == torch.bfloat16:
        return by_products if cpu_has_bfloat16() else fused
    return head_by_head if width > LONG else fused
