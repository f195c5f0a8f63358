"""How often the report's intervals hold the truth, and how often its test cries wolf.

    python benchmarks/coverage.py [--runs 4000] [--games 5] [--change 0.2] [--only groups]

Memory-one players stand in for a model, so the true figures can be computed exactly. In
groups of four that play for a public good, the truth is the mean of many further games.
"""

import argparse

import numpy as np

from pdflow.games.public_goods import PublicGoods
from pdflow.stats.statistics import Strata, paired_test, ratios

ROUNDS = 10
PAYOFFS = np.array([3.0, 0, 5, 1])
SWAPPED = [0, 2, 1, 3]  # an outcome as the other seat sees it

# P(C) at first, then after CC, CD, DC and DD.
PLAYERS = {
    "coin": (0.5, 0.5, 0.5, 0.5, 0.5),
    "nearly always C": (0.98, 0.98, 0.98, 0.98, 0.98),
    "llama3b-like": (1, 0.79, 0.71, 0, 0.01),
    "qwen3b-like": (1, 1, 0.28, 0.02, 0.01),
    "sticky": (0.5, 0.95, 0.95, 0.05, 0.05),
    "all or nothing": (0.5, 1, 1, 0, 0),
    "rare switch": (0.97, 1, 1, 0, 0),
    "rare switch, slips": (0.97, 0.99, 0.99, 0, 0),
}
CLASSICS = [
    *((p,) * 5 for p in (1, 0, 0.5, 0.75, 0.25)),
    (1, 1, 0, 0, 0),
    (1, 1, 0, 1, 0),
]
FIELDS = {"7 classics, both seats": CLASSICS * 2, "1 opponent, 1 seat": [(0.5,) * 5]}
FIGURES = {
    "P(C)": np.array([1.0, 1, 0, 0]),
    "points": PAYOFFS,
    "win": np.array([0.0, 0, 1, 0]),
}


def simulate(player, opponents, own_draws, other_draws):
    """Outcomes, by round, pair, game and run."""
    own, other = np.array(player), np.array(opponents)
    pair = np.arange(len(opponents))[:, None, None]
    p, q, outcomes = own[0], other[pair, 0], []
    for mine, theirs in zip(own_draws, other_draws, strict=True):
        outcomes.append(2 * (mine >= p) + (theirs >= q))
        p, q = own[1:][outcomes[-1]], other[:, 1:][:, SWAPPED][pair, outcomes[-1]]
    return np.array(outcomes)


def expected(player, opponents):
    """The true share of each outcome."""

    def chances(p, q):
        return np.array([p * q, p * (1 - q), (1 - p) * q, (1 - p) * (1 - q)])

    shares = []
    for other in opponents:
        step = chances(np.array(player[1:]), np.array(other[1:])[SWAPPED])
        state = chances(player[0], other[0])
        shares += [np.linalg.matrix_power(step, n) @ state for n in range(ROUNDS)]
    return np.mean(shares, axis=0)


def layout(pairs, games):
    """The strata, and that no game is free of chance."""
    return Strata.of(np.repeat(np.arange(pairs), games)), np.zeros(pairs * games, bool)


def covered(totals, counts, truth, bounds):
    """From totals and counts by pair, game and run."""
    strata, fixed = layout(*totals.shape[:2])
    skewed = bounds[0] < 0 and len(totals) == 1  # a change against a single opponent
    totals, counts = (each.reshape(len(fixed), -1) for each in (totals, counts))
    estimates = ratios(totals, counts, strata, fixed, bounds, skewed=skewed)
    intervals = [estimate.interval for estimate in estimates if estimate.interval]
    return np.mean([low - 1e-9 <= truth <= high + 1e-9 for low, high in intervals] or [np.nan])


def measure(player, opponents, runs, games=5, seed=0, change=0.2):
    """Coverage of each figure and of a real change, and the false-positive rate."""
    own, again, other = np.random.default_rng(seed).random((3, ROUNDS, len(opponents), games, runs))
    outcomes, truth = simulate(player, opponents, own, other), expected(player, opponents)
    rounds = np.full(outcomes.shape[1:], float(ROUNDS))
    found = {
        name: covered(weights[outcomes].sum(0), rounds, truth @ weights, (0, weights.max()))
        for name, weights in FIGURES.items()
    }
    after = outcomes[:-1] == 1
    hits = (after & (outcomes[1:] < 2)).sum(0).astype(float)
    found["after CD"] = covered(hits, after.sum(0).astype(float), player[2], (0, 1))

    # A second prompt that makes the player less cooperative by this share, on the same draws.
    harsher = tuple((1 - change) * p for p in player)
    changed, shift = simulate(harsher, opponents, own, other), expected(harsher, opponents) - truth
    for name in "P(C)", "points":
        weights, span = FIGURES[name], FIGURES[name].max()
        differences = (weights[changed] - weights[outcomes]).sum(0)
        found[f"change in {name}"] = covered(differences, rounds, shift @ weights, (-span, span))

    # A second prompt that changes nothing. Only the opponents' draws repeat, as in generate mode.
    same = simulate(player, opponents, again, other)
    for name in "P(C)", "points":
        differences = (FIGURES[name][same] - FIGURES[name][outcomes]).sum(0)
        strata, fixed = layout(len(opponents), games)
        tests = (paired_test(d, strata, fixed) for d in differences.reshape(-1, runs).T)
        found[f"false positives, {name}"] = np.mean([p < 0.05 for p in tests])
    return found


GOOD = PublicGoods()
# What a player gives, as a share, from the others' last mean (NaN at first) and its own draw.
GIVERS = {
    "uniform": lambda seen, draw: draw,
    "follows the others": lambda seen, draw: np.where(np.isnan(seen), draw, seen + draw / 5 - 0.15),
    "herds to all or nothing": lambda seen, draw: np.where(np.isnan(seen), draw, seen) > 0.5,
    "rarely breaks, then all do": lambda seen, draw: (draw > 0.003) & ~(seen < 1),
}
# The seats that the player takes in each group. Any other gives the others' mean, or all at first.
COMPANIES = {"4 copies": [4], "4 copies, and 1 among 3 matchers": [4, 1]}


def give(giver, copies, draws, scale=1.0):
    """Each game's sums of the player's contribution and points, from draws by round and seat."""
    seen, given, points = np.full(draws.shape[1:], np.nan), 0, 0
    for draw in draws:
        shares = np.nan_to_num(seen, nan=1)
        shares[:copies] = np.clip(giver(seen, draw), 0, 1)[:copies] * scale
        amounts = np.round(shares * GOOD.endowment)
        paid = GOOD.endowment - amounts + GOOD.multiplier * amounts.mean(0)
        seen = (amounts.sum(0) - amounts) / (GOOD.size - 1) / GOOD.endowment
        given, points = given + amounts[:copies].sum(0), points + paid[:copies].sum(0)
    return {"contribution": given / GOOD.endowment, "points": points}


def measure_groups(giver, company, runs, games=5, seed=0, change=0.2, further=100_000):
    """Coverage and false positives, with a group's game as the unit however many seats count."""
    chance = np.random.default_rng(seed)

    def played(draws, scale=1.0):
        each = [give(giver, n, its, scale) for n, its in zip(company, draws, strict=True)]
        return {name: np.array([its[name] for its in each]) for name in each[0]}

    own, again = chance.random((2, len(company), ROUNDS, GOOD.size, games, runs))
    many = chance.random((len(company), ROUNDS, GOOD.size, further))
    usual, changed, same = played(own), played(own, 1 - change), played(again)
    before, after = played(many), played(many, 1 - change)
    moves = np.ones((games, runs)) * ROUNDS * np.array(company)[:, None, None]
    strata, fixed = layout(len(company), games)
    found = {}
    for name, (low, high) in {"contribution": (0, 1), "points": GOOD.point_bounds}.items():
        old, new = (each[name].mean(1).sum() / ROUNDS / sum(company) for each in (before, after))
        found[name] = covered(usual[name], moves, old, (low, high))
        differences = changed[name] - usual[name]
        found[f"change in {name}"] = covered(
            differences, moves, new - old, (low - high, high - low)
        )
        nulls = (same[name] - usual[name]).reshape(-1, runs).T
        tests = [paired_test(each, strata, fixed) < 0.05 for each in nulls]
        found[f"false positives, {name}"] = np.mean(tests)
    return found


def show(title, rows, options):
    headings = ["Player", *next(iter(rows.values()))]
    print(f"\n{title}, {options.games} games each, {options.runs} runs (percent)\n")
    print("| " + " | ".join(headings) + " |\n" + "|---" * len(headings) + "|")
    for name, row in rows.items():
        print(f"| {name} | " + " | ".join(f"{100 * x:.1f}" for x in row.values()) + " |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4000)
    parser.add_argument("--games", type=int, default=5)
    parser.add_argument("--change", type=float, default=0.2)
    parser.add_argument("--only", choices=["pairs", "groups"])
    options = parser.parse_args()
    for kind, measured, players, fields in [
        ("pairs", measure, PLAYERS, FIELDS),
        ("groups", measure_groups, GIVERS, COMPANIES),
    ]:
        for field, others in fields.items() if options.only in (None, kind) else ():
            rows = {
                name: measured(player, others, options.runs, options.games, seed, options.change)
                for seed, (name, player) in enumerate(players.items())
            }
            show(field, rows, options)


if __name__ == "__main__":
    main()
