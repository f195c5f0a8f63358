"""Whether the games that `pdflow plan` asks for reach the power that it states.

    python benchmarks/power.py [--pilots 300] [--runs 2000] [--change 0.03]

Memory-one players stand in for a model, as in coverage.py, so the true change is known. Each pilot
gives a plan for that change at a power of 80%. Studies of the median plan's size are then played
and tested. Power rises with size, so theirs is the median power over the pilots.
"""

import argparse
import runpy
from pathlib import Path
from statistics import median_high

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from pdflow.stats.power import Pilot
from pdflow.stats.statistics import ALPHA, Estimate, Sample, across_levels, paired_test

# By its path, since the name `coverage` is also that of an installed package.
SHARED = runpy.run_path(str(Path(__file__).with_name("coverage.py")))
ROUNDS, OPPONENTS, PLAYERS = SHARED["ROUNDS"], SHARED["CLASSICS"] * 2, SHARED["PLAYERS"]
POWER = 0.8
ACROSS, SPREAD = 0.06, 0.1
"""The mean and the standard deviation of the wordings' true changes."""
PROMPTS = (
    ("coin", "sticky"),
    ("llama3b-like", "qwen3b-like"),
    ("qwen3b-like", "coin"),
    ("sticky", "llama3b-like"),
    ("sticky", "sticky"),
)
"""A player, and the one that a prompt turns it into, moved to C or D to give the change."""


def moved(player, shift):
    """The player with this share of its chance of D moved to C, or of C to D if it is negative."""
    return [p + shift * (1 - p if shift > 0 else p) for p in player]


def p_cooperate(player):
    return SHARED["expected"](player, OPPONENTS)[:2].sum()


def with_p_cooperate(player, wanted):
    return moved(player, brentq(lambda shift: p_cooperate(moved(player, shift)) - wanted, -1, 1))


def differences(rng, before, afters, games, runs):
    """Play studies on paired draws. Return the change in C moves, by run, level and game."""
    draws = rng.random((2, ROUNDS, len(OPPONENTS), games, runs))
    old, *new = (
        (SHARED["simulate"](each, OPPONENTS, *draws) < 2).sum(0).reshape(-1, runs).T
        for each in (before, *afters)
    )
    return (np.array(new) - old).swapaxes(0, 1).astype(float)


def sample(totals, games):
    return Sample.of(totals, np.full_like(totals, ROUNDS), *SHARED["layout"](len(OPPONENTS), games))


def p_value(totals, games):
    p = paired_test(totals.mean(0), *SHARED["layout"](len(OPPONENTS), games))
    if len(totals) == 1:
        return p
    found = Estimate(totals.mean() / ROUNDS, None)
    return across_levels([sample(totals, games)], found, p, (-1, 1))[1]


def pilot(totals, games):
    return Pilot(sample(totals, games), games, len(OPPONENTS), np.abs(totals).mean() / ROUNDS)


def of_games(rng, options, before, like, pilot_games, tests):
    """The median plan's games and their power, where a prompt makes a player like another."""
    change, alpha = options.change, ALPHA / tests
    after = with_p_cooperate(like, p_cooperate(before) + change)
    played = differences(rng, before, [after], pilot_games, options.pilots)
    pilots = (pilot(totals, pilot_games) for totals in played)
    # `plan` refuses a pilot with no spread.
    shown = [each for each in pilots if each.sample.covariance.any()]
    games = median_high(each.games_for(change, POWER, alpha, 1, 100_000) for each in shown)
    studies = differences(rng, before, [after], games, options.runs)
    return games, np.mean([p_value(totals, games) < alpha for totals in studies])


def of_wordings(rng, options, before, pilot_levels, games=3):
    """The median plan's wordings and their power, where each has its own change."""
    changes = ACROSS + SPREAD * ndtri((np.arange(41) + 0.5) / 41)
    wordings = [with_p_cooperate(before, p_cooperate(before) + change) for change in changes]

    def play(levels, runs):
        every = differences(rng, before, wordings, games, runs)
        return (rng.choice(totals, levels) for totals in every)

    def planned(found):
        sizes = range(pilot_levels, 101)
        return next((n for n in sizes if found.power(ACROSS, ALPHA, games, n) >= POWER), 100)

    pilots = (pilot(totals, games) for totals in play(pilot_levels, options.pilots))
    levels = median_high(map(planned, pilots))
    return levels, np.mean([p_value(each, games) < ALPHA for each in play(levels, options.runs)])


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--pilots", type=int, default=300)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--change", type=float, default=0.03)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    pilots = (2, 1), (5, 1), (5, 6)
    print(" " * 32, *(f"{games} games, {tests} tests".rjust(18) for games, tests in pilots))
    for name, like in PROMPTS:
        found = (of_games(rng, options, PLAYERS[name], PLAYERS[like], *each) for each in pilots)
        print(f"{name + ' to ' + like:<32}", *(f"{n:>5} games: {p:.1%}" for n, p in found))
    for levels in 8, 16:
        planned, power = of_wordings(rng, options, PLAYERS["coin"], levels)
        print(f"coin, a pilot of {levels} wordings: {planned} wordings: {power:.1%}")


if __name__ == "__main__":
    main()
