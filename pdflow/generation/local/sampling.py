"""Choosing next tokens, each from its own request's seed and from nothing else."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.functional import pad

from pdflow.errors import PlayError
from pdflow_cache.request import Sampling

_BLOCK = 256


def next_tokens(logits: torch.Tensor, samplings: Sequence[Sampling], step: int) -> list[int]:
    """One token for each row of `logits`, as the `step`th of its reply."""
    logits = logits.float()
    best, tokens = logits.max(-1)
    alike = defaultdict(list)
    for row, sampling in enumerate(samplings):
        if sampling.temperature:
            alike[sampling.temperature, sampling.top_k, sampling.top_p].append(row)
    for (temperature, top_k, top_p), rows in alike.items():
        chosen = slice(None) if len(rows) == len(samplings) else rows
        scaled = (logits[chosen] - best[chosen, None]).div_(max(temperature, 1e-30))
        seeds = [samplings[row].seed for row in rows]
        tokens[chosen] = _draw(_truncated(scaled, top_k, top_p), seeds, step)
    found: list[int] = tokens.where(best.isfinite(), -1).tolist()
    if -1 in found:
        raise PlayError('the model\'s output is not finite. Try dtype = "float32" or "bfloat16".')
    return found


def _truncated(logits: torch.Tensor, top_k: int, top_p: float) -> torch.Tensor:
    if 0 < top_k < logits.shape[1]:
        logits = logits.masked_fill(logits < logits.topk(top_k).values[:, -1:], -math.inf)
    if top_p < 1:
        ranked = logits.sort(descending=True).values
        short = (ranked.softmax(-1).cumsum(-1)[:, :-1] < top_p).sum(-1, keepdim=True)
        logits = logits.masked_fill(logits < ranked.gather(1, short), -math.inf)
    return logits


def _draw(logits: torch.Tensor, seeds: Sequence[int | None], step: int) -> torch.Tensor:
    """Gumbel-max, first among blocks of the vocabulary and then within one.

    Rounding changes its outcome only at a near tie, whereas it moves every bound of a cumulative
    sum. Two levels take hundreds of random numbers per token, not one for each in the vocabulary.
    """
    blocks = pad(logits, (0, -logits.shape[1] % _BLOCK), value=-math.inf).unflatten(1, (-1, _BLOCK))
    count = blocks.shape[1]
    size = 4 * (count + _BLOCK)
    stream = b"".join(hashlib.shake_256(f"{seed}/{step}".encode()).digest(size) for seed in seeds)
    uniform = (np.frombuffer(stream, "<u4").reshape(len(seeds), -1) + 0.5) / 2**32
    noise = torch.from_numpy(-np.log(-np.log(uniform))).float().to(logits.device)
    # The largest logit is 0, so no exp overflows.
    block = (blocks.exp().sum(-1).log() + noise[:, :count]).argmax(-1)
    inside = blocks[torch.arange(len(seeds), device=logits.device), block]
    return torch.add(block * _BLOCK, (inside + noise[:, count:]).argmax(-1))
