"""Inference on a tree of tokens: a prefix that prompts share is computed once, and kept."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import attrs
import numpy as np
import torch

from pdflow.models.local.chat import Job, Reply
from pdflow.models.local.forward import Forward, Read, T
from pdflow.models.local.hardware import upload
from pdflow.models.local.reference import Extend
from pdflow.models.local.runs import Ints, Run, chain, split
from pdflow.models.local.sampling import drawn, fetched
from pdflow.models.local.trie import Trie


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
    """For each answer, the place before each of its tokens. The prompt's last is -1."""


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
    def __init__(self, model: Any, extend: Extend, pass_tokens: int, budget: int) -> None:
        """`budget` is the pool's size in bytes."""
        self.forward = Forward(model, budget)
        self.trie = Trie(self.forward.capacity)
        self._extend = extend
        self.pass_tokens = pass_tokens
        self.tokens_computed = 0

    def holds(self, job: Job) -> bool:
        return len(job.tokens) + _room_after(job) <= self.trie.capacity

    def forget(self) -> None:
        """After a failed batch, whose slots are listed but may not have been filled."""
        self.trie = Trie(self.trie.capacity)

    def _batches(self, jobs: Sequence[Job]) -> Iterator[list[_Admitted]]:
        """As many jobs at a time as the pool has room for."""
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
            runs: list[Run] = []
            # For the slot before each answer's token: the token, and the sum that it belongs to.
            wanted: dict[int, list[tuple[int, list[float]]]] = defaultdict(list)
            for each in batch:
                whole, paths = self._with_answers(each)
                runs += split(whole, each.known)
                for answer, path, sum_ in zip(
                    each.job.answers, paths, terms[each.index], strict=True
                ):
                    for slot, token in zip(path, answer, strict=True):
                        wanted[slot].append((token, sum_))
            found = self._forward(runs, wanted, partial(_log_probabilities, wanted))
            sums = [sum_ for slots, _ in found for slot in slots for _, sum_ in wanted[slot]]
            for sum_, term in zip(sums, torch.cat([p for _, p in found]).tolist(), strict=True):
                sum_.append(term)
        return [[math.fsum(answer) for answer in job] for job in terms]

    def _with_answers(self, each: _Admitted) -> tuple[Run, list[list[int]]]:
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
            runs: list[Run] = []
            # Replies that are the same so far stand at the same slot, and are computed once.
            paths: dict[int, Ints] = {}
            writers: dict[int, list[int]] = defaultdict(list)
            for each in batch:
                paths[int(each.slots[-1])] = each.slots
                writers[int(each.slots[-1])].append(each.index)
                runs += split(chain(each.job.tokens, each.slots), each.known)
            step = 0
            while writers:
                branches: dict[tuple[int, int], list[int]] = defaultdict(list)
                for slot, index, token in self._next_tokens(jobs, runs, writers, step):
                    self._extend(jobs[index], replies[index], token)
                    if not replies[index].finish_reason:
                        branches[slot, token].append(index)
                fresh = zip(branches, self.trie.borrow(len(branches)), strict=True)
                runs = [chain([t], np.append(paths[s], slot)) for (s, t), slot in fresh]
                paths = {int(run.slots[-1]): run.slots for run in runs}
                writers = dict(zip(paths, branches.values(), strict=True))
                step += 1
        return replies

    def _next_tokens(
        self, jobs: Sequence[Job], runs: Sequence[Run], writers: dict[int, list[int]], step: int
    ) -> list[tuple[int, int, int]]:
        """For each unfinished reply: the slot that it stands at, its job and its next token."""

        def draw(slots: list[int], logits: torch.Tensor) -> tuple[list[int], torch.Tensor]:
            rows = [row for row, slot in enumerate(slots) for _ in writers[slot]]
            if len(rows) > len(slots):
                logits = logits[upload(np.array(rows), logits.device)]
            samplings = [s for slot in slots for i in writers[slot] if (s := jobs[i].sampling)]
            return slots, drawn(logits, samplings, step)

        found = self._forward(runs, writers, draw, decoding=step > 0)
        order = [(slot, index) for slots, _ in found for slot in slots for index in writers[slot]]
        tokens = fetched([part for _, part in found])
        return [(*each, token) for each, token in zip(order, tokens, strict=True)]

    def _forward(
        self, runs: Sequence[Run], wanted: Collection[int], read: Read[T], decoding: bool = False
    ) -> list[T]:
        self.tokens_computed += sum(len(run.tokens) for run in runs)
        return self.forward(runs, wanted, read, self.pass_tokens, decoding=decoding)


def _log_probabilities(
    wanted: dict[int, list[tuple[int, list[float]]]], slots: list[int], logits: torch.Tensor
) -> tuple[list[int], torch.Tensor]:
    cells = [(row, token) for row, slot in enumerate(slots) for token, _ in wanted[slot]]
    rows, tokens = upload(np.array(cells), logits.device).T
    return slots, logits.float().log_softmax(-1)[rows, tokens]


def _room_after(job: Job) -> int:
    return job.sampling.max_new_tokens if job.sampling else sum(map(len, job.answers))
