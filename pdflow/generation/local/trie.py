"""Which token's keys and values lie in which slot of the pool. It touches no tensor."""

from collections import OrderedDict
from collections.abc import Sequence

Edge = tuple[int, int]
"""The slot of the token before, and a token."""
ROOT = -1


class Trie:
    """Reusable tokens stay until they are the least recently used. The rest go with their batch."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        # Children always stand before their parents, so the first entry is a leaf.
        self._reusable: OrderedDict[Edge, int] = OrderedDict()
        self._transient: dict[Edge, int] = {}
        self._borrowed: list[int] = []
        self._in_use: set[int] = set()
        self._free: list[int] = []
        self._untouched = 0
        self._promised = 0

    def __len__(self) -> int:
        return self._untouched - len(self._free)

    def _take(self) -> int:
        # Freed slots first: memory that is never touched is never really allocated.
        if self._free:
            return self._free.pop()
        self._untouched += 1
        return self._untouched - 1

    def admit(
        self, tokens: Sequence[int], reusable: int, more: int
    ) -> tuple[list[int], int] | None:
        """The slots of a prompt, and how many of them are filled already or by this batch.

        Room for `more` further tokens is set aside. Returns None if the batch has to end first.
        """
        slots: list[int] = []
        parent = ROOT
        for index, token in enumerate(tokens):
            slot = (self._reusable if index < reusable else self._transient).get((parent, token))
            if slot is None:
                break
            slots.append(parent := slot)
        known = len(slots)
        self._touch(tokens, slots[:reusable])
        while len(self) + self._promised + len(tokens) - known + more > self.capacity:
            oldest = next(iter(self._reusable), None)
            if oldest is None or self._reusable[oldest] in self._in_use:
                return None
            self._free.append(self._reusable.pop(oldest))
        self._promised += more
        for index in range(known, len(tokens)):
            slots.append(self._take())
            (self._reusable if index < reusable else self._transient)[parent, tokens[index]] = (
                slots[-1]
            )
            parent = slots[-1]
        self._touch(tokens, slots[:reusable])
        return slots, known

    def _touch(self, tokens: Sequence[int], slots: list[int]) -> None:
        self._in_use.update(slots)
        for edge in reversed(list(zip([ROOT, *slots[:-1]], tokens[: len(slots)], strict=False))):
            self._reusable.move_to_end(edge)

    def borrow(self) -> int:
        """One of the slots that `admit` set aside."""
        self._promised -= 1
        self._borrowed.append(self._take())
        return self._borrowed[-1]

    def end_batch(self) -> None:
        self._free += [*self._transient.values(), *self._borrowed]
        self._transient, self._borrowed, self._in_use, self._promised = {}, [], set(), 0
