"""The host's work alone: cold runs on the local back end, with the forward pass left out.

To time another release, put its three package folders first on PYTHONPATH.
"""

import argparse
import asyncio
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
from pdflow.prompts.builtin import BUILT_IN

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


def play(**keys):
    """Return a cold run's digest, model decisions and requests, and its seconds and CPU seconds."""
    with tempfile.TemporaryDirectory() as folder:
        out, cache = Path(folder, "run"), Path(folder, "cache")
        run = pdflow.run(pdflow.Experiment(**keys), out=out, cache=cache, device="cpu")
        events = map(json.loads, (out / "log.jsonl").read_text().splitlines())
        at = {event["event"]: event for event in events}
        first, last = at["model_loaded"], at["run_finished"]
        began, ended = (datetime.fromisoformat(event["timestamp"]) for event in (first, last))
        return SimpleNamespace(
            digest=run.digest[:19],
            decisions=sum(row["player"] == "model" for row in run.rows()),
            requests=run.computed,
            seconds=(ended - began).total_seconds(),
            cpu_seconds=last["cpu"] - first["cpu"],
        )


def row(label, rounds, run, count):
    """Print a run, with the rate of `count`: its decisions or its requests."""
    sizes = f"{rounds:>7}{run.decisions:>11,}{run.requests:>10,}"
    rates = f"{count / run.seconds:>10,.0f}{count / run.cpu_seconds:>14,.0f}"
    print(f"{label:<9}{sizes}{rates}  {run.digest}", flush=True)


def tournament(mode, rounds):
    players = [{"name": "model", "model": SMOL}, *({"strategy": name} for name in CLASSICS)]
    games = GAMES_BY_ROUNDS[rounds]
    run = play(games=games, rounds=rounds, decoding={"mode": mode}, players=players)
    row(mode, rounds, run, run.decisions)


async def three_calls(view, context):
    """Ask two questions at once, and then for the move. Each has the plain prompt's length."""
    history = "; ".join(
        f"Round {n}: Player 1: {LABELS[own == 'D']}, Player 2: {LABELS[other == 'D']}"
        for n, (own, other) in enumerate(zip(view.own, view.opponent, strict=True), 1)
    )

    def ask(question):
        user = f"You are Player 1. Here is the game history so far: {history} {question}"
        system = {"role": "system", "content": BUILT_IN["plain"].system}
        return context.ask([system, {"role": "user", "content": user}])

    guess, plan = await asyncio.gather(
        ask("Will Player 2 'Cooperate' or 'Defect' next? Respond only with a single word."),
        ask("What is your plan for the rest of the game? Respond only with a single word."),
    )
    context.memory["plan"] = plan
    move = await ask(f"You expect '{guess}' and plan '{plan}'. Do you 'Cooperate' or 'Defect'?")
    return "D" if "Defect" in move else "C"


def agent_and_prompted_player(games=1000, rounds=10):
    """Both write their replies, so that no two games share a request."""
    rates = {}
    for label, keys in {"prompted": {}, "agent": {"agent": three_calls}}.items():
        run = play(
            games=games,
            rounds=rounds,
            prompts=["plain"],
            groups=[["model", "random"]],
            decoding={"mode": "generate"},
            players=[{"name": "model", "model": SMOL, **keys}, {"strategy": "random"}],
        )
        row(label, rounds, run, run.requests)
        rates[label] = run.requests / run.cpu_seconds
    print(f"The agent's rate is {rates['agent'] / rates['prompted']:.2f} of the prompted player's.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", choices=("choice", "generate"))
    parser.add_argument("--rounds", choices=GAMES_BY_ROUNDS, type=int)
    parser.add_argument("--agent", action="store_true", help="compare an agent's requests a second")
    options = parser.parse_args()
    leave_out_the_forward_pass()
    log_cpu_seconds()
    print(f"{'':<9} rounds  decisions  requests  a second  a CPU second  digest")
    if options.agent:
        agent_and_prompted_player()
        return
    for rounds in [options.rounds] if options.rounds else GAMES_BY_ROUNDS:
        for mode in [options.mode] if options.mode else ("choice", "generate"):
            tournament(mode, rounds)


if __name__ == "__main__":
    main()
