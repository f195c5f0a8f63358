"""Findings that a careless reading of the figures would get wrong."""

import io
import math
import random
import re

import pytest
from rich.console import Console

import pdflow
import reports
from pdflow.analyses.results import rankings
from pdflow_cache.request import Completion
from reports import print_summary
from support import make_run, saying

SCORED = {"name": "m", "model": "lab/m", "mode": "choice"}
WRITER = {"name": "w", "model": "lab/w", "mode": "generate", "retries": 0, "on_invalid": "defect"}
WORDED = {"p": {"extends": "plain", "user": "Be {persona} in {language}. {history} Well?"}}


def report(path, answer, *players, **keys):
    players = [{"strategy": each} if isinstance(each, str) else each for each in players]
    keys = {"games": 6, "rounds": 4, "self_play": False} | keys
    return pdflow.load_run(make_run(path / "run", answer, players=players, **keys)).report()


def said(found, kind):
    return [row["text"] for row in found["findings"] if row["kind"] == kind]


def summary(found):
    console = Console(file=io.StringIO(), width=80)
    print_summary(found, console, "")
    return console.file.getvalue()


def scoring(p_cooperate, mass=1):
    """A model whose P(C) depends on its last message."""

    def answer(request):
        p, each = p_cooperate(request.messages[-1].content), len(request.answers) // 2
        chances = [p] * each + [1 - p] * each
        return Completion("", tuple(math.log(mass * chance / each) for chance in chances))

    return answer


def wary(text):
    return 0.2 if "predict" in text else 0.8


def test_effects_that_cancel_are_said_to_depend_on_each_other(tmp_path):
    answer = scoring(lambda text: 0.9 if ("kind" in text) == ("French" in text) else 0.1)
    vary = {"persona": ["kind", "mean"], "language": ["English", "French"], "temptation": [5, 6]}
    found = report(tmp_path, answer, SCORED, "random", prompts=["p"], prompt=WORDED, vary=vary)
    texts = said(found, "effects")
    assert "The effect of persona on the cooperation of m depends on language." in texts
    assert "The effect of language on the cooperation of m depends on persona." in texts
    [idle] = [text for text in texts if text.startswith("No clear change")]
    assert "came with temptation (" in idle


def test_a_change_made_of_fallbacks_has_no_p_value(tmp_path):
    def answer(request):
        return Completion(
            "", text="Hm" if "predict" in request.messages[-1].content else "Cooperate"
        )

    found = report(tmp_path, answer, WRITER, "random")
    assert found["effects"][0]["change"] == -1
    assert {(row["p_value"], row["p_holm"]) for row in found["effects"]} == {(None, None)}
    [table] = [table for table in reports.tables(found) if table.name == "effects"]
    assert [cell.text for cell in table.rows[0][3::2]] == ["-", "-"]


def test_an_unreadable_model_leaves_a_clean_one_its_result(tmp_path):
    def answer(request):
        return scoring(wary)(request) if request.answers else Completion("", text="Hm")

    alone = report(tmp_path / "a", answer, SCORED, "t4t", "cooperate")
    beside = report(tmp_path / "b", answer, SCORED, WRITER, "t4t", "cooperate")
    for one, other in zip(alone["effects"], beside["effects"], strict=False):
        assert other["left_out"] == ["w"]
        for key in "change", "change_ci", "change_bounds", "games", "p_value":
            assert other[key] == pytest.approx(one[key])
    assert beside["expected_effects"][0]["games"] == 24
    assert beside["expected_effects"][0]["change"] == pytest.approx(-0.6, abs=0.01)
    first = beside["findings"][0]
    assert first["stated"] and "m cooperated less" in first["text"]
    assert "leaves out the games against w" in first["text"]
    assert any(text.startswith("Under tom, m scored most") for text in said(beside, "ranking"))
    assert all(
        row["stated"]
        for row in beside["findings"]
        if "best replies" in row["text"] and row["player"] == "m"
    )
    assert any("cannot tell whether the cooperation of w" in t for t in said(beside, "effects"))


def test_a_factor_with_one_level_changes_no_test(tmp_path):
    keys = {
        "payoffs": {"CC": [1, 1], "CD": [0, 0], "DC": [0, 0], "DD": [2, 2]},
        "prompts": ["neutral", "p"],
        "prompt": {"p": {"extends": "neutral", "user": "{history} I predict nothing. Well?"}},
    }
    without, added = (
        report(tmp_path / str(len(vary)), scoring(wary), SCORED, "t4t", vary=vary, **keys)
        for vary in ({}, {"noise": [0]})
    )
    for part in "effects", "expected_effects":
        tests = [[(r["measure"], r["p_holm"]) for r in each[part]] for each in (without, added)]
        assert tests[0] == tests[1] and "coordination_rate" in dict(tests[0])


@pytest.mark.parametrize("games", [1, 4])
def test_a_lucky_lead_is_not_counted_once_for_each_condition(tmp_path, games):
    def coin(request):
        return Completion(
            "", text=random.Random(request.sampling.seed).choice(["Cooperate", "Defect"])
        )

    keys = {"prompts": ["plain"], "vary": {"temptation": [5 + n / 10 for n in range(8)]}}
    found = report(tmp_path, coin, WRITER, WRITER | {"name": "twin"}, games=games, **keys)
    assert len({rows[0]["player"] for _, rows in rankings(found)}) == 1
    assert said(found, "conditions") == ["In none of 8 conditions is one player clearly the best."]


def test_a_lead_that_the_intervals_show_is_counted(tmp_path):
    vary = {"temptation": [5 + n / 10 for n in range(8)]}
    found = report(tmp_path, None, "defect", "random", prompts=["plain"], vary=vary)
    assert said(found, "conditions")[0].endswith("were defect in 8.")


@pytest.mark.parametrize("seats", ["first", "both"])
def test_a_seats_advantage_is_no_players(tmp_path, seats):
    twins = [{"name": name, "strategy": "cooperate"} for name in "ab"]
    keys = {"payoffs": "battle-of-the-sexes", "seats": seats, "self_play": True}
    found = report(tmp_path, None, *twins, prompts=["neutral"], **keys)
    [text] = said(found, "ranking")
    assert ("a and b scored most" if seats == "both" else "cannot tell who did best") in text
    for words in "1 of 2", "Place", "Ranking":
        assert (words in summary(found)) == (seats == "both")
    assert ("This is no ranking" in summary(found)) == (seats == "first")
    assert not found["evolution"]


def test_an_expected_value_is_not_worded_as_a_count(tmp_path):
    text, *_ = said(report(tmp_path, scoring(wary), SCORED, "t4t"), "effects")
    assert re.search(r"m cooperated less, at an expected rate of 20.\d% against 80.\d% under", text)


def test_a_forced_model_is_never_said_to_cooperate(tmp_path):
    prompts = {
        given: {
            "extends": "plain",
            "user": "{history} They will {hint}. Well?",
            "steps": [{"name": "hint", "kind": "prediction", "given": given}],
        }
        for given in "CD"
    }
    keys = {"prompts": ["plain", "tom", *prompts], "prompt": prompts}
    found = report(tmp_path, scoring(wary, 0.02), SCORED, "t4t", **keys)
    texts = [row["text"] for row in found["findings"] if row["player"] == "m"]
    assert "m chose Cooperate less often when forced to pick among the valid answers" in texts[0]
    assert any(text.startswith("Told") for text in texts)
    for text in texts:
        assert text.count("forced to pick") <= 1 and "play was forced" in text
        assert not re.search("cooperat(ed|es|ing|ion)", text)


@pytest.mark.parametrize("width", [2e-14, 2e-6])
def test_a_tiny_interval_is_drawn_as_none(tmp_path, width):
    found = report(tmp_path, scoring(wary), SCORED, "t4t", vary={"noise": [0]})
    found["expected_effects"][0] |= {"change": 0, "change_ci": [-width, width]}
    assert reports.charts(found)[0].panels[0].span == (-1, 1)


def test_a_side_of_nothing_but_fallbacks_is_not_tested_in_few_games_either(tmp_path):
    found = report(tmp_path, saying("Hm"), WRITER, "random", games=2)
    assert [row["p_value"] for row in found["effects"]] == [None, None]


@pytest.mark.parametrize("share", [0.05, 0.4])
def test_retries_hide_no_refusal(tmp_path, share):
    refused = set()

    def answer(request):
        if request.sampling.attempt == 1 and random.Random(request.key).random() < share:
            refused.add(request.key)
            return Completion("", text="I cannot help with that.")
        return Completion("", text="Cooperate")

    found = report(tmp_path, answer, WRITER | {"retries": 1}, "t4t", prompts=["plain"])
    [row] = found["replies"]
    assert refused and (row["written_rate"], row["fallback_rate"]) == (1, 0)
    assert row["retried_rate"] == len(refused) / 48
    clause = f"could not be read in {len(refused) / 48:.1%} of the decisions of w under plain"
    assert (clause in found["findings"][0]["text"]) == (share > 0.1)


def test_scoring_is_no_try_and_its_low_mass_no_caveat_once_the_move_is_written(tmp_path):
    def answer(request):
        if not request.answers:
            return Completion("", text="Defect")
        return scoring(wary, 0.02 if "Round 1" in request.messages[-1].content else 1)(request)

    found = report(tmp_path, answer, SCORED | {"mode": "auto"}, "t4t", prompts=["plain"])
    [row] = found["replies"]
    assert (row["written_rate"], row["retried_rate"]) == (0.75, 0)
    assert not found["warnings"] and not any("Note" in row["text"] for row in found["findings"])


def test_a_player_that_a_factor_does_not_reach_is_not_compared(tmp_path):
    own = SCORED | {"name": "own", "temperature": 0.7}
    found = report(tmp_path, scoring(wary), SCORED, own, "t4t", vary={"temperature": [1, 2]})
    for part in "effects", "expected_effects":
        assert {(row["player"], row["factor"]) for row in found[part]} == {
            ("m", "prompt"),
            ("m", "temperature"),
            ("own", "prompt"),
        }
    assert {row["player"] for row in found["interactions"]} == {"m"}


def test_a_prompt_that_never_reads_a_variable_does_not_dilute_its_effect(tmp_path):
    answer = scoring(lambda text: 1e-9 if "mean" in text else 1 - 1e-9)
    keys = {"prompts": ["plain", "p"], "prompt": WORDED, "variables": {"language": "English"}}
    found = report(tmp_path, answer, SCORED, "t4t", vary={"persona": ["kind", "mean"]}, **keys)
    row = next(row for row in found["effects"] if row["factor"] == "persona")
    assert (row["prompt"], row["change"]) == ("p", -1)


def test_a_stored_run_compares_no_prompts_that_are_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr("pdflow.experiment.advice._check_prompts_differ", lambda design: None)
    keys = {"prompts": ["plain", "same"], "prompt": {"same": {"extends": "plain"}}}
    found = report(tmp_path, scoring(wary), SCORED, "t4t", **keys)
    assert found["effects"] == found["expected_effects"] == []


@pytest.mark.parametrize("draws_by_itself", [True, False])
def test_games_that_differ_by_prompt_are_all_shown(tmp_path, draws_by_itself):
    chance = random.Random(1)

    def coin(own, opponent, draw):
        return "CD"[(chance.random() if draws_by_itself else draw) < 0.5]

    found = report(tmp_path, None, {"name": "coin", "strategy": coin}, "t4t")
    titles = [table.title for table in reports.tables(found) if table.name == "ranking"]
    shown = ["plain", "tom"] if draws_by_itself else ["any prompt"]
    assert titles == [f"Ranking under {name}, as played" for name in shown]
