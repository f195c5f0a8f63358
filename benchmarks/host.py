"""The host's work alone: cold runs on the local back end, with the forward pass left out.

To time another release, put its three package folders first on PYTHONPATH.
"""

import argparse
import json
import tempfile
import time
import zlib
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import attrs
import structlog
import torch
from transformers import AutoTokenizer

import pdflow
from pdflow.models.local.chat import Reply
from pdflow.models.local.host import Engine

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CLASSICS = ("cooperate", "defect", "gt", "t4t", "random", "more-cooperate", "more-defect")
LABELS = ("Cooperate", "Defect")
NARROW = 256
GAMES_BY_ROUNDS = {10: 5, 100: 1}


def leave_out_the_forward_pass():
    """The tree lays out every pass. Each job gets a made-up result, so that games differ."""
    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    pairs = [f"['{own}', '{other}']" for own in LABELS for other in LABELS]
    words, lists = (tokenizer(list(texts))["input_ids"] for texts in (LABELS, pairs))

    def made_up(job):
        number = zlib.crc32(job.rendered.encode(), job.sampling.seed if job.sampling else 0)
        if not job.sampling:
            return [-1.5 - (number >> 8 * at & 255) / 251.3 for at in range(len(job.answers))]
        replies = lists if "list format" in job.rendered[-400:] else words
        return Reply(list(replies[(number >> 8) % len(replies)]), "stop")

    def narrowed(job, result):
        """The same work for the tree, in a vocabulary whose logits cost next to nothing."""
        answers = [[token % NARROW for token in answer] for answer in job.answers]
        sampling = job.sampling and attrs.evolve(
            job.sampling, max_new_tokens=len(result.tokens) + 1
        )
        return attrs.evolve(job, answers=answers, sampling=sampling)

    def no_pass(logits_to_keep, **_):
        return SimpleNamespace(logits=torch.zeros(1, len(logits_to_keep), NARROW))

    def run(engine, jobs, real=Engine.run):
        results = list(map(made_up, jobs))
        engine.model.forward = no_pass
        real(engine, list(map(narrowed, jobs, results)))
        return results

    def load(engine, *arguments, real=Engine.__init__):
        real(engine, *arguments)
        assert engine.tree  # laying out the weights is no work for each decision

    Engine.run, Engine.__init__ = run, load


def log_cpu_seconds():
    """Of all threads, in each event of a run's log."""
    add_level = structlog.processors.add_log_level
    structlog.processors.add_log_level = lambda logger, level, event: add_level(
        logger, level, event | {"cpu": time.process_time()}
    )


def measure(folder, mode, rounds):
    experiment = pdflow.Experiment(
        games=GAMES_BY_ROUNDS[rounds],
        rounds=rounds,
        decoding={"mode": mode},
        players=[{"name": "model", "model": SMOL}, *({"strategy": name} for name in CLASSICS)],
    )
    run = pdflow.run(experiment, out=folder / "run", cache=folder / "cache", device="cpu")
    events = map(json.loads, (run.path / "log.jsonl").read_text().splitlines())
    at = {event["event"]: event for event in events}
    first, last = at["model_loaded"], at["run_finished"]
    began, ended = (datetime.fromisoformat(event["timestamp"]) for event in (first, last))
    decisions = sum(row["player"] == "model" for row in run.rows())
    wall, cpu = (
        decisions / (ended - began).total_seconds(),
        decisions / (last["cpu"] - first["cpu"]),
    )
    figures = f"{rounds:>7}{decisions:>11,}{run.computed:>10,}{wall:>10,.0f}{cpu:>14,.0f}"
    print(f"{mode:<9}{figures}  {run.digest[:19]}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", choices=("choice", "generate"))
    parser.add_argument("--rounds", choices=GAMES_BY_ROUNDS, type=int)
    options = parser.parse_args()
    leave_out_the_forward_pass()
    log_cpu_seconds()
    print(f"{'mode':<9} rounds  decisions  requests  a second  a CPU second  digest")
    for rounds in [options.rounds] if options.rounds else GAMES_BY_ROUNDS:
        for mode in [options.mode] if options.mode else ("choice", "generate"):
            with tempfile.TemporaryDirectory() as folder:
                measure(Path(folder), mode, rounds)


if __name__ == "__main__":
    main()
