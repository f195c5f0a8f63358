"""How often the intervals of strategy shares hold the share that was planted."""

import argparse
import random
import sys
from collections import Counter
from pathlib import Path

from pdflow.analyses.strategies import strategies

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from simulated import group_of, log

MIXTURE = {"defect": 0.4, "t4t": 0.35, "gt-either": 0.2, "cooperate": 0.05}
DESIGNS = {  # subjects, games of each, their fewest and most rounds, error rate
    "40 subjects, 8 games of 1 to 6 rounds": (40, 8, (1, 6), 0.08),
    "100 games of 1 to 6 rounds": (100, 1, (1, 6), 0.08),
    "20 games of 10 rounds": (20, 1, (10, 10), 0.15),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=400, help="how many to simulate of each design")
    logs = parser.parse_args().logs
    for title, (subjects, games, rounds, error) in DESIGNS.items():
        held, fitted = Counter(), 0
        for seed in range(logs):
            names = random.Random(-1 - seed).choices(
                *zip(*MIXTURE.items(), strict=True), k=subjects
            )
            played, who = log(names, games, rounds, error, seed)
            rows = [each.row for each in strategies(group_of(played, subjects=who)) if each.fits]
            fitted += bool(rows)
            for row in rows:
                truth = sum(MIXTURE.get(name, 0) for name in row["candidates"])
                low, high = row["share_ci"]
                held.update(row["candidates"] * (low - 1e-9 <= truth <= high + 1e-9))
        coverage = (f"{name} {count / fitted:.1%}" for name, count in held.items())
        print(title, f"{fitted} of {logs} fit", *coverage, sep="; ")


if __name__ == "__main__":
    main()
