"""What was stored under format 1 opens, whole, in every release. Never regenerate the fixtures."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

import pdflow
from pdflow.game.draws import Draws
from pdflow.jobs import upkeep
from pdflow.review.audit import details, find
from pdflow.review.stored import StoredRun

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
GOLDEN = json.loads((FIXTURES / "golden.json").read_text(encoding="utf-8"))
MODES = ["choice", "generate"]


@pytest.fixture
def cache(tmp_path):
    return shutil.copytree(FIXTURES / "cache", tmp_path / "cache")


@pytest.mark.parametrize("mode", MODES)
def test_a_run_replays_and_opens(mode):
    assert pdflow.replay(FIXTURES / mode).digest == GOLDEN["digests"][mode]
    run, stored = pdflow.load_run(FIXTURES / mode), StoredRun(FIXTURES / mode)
    for row, golden in zip(run.rows(), GOLDEN["rows"][mode], strict=True):
        assert golden.items() <= row.items()
        assert details(stored, *find(stored, row["id"]))["key"] == row["key"]
    points = sum(row["points"] for row in GOLDEN["rows"][mode])
    assert sum(row["points"] for row in run.report()["summary"]) == points


@pytest.mark.parametrize("mode", MODES)
def test_the_cache_answers_the_same_experiment_with_the_same_keys(mode, cache, tmp_path):
    run = pdflow.run(FIXTURES / f"{mode}.toml", out=tmp_path / "run", cache=cache, cache_only=True)
    for row, golden in zip(run.rows(), GOLDEN["rows"][mode], strict=True):
        assert golden.items() <= row.items()


def test_the_cache_is_whole(cache):
    lines = [(FIXTURES / mode / "completions.jsonl").read_text().splitlines() for mode in MODES]
    assert upkeep.verify(cache, repair=False) == (len({*lines[0], *lines[1]}), [])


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


def test_draws_are_made_as_documented():
    bits = int.from_bytes(hashlib.sha256(b'[0,"smol","t4t",3]/7/1/move').digest()[:8], "big")
    draws = Draws(0, ("Smol", "t4t"), 3)
    assert (draws.uniform(7, 1, "move"), draws.seed(7, 1, "move")) == (
        (bits >> 11) / 2**53,
        bits >> 33,
    )
    for place, uniform in GOLDEN["draws"]:
        seed, first, second, game, *rest = place
        assert Draws(seed, (first, second), game).uniform(*rest) == uniform
