"""The figures that each game brings to the report, checked against its exported rows."""

import re
import runpy
from pathlib import Path
from statistics import fmean

import pytest

import pdflow
from pdflow.analyses.registry import report_of
from pdflow.games.beauty_contest import BeautyContest
from pdflow.games.game import Game
from pdflow.games.public_goods import PublicGoods
from pdflow.games.trust import Trust
from pdflow.runs.stored import StoredRun
from pdflow_cache.request import Completion
from support import call, call_json, make_run, pinned, rows_of

PLAY = runpy.run_path(str(Path(__file__).parents[1] / "games" / "test_larger_games.py"))
GAMES, UNIFORM, MATCHER, numerate = (
    PLAY[name] for name in ("GAMES", "UNIFORM", "MATCHER", "numerate")
)


def actions(rows, stage):
    return [row["action"] for row in rows if row["stage"].startswith(stage)]


def shares(*labels):
    return lambda rows: {
        "shares": {each: fmean(row["action"] == each for row in rows) for each in labels}
    }


def trusting(rows):
    got = [(row["action"], 3 * row["others"][0]) for row in rows if row["stage"] == "return"]
    returned = [back / received for back, received in got if received]
    return {"sent": fmean(actions(rows, "send")) / 10, "returned": fmean(returned)}


FIGURES = {
    "matrix": shares("Up", "Mid", "Down"),
    "rock-paper-scissors": shares("Rock", "Paper", "Scissors"),
    "public-goods": lambda rows: {"contribution": fmean(actions(rows, "give")) / 10},
    "punishment": lambda rows: {
        "contribution": fmean(actions(rows, "give")) / 10,
        "punishing": sum(actions(rows, "punish")) / len(actions(rows, "give")),
    },
    "trust": trusting,
    "ultimatum": lambda rows: {
        "offer": fmean(actions(rows, "offer")) / 10,
        "accepted": fmean(each == "Accept" for each in actions(rows, "respond")),
    },
    "beauty-contest": lambda rows: {"guess": fmean(actions(rows, "guess"))},
}


@pytest.mark.parametrize("name", GAMES)
def test_a_games_figures_are_those_of_the_export(name, tmp_path):
    keys = {"game": GAMES[name], "rounds": 2, "games": 3, "vary": {"temperature": [1.0, 0.3]}}
    run = make_run(tmp_path / "run", players=[pinned(mode="choice"), UNIFORM], **keys)
    found, rows = call_json("report", run), rows_of(run, player="fake")
    for part in "summary", "by_round":
        for figure in (row for row in found[part] if row["player"] == "fake"):
            its = [
                row
                for row in rows
                if row["condition"] == figure["condition"]
                and figure.get("round") in (None, row["round"])
            ]
            for key, value in FIGURES[name](its).items():
                assert figure[key] == pytest.approx(value) and figure[f"{key}_ci"]
    before, after = (row for row in found["summary"] if row["player"] == "fake")
    key, _, label = found["effects"][0]["measure"].partition(".")
    old, new = (row[key][label] if label else row[key] for row in (before, after))
    assert key == next(iter(FIGURES[name](rows)))
    assert found["effects"][0]["change"] == pytest.approx(new - old)
    call("report", run, "--html", page := tmp_path / "page.html")
    shown = page.read_text("utf-8").partition("<header")[2].partition("</main")[0]
    for text in call("report", run, "--all").stdout, call("report", run, "--latex").stdout, shown:
        assert not re.search(r"(?i)cooperat|P\(C\)|\bnan\b", text)


@pytest.mark.parametrize(
    "game",
    [
        *(PublicGoods(size=3, endowment=2, multiplier=each) for each in (0, 1.6, 5)),
        PublicGoods(size=2, endowment=3, punishment=2.5),
        Trust(endowment=4, multiplier=1),
        Trust(),
        BeautyContest(size=3, highest=5),
    ],
)
def test_the_bounds_of_points_are_those_of_all_possible_rounds(game):
    assert game.point_bounds == pytest.approx(Game.point_bounds.func(game))


def constant(name, action):
    return {"name": name, "strategy": "constant", "action": action}


def test_each_company_is_an_opponent_of_its_own(tmp_path):
    players = [MATCHER, constant("none", 0), constant("some", 4), constant("all", 10)]
    groups = [["matcher", "none", "some"], ["some", "none", "matcher"], ["matcher", "none", "all"]]
    keys = {"game": GAMES["public-goods"], "rounds": 2, "games": 2, "groups": groups}
    found = call_json("report", make_run(tmp_path / "run", players=players, **keys))
    assert {
        row["opponent"]: (row["rounds"], row["contribution"])
        for row in found["head_to_head"]
        if row["player"] == "matcher"
    } == {"none, some": (8, pytest.approx(0.6)), "none, all": (4, 0.75)}
    assert "groups were (matcher, none, some), (some, none, matcher) and" in found["methods"]
    assert "none (constant with 0)" in found["methods"]
    [ranked] = (row for row in found["findings"] if row["kind"] == "ranking")
    assert not ranked["stated"] and "sat in different groups" in ranked["text"]


def test_games_with_an_unreadable_model_in_any_seat_are_left_out(tmp_path):
    players = [UNIFORM, MATCHER, pinned(mode="generate", on_invalid="random")]
    groups = [["uniform", "matcher", "fake"], ["uniform", "matcher", "matcher"]]
    keys = {"game": GAMES["public-goods"], "rounds": 2, "games": 2, "groups": groups}
    mute = Completion("", text="Hm.", finish_reason="stop")
    run = make_run(tmp_path / "run", lambda request: mute, players=players, **keys)
    kept = call_json("report", run)["other_games"]
    assert [(row["games"], row["left_out"]) for row in kept] == [(2, ["fake"])] * 2


def test_four_copies_of_a_player_count_as_one_game(tmp_path):
    keys = {"game": "beauty-contest", "rounds": 3, "games": 5}
    run = make_run(tmp_path / "run", players=[UNIFORM], **keys)
    [row] = call_json("report", run)["summary"]
    assert (row["games"], row["rounds"]) == (5, 60)
    assert f"guess {row['guess']:.2f} [" in call("report", run).stdout
    sections = report_of(StoredRun(run)).sections
    [chart] = next(each for each in sections if each.name == "by-round").charts()
    assert list(chart.panels[0].marks.values()) == pytest.approx([50, 33.35, 22.24, 14.84], 0.001)
    call("report", run, "--html", page := tmp_path / "page.html")
    assert ">level 2</text>" in page.read_text("utf-8")


def predicting(path, game, said, played, opponents, **keys):
    def model(request):
        asked = request.messages[-1].content
        return Completion("", text=said if "Theirs?" in asked else played, finish_reason="stop")

    steps = [{"name": "hunch", "kind": "prediction", "user": "{history} Theirs?"}]
    keys |= {"prompts": ["own"], "game": game, "rounds": 4, "games": 2}
    keys |= {"prompt": {"own": {"extends": "plain", "user": "{history} {hunch}", "steps": steps}}}
    run = make_run(path / "run", model, players=[pinned(mode="generate"), *opponents], **keys)
    found = call_json("report", run)
    return found["predictions"][0], found


def test_predictions_stand_beside_chance(tmp_path):
    # The matcher opens with Rock, and then repeats the model's Paper.
    row, found = predicting(
        tmp_path, "rock-paper-scissors", "Rock", "Paper", [MATCHER], pairings="models-vs-classics"
    )
    keys = "n", "accuracy", "chance_baseline", "majority_baseline", "repeat_baseline"
    assert [row[key] for key in keys] == pytest.approx([16, 1 / 4, 1 / 3, 3 / 4, 3 / 4])
    assert row["best_reply_rate"] == 1
    assert any("against 33.3% by chance" in each["text"] for each in found["findings"])


def test_a_prediction_of_nothing_counts_and_outlasts_later_stages(tmp_path):
    others = [constant("none", 0), constant("one", 1)]
    groups = [["fake", "none", "none"], ["one", "fake", "none"]]
    row, _ = predicting(tmp_path, GAMES["punishment"], "0", "2", others, groups=groups)
    assert (row["n"], row["accuracy"], row["chance_baseline"]) == pytest.approx((16, 0.5, 1 / 11))


def test_a_move_already_seen_is_no_prediction(tmp_path):
    others = [constant("three", 3)]
    row, _ = predicting(tmp_path, "trust", "3", "1", others, groups=[["three", "fake"]])
    assert (row["n"], row["accuracy"]) == (0, None)


def test_the_primary_comparison_can_be_of_a_games_figure():
    keys = {"players": [pinned()], "vary": {"temperature": [1.0, 0.3]}}
    primary = {"factor": "temperature", "level": "0.3", "measure": "shares.Paper"}
    pdflow.Experiment(game="rock-paper-scissors", primary=primary, **keys)
    with pytest.raises(pdflow.InputError, match="'punishing' is not compared"):
        pdflow.Experiment(game="public-goods", primary=primary | {"measure": "punishing"}, **keys)


def test_a_study_can_be_planned_for_one_labels_share(tmp_path):
    keys = {"game": "rock-paper-scissors", "rounds": 4, "vary": {"temperature": [1.0, 0.3]}}
    primary = {"factor": "temperature", "level": "0.3", "measure": "shares.Paper"}
    run = make_run(tmp_path / "run", players=[pinned(mode="choice")], primary=primary, **keys)
    assert "shares.Paper" in call("plan", run, "--change", "0.2", "--json").stdout


def test_a_label_is_compared_only_where_both_conditions_have_it(tmp_path):
    levels = {name: {"actions": ["Up", "Mid", name]} for name in ("Down", "Left")}
    keys = {"game": GAMES["matrix"], "rounds": 2, "games": 2, "vary": {"actions": levels}}
    found = call_json("report", make_run(tmp_path / "run", players=[UNIFORM], **keys))
    compared = [row["measure"] for row in found["effects"]]
    assert compared == ["shares.Up", "shares.Mid", "points_per_round"]


def test_the_plan_counts_the_stages_that_a_factor_adds():
    assert call_json("run", "public-goods", "--dry-run")["model_decisions"] == 5 * 4 * 5 * (1 + 4)
