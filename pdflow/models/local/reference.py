"""Plain batched inference: right for every architecture, and the measure of the tree's results.

Only prompts of one length share a batch. Without padding on the left, no architecture needs its
own care over masks or positions.
"""

import inspect
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList, StoppingCriteriaList

from pdflow.models.local.chat import Job, Reply
from pdflow.models.local.sampling import next_tokens

Extend = Callable[[Job, Reply, int], None]


class Reference:
    def __init__(self, model: Any, extend: Extend, pass_tokens: int) -> None:
        self._model = model
        self._extend = extend
        self.pass_tokens = pass_tokens
        # Or `generate` would add the checkpoint's own penalties and cut-offs, which no key holds.
        model.generation_config = GenerationConfig()

    def _batches(self, jobs: Sequence[Job]) -> Iterator[list[int]]:
        alike = defaultdict(list)
        for index, job in enumerate(jobs):
            alike[len(job.tokens), job.length, len(job.answers)].append(index)
        for (prompt, length, answers), indexes in alike.items():
            size = max(1, self.pass_tokens // (length * answers or prompt))
            yield from (indexes[start : start + size] for start in range(0, len(indexes), size))

    def score(self, jobs: Sequence[Job]) -> list[list[float]]:
        scores: list[list[float]] = [[] for _ in jobs]
        trims = "logits_to_keep" in inspect.signature(self._model.forward).parameters
        for batch in self._batches(jobs):
            rows = [(index, answer) for index in batch for answer in jobs[index].answers]
            width = max(len(answer) for _, answer in rows)
            padded = [jobs[i].tokens + answer + [0] * (width - len(answer)) for i, answer in rows]
            tokens = torch.tensor(padded, device=self._model.device)
            logits = self._model(
                input_ids=tokens[:, :-1],
                attention_mask=torch.ones_like(tokens[:, :-1]),
                use_cache=False,
                **({"logits_to_keep": width} if trims else {}),
            ).logits[:, -width:]
            each = logits.float().log_softmax(-1).gather(2, tokens[:, -width:, None])[..., 0]
            for (index, answer), terms in zip(rows, each.tolist(), strict=True):
                scores[index].append(math.fsum(terms[: len(answer)]))
        return scores

    def generate(self, jobs: Sequence[Job]) -> list[Reply]:
        replies = [Reply() for _ in jobs]
        for batch in self._batches(jobs):
            self._generate([jobs[i] for i in batch], [replies[i] for i in batch])
        return replies

    def _generate(self, jobs: list[Job], replies: list[Reply]) -> None:
        prompts = torch.tensor([job.tokens for job in jobs], device=self._model.device)
        samplings = [job.sampling for job in jobs if job.sampling]

        def choose(so_far: Tensor, logits: Tensor) -> Tensor:
            """Leave greedy search no token but the one that was drawn."""
            tokens = next_tokens(logits, samplings, so_far.shape[1] - prompts.shape[1])
            for job, reply, token in zip(jobs, replies, tokens, strict=True):
                if not reply.finish_reason:
                    self._extend(job, reply, token)
            forced = torch.full_like(logits, -math.inf)
            forced[range(len(jobs)), tokens] = 0
            return forced

        def finished(so_far: Tensor, *_: object, **__: object) -> Tensor:
            return so_far.new_tensor([bool(reply.finish_reason) for reply in replies]).bool()

        self._model.generate(
            prompts,
            attention_mask=torch.ones_like(prompts),
            generation_config=GenerationConfig(
                do_sample=False, max_new_tokens=samplings[0].max_new_tokens, pad_token_id=0
            ),
            logits_processor=LogitsProcessorList([choose]),
            stopping_criteria=StoppingCriteriaList([finished]),
        )
