"""How often the report says that an effect holds across wordings, and what its intervals cover.

    python benchmarks/across.py [--runs 1000] [--games 5]

A stand-in for a model cooperates with a probability that depends on the prompt and the wording,
so the true changes are known. Its games go straight into the table of moves. As in a real run, all
conditions share their draws, and two models do not.
"""

import argparse
import math
from functools import cache
from pathlib import Path

import numpy as np

from pdflow.analyses.across import across
from pdflow.analyses.analysis import Dataset
from pdflow.analyses.between import between
from pdflow.analyses.comparisons import comparisons, effects
from pdflow.analyses.expected import Expected
from pdflow.analyses.measures import P_COOPERATE, tally
from pdflow.analyses.moves import (
    Answer,
    Asking,
    ConditionInfo,
    PlayerInfo,
    Stratum,
    tabulate,
)
from pdflow.analyses.results import is_clear
from pdflow.experiment.loading import build
from pdflow.games.matrix import Matrix
from pdflow.players.classics import CLASSICS

ROUNDS = 10
OPPONENTS = "t4t", "defect"
ASKING = Asking(scores_only=True)


def normal(mean, deviation):
    return lambda chance, wordings: chance.normal(mean, deviation, wordings)


def either_way(chance, wordings):
    return chance.choice([-0.15, 0.15], wordings)


CASES = [
    *(("mean 0, SD 15", 0, normal(0, 0.15), wordings, False, 1) for wordings in (4, 8, 16)),
    ("mean 0, SD 15, expected values", 0, normal(0, 0.15), 4, True, 0.25),
    *(("+15 or -15", 0, either_way, wordings, False, 0.5) for wordings in (4, 6)),
    *(("mean +20, SD 8", 0.2, normal(0.2, 0.08), wordings, False, 0.25) for wordings in (4, 8)),
]
"""A name, the mean change in P(C), a way to draw each wording's, the number of wordings, whether
the moves are scored, and the share of `--runs` to spend."""


@cache
def design(wordings):
    """An experiment that marks its wordings as a sample, and names the primary comparison."""
    keys = {
        "players": [{"strategy": name} for name in OPPONENTS],
        "vary": {"wording": {str(n): {"seed": n} for n in range(wordings)}},
        "across": ["wording"],
        "primary": {"level": "tom"},
    }
    return build(keys, Path()).design


def stratum(condition, model, opponent, p, draws, scored):
    """Play games in which the model cooperates with probability `p`."""
    own = ["".join(game) for game in np.where(draws < p, "C", "D")]
    actions = [(line, "C" + line[:-1] if opponent == "t4t" else "D" * ROUNDS) for line in own]
    answer = Answer("-", "O", False, True, p_cooperate=p if scored else np.nan)
    return Stratum(
        condition=condition,
        players=(model, opponent),
        numbers=range(len(own)),
        actions=actions,
        intended=actions,
        answers={1: [answer] * draws.size},
    )


def dataset(chance, games, policies, scored=False):
    """Simulate a run. `policies` gives each model's P(C) by prompt and wording."""
    players = {name: PlayerInfo(False, CLASSICS[name]) for name in OPPONENTS}
    players |= dict.fromkeys(policies, PlayerInfo(True, asking=ASKING))
    draws = {(m, o): chance.random((games, ROUNDS)) for m in policies for o in OPPONENTS}
    wordings = len(next(iter(policies.values()))["plain"])
    conditions, strata = [], []
    for prompt in "plain", "tom":
        for wording in range(wordings):
            name = f"{prompt},{wording}"
            conditions.append(
                ConditionInfo(
                    name=name,
                    prompt=prompt,
                    factors={"wording": str(wording)},
                    game=Matrix.symmetric(),
                    rounds=ROUNDS,
                    players=players,
                )
            )
            for (model, opponent), its in draws.items():
                p = policies[model][prompt][wording]
                strata.append(stratum(name, model, opponent, p, its, scored))
    sample = design(wordings) if wordings > 1 else None
    return Dataset(moves=tabulate(conditions, strata), design=sample)


def policy(level, changes):
    """Put P(C) under the two prompts on either side of `level`, each wording's change apart."""
    half = np.clip(changes / 2, -0.35, 0.35)
    return {"plain": level - half, "tom": level + half}


def covers(estimate, truth):
    return estimate.interval[0] <= truth <= estimate.interval[1]


def across_run(chance, games, mean, changes, wordings, scored):
    """Tell whether it holds, depends and covers, and how the same run fares without `across`."""
    data = dataset(chance, games, {"model": policy(0.5, changes(chance, wordings))}, scored)
    count = Expected.of(data).tally if scored else tally
    [row] = across(effects(data.comparisons, count, [P_COOPERATE]))
    [by_game] = effects([next(comparisons(data.compared))], count, [P_COOPERATE])
    verdicts = row.verdict == "holds", row.verdict == "depends"
    by_level = covers(row.effect.change, mean)
    return *verdicts, by_level, is_clear(by_game.row), covers(by_game.change, mean)


def between_run(chance, games, wordings, scored):
    """Tell whether the differences of two models' P(C), and of their effects, are covered."""

    def changes(mean):
        return mean + chance.normal(0, 0.1 if wordings > 1 else 0, wordings)

    policies = {"a": policy(0.6 + changes(0) / 4, changes(0.2)), "b": policy(0.5, changes(0.05))}
    rows = between(dataset(chance, games, policies, scored))
    figures, effect = (row for row in rows if row.measure == P_COOPERATE.key)
    return covers(figures.difference, 0.1), covers(effect.difference, 0.15)


def shares(runs, one_run, *args):
    """Return the percentage of runs in which each of the answers was yes, as cells."""
    chance = np.random.default_rng(0)
    found = 100 * np.mean([one_run(chance, *args) for _ in range(runs)], axis=0)
    return " | ".join(f"{share:.1f}" for share in found)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--games", type=int, default=5)
    args = parser.parse_args()
    print("| Changes | Wordings | Runs | Holds | Depends | Covered | By game: stated | covered |")
    for name, mean, changes, wordings, scored, share in CASES:
        runs = math.ceil(share * args.runs)
        cells = shares(runs, across_run, args.games, mean, changes, wordings, scored)
        print(f"| {name} | {wordings} | {runs:,} | {cells} |", flush=True)
    print("\n| Values | Wordings | Runs | Covered, P(C) | Covered, effect |")
    for wordings, scored, share in (1, False, 1), (1, True, 0.25), (4, False, 0.5):
        runs = math.ceil(share * args.runs)
        cells = shares(runs, between_run, args.games, wordings, scored)
        values = "expected" if scored else "as played"
        print(f"| {values} | {wordings} | {runs:,} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
