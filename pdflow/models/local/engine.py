"""One loaded model, answering batches on the tree where it can and the reference path otherwise."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import attrs
import torch
from structlog.typing import FilteringBoundLogger
from torch.nn.attention import SDPBackend, sdpa_kernel

from pdflow.models.local.architectures import CannotShareError
from pdflow.models.local.chat import Chat, Job, Reply
from pdflow.models.local.reference import Reference
from pdflow.models.local.tree import Tree
from pdflow_cache.request import Completion, Request

# Not cuDNN's, which plans anew for every shape, and a tournament has hundreds.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Engine:
    def __init__(self, model: Any, chat: Chat, budget: int, log: FilteringBoundLogger) -> None:
        """`budget` is the most bytes to spend on shared prefixes."""
        self.model = model
        self._chat = chat
        self._log = log
        on_cpu = model.device.type == "cpu"
        # bitsandbytes leaves a column unrounded in all rows if it is large in one, so in 8 bits
        # each request gets its own pass. On a GPU, rounding depends on the batch anyway.
        self._mixes_rows = on_cpu and getattr(model, "is_loaded_in_8bit", False)
        self._pass_tokens = 1 if self._mixes_rows else 1024 if on_cpu else 8192
        self._reference = Reference(model, chat.extend, self._pass_tokens)
        self._budget = budget
        self._has_cut = False
        self.halvings = 0

    @cached_property
    @torch.inference_mode()
    def tree(self) -> Tree | None:
        """Made at first use, so that a pool too large to allocate can shrink like any other."""
        try:
            if not self._budget:
                raise CannotShareError("the pool has no memory")
            if self._mixes_rows:
                raise CannotShareError("in 8 bits, prompts in one pass change each other's answers")
            return Tree(self.model, self._chat.extend, self._pass_tokens, self._budget)
        except CannotShareError as reason:
            kind = self.model.config.model_type
            notice = f"The {kind} model shares no prefixes, and so is slower: {reason}."
            self._log.info("reference_path", reason=str(reason), notice=notice)
            return None

    def shrink(self) -> bool:
        """Make do with half the memory. False if there is nothing left to give up."""
        if self._pass_tokens == 1:
            return False
        self._reference.pass_tokens = self._pass_tokens = self._pass_tokens // 2
        self._budget //= 2
        self.halvings += 1
        vars(self).pop("tree", None)
        return True

    def unfilled_bytes(self) -> int:
        """What the pool may yet take. Only on a CPU is memory not taken until it is written."""
        tree = vars(self).get("tree")
        if self.model.device.type != "cpu" or not (tree and tree.trie.capacity):
            return 0
        return int(self._budget * (1 - len(tree.trie) / tree.trie.capacity))

    @torch.inference_mode()
    def answer(self, requests: Sequence[Request]) -> list[Completion]:
        jobs = self._chat.jobs(requests)
        with sdpa_kernel(_KERNELS):
            results = self.run(jobs)
            completions = list(map(self._chat.completion, jobs, results))
            thinkers = {
                index: self._chat.after_thought(requests[index], jobs[index], result)
                for index, result in enumerate(results)
                if requests[index].thought and isinstance(result, Reply)
            }
            answers = self.run([job for job, _ in thinkers.values()])
        for (index, (job, thought)), answer in zip(thinkers.items(), answers, strict=True):
            first, rest = completions[index], self._chat.completion(job, answer)
            completions[index] = attrs.evolve(
                rest,
                prompt_tokens=first.prompt_tokens,
                reply_tokens=(first.reply_tokens or 0) + (rest.reply_tokens or 0),
                reasoning=thought.text,
                thought_cut=thought.is_cut,
            )
            if thought.is_cut and not self._has_cut:
                self._has_cut = True
                notice = f"{requests[index].model} had a thought cut off at the limit for thinking."
                self._log.info("thought_cut", notice=notice)
        return completions

    def run(self, jobs: Sequence[Job]) -> list[Reply | list[float]]:
        kinds: dict[tuple[Tree | Reference, bool], list[int]] = {}
        for index, job in enumerate(jobs):
            path = self.tree if self.tree and self.tree.holds(job) else self._reference
            kinds.setdefault((path, job.sampling is None), []).append(index)
        results: dict[int, Reply | list[float]] = {}
        for (path, scored), indexes in kinds.items():
            if self.tree and path is self._reference:
                self._log.info("reference_path", reason="a prompt is larger than the pool")
            try:
                found = (path.score if scored else path.generate)([jobs[i] for i in indexes])
            except BaseException:
                if self.tree:
                    self.tree.forget()
                raise
            results.update(zip(indexes, found, strict=True))
        return [results[index] for index in range(len(jobs))]
