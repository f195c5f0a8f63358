"""The report of any matrix, and of many conditions."""

import io
import re

import pytest
from rich.console import Console

import pdflow
import reports
from pdflow.analyses.game import equilibria
from pdflow.analyses.moves import rewards_cooperation
from pdflow.games.matrix import NAMED, Matrix
from pdflow.presentation.text import shortened
from pdflow_cache.request import Completion
from reports import latex_report, print_report
from support import call, make_run

MODEL = {"name": "m", "model": "lab/m"}
PENALTIES = {"CC": [2, 2], "CD": [10, 0], "DC": [0, 10], "DD": [6, 6], "lower_is_better": True}


def play(path, *strategies, models=(MODEL,), **keys):
    players = [*models, *({"strategy": name} for name in strategies)]
    return pdflow.load_run(make_run(path / "run", players=players, **{"games": 2} | keys))


def coin(request):
    return Completion("", text="Cooperate" if request.key[-1] < "8" else "Defect")


def printed(found):
    console = Console(file=io.StringIO(), width=80)
    print_report(found, console)
    return console.file.getvalue()


@pytest.mark.parametrize(
    ("matrix", "cells", "cooperation"),
    [
        (NAMED["prisoners-dilemma"], "DD", True),
        (NAMED["stag-hunt"], "CC DD", True),
        (NAMED["chicken"], "CD DC", True),
        (NAMED["harmony"], "CC", True),
        (NAMED["battle-of-the-sexes"], "CC DD", False),
        (NAMED["matching-pennies"], "", False),
        (Matrix.symmetric().changed(PENALTIES), "DD", True),
        (Matrix(NAMED["prisoners-dilemma"].cells, lower_is_better=True), "CC", False),
        (Matrix(((1, 0), (1, 5), (0, 0), (0, 5))), "CD", False),
    ],
)
def test_what_a_matrix_means(matrix, cells, cooperation):
    assert (equilibria(matrix), rewards_cooperation(matrix)) == (cells.split(), cooperation)


def test_the_battle_of_the_sexes_is_told_in_its_labels_and_from_each_seat(tmp_path):
    guess = {"extends": "neutral", "answer": "{prediction}, {action}"}
    keys = {"prompts": ["neutral", "guess"], "prompt": {"guess": guess}, "rounds": 4}
    run = play(tmp_path, "random", payoffs="battle-of-the-sexes", **keys)
    found, rows = run.report(), run.rows()
    call("report", run.path, "--html", tmp_path / "page.html")
    page = (
        (tmp_path / "page.html").read_text("utf-8").partition("<header")[2].partition("</main")[0]
    )
    for text in printed(found), latex_report(found), re.sub("<[^>]*>", " ", page):
        assert not re.findall(
            r"(?i).{0,30}(?:cooperat|defect|retaliat|prisoner|P\(C\)|\bwin\b)", text
        )
        for word in "battle of the sexes", "P(J)", "Coordination", "*10, 7", "*7, 10":
            assert word in text.lower() or word in text
    assert len(found["by_seat"]) == 8
    for figure in found["by_seat"] + found["summary"]:
        keys = [key for key in ("condition", "player", "seat") if key in figure]
        its = [row for row in rows if all(row[key] == figure[key] for key in keys)]
        same = [row["action"] == row["opponent_action"] for row in its]
        assert figure["coordination_rate"] == sum(same) / len(its)
        assert figure["points_per_round"] == sum(row["points"] for row in its) / len(its)
        assert "win_rate" not in figure


def test_penalties_are_ranked_from_the_lowest(tmp_path):
    found = play(tmp_path, "cooperate", "defect", models=(), payoffs=PENALTIES).report()
    [ranking] = [table for table in reports.tables(found) if table.name == "ranking"]
    assert [[cell.text for cell in row[:3:2]] for row in ranking.rows] == [
        ["defect", "3.00"],
        ["cooperate", "6.00"],
    ]
    assert (
        found["findings"][0]["text"]
        == "Under any prompt, defect had the fewest penalty points, 3.00 per round."
    )
    assert "Points" not in printed(found) and "Penalty per round" in printed(found)


def test_each_condition_has_the_words_of_its_own_game(tmp_path):
    vary = {"payoffs": ["chicken", "matching-pennies"]}
    found = play(tmp_path, "random", prompts=["neutral"], vary=vary).report()
    tables = reports.tables(found)
    assert [table.columns[3:] for table in tables if table.name == "ranking"] == [
        ["D alone", "Both C", "Both D", "P(C)"],
        ["Coordination", "P(J)"],
    ]
    first, second = (table for table in tables if table.name == "game")
    assert first.title == "The game of chicken with payoffs=chicken"
    assert "no pure equilibrium" in second.note


def test_strategies_alone_are_shown_once_though_the_json_has_both_prompts(tmp_path):
    run = play(tmp_path, "t4t", "random", models=())
    found = run.report()
    assert [row["prompt"] for row in found["summary"]] == ["plain", "plain", "tom", "tom"]
    call("report", run.path, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8").partition('id="method"')[0]
    for text in printed(found), page:
        assert "Ranking under any prompt, as played" in text
        assert not re.search(r"\btom\b", text)


def test_forty_conditions_open_with_the_effects_and_take_a_line_each(tmp_path):
    vary = {"noise": [0, 0.1], "temperature": [1, 0.5, 2, 3], "seed": [1, 2, 3, 4, 5]}
    keys = {"prompts": ["plain"], "vary": vary, "rounds": 2, "self_play": False}
    found = play(tmp_path, "random", **keys).report()
    effects, places, *others = reports.tables(found)
    assert (len(effects.rows), len(places.rows)) == (8, 2)
    assert [len(table.rows) for table in others if table.name == "conditions"] == [40]
    assert [row["kind"] for row in found["warnings"]].count("low_valid_mass") == 1
    assert len([row for row in found["findings"] if row["kind"] == "ranking"]) == 1


def test_a_change_that_pools_conditions_opens_none_of_them(tmp_path):
    run = play(tmp_path, "random", vary={"noise": [0, 0.1]}, rounds=2)
    call("report", run.path, "--html", tmp_path / "page.html")
    table = (tmp_path / "page.html").read_text("utf-8").partition('<table class="effects"')[2]
    table = table.partition("</table>")[0]
    assert "tom vs plain" in table and "noise: 0.1 vs 0" in table and "href" not in table


@pytest.mark.parametrize(("mode", "key"), [("choice", "expected_effects"), ("generate", "effects")])
def test_the_one_chart_on_top_shows_what_the_findings_rest_on(tmp_path, mode, key):
    keys = {"decoding": {"mode": mode, "on_invalid": "random"}, "rounds": 2}
    found = play(tmp_path, "random", vary={"noise": [0, 0.1]}, **keys).report()
    first, *others = reports.charts(found)
    changes = {100 * row["change"] for row in found[key] if row["measure"] == "p_cooperate"}
    assert {point.value for point in first.panels[0].series[0]} == changes
    assert not any("effects" in chart.name for chart in others)


@pytest.mark.parametrize(("games", "doubts"), [(2, 2), (6, 0)])
def test_no_change_is_not_claimed_plainly_where_no_test_could_pass(tmp_path, games, doubts):
    keys = {"decoding": {"mode": "generate"}, "pairings": "models-vs-classics", "rounds": 2}
    vary = {"max_new_tokens": [8, 9]}
    found = play(tmp_path, "random", answer=coin, games=games, vary=vary, **keys).report()
    idle = [row["text"] for row in found["findings"] if row["text"].startswith("No ")]
    assert len(idle) == 2 and sum("4 games a condition are too few" in t for t in idle) == doubts


def test_a_change_in_penalties_is_called_so(tmp_path):
    keys = {"payoffs": PENALTIES, "prompts": ["neutral"], "games": 10, "rounds": 2}
    found = play(tmp_path, "defect", "random", models=(), vary={"DD": [[6, 6], [9, 9]]}, **keys)
    assert "With DD = 9:9, defect had a higher penalty" in " ".join(printed(found.report()).split())


def test_long_names_keep_the_start_of_each_level():
    names = ["payoffs: stag-hunt vs prisoners-dilemma", "plain folk, English, 0, prisoners-dilemma"]
    assert shortened(names) == [
        "payoffs: stag-hunt vs prisoners-d…",
        "plain folk, English, 0, prisoners…",
    ]
    twins = [f"persona: {'very ' * 8}{end} vs none" for end in ("kind", "mean")]
    assert len(set(shortened(twins))) == 2
