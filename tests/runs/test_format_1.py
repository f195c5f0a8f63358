"""What was stored under format 1 opens, whole, in every release. Never regenerate the fixtures."""

import hashlib
import json
import math
import shutil
from pathlib import Path

import pytest

import pdflow
from support import call, call_json, upgraded

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
GOLDEN = json.loads((FIXTURES / "golden.json").read_text(encoding="utf-8"))
MODES = ["choice", "generate"]


@pytest.fixture
def cache(tmp_path):
    return shutil.copytree(FIXTURES / "cache", tmp_path / "cache")


@pytest.mark.parametrize("mode", MODES)
def test_a_run_replays_and_opens(mode):
    assert pdflow.replay(FIXTURES / mode).digest == GOLDEN["digests"][mode]
    run = pdflow.load_run(FIXTURES / mode)
    for row, golden in zip(run.rows(), GOLDEN["rows"][mode], strict=True):
        assert golden.items() <= row.items()
        assert call_json("audit", run.path, row["id"])["key"] == row["key"]
    points = sum(row["points"] for row in GOLDEN["rows"][mode])
    assert sum(row["points"] for row in run.report()["summary"]) == points


def test_the_cache_answers_the_same_experiment_with_the_same_keys(cache, tmp_path):
    (file := tmp_path / "e.toml").write_text(upgraded(FIXTURES / "choice"), "utf-8")
    run = pdflow.run(file, out=tmp_path / "run", cache=cache, cache_only=True)
    for row, golden in zip(run.rows(), GOLDEN["rows"]["choice"], strict=True):
        assert golden.items() <= row.items()


@pytest.mark.parametrize("mode", MODES)
def test_the_cache_answers_every_request_of_its_runs(mode, cache):
    said = call("cache", "import", FIXTURES / mode, "--cache", cache).stdout
    assert "0 added" in said and "0 in conflict" in said


def test_the_cache_is_whole(cache):
    lines = [(FIXTURES / mode / "completions.jsonl").read_text().splitlines() for mode in MODES]
    said = call("cache", "verify", "--cache", cache).stdout
    assert f"{len({*lines[0], *lines[1]})} entries are sound" in said


def test_a_forged_move_with_recomputed_digests_diverges():
    assert pdflow.load_run(FIXTURES / "divergent").digest != GOLDEN["digests"]["choice"]
    with pytest.raises(pdflow.DivergenceError) as caught:
        pdflow.replay(FIXTURES / "divergent")
    assert (caught.value.decision, caught.value.field) == ("tom/smol/smol/1/1/2", "action")


@pytest.mark.parametrize("mode", MODES)
def test_keys_are_made_as_documented(mode):
    for line in (FIXTURES / mode / "completions.jsonl").read_text().splitlines():
        entry = json.loads(line)
        keyed = {"version": 1, "request": entry["request"]}
        text = json.dumps(keyed, sort_keys=True, separators=(",", ":"))
        assert hashlib.sha256(text.encode()).hexdigest() == entry["key"]


@pytest.mark.parametrize(("place", "uniform"), GOLDEN["draws"])
def test_draws_are_made_as_documented(place, uniform, tmp_path):
    seed, first, second, game, round, seat, purpose = place
    text = json.dumps(place[:4], separators=(",", ":")) + f"/{round}/{seat}/{purpose}"
    bits = int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "big")
    assert (bits >> 11) / 2**53 == uniform

    def decision(noise):
        players = [{"name": name, "strategy": "random"} for name in dict.fromkeys([first, second])]
        experiment = pdflow.Experiment(
            seed=seed, games=game, rounds=round, noise=noise, prompts=["plain"], players=players
        )
        run = pdflow.run(experiment, out=tmp_path / str(noise))
        return call_json("audit", run.path, f"plain/{first}/{second}/{game}/{round}/{seat}")

    if purpose == "move":
        assert decision(0)["draw"] == uniform
    else:
        kept, flipped = decision(uniform), decision(math.nextafter(uniform, 1))
        assert kept["action"] == kept["intended"] == flipped["intended"] != flipped["action"]
