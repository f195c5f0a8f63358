"""Attention for many prompts packed into one unpadded row, over a pool of keys and values.

The model's own code runs everything else: this is only registered as its attention function.

New tokens are cut into segments, and segments into passes. On a CPU, the shape that a segment is
padded to depends on that segment alone, and so does the rounding of its sums. Accelerators round
differently by batch size anyway, so there shapes are few instead.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding_bag, scaled_dot_product_attention
from transformers import AttentionInterface

from pdflow.models.local import hardware
from pdflow.models.local.hardware import Turn, cpu_has_bfloat16, upload

Ints = NDArray[np.int64]
_ALWAYS = 2**40
"""The end of a token that all later places see."""
LONG = 512
"""The place from which reading the keys once more costs more than padding a larger block."""
_FEWEST_ROWS = 16
"""The rows below which CPU kernels sum in another order, tying a result to its batch."""


@attrs.frozen
class Segment:
    """Consecutive new tokens of one prompt, with everything that stands before them.

    Answers branch off a prompt, so its places are laid out depth first: the token at place i sees
    place j if j <= i < ends[j].
    """

    tokens: Sequence[int]
    slots: Ints
    """The pool's slot for every place up to the segment's last; likewise `positions` and `ends`."""
    positions: Ints
    ends: Ints


def chain(tokens: Sequence[int], slots: Ints) -> Segment:
    return Segment(tokens, slots, np.arange(len(slots)), np.full(len(slots), _ALWAYS))


def _round_up(number: int, step: int) -> int:
    return -(-number // step) * step


def _block_end(places: int) -> int:
    return _round_up(places, 64 if places <= LONG else 128)


def split(whole: Segment, known: int) -> Iterator[Segment]:
    """A prompt's tokens from place `known` on, cut at the ends of blocks."""
    while known < len(whole.tokens):
        stop = min(len(whole.tokens), _block_end(known + 1))
        yield Segment(
            whole.tokens[known:stop], whole.slots[:stop], whole.positions[:stop], whole.ends[:stop]
        )
        known = stop


def passes(segments: Sequence[Segment], most: int, at_once: int) -> list[list[Segment]]:
    """Passes of even size, of which `at_once` together hold about `most` tokens."""
    total = sum(len(segment.tokens) for segment in segments)
    count = at_once * math.ceil(total / most)
    parts: list[list[Segment]] = [[] for _ in range(count)]
    before = 0
    for segment in segments:
        parts[(2 * before + len(segment.tokens)) * count // (2 * total)].append(segment)
        before += len(segment.tokens)
    return [part for part in parts if part]


def _bucket(number: int, least: int) -> int:
    """Round up to a multiple of `least`, with four sizes to each doubling."""
    return _round_up(number, max(least, 2 ** number.bit_length() // 8))


def padded_rows(count: int, *, on_cpu: bool) -> int:
    """Count the rows that go through the linear layers for `count` real ones."""
    return max(_FEWEST_ROWS, count) if on_cpu else _bucket(max(1, count), 128)


def shapes(segments: Sequence[Segment], *, on_cpu: bool, decoding: bool) -> list[tuple[int, int]]:
    """The queries and the keys that each segment's attention is padded to."""
    if on_cpu:
        return [
            (1 if decoding else _round_up(len(segment.tokens), 4), _block_end(len(segment.slots)))
            for segment in segments
        ]
    # With one shape, a layer takes a handful of kernels however many prompts it serves.
    height = 1 if decoding else _round_up(max(len(segment.tokens) for segment in segments), 64)
    return [(height, _bucket(max(len(segment.slots) for segment in segments), 128))] * len(segments)


class Group:
    """Segments padded to one shape. What it works out serves every layer of the pass."""

    def __init__(
        self, segments: Sequence[Segment], height: int, width: int, device: torch.device
    ) -> None:
        # Padding repeats something real. An unwritten slot could hold NaN, which no mask hides.
        keys = np.zeros((3, len(segments), width), np.int64)
        for row, segment in enumerate(segments):
            keys[:, row, : len(segment.slots)] = segment.slots, segment.positions, segment.ends
            keys[0, row, len(segment.slots) :] = segment.slots[0]
        counts, places = np.array(
            [(len(segment.tokens), len(segment.slots)) for segment in segments]
        ).T[..., None]
        self.steps = np.minimum(np.arange(height), counts - 1)
        """Each query's index among its segment's tokens."""
        self.slots, self._positions, self._ends = upload(keys, device)
        self._places = upload(places - counts + self.steps, device)
        self._masks: dict[tuple[int | None, int], Tensor] = {}
        self._rows: dict[tuple[int, int, int], Tensor] = {}

    def mask(self, window: int | None, repeats: int, dtype: torch.dtype) -> Tensor:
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

    def rows(self, heads: int, half: int, repeats: int = 1) -> Tensor:
        """Index a flat pool's keys (half 0) or values (1), as [segment * head * repeat, place]."""
        if (heads, half, repeats) not in self._rows:
            head = torch.arange(heads).repeat_interleave(repeats)[:, None]
            rows = (self.slots[:, None] * 2 + half) * heads + head
            self._rows[heads, half, repeats] = rows.flatten(0, 1)
        return self._rows[heads, half, repeats]

    def gather(self, pool: Tensor, half: int) -> Tensor:
        """The keys or values as [segment, head, place, dimension], each head's in one piece."""
        heads, size = pool.shape[2:]
        found = pool.view(-1, size).index_select(0, self.rows(heads, half).view(-1))
        return found.view(len(self.slots), heads, -1, size)


Kernel = Callable[[Tensor, Tensor, Group, Tensor, float], Tensor]
"""A way to sum attention. Queries and result are [segment, key head, row, dimension]."""


def fused(query: Tensor, pool: Tensor, group: Group, mask: Tensor, scale: float) -> Tensor:
    """Sum attention with torch's own kernel."""
    known = pool.index_select(0, group.slots.view(-1)).unflatten(0, group.slots.shape)
    keys, values = known.permute(2, 0, 3, 1, 4)
    return scaled_dot_product_attention(query, keys, values, mask, scale=scale)


def _weights(query: Tensor, keys: Tensor, mask: Tensor, scale: float) -> Tensor:
    scores = query @ keys.mT
    return torch.add(mask, scores, alpha=scale, out=scores).softmax(-1)


def by_products(query: Tensor, pool: Tensor, group: Group, mask: Tensor, scale: float) -> Tensor:
    """Sum attention by two plain products, which outrun the fused kernel in bfloat16."""
    return _weights(query, group.gather(pool, 0), mask, scale) @ group.gather(pool, 1)


def in_place(query: Tensor, pool: Tensor, group: Group, mask: Tensor, scale: float) -> Tensor:
    """Sum attention with the values left in the pool: for one token, copying costs the most."""
    weights = _weights(query, group.gather(pool, 0), mask, scale).flatten(0, 2)
    _, heads, repeats, size = query.shape
    rows = group.rows(heads, 1, repeats)
    sums = embedding_bag(rows, pool.view(-1, size), mode="sum", per_sample_weights=weights)
    return sums.view(query.shape)


def head_by_head(query: Tensor, pool: Tensor, group: Group, mask: Tensor, scale: float) -> Tensor:
    """Sum attention on oneDNN, which in float32 repays a call a head once a history is long."""
    output = query * scale
    keys, values = group.gather(pool, 0), group.gather(pool, 1).mT
    for segment, head in np.ndindex(*query.shape[:2]):
        scores = hardware.product(output[segment, head], keys[segment, head]).add_(mask[segment, 0])
        output[segment, head] = hardware.product(scores.softmax(-1), values[segment, head])
    return output


def choose_kernel(
    dtype: torch.dtype, height: int, width: int, *, on_cpu: bool, biased: bool
) -> Kernel:
    # Only the fused kernel keeps scores in float32. They can overflow float16, and biases on
    # queries and keys, as in Qwen 2, can make them so large that bfloat16 loses their differences.
    if not on_cpu or dtype == torch.float16 or (biased and dtype == torch.bfloat16):
        return fused
    # The fused kernel runs on MKL, which in float32 is at its best only on Intel's processors.
    if dtype == torch.float32 and hardware.cpu_is_intel():
        return fused
    if height == 1:
        return in_place
    if not hardware.has_onednn(dtype):
        return fused
    if dtype == torch.bfloat16:
        return by_products if cpu_has_bfloat16() else fused
    return head_by_head if width > LONG else fused


_NAME = "pdflow_tree"


Attention = Callable[..., Tensor]
"""A function of an attention module, its queries, keys and values, and transformers' options."""
_current: ContextVar[Attention] = ContextVar("attention")


def _dispatch(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: object = None,
    **options: Any,
) -> tuple[Tensor, None]:
    return _current.get()(module, query, key, value, **options), None


AttentionInterface.register(_NAME, _dispatch)


@contextmanager
def replaced(model: Any) -> Iterator[None]:
    """Replace the model's attention, for a while, by what each thread gives to `attending`."""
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
    """The attention of one forward pass. Rows past the segments' tokens are padding."""

    def __init__(
        self,
        pool: dict[Any, Tensor],
        segments: Sequence[Segment],
        gathered: int,
        turn: Turn,
        *,
        on_cpu: bool,
        decoding: bool,
    ) -> None:
        """Plan the pass. `pool` holds [slot, key or value, head, dimension] by attention module.

        At most `gathered` slots are copied out of it at a time.
        """
        module, first = next(iter(pool.items()))
        biased = any(name.endswith("bias") for name, _ in module.named_parameters())
        self._pool, self._device, self._turn = pool, first.device, turn
        written = np.concatenate([segment.slots[-len(segment.tokens) :] for segment in segments])
        self._written = upload(written, self._device)
        self._starts = np.cumsum([0, *(len(segment.tokens) for segment in segments)])
        alike = defaultdict(list)
        for index, shape in enumerate(shapes(segments, on_cpu=on_cpu, decoding=decoding)):
            alike[shape].append(index)
        self._groups: list[tuple[list[int], Group, Kernel]] = []
        for (height, width), indexes in alike.items():
            kernel = choose_kernel(first.dtype, height, width, on_cpu=on_cpu, biased=biased)
            size = max(1, gathered // width)
            for members in (indexes[at : at + size] for at in range(0, len(indexes), size)):
                group = Group([segments[i] for i in members], height, width, self._device)
                self._groups.append((members, group, kernel))
        self._orders: dict[int, tuple[Tensor, Tensor]] = {}

    def _order(self, rows: int, heads: int) -> tuple[Tensor, Tensor]:
        """Give the indexes from [token, head] to each group's [segment, head, query], and back."""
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
        self, module: Any, query: Tensor, key: Tensor, value: Tensor, **options: Any
    ) -> Tensor:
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
