import math

import attrs
import pytest

import pdflow
from pdflow_cache.request import Completion
from support import call, call_json, make_run, pinned, saying, scripted_service, write_toml

KEYS = {"rounds": 3, "games": 2, "prompts": ["plain"]}


def scoring(*probabilities):
    return lambda request: Completion("", tuple(map(math.log, probabilities)))


def test_the_same_sample_is_asked_each_time_and_past_the_cache(tmp_path):
    experiment = pdflow.Experiment(players=[pinned(mode="generate", retries=0)], **KEYS)
    with scripted_service(saying("Defect")) as asked:
        run = pdflow.run(experiment, out=tmp_path / "run").path
        asked.clear()
        said = call_json("replay", run, "--regenerate", 5)
        assert "5 of 5 decisions agree" in call("replay", run, "--regenerate", 5).stdout
    assert said["regenerated"] == {
        "sampled": 5,
        "agreed": 5,
        "largest_drift": None,
        "disagreed": [],
    }
    assert asked[:5] == asked[5:] and len(set(asked)) == 5


def test_drift_is_measured_where_the_moves_agree(tmp_path):
    run = make_run(tmp_path / "run", scoring(0.6, 0.2), players=[pinned(temperature=0)], **KEYS)
    with scripted_service(scoring(0.56, 0.24)):
        said = call_json("replay", run, "--regenerate", 1000)["regenerated"]
    assert (said["sampled"], said["agreed"]) == (12, 12)
    assert said["largest_drift"] == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("mode", "recorded", "live"),
    [
        ("choice", scoring(0.6, 0.2), scoring(0.2, 0.6)),
        ("generate", saying("Defect"), saying("Cooperate")),
        ("generate", saying("Hm"), lambda r: attrs.evolve(saying("Hm")(r), rendered_prompt="?")),
    ],
)
def test_a_consistent_run_that_the_model_never_gave_is_found_out(tmp_path, mode, recorded, live):
    run = make_run(tmp_path / "run", recorded, players=[pinned(mode=mode, temperature=0)], **KEYS)
    assert call_json("replay", run)["ok"]
    with scripted_service(live):
        said = call_json("replay", run, "--regenerate", 4, code=1)
    assert (said["ok"], said["regenerated"]["agreed"]) == (False, 0)
    assert len(said["regenerated"]["disagreed"]) == 4


def test_a_server_is_taken_only_from_the_users_own_file(tmp_path):
    players = [{"model": "fake", "base_url": "http://127.0.0.1:9/v1", "on_invalid": "random"}]
    file = write_toml(tmp_path / "own.toml", players, **KEYS)
    with scripted_service() as asked:
        run = pdflow.run(file, out=tmp_path / "run").path
        asked.clear()
        assert "--experiment" in call("replay", run, "--regenerate", 2, code=2).stderr
        assert asked == []
        assert call_json("replay", run, "--regenerate", 2, "--experiment", file)["ok"]


def test_a_run_without_a_model_has_nothing_to_ask(tmp_path):
    run = make_run(tmp_path / "run", players=[{"strategy": "t4t"}])
    assert "no model played" in call("replay", run, "--regenerate", 2, code=2).stderr
