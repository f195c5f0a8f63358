"""New tokens cut into runs, runs into passes, and the shapes that they are padded to.

On a CPU, a run's shape depends on that run alone, and so does the rounding of its sums.
Accelerators round differently by batch size anyway, so there shapes are few instead.
"""

import math
from collections.abc import Iterator, Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
_ALWAYS = 2**40
"""The end of a token that all later places see."""
LONG = 512
"""From this place on, reading the keys once more costs more than padding a larger block."""
_FEWEST_ROWS = 16
"""CPU matrix kernels sum in another order for fewer, which would tie a result to its batch."""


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


def chain(tokens: Sequence[int], slots: Ints) -> Run:
    return Run(tokens, slots, np.arange(len(slots)), np.full(len(slots), _ALWAYS))


def _round_up(number: int, step: int) -> int:
    return -(-number // step) * step


def _block_end(places: int) -> int:
    return _round_up(places, 64 if places <= LONG else 128)


def split(whole: Run, known: int) -> Iterator[Run]:
    """A prompt's tokens from place `known` on, cut at the ends of blocks."""
    while known < len(whole.tokens):
        stop = min(len(whole.tokens), _block_end(known + 1))
        yield Run(
            whole.tokens[known:stop], whole.slots[:stop], whole.positions[:stop], whole.ends[:stop]
        )
        known = stop


def passes(runs: Sequence[Run], most: int, at_once: int) -> list[list[Run]]:
    """Passes of even size, of which `at_once` together hold about `most` tokens."""
    total = sum(len(run.tokens) for run in runs)
    count = at_once * math.ceil(total / most)
    parts: list[list[Run]] = [[] for _ in range(count)]
    before = 0
    for run in runs:
        parts[(2 * before + len(run.tokens)) * count // (2 * total)].append(run)
        before += len(run.tokens)
    return [part for part in parts if part]


def _bucket(number: int, least: int) -> int:
    """One of four sizes to each doubling, and a multiple of `least`."""
    return _round_up(number, max(least, 2 ** number.bit_length() // 8))


def padded_rows(count: int, *, on_cpu: bool) -> int:
    """How many rows go through the linear layers for `count` real ones."""
    return max(_FEWEST_ROWS, count) if on_cpu else _bucket(max(1, count), 128)


def shapes(runs: Sequence[Run], *, on_cpu: bool, decoding: bool) -> list[tuple[int, int]]:
    """The queries and the keys that each run's attention is padded to."""
    if on_cpu:
        return [
            (1 if decoding else _round_up(len(run.tokens), 4), _block_end(len(run.slots)))
            for run in runs
        ]
    # With one shape, a layer takes a handful of kernels however many prompts it serves.
    height = 1 if decoding else _round_up(max(len(run.tokens) for run in runs), 64)
    return [(height, _bucket(max(len(run.slots) for run in runs), 128))] * len(runs)
