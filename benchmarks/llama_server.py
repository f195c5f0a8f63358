"""pdflow beside llama.cpp's server at 16, 8 and 4 bits: time, and how far probabilities drift.

Its converter needs sentencepiece. Build it for this CPU first, in its source's folder `build`:

    cmake -B build -DLLAMA_USE_PREBUILT_UI=OFF && cmake --build build -t llama-server llama-quantize
"""

import argparse
import json
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import torch
from huggingface_hub import snapshot_download
from playing import FREE, LIMIT, SMOL, introduce, local, play, tokens_by_round
from scipy.special import softmax
from transformers import AutoTokenizer

KINDS = "F16", "Q8_0", "Q4_K_M", "Q4_0"
CONTEXT = 1024
"""The tokens that each slot holds."""
SCORING_SLOTS = 4
"""The server's default, and the number of prompts that pdflow has it score at a time."""


def convert(source, model, scratch, kinds):
    """Write a model's GGUF files, and give their paths by their kinds of weight."""
    folder = snapshot_download(model, allow_patterns=["*.json", "*.txt", "*.safetensors"])
    files = {each: f"{scratch}/{each}.gguf" for each in ("F16", *kinds)}
    script = source / "convert_hf_to_gguf.py"
    commands = [[sys.executable, script, folder, "--outtype", "f16", "--outfile", files["F16"]]]
    quantize = source / "build/bin/llama-quantize"
    commands += [[quantize, files["F16"], files[each], each] for each in kinds if each != "F16"]
    for command in commands:
        subprocess.run(command, check=True, capture_output=True)
    return files


@contextmanager
def serving(source, file, slots):
    """Run a server with its prompt cache, on pdflow's number of threads, and give its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = {"-m": file, "--host": "127.0.0.1", "--port": port, "-t": torch.get_num_threads()}
    flags |= {"-np": slots, "-c": slots * CONTEXT}
    command = [source / "build/bin/llama-server", *(str(x) for pair in flags.items() for x in pair)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not is_up(url := f"http://127.0.0.1:{port}"):
                if server.poll() is not None:
                    sys.exit("llama-server ended before it answered")
                time.sleep(0.2)
            yield url
        finally:
            server.terminate()


def is_up(url):
    with suppress(OSError), urlopen(f"{url}/health"):
        return True
    return False


def write_replies(url, rounds, slots):
    """Give the seconds, the prompt tokens computed and the tokens written, a round at a time."""

    def ask(seed, prompt):
        body = {"prompt": prompt, "n_predict": LIMIT, "seed": seed, "cache_prompt": True}
        body |= {"samplers": ["temperature"], "temperature": 1}
        with urlopen(Request(f"{url}/completion", json.dumps(body).encode())) as response:
            timings = json.load(response)["timings"]
        return timings["prompt_n"], timings["predicted_n"]

    began, counts = time.perf_counter(), []
    with ThreadPoolExecutor(slots) as pool:
        for prompts in rounds:
            # In this order a slot's next prompt shares the most with its last.
            counts += pool.map(ask, range(len(counts), len(counts) + len(prompts)), sorted(prompts))
    return time.perf_counter() - began, *np.sum(counts, 0)


def p_cooperate(run):
    """Give P(C) for each distinct prompt of a run in `choice` mode."""
    entries = run.entries.values()
    return {each.request.messages: softmax(each.completion.scores)[0] for each in entries}


def free_replies(options, files, size):
    run, seconds = play(options.scratch, [local(options.model)], "cpu", FREE, **size)
    rounds = tokens_by_round(run, AutoTokenizer.from_pretrained(options.model))
    written = sum(entry.completion.reply_tokens for entry in run.entries.values())
    print(f"{sum(map(len, rounds))} free replies: pdflow {seconds:.1f} s, {written:,} written")
    tried = options.slots
    for kind in options.kinds:
        times = {}
        for slots in tried:
            with serving(options.source, files[kind], slots) as url:
                times[slots], read, written = write_replies(url, rounds, slots)
            print(
                f"  {kind}, {slots} slots: {times[slots]:.1f} s, {read:,} tokens read, "
                f"{written:,} written; pdflow is {times[slots] / seconds:.2f}x",
                flush=True,
            )
        tried = [min(times, key=times.get)]


def scored_answers(options, files, size):
    """Play the same games through the server. They part where drift changes a move."""
    run, seconds = play(options.scratch, [local(options.model)], "cpu", {}, **size)
    exact = p_cooperate(run)
    print(f"{len(exact)} scored prompts: pdflow {seconds:.1f} s")
    for kind in options.kinds:
        with serving(options.source, files[kind], SCORING_SLOTS) as url:
            player = {"model": kind, "base_url": f"{url}/v1", "timeout": 3600}
            run, theirs = play(options.scratch, [player], "cpu", {}, **size)
        drift = [abs(p - exact[key]) for key, p in p_cooperate(run).items() if key in exact]
        print(
            f"  {kind}: {theirs:.1f} s, pdflow is {theirs / seconds:.2f}x; on {len(drift)} "
            f"prompts P(C) drifts by {np.mean(drift):.4f}, and at most {max(drift):.4f}",
            flush=True,
        )


def main():
    parts = {"free": free_replies, "scored": scored_answers}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", type=Path, help="llama.cpp's source")
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--model", default=SMOL)
    parser.add_argument("--games", type=int, default=2, help="for each pair")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    slots = "for free replies. The first kind tries each, and the others take its best"
    parser.add_argument("--slots", type=int, nargs="+", default=[4, 16, 64], help=slots)
    options = parser.parse_args()
    introduce("cpu")
    with tempfile.TemporaryDirectory() as options.scratch:
        files = convert(options.source, options.model, options.scratch, options.kinds)
        for name in [options.only] if options.only else parts:
            parts[name](options, files, {"games": options.games, "rounds": options.rounds})


if __name__ == "__main__":
    main()
