"""Each kind of folder of format 2 opens, whole, in every release. Never regenerate the fixtures."""

import csv
import io
import json
import lzma
import shutil
import socket
from pathlib import Path

import attrs
import pytest

import pdflow
from pdflow.probe import stored as probes
from pdflow.runs import format_2 as wire_2
from pdflow.runs import logs
from pdflow.stats.statistics import holm
from pdflow_cache import request
from support import assert_kept, call, call_json, data_of, reseal, unpacked_cache

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-2"
RUNS = ["served", "scored", "local", "long"]
FOLDERS = [*RUNS, "unfinished", "probe", "imported"]
PROSE = {"notices", "findings", "methods", "message"}
COLUMNS = "player=who condition=treatment game=match action=choice opponent_action=other"


def released(name):
    return json.loads(lzma.decompress((FIXTURES / "released" / f"{name}.json.xz").read_bytes()))


def less_prose(shown):
    return {key: value for key, value in shown.items() if key not in PROSE}


def printed(name):
    folder, partial = FIXTURES / name, ["--partial"] * (name == "unfinished")
    lines = call("export", folder, "--format", "jsonl", *partial).stdout.splitlines()
    rows, report = list(map(json.loads, lines)), less_prose(call_json("report", folder, *partial))
    audited = [] if name == "imported" else [row["id"] for row in rows[:: len(rows) // 8 | 1]]
    return {
        "replay": None if partial else less_prose(call_json("replay", folder)),
        "rows": rows,
        "csv": list(csv.DictReader(io.StringIO(call("export", folder, *partial).stdout))),
        "warnings": list(map(less_prose, report.pop("warnings"))),
        "report": report,
        "audit": {each: call_json("audit", folder, each, *partial) for each in audited},
    }


@pytest.fixture
def cache(tmp_path):
    return unpacked_cache(FIXTURES, tmp_path)


@pytest.fixture
def experiment(tmp_path):
    """Gives a folder's experiment file, with its server moved to a port where nothing answers."""

    def experiment(name):
        text = (FIXTURES / f"{name}.toml").read_text("utf-8")
        file = tmp_path / f"{name}.toml"
        file.write_text(text.replace(":8000/", f":{held.getsockname()[1]}/"), encoding="utf-8")
        return file

    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield experiment


@pytest.mark.parametrize("name", FOLDERS)
def test_a_folder_replays_exports_reports_and_audits_as_it_did(name):
    now, then = printed(name), released(name)
    for warning in then.pop("warnings"):
        assert warning in [{key: each.get(key) for key in warning} for each in now["warnings"]]
    if name == "imported":  # the log has one side's points, which the release mirrored
        then["report"]["conditions"][1] |= dict.fromkeys(("game", "payoffs", "equilibria"))
    if name == "local":
        # That release compared stubborn across temperatures, though it has its own.
        for part in "effects", "expected_effects":
            rows = [row for row in then["report"][part] if row["player"] != "stubborn"]
            tests = zip(rows, holm([row["p_value"] for row in rows]), strict=True)
            then["report"][part] = [row | {"p_holm": p} for row, p in tests]
    # Strategy shares and evolution come from iterations, whose last digits go by the machine.
    assert_kept(now["report"], then.pop("report"), 1e-6)
    assert_kept(now, then, 1e-12)
    run = pdflow.load_run(FIXTURES / name, partial=name == "unfinished")
    unasked = dict.fromkeys(step for row in now["rows"] for step in row.get("steps", ()))
    rows = [row | {"steps": unasked | row["steps"]} if unasked else row for row in now["rows"]]
    assert (run.rows(), run.digest) == (rows, now["report"]["digest"])


@pytest.mark.parametrize("name", ["served", "unfinished", "probe", "imported"])
def test_each_kind_gives_a_page(name, tmp_path):
    call("report", FIXTURES / name, "--partial", "--html", tmp_path / "page.html")
    assert released(name)["report"]["digest"] in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize("name", [*RUNS, "probe"])
def test_the_cache_gives_the_same_folder_with_no_model(name, cache, experiment, tmp_path):
    if name == "probe":
        pytest.importorskip("axelrod")
    command, out = "probe" if name == "probe" else "run", tmp_path / "new"
    flags = ["--out", out, "--cache", cache, "--cache-only", *["--no-report"] * (name in RUNS)]
    said = call_json(command, experiment(name), *flags)
    # The digest of a run that reads replies holds the parser's version too.
    has_same_digest = said["digest"] == released(name)["replay"]["digest"]
    assert (has_same_digest, said["computed"]) == (name != "served", 0)
    assert data_of(out) == data_of(FIXTURES / name)


@pytest.mark.parametrize("name", ["scored", "local", "long"])
def test_a_run_gives_its_experiment_and_fills_an_empty_cache(name, tmp_path):
    (file := tmp_path / "e.toml").write_text(call("init", FIXTURES / name).stdout, "utf-8")
    call("cache", "import", FIXTURES / name)
    run = pdflow.run(file, out=tmp_path / "new", cache_only=True)
    assert run.digest == released(name)["replay"]["digest"]


def test_the_cache_is_sound(cache):
    models = call_json("cache", "stats", "--cache", cache)["models"]
    assert sorted(model["entries"] for model in models) == [38, 48, 105, 117]
    assert "308 entries are sound" in call("cache", "verify", "--cache", cache).stdout


def test_an_unfinished_run_is_refused_until_it_is_resumed(cache, tmp_path):
    run = shutil.copytree(FIXTURES / "unfinished", tmp_path / "run")
    for command in "replay", "report", "export", "audit":
        assert "is unfinished" in call(command, run, code=1).stderr
    pdflow.run(FIXTURES / "scored.toml", out=run, cache=cache, cache_only=True)
    assert pdflow.replay(run).digest == released("scored")["replay"]["digest"]


def test_a_log_imports_to_its_rows_again(tmp_path):
    flags = ["--labels", "A,B", *(f"--column={each}" for each in COLUMNS.split())]
    call("import", FIXTURES / "imported.csv", "--out", tmp_path / "log", *flags)
    assert pdflow.load_run(tmp_path / "log").rows() == pdflow.load_run(FIXTURES / "imported").rows()


@pytest.mark.parametrize("steps", [None, "hint", [3], [{"name": "hint"}], [{"colour": "red"}]])
def test_the_steps_of_a_level_are_read_by_their_wire_type(steps, tmp_path):
    run = shutil.copytree(FIXTURES / "scored", tmp_path / "run")
    stored = json.loads((run / "manifest.json").read_text())["experiment"]
    keys = stored["factors"][1]["levels"][0]["keys"]
    assert keys["steps"] == [{"name": "hint", "kind": "prediction", "user": "", "given": "truth"}]
    keys["steps"] = steps
    reseal(run, experiment=stored)
    with pytest.raises(pdflow.RecordError, match="is damaged: experiment"):
        pdflow.load_run(run)


@pytest.mark.parametrize("module", [wire_2, logs, probes, request])
def test_the_fixtures_hold_every_field_of_the_format(module, cache):
    """So a field cannot join the format unnoticed either."""
    files = [cache / "cache.db", *FIXTURES.glob("*/*.json"), *FIXTURES.glob("*/[cg]*.jsonl")]
    stored = b"".join(file.read_bytes() for file in files)
    kinds = [each for each in vars(module).values() if isinstance(each, type) and attrs.has(each)]
    unstored = logs.ImportedLog, request.Hint
    own = [k for k in kinds if k.__module__ == module.__name__ and k not in unstored]
    names = {field.name for kind in own for field in attrs.fields(kind) if field.eq}
    absent = {name for name in names if f'"{name}":'.encode() not in stored}
    of_format_3 = {"server", "raw", "closed", "sheet", "left_out", "renderer", "sampler"}
    assert names and absent <= of_format_3
