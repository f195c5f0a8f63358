"""Strategies that users write in Python."""

import numpy as np
import pytest

import pdflow
from support import edit_lines, games_of, make_run, reseal

KEYS = {"games": 1, "rounds": 12, "prompts": ["plain"], "self_play": False}


def play(path, strategy):
    players = [{"name": "mine", "strategy": strategy}, {"strategy": "random"}]
    return pdflow.run(pdflow.Experiment(players=players, **KEYS), out=path)


@pytest.mark.parametrize(
    ("classic", "function"),
    [
        ("t4t", lambda own, other, draw: other[-1:] or "C"),
        ("more-defect", lambda own, other, draw: "C" if draw < 0.25 else "D"),
    ],
)
def test_a_function_gets_the_history_and_draws_of_a_classic(tmp_path, classic, function):
    own, built_in = play(tmp_path / "own", function), play(tmp_path / "built-in", classic)
    assert own.rows() == built_in.rows()


def test_it_is_named_after_its_function():
    def saint(own, other, draw):
        return "C"

    assert "between saint>" in repr(pdflow.Experiment(players=[{"strategy": saint}]))


@pytest.mark.parametrize("wrong", ["c", "Cooperate", "", "CD", None, 0, True, ["C"]])
def test_anything_but_c_or_d_is_an_error_and_no_move(tmp_path, wrong):
    with pytest.raises(pdflow.PlayError, match=r"plain/mine/random/1/3/1: .* must return"):
        play(tmp_path / "run", lambda own, *_: wrong if len(own) == 2 else "C")


def test_a_function_of_other_arguments_is_refused_before_play():
    with pytest.raises(pdflow.InputError, match=r"players\[1\]: strategy: .*own, opponent, draw"):
        pdflow.Experiment(players=[{"strategy": lambda history: "C"}])


def test_its_exception_names_the_decision_and_is_kept_as_the_cause(tmp_path):
    with pytest.raises(pdflow.PlayError, match="plain/mine/random/1/1/1") as caught:
        play(tmp_path / "run", lambda own, other, draw: other[-1])
    assert isinstance(caught.value.__cause__, IndexError)


def test_changed_code_does_not_pass_for_the_finished_run(tmp_path):
    digest = play(tmp_path / "run", lambda *_: "C").digest
    assert play(tmp_path / "run", lambda *_: "C").digest == digest
    with pytest.raises(pdflow.InputError, match=r"never overwritten.*/1/1/1, in action$"):
        play(tmp_path / "run", lambda *_: "D")
    assert pdflow.replay(tmp_path / "run").digest == digest


def test_replay_follows_its_moves_but_checks_what_comes_of_them(tmp_path):
    players = [{"name": "mine", "strategy": lambda *_: "C"}, {"strategy": "t4t"}]
    run = make_run(tmp_path / "run", players=players, **KEYS)
    assert "taken as recorded" in pdflow.replay(run).notices[0]
    forged = ["D" + "C" * 11, games_of(run)[0]["actions"][1]]
    edit_lines(run / "games.jsonl", lambda games: games[0].update(actions=forged, intended=forged))
    reseal(run)
    with pytest.raises(pdflow.DivergenceError, match="plain/mine/t4t/1/2/2"):
        pdflow.replay(run)


def test_an_amount_may_be_numpys_and_a_wrong_one_is_told_its_range(tmp_path):
    def sending(amount):
        players = [{"name": "mine", "strategy": lambda *_: amount}]
        experiment = pdflow.Experiment(game="trust", players=players, games=1, rounds=1)
        return pdflow.run(experiment, out=tmp_path / type(amount).__name__)

    assert [row["action"] for row in sending(np.int64(3)).rows()] == [3, 3]
    with pytest.raises(pdflow.PlayError, match="must return a whole number from 0 to 10"):
        sending("3")
