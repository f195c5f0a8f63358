"""A new experiment may hold no comparison whose two sides cannot differ."""

import pytest

import pdflow
from pdflow.errors import InputError
from support import call, make_run, pinned

PLAYERS = [pinned(name="m"), {"strategy": "t4t"}]
OWN = {"a": {"user": "{history} Be kind. Move?"}, "b": {"user": "{history} Be hard. Move?"}}
SMALL = {"players": PLAYERS, "prompts": ["a", "b"], "prompt": OWN, "games": 1, "rounds": 3}
CHOICE, GENERATE = {"mode": "choice"}, {"mode": "generate"}
OVERWRITTEN = {"vary": {"user": {"x": "{history} Move?", "y": "{history} Now?"}}}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (OVERWRITTEN, "under user=x, the prompts 'a' and 'b' become the same.* apart: user"),
        (OVERWRITTEN | {"prompts": ["plain", "tom"]}, "'plain' and 'tom' become the same"),
        ({"vary": {"text": {"kept": {}, "new": {"user": "{history} Move?"}}}}, "under text=new"),
        ({"prompt": OWN | {"b": {"extends": "a"}}}, "'a' and 'b' are the same prompt"),
        ({"vary": {"top_p": [1, 0.5]}, "decoding": CHOICE}, "top_p: the levels"),
        ({"vary": {"retries": [0, 2]}, "decoding": CHOICE}, "retries: the levels"),
        ({"vary": {"top_k": [0, 5]}, "decoding": GENERATE | {"temperature": 0}}, "top_k: the"),
        ({"vary": {"history_window": ["all", 2]}}, "history_window: the levels"),
    ],
)
def test_sides_that_cannot_differ_are_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        pdflow.Experiment(**SMALL | keys)


@pytest.mark.parametrize(
    "keys",
    [
        {"vary": {"system": {"x": "Play.", "y": "Win."}}},
        {"vary": {"top_p": [1, 0.5]}, "decoding": GENERATE},
        {"vary": {"top_p": [1, 0.5], "temperature": [0, 1]}, "decoding": GENERATE},
        {"vary": {"history_window": ["all", 1]}},
        OVERWRITTEN | {"prompts": ["a"]},
        {"prompt": OWN | {"b": {"extends": "a", "answer": "I {action}"}}},
        {"players": [pinned(name="m", prompt="a"), PLAYERS[1]]},
        {"players": PLAYERS[1:]},
    ],
)
def test_sides_that_can_differ_or_are_not_compared_are_played(keys):
    assert "games between" in repr(pdflow.Experiment(**SMALL | keys))


def test_a_stored_run_with_such_a_comparison_still_opens(tmp_path, monkeypatch):
    with monkeypatch.context() as released:
        released.setattr("pdflow.experiment.loading.check_new", lambda _: None)
        run = make_run(tmp_path / "run", **SMALL | OVERWRITTEN)
    assert pdflow.replay(run).games == 16
    assert call("report", run).stdout


def test_a_question_counts_only_if_some_condition_asks_it():
    own = {"extends": "plain", "stage_user": {"punish": "How much on {target}?"}}
    keys = {"players": PLAYERS[:1], "prompts": ["plain", "own"], "prompt": {"own": own}}
    keys["game"] = {"name": "public-goods"}
    with pytest.raises(InputError, match="'plain' and 'own' are the same prompt"):
        pdflow.Experiment(**keys)
    assert "games between" in repr(pdflow.Experiment(**keys, vary={"punishment": [0, 3]}))
