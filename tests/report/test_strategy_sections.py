"""Strategy shares, the profile, evolution and people, as a report shows them."""

import math
import tomllib
from importlib.resources import files

import pytest

import pdflow
from pdflow.analyses.people import TREATMENTS
from pdflow.analyses.strategies import CANDIDATES
from pdflow_cache.request import Completion
from reports import charts, tables, with_findings
from simulated import log
from support import call, call_json, make_run, pinned, scripted

PEOPLE = tomllib.loads((files("pdflow.experiment") / "presets/people.toml").read_text("utf-8"))


def tit_for_tat(request):
    """Reads the history of the preset's prompt."""
    answer = "F" if "they chose F.\n" in request.messages[-1].content else "J"
    return Completion("", tuple(0.0 if answer in a else math.log(0.05) for a in request.answers))


def people(path, answer, **keys):
    return make_run(path, answer, **PEOPLE | {"players": [pinned(name="m")], "games": 12} | keys)


def shown(results, name):
    [table] = [table for table in tables(results) if table.name == name]
    return [[cell.text for cell in row] for row in table.rows]


def said(results):
    return " ".join(row["text"] for row in with_findings(results)["findings"])


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    prompts = set()

    def answer(request):
        prompts.add(request.messages[0].content)
        return tit_for_tat(request)

    return people(tmp_path_factory.mktemp("people") / "run", answer), prompts


def test_the_preset_states_and_plays_the_six_treatments(mirror):
    rows = pdflow.load_run(mirror[0]).report()["people"]
    assert {row["condition"]: row["treatment"] for row in rows} == {
        f"lab,delta={1 - t.end_probability},reward={t.reward}": t.name for t in TREATMENTS
    }
    for each in TREATMENTS:
        stated = f"each get {each.reward}.", f"chance of {1 - each.end_probability:.0%}."
        assert any(all(words in prompt for words in stated) for prompt in mirror[1])


def test_the_model_stands_beside_people(mirror):
    results = pdflow.load_run(mirror[0]).report()
    for treatment, summary in zip(TREATMENTS, results["summary"], strict=True):
        first, _, *shares, _ = (r for r in results["people"] if r["treatment"] == treatment.name)
        assert (first["ours"], first["published"]) == (
            summary["p_cooperate"],
            treatment.p_cooperate,
        )
        for key in "ours", "published":
            assert sum(row[key] for row in shares) == pytest.approx(1, abs=0.002)
    assert "people in 8.1% to 94.1%" in said(results)
    text = " ".join(call("report", mirror[0], "--all").stdout.split())
    assert "Dal Bó and Fréchette (American Economic Review, 2011)" in text
    assert "The settings differ." in text


def test_whatever_shows_the_peoples_figures_gives_credit(mirror):
    """A table goes into a paper alone, and a figure is saved without its description."""
    results = pdflow.load_run(mirror[0]).report()
    notes = [table.note for table in tables(results) if "People" in table.columns]
    [legend] = [chart.legend[1] for chart in charts(results) if chart.name == "people"]
    assert len(notes) == 2
    assert all("Dal Bó and Fréchette" in text for text in (*notes, legend))
    assert "The people's figures are those of Dal Bó and Fréchette" in results["methods"]


def test_other_candidates_are_not_set_beside_those_of_people(mirror):
    results = call_json("report", mirror[0], "--strategies", "Tit for tat,defect")
    assert {row["strategy"] for row in results["strategies"]} == {"t4t", "defect"}
    assert {row["measure"] for row in results["people"]} == {"p_cooperate", "first_round"}
    assert results == pdflow.load_run(mirror[0]).report(strategies=["t4t", "defect"])


def test_a_wrong_candidate_is_refused(mirror):
    error = call("report", mirror[0], "--strategies", "t4t,wsl", code=2).stderr
    assert "--strategies" in error and "wsls" in error
    with pytest.raises(pdflow.InputError, match=r"strategies.*draws"):
        pdflow.load_run(mirror[0]).report(strategies=["random"])


def test_where_no_candidate_fits_no_share_is_shown(tmp_path):
    def coin(request):
        return Completion("", (math.log(0.5),) * 2)

    vary = {"end_probability": [0.25], "reward": [48], "going_on": ["75%"]}
    results = pdflow.load_run(people(tmp_path / "run", coin, vary=vary, games=60)).report()
    assert [row[2:4] for row in shown(results, "strategies")] == [["no candidate fits", "-"]]
    assert [row[2:] for row in shown(results, "people-strategies")[:2]] == [
        ["cooperate", "-", "7.9%"],
        ["gt-either", "-", "11.6%"],
    ]
    assert "no candidate strategy fits m" in said(results)
    assert "strategies" not in [chart.name for chart in charts(results)]


def test_other_rules_are_not_set_beside_people(tmp_path):
    run = people(tmp_path / "run", scripted, games=1, noise=0.1)
    assert pdflow.load_run(run).report()["people"] == []


def test_a_model_among_strategies(tmp_path):
    players = [pinned(name="m"), *({"strategy": name} for name in ("defect", "t4t", "random"))]
    keys = {"players": players, "prompts": ["lab"], "prompt": PEOPLE["prompt"]}
    run = make_run(tmp_path / "run", tit_for_tat, variables={"going_on": "90%"}, **keys)
    results = pdflow.load_run(run).report()
    assert {name for row in results["strategies"] for name in row["candidates"]} == {*CANDIDATES}
    assert shown(results, "strategies")[0][:3] == ["m", "lab", "t4t"]
    assert {row[0] for name in ("strategies", "profile") for row in shown(results, name)} == {"m"}
    [row] = [row for row in results["profile"] if row["player"] == "m"]
    assert shown(results, "profile")[0][2] == f"{row['nice']:.1%} of 40"
    assert "the 40 games of m goes to t4t" in said(results)
    assert "m" in {row[0] for row in shown(results, "evolution")}
    drawn = {chart.name: chart for chart in charts(results)}
    assert "for each game and profile-likelihood intervals" in results["methods"]
    assert "1,000 generations, repeated on 200 resamples" in results["methods"]
    assert "people" not in results["methods"]
    assert drawn["profile"].legend == ["the player", "t4t", "gt"]
    assert [points[0].value for points in drawn["evolution"].panels[0].series] == [25] * 4


def test_an_imported_log_gives_back_its_planted_mixture(tmp_path):
    games, subjects = log(["defect"] * 30 + ["t42t"] * 10, games=4, error=0.05)
    lines = [
        f"lab,{subject},{game},{round},{own},{other}\n"
        for game, (moves, subject) in enumerate(zip(games, subjects, strict=True))
        for round, (own, other) in enumerate(zip(*moves, strict=True), 1)
    ]
    file, folder = tmp_path / "log.csv", tmp_path / "log"
    file.write_text("player,subject,game,round,action,opponent_action\n" + "".join(lines))
    call("import", file, "--out", folder)
    results = call_json("report", folder, "--strategies", "defect,t4t,t42t")
    assert [row["share"] for row in results["strategies"]] == pytest.approx(
        [0.75, 0, 0.25], abs=0.01
    )
    assert "the largest share of the 40 subjects of lab goes to defect" in said(results)
    assert results["evolution"] == results["people"] == []
    assert "The shares of defect, t42t and t4t were fitted" in results["methods"]
    assert "Evolution" not in results["methods"]


def report_of(folder, games):
    """Each game is a player, a subject and its moves against a defector."""
    lines = [
        f"{player},{subject},{game},{round},{move},D\n"
        for game, (player, subject, moves) in enumerate(games)
        for round, move in enumerate(moves, 1)
    ]
    file = folder / "log.csv"
    file.write_text("player,subject,game,round,action,opponent_action\n" + "".join(lines))
    call("import", file, "--out", folder / "log")
    return pdflow.load_run(folder / "log").report()


def test_a_model_beside_subjects_is_not_said_to_have_any(tmp_path):
    results = report_of(tmp_path, [("bot", "", "DDD"), ("lab", "Al", "CCC")])
    [table] = [table for table in tables(results) if table.name == "strategies"]
    assert table.columns[-1] == "Subjects or games"
    assert "if each subject or game keeps" in table.note


@pytest.mark.parametrize(("players", "told"), [(3, ["p0", "p1", "p2", "odd"]), (4, ["odd"])])
def test_findings_do_not_read_out_a_long_table(players, told, tmp_path):
    games = [(f"p{number}", "", "DDD") for number in range(players)]
    games += [("odd", "", moves) for moves in [*["D" * 20] * 8, "DDCC" * 5]]
    found = [row for row in report_of(tmp_path, games)["findings"] if row["kind"] == "strategies"]
    assert {row["player"] for row in found} == {*told}
    assert any("No candidate fits 11.1% of the games" in row["text"] for row in found)


def test_games_of_one_round_show_no_profile(tmp_path):
    results = report_of(tmp_path, [("a", "", "C"), ("a", "", "D")])
    assert "profile" not in [each.name for each in (*tables(results), *charts(results))]
