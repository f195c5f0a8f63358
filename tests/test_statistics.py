"""The intervals and tests, against scipy.stats and by simulation."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from pdflow.analysis.statistics import holm, ratios, sign_flip

SIMULATION = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "coverage.py"))


def estimate(totals, counts=10, fixed=None, bounds=(0, 1)):
    totals = np.array(totals, float)[..., None]
    counts = np.broadcast_to(np.array(counts, float)[..., None], totals.shape)
    return ratios(totals, counts, np.array(fixed or [False] * len(totals)), bounds)[0]


def test_the_interval_is_korn_and_graubards_on_the_variance_within_pairs():
    totals = np.array([[3, 5, 4, 6, 2], [9, 7, 8, 10, 8], [1, 0, 3, 2, 2]])
    parts = (totals / 10).var(axis=1, ddof=1) / 5 / 3**2
    freedom = parts.sum() ** 2 / (parts**2 / 4).sum()
    p = totals.mean() / 10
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


@settings(derandomize=True, max_examples=40, deadline=None)
@given(arrays(float, st.integers(2, 9), elements=st.integers(-10, 10)))
def test_the_sign_flip_test_is_scipys_exact_permutation_test(differences):
    exact = stats.permutation_test((differences,), np.sum, permutation_type="samples").pvalue
    assert sign_flip(differences) == pytest.approx(exact)


def test_the_sign_flip_test_takes_fractions_and_many_games():
    fractions = np.random.default_rng(0).normal(0.5, 1, 12)
    exact = stats.permutation_test((fractions,), np.sum, permutation_type="samples").pvalue
    assert sign_flip(fractions) == pytest.approx(exact, abs=0.002)
    many = np.repeat([1.0, -1.0], [2570, 2430])
    assert sign_flip(many) == pytest.approx(stats.binomtest(2570, 5000).pvalue, abs=0.002)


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
