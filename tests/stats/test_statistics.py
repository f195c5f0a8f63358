"""The intervals and tests, against scipy.stats and by simulation."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from pdflow.stats.statistics import Strata, holm, paired_test, ratios, sum_of_ratios

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "coverage.py"))


def laid_out(by_pair, flags):
    """Values by pair and game as values by game, their strata, and each game's flag."""
    pairs = np.repeat(np.arange(len(by_pair)), list(map(len, by_pair)))
    flags = np.array(flags or [False] * len(by_pair))
    return np.concatenate(by_pair).astype(float), Strata.of(pairs), flags[pairs]


def estimate(totals, counts=10, fixed=None, bounds=(0, 1)):
    totals, strata, fixed = laid_out(totals, fixed)
    counts = np.broadcast_to(np.ravel(counts).astype(float), totals.shape)
    return ratios(totals[:, None], counts[:, None], strata, fixed, bounds)[0]


@pytest.mark.parametrize("sizes", [(5, 5, 5), (5, 2, 4)])
def test_the_interval_is_korn_and_graubards_on_the_variance_within_pairs(sizes):
    every = [3, 5, 4, 6, 2], [9, 7, 8, 10, 8], [1, 0, 3, 2, 2]
    totals = [games[:size] for games, size in zip(every, sizes, strict=True)]
    moves = 10 * sum(sizes)
    parts = np.array([len(games) * np.var(games, ddof=1) for games in totals]) / moves**2
    freedom = parts.sum() ** 2 / (parts**2 / (np.array(sizes) - 1)).sum()
    p = sum(map(sum, totals)) / moves
    n = p * (1 - p) / parts.sum() * (stats.norm.ppf(0.975) / stats.t.ppf(0.975, freedom)) ** 2
    expected = (
        stats.beta.ppf(0.025, n * p, n - n * p + 1),
        stats.beta.ppf(0.975, n * p + 1, n - n * p),
    )
    assert estimate(totals).value == pytest.approx(p)
    assert estimate(totals).interval == pytest.approx(expected)


@pytest.mark.parametrize("whole_games", [0, 2, 5])
def test_all_or_nothing_games_get_the_exact_binomial_interval_over_games(whole_games):
    found = estimate([[10] * whole_games + [0] * (5 - whole_games)])
    assert found.interval == pytest.approx(tuple(stats.binomtest(whole_games, 5).proportion_ci()))


def test_longer_games_that_say_the_same_do_not_narrow_the_interval():
    totals = np.array([[3, 5, 4, 6, 2]])
    assert estimate(100 * totals, 1000).interval == pytest.approx(estimate(totals).interval)


def test_games_that_happen_to_be_alike_still_leave_doubt():
    low, high = estimate([[10] * 5, [1] * 5]).interval
    assert low < 0.45 and high > 0.65


def test_no_interval_without_repetition_or_without_chance():
    assert estimate([[3], [7]]).interval is None
    assert estimate([[3] * 5, [7] * 5], fixed=[True, True]).interval is None
    assert estimate([[3, 3], [0, 0]], [[5, 5], [0, 0]], fixed=[True, False]).interval is None


def test_what_was_never_seen_has_no_value():
    found = estimate([[0, 0]], 0)
    assert (found.value, found.interval) == (None, None)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    arrays(int, (2, 3, 3), elements=st.integers(0, 6)),
    st.sampled_from([(0, 1), (-5, 5), (-0.3, 1e6)]),
)
def test_an_interval_holds_its_estimate_and_stays_in_bounds(numbers, bounds):
    hits, counts = numbers[0], numbers.sum(0)
    found = estimate(bounds[0] * (counts - hits) + bounds[1] * hits, counts, bounds=bounds)
    assert (found.value is None) == (found.interval is None) == (not counts.any())
    if counts.any():
        low, high = found.interval
        assert bounds[0] - 1e-6 <= low <= found.value <= high <= bounds[1] + 1e-6
        assert low < high


def p_value(differences, deterministic=None):
    return paired_test(*laid_out(differences, deterministic))


def test_the_paired_test_is_students_for_one_pair_and_welchs_for_two():
    first, second = np.random.default_rng(0).normal(0.4, [[1], [3]], (2, 12))
    assert p_value([first]) == pytest.approx(stats.ttest_1samp(first, 0).pvalue)
    assert p_value(first[:, None]) == pytest.approx(p_value([first]))
    welch = stats.ttest_ind(first, -second, equal_var=False)
    assert p_value([first, second]) == pytest.approx(welch.pvalue)


def test_the_paired_test_takes_pairs_with_unequal_numbers_of_games():
    first, second = np.random.default_rng(0).normal(0.4, [[1], [3]], (2, 12))
    welch = stats.ttest_ind(12 * first, -7 * second[:7], equal_var=False)
    assert p_value([first, second[:7]]) == pytest.approx(welch.pvalue)


def test_the_size_of_the_payoffs_does_not_change_p():
    differences = np.array([[3, -1, 4, 1, 5, 9, -2, 6]])
    assert p_value(5e-324 * differences) == p_value(differences) > 2 / 2**8


def test_lone_games_beside_repeated_ones_are_one_stratum():
    assert estimate([[3], [4, 6, 5], [9], [1]]) == estimate([[3, 9, 1], [4, 6, 5]])


def test_intervals_cover_with_ragged_pairs_and_lengths_that_differ():
    chance, sizes = np.random.default_rng(0), [1, 1, 2, 3, 5, 8, 13]
    rates = np.repeat(np.linspace(0.3, 0.8, len(sizes)), sizes)
    _, strata, fixed = laid_out([[0] * size for size in sizes], None)
    held = []
    for _ in range(400):
        counts = chance.geometric([[0.2], [0.1]], (2, len(rates)))
        totals = chance.binomial(counts, [rates, rates - 0.2]).astype(float)
        parts, mean = sum_of_ratios(totals * [[-1], [1]], counts)
        [rate] = ratios(totals[0, :, None], counts[0, :, None], strata, fixed)
        [change] = ratios(parts[:, None], mean[:, None], strata, fixed, (-1, 1))
        truths = (rate, rates.mean()), (change, -0.2)
        held.append([e.interval[0] <= truth <= e.interval[1] for e, truth in truths])
    assert all(0.93 <= share <= 0.99 for share in np.mean(held, axis=0))


def test_a_change_that_depends_on_the_opponent_is_as_clear_as_its_interval():
    differences = np.array([[20], [-16]] * 4) + np.array([-1, 0, 1])
    assert estimate(differences, bounds=(-5, 5)).interval[0] > 0.1
    assert p_value(differences) < 1e-6


def test_few_or_equal_differences_prove_no_more_than_their_signs():
    assert p_value([[9, 10, 9, 10, 9]]) == stats.binomtest(5, 5).pvalue
    assert p_value([[3, 3, 3], [0, 0, 0]]) == stats.binomtest(3, 3).pvalue
    assert p_value([[3] * 3, [5] * 3, [4] * 3], [False, True, True]) == stats.binomtest(4, 4).pvalue
    assert p_value([[0.1] * 5, [0.2] * 5, [-0.3] * 5]) == p_value([[0, 0]]) == p_value([[7]]) == 1
    assert p_value([[3, 3]], [True]) is None


def test_holm_steps_down_and_leaves_out_tests_that_were_not_made():
    assert holm([0.04, None, 0.01, 0.03, 0.6]) == pytest.approx([0.09, None, 0.04, 0.09, 0.6])
    assert holm([0.7, 0.8]) == [1, 1]


@pytest.mark.parametrize("player", ["coin", "llama3b-like", "sticky", "all or nothing"])
def test_coverage_and_false_positives_at_the_studys_five_games(player):
    found = SIMULATION["measure"](SIMULATION["PLAYERS"][player], SIMULATION["CLASSICS"] * 2, 600)
    for figure in "P(C)", "points", "win", "change in P(C)", "change in points":
        assert 0.925 <= found[figure] <= 0.985, figure
    assert found["after CD"] >= 0.93
    assert 0.01 < found["false positives, P(C)"] < 0.07
    assert 0.01 < found["false positives, points"] < 0.07


@pytest.mark.parametrize("company", [[4], [4, 1]])
def test_coverage_in_a_group_whose_seats_follow_each_other(company):
    giver = SIMULATION["GIVERS"]["follows the others"]
    found = SIMULATION["measure_groups"](giver, company, 600, further=20_000)
    for figure in "contribution", "points":
        assert 0.92 <= found[figure] <= 0.985 and found[f"change in {figure}"] >= 0.92
        assert found[f"false positives, {figure}"] < 0.08


@pytest.mark.parametrize("player", SIMULATION["PLAYERS"])
def test_a_change_against_a_single_opponent_is_covered(player):
    found = SIMULATION["measure"](SIMULATION["PLAYERS"][player], [(0.5,) * 5], 500)
    assert min(found["change in P(C)"], found["change in points"]) >= 0.93
