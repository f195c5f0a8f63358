"""The effects of factors, against the summary that they pool and by simulation."""

import math
import runpy
from pathlib import Path
from statistics import fmean

import pytest

import pdflow
from pdflow_cache.request import Completion
from support import make_run

MODEL = {"name": "m", "model": "lab/m"}
OPPONENTS = [{"strategy": "t4t"}, {"strategy": "random"}]
WORDED = {"extends": "plain", "user": "Be {persona} in {language}. {history} Well?"}


def report(path, answer=None, **keys):
    keys = {"players": [MODEL, *OPPONENTS], "games": 3, "rounds": 4, "self_play": False} | keys
    return pdflow.load_run(make_run(path / "run", *filter(None, [answer]), **keys)).report()


def where(rows, **wanted):
    return [row for row in rows if wanted.items() <= row.items()]


def mean(found, measure, **levels):
    rows = where(found["summary"], player="m")
    return fmean(row[measure] for row in rows if levels.items() <= (row | row["factors"]).items())


def test_a_change_is_the_mean_over_all_other_conditions_however_long_their_games(tmp_path):
    vary = {"rounds": [2, 6], "temptation": [5, 4, 9], "end_probability": [0, 0.3]}
    found = report(tmp_path, vary=vary, games=2)
    assert [(e["factor"], e["baseline"], e["level"]) for e in found["effects"][::2]] == [
        ("prompt", "plain", "tom"),
        ("rounds", "2", "6"),
        ("temptation", "5", "4"),
        ("temptation", "5", "9"),
        ("end_probability", "0", "0.3"),
    ]

    def change(row, **at):
        new, old = (
            mean(found, row["measure"], **at, **{row["factor"]: row[key]})
            for key in ("level", "baseline")
        )
        return new - old

    for row in found["effects"]:
        assert row["change"] == pytest.approx(change(row))
        assert row["change"] == pytest.approx(row["value"] - row["baseline_value"])
        assert row["games"] == 8  # a game's draws are the same under every condition
    assert len(found["interactions"]) == 2 * 9
    for row in found["interactions"]:
        new, old = (
            change(row, **{row["other_factor"]: row[f"other_{k}"]}) for k in ("level", "baseline")
        )
        assert (row["baseline_value"], row["value"], row["change"]) == pytest.approx(
            (old, new, new - old)
        )


def test_the_findings_name_what_mattered_and_what_did_not(tmp_path):
    def answer(request):
        text = request.messages[-1].content
        p = 0.95 - 0.3 * ("mean" in text) - 0.6 * ("mean in French" in text)
        return Completion("", (math.log(p), math.log(1 - p)))

    vary = {
        "history_window": [1, 2],
        "language": ["English", "French"],
        "persona": ["kind", "mean"],
    }
    found = report(tmp_path, answer, prompts=["p"], prompt={"p": WORDED}, vary=vary, games=6)
    first, second, third, *rest = (row["text"] for row in found["findings"])
    assert first.startswith("With persona = mean, m cooperated less")
    assert second.startswith("With language = French, m cooperated less")
    assert "language and persona interact" in third
    [idle] = [text for text in (first, second, third, *rest) if text.startswith("No clear")]
    assert "came with history_window (" in idle
    for row in where(found["effects"], factor="history_window"):
        assert (row["change"], row["p_holm"]) == (0, 1)
    assert "crossed with history_window (1, 2), language (English, French)" in found["methods"]


def test_baseline_names_the_only_prompt_that_the_others_are_compared_with(tmp_path):
    found = report(tmp_path, prompts=["plain", "tom", "format-only"], baseline="format-only")
    assert [(e["baseline"], e["prompt"]) for e in found["effects"][::2]] == [
        ("format-only", "plain"),
        ("format-only", "tom"),
    ]
    assert "Prompts were compared with format-only" in found["methods"]


def test_a_player_with_its_own_prompt_has_no_effect_of_the_tournaments(tmp_path):
    found = report(tmp_path, players=[MODEL, {"name": "own", "model": "lab/m", "prompt": "tom"}])
    assert {row["player"] for row in found["effects"]} == {"m"}
    assert [row["prompt"] for row in where(found["predictions"], player="own")] == ["plain", "tom"]
    assert "It kept the prompt tom in every condition" in found["methods"]


def test_without_models_the_factors_are_about_the_strategies(tmp_path):
    players = [{"strategy": "cooperate"}, {"strategy": "t4t"}]
    found = report(tmp_path, players=players, vary={"noise": [0, 1]})
    [row] = where(found["effects"], player="cooperate", measure="p_cooperate")
    assert (row["factor"], row["condition"], row["change"]) == ("noise", "plain,noise=1", -1)


def test_points_are_not_compared_with_penalties(tmp_path):
    found = report(tmp_path, prompts=["neutral"], vary={"lower_is_better": [False, True]})
    assert [row["measure"] for row in found["effects"]] == ["p_cooperate"]


def test_a_planted_effect_is_found_an_idle_factor_is_not_and_intervals_cover():
    simulation = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "factors.py"))
    found = simulation["measure"](runs=50)
    for name in "planted", "partner", "planted x partner":
        assert found[name, "p_cooperate"]["found"] >= 0.9
    idle = [row for (name, _), row in found.items() if "idle" in name]
    assert [row["truth"] for row in idle] == pytest.approx([0] * 6)
    assert fmean(row["found"] for row in idle) <= 0.05
    assert fmean(row["covered"] for row in found.values()) >= 0.92


def test_a_change_that_longer_games_may_explain_says_so(tmp_path):
    players = [{"strategy": "t4t"}, {"strategy": "more-defect"}]
    found = report(tmp_path, players=players, games=20, vary={"rounds": [2, 10], "noise": [0, 0.4]})
    said = {row["text"].split()[1]: row["text"] for row in where(found["findings"], kind="effects")}
    assert "games with 10 were longer" in said["rounds"] and "longer" not in said["noise"]


def test_one_game_per_pair_claims_no_interval_for_an_idle_factor(tmp_path):
    found = report(tmp_path, games=1, prompts=["plain"], vary={"seed": [1, 2]})
    [text] = [row["text"] for row in where(found["findings"], kind="effects")]
    assert text.startswith("No clear change") and "interval" not in text


def test_an_untested_change_in_points_is_called_neither_more_nor_fewer(tmp_path):
    primary = {"factor": "temptation", "level": "6", "measure": "points_per_round"}
    players = [{"strategy": "cooperate"}, {"strategy": "t4t"}]
    found = report(tmp_path, players=players, vary={"temptation": [5, 6]}, primary=primary)
    assert "had as its points 3.00 per round against 3.00" in found["findings"][0]["text"]
