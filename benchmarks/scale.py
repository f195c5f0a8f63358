"""Whole commands: warm against cold, a million rounds beside Axelrod, and ten times the study."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from pdflow.analyses.study import CLASSICS
from pdflow.experiment.loading import load
from pdflow.models.identity import pin_note
from pdflow_cache.request import Completion
from pdflow_cache.store import Store

PLAYERS = "".join(f'[[players]]\nstrategy = "{name}"\n' for name in CLASSICS)
AXELROD = """
import axelrod as a, time
kinds = [a.Cooperator, a.Defector, a.Grudger, a.TitForTat]
kinds += [lambda p=p: a.Random(p) for p in (0.5, 0.75, 0.25)]
began = time.perf_counter()
for first in kinds:
    for second in kinds:
        match = a.Match((first(), second()), turns={rounds}, seed=0)
        for _ in range({games}):
            match.play()
            match.final_score()
print(f"Axelrod's Match, import excluded: {{time.perf_counter() - began:.1f}} s")
"""


def measure(label, folder, *arguments, program=("-m", "pdflow")):
    """Print a command's seconds and its peak memory, sampled every 10 ms."""
    began, peak = time.perf_counter(), 0
    command = [sys.executable, *program, *map(str, arguments)]
    process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.01)
    if process.returncode:
        sys.exit(f"{label} failed")
    seconds = time.perf_counter() - began
    print(f"{label:<44}{seconds:>8.2f} s{peak / 1e6:>8.0f} MB", flush=True)
    return seconds


def warm_against_cold(folder):
    model = '[[players]]\nmodel = "HuggingFaceTB/SmolLM2-135M-Instruct"\nmode = "choice"\n'
    (folder / "e.toml").write_text(model + PLAYERS)
    cold, warm = (
        measure(f"{name} run", folder, "run", "e.toml", "--out", name, "--cache", "cache")
        for name in ("cold", "warm")
    )
    print(f"warm is {cold / warm:.0f}x as fast")


def million_rounds(folder):
    for games, rounds in (2041, 10), (21, 1000):
        text = f'prompts = ["plain"]\ngames = {games}\nrounds = {rounds}\n{PLAYERS}'
        (folder / "e.toml").write_text(text)
        label = f"{49 * games:,} classic games of {rounds:,} rounds"
        measure(label, folder, "run", "e.toml", "--out", f"r{rounds}", "--cache", "cache")
        subprocess.run(
            [sys.executable, "-c", AXELROD.format(games=games, rounds=rounds)], check=True
        )


async def simulated(self, request):
    """Stands in for the models, so that only pdflow's own work is timed."""
    chance = random.Random(request.key)
    own, other = chance.choices(["Cooperate", "Defect"], k=2)
    rendered = "\n".join(message.content for message in request.messages)
    return Completion(rendered, text=f"['{own}', '{other}']" if "list" in rendered else own)


def ten_times_the_study(folder):
    preset = subprocess.check_output([sys.executable, "-m", "pdflow", "init", "paper-small"])
    for games in 5, 50:
        cache = folder / f"cache-{games}"  # or the larger run would start partly warm
        with Store(cache) as store:
            for source in load("paper-small").sources.values():
                store.add_note(pin_note(source.model), "0" * 40)
        (folder / "e.toml").write_bytes(preset.replace(b"games = 5", b"games = %d" % games))
        run, launcher = f"games-{games}", (__file__, "--simulated")
        print(f"paper-small with {games} games a pair and simulated models")
        measure("  run", folder, "run", "e.toml", "--out", run, "--cache", cache, program=launcher)
        for command in "replay", "audit", "export", "report":
            measure(f"  {command}", folder, command, run)
        print(f"  report.html: {(folder / run / 'report.html').stat().st_size / 1e6:.1f} MB")


def main():
    if sys.argv[1:2] == ["--simulated"]:
        from pdflow import cli
        from pdflow.models.service import Service

        Service.complete = simulated
        del sys.argv[1]
        cli.main()
    parts = {"warm": warm_against_cold, "million": million_rounds, "study": ten_times_the_study}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    for name in [only] if only else parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
