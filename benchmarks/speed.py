"""One model playing the study's protocol: beside the usual ways, the peak, and in larger runs."""

import argparse
import importlib.util
import logging
import random
import tempfile
from pathlib import Path

import baselines
import playing
from playing import FREE, LIMIT, SMOL, distinct_tokens
from transformers import AutoModelForCausalLM, AutoTokenizer


def play(options, decoding, **size):
    size = {"games": options.games} | size
    models = [playing.local(options.model, options.dtype)]
    return playing.play(options.scratch, models, options.device, decoding, **size)


def load(options):
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=options.dtype)
    return model.to(options.device)


def loop(options, tokenizer):
    choice, choice_seconds = play(options, options.scored)
    generated, generate_seconds = play(options, FREE)
    model, rounds = load(options), playing.prompts_by_round(generated)
    decisions = sum(map(len, rounds.values()))
    seconds, timed = baselines.loop(model, tokenizer, rounds, LIMIT)
    # Rounds 3 and 8 have the mean length of all ten.
    batches = [random.Random(0).sample(rounds[key], 32) for key in rounds if key[0] in (3, 8)]
    batched = decisions * baselines.generate_calls(model, tokenizer, batches, LIMIT)

    def show(name, own, note=""):
        print(f"{name:<44}{own:>9.1f} s{seconds / own:>8.1f}x  {note}", flush=True)

    print(f"{decisions:,} model decisions; the last column of figures is speed against the loop")
    show(f"one generate call each ({timed} timed)", seconds)
    show(f"generate in batches of 32 ({len(batches)} timed)", batched)
    show("pdflow generate", generate_seconds)
    show("pdflow choice", choice_seconds)
    if importlib.util.find_spec("lm_eval"):
        own, size, gap = baselines.lm_eval(model, tokenizer, list(choice.entries.values()))
        show(f"lm-eval at its best batch size, {size}", own, f"scores within {gap:.1e}")


def peak(options, tokenizer):
    model = load(options)
    rate = baselines.matmul_peak(model)
    parameters = sum(p.numel() for name, p in model.named_parameters() if ".layers." in name)
    del model  # or the run's own copy may not fit beside it
    run, seconds = play(options, options.scored)
    tokens = distinct_tokens(run, tokenizer)
    share = f"{2 * parameters * tokens / seconds / rate:.0%} of {rate / 1e9:,.0f} GFLOP/s"
    print(f"{options.dtype}: {tokens:,} distinct tokens in {seconds:.1f} s, {share}", flush=True)


def long(options, tokenizer):
    for rounds in 10, 100:
        run, seconds = play(options, options.scored, games=1, rounds=rounds)
        tokens = distinct_tokens(run, tokenizer)
        cost = f"{tokens:,} distinct tokens, {1000 * seconds / tokens:.2f} ms each"
        print(f"games of {rounds} rounds: {seconds:.1f} s, {cost}", flush=True)


def main():
    parts = {part.__name__: part for part in (loop, peak, long)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--model", default=SMOL, help="with --random, only its tokenizer")
    parser.add_argument("--random", choices=playing.SHAPES, help="random weights of this shape")
    parser.add_argument("--games", type=int, default=5, help="for each pair")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    options.scored = playing.RANDOM_WEIGHTS if options.random else {}
    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    playing.introduce(options.device)
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    with tempfile.TemporaryDirectory() as options.scratch:
        if options.random:
            folder = Path(options.scratch, "model")
            options.model = playing.random_model(folder, options.random, tokenizer, options.device)
        for name in options.parts:
            parts[name](options, tokenizer)


if __name__ == "__main__":
    main()
