"""What release 0.2.0 stored opens whole. Only public names are used, so no rewrite touches this."""

import json
import re
import shutil
import socket
from pathlib import Path

import pytest

import pdflow
from support import assert_kept, call, call_json, unpacked_cache

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-2" / "0.2.0"
RUNS = [
    *("choice", "generate", "served", "steps", "conversation"),
    *("factors", "asymmetric", "relabelled"),
]
FINISHED = [*RUNS, "python", "probe", "imported"]
FOLDERS = [*FINISHED, "unfinished"]


def released_rows(name):
    return list(map(json.loads, (FIXTURES / f"{name}.jsonl").read_text().splitlines()))


def opened(command, folder, *words):
    return call(command, folder, *words, *["--partial"] * (folder.name == "unfinished")).stdout


def assert_exports(folder, name):
    rows = list(map(json.loads, opened("export", folder, "--format", "jsonl").splitlines()))
    assert_kept(rows, released_rows(name), tolerance=1e-9)


@pytest.fixture
def cache(tmp_path):
    return unpacked_cache(FIXTURES, tmp_path)


@pytest.mark.parametrize("name", FOLDERS)
def test_it_opens_whole_and_exports_the_same_rows(name):
    run = pdflow.load_run(FIXTURES / name, partial=name == "unfinished")
    assert [row["id"] for row in run.rows()] == [row["id"] for row in released_rows(name)]
    assert_exports(FIXTURES / name, name)


@pytest.mark.parametrize("name", FINISHED)
def test_it_replays_to_its_digest(name):
    manifest = json.loads((FIXTURES / name / "manifest.json").read_text())
    assert manifest["format"] == 2
    assert pdflow.replay(FIXTURES / name).digest == manifest["digest"]


@pytest.mark.parametrize("name", [name for name in FOLDERS if name not in ("probe", "imported")])
def test_audit_shows_the_moves_and_keys_of_the_export(name):
    rows = released_rows(name)
    for row in (*rows[:2], *rows[-2:]):
        shown = json.loads(opened("audit", FIXTURES / name, row["id"], "--json"))
        assert (shown["action"], shown["intended"]) == (row["action"], row["intended"])
        assert (shown["attempts"][-1]["key"] if row["key"] else None) == row["key"]


def test_audit_shows_a_decision_of_the_probe():
    row = released_rows("probe")[-1]
    shown = call_json("audit", FIXTURES / "probe", row["id"])
    assert shown["p_cooperate"] == pytest.approx(row["p_cooperate"])


@pytest.mark.parametrize("name", [name for name in FOLDERS if name != "probe"])
def test_the_report_counts_the_exported_moves(name):
    summary = json.loads(opened("report", FIXTURES / name, "--json"))["summary"]
    assert summary
    for line in summary:
        moves = [
            row["action"]
            for row in released_rows(name)
            if (row["condition"], row["player"]) == (line["condition"], line["player"])
        ]
        assert line["p_cooperate"] == pytest.approx(moves.count("C") / len(moves))


@pytest.mark.parametrize("name", ["conversation", "probe", "imported"])
def test_each_kind_of_folder_gets_its_page(name, tmp_path):
    call("report", FIXTURES / name, "--html", tmp_path / "page.html")
    digest = pdflow.load_run(FIXTURES / name).digest
    assert digest.removeprefix("sha256:")[:12] in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize("name", [*RUNS, "probe"])
def test_the_cache_answers_the_same_experiment(name, cache, tmp_path):
    command = ["probe"] if name == "probe" else ["run", "--no-report"]
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        text = (FIXTURES / f"{name}.toml").read_text()
        file, out = tmp_path / "experiment.toml", tmp_path / "again"
        file.write_text(re.sub(r"(?<=127\.0\.0\.1:)\d+", str(silent.getsockname()[1]), text))
        call(*command, file, "--out", out, "--cache", cache, "--cache-only")
    assert_exports(out, name)


def test_the_unfinished_run_resumes_from_the_cache(cache, tmp_path):
    out = shutil.copytree(FIXTURES / "unfinished", tmp_path / "resumed")
    assert "unfinished" in call("replay", out, code=1).stderr
    pdflow.run(FIXTURES / "choice.toml", out=out, cache=cache, cache_only=True)
    assert_exports(out, "choice")
