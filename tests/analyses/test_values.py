"""Exact values against strategies, held against walks over whole histories."""

from itertools import product

import pytest

from pdflow.analyses.aivat import best_reply, outcome_counts
from pdflow.games.matrix import MIRRORED, NAMED
from pdflow.players.classics import CLASSICS, memory_one

DILEMMA = 3, 0, 5, 1
STRATEGIES = [*CLASSICS.values(), memory_one([0.9, 0.8, 0.1, 0.6, 0.3])]


def plays(strategy, past, noise):
    """The chance of C and of D after these outcomes, as the strategy sees them."""
    memory = 0
    for outcome in past:
        memory = strategy.after[memory][outcome]
    p = strategy.p_cooperate[memory]
    p = p * (1 - noise) + (1 - p) * noise
    return p, 1 - p


def most(strategy, gains, left, noise, end, past=()):
    if not left:
        return 0
    theirs = plays(strategy, [MIRRORED[outcome] for outcome in past], noise)
    worth = [
        gain + (1 - end) * most(strategy, gains, left - 1, noise, end, (*past, outcome))
        for outcome, gain in enumerate(gains)
    ]
    return max(
        sum(a * b * w for (a, b), w in zip(product(mine, theirs), worth, strict=True))
        for mine in ((1 - noise, noise), (noise, 1 - noise))
    )


@pytest.mark.parametrize(
    ("name", "per_round"),
    [("cooperate", 5), ("defect", 1), ("t4t", 3.2), ("gt", 3.2), ("random", 3), ("t42t", 4.2)],
)
def test_the_best_reply_in_ten_rounds_of_the_dilemma(name, per_round):
    assert best_reply(CLASSICS[name], DILEMMA, 10, 0, 0) == pytest.approx(per_round)


@pytest.mark.parametrize(("noise", "end"), [(0, 0), (0.1, 0), (0.2, 0.3), (1, 1)])
@pytest.mark.parametrize(
    "gains", [DILEMMA, NAMED["battle-of-the-sexes"].payoffs(2), (-1, -9, 0, -6)]
)
def test_no_way_of_answering_whole_histories_does_better(gains, noise, end):
    length = sum((1 - end) ** round for round in range(4))
    for strategy in STRATEGIES:
        best = most(strategy, gains, 4, noise, end) / length
        assert best_reply(strategy, gains, 4, noise, end) == pytest.approx(best)


def test_a_game_that_only_chance_ends_is_valued_without_its_million_rounds():
    assert best_reply(CLASSICS["gt"], DILEMMA, 10**6, 0, 0.1) == pytest.approx(3)
    assert best_reply(CLASSICS["gt"], DILEMMA, 10**6, 0, 0.9) == pytest.approx(4.6)


@pytest.mark.parametrize(("noise", "end"), [(0, 0), (0.1, 0.25)])
def test_two_strategies_have_the_outcomes_of_all_their_histories(noise, end):
    for first, second in product(STRATEGIES[2::3] + STRATEGIES[-1:], repeat=2):
        counts, reached = [0] * 4, {(): 1}
        for _ in range(4):
            reached = {
                (*past, outcome): chance * a * b * (1 - end * bool(past))
                for past, chance in reached.items()
                for outcome, (a, b) in enumerate(
                    product(
                        plays(first, past, noise), plays(second, [MIRRORED[o] for o in past], noise)
                    )
                )
            }
            for past, chance in reached.items():
                counts[past[-1]] += chance
        assert outcome_counts(first, second, 4, noise, end) == pytest.approx(counts)
