"""Strategy shares, on simulated logs whose mixture is known."""

import random
from collections import Counter

import numpy as np
import pytest
from scipy import optimize, special

from pdflow.analyses.facts import MACHINES, would_play
from pdflow.analyses.strategies import CANDIDATES, candidates, strategies
from pdflow.errors import InputError
from pdflow.games.matrix import NAMED
from pdflow.players.classics import CLASSICS
from pdflow.stats import mixture
from simulated import group_of, log, play


def shares(games, names=None, **keys):
    return {each.strategy: each.row for each in strategies(group_of(games, **keys), names)}


@pytest.mark.parametrize("name", MACHINES)
def test_a_machine_would_play_what_it_did_play(name):
    games, _ = log([name] * 30, rounds=(1, 12))
    group = group_of(games)
    assert (would_play(name, group) == group.own).all()


@pytest.mark.parametrize(
    ("planted", "error", "names"),
    [
        ({"defect": 150, "t4t": 100, "gt-either": 50}, 0.05, None),
        ({"cooperate": 60, "wsls": 120, "t2": 120}, 0.12, None),
        ({"t4t": 270, "defect": 30}, 0, None),
        ({"t42t": 100, "alternator": 80, "suspicious-t4t": 70, "gt": 50}, 0.05, tuple(MACHINES)),
    ],
)
def test_a_planted_mixture_is_recovered(planted, error, names):
    games, subjects = log(Counter(planted).elements(), games=3, error=error)
    rows = shares(games, names, subjects=subjects)
    assert list(rows) == list(names or CANDIDATES)
    assert sum(row["share"] for row in rows.values()) == pytest.approx(1)
    for name, row in rows.items():
        truth = planted.get(name, 0) / 300
        assert row["share"] == pytest.approx(truth, abs=0.02)
        assert row["share_ci"][0] <= truth <= row["share_ci"][1] < row["share_ci"][0] + 0.13
        assert row["error_rate"] == pytest.approx(error, abs=0.01)
        assert (row["fits"], row["better"], row["unit"], row["n"]) == (True, None, "subject", 300)


def test_a_subject_is_one_unit_however_many_games_it_plays():
    games, subjects = log(["defect", "t4t"] * 5, games=40)
    few, many = (shares(games, subjects=each)["t4t"] for each in (subjects, ()))
    assert (few["unit"], few["n"], many["unit"], many["n"]) == ("subject", 10, "game", 400)
    assert few["share_ci"] == pytest.approx([0.187, 0.813], abs=0.001)  # Clopper and Pearson's
    assert 0.44 < many["share_ci"][0] < many["share_ci"][1] < 0.56


def test_each_seat_of_self_play_keeps_its_own_strategy():
    rows = shares([("DDDD", "CCCC")] * 5, players=("p", "p"))
    assert (rows["defect"]["share"], rows["defect"]["error_rate"]) == (0.5, 0)


def test_with_noise_the_intended_moves_count():
    rows = shares([("CDCC", "DDDD")] * 3, intended=[("CCCC", "DDDD")] * 3)
    assert (rows["cooperate"]["share"], rows["cooperate"]["error_rate"]) == (1, 0)


def test_strategies_that_never_differed_are_one_group():
    rows = shares([("CCCCC", "CCCCC")] * 9)
    assert {name: row["share"] for name, row in rows.items()} == {
        "defect": 0,
        "cooperate or gt-either or t4t or wsls or t2": 1,
    }


@pytest.mark.parametrize("slips", [0, 1])
def test_differing_on_another_strategys_games_tells_nothing(slips):
    games = [("C" * 8, "C" * 8)] * 6 + [("D" * 8, "CDCCCDCC")] * 4
    games += [("DDDDDDDC", "C" * 8)] * slips
    rows = shares(games)
    assert list(rows) == ["defect", "cooperate or gt-either or t4t or wsls or t2"]
    assert rows["defect"]["share"] == pytest.approx((4 + slips) / len(games), abs=0.01)


def test_a_ridge_across_four_strategies_is_one_group():
    # Each unit fits two strategies, so half each of 0 and 3 is as likely as half each of 1 and 2.
    errors = 3.0 * np.array([[0, 0, 1, 1], [1, 1, 0, 0], [0, 1, 0, 1], [1, 0, 1, 0]])
    units = mixture.Units(errors, np.full(4, 9.0), np.full(4, 5.0))
    assert mixture.groups(units, mixture.fit(units)).tolist() == [[True] * 4]


@pytest.mark.parametrize("seed", range(12))
def test_the_order_of_the_candidates_decides_nothing(seed):
    chance = random.Random(seed)
    planted = chance.choices(list(MACHINES), k=chance.randint(2, 9))
    games, _ = log(planted, error=chance.choice([0, 0.1]), rounds=(2, 5), seed=seed)
    found = [
        {frozenset(row["candidates"]): row["share"] for row in shares(games, names).values()}
        for names in (list(MACHINES), list(MACHINES)[::-1])
    ]
    assert found[0] == pytest.approx(found[1], abs=1e-3)


@pytest.mark.parametrize("name", ["random", "more-cooperate", "alternator"])
def test_no_candidate_fits(name):
    rows = shares(log([name] * 200)[0]).values()
    assert not any(row["fits"] for row in rows)
    assert {row["better"] for row in rows} == {name if name in MACHINES else None}


def test_a_strategy_that_passes_for_another_with_errors_is_named():
    row = shares(log(["suspicious-t4t"] * 50)[0])["t4t"]
    assert (row["fits"], row["better"]) == (True, "suspicious-t4t")


def test_a_minority_that_nothing_fits_is_counted():
    row = shares(log(["defect"] * 85 + ["random"] * 15, rounds=(40, 40))[0])["defect"]
    assert (row["fits"], row["unexplained"]) == (True, 0.15)


def test_a_very_long_game_loses_no_precision():
    chance = random.Random(0)
    games = [play(CLASSICS[name], 20_000, 0.1, chance) for name in ("t4t", "t4t", "wsls", "t2")]
    rows = shares(games)
    assert [rows[name]["share"] for name in ("t4t", "wsls", "t2")] == pytest.approx(
        [0.5, 0.25, 0.25]
    )


def test_there_is_nothing_to_say_of_single_moves_or_of_another_game():
    assert not shares([("C", "D"), ("D", "D")])
    games, other = [("CC", "CD")] * 2, NAMED["matching-pennies"]
    assert not shares(games, matrix=other)
    assert shares(games, ["t4t", "defect"], matrix=other)["t4t"]["share"] == 1


def test_games_without_chance_give_no_interval():
    games = [("CD", "DD")] * 5
    assert shares(games, ["t4t", "defect"])["t4t"]["share_ci"]
    assert shares(games, ["t4t", "defect"], draws=False)["t4t"]["share_ci"] is None
    assert shares(games[:1], ["t4t", "defect"])["t4t"]["share_ci"] is None


def likeliest(units, index=None, share=0.0):
    """By a general optimiser, with one share held if `index` is given."""
    size = units.errors.shape[1] - (index is not None)

    def loss(x):
        mix, error = special.softmax(x[1:]), special.expit(x[0]) / 2
        mix = mix if index is None else np.insert(mix * (1 - share), index, share)
        right = units.moves[:, None] - units.errors
        logs = units.errors * np.log(error) + right * np.log1p(-error)
        return -np.log(np.exp(logs) @ mix) @ units.weights

    return -optimize.minimize(loss, np.r_[-1.0, np.zeros(size)]).fun


def test_the_fit_and_its_intervals_agree_with_a_general_optimiser():
    names = "t4t", "gt-either", "t2"
    games, _ = log(names * 60, error=0.1, rounds=(4, 4))
    group = group_of(games)
    errors = np.array([group.by_game(would_play(name, group) != group.own) for name in names]).T
    units = mixture.Units(errors, group.rounds, np.ones(180))
    best = likeliest(units)
    assert mixture.fit(units).log_likelihood == pytest.approx(best, abs=1e-3)
    for index, row in enumerate(shares(games, names).values()):
        losses = [best - likeliest(units, index, end) for end in row["share_ci"]]
        assert losses == pytest.approx([1.92, 1.92], abs=0.05)


def test_candidates_are_read_as_people_type_them():
    assert candidates(" Tit for tat, GT_either,t4t,") == ("t4t", "gt-either")
    assert candidates(["grim-trigger"]) == ("gt",)


@pytest.mark.parametrize(
    ("given", "words"),
    [("", "name some of"), (7, "name some of"), ("t4t,random", "draws"), ("wsl", "wsls")],
)
def test_bad_candidates(given, words):
    with pytest.raises(InputError, match=words):
        candidates(given)
