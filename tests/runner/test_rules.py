"""Who meets whom, noise, and games that end by chance."""

from statistics import mean

import pytest

import pdflow
from support import games_of, make_run, pinned

T4T, COOPERATE = {"strategy": "t4t"}, {"strategy": "cooperate"}


@pytest.mark.parametrize(
    ("keys", "pairs"),
    [
        ({}, "aa am ab ma mm mb ba bm bb"),
        ({"self_play": False}, "am ab ma mb ba bm"),
        ({"seats": "first"}, "aa am ab mm mb bb"),
        ({"pairings": "models-vs-classics"}, "am ma mb bm"),
        ({"pairings": "models-vs-classics", "seats": "first"}, "am mb"),
    ],
)
def test_pairings(tmp_path, keys, pairs):
    players = [T4T | {"name": "a"}, pinned(name="m"), T4T | {"name": "b"}]
    run = make_run(tmp_path / "run", players=players, games=1, rounds=1, prompts=["tom"], **keys)
    assert ["".join(game["players"]) for game in games_of(run)] == pairs.split()


def test_noise_flips_each_seat_alone_at_its_rate(tmp_path):
    keys = {"rounds": 5000, "games": 1, "prompts": ["plain"], "noise": 0.2}
    [game] = games_of(make_run(tmp_path / "run", players=[COOPERATE], **keys))
    assert game["intended"] == ["C" * 5000] * 2
    assert [a.count("D") / 5000 for a in game["actions"]] == pytest.approx([0.2, 0.2], abs=0.02)
    both = list(zip(*game["actions"], strict=True)).count(("D", "D"))
    assert both / 5000 == pytest.approx(0.04, abs=0.01)


def test_a_strategy_answers_what_was_played_and_not_what_was_intended(tmp_path):
    keys = {"rounds": 50, "games": 1, "prompts": ["plain"], "noise": 0.3}
    [game] = games_of(make_run(tmp_path / "run", players=[T4T], **keys))
    assert game["intended"] != game["actions"]
    assert game["intended"][0] == "C" + game["actions"][1][:-1]


def test_games_end_by_chance_within_the_cap_and_alike_under_each_prompt(tmp_path):
    run = make_run(tmp_path / "run", players=[T4T], games=1000, rounds=6, end_probability=0.25)
    lengths = [len(game["actions"][0]) for game in games_of(run)]
    assert lengths[:1000] == lengths[1000:]
    assert set(lengths) == {1, 2, 3, 4, 5, 6}
    assert mean(lengths) == pytest.approx((1 - 0.75**6) / 0.25, abs=0.17)
    assert pdflow.replay(run).decisions == 2 * sum(lengths)
