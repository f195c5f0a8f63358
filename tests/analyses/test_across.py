"""With `across`, the level is the unit of every change, and each effect gets a verdict."""

import math
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import pdflow
from pdflow.stats.statistics import Estimate, Sample, Strata, across_levels
from pdflow_cache.request import Completion
from support import call, make_run, pinned, saying

PROMPTS = {name: {"user": f"{{history}} {name} {{wording}} Move?"} for name in ("base", "new")}


def play(path, rates, **keys):
    """Play a model whose P(C) under `base` and `new` is given for each wording."""

    def answer(request):
        prompt, wording = re.search(r"(base|new) w(\d+)", request.messages[-1].content).groups()
        p = rates[int(wording)][prompt == "new"]
        return Completion("", tuple(math.log(p if "Coop" in a else 1 - p) for a in request.answers))

    keys = {
        "rounds": 6,
        "games": 8,
        "prompts": ["base", "new"],
        "prompt": PROMPTS,
        "vary": {"wording": [f"w{n}" for n in range(len(rates))]},
        "across": ["wording"],
        "pairings": "models-vs-classics",
        "seats": "first",
        "players": [pinned(name="m"), {"strategy": "t4t"}, {"strategy": "defect"}],
    } | keys
    return pdflow.load_run(make_run(path, answer, **keys)).report()


def of_cooperation(rows):
    [row] = (row for row in rows if row["measure"] == "p_cooperate")
    return row


def test_an_effect_in_every_wording_holds_and_has_one_estimate(tmp_path):
    report = play(tmp_path, [(0.3, 0.6), (0.2, 0.6), (0.4, 0.75), (0.3, 0.7), (0.5, 0.8)])
    row = of_cooperation(report["across"])
    assert (row["verdict"], row["same_sign"], row["across"]) == ("holds", 5, "wording")
    assert list(row["changes"].values()) == pytest.approx([0.3, 0.4, 0.35, 0.4, 0.3], abs=0.01)
    assert row["change"] == pytest.approx(np.mean(list(row["changes"].values())))
    effect = of_cooperation(report["expected_effects"])
    for key in "change", "change_ci", "p_value", "p_holm":
        assert effect[key] == row[key]
    assert {each["factor"] for each in report["effects"]} == {"prompt"}
    assert not report["interactions"]
    low, high = (f"{100 * end:+.1f}" for end in row["change_ci"])
    [text] = (each["text"] for each in report["findings"] if "cooperated" in each["text"])
    assert text == report["findings"][0]["text"]
    assert f"[{low}, {high}]" in text and "It holds across the 5 levels of wording" in text
    assert "about this wording" not in call("report", tmp_path).stdout


def test_an_accident_of_wording_is_stated_only_without_across(tmp_path):
    rates = [(0.1, 0.9), (0.5, 0.3), (0.5, 0.5), (0.2, 0.6), (0.6, 0.4)]
    report = play(tmp_path / "across", rates)
    row = of_cooperation(report["across"])
    assert row["verdict"] == "depends" and row["change_ci"][0] < 0
    assert "It depends on the wording" in report["findings"][0]["text"]
    by_game = play(tmp_path / "by-game", rates, across=[])
    effect = of_cooperation(r for r in by_game["expected_effects"] if r["factor"] == "prompt")
    assert effect["change_ci"][0] > 0 and not by_game["across"]


def test_a_clear_mean_does_not_hold_if_one_wording_reverses_it(tmp_path):
    row = of_cooperation(play(tmp_path, [(0.2, 0.8)] * 9 + [(0.7, 0.4)])["across"])
    assert row["p_holm"] < 0.05 and (row["verdict"], row["same_sign"]) == ("depends", 9)


@pytest.mark.parametrize("keys", [{"games": 4}, {"games": 1, "decoding": {"temperature": 0}}])
def test_a_clear_mean_does_not_hold_if_some_wordings_lack_it(tmp_path, keys):
    row = of_cooperation(play(tmp_path, [(0.2, 0.8)] * 5 + [(0.2, 0.2)] * 3, **keys)["across"])
    assert row["p_holm"] < 0.05 and (row["verdict"], row["same_sign"]) == ("depends", 5)


def test_a_change_that_is_only_smaller_in_one_wording_holds(tmp_path):
    row = of_cooperation(play(tmp_path, [(0.2, 0.8)] * 5 + [(0.4, 0.6)])["across"])
    assert row["p_equal"] < 0.05 and row["verdict"] == "holds"


@pytest.mark.parametrize("wordings", [2, 3])
def test_a_few_wordings_are_too_few_however_well_they_agree(tmp_path, wordings):
    report = play(tmp_path, [(0.2, 0.8), (0.2, 0.78), (0.2, 0.82)][:wordings])
    assert of_cooperation(report["across"])["verdict"] == "too-few"
    assert "too few to tell" in report["findings"][0]["text"]


def test_wordings_give_a_greedy_model_a_test(tmp_path):
    keys = {"decoding": {"temperature": 0}, "games": 1}
    row = of_cooperation(play(tmp_path, [(0.2, 0.8)] * 8, **keys)["across"])
    assert (row["change"], row["change_ci"], row["p_value"]) == (1, None, 2 / 2**8)
    assert row["verdict"] == "holds"


def test_the_primary_comparison_leads_and_is_not_corrected(tmp_path):
    primary = {"level": "new", "measure": "points_per_round"}
    report = play(tmp_path, [(0.3, 0.35), (0.8, 0.85)], across=[], primary=primary)
    for rows in report["effects"], report["expected_effects"]:
        [first] = (row for row in rows if "primary" in row)
        assert (first["level"], first["measure"]) == ("new", "points_per_round")
        assert first["p_holm"] == first["p_value"]
        least = min((row for row in rows if row is not first), key=lambda row: row["p_value"])
        assert least["p_holm"] == pytest.approx(3 * least["p_value"])
    texts = [each["text"] for each in report["findings"]]
    assert [text for text in texts if "primary comparison" in text] == texts[:1]
    assert "tested with no correction" in report["methods"]


def test_another_game_is_judged_too(tmp_path):
    keys = {
        "game": {"name": "public-goods"},
        "rounds": 4,
        "players": [{"strategy": "matcher"}, {"strategy": "uniform"}],
        "vary": {"multiplier": [1.2, 3], "seed": [1, 2, 3, 4]},
        "across": ["seed"],
        "primary": {"factor": "multiplier", "level": 3, "measure": "points_per_round"},
    }
    rows = pdflow.load_run(make_run(tmp_path, **keys)).report()["across"]
    assert [row["verdict"] for row in rows if row["measure"] == "points_per_round"] == ["holds"] * 2


def test_two_sampled_factors_share_one_estimate_and_get_a_chart_each(tmp_path):
    rates = [(0.3, 0.6), (0.2, 0.6), (0.4, 0.75), (0.3, 0.7)]
    vary = {"wording": ["w0", "w1", "w2", "w3"], "seed": [1, 2]}
    report = play(tmp_path, rates, vary=vary, across=["wording", "seed"], games=3, rounds=3)
    wording, seed = (row for row in report["across"] if row["measure"] == "p_cooperate")
    assert (len(wording["changes"]), len(seed["changes"])) == (4, 2)
    assert wording["change_ci"] == seed["change_ci"] and wording["verdict"] == "too-few"
    assert {"across", "across-2"} <= pdflow.load_run(tmp_path).figures().keys()


def test_fallbacks_leave_no_verdict(tmp_path):
    keys = {
        "rounds": 2,
        "games": 2,
        "vary": {"seed": [1, 2, 3, 4]},
        "across": ["seed"],
        "decoding": {"mode": "generate", "on_invalid": "random", "retries": 0},
        "players": [pinned(), {"strategy": "t4t"}],
    }
    report = pdflow.load_run(make_run(tmp_path, saying("Hmm."), **keys)).report()
    assert {row["verdict"] for row in report["across"]} == {None}
    assert {each["stated"] for each in report["findings"] if each["kind"] == "across"} == {False}


def test_one_unreadable_wording_is_no_dependence_on_the_wording(tmp_path):
    def answer(request):
        return Completion(
            "", text="Hm" if "new w0" in request.messages[-1].content else "Cooperate"
        )

    keys = {
        "rounds": 2,
        "games": 8,
        "prompts": ["base", "new"],
        "prompt": PROMPTS,
        "vary": {"wording": [f"w{n}" for n in range(8)]},
        "across": ["wording"],
        "decoding": {"mode": "generate", "on_invalid": "defect", "retries": 0},
        "players": [pinned(), {"strategy": "t4t"}],
    }
    report = pdflow.load_run(make_run(tmp_path, answer, **keys)).report()
    row = of_cooperation(report["across"])
    assert (row["changes"]["w0"], row["verdict"]) == (-1, None)
    assert "Fallbacks leave open whether it depends on the wording" in report["findings"][0]["text"]


def test_an_accident_of_wording_seldom_holds_in_simulation():
    simulation = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "across.py"))
    chance, changes = np.random.default_rng(0), simulation["normal"](0, 0.15)
    runs = [simulation["across_run"](chance, 5, 0, changes, 4, False) for _ in range(100)]
    holds, _, covered, stated_by_game, _ = np.mean(runs, axis=0)
    assert holds <= 0.1 and covered >= 0.9 and stated_by_game > 0.5


def sample(totals, fixed):
    games = totals.shape[1]
    strata = Strata.of(np.zeros(games, np.intp))
    return Sample.of(totals, np.ones_like(totals), strata, np.full(games, fixed))


def test_without_luck_it_is_the_t_test_of_the_levels():
    changes = np.array([0.1, 0.3, -0.05, 0.2, 0.25])
    found, p = across_levels(
        [sample(changes[:, None], True)], Estimate(changes.mean(), None), None, (-1, 1)
    )
    wanted = stats.ttest_1samp(changes, 0)
    assert (*found.interval, p) == pytest.approx((*wanted.confidence_interval(), wanted.pvalue))


def test_luck_that_the_levels_share_widens_the_interval():
    changes, luck = np.array([0.1, 0.12, 0.11, 0.13]), np.array([-0.3, 0.3, -0.1, 0.1, 0])
    shared = sample(changes[:, None] + luck, False)
    assert shared.shared_variance == pytest.approx(luck.var(ddof=1) / 5)
    found, p = across_levels([shared], Estimate(changes.mean(), None), 0.0, (-1, 1))
    assert found.interval[0] < 0 and p > 0.05


def test_two_levels_differ_by_the_paired_t_test():
    totals = np.random.default_rng(0).normal([[0], [1]], size=(2, 9))
    assert sample(totals, False).p_equal == pytest.approx(stats.ttest_rel(*totals).pvalue)
