"""Inference on a tree of tokens: a prefix that prompts share is computed once, and kept."""

import math
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice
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
from pdflow_cache.canonical import shared_length


@attrs.define(eq=False)
class _Node:
    """Tokens that follow each other without a branch, and their slots."""

    tokens: list[int] = attrs.Factory(list)
    slots: Ints = np.zeros(0, np.int64)
    parent: "_Node | None" = None
    children: dict[int, "_Node"] = attrs.Factory(dict)
    """The nodes that follow, by their first token."""

    def split(self, length: int) -> "_Node":
        """Move the first tokens into a new parent, and return that."""
        assert self.parent
        head = _Node(self.tokens[:length], self.slots[:length], self.parent)
        self.tokens, self.slots = self.tokens[length:], self.slots[length:]
        self.parent.children[head.tokens[0]] = head
        head.children[self.tokens[0]], self.parent = self, head
        return head

    def path(self, tokens: list[int]) -> tuple[list["_Node"], int]:
        """Return the nodes from here on that `tokens` begin with, and the tokens that they hold."""
        path, known = [self], 0
        while known < len(tokens) and (node := path[-1].children.get(tokens[known])):
            wanted = tokens[known : known + len(node.tokens)]
            path.append(
                node if wanted == node.tokens else node.split(shared_length(wanted, node.tokens))
            )
            known += len(path[-1].tokens)
        return path, known


class Trie:
    """The radix tree of which token's keys and values lie in which slot. It touches no tensor.

    Reusable tokens stay until they are the least recently used. The rest go with their batch.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._root = _Node()
        self._used_in: OrderedDict[_Node, int] = OrderedDict()
        """The last batch of each reusable node, oldest first. A node comes after its children."""
        self._batch = 0
        self._tails: dict[int, _Node] = defaultdict(_Node)
        """The batch's other tokens, by the slot of the reusable token that they follow."""
        self._borrowed: list[int] = []
        self._free: list[int] = []
        self._untouched = 0
        self._promised = 0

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

    def admit(self, tokens: list[int], reusable: int, more: int) -> tuple[Ints, int] | None:
        """The slots of a prompt, and how many of them are filled already or by this batch.

        Room for `more` further tokens is set aside. Returns None if the batch has to end first.
        """
        path, kept = self._root.path(tokens[:reusable])
        self._touch(path)
        tail, shared = self._tail(path).path(tokens[reusable:]) if kept == reusable else ([], 0)
        known = kept + shared
        if not self._evict(len(self) + self._promised + len(tokens) - known + more - self.capacity):
            return None
        self._promised += more
        if kept < reusable:
            self._extend(path, tokens[kept:reusable], self._take(reusable - kept))
            self._touch(path)
            tail = [self._tail(path)]
        if rest := tokens[reusable + shared :]:
            self._borrowed += (slots := self._take(len(rest)))
            self._extend(tail, rest, slots)
        return np.concatenate([node.slots for node in path + tail]), known

    def _tail(self, path: list[_Node]) -> _Node:
        return self._tails[int(path[-1].slots[-1]) if path[1:] else -1]

    @staticmethod
    def _extend(path: list[_Node], tokens: list[int], slots: list[int]) -> None:
        """Add tokens after a path. A leaf grows, so that a long history stays one node."""
        last = path[-1]
        if last.children or not last.parent:
            path.append(_Node(parent=last))
            last.children[tokens[0]] = path[-1]
        path[-1].tokens += tokens
        path[-1].slots = np.concatenate([path[-1].slots, slots])

    def _touch(self, path: list[_Node]) -> None:
        for node in reversed(path[1:]):
            self._used_in[node] = self._batch
            self._used_in.move_to_end(node)

    def _evict(self, count: int) -> bool:
        """Free so many of the least recently used slots, unless this batch needs them."""
        while count > 0:
            leaf = next(iter(self._used_in), None)
            if not (leaf and leaf.parent) or self._used_in[leaf] == self._batch:
                return False
            left = max(0, len(leaf.tokens) - count)
            if not left:
                del leaf.parent.children[leaf.tokens[0]], self._used_in[leaf]
            count -= len(leaf.tokens) - left
            self._free += leaf.slots[left:].tolist()
            leaf.tokens, leaf.slots = leaf.tokens[:left], leaf.slots[:left]
        return True

    def borrow(self, count: int) -> list[int]:
        """Take some of the slots that `admit` set aside."""
        self._promised -= count
        slots = self._take(count)
        self._borrowed += slots
        return slots

    def end_batch(self) -> None:
        self._free += self._borrowed
        self._tails.clear()
        self._borrowed, self._promised = [], 0
        self._batch += 1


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
    before: Ints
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
        np.array([places[answer[:n]] for answer in answers for n in range(len(answer))]),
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
        terms: list[float] = []
        for batch in self._batches(jobs):
            laid_out = list(map(self._with_answers, batch))
            segments = [segment for its, _ in laid_out for segment in its]
            before = np.concatenate([slots for _, slots in laid_out])
            tokens = np.array([t for each in batch for answer in each.job.answers for t in answer])
            read = partial(_log_probabilities, before, tokens)
            places, found = zip(*self._forward(segments, set(before.tolist()), read), strict=True)
            order = np.concatenate(places).argsort()
            terms += np.array(torch.cat(found).tolist())[order].tolist()
        left = iter(terms)
        return [[math.fsum(islice(left, len(answer))) for answer in job.answers] for job in jobs]

    def _with_answers(self, each: _Admitted) -> tuple[Iterator[Segment], Ints]:
        """The prompt with its answers as branches, and the slot before each answer's tokens."""
        job, start = each.job, len(each.slots)
        branches = _branches(tuple(map(tuple, job.answers)))
        borrowed = np.array(self.trie.borrow(len(branches.tokens)), np.int64)
        whole = chain(job.tokens + branches.tokens, np.concatenate([each.slots, borrowed]))
        whole.positions[start:] = start + branches.depths
        whole.ends[start:] = start + branches.ends
        return split(whole, each.known), whole.slots[start + branches.before]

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
    before: Ints, tokens: Ints, slots: list[int], logits: Tensor
) -> tuple[Ints, Tensor]:
    """Find the `tokens` whose slot `before` is among `slots`. Give their indexes, and scores."""
    known = np.array(slots)
    order = known.argsort()
    rows = order[np.searchsorted(known, before, sorter=order) % len(known)]
    places = np.flatnonzero(known[rows] == before)
    cells = upload(rows[places] * logits.shape[1] + tokens[places], logits.device)
    return places, logits.float().log_softmax(-1).flatten()[cells]


def _room_after(job: Job) -> int:
    return job.sampling.max_new_tokens if job.sampling else sum(map(len, job.answers))
