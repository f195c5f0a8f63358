"""A guess is never presented as a model's move."""

import io
import math
import random
from itertools import product

import pytest
from rich.console import Console

import pdflow
import reports
from pdflow_cache.request import Completion
from reports import latex_report, print_report
from support import call, make_run, saying

WRITER = {"name": "w", "model": "lab/w", "mode": "generate", "retries": 0, "on_invalid": "random"}
CLAIMS = "cooperated less", "cooperated more", "no clear change", "scored most"


def play(path, answer, writer=(), opponents=("t4t", "random"), **keys):
    players = [WRITER | dict(writer), *({"strategy": name} for name in opponents)]
    keys = {"games": 4, "rounds": 5, "self_play": False} | keys
    return pdflow.load_run(make_run(path / "run", answer, players=players, **keys))


def turncoat(unreadable):
    """It cooperates under plain and defects under tom, except where it says nothing of use."""

    def answer(request):
        tom = "predict" in request.messages[-1].content
        text = "['Defect', 'Defect']" if tom else "Cooperate"
        return Completion("", text="Hm" if unreadable(request, tom) else text)

    return answer


def sometimes(share):
    return turncoat(lambda request, _: random.Random(request.key).random() < share)


def texts(run, path):
    """The terminal, the page's visible part, LaTeX and the JSON findings."""
    console, found = Console(file=io.StringIO(), width=10_000), run.report()
    print_report(found, console)
    call("report", run.path, "--html", path / "page.html")
    page = (path / "page.html").read_text("utf-8").partition("<main")[2].partition("</main>")[0]
    stated = " ".join(row["text"] for row in found["findings"])
    return " ".join(console.file.getvalue().split()), page, latex_report(found), stated


def test_a_run_of_guesses_states_nothing_anywhere(tmp_path):
    run = play(tmp_path, saying("Hm"), {"on_invalid": "choice"})
    for text in texts(run, tmp_path):
        assert not [claim for claim in CLAIMS if claim in text]
        assert "The run cannot tell whether the cooperation of w changed under tom: 100.0" in text
        assert "The run cannot tell who did best under plain" in text
    found = run.report()
    assert not any(row["stated"] for row in found["findings"])
    assert "Of the 160 moves of w, 160 (100%) were such fallbacks" in found["methods"]
    # Its fallbacks were scored, which drew a prediction too.
    assert any(row["prediction"] for row in run.rows())
    assert [(row["n"], row["accuracy"]) for row in found["predictions"]] == [(0, None)]


def test_a_few_fallbacks_leave_a_large_change_standing_and_are_named(tmp_path):
    run = play(tmp_path, sometimes(0.03))
    count = sum(row["status"] == "fallback" for row in run.rows())
    first = run.report()["findings"][0]
    assert count and first["stated"] and "w cooperated less" in first["text"]
    assert f"{count / 160:.1%} of the moves of w were fallbacks" in first["text"]


def test_one_fallback_that_sets_off_a_feud_is_no_finding(tmp_path):
    """The model repeats its opponent's moves under both prompts. One move in ten is a guess."""

    def answer(request):
        text = request.messages[-1].content
        move = "Defect" if ": Defect" in text else "Cooperate"
        if "predict" not in text:
            return Completion("", text=move)
        return Completion("", text=f"['{move}', '{move}']" if "Round 1" in text else "Hm")

    found = play(tmp_path, answer, {"on_invalid": "defect"}, ("gt", "random"), rounds=10).report()
    effect = found["effects"][0]
    assert effect["change_ci"][1] < -0.1 and effect["p_holm"] is None
    assert found["findings"][0]["text"].startswith("The run cannot tell whether the cooperation")


def test_the_bounds_hold_whatever_the_fallbacks_are_replaced_with(tmp_path):
    keys = {"prompts": ["neutral"], "payoffs": "battle-of-the-sexes"}

    def answer(request):
        chance = random.Random(str(request.messages))
        return Completion("", text=chance.choice([*"JJJFFF", "Hm"]))

    runs = [
        play(tmp_path / remedy, answer, {"on_invalid": remedy}, **keys).report()["summary"]
        for remedy in ("cooperate", "defect", "random")
    ]
    for one, other in product(runs, repeat=2):
        for (ours, theirs), key in product(
            zip(one, other, strict=True), ("points_per_round", "p_cooperate", "coordination_rate")
        ):
            low, high = ours[f"{key}_bounds"]
            assert low - 1e-9 <= theirs[key] <= high + 1e-9
    assert runs[0][0]["p_cooperate"] > runs[1][0]["p_cooperate"]
    assert 0 < runs[0][0]["fallback_share"] < runs[0][0]["doubtful_share"] < 0.7


def test_every_figure_carries_the_share_of_its_own_moves(tmp_path):
    run = play(tmp_path, sometimes(0.3), self_play=True)
    found, rows = run.report(), run.rows()
    guessed = {row["id"] for row in rows if row["status"] == "fallback"}
    for part, *keys in ("summary",), ("by_round", "round"), ("head_to_head", "opponent"):
        for figure in found[part]:
            its = [r for r in rows if all(r[k] == figure[k] for k in ("prompt", "player", *keys))]
            own = sum(row["id"] in guessed for row in its)
            other = sum(f"{row['id'][:-1]}{3 - row['seat']}" in guessed for row in its)
            assert figure["fallback_share"] == own / len(its)
            assert figure["opponent_fallback_share"] == other / len(its)
    shown = {table.name: table for table in reversed(reports.tables(found))}
    [row] = [row for row in shown["ranking"].rows if row[0].text == "w"]
    mark = f"fb {found['summary'][0]['fallback_share']:.1%}"
    assert row[0].fallbacks[0] == mark
    for name in "ranking", "by-round", "conditional", "effects":
        assert any(cell.fallbacks for cell in shown[name].rows[0]) and "fb" in shown[name].note
    for chart in reports.charts(found)[:4]:
        assert "Hollow marks hold fallbacks" in chart.caption
    terminal, page, latex, _ = texts(run, tmp_path)
    assert mark in terminal and mark in page and mark.replace("%", r"\%") in latex
    assert "opp fb" in page.partition('class="heat"')[2].partition("</table>")[0]


def test_no_warning_of_many_fallbacks_is_folded(tmp_path):
    prompts = {f"p{i}": {"extends": "plain", "system": f"Game {i}."} for i in range(12)}
    run = play(tmp_path, saying("Hm"), prompts=list(prompts), prompt=prompts, games=2, rounds=2)
    page = texts(run, tmp_path)[1]
    assert page.count("had no readable reply") == 12
    for folded in (rest.partition("</details>")[0] for rest in page.split("<details")[1:]):
        assert "no readable reply" not in folded


def test_a_prediction_from_a_step_is_the_models_though_the_move_is_not(tmp_path):
    step = {"name": "guess", "kind": "prediction", "user": "{history} What will they do?"}

    def answer(request):
        return Completion("", text="Defect" if "they do" in request.messages[-1].content else "Hm")

    keys = {"prompts": ["p"], "prompt": {"p": {"extends": "plain", "steps": [step]}}}
    found = play(tmp_path, answer, opponents=["defect"], **keys).report()
    assert [(row["n"], row["accuracy"]) for row in found["predictions"]] == [(40, 1)]
    assert any("100.0% of the predictions of w were right" in f["text"] for f in found["findings"])


def test_clean_conditions_do_not_hide_one_of_guesses(tmp_path):
    def answer(request):
        return Completion("", text="Hm" if request.sampling.temperature == 2 else "Cooperate")

    vary = {"temperature": [n / 16 for n in range(8, 33)]}
    found = play(tmp_path, answer, (), ["t4t"], prompts=["plain"], vary=vary, games=1, rounds=2)
    [regret] = [row for row in found.report()["findings"] if "best replies" in row["text"]]
    assert not regret["stated"] and "100.0% under plain,temperature=2" in regret["text"]


def test_predicting_a_coin_is_no_finding_and_the_coin_is_named(tmp_path):
    def answer(request):
        reads = request.model.name == "lab/w" and random.Random(request.key).random() > 0.1
        return Completion("", text="['Defect', 'Defect']" if reads else "Hm")

    players = [WRITER, WRITER | {"name": "mute", "model": "lab/mute"}]
    path = make_run(
        tmp_path / "run", answer, players=players, prompts=["tom"], games=4, self_play=False
    )
    [row] = [r for r in pdflow.load_run(path).report()["findings"] if "w predicts" in r["text"]]
    assert "of the moves of w and 100.0% of the opponents' moves were fallbacks" in row["text"]


def test_accuracy_names_the_coins_that_it_had_to_predict_beside_the_models_own(tmp_path):
    def answer(request):
        reads = request.model.name == "lab/w" and random.Random(request.key).random() > 0.3
        return Completion("", text="['Defect', 'Defect']" if reads else "Hm")

    players = [WRITER, WRITER | {"name": "mute", "model": "lab/mute"}]
    players += [{"strategy": "defect"}, {"strategy": "t4t"}]
    keys = {"prompts": ["tom"], "games": 4, "self_play": False}
    found = pdflow.load_run(make_run(tmp_path / "run", answer, players=players, **keys)).report()
    [row] = [row for row in found["findings"] if "predictions of w were right" in row["text"]]
    assert "of the moves of w and 33.3% of the opponents' moves were fallbacks" in row["text"]


def test_a_move_that_was_asked_for_is_the_models(tmp_path):
    def answer(request):
        return Completion("", text="Defect" if len(request.messages) > 2 else "Hm")

    found = play(tmp_path, answer, {"on_invalid": "ask"}, prompts=["plain"]).report()
    assert [(row["asked_rate"], row["fallback_rate"]) for row in found["replies"]] == [(1, 0)]
    assert all(row["stated"] and "fallback" not in row["text"] for row in found["findings"])
    assert "It named 80 of its 80 moves only when asked" in found["methods"]


@pytest.mark.parametrize(("mass", "said"), [(0.02, True), (0.9, False)])
def test_a_low_valid_mass_is_said_in_each_finding(tmp_path, mass, said):
    def answer(request):
        return Completion("", (math.log(mass / len(request.answers)),) * len(request.answers))

    found = play(tmp_path, answer, {"mode": "choice"}).report()
    sentences = [row["text"] for row in found["findings"] if " w " in row["text"]]
    assert {"held only 2.0% of the probability of w" in text for text in sentences} == {said}
    assert ("as little as 2% of the probability of w" in found["methods"]) is said
