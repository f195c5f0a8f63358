"""Which token's keys and values lie in which slot of the pool. It touches no tensor."""

from collections.abc import Sequence

import numpy as np

from pdflow.models.local.runs import Ints

Edge = tuple[int, ...]
"""The slot of the token before, then one token or a stride of them."""
ROOT = -1
_STRIDE = 32
"""Kept tokens are also found this many at a time, so that a long history costs few steps."""


class Trie:
    """Reusable tokens stay until they are the least recently used. The rest go with their batch."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._reusable: dict[Edge, list[int]] = {}
        self._edges_to: dict[int, list[Edge]] = {}
        self._transient: dict[Edge, int] = {}
        self._borrowed: list[int] = []
        self._free: list[int] = []
        self._untouched = 0
        self._promised = 0
        # A token counts as used after its children, so the least recently used is a leaf.
        self._used_at = np.zeros(capacity, np.int64)
        self._clock = self._batch_began = 0
        self._oldest: list[tuple[int, int]] = []

    def __len__(self) -> int:
        return self._untouched - len(self._free)

    def _take(self, count: int) -> list[int]:
        # Freed slots first: memory that is never touched is never really allocated.
        start = max(0, len(self._free) - count)
        slots = self._free[start:]
        del self._free[start:]
        fresh = range(self._untouched, self._untouched + count - len(slots))
        self._untouched = fresh.stop
        return [*slots, *fresh]

    def admit(self, tokens: Sequence[int], reusable: int, more: int) -> tuple[Ints, int] | None:
        """The slots of a prompt, and how many of them are filled already or by this batch.

        Room for `more` further tokens is set aside. Returns None if the batch has to end first.
        """
        path = [ROOT]
        self._follow(path, tokens, reusable, _STRIDE)
        strided = len(path) - 1
        self._follow(path, tokens, reusable, 1)
        if len(path) > reusable:
            for token in tokens[reusable:]:
                if (slot := self._transient.get((path[-1], token))) is None:
                    break
                path.append(slot)
        known = len(path) - 1
        lacking = len(self) + self._promised + len(tokens) - known + more - self.capacity
        if lacking > 0:
            self._touch(np.array(path[1 : reusable + 1], np.int64))
            if not all(self._evict() for _ in range(lacking)):
                return None
        self._promised += more
        path += self._take(len(tokens) - known)
        for index in range(known, reusable):
            self._keep(path, tokens, index, 1)
        rest = max(known, reusable)
        edges = zip(path[rest:-1], tokens[rest:], strict=True)
        self._transient.update(zip(edges, path[rest + 1 :], strict=True))
        for start in range(strided, reusable - _STRIDE + 1, _STRIDE):
            self._keep(path, tokens, start, _STRIDE)
        slots = np.fromiter(path, np.int64, len(path))[1:]
        self._touch(slots[:reusable])
        return slots, known

    def _follow(self, path: list[int], tokens: Sequence[int], stop: int, stride: int) -> None:
        for start in range(len(path) - 1, stop - stride + 1, stride):
            if not (found := self._reusable.get((path[-1], *tokens[start : start + stride]))):
                return
            path += found

    def _keep(self, path: list[int], tokens: Sequence[int], start: int, stride: int) -> None:
        edge = path[start], *tokens[start : start + stride]
        self._reusable[edge] = path[start + 1 : start + 1 + stride]
        self._edges_to.setdefault(path[start + stride], []).append(edge)

    def _touch(self, slots: Ints) -> None:
        self._clock += len(slots)
        self._used_at[slots] = np.arange(self._clock, self._clock - len(slots), -1)

    def _evict(self) -> bool:
        """Free the least recently used slot, unless this batch needs them all."""
        while self._oldest and self._used_at[self._oldest[-1][1]] != self._oldest[-1][0]:
            self._oldest.pop()
        if not self._oldest:
            kept = zip(self._used_at[list(self._edges_to)].tolist(), self._edges_to, strict=True)
            idle = (each for each in kept if each[0] <= self._batch_began)
            self._oldest = sorted(idle, reverse=True)
            if not self._oldest:
                return False
        _, slot = self._oldest.pop()
        for edge in self._edges_to.pop(slot):
            del self._reusable[edge]
        self._free.append(slot)
        return True

    def borrow(self, count: int) -> list[int]:
        """Some of the slots that `admit` set aside."""
        self._promised -= count
        slots = self._take(count)
        self._borrowed += slots
        return slots

    def end_batch(self) -> None:
        self._free += [*self._transient.values(), *self._borrowed]
        self._transient, self._borrowed, self._promised = {}, [], 0
        self._batch_began = self._clock
