"""What the benchmarks of a local model share: the tournament, its timing and its size."""

import json
import platform
import re
import tempfile
from datetime import datetime
from pathlib import Path

import torch
import transformers
from transformers import AutoModelForCausalLM, LlamaConfig

import pdflow
from pdflow.analyses.study import CLASSICS
from pdflow.runs.rows import rows
from pdflow.runs.stored import StoredRun

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LIMIT = 16
FREE = {"mode": "generate", "max_new_tokens": LIMIT, "retries": 0, "on_invalid": "random"}
# Random weights would always pick the shorter answer, and so play few distinct games.
RANDOM_WEIGHTS = {"temperature": 100}
SHAPES = {
    "3b": {  # Llama 3.2's
        **{"vocab_size": 128_256, "hidden_size": 3072, "intermediate_size": 8192},
        **{"num_hidden_layers": 28, "num_attention_heads": 24, "num_key_value_heads": 8},
    },
    "tiny": {
        **{"vocab_size": 49_152, "hidden_size": 32, "intermediate_size": 64},
        **{"num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1},
    },
}


def introduce(device):
    """Say what the figures are of."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if "cuda" in device:
        on = torch.cuda.get_device_name(device)
    else:
        info = Path("/proc/cpuinfo")
        named = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
        on = f"{named[1] if named else platform.processor()}, {torch.get_num_threads()} threads"
    print(f"torch {torch.__version__}, transformers {transformers.__version__}, {on}", flush=True)


def random_model(folder, shape, tokenizer, device, seed=0):
    torch.manual_seed(seed)
    config = LlamaConfig(**SHAPES[shape], tie_word_embeddings=True)
    with torch.device(device):
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def local(model, dtype="float32"):
    return {"model": model, "dtype": dtype}


def play(scratch, models, device, decoding, games=5, rounds=10):
    """Play the study's protocol, cold. The seconds leave out the first model's loading."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    players = [{"name": f"m{n}", **model} for n, model in enumerate(models)]
    experiment = pdflow.Experiment(
        games=games,
        rounds=rounds,
        decoding={"mode": "choice", **decoding},
        players=[*players, *({"strategy": name} for name in CLASSICS)],
    )
    run = pdflow.run(experiment, out=folder / "run", cache=folder / "cache", device=device)
    events = map(json.loads, reversed((run.path / "log.jsonl").read_text().splitlines()))
    at = {event["event"]: datetime.fromisoformat(event["timestamp"]) for event in events}
    began = at.get("model_loaded", at["run_started"])
    return StoredRun(run.path), (at["run_finished"] - began).total_seconds()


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
    """Every decision's prompt, by round and the prompt's name."""
    rounds = {}
    for row in rows(run):
        if row["key"]:
            prompt = run.entries[row["key"]].completion.rendered_prompt
            rounds.setdefault((row["round"], row["prompt"]), []).append(prompt)
    return dict(sorted(rounds.items()))


def tokens_by_round(run, tokenizer):
    """Every decision's prompt as tokens, in one list for each round."""
    rounds = {}
    for (number, _), prompts in prompts_by_round(run).items():
        tokens = tokenizer(prompts, add_special_tokens=False)["input_ids"]
        rounds.setdefault(number, []).extend(tokens)
    return list(rounds.values())
