"""Inference on a tree of tokens: a prefix that prompts share is computed once, and kept."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor

from pdflow.models.local.attention import Ints, Segment, chain, split
from pdflow.models.local.chat import Job, Reply
from pdflow.models.local.forward import Forward, Read, T
from pdflow.models.local.hardware import upload
from pdflow.models.local.reference import Extend
from pdflow.models.local.sampling import drawn, fetched

Edge = tuple[int, ...]
"""The slot of the token before, then one token or a stride of them."""
ROOT = -1
_STRIDE = 32
"""The kept tokens that one step can find, so that a long history costs few steps."""


class Trie:
    """The index of which token's keys and values lie in which slot. It touches no tensor.

    Reusable tokens stay until they are the least recently used. The rest go with their batch.
    """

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
        """Take some of the slots that `admit` set aside."""
        self._promised -= count
        slots = self._take(count)
        self._borrowed += slots
        return slots

    def end_batch(self) -> None:
        self._free += [*self._transient.values(), *self._borrowed]
        self._transient, self._borrowed, self._promised = {}, [], 0
        self._batch_began = self._clock


@attrs.frozen
class _Admitted:
    index: int
    job: Job
    slots: Ints
    known: int


@attrs.frozen
class _Branches:
    """Answers as a tree of their tokens, laid out depth first. A last token is only predicted."""

    tokens: list[int]
    depths: Ints
    ends: Ints
    paths: list[list[int]]
    """The place before each token of each answer. The prompt's last is -1."""


@lru_cache(maxsize=256)
def _branches(answers: tuple[tuple[int, ...], ...]) -> _Branches:
    nodes = sorted({answer[:n] for answer in answers for n in range(1, len(answer))})
    places = {(): -1} | {node: place for place, node in enumerate(nodes)}
    ends = [places[node] + sum(other[: len(node)] == node for other in nodes) for node in nodes]
    return _Branches(
        [node[-1] for node in nodes],
        np.array([len(node) - 1 for node in nodes], np.int64),
        np.array(ends, np.int64),
        [[places[answer[:n]] for n in range(len(answer))] for answer in answers],
    )


class Tree:
    """One model's inference on the tree, with a pool of `budget` bytes for shared prefixes."""

    def __init__(self, model: Any, extend: Extend, pass_tokens: int, budget: int) -> None:
        self.forward = Forward(model, budget)
        self.trie = Trie(self.forward.capacity)
        self._extend = extend
        self.pass_tokens = pass_tokens
        self.tokens_computed = 0

    def holds(self, job: Job) -> bool:
        return len(job.tokens) + _room_after(job) <= self.trie.capacity

    def forget(self) -> None:
        """Empty the pool after a failed batch, whose slots are listed but may be unfilled."""
        self.trie = Trie(self.trie.capacity)

    def _batches(self, jobs: Sequence[Job]) -> Iterator[list[_Admitted]]:
        """Admit as many jobs at a time as the pool has room for."""
        batch: list[_Admitted] = []
        for index, job in enumerate(jobs):
            while not (found := self.trie.admit(job.tokens, job.reusable, _room_after(job))):
                assert batch, "the pool must hold each job"
                yield batch
                self.trie.end_batch()
                batch = []
            batch.append(_Admitted(index, job, *found))
        if batch:
            yield batch
        self.trie.end_batch()

    def score(self, jobs: Sequence[Job]) -> list[list[float]]:
        terms: list[list[list[float]]] = [[[] for _ in job.answers] for job in jobs]
        for batch in self._batches(jobs):
            segments: list[Segment] = []
            # For the slot before each answer's token: the token, and the sum that it belongs to.
            wanted: dict[int, list[tuple[int, list[float]]]] = defaultdict(list)
            for each in batch:
                whole, paths = self._with_answers(each)
                segments += split(whole, each.known)
                for answer, path, sum_ in zip(
                    each.job.answers, paths, terms[each.index], strict=True
                ):
                    for slot, token in zip(path, answer, strict=True):
                        wanted[slot].append((token, sum_))
            found = self._forward(segments, wanted, partial(_log_probabilities, wanted))
            sums = [sum_ for slots, _ in found for slot in slots for _, sum_ in wanted[slot]]
            for sum_, term in zip(sums, torch.cat([p for _, p in found]).tolist(), strict=True):
                sum_.append(term)
        return [[math.fsum(answer) for answer in job] for job in terms]

    def _with_answers(self, each: _Admitted) -> tuple[Segment, list[list[int]]]:
        """The prompt with its answers as branches, and the slot before each answer's tokens."""
        job, start = each.job, len(each.slots)
        branches = _branches(tuple(map(tuple, job.answers)))
        slots = [*self.trie.borrow(len(branches.tokens)), int(each.slots[-1])]
        whole = chain(
            job.tokens + branches.tokens, np.append(each.slots, np.array(slots[:-1], np.int64))
        )
        whole.positions[start:] = start + branches.depths
        whole.ends[start:] = start + branches.ends
        return whole, [[slots[place] for place in path] for path in branches.paths]

    def generate(self, jobs: Sequence[Job]) -> list[Reply]:
        replies = [Reply() for _ in jobs]
        for batch in self._batches(jobs):
            segments: list[Segment] = []
            # Replies that are the same so far stand at the same slot, and are computed once.
            paths: dict[int, Ints] = {}
            writers: dict[int, list[int]] = defaultdict(list)
            for each in batch:
                paths[int(each.slots[-1])] = each.slots
                writers[int(each.slots[-1])].append(each.index)
                segments += split(chain(each.job.tokens, each.slots), each.known)
            step = 0
            while writers:
                branches: dict[tuple[int, int], list[int]] = defaultdict(list)
                for slot, index, token in self._next_tokens(jobs, segments, writers, step):
                    self._extend(jobs[index], replies[index], token)
                    if not replies[index].finish_reason:
                        branches[slot, token].append(index)
                fresh = zip(branches, self.trie.borrow(len(branches)), strict=True)
                segments = [chain([t], np.append(paths[s], slot)) for (s, t), slot in fresh]
                paths = {int(segment.slots[-1]): segment.slots for segment in segments}
                writers = dict(zip(paths, branches.values(), strict=True))
                step += 1
        return replies

    def _next_tokens(
        self,
        jobs: Sequence[Job],
        segments: Sequence[Segment],
        writers: dict[int, list[int]],
        step: int,
    ) -> list[tuple[int, int, int]]:
        """Draw for each unfinished reply, and give its slot, its job's index and the token."""

        def draw(slots: list[int], logits: Tensor) -> tuple[list[int], Tensor]:
            rows = [row for row, slot in enumerate(slots) for _ in writers[slot]]
            if len(rows) > len(slots):
                logits = logits[upload(np.array(rows), logits.device)]
            samplings = [s for slot in slots for i in writers[slot] if (s := jobs[i].sampling)]
            return slots, drawn(logits, samplings, step)

        found = self._forward(segments, writers, draw, decoding=step > 0)
        order = [(slot, index) for slots, _ in found for slot in slots for index in writers[slot]]
        tokens = fetched([part for _, part in found])
        return [(*each, token) for each, token in zip(order, tokens, strict=True)]

    def _forward(
        self,
        segments: Sequence[Segment],
        wanted: Collection[int],
        read: Read[T],
        decoding: bool = False,
    ) -> list[T]:
        self.tokens_computed += sum(len(segment.tokens) for segment in segments)
        return self.forward(segments, wanted, read, self.pass_tokens, decoding=decoding)


def _log_probabilities(
    wanted: dict[int, list[tuple[int, list[float]]]], slots: list[int], logits: Tensor
) -> tuple[list[int], Tensor]:
    cells = [(row, token) for row, slot in enumerate(slots) for token, _ in wanted[slot]]
    rows, tokens = upload(np.array(cells), logits.device).T
    return slots, logits.float().log_softmax(-1)[rows, tokens]


def _room_after(job: Job) -> int:
    return job.sampling.max_new_tokens if job.sampling else sum(map(len, job.answers))
