"""Whether the report finds a planted effect, passes over an idle factor, and covers the truth.

    python benchmarks/factors.py [--runs 2000] [--games 5]

A memory-one player stands in for a model, so the true changes can be computed exactly.
"""

import argparse
import runpy
from itertools import product
from pathlib import Path

import numpy as np

from pdflow.analyses.comparisons import comparisons, effects, interactions
from pdflow.analyses.moves import ConditionInfo, PlayerInfo, Stratum, groups, tabulate
from pdflow.analyses.results import is_clear
from pdflow.games.matrix import Matrix

MEMORY_ONE = runpy.run_path(str(Path(__file__).with_name("coverage.py")))
OPPONENTS, ROUNDS = MEMORY_ONE["CLASSICS"], MEMORY_ONE["ROUNDS"]
FIGURES = {"p_cooperate": MEMORY_ONE["FIGURES"]["P(C)"], "points_per_round": MEMORY_ONE["PAYOFFS"]}
PLAYER = np.array([0.9, 0.9, 0.5, 0.6, 0.3])
FACTORS = "planted", "partner", "idle"
LEVELS = list(product((0, 1), repeat=3))
KEPT = {(0, 0): 1, (0, 1): 1, (1, 0): 0.8, (1, 1): 0.4}
"""What is left of each P(C), by the first two factors. The partner acts only with the planted."""


def truth(row):
    """The mean over all conditions of the figure, signed by the levels of the row's factors."""
    named = [FACTORS.index(row[key]) for key in ("factor", "other_factor") if key in row]
    total = 0
    for levels in LEVELS:
        shares = MEMORY_ONE["expected"](tuple(PLAYER * KEPT[levels[:2]]), OPPONENTS)
        total += np.prod([2 * levels[i] - 1 for i in named]) * shares @ FIGURES[row["measure"]]
    return total / (len(LEVELS) / 2 ** len(named))


def _letters(flags):
    return "".join("CD"[flag] for flag in flags)


def one_run(chance, games):
    """The rows of `effects` and of `interactions`."""
    *own, other = chance.random((3, ROUNDS, len(OPPONENTS), games, 1))
    players = dict.fromkeys(["model", *map(str, range(len(OPPONENTS)))], PlayerInfo(True))
    conditions, strata = [], []
    for levels in LEVELS:
        name, factors = str(levels), dict(zip(FACTORS, map(str, levels), strict=True))
        conditions.append(
            ConditionInfo(
                name=name, prompt="", factors=factors, game=Matrix.symmetric(), players=players
            )
        )
        # The idle factor changes the player's draws, as another wording does in generate mode.
        player = tuple(PLAYER * KEPT[levels[:2]])
        outcomes = MEMORY_ONE["simulate"](player, OPPONENTS, own[levels[2]], other)
        for opponent, its in enumerate(outcomes[..., 0].transpose(1, 2, 0)):
            actions = [(_letters(game // 2), _letters(game % 2)) for game in its]
            strata.append(
                Stratum(
                    condition=name,
                    players=("model", str(opponent)),
                    numbers=range(games),
                    actions=actions,
                    intended=actions,
                    seats=[1],
                )
            )
    every = list(groups(tabulate(conditions, strata)))
    found = effects(comparisons(every)) + effects(interactions(every))
    return [each.row for each in found]


def measure(runs, games=5, seed=0):
    """By factors and measure: the truth, and the shares of runs that found and that covered it."""
    chance, found = np.random.default_rng(seed), {}
    for rows in zip(*(one_run(chance, games) for _ in range(runs)), strict=True):
        name = " x ".join(rows[0][key] for key in ("factor", "other_factor") if key in rows[0])
        true, ends = truth(rows[0]), np.array([row["change_ci"] for row in rows])
        found[name, rows[0]["measure"]] = {
            "truth": true,
            "found": np.mean([is_clear(row) for row in rows]),
            "p < 0.05": np.mean([row["p_value"] < 0.05 for row in rows]),
            "covered": np.mean((ends[:, 0] <= true) & (true <= ends[:, 1])),
        }
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--games", type=int, default=5)
    options = parser.parse_args()
    print("| Factor | Measure | True change | Found | Uncorrected p < 0.05 | Covered |")
    print("|---" * 6 + "|")
    for (name, key), row in measure(options.runs, options.games).items():
        true, *shares = row.values()
        print(f"| {name} | {key} | {true:z.3f} |", *(f"{100 * each:.1f} |" for each in shares))


if __name__ == "__main__":
    main()
