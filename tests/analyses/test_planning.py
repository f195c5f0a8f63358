"""`pdflow plan`, and the dry run's warning that a design is too small."""

import argparse
import runpy
from pathlib import Path

import attrs
import numpy as np
import pytest

import pdflow
from pdflow_cache.request import Completion
from support import call, call_json, make_run, pinned, saying, scripted, scripted_service

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests" / "fixtures" / "format-2"
MODEL = {"name": "m", "model": "fake/m"}
STUDY = {
    "players": [MODEL, {"strategy": "t4t"}, {"strategy": "random"}],
    "pairings": "models-vs-classics",
    "prompts": ["plain", "tom"],
    "rounds": 4,
    "games": 3,
}
PRIMARY = {"factor": "prompt", "level": "tom", "measure": "p_cooperate"}


def counted(request):
    return attrs.evolve(scripted(request), prompt_tokens=10, reply_tokens=1)


@pytest.fixture(scope="module")
def pilot(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("plan") / "run", counted, **STUDY)


def test_a_smaller_change_or_more_power_needs_more_games(pilot):
    usual = call_json("plan", pilot, "--change", 0.1)
    assert (usual["level"], usual["measure"], usual["tests"]) == ("tom", "p_cooperate", 2)
    assert 3.5 < call_json("plan", pilot, "--change", 0.05)["games"] / usual["games"] < 4.1
    assert call_json("plan", pilot, "--change", 0.1, "--power", 0.95)["games"] > usual["games"]
    assert call_json("plan", pilot, "--change", -0.1)["games"] == usual["games"]
    assert f"Set games = {usual['games']}," in call("plan", pilot, "--change", 0.1).stdout


def test_the_cost_is_that_of_the_new_games(pilot):
    plan = call_json("plan", pilot, "--change", 0.1)
    asked = len((pilot / "completions.jsonl").read_text().splitlines())
    assert plan["requests"] == round(asked * (plan["games"] - 3) / 3)
    assert plan["tokens"] == pytest.approx(11 * plan["requests"], abs=11)


def test_a_primary_comparison_is_tested_alone_and_so_needs_fewer_games(pilot, tmp_path):
    run = make_run(tmp_path / "run", primary=PRIMARY, **STUDY)
    alone, family = (call_json("plan", each, "--change", 0.05) for each in (run, pilot))
    assert (alone["tests"], alone["tokens"]) == (1, None)
    assert alone["games"] < family["games"]


@pytest.mark.parametrize(("spread", "games_can_do"), [(0, True), (1.5, False)])
def test_games_help_unless_the_wordings_differ(tmp_path, spread, games_can_do):
    def answer(request):
        text = request.messages[-1].content
        lean = 1 + spread * (int(text[0]) - 3.5) / 3.5 if "kindly" in text else 0
        return Completion("", (lean - 4.0, -4.0))

    run = make_run(
        tmp_path / "run",
        answer,
        **STUDY | {"prompts": ["a", "b"], "games": 4},
        prompt={"a": {"user": "{wording} {history}"}, "b": {"user": "{wording} kindly {history}"}},
        vary={"wording": {f"w{n}": f"{n}. Your move?" for n in range(8)}},
        across=["wording"],
    )
    plan = call_json("plan", run, "--change", 0.1 if spread else 0.02)
    assert (plan["games_alone"] is not None, plan["levels"] == 8) == (games_can_do, games_can_do)
    said = call("plan", run, "--change", plan["change"]).stdout
    assert ("More games help" if games_can_do else "More levels of wording help") in said


def test_raising_games_pays_only_for_the_new_ones(tmp_path):
    def play(games, cache):
        keys = STUDY | {
            "players": [pinned(mode="generate"), {"strategy": "random"}],
            "games": games,
        }
        with scripted_service() as asked:
            pdflow.run(
                pdflow.Experiment(**keys), out=tmp_path / f"{cache}{games}", cache=tmp_path / cache
            )
        return {request.key for request in asked}

    first, more, whole = play(2, "shared"), play(5, "shared"), play(5, "fresh")
    assert first < whole
    assert more == whole - first


@pytest.mark.parametrize(
    ("keys", "answer", "message"),
    [
        ({"games": 1}, scripted, "one game a pair"),
        ({"prompts": ["plain"]}, scripted, "compares nothing"),
        ({}, saying(), "no spread"),
        (
            {"decoding": {"temperature": 0}, "players": STUDY["players"][:2]},
            scripted,
            "Chance has no part",
        ),
        ({"decoding": {"mode": "generate", "retries": 0}}, saying("Hm."), "were fallbacks"),
    ],
)
def test_a_pilot_that_shows_too_little_is_refused(tmp_path, keys, answer, message):
    run = make_run(tmp_path / "run", answer, **STUDY | keys)
    assert message in call("plan", run, "--change", 0.1, code=2).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--change", 10], "0.1 is ten points"),
        (["--change", 0], "--change: 0 will not do"),
        (["--change", "nan"], "--change: nan will not do"),
        (["--change", 1e-5], "too small to find"),
        (["--change", 0.1, "--power", 80], "--power: 80 will not do"),
    ],
)
def test_bad_flags_are_named(pilot, flags, message):
    assert message in call("plan", pilot, *flags, code=2).stderr


@pytest.mark.parametrize(("name", "message"), [("probe", "a probe"), ("imported", "imported log")])
def test_only_a_played_run_is_a_pilot(name, message):
    assert message in call("plan", FIXTURES / name, "--change", 0.1, code=2).stderr


@pytest.mark.parametrize(("primary", "needed"), [(False, 7), (True, 6)])
def test_the_dry_run_warns_exactly_when_no_test_can_pass(tmp_path, primary, needed):
    def opposite(request):
        is_tom = len(request.answers) == 4
        return Completion("", (-50.0, -50.0, 0.0, -50.0) if is_tom else (0.0, -50.0))

    keys = {"players": [MODEL, {"strategy": "random"}], "seats": "first"}
    keys |= {"primary": PRIMARY} if primary else {}
    for games in needed - 1, needed:
        run = make_run(tmp_path / f"{games}", opposite, **STUDY | keys | {"games": games})
        passes = any(row["p_holm"] < 0.05 for row in pdflow.load_run(run).report()["effects"])
        (tmp_path / "e.toml").write_text(call("init", run).stdout)
        warned = (
            f"games to {needed} or more" in call("run", tmp_path / "e.toml", "--dry-run").stderr
        )
        assert (passes, warned) == (games == needed, games < needed)


def test_the_dry_run_warns_of_too_few_wordings(tmp_path):
    (tmp_path / "e.toml").write_text(
        'across = ["seed"]\n[vary]\nnoise = [0, 0.1]\nseed = [1, 2, 3]\n'
        '[[players]]\nstrategy = "random"\n[[players]]\nstrategy = "t4t"\n'
    )
    assert "seed has 3 levels" in call("run", tmp_path / "e.toml", "--dry-run").stderr


def test_the_median_plan_reaches_its_power():
    simulation = runpy.run_path(str(ROOT / "benchmarks" / "power.py"))
    before, like = (simulation["PLAYERS"][name] for name in ("coin", "sticky"))
    options, rng = argparse.Namespace(pilots=60, runs=500, change=0.03), np.random.default_rng(0)
    assert 0.75 < simulation["of_games"](rng, options, before, like, 5, 1)[1] < 0.87
