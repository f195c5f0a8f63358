import sqlite3
from contextlib import closing

import attrs
import pytest

import pdflow
from pdflow.models.identity import pin_note
from pdflow.runs.stored import StoredRun
from pdflow_cache.request import Completion
from pdflow_cache.store import Store
from support import call, call_json, edit_lines, entry, identity, make_run, pinned, reseal

KEYS = {"rounds": 2, "games": 1, "prompts": ["plain"]}


@pytest.fixture
def cache(tmp_path):
    with Store(tmp_path / "cache") as store:
        store.add([entry("a"), entry("b"), entry("a", "lab/fake-2")])
    return tmp_path / "cache"


@pytest.fixture
def run(tmp_path):
    return make_run(tmp_path / "run", players=[pinned()], **KEYS)


def counts(cache):
    models = call_json("cache", "stats", "--cache", cache)["models"]
    return {row["model"].partition("@")[0]: row["entries"] for row in models}


def test_stats_go_by_model(cache, monkeypatch):
    assert counts(cache) == {"lab/fake": 2, "lab/fake-2": 1}
    monkeypatch.setenv("PDFLOW_CACHE", str(cache))
    assert f"{identity()} (float32)" in call("cache", "stats").stdout


def test_a_cache_in_no_ones_home_is_bad_input(monkeypatch):
    monkeypatch.setenv("PDFLOW_CACHE", "~nobody-of-this-name/cache")
    assert "no such home folder" in call("cache", "stats", code=2).stderr


@pytest.mark.parametrize("command", ["stats", "verify", "prune --model lab/fake"])
def test_a_mistyped_cache_is_not_created(tmp_path, command):
    call("cache", *command.split(), "--cache", tmp_path / "typo", code=2)
    assert not (tmp_path / "typo").exists()


@pytest.mark.parametrize(("key", "left"), [(entry("a").request.key, 2), ("note/format", 3)])
def test_verify_names_damage_and_repair_drops_only_that(cache, key, left):
    assert "3 entries are sound" in call("cache", "verify", "--cache", cache).stdout
    with closing(sqlite3.connect(cache / "cache.db")) as database, database:
        database.execute("UPDATE Cache SET value = substr(value, 2) WHERE key = ?", [key])
    assert "verify --repair" in call("cache", "stats", "--cache", cache, code=1).stderr
    assert f"damaged: {key}" in call("cache", "verify", "--cache", cache, code=1).stdout
    assert f"dropped: {key}" in call("cache", "verify", "--cache", cache, "--repair").stdout
    assert sum(counts(cache).values()) == left


def test_an_imported_run_can_be_run_with_no_model_and_no_hub(run, tmp_path):
    said = call("cache", "import", run).stdout
    assert "4 added, 0 already there" in said
    assert f"lab/fake now stands for {identity().revision}" in said
    assert call("cache", "import", run).stdout == "0 added, 4 already there, 0 in conflict.\n"
    experiment = pdflow.Experiment(players=[{"model": "lab/fake", "mode": "choice"}], **KEYS)
    again = pdflow.run(experiment, out=tmp_path / "again", cache_only=True)
    assert again.digest == pdflow.load_run(run).digest


def test_import_reports_conflicts_and_overwrites_nothing(run, cache):
    theirs = next(iter(StoredRun(run).entries.values()))
    mine = attrs.evolve(theirs, completion=Completion(scores=(-1.0, -2.0)))
    with Store(cache) as store:
        store.add([mine])
        store.add_note(pin_note("lab/fake"), "0" * 40)
        said = call("cache", "import", run, "--cache", cache).stdout
        assert store.get(mine.request) == mine.completion
        assert store.note(pin_note("lab/fake")) == "0" * 40
    assert f"conflict: {mine.request.key}" in said
    assert "3 added, 0 already there, 1 in conflict" in said
    assert f'revision = "{identity().revision}"' in said


def test_a_forged_run_is_not_imported(run, cache):
    edit_lines(run / "games.jsonl", lambda games: games[0]["decisions"][0].update(draw=0.5))
    reseal(run)
    call("cache", "import", run, "--cache", cache, code=1)
    assert sum(counts(cache).values()) == 3


@pytest.mark.parametrize("model", ["lab/fake", str(identity())])
def test_prune_drops_one_model_with_its_pin(cache, model):
    notes = [pin_note("lab/fake"), pin_note("lab/fake-2")]
    with Store(cache) as store:
        for note in notes:
            store.add_note(note, "a commit")
        assert "2 entries" in call("cache", "prune", "--model", model, "--cache", cache).stdout
        assert list(map(store.note, notes)) == [None, "a commit"]
    assert counts(cache) == {"lab/fake-2": 1}


@pytest.mark.parametrize("model", ["lab/fak", ""])
def test_prune_takes_no_part_of_a_name(cache, model):
    assert "lab/fake" in call("cache", "prune", "--model", model, "--cache", cache, code=2).stderr
    assert sum(counts(cache).values()) == 3
