import hashlib
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import generators as some
from pdflow.games.draws import Draws, mass, pick, shares
from support import games_of, make_run, pinned


def test_a_draw_is_the_hash_of_its_place():
    bits = int(hashlib.sha256(b'[7,"a","b",2]/3/1/move').hexdigest()[:16], 16)
    draws = Draws(7, ("A", "b"), 2)
    assert draws.uniform(3, 1, "move") == (bits >> 11) / 2**53
    assert draws.seed(3, 1, "move") == bits >> 33


@given(some.seeds)
def test_every_part_of_the_place_matters(seed):
    places = [
        (seed, ("a", "b"), 1, 1, 1, "move"),
        (seed + 1, ("a", "b"), 1, 1, 1, "move"),
        (seed, ("b", "a"), 1, 1, 1, "move"),
        (seed, ("ab", ""), 1, 1, 1, "move"),
        (seed, ("a", "b"), 2, 1, 1, "move"),
        (seed, ("a", "b"), 1, 2, 1, "move"),
        (seed, ("a", "b"), 1, 1, 2, "move"),
        (seed, ("a", "b"), 1, 1, 1, "noise"),
    ]
    assert len({Draws(*place[:3]).uniform(*place[3:]) for place in places}) == len(places)


@settings(max_examples=15)
@given(some.experiments, st.randoms())
def test_more_players_games_or_prompts_in_any_order_change_no_game(tmp_path_factory, keys, chance):
    folder = tmp_path_factory.mktemp("draws")
    players = [*keys["players"], {"strategy": "more-defect"}]
    chance.shuffle(players)
    prompts = list(dict.fromkeys(["plain", *keys["prompts"]]))
    more = {"players": players, "games": keys["games"] + 1, "prompts": prompts}
    larger = games_of(make_run(folder / "larger", **keys | more))
    for game in games_of(make_run(folder / "smaller", **keys)):
        assert game in larger


def test_prompts_are_compared_on_the_same_draws(tmp_path):
    players = [pinned(), {"strategy": "random"}]
    games = games_of(make_run(tmp_path / "run", players=players, games=1, self_play=False))
    plain, tom = games[0], games[2]
    assert plain["actions"][1] == tom["actions"][1]
    assert [d["draw"] for d in plain["decisions"]] == [d["draw"] for d in tom["decisions"]]


@given(some.scores, st.floats(0.01, 100))
def test_shares_are_a_softmax(scores, temperature):
    weights = [math.exp((score - max(scores)) / temperature) for score in scores]
    assert shares(scores, temperature) == pytest.approx([w / sum(weights) for w in weights])
    assert mass(scores) == pytest.approx(sum(map(math.exp, scores)))


@pytest.mark.parametrize("temperature", [0, 5e-324])
def test_without_temperature_the_best_share_it_all(temperature):
    assert shares([-2, -1, -3, -1], temperature) == [0, 0.5, 0, 0.5]


@given(some.scores, st.floats(0, 1, exclude_max=True) | st.just(1 - 2**-53))
def test_an_answer_without_a_chance_is_never_picked(scores, draw):
    chances = shares(scores, 0.01)
    assert chances[pick(chances, draw)] > 0


def test_each_answer_has_its_stretch_of_the_draws():
    assert [pick([0.25, 0, 0.75], draw) for draw in (0, 0.249, 0.25, 0.999)] == [0, 0, 2, 2]
