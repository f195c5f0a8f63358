"""pdflow beside a serving engine with prefix caching, on the same 640 free replies."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import torch
from playing import FREE, LIMIT, SMOL, introduce, local, play, tokens_by_round
from transformers import AutoTokenizer

from pdflow.models.local.hardware import cpu_has_bfloat16


def export(peer, folder):
    command = [peer / "optimum-cli", "export", "openvino", "--model", SMOL]
    options = ["--task", "text-generation-with-past", "--weight-format", "fp32"]
    subprocess.run([*command, *options, folder], check=True, capture_output=True)


def ask(peer, **work):
    script = Path(__file__).with_name("openvino_peer.py")
    work |= {"limit": LIMIT, "threads": torch.get_num_threads()}
    done = subprocess.run(
        [peer / "python", script],
        input=json.dumps(work),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(done.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", type=Path, help="the bin folder of the engine's environment")
    parser.add_argument("--batched-tokens", type=int, default=4096, help="the engine's, in a pass")
    options = parser.parse_args()
    introduce("cpu")
    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    with tempfile.TemporaryDirectory() as scratch:
        export(options.peer, folder := f"{scratch}/exported")
        for dtype in ["float32", *["bfloat16"] * cpu_has_bfloat16()]:
            run, seconds = play(scratch, [local(SMOL, dtype)], "cpu", FREE, games=2)
            rounds = tokens_by_round(run, tokenizer)
            theirs = ask(
                options.peer,
                folder=folder,
                dtype=dtype,
                rounds=rounds,
                batched_tokens=options.batched_tokens,
            )
            written = sum(entry.completion.reply_tokens for entry in run.entries.values())
            print(
                f"{dtype}, {sum(map(len, rounds))} replies: "
                f"pdflow {seconds:.1f} s for {written:,} tokens, "
                f"OpenVINO GenAI {theirs['seconds']:.1f} s for {theirs['tokens']:,}: "
                f"{theirs['seconds'] / seconds:.2f}x",
                flush=True,
            )


if __name__ == "__main__":
    main()
