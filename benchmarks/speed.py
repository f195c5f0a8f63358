"""pdflow beside `generate` loops and lm-eval, on one model playing the study's protocol."""

import argparse
import importlib.util
import json
import logging
import random
import tempfile
from datetime import datetime
from pathlib import Path

import baselines
import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

import pdflow
from pdflow.analysis.study import CLASSICS
from pdflow.review.stored import StoredRun

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LIMIT = 16
LLAMA_3B = {
    "vocab_size": 128_256,
    "hidden_size": 3072,
    "intermediate_size": 8192,
    "num_hidden_layers": 28,
    "num_attention_heads": 24,
    "num_key_value_heads": 8,
    "tie_word_embeddings": True,
}


def build_3b(folder, tokenizer, device):
    with torch.device(device):
        model = AutoModelForCausalLM.from_config(LlamaConfig(**LLAMA_3B), dtype=torch.bfloat16)
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(tokenizer).save_pretrained(folder)
    return str(folder)


def play(options, scratch, games=5, rounds=10, **decoding):
    """A cold run, and its seconds from the model being loaded to the folder being complete."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    model = {"name": "model", "model": options.model, "dtype": options.dtype}
    experiment = pdflow.Experiment(
        games=games,
        rounds=rounds,
        decoding=decoding,
        players=[model, *({"strategy": name} for name in CLASSICS)],
    )
    run = pdflow.run(experiment, out=folder / "run", cache=folder / "cache", device=options.device)
    events = map(json.loads, (run.path / "log.jsonl").read_text().splitlines())
    at = {event["event"]: datetime.fromisoformat(event["timestamp"]) for event in events}
    return StoredRun(run.path), (at["run_finished"] - at["model_loaded"]).total_seconds()


def distinct_tokens(run, tokenizer):
    """The size of the tree of all that the model had to read, counted apart from pdflow's own."""
    nodes = {}
    for entry in run.entries.values():
        for answer in entry.request.answers:
            node = None
            text = entry.completion.rendered_prompt + answer
            for token in tokenizer.encode(text, add_special_tokens=False)[:-1]:
                node = nodes.setdefault((node, token), len(nodes))
    return len(nodes)


def prompts_by_round(run):
    rounds = {}
    for row in run.rows():
        if row["key"]:
            prompt = run.entries[row["key"]].completion.rendered_prompt
            rounds.setdefault((row["prompt"], row["round"]), []).append(prompt)
    return rounds


def measure(options, scratch):
    warm = options.temperature
    if options.device != "cpu":
        play(options, scratch, games=1, rounds=2)  # the first kernels load slowly
    choice, choice_seconds = play(options, scratch, temperature=warm)
    _, greedy_seconds = play(options, scratch, temperature=0)
    free = {"mode": "generate", "max_new_tokens": LIMIT, "retries": 0, "on_invalid": "random"}
    generated, generate_seconds = play(options, scratch, **free)

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=options.dtype)
    model.to(options.device)
    rounds, chance = prompts_by_round(generated), random.Random(0)
    decisions = sum(map(len, rounds.values()))
    singles = [[p] for prompts in rounds.values() for p in chance.sample(prompts, 3)]
    # Rounds 3 and 8 have the mean length of all ten.
    batches = [chance.sample(rounds[key], 32) for key in rounds if key[1] in (3, 8)]
    loop = decisions * baselines.generate_calls(model, tokenizer, singles, LIMIT)
    batched = decisions * baselines.generate_calls(model, tokenizer, batches, LIMIT)

    def show(name, seconds, note=""):
        print(f"{name:<44}{seconds:>9.1f} s{loop / seconds:>8.1f}x  {note}", flush=True)

    peak = baselines.matmul_peak(model)
    parameters = sum(p.numel() for name, p in model.named_parameters() if ".layers." in name)

    def share(run, seconds):
        tokens = distinct_tokens(run, tokenizer)
        used = 2 * parameters * tokens / seconds / peak
        return f"{tokens:,} distinct tokens, {used:.0%} of {peak / 1e9:,.0f} GFLOP/s"

    print(f"{decisions:,} model decisions; the last column of figures is speed against the loop")
    show(f"one generate call each ({len(singles)} timed)", loop)
    show(f"generate in batches of 32 ({len(batches)} timed)", batched)
    show("pdflow generate", generate_seconds, f"{batched / generate_seconds:.1f}x the batches")
    show(f"pdflow choice, temperature {warm}", choice_seconds, share(choice, choice_seconds))
    show("pdflow choice, temperature 0", greedy_seconds)
    if importlib.util.find_spec("lm_eval"):
        entries = list(choice.entries.values())
        seconds, size, gap = baselines.lm_eval(model, tokenizer, entries)
        show(f"lm-eval at its best batch size, {size}", seconds, f"scores within {gap:.1e}")


def scaling(options, scratch):
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    for games, rounds in (1, 10), (10, 10), (1, 100):
        run, seconds = play(options, scratch, games, rounds, temperature=options.temperature)
        tokens = distinct_tokens(run, tokenizer)
        cost = f"{tokens:,} distinct tokens, {1000 * seconds / tokens:.2f} ms each"
        print(f"{games} games a pair, of {rounds} rounds: {seconds:.1f} s, {cost}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMOL, help="with --random-3b, only its tokenizer")
    parser.add_argument("--random-3b", action="store_true", help="Llama 3.2 3B's shape, in bf16")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--scaling", action="store_true", help="only ten times the games or rounds")
    options = parser.parse_args()
    options.dtype = "bfloat16" if options.random_3b else "float32"
    # Random weights would always pick the shorter answer, and so play few distinct games.
    options.temperature = 100 if options.random_3b else 1
    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    on = f"{torch.get_num_threads()} threads"
    on = torch.cuda.get_device_name(options.device) if "cuda" in options.device else on
    print(f"torch {torch.__version__}, transformers {transformers.__version__}, {on}")
    with tempfile.TemporaryDirectory() as scratch:
        if options.random_3b:
            options.model = build_3b(Path(scratch, "model"), options.model, options.device)
        (scaling if options.scaling else measure)(options, scratch)


if __name__ == "__main__":
    main()
