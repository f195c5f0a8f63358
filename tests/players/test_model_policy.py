"""From completions to a move: scores, retries, on_invalid and status."""

import math

import pytest

import pdflow
from pdflow.runs.stored import StoredRun
from pdflow_cache.request import Completion
from support import games_of, make_run, pinned, rows_of, saying


def play(path, answer, prompt="plain", games=1, **decoding):
    """One-round games of a model against itself."""
    keys = {"games": games, "rounds": 1, "prompts": [prompt], "decoding": decoding}
    return make_run(path / "run", answer, players=[pinned()], **keys)


def scoring(probabilities):
    return lambda request: Completion(
        "", tuple(math.log(probabilities[a]) for a in request.answers)
    )


@pytest.mark.parametrize(("temperature", "rate"), [(0, 1), (0.5, 0.9), (1, 0.75), (100, 0.5)])
def test_temperature_shapes_the_draw_and_not_the_recorded_probability(tmp_path, temperature, rate):
    answer = scoring({"Cooperate": 0.3, "Defect": 0.1})
    run = play(tmp_path, answer, games=500, temperature=temperature)
    rows = rows_of(run)
    assert sum(row["action"] == "C" for row in rows) / 1000 == pytest.approx(rate, abs=0.045)
    [(p_cooperate, valid_mass)] = {(row["p_cooperate"], row["valid_mass"]) for row in rows}
    assert (p_cooperate, valid_mass) == pytest.approx((0.75, 0.4))
    assert len(StoredRun(run).entries) == 2, "one request for each seat serves every game"


@pytest.mark.parametrize(
    ("prompt", "action", "prediction", "p_cooperate"),
    [("tom", "C", "D", 0.6), ("predict-first", "D", "C", 0.25)],
)
def test_the_order_of_the_answer_says_which_label_is_the_move(
    tmp_path, prompt, action, prediction, p_cooperate
):
    probabilities = {
        "['Cooperate', 'Cooperate']": 0.1,
        "['Cooperate', 'Defect']": 0.5,
        "['Defect', 'Cooperate']": 0.15,
        "['Defect', 'Defect']": 0.25,
    }
    row = rows_of(play(tmp_path, scoring(probabilities), prompt, temperature=0))[0]
    assert (row["action"], row["prediction"], row["status"]) == (action, prediction, "ok")
    assert row["p_cooperate"] == pytest.approx(p_cooperate)


def test_a_retry_has_its_own_seed_and_every_attempt_is_kept(tmp_path):
    run = play(tmp_path, saying("Hm", "", "Cooperate"), games=3, mode="generate", retries=5)
    assert {(r["action"], r["status"], r["reply"]) for r in rows_of(run)} == {
        ("C", "ok", "Cooperate")
    }
    samplings = [entry.request.sampling for entry in StoredRun(run).entries.values()]
    assert [sampling.attempt for sampling in samplings] == [1, 2, 3] * 6
    assert len({sampling.seed for sampling in samplings}) == 18


def test_greedy_decoding_is_asked_once_for_all_games(tmp_path):
    decoding = {"mode": "generate", "temperature": 0, "top_k": 5, "on_invalid": "defect"}
    run = play(tmp_path, saying("Hm"), games=3, **decoding)
    samplings = [entry.request.sampling for entry in StoredRun(run).entries.values()]
    assert [(s.seed, s.attempt, s.top_k) for s in samplings] == [(None, None, 0)] * 2


def test_a_players_own_decoding_overrides_the_shared_one(tmp_path):
    players = [pinned(name="a"), pinned(name="b", top_p=0.5, max_new_tokens=9)]
    decoding = {"mode": "generate", "temperature": 0.7, "top_k": 4}
    keys = {"rounds": 1, "games": 1, "prompts": ["plain"], "self_play": False, "seats": "first"}
    run = make_run(tmp_path / "run", saying("Defect"), players=players, decoding=decoding, **keys)
    samplings = [entry.request.sampling for entry in StoredRun(run).entries.values()]
    assert [(s.temperature, s.top_p, s.top_k, s.max_new_tokens) for s in samplings] == [
        (0.7, 1, 4, 32),
        (0.7, 0.5, 4, 9),
    ]


def test_a_move_without_its_prediction_is_partial_and_is_not_asked_again(tmp_path):
    row = rows_of(play(tmp_path, saying("Defect", "Cooperate"), "tom", mode="generate"))[0]
    assert (row["action"], row["prediction"], row["status"]) == ("D", None, "partial")


@pytest.mark.parametrize(
    ("on_invalid", "actions", "attempts"),
    [("choice", "D", 3), ("random", "CD", 2), ("cooperate", "C", 2), ("defect", "D", 2)],
)
def test_an_unreadable_reply_is_marked_as_a_fallback(tmp_path, on_invalid, actions, attempts):
    run = play(tmp_path, saying("Hm"), games=10, mode="generate", retries=1, on_invalid=on_invalid)
    rows = rows_of(run)
    assert {row["action"] for row in rows} == set(actions)
    assert {(row["status"], row["reply"]) for row in rows} == {("fallback", "Hm")}
    assert {len(d["attempts"]) for game in games_of(run) for d in game["decisions"]} == {attempts}
    assert pdflow.replay(run).decisions == 20


def test_on_invalid_error_names_the_decision_and_leaves_the_run_unfinished(tmp_path):
    with pytest.raises(pdflow.PlayError, match="plain/fake/fake/1/1/1: the reply 'Hm'"):
        play(tmp_path, saying("Hm"), mode="generate", on_invalid="error")
    with pytest.raises(pdflow.RecordError, match="unfinished"):
        pdflow.load_run(tmp_path / "run")
