"""What release 0.3.0 stored opens whole. Only public names are used, so no rewrite touches this."""

import json
import lzma
import sys
from pathlib import Path

import pytest

import pdflow
from support import assert_kept, call, unpacked_cache

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-3"
PLAYED = ["auto", "agent", "public-goods", "trust", "rock-paper-scissors", "probe"]


def assert_exports(folder, name):
    then = lzma.decompress((FIXTURES / f"{name}.jsonl.xz").read_bytes()).decode()
    now = call("export", folder, "--format", "jsonl").stdout
    assert_kept(*([*map(json.loads, text.splitlines())] for text in (now, then)), tolerance=1e-9)


@pytest.mark.parametrize("name", [*PLAYED, "imported"])
def test_it_replays_exports_and_reports(name, tmp_path):
    manifest = json.loads((FIXTURES / name / "manifest.json").read_text())
    assert manifest["format"] == 3
    assert pdflow.replay(FIXTURES / name).digest == manifest["digest"]
    assert_exports(FIXTURES / name, name)
    call("report", FIXTURES / name, "--html", page := tmp_path / "page.html")
    assert manifest["digest"].removeprefix("sha256:")[:12] in page.read_text("utf-8")


@pytest.mark.parametrize("name", PLAYED)
def test_the_cache_answers_the_same_experiment(name, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])  # importing the agent adds its folder
    cache = unpacked_cache(FIXTURES, tmp_path)
    command, out = ["probe"] if name == "probe" else ["run", "--no-report"], tmp_path / "again"
    call(*command, FIXTURES / f"{name}.toml", "--out", out, "--cache", cache, "--cache-only")
    assert_exports(out, name)
