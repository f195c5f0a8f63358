"""What release f7b83d1 wrote keeps its values, through the public names and the command alone."""

import csv
import functools
import io
import json
import lzma
import shutil
import socket
from pathlib import Path

import pytest

import pdflow
from support import assert_kept, call, call_json, unpacked_cache, upgraded

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
CHOICE = ["choice", "scored", "scored-long"]
# A later parser may read these runs' replies otherwise, and so play other moves.
FREE = ["written", "prose"]
REPEATABLE = [*CHOICE, *FREE, "generate", "served", "served-long", "classics"]
FINISHED = [*REPEATABLE, "outside-code"]
UNFINISHED = ["unfinished-scored", "unfinished-served"]
DEFAULT_NAMES = {"scored": "scored-0b561679", "prose": "prose-d33ddf81"}
RECORDS = ["manifest.json", "games.jsonl", "completions.jsonl", "log.jsonl"]


@functools.cache
def released(name):
    return json.loads(lzma.decompress((FIXTURES / "released" / f"{name}.json.xz").read_bytes()))


def records(run):
    return {name: (run / name).read_bytes() for name in RECORDS}


@pytest.fixture
def copy(tmp_path):
    return lambda name: shutil.copytree(FIXTURES / name, tmp_path / name)


@pytest.fixture
def cache(tmp_path):
    return unpacked_cache(FIXTURES, tmp_path)


@pytest.fixture
def experiment(tmp_path):
    """Gives a run's experiment file, with its server moved to a port where nothing can answer."""

    def experiment(name):
        text = upgraded(FIXTURES / name)
        file = tmp_path / f"{name}.toml"
        file.write_text(text.replace(":8000/", f":{held.getsockname()[1]}/"), encoding="utf-8")
        return file

    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield experiment


@pytest.mark.parametrize("name", FINISHED)
def test_a_run_replays(name, copy):
    run, then = copy(name), released(name)["replay"]
    # The notices are prose, and a later parser adds one.
    assert_kept(call_json("replay", run), {key: then[key] for key in then.keys() - {"notices"}})
    assert pdflow.replay(run).digest == pdflow.load_run(run).digest == released(name)["digest"]


@pytest.mark.parametrize("name", FINISHED)
def test_a_run_exports_the_same_rows(name, copy):
    run, then = copy(name), released(name)
    assert_kept(pdflow.load_run(run).rows(), then["rows"])
    lines = call("export", run, "--format", "jsonl").stdout.splitlines()
    assert_kept([json.loads(line) for line in lines], then["rows"])
    tables = (call("export", run).stdout, then["csv"])
    assert_kept(*(list(csv.DictReader(io.StringIO(table))) for table in tables))


@pytest.mark.parametrize("name", FINISHED)
def test_a_run_audits_alike(name, copy):
    run, then = copy(name), released(name)
    assert_kept(call_json("audit", run), then["rows"])
    for decision, shown in then["audit"].items():
        assert_kept(call_json("audit", run, decision), shown, 1e-12, decision)
    for flags, decisions in then["lists"].items():
        assert [row["id"] for row in call_json("audit", run, *flags.split())] == decisions, flags


@pytest.mark.parametrize("name", FINISHED)
def test_a_run_reports_the_same_values(name, copy):
    run, then = copy(name), released(name)["report"]
    values = {key: then[key] for key in then.keys() - {"methods", "warnings"}}
    now = call_json("report", run)
    if name == "generate":
        # That release counted the three predictions that fallbacks drew as the model's.
        assert [row["n"] for row in (*values.pop("predictions"), *now["predictions"])] == [3, 0]
    if name in ("generate", "written"):
        # That release tested changes of which one side was nothing but fallbacks.
        guessed = {row["player"] for row in now["summary"] if row["fallback_share"] == 1}
        untested = {"p_value": None, "p_holm": None}
        values["effects"] = [
            row | untested if row["player"] in guessed else row for row in values["effects"]
        ]
    assert_kept(now, values, 1e-9)
    assert_kept(pdflow.load_run(run).report(), values, 1e-9)
    assert now["methods"]
    for warning in then["warnings"]:
        facts = {key: warning[key] for key in warning.keys() - {"message"}}
        assert facts in [{key: each.get(key) for key in facts} for each in now["warnings"]]


@pytest.mark.parametrize("name", [*CHOICE, "served", "served-long", "classics"])
def test_a_forced_move_leads_to_the_same_game(name, copy, cache, experiment):
    run, options = copy(name), ["--cache", cache, "--experiment", experiment(name)]
    assert released(name)["whatif"]
    for then in released(name)["whatif"]:
        now = call_json("whatif", run, then["id"], "--play", then["play"], *options)
        assert_kept(now, {**then, "computed": 0})  # the cache holds what was computed then


def test_the_cache_is_sound(cache):
    models = call_json("cache", "stats", "--cache", cache)["models"]
    assert sorted(model["entries"] for model in models) == [48, 60, 122, 149]
    assert "entries are sound" in call("cache", "verify", "--cache", cache).stdout


@pytest.mark.filterwarnings("ignore:The prompt .* has no")
# Today's parser leaves one cut-off reply of `generate` unread, and so asks again.
@pytest.mark.parametrize("name", [name for name in REPEATABLE if name != "generate"])
def test_the_cache_serves_with_no_model(name, cache, experiment, tmp_path):
    run = pdflow.run(experiment(name), out=tmp_path / "new", cache=cache, cache_only=True)
    rows = released(name)["rows"]
    if name in FREE:
        rows = [{key: row[key] for key in ("id", "key", "reply")} for row in rows]
    assert_kept(run.rows(), rows)
    assert run.computed == 0
    assert pdflow.replay(run).digest == run.digest


@pytest.mark.parametrize("name", [*CHOICE, "classics", "unfinished-scored"])
def test_an_experiment_that_parses_no_reply_gives_its_digest_again(
    name, cache, experiment, tmp_path
):
    run = pdflow.run(experiment(name), out=tmp_path / "new", cache=cache, cache_only=True)
    assert run.digest == released(name)["digest"]


def test_a_relabelled_prompt_keeps_its_words_through_init(cache, tmp_path):
    (printed := tmp_path / "printed.toml").write_text(call("init", FIXTURES / "served").stdout)
    call("run", printed, "--out", tmp_path / "new", "--cache", cache, "--cache-only")
    keys = [row["key"] for row in pdflow.load_run(tmp_path / "new").rows()]
    assert keys == [row["key"] for row in released("served")["rows"]]


@pytest.mark.parametrize("name", ["scored", "served"])
def test_a_run_fills_an_empty_cache(name, copy, experiment, tmp_path):
    call("cache", "import", copy(name))
    run = pdflow.run(experiment(name), out=tmp_path / "new", cache_only=True)
    assert_kept(run.rows(), released(name)["rows"])


@pytest.mark.parametrize("name", REPEATABLE)
def test_repeating_the_command_verifies_a_finished_run(name, copy, cache, experiment):
    run = copy(name)
    said = call_json("run", experiment(name), "--out", run, "--cache", cache)
    assert (said["digest"], said["computed"]) == (released(name)["digest"], 0)
    assert records(run) == records(FIXTURES / name)
    assert {file.name for file in run.iterdir()} == {*RECORDS, "report.html"}


def test_repeating_the_command_refuses_a_forged_run(copy, cache, experiment):
    run = copy("divergent")
    refusal = call("run", experiment("choice"), "--out", run, "--cache", cache, code=2)
    assert "tom/smol/smol/1/1/2" in refusal.stderr
    assert records(run) == records(FIXTURES / "divergent")


@pytest.mark.parametrize("name", DEFAULT_NAMES)
def test_repeating_the_command_finds_a_run_under_its_default_name(
    name, cache, experiment, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    run = shutil.copytree(FIXTURES / name, Path("runs", DEFAULT_NAMES[name]))
    said = call_json("run", experiment(name), "--cache", cache, "--cache-only")
    assert (Path(said["run"]), said["digest"]) == (run, released(name)["digest"])


@pytest.mark.parametrize("name", UNFINISHED)
def test_repeating_the_command_resumes_an_unfinished_run(name, copy, cache, experiment):
    run = copy(name)
    assert "is unfinished" in call("replay", run, code=1).stderr
    said = call_json("run", experiment(name), "--out", run, "--cache", cache, "--cache-only")
    assert_kept(pdflow.load_run(run).rows(), released(name)["rows"])
    assert pdflow.replay(run).digest == said["digest"]
    if name == "unfinished-scored":
        assert said["digest"] == released(name)["digest"]
