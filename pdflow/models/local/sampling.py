"""Choose next tokens, each from its own request's seed and from nothing else."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from pdflow.errors import PlayError
from pdflow.models.identity import NOT_FINITE
from pdflow.models.local.hardware import upload
from pdflow_cache.request import Sampling

_BLOCK = 256


def next_tokens(logits: Tensor, samplings: Sequence[Sampling], step: int) -> list[int]:
    """Draw one token for each row of `logits`, as the `step`th of its reply."""
    return fetched([drawn(logits, samplings, step)])


def drawn(logits: Tensor, samplings: Sequence[Sampling], step: int) -> Tensor:
    """Draw the next tokens and leave them on the device, so that the host need not wait yet."""
    alike = defaultdict(list)
    for row, sampling in enumerate(samplings):
        alike[sampling.temperature, sampling.top_k, sampling.top_p].append(row)
    tokens = logits.new_empty(len(logits), dtype=torch.long)
    for (temperature, top_k, top_p), rows in alike.items():
        chosen = slice(None) if len(alike) == 1 else upload(np.array(rows), logits.device)
        own = logits[chosen].float()
        best = own.amax(-1, keepdim=True)
        if temperature:
            scaled = own if temperature == 1 else (own - best).div_(max(temperature, 1e-30))
            found = _draw(_truncated(scaled, top_k, top_p), [samplings[r].seed for r in rows], step)
        else:
            found = own.argmax(-1)
        tokens[chosen] = found.where(best[:, 0].isfinite(), -1)
    return tokens


def fetched(parts: list[Tensor]) -> list[int]:
    found: list[int] = torch.cat(parts).tolist()
    if -1 in found:
        raise PlayError(f"the model's output is not finite. {NOT_FINITE}")
    return found


def _truncated(logits: Tensor, top_k: int, top_p: float) -> Tensor:
    if 0 < top_k < logits.shape[1]:
        logits = logits.masked_fill(logits < logits.topk(top_k).values[:, -1:], -math.inf)
    if top_p < 1:
        ranked = logits.sort(descending=True).values
        short = (ranked.softmax(-1).cumsum(-1)[:, :-1] < top_p).sum(-1, keepdim=True)
        logits = logits.masked_fill(logits < ranked.gather(1, short), -math.inf)
    return logits


def _draw(logits: Tensor, seeds: Sequence[int | None], step: int) -> Tensor:
    """Draw tokens by Gumbel-max, first among blocks of the vocabulary and then within one.

    Rounding changes its outcome only at a near tie, whereas it moves every bound of a cumulative
    sum. Two levels take hundreds of random numbers per token, not one for each in the vocabulary.
    """
    if short := -logits.shape[1] % _BLOCK:
        logits = pad(logits, (0, short), value=-math.inf)
    blocks = logits.unflatten(1, (-1, _BLOCK))
    count = blocks.shape[1]
    size = 4 * (count + _BLOCK)
    stream = b"".join(hashlib.shake_256(f"{seed}/{step}".encode()).digest(size) for seed in seeds)
    uniform = (np.frombuffer(stream, "<u4").reshape(len(seeds), -1) + 0.5) / 2**32
    noise = upload(-np.log(-np.log(uniform)).astype(np.float32), logits.device)
    block = (logits.softmax(-1).view_as(blocks).sum(-1).log() + noise[:, :count]).argmax(-1)
    inside = blocks[torch.arange(len(seeds), device=logits.device), block]
    return torch.add(block * _BLOCK, (inside + noise[:, count:]).argmax(-1))
