"""What pdflow is measured against. The slow baselines are timed on a sample."""

import random
import time

import torch

from pdflow.models.local import hardware


def timed(work, device):
    """Seconds, and the result."""
    began = time.perf_counter()
    result = work()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter() - began, result


def _generate(model, tokenizer, prompts, limit):
    batch = tokenizer(
        prompts, add_special_tokens=False, padding=True, padding_side="left", return_tensors="pt"
    ).to(model.device)
    model.generate(
        **batch, do_sample=True, top_k=0, max_new_tokens=limit, pad_token_id=tokenizer.pad_token_id
    )


def generate_calls(model, tokenizer, groups, limit):
    """Seconds per prompt, with one `generate` call for each group of prompts."""
    torch.manual_seed(0)
    _generate(model, tokenizer, groups[0][:2], 2)  # warm-up
    seconds, _ = timed(
        lambda: [_generate(model, tokenizer, g, limit) for g in groups], model.device
    )
    return seconds / sum(map(len, groups))


def loop(model, tokenizer, rounds, limit):
    """Seconds for one `generate` call a decision, and how many were timed."""
    chance = random.Random(0)
    singles = [[prompt] for prompts in rounds.values() for prompt in chance.sample(prompts, 2)]
    decisions = sum(map(len, rounds.values()))
    return decisions * generate_calls(model, tokenizer, singles, limit), len(singles)


@torch.inference_mode()
def matmul_peak(model):
    """The most operations a second that torch reaches, on the model's shapes or a square."""
    hidden, inner = model.config.hidden_size, model.config.intermediate_size
    side = 2048 if model.device.type == "cpu" else 8192
    rates = []
    for width, height in (hidden, inner), (inner, hidden), (side, side):
        x = torch.randn(side, width, device=model.device, dtype=model.dtype)
        plain = torch.nn.Linear(width, height, bias=False, device=model.device, dtype=model.dtype)
        # The peak must include pdflow's own kernel, or its share of the peak is flattered.
        products = [plain]
        if model.device.type == "cpu" and hardware.has_onednn(model.dtype):
            products.append(hardware.PackedLinear(plain.weight, None))
        for product in products:
            best = min(timed(lambda: product(x), model.device)[0] for _ in range(8))  # noqa: B023
            rates.append(2 * side * width * height / best)
    return max(rates)


def lm_eval(model, tokenizer, entries):
    """Seconds for all `entries` at the best batch size, that size, and the largest gap in score."""
    from lm_eval.models.huggingface import HFLM

    # A GPU is at its best only in large batches, which a small sample would not fill.
    sample, batch_sizes = (24, (1, 8, 32)) if model.device.type == "cpu" else (256, (8, 32, 128))
    chosen = random.Random(0).sample(entries, min(sample, len(entries)))

    def encode(text):
        return tokenizer.encode(text, add_special_tokens=False)

    # Given as tokens, since `loglikelihood` would move the prompt's last line break to the answer.
    requests = [
        ((entry.completion.rendered_prompt, a), encode(entry.completion.rendered_prompt), encode(a))
        for entry in chosen
        for a in entry.request.answers
    ]
    ours = [score for entry in chosen for score in entry.completion.scores]
    trials = []
    for size in batch_sizes:
        harness = HFLM(model, tokenizer=tokenizer, batch_size=size)
        seconds, scores = timed(
            lambda: harness._loglikelihood_tokens(requests, disable_tqdm=True),  # noqa: B023
            model.device,
        )
        gap = max(abs(mine - theirs) for mine, (theirs, _) in zip(ours, scores, strict=True))
        trials.append((seconds * len(entries) / len(chosen), size, gap))
    return min(trials)
