"""Taking out the luck: no bias by exact enumeration, and honest intervals by simulation."""

import random
import runpy
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from pdflow.analyses import aivat
from pdflow.analyses.aivat import Chance, Matchup, Seat, corrected
from pdflow.analyses.expected import corrected_totals
from pdflow.players.classics import CLASSICS, memory_one
from pdflow.stats.statistics import Strata, ratio_with_allowance

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "expected.py"))
STRATEGY = memory_one([0.6, 0.9, 0.2, 0.7, 0.4])


def whim(*place):
    """A policy with no pattern for a baseline to find."""
    return random.Random(repr(place)).random()


def rounds_after(past, kinds, noise):
    """Each way that a round can go: its chance, its outcome, and each seat's P(C) on record."""

    def moves(seat, other=None):
        p = whim(seat, past, other)
        if kinds[seat] == "strategy":
            last = past and (past[-1], (0, 2, 1, 3)[past[-1]])[seat]
            p = STRATEGY.p_cooperate[1 + last if past else 0]
        ways = {}
        for meant, flip in product((0, 1), repeat=2):
            key = meant ^ flip, 1 - meant if kinds[seat] == "unknown" else p
            ways[key] = ways.get(key, 0) + (p, 1 - p)[meant] * (1 - noise, noise)[flip]
        return [(chance, *key) for key, chance in ways.items() if chance]

    waits = int(kinds[0] != "told")
    for x, a, p in moves(1 - waits):
        for y, b, q in moves(waits, a if kinds[waits] == "told" else None):
            yield (x * y, 2 * a + b, (p, q)) if waits else (x * y, 2 * b + a, (q, p))


def every_game(kinds, chance, past=(), known=(), weight=1):
    for odds, outcome, both in rounds_after(past, kinds, chance.noise):
        game = (*past, outcome), (*known, both)
        ends = 1 if len(past) + 1 == chance.rounds else chance.end
        if ends:
            yield weight * odds * ends, *game
        if ends < 1:
            yield from every_game(kinds, chance, *game, weight * odds * (1 - ends))


def matchup(kinds, games, names="ab"):
    known = np.concatenate([game[2] for game in games]).astype(float)
    seats = (
        Seat(name, STRATEGY)
        if kind == "strategy"
        else Seat(name, None, known[:, seat], kind != "unknown", kind == "told")
        for seat, (name, kind) in enumerate(zip(names, kinds, strict=True))
    )
    outcomes = [game[1] for game in games]
    return Matchup(tuple(seats), np.array(list(map(len, outcomes))), np.concatenate(outcomes))


def assert_unbiased(kinds, chance, names="ab"):
    """Whatever the other games were, and so whatever baseline they give."""
    every = list(every_game(kinds, chance))
    assert sum(game[0] for game in every) == pytest.approx(1)
    others = random.Random(0).sample(every, 3)
    weights = np.array([game[0] for game in every])
    played = np.array([np.bincount(game[1], minlength=4) for game in every])
    found = [corrected([matchup(kinds, [game, *others], names)], chance)[0] for game in every]
    counts = np.array([each.counts[0] for each in found])
    assert weights @ counts == pytest.approx(weights @ played, abs=1e-12)
    return counts, played


@pytest.mark.parametrize(
    ("kinds", "chance", "names"),
    [
        (("model", "strategy"), Chance(3), "ab"),
        (("strategy", "model"), Chance(3, 0.1, 0.3), "ab"),
        (("model", "model"), Chance(3, 0.05, 0.2), "ab"),
        (("model", "model"), Chance(3), "aa"),
        (("model", "unknown"), Chance(2, 0.1, 0.2), "ab"),
        (("told", "strategy"), Chance(3, 0.1), "ab"),
        (("model", "told"), Chance(3, 0, 0.3), "ab"),
        (("unknown", "told"), Chance(2, 0.2), "ab"),
    ],
)
def test_corrected_games_average_to_exactly_what_is_played(kinds, chance, names):
    counts, played = assert_unbiased(kinds, chance, names)
    assert not np.allclose(counts, played)
    # No luck is left in a game's length.
    assert counts.sum(1) == pytest.approx(sum((1 - chance.end) ** n for n in range(chance.rounds)))


def test_games_longer_than_the_baseline_looks_ahead_are_unbiased_too(monkeypatch):
    monkeypatch.setattr(aivat, "HORIZON", 1)
    assert_unbiased(("model", "strategy"), Chance(3, 0.1, 0.3))


def test_luck_that_nobody_knows_stays_in():
    counts, played = assert_unbiased(("unknown", "unknown"), Chance(2))
    assert counts == pytest.approx(played)


def interval(p_cooperate, known=True):
    """Of P(C), from five games of ten rounds in which both always cooperated."""
    seats = Seat("m", None, np.tile(p_cooperate, 5), known), Seat("t4t", CLASSICS["t4t"])
    games = corrected([Matchup(seats, np.full(5, 10), np.zeros(50, int))], Chance(10))
    totals, counts, doubt = corrected_totals("m", games, np.array([1.0, 1, 0, 0]))
    return ratio_with_allowance(totals, counts, Strata.of(np.zeros(5, int)), (0, 1), doubt)[
        0
    ].interval


@pytest.mark.parametrize("rare", [0.001, 0.03, 0.3])
def test_a_branch_that_was_never_drawn_may_lead_anywhere_but_no_more_often_than_it_is_taken(rare):
    low, high = interval([1 - rare] + [1.0] * 9)
    assert 1 - 2.1 * rare < low <= 1 - rare
    assert high >= 1 - rare / 10


def test_alike_games_of_unknown_probabilities_leave_as_much_doubt_as_played_ones():
    assert interval([1.0] * 10, known=False)[0] <= 0.025 ** (1 / 5)


@pytest.mark.parametrize("player", SIMULATION["GREEDY"])
def test_intervals_cover_where_a_greedy_player_turns_at_histories_that_no_game_met(player):
    found = SIMULATION["measure"](SIMULATION["prompts"](player), ["random"], 60, 3, length=4)
    assert min(covered for covered, _ in found.values()) >= 0.93


def test_a_greedy_player_that_always_defected_may_never_cooperate():
    never = [lambda past: np.zeros(past.shape[1:])] * 2
    assert SIMULATION["measure"](never, ["random"], 40, 3, length=4)["P(C)"][0] == 1


@pytest.mark.parametrize("player", ["sticky", "rare slip", "share", "erratic"])
def test_intervals_cover_at_half_the_width_with_three_games(player):
    policies = SIMULATION["prompts"](player)
    found = SIMULATION["measure"](policies, ["gt", "t4t", "more-defect"], runs=50, games=3)
    covered, widths = zip(*found.values(), strict=True)
    assert np.mean(covered) >= 0.93
    # One that hardly draws gets part of a greedy player's room.
    assert np.mean(widths) <= (0.55 if player == "rare slip" else 0.5)
