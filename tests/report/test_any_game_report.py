"""The report of a game with three seats, three actions and two stages, and of a new measure."""

import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import attrs
import pytest

import pdflow
from pdflow.analyses import registry
from pdflow.analyses.analysis import Analysis
from pdflow.analyses.layout import names
from pdflow.analyses.result import Label, Result
from pdflow.presentation.parts import Cell, Table
from support import call, call_json

TESTS = Path(__file__).parents[1]
TOY = runpy.run_path(str(TESTS / "games" / "test_any_game.py"))
run = TOY["run"]


def rows_like(rows, figure, *keys):
    return [row for row in rows if all(row[key] == figure[key] for key in keys)]


def test_points_are_those_of_the_export(run):
    found = call_json("report", run)
    paid = [row for row in pdflow.load_run(run).rows() if row["points"] is not None]
    for part, *keys in ("summary",), ("by_round", "round"), ("by_seat", "seat"):
        assert found[part]
        for figure in found[part]:
            points = [
                row["points"] for row in rows_like(paid, figure, "condition", "player", *keys)
            ]
            assert figure["points_per_round"] == pytest.approx(fmean(points))
            assert "p_cooperate" not in figure
    # A player sits in three lineups, whose two games each count once however many seats it took.
    assert {(row["games"], row["rounds"]) for row in found["summary"]} == {(6, 72)}
    assert found["strategies"] == found["expected"] == []


def test_the_effect_on_points_is_paired_by_game(run):
    found = call_json("report", run)
    assert [row["measure"] for row in found["effects"]] == ["points_per_round"] * 2
    for effect in found["effects"]:
        before, after = rows_like(found["summary"], effect, "player")
        low, high = effect["change_ci"]
        assert effect["change"] == pytest.approx(9 * before["points_per_round"])
        assert effect["value"] == pytest.approx(after["points_per_round"])
        assert low < effect["change"] < high and effect["games"] == 6


def test_every_renderer_shows_it_without_a_word_of_cooperation(run, tmp_path):
    call("report", run, "--html", tmp_path / "page.html")
    page = (
        (tmp_path / "page.html").read_text("utf-8").partition("<header")[2].partition("</main")[0]
    )
    assert 'href="#moves' not in page and "Odd-one-out" in page
    for text in call("report", run, "--all").stdout, call("report", run, "--latex").stdout, page:
        assert "Ranking" in text and "scored most" in text and "Effects" in text
        assert not re.search(r"(?i)cooperat|P\(C\)|\bnan\b|\bNone is\b(?! possible)", text)
    assert "Only a 2x2 game has these parts:" in page
    assert {"ranking", "by-round", "effects"} == pdflow.load_run(run).figures().keys()


REPORT = """
import json, runpy, sys, pdflow
from pdflow.games import rules
from pdflow.games.game import Figure
from pdflow.players import kinds
toy = runpy.run_path(sys.argv[1])
stake = lambda game, round, seat: round[3] if seat == 3 else None
toy["OddOneOut"].FIGURES = (Figure("stake", "Stake", stake, "what it staked", lambda game: 3),)
rules.GAMES.append(toy["OddOneOut"])
kinds.KINDS = [*kinds.KINDS, toy["Gambler"]]
run = pdflow.load_run(sys.argv[2])
assert "Stake" in run._repr_html_()
print(json.dumps(run.report()))
"""


def test_a_game_brings_its_own_measure_in_one_line(run):
    path = os.pathsep.join([str(TESTS), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, "-P", "-c", REPORT, TESTS / "games" / "test_any_game.py", run]
    environment = os.environ | {"PYTHONPATH": path}
    found = json.loads(subprocess.check_output(command, env=environment, timeout=120))
    staked = [row for row in pdflow.load_run(run).rows() if row["stage"] == "stake"]
    for part, *keys in ("summary",), ("by_round", "round"):
        for figure in found[part]:
            stakes = [
                row["action"] for row in rows_like(staked, figure, "condition", "player", *keys)
            ]
            assert figure["stake"] == pytest.approx(fmean(stakes))
    assert [row["change"] for row in found["effects"] if row["measure"] == "stake"] == [0, 0]
    assert any("No clear change in the stake of die" in row["text"] for row in found["findings"])


@attrs.frozen(kw_only=True)
class Longest(Result):
    label: Label
    rounds: int


def longest(group, data):
    yield Longest(label=group.label, rounds=int(group.round.max()) + 1)


def longest_table(results):
    cells = [[*names(row), Cell(str(row["rounds"]))] for row in results["longest"]]
    yield Table("longest", "Longest game", "", 2, ["Player", "Condition", "Rounds"], cells)


def test_an_analysis_takes_one_line_to_reach_every_renderer(run, tmp_path, monkeypatch):
    added = Analysis(
        name="longest",
        title="Length",
        question="How long did games last?",
        of_group={"longest": longest},
        tables=longest_table,
    )
    monkeypatch.setattr(registry, "ANALYSES", [*registry.ANALYSES, added])
    assert [row["rounds"] for row in call_json("report", run)["longest"]] == [6] * 4
    call("report", run, "--html", page := tmp_path / "page.html")
    for flag in "--all", "--latex":
        assert "Longest game" in call("report", run, flag).stdout
    assert "Longest game" in page.read_text("utf-8")
