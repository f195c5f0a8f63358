"""The report without flags: it fits 60 lines of 100 columns, and gives one estimate."""

import math
import re
import tomllib
from pathlib import Path

import attrs
import pytest
from rich.cells import cell_len

import pdflow
from pdflow.analyses.registry import report_of
from pdflow.presentation.parts import Finding, Report
from pdflow.runs.stored import StoredRun
from pdflow_cache.request import Completion
from support import CLASSICS, call, make_run

ROOT = Path(__file__).parents[2]
MODELS = [{"name": f"model-{i}", "model": f"laboratory/Model-{i}B-Instruct"} for i in range(4)]


def leaning(request):
    """Cooperate more when asked to predict."""
    tom = "predict" in request.messages[-1].content
    p, half = 0.3 + 0.1 * int(request.model.name[17]) + 0.3 * tom, len(request.answers) // 2
    return Completion("", (math.log(p / half),) * half + (math.log((1 - p) / half),) * half)


def crossed(path):
    vary = {"noise": [0, 0.1], "temperature": [1, 0.5], "seed": [1, 2]}
    keys = {"games": 2, "rounds": 2, "seats": "first", "vary": vary}
    return make_run(path, leaning, players=[*MODELS, *CLASSICS[:3]], **keys)


def broken(path):
    def answer(request):
        return leaning(request) if request.answers else Completion("", text="Hm.")

    players = [*MODELS[:3], {**MODELS[3], "mode": "generate", "on_invalid": "random"}, *CLASSICS]
    return make_run(path, answer, players=players, games=2, rounds=2, seats="first")


def talking(path):
    return make_run(path, **tomllib.loads((ROOT / "examples" / "talk.toml").read_text("utf-8")))


def public_goods(path):
    keys = {"game": "public-goods", "games": 2, "rounds": 2, "vary": {"temperature": [1, 0.5]}}
    return make_run(path, players=[*MODELS[:2], {"strategy": "uniform"}], **keys)


def imported(path):
    columns = "--column", "action1=answer1", "--column", "action2=answer2", "--labels", "J,F"
    call("import", ROOT / "examples" / "moves.csv", "--out", path, *columns)
    return path


def quickstart(path):
    return ROOT / "examples" / "run"


@pytest.fixture(autouse=True)
def wide_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")


@pytest.mark.parametrize("make", [quickstart, crossed, broken, talking, public_goods, imported])
def test_it_fits_sixty_lines_of_a_hundred_columns(make, tmp_path, monkeypatch):
    run = make(tmp_path / "run")
    monkeypatch.chdir(run.parent)
    text = call("report", run.name).stdout
    print(text)
    lines = text.splitlines()
    assert len(lines) <= 60 and max(map(cell_len, lines)) <= 100
    assert 1 <= len(re.findall("(?m)^- ", text.partition("\nFindings\n")[2])) <= 3
    assert lines[-1].endswith(f"all the tables: pdflow report {run.name} --all")
    assert text.count("about this wording") == (0 if make is imported else 1)


def test_it_opens_with_what_was_run_and_then_what_voids_a_result(tmp_path):
    run = broken(tmp_path / "run")
    lines = call("report", run).stdout.splitlines()
    assert lines[0] == "model-0: laboratory/Model-0B-Instruct, choice mode, temperature 1"
    assert lines[3] == "model-3: laboratory/Model-3B-Instruct, generate mode, temperature 1"
    assert lines[4] == "prisoner's dilemma, 11 players, 2 prompts, 264 games of 2 rounds, seed 0"
    assert lines[6] == "Warnings" and "decisions had no readable reply" in lines[7]
    effects = report_of(StoredRun(run)).sections[0].tables()[0]
    assert [row[0].text for row in effects.rows if "as played" in row[1].text] == ["model-3"]


def test_the_ranking_beside_a_broken_model_is_the_one_that_the_finding_states(tmp_path):
    report = report_of(StoredRun(broken(tmp_path / "run")))
    sections = {section.name: section for section in report.sections}
    [table], [chart] = sections["ranking"].tables(), sections["rankings"].charts()
    stated = " ".join(each.text for each in report.findings if each.kind == "ranking")
    rows = [[cell.text for cell in row] for row in table.rows if row[0].strong]
    assert len(rows) == 6 and "games against model-3 are left out" in table.note
    panel = chart.panels[0]
    for player, prompt, place, points, _ in rows:
        assert f"{player} was number {place} with {points}" in stated
        drawn = panel.series[chart.legend.index(prompt)]
        assert [f"{p.value:.2f}" for p in drawn if panel.categories[p.place] == player] == [points]
    assert "e-05" not in str(sections["effects"].tables())


def test_one_finding_speaks_for_the_models_that_did_alike(tmp_path):
    def answer(request):
        # The last model cooperates less under tom, and the others more.
        scores = leaning(request).scores
        return Completion("", scores[::-1] if "3B" in request.model.name else scores)

    run = make_run(tmp_path / "run", answer, players=[*MODELS, CLASSICS[0]], games=3, rounds=2)
    lead, later = report_of(StoredRun(run)).headlines()
    [more] = [text for text in lead if "cooperated more" in text]
    assert sorted(re.findall(r"model-\d", more)) == ["model-0", "model-1", "model-2"]
    assert "The same goes for" in more
    assert any("model-3 cooperated less" in text and "same goes" not in text for text in lead)
    assert "scored most" in lead[2]
    assert sum("cooperated more" in text for text in later) == 2


def test_a_finding_that_is_spoken_for_keeps_its_own_caveats():
    first = Finding("It rose.", "effects", caveats={"some fell": "fallbacks"}, player="a", gist=1)
    other = attrs.evolve(first, player="b", caveats={**first.caveats, "b retried": "retries"})
    keys = {"title": "", "digest": "", "methods": "", "legend": ""}
    report = Report(json={}, sections=(), warnings=(), findings=[first, other], **keys)
    assert report.headlines()[0] == [
        "It rose. Note that some fell. The same goes for b [retries], with other figures."
    ]


def test_an_exported_figure_names_its_estimate():
    figures = pdflow.load_run(ROOT / "examples" / "tutorial-run").figures()
    notes = {name: " ".join(each.get_supxlabel().split()) for name, each in figures.items()}
    assert "Effects are expected values" in notes.pop("effects")
    assert "Expected values." in notes.pop("ranking")
    assert "Expected values." in notes.pop("regret")
    assert len(notes) > 2 and all("as played" in note.lower() for note in notes.values())


def test_no_model_is_lost_among_many_warnings_that_void_a_result(tmp_path):
    players = [{**model, "mode": "generate", "on_invalid": "random"} for model in MODELS[:3]]
    keys = {"players": players, "games": 2, "rounds": 1}
    run = make_run(tmp_path / "run", lambda request: Completion("", text="Hm."), **keys)
    warnings = call("report", run).stdout.partition("Warnings")[2].partition("Findings")[0]
    assert "And 3 more that void a result, about model-0, model-1 and model-2." in warnings
    latex = call("report", run, "--latex").stdout
    assert latex.index("{Warnings.}") < latex.index("{Findings.}")


def test_a_temperature_that_varies_is_given_at_every_level(tmp_path):
    first = call("report", public_goods(tmp_path / "run")).stdout.splitlines()[0]
    assert first.endswith("choice mode, temperature 1 or 0.5")


def test_a_rare_fallback_voids_nothing_but_missing_predictions_do():
    warnings = pdflow.load_run(quickstart(None)).report()["warnings"]
    assert "fallback" in {row["kind"] for row in warnings}
    assert [row["kind"] for row in warnings if row["voids"]] == ["partial"]


def test_every_renderer_leads_with_the_same_estimate():
    path = ROOT / "examples" / "tutorial-run"
    expected, played = "-4.3 [-6.0, -2.6]", "-4.2 [-8.8, +0.4]"
    short, whole = call("report", path).stdout, call("report", path, "--all").stdout
    assert "-4.3 percentage points [-6.0, -2.6]; Holm p < 0.001" in short
    assert re.search(re.escape(expected) + " +<0.001", short) and played not in short
    assert whole.index(expected) < whole.index("Effects as played") < whole.index(played)

    notebook = pdflow.load_run(path)._repr_html_()
    assert notebook.count("[-6.0, -2.6]") == 2 and "[-8.8, +0.4]" not in notebook
    first, *others = call("report", path, "--latex").stdout.split(r"\begin{table}")[1:]
    assert "4.3" in first and "8.8" not in first
    assert any("Effects as played" in table and "8.8" in table for table in others)
    [[drawn]] = report_of(StoredRun(path)).sections[0].charts()[0].panels[0].series
    assert [round(end, 1) for end in (drawn.value, drawn.low, drawn.high)] == [-4.3, -6.0, -2.6]
