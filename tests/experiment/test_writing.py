"""`pdflow init RUN` prints a file that gives the same run again."""

from pathlib import Path

import pytest

import pdflow
from pdflow.experiment.loading import load
from pdflow.runs.stored import StoredRun, stored_design
from pdflow_replay.folder import RunFolder
from support import call, call_json, make_run, pinned, saying, scripted_service

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests" / "fixtures" / "format-1"
STEP = {"name": "plan", "kind": "thought", "user": 'Think.\r\n"""\\'}
INTRICATE = {
    "rounds": 3,
    "games": 1,
    "pairings": "models-vs-classics",
    "seats": "first",
    "prompts": ["neutral", "own"],
    "baseline": "own",
    "variables": {"unit": "coins", "mood": "calm"},
    "decoding": {"temperature": 0.3},
    "prompt": {
        "own": {"user": "{history} {unit} {opponent_mood} {plan}", "steps": [STEP]},
        "mine": {"extends": "neutral", "order": "shuffled", "aliases": [["a"], ["b", "c"]]},
    },
    "vary": {
        "temperature": [0, 1],
        "history_window": ["all", 1],
        "payoffs": {"low": {"reward": 2}, "odd": dict.fromkeys(["CC", "CD", "DC", "DD"], (1, 2))},
        "frame": {"x": {"unit": "years", "lower_is_better": True}},
    },
    "players": [
        pinned(name="a", variables={"mood": "wary"}),
        pinned(name="b", prompt="mine", temperature=0.3, mode="generate", dtype="bfloat16"),
        pinned(name="c", adapter="lab/tuned@" + "c" * 40, thinking=64),
        {"strategy": "memory-one", "probabilities": [1, 0, 0.5, 0, 1], "says": "Hi"},
    ],
}


def test_every_kind_of_key_comes_back(tmp_path):
    with scripted_service():
        first = pdflow.run(pdflow.Experiment(**INTRICATE), out=tmp_path / "first")
    (tmp_path / "again.toml").write_bytes(call("init", first.path).stdout.encode())
    again = pdflow.run(tmp_path / "again.toml", out=tmp_path / "again", cache_only=True)
    assert again.digest == first.digest


@pytest.mark.parametrize(
    "vary",
    [
        {"mood": {"both": {"mood": "glad", "noise": 0.1}, "alone": "sad"}},
        {"steps": {"think": [STEP], "none": []}},
        {"top_k": {"both": {"top_k": 5, "temperature": 2}, "alone": 0}},
    ],
)
def test_levels_keep_their_order(vary, tmp_path):
    keys = {"prompts": ["own"], "prompt": {"own": {"user": "{mood}"}}, "variables": {"mood": ""}}
    run = make_run(tmp_path / "run", rounds=1, games=1, players=[pinned()], vary=vary, **keys)
    (tmp_path / "e.toml").write_bytes(call("init", run).stdout.encode())
    assert load(tmp_path / "e.toml").design == StoredRun(run).design


@pytest.mark.parametrize("name", ["choice", "scored", "served", "classics", "unfinished-scored"])
def test_a_released_run_comes_back(name, tmp_path):
    (tmp_path / "e.toml").write_bytes(call("init", FIXTURES / name).stdout.encode())
    assert load(tmp_path / "e.toml").design == stored_design(
        RunFolder(FIXTURES / name, unfinished=True)
    )


def test_a_coin_that_nobody_chose_still_stops_a_run(tmp_path):
    (tmp_path / "e.toml").write_bytes(call("init", FIXTURES / "served-long").stdout.encode())
    assert load(tmp_path / "e.toml").flipping == load(FIXTURES / "served-long.toml").flipping != ()


def test_a_function_is_named_as_missing():
    assert "# forgiving was a Python function" in call("init", FIXTURES / "outside-code").stdout


def test_a_folder_that_is_no_run_is_refused(tmp_path):
    assert "manifest.json" in call("init", tmp_path, code=2).stderr


@pytest.mark.parametrize(
    "name", ["battle-of-the-sexes", "personas", "talk", "long-game", "prediction", "turns"]
)
def test_an_example_plays_replays_and_comes_back(name, tmp_path, monkeypatch):
    monkeypatch.setattr("pdflow.models.identity._hub_commit", lambda *_: "0" * 40)
    file, run = ROOT / "examples" / f"{name}.toml", tmp_path / "run"
    with scripted_service():
        done = call("run", file, "--out", run)
    assert "warning" not in done.stderr
    assert call_json("replay", run)["digest"] == StoredRun(run).digest
    (tmp_path / "e.toml").write_bytes(call("init", run).stdout.encode())
    assert load(tmp_path / "e.toml").design == load(file).design


def test_a_served_model_that_omits_a_varied_key_comes_back(tmp_path):
    served = {"model": "lab/m", "base_url": "http://127.0.0.1:8000/v1", "omit": ["temperature"]}
    served |= {"retries": 0, "extra_body": {"reasoning": {"effort": "low"}}}
    vary = {"temperature": [0.5, 1], "retries": [1, 2]}
    keys = {
        "rounds": 1,
        "games": 1,
        "prompts": ["plain"],
        "players": [pinned(), served],
        "vary": vary,
    }
    with scripted_service(saying("Defect")), pytest.warns(UserWarning, match="omits temperature"):
        first = pdflow.run(pdflow.Experiment(**keys), out=tmp_path / "run")
    (tmp_path / "e.toml").write_text(call("init", first.path).stdout)
    assert load(tmp_path / "e.toml").design == StoredRun(first.path).design
