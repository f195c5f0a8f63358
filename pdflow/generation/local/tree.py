"""Inference on a tree of tokens: a prefix that prompts share is computed once, and kept."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import attrs
import numpy as np
import torch

from pdflow.generation.local.architectures import key_shapes
from pdflow.generation.local.attention import BLOCK, Ints, Run, TreeAttention, attending
from pdflow.generation.local.chat import Job, Reply
from pdflow.generation.local.packing import pack_linear_layers
from pdflow.generation.local.reference import Extend
from pdflow.generation.local.sampling import next_tokens
from pdflow.generation.local.trie import Trie

_ALWAYS = 2**40
"""The end of a token that all later places see."""
_FEWEST_ROWS = 16
"""CPU matrix kernels sum in another order for fewer, which would tie a result to its batch."""


@attrs.frozen
class _Admitted:
    index: int
    job: Job
    slots: list[int]
    known: int


class Tree:
    def __init__(self, model: Any, extend: Extend, pass_tokens: int, budget: int) -> None:
        """`budget` is the pool's size in bytes."""
        self._model = model
        self._extend = extend
        self.pass_tokens = pass_tokens
        self.tokens_computed = 0
        shapes = key_shapes(model)
        pack_linear_layers(model)
        sizes = [2 * shape.numel() * model.dtype.itemsize for shape in shapes.values()]
        self.trie = Trie(budget // sum(sizes))
        self._pool = {
            module: torch.empty(
                self.trie.capacity, 2, *shape, dtype=model.dtype, device=model.device
            )
            for module, shape in shapes.items()
        }
        # On a CPU, what is copied out of the pool should still be in its cache when it is used.
        self._gathered = (2**23 if model.device.type == "cpu" else 2**30) // max(sizes)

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
                runs += _split(whole, each.known)
                for answer, path, sum_ in zip(
                    each.job.answers, paths, terms[each.index], strict=True
                ):
                    for slot, token in zip(path, answer, strict=True):
                        wanted[slot].append((token, sum_))
            picked, sums = [], []
            for slots, logits in self._forward(runs, wanted):
                cells = [
                    (row, token) for row, slot in enumerate(slots) for token, _ in wanted[slot]
                ]
                rows, tokens = torch.tensor(cells, device=logits.device).T
                picked.append(logits.float().log_softmax(-1)[rows, tokens])
                sums += [sum_ for slot in slots for _, sum_ in wanted[slot]]
            for sum_, term in zip(sums, torch.cat(picked).tolist(), strict=True):
                sum_.append(term)
        return [[math.fsum(answer) for answer in job] for job in terms]

    def _with_answers(self, each: _Admitted) -> tuple[Run, list[list[int]]]:
        """The prompt with its answers as branches, and the slot before each answer's tokens."""
        job = each.job
        # An answer's last token is only predicted. Sorting prefixes lists them depth first.
        nodes = sorted({tuple(a[:n]) for a in job.answers for n in range(1, len(a))})
        slot = {node: self.trie.borrow() for node in nodes}
        start = len(job.tokens)
        ends = [
            start + place + sum(other[: len(node)] == node for other in nodes)
            for place, node in enumerate(nodes)
        ]
        whole = Run(
            job.tokens + [node[-1] for node in nodes],
            np.array(each.slots + list(slot.values())),
            np.array([*range(start), *(start + len(node) - 1 for node in nodes)]),
            np.array([_ALWAYS] * start + ends),
        )
        slot[()] = each.slots[-1]
        return whole, [[slot[tuple(a[:n])] for n in range(len(a))] for a in job.answers]

    def generate(self, jobs: Sequence[Job]) -> list[Reply]:
        replies = [Reply() for _ in jobs]
        for batch in self._batches(jobs):
            runs: list[Run] = []
            # Replies that are the same so far stand at the same slot, and are computed once.
            paths: dict[int, Ints] = {}
            writers: dict[int, list[int]] = defaultdict(list)
            for each in batch:
                paths[each.slots[-1]] = path = np.array(each.slots)
                writers[each.slots[-1]].append(each.index)
                runs += _split(_chain(each.job.tokens, path), each.known)
            step = 0
            while writers:
                branches: dict[tuple[int, int], list[int]] = defaultdict(list)
                for slots, logits in self._forward(runs, writers, decoding=step > 0):
                    rows = [(row, s, i) for row, s in enumerate(slots) for i in writers[s]]
                    samplings = [s for _, _, i in rows if (s := jobs[i].sampling)]
                    if len(rows) > len(slots):
                        logits = logits[[row for row, _, _ in rows]]  # noqa: PLW2901
                    tokens = next_tokens(logits, samplings, step)
                    for (_, slot, index), token in zip(rows, tokens, strict=True):
                        self._extend(jobs[index], replies[index], token)
                        if not replies[index].finish_reason:
                            branches[slot, token].append(index)
                runs = [_chain([t], np.append(paths[s], self.trie.borrow())) for s, t in branches]
                paths = {int(run.slots[-1]): run.slots for run in runs}
                writers = dict(zip(paths, branches.values(), strict=True))
                step += 1
        return replies

    def _forward(
        self, runs: Sequence[Run], wanted: Collection[int], decoding: bool = False
    ) -> Iterator[tuple[list[int], torch.Tensor]]:
        """Compute the runs in order, and yield the logits that follow the wanted slots."""
        for part in _passes(runs, self.pass_tokens):
            tokens = [token for run in part for token in run.tokens]
            positions = np.concatenate([run.positions[-len(run.tokens) :] for run in part]).tolist()
            slots = np.concatenate([run.slots[-len(run.tokens) :] for run in part]).tolist()
            rows = [row for row, slot in enumerate(slots) if slot in wanted]
            self.tokens_computed += len(tokens)
            with attending(self._model, TreeAttention(self._pool, part, decoding, self._gathered)):
                logits = self._model(
                    input_ids=self._padded(tokens)[None],
                    position_ids=self._padded(positions)[None],
                    logits_to_keep=self._padded(rows),
                    use_cache=False,
                ).logits
            if rows:
                yield [slots[row] for row in rows], logits[0, : len(rows)]

    def _padded(self, numbers: list[int]) -> torch.Tensor:
        padding = [0] * (-max(1, len(numbers)) % _FEWEST_ROWS + (not numbers))
        return torch.tensor(numbers + padding, device=self._model.device)


def _room_after(job: Job) -> int:
    return job.sampling.max_new_tokens if job.sampling else sum(map(len, job.answers))


def _chain(tokens: Sequence[int], slots: Ints) -> Run:
    return Run(tokens, slots, np.arange(len(slots)), np.full(len(slots), _ALWAYS))


def _split(whole: Run, known: int) -> Iterator[Run]:
    """A prompt's tokens from place `known` on, cut at the ends of blocks."""
    while known < len(whole.tokens):
        stop = min(len(whole.tokens), (known // BLOCK + 1) * BLOCK)
        yield Run(
            whole.tokens[known:stop], whole.slots[:stop], whole.positions[:stop], whole.ends[:stop]
        )
        known = stop


def _passes(runs: Sequence[Run], most: int) -> Iterator[list[Run]]:
    """Passes of even size, so that the last is not a wasteful remnant."""
    total = sum(len(run.tokens) for run in runs)
    size = total / math.ceil(total / most)
    part: list[Run] = []
    tokens = 0
    for run in runs:
        part.append(run)
        tokens += len(run.tokens)
        if tokens >= size:
            yield part
            part, tokens = [], 0
    if part:
        yield part
