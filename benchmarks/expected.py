"""How often the intervals of expected values hold the truth, and how wide they are.

    python benchmarks/expected.py [--runs 400] [--field seven] [--games 3 5] [--probe DIR]

Policies given as functions of the whole history stand in for a model. Their true figures come from
walking every history of ten rounds. With `--probe`, the policies are a real model's, from seat 1
under the first two conditions of a folder that `pdflow probe` wrote at temperature 1.
"""

import argparse
from functools import cache
from itertools import permutations

import numpy as np
from scipy.special import expit

import pdflow
from pdflow.analyses import study
from pdflow.analyses.aivat import Chance, Matchup, Seat, corrected
from pdflow.analyses.expected import corrected_totals
from pdflow.games.matrix import OUTCOMES
from pdflow.players.classics import CLASSICS
from pdflow.stats.statistics import Allowance, Strata, ratio_with_allowance, ratios

ROUNDS = 10
SWAPPED = np.array([0, 2, 1, 3])  # an outcome as the other seat sees it
FIGURES = {"P(C)": np.array([1.0, 1, 0, 0]), "points": np.array([3.0, 0, 5, 1])}
FIELDS = {"seven": study.CLASSICS, "random": ["random"], "t4t": ["t4t"]}


def opening(first, later):
    """A policy takes past outcomes, by round and then in any shape, and gives P(C)."""
    return lambda past: later(past) if len(past) else np.full(past.shape[1:], first)


def memory_one(first, *after):
    return opening(first, lambda past: np.array(after)[past[-1]])


def fading(past):
    weights = 0.7 ** np.arange(len(past))[::-1]
    mood = np.tensordot(weights, 0.8 - 2.2 * (past // 2) - 1.3 * (past % 2), 1)
    return expit(1.5 - 0.15 * len(past) + mood)


def erratic(past):
    whim = np.sin(12.9898 * (np.tensordot(4.0 ** np.arange(len(past)), past, 1) + 4 ** len(past)))
    return expit(1.2 * whim + 1.5 * (1 - past[-1] // 2 - past[-1] % 2))


PLAYERS = {
    "coin": memory_one(0.5, 0.5, 0.5, 0.5, 0.5),
    "llama3b-like": memory_one(1, 0.79, 0.71, 0, 0.01),
    "sticky": memory_one(0.5, 0.95, 0.95, 0.05, 0.05),
    "rare switch": memory_one(0.97, 1, 1, 0, 0),
    "rare slip": memory_one(0.995, 0.995, 0.995, 0, 0),
    "share": opening(0.7, lambda past: 0.9 - 0.8 * (past % 2).mean(0)),
    "three strikes": lambda past: np.where((past % 2).sum(0) >= 3, 0.05, 0.9),
    "fading": fading,
    "erratic": opening(0.7, erratic),
    "first move": opening(0.5, lambda past: np.where(past[0] // 2, 0.1, 0.9)),
    "rare first move": opening(0.97, lambda past: (past[0] < 2) * (0.9 - 0.7 * (past[-1] % 2))),
}
GREEDY = {"greedy fading": fading, "greedy erratic": PLAYERS["erratic"]}


def probed(folder):
    """Its policy under each condition, and the rounds that it covers."""
    tables, rows = {}, [row for row in pdflow.load_run(folder).rows() if row["seat"] == 1]
    for row in rows:
        past = map(str.__add__, row["own_history"], row["opponent_history"])
        table = tables.setdefault(row["condition"], {})
        table[sum((OUTCOMES.index(o) + 1) * 4**i for i, o in enumerate(past))] = row["p_cooperate"]

    def policy(table):
        chances = np.array([table[place] for place in range(len(table))])
        return lambda past: chances[np.tensordot(4 ** np.arange(len(past)), past + 1, 1)]

    return {name: policy(its) for name, its in tables.items()}, max(row["round"] for row in rows)


def play(policy, strategy, draws):
    """Outcomes and the player's P(C), by round, run and game."""
    past, chances = np.zeros((0, *draws.shape[2:]), int), []
    memory = np.zeros(draws.shape[2:], int)
    for mine, theirs in draws:
        chances.append(policy(past))
        outcome = 2 * (mine >= chances[-1]) + (theirs >= np.array(strategy.p_cooperate)[memory])
        memory, past = np.array(strategy.after)[memory, SWAPPED[outcome]], np.r_[past, [outcome]]
    return past, np.array(chances)


@cache
def truth(policy, strategy, rounds):
    """The share of each outcome, over all histories."""
    past, memory, weight, counts = np.zeros((0, 1), int), np.zeros(1, int), np.ones(1), 0
    while True:
        p, q = policy(past), np.array(strategy.p_cooperate)[memory]
        reached = (weight * np.array([p * q, p * (1 - q), (1 - p) * q, (1 - p) * (1 - q)])).T
        counts += reached.sum(0)
        if len(past) == rounds - 1:
            return counts / rounds
        line, outcome = np.nonzero(reached)
        past, weight = np.r_[past[:, line], [outcome]], reached[line, outcome]
        memory = np.array(strategy.after)[memory[line], SWAPPED[outcome]]


def condition(policy, opponents, draws):
    """For each figure: the truth, the played totals by game and run, and each run's `figure`."""
    seats = [Seat(name, CLASSICS[name]) for name in opponents]
    played = [play(policy, seat.strategy, its) for seat, its in zip(seats, draws, strict=True)]
    _, rounds, _, runs, games = draws.shape

    def matchups(run):
        for seat, (outcomes, chances) in zip(seats, played, strict=True):
            own = Seat("model", p_cooperate=chances[:, run].T.ravel())
            yield Matchup((own, seat), np.full(games, rounds), outcomes[:, run].T.ravel())

    every = [corrected(list(matchups(run)), Chance(rounds)) for run in range(runs)]
    shares = np.mean([truth(policy, seat.strategy, rounds) for seat in seats], 0)
    return {
        name: (
            shares @ values,
            np.concatenate([values[outcomes].sum(0).T for outcomes, _ in played]),
            [corrected_totals("model", each, np.array([values, values])) for each in every],
        )
        for name, values in FIGURES.items()
    }


def prompts(player):
    """The second makes the player a fifth less cooperative, before a greedy one picks its move."""
    if policy := GREEDY.get(player):
        return [lambda past, x=x: 1.0 * (x * policy(past) > 0.5) for x in (1, 0.8)]
    return PLAYERS[player], lambda past: 0.8 * PLAYERS[player](past)


def measure(policies, opponents, runs, games, seed=0, length=ROUNDS):
    """For each figure and its change: the coverage, and the mean width over the played one's."""
    draws = np.random.default_rng(seed).random((len(opponents), length, 2, runs, games))
    strata = Strata.of(np.repeat(np.arange(len(opponents)), games))
    rounds = np.full((len(opponents) * games, runs), float(length))

    def judged(true, totals, figures, bounds):
        skewed = bounds[0] < 0 and len(opponents) == 1
        played = ratios(totals, rounds, strata, rounds < 0, bounds, skewed=skewed)
        played = [estimate.interval for estimate in played]
        ends = np.array(
            [ratio_with_allowance(t, n, strata, bounds, d)[0].interval for t, n, d in figures]
        )
        held = (ends[:, 0] - 1e-9 <= true) & (true <= ends[:, 1] + 1e-9)
        return held.mean(), np.diff(ends).mean() / np.diff(played).mean()

    before, after = (condition(policy, opponents, draws) for policy in policies)
    found = {}
    for name, values in FIGURES.items():
        (a, old_played, old), (b, new_played, new) = before[name], after[name]
        found[name] = judged(a, old_played, old, (0, values.max()))
        paired = [
            (y - x, n, Allowance.of_change([added], [taken], 1))
            for (x, n, taken), (y, _, added) in zip(old, new, strict=True)
        ]
        bounds = -values.max(), values.max()
        found[f"change in {name}"] = judged(b - a, new_played - old_played, paired, bounds)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--field", choices=FIELDS, default="seven")
    parser.add_argument("--games", type=int, nargs="+", default=[3, 5])
    parser.add_argument("--probe")
    options = parser.parse_args()
    players, length = {name: prompts(name) for name in PLAYERS | GREEDY}, ROUNDS
    if options.probe:
        policies, length = probed(options.probe)
        players = {a: (policies[a], policies[b]) for a, b in permutations(list(policies)[:2])}
    for games in options.games:
        print(f"\n{options.field}, {games} games per pair, {options.runs} runs\n")
        for seed, player in enumerate(players):
            row = measure(players[player], FIELDS[options.field], options.runs, games, seed, length)
            if not seed:
                print("| Player | " + " | ".join(row) + " |\n" + "|---" * (len(row) + 1) + "|")
            cells = (f"{held:.1%}, {width:.2f}" for held, width in row.values())
            print(f"| {player} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
