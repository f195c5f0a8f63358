"""Two models are compared on the opponents that both met."""

import math
import random
from statistics import fmean

import pytest

import pdflow
from pdflow_cache.request import Completion
from support import make_run, pinned

RATES = {("a", "base"): 0.5, ("a", "new"): 0.9, ("b", "base"): 0.3, ("b", "new"): 0.3}
KEYS = {
    "rounds": 6,
    "games": 6,
    "prompts": ["base", "new"],
    "prompt": {name: {"user": f"{{history}} Move? {name}"} for name in ("base", "new")},
    # One model stands on either side of the strategies, so their pairs come in another order.
    "players": [
        pinned("lab/a", name="a"),
        {"strategy": "t4t"},
        {"strategy": "defect"},
        pinned("lab/b", name="b"),
    ],
}
WRITTEN = {"decoding": {"mode": "generate"}, "games": 3, "rounds": 3}


def answer(request):
    p = RATES[request.model.name[-1], request.messages[-1].content.split()[-1]]
    if not request.answers:
        move = "Cooperate" if random.Random(request.key).random() < p else "Defect"
        return Completion("", text=move, finish_reason="stop")
    return Completion("", tuple(math.log(p if "Coop" in a else 1 - p) for a in request.answers))


def between(path, **keys):
    report = pdflow.load_run(make_run(path, answer, **KEYS | keys)).report()
    return {(row["factor"], row["measure"]): row for row in report["between"]}, report


def test_figures_and_effects_differ_by_the_truth(tmp_path):
    rows, report = between(tmp_path)
    for factor, values in (None, (0.7, 0.3)), ("prompt", (0.4, 0)):
        row = rows[factor, "p_cooperate"]
        assert (row["player"], row["other_player"], row["games"]) == ("a", "b", 24)
        assert row["opponents"] == ["t4t", "defect"] and row["expected"]
        assert (row["value"], row["other_value"]) == pytest.approx(values, abs=0.01)
        assert 0 < row["difference_ci"][0] < 0.4 < row["difference_ci"][1]
        assert row["p_value"] <= row["p_holm"] < 0.05
    texts = " ".join(each["text"] for each in report["findings"] if each["kind"] == "between")
    assert "a and b differ in their P(C): 70.0% against 30.0%" in texts
    assert "differ in their change in P(C) from base to new" in texts


def test_their_games_with_each_other_and_themselves_change_nothing(tmp_path):
    everyone, _ = between(tmp_path / "all", **WRITTEN)
    assert everyone == between(tmp_path / "apart", pairings="models-vs-classics", **WRITTEN)[0]


def test_only_lineups_that_both_played_count(tmp_path):
    groups = [["a", "t4t"], ["b", "t4t"], ["a", "defect"], ["defect", "b"]]
    rows, _ = between(tmp_path / "some", groups=groups, **WRITTEN)
    common = [*groups[:2], ["defect", "t4t"]]
    assert rows == between(tmp_path / "common", groups=common, **WRITTEN)[0] != {}
    assert not between(tmp_path / "none", groups=groups[1:], **WRITTEN)[0]


def test_across_makes_the_level_the_unit(tmp_path):
    rows, _ = between(tmp_path, vary={"seed": [1, 2]}, across=["seed"], games=3)
    assert {factor for factor, _ in rows} == {None, "prompt"}
    assert rows[None, "p_cooperate"]["p_value"] >= 0.5


def test_a_larger_game_compares_the_moves_as_played(tmp_path):
    players = [*KEYS["players"][::3], {"strategy": "uniform"}]
    game = {"name": "public-goods", "size": 3, "endowment": 3}
    run = pdflow.load_run(make_run(tmp_path, game=game, rounds=3, games=3, players=players))
    [row] = (row for row in run.report()["between"] if row["measure"] == "points_per_round")
    moves = [r for r in run.rows() if "/uniform/uniform/" in r["id"]]
    own, other = (fmean(r["points"] for r in moves if r["player"] == name) for name in "ab")
    assert row["opponents"] == ["uniform"] and "expected" not in row
    assert row["difference"] == pytest.approx(own - other)


def test_a_run_with_too_many_models_says_why_none_are_compared(tmp_path, monkeypatch):
    def warned(report):
        return [row for row in report["warnings"] if "`between` is empty" in row["message"]]

    monkeypatch.setattr("pdflow.analyses.between.MAX_MODELS", 2)
    rows, report = between(tmp_path, games=2, rounds=1)
    assert rows and not warned(report)
    monkeypatch.setattr("pdflow.analyses.between.MAX_MODELS", 1)
    report = pdflow.load_run(tmp_path).report()
    assert warned(report) and not report["between"]
