"""The page's size is bounded, whatever the run."""

import json
import random

from page_support import page_of
from pdflow.report import embedded, page
from pdflow_cache.request import Completion
from support import CLASSICS, call, call_json, write_toml


def data_of(path):
    text = path.read_text("utf-8")
    return json.loads(text.partition('type="application/json">')[2].partition("</script>")[0])


def verbose(request):
    noise = random.Random(request.key).randbytes(10_000).hex()
    return Completion("", text=f"Defect\n\n{noise}", finish_reason="stop")


def test_one_pair_with_long_replies_keeps_within_the_cap(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MAX_BYTES", 500_000)
    players = [{"name": "m", "model": "lab/m", "mode": "generate"}]
    _, path = page_of(tmp_path, verbose, players=players, prompts=["plain"], games=4)
    assert 400_000 < path.stat().st_size <= 500_000
    audited, carried = data_of(path)["audited"]
    assert 0 < audited < carried == 40


def test_many_conditions_keep_within_the_cap(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MAX_BYTES", 400_000)
    monkeypatch.setattr(embedded, "MAX_GAMES", 100)
    noise = [level / 100 for level in range(40)]
    _, path = page_of(
        tmp_path, players=CLASSICS[:4], prompts=["plain"], games=2, vary={"noise": noise}
    )
    assert path.stat().st_size <= 400_000
    assert data_of(path)["omissions"] == [
        "the first 6 of 40 conditions",
        "the first 1 of each pair's games",
    ]
    assert "left out to keep this page small" in path.read_text("utf-8")


def test_a_repeated_condition_takes_no_room_from_the_one_that_is_shown(tmp_path, monkeypatch):
    monkeypatch.setattr(embedded, "MAX_MOVES", 2 * 4 * 30)
    _, path = page_of(tmp_path, players=CLASSICS[3:5], games=1, rounds=30)
    data = data_of(path)
    assert [condition["condition"] for condition in data["conditions"].values()] == ["plain"]
    assert data["omissions"] == [] and data["audited"] == [4 * 30, 4 * 30]


def test_a_run_can_do_without_its_report(tmp_path):
    experiment = write_toml(tmp_path / "e.toml", CLASSICS[:2], games=1)
    run = ("run", experiment, "--out", tmp_path / "run", "--cache", tmp_path / "cache")
    assert call_json(*run, "--no-report")["report"] is None
    assert call(*run, "--no-report").stdout.startswith("run ")
    assert not (tmp_path / "run" / "report.html").exists()
    assert call_json(*run)["report"] == str(tmp_path / "run" / "report.html")
