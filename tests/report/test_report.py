"""The terminal report, the figures and the LaTeX tables."""

import io
import json
import re
import shutil
import subprocess
import sys

import pytest
from rich.cells import cell_len
from rich.console import Console

import pdflow
import reports
from pdflow.analyses.registry import presented, report_of
from pdflow.presentation import numbers
from pdflow.presentation.text import shortened
from pdflow.report.figures import figures, save_figures
from pdflow.report.latex import escape
from pdflow.report.marks import nice_ticks
from pdflow.report.page import write_page
from pdflow.runs.stored import StoredRun
from reports import charts, latex_report, print_report, print_summary, tables
from support import CLASSICS, cli, make_run

MODEL = {"name": "m", "model": "lab/m"}
ODD_NAMES = ["[b]$x^$ & 5%_#{", '<i>"\\input|~`', "模型 é ü Ж", "*" + "long" * 24]


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    players = [
        {"name": ODD_NAMES[0], "model": "lab/a"},
        {"name": ODD_NAMES[1], "model": "lab/b", "mode": "generate"},
        *({"name": name, "strategy": "random"} for name in ODD_NAMES[2:]),
    ]
    prompts = ["plain", "tom", "predict-first"]
    path = tmp_path_factory.mktemp("odd") / "run"
    return pdflow.load_run(make_run(path, players=players, prompts=prompts, games=2))


@pytest.fixture(scope="module")
def sure(tmp_path_factory):
    """A run without fallbacks."""
    players = [MODEL, *({"name": name, "strategy": "random"} for name in ODD_NAMES[1:])]
    path, prompts = tmp_path_factory.mktemp("sure") / "run", ["plain", "predict-first"]
    return pdflow.load_run(make_run(path, players=players, prompts=prompts, games=2))


def findings(found):
    return [row["text"] for row in reports.with_findings(found)["findings"]]


def printed(found, width=80):
    console = Console(file=io.StringIO(), width=width)
    print_report(found, console)
    return console.file.getvalue()


@pytest.mark.parametrize("width", [60, 80, 200])
def test_the_terminal_report_fits_and_cuts_no_number(odd, width):
    found = odd.report()
    text = printed(found, width)
    assert max(map(cell_len, text.splitlines())) <= width
    words = set(text.split())
    for table in tables(found):
        for cell in (cell for row in table.rows for cell in row[table.labels :]):
            assert words.issuperset(cell.text.split())
            assert all(bound in text for bound in re.findall(r"[\d.]+", cell.interval))
    assert ODD_NAMES[0] in text


def test_the_ranking_is_one_table_at_80_columns(tmp_path):
    found = pdflow.load_run(make_run(tmp_path / "run", players=[MODEL, *CLASSICS])).report()
    lines = printed(found).splitlines()
    lines = lines[lines.index("Ranking under plain, as played") :]
    assert re.fullmatch(r"Player +Points +Per round +D alone +Both C +Both D +P\(C\)", lines[1])
    best = max(found["summary"][:8], key=lambda row: row["points"])
    assert lines[3].split()[:2] == [best["player"], f"{best['points']:,}"]


def test_the_command_prints_the_results_as_json(odd):
    assert json.loads(cli("report", odd.path, "--json").stdout) == odd.report()


def test_the_path_of_every_run_imports_nothing_slow(odd, tmp_path):
    script = (
        "import sys, pathlib; from pdflow.cli.report import report\n"
        "assert 'numpy' not in sys.modules\n"
        "run, page = map(pathlib.Path, sys.argv[1:]); report(run); report(run, html=page)\n"
        "print(sorted({'scipy.stats', 'matplotlib', 'pandas', 'torch'} & sys.modules.keys()))"
    )
    command = [sys.executable, "-P", "-c", script, odd.path, tmp_path / "page.html"]
    assert subprocess.check_output(command, encoding="utf-8").splitlines()[-1] == "[]"


@pytest.mark.parametrize(
    "keys",
    [
        {"players": [MODEL], "games": 1, "rounds": 1, "prompts": ["tom"]},
        {"players": [{**MODEL, "temperature": 0}], "prompts": ["format-only", "predict-first"]},
        {"players": [MODEL, *CLASSICS], "pairings": "models-vs-classics", "seats": "first"},
        {
            "players": CLASSICS[:1],
            "payoffs": dict.fromkeys(("reward", "temptation", "punishment"), 0),
        },
        {"players": CLASSICS[3:], "rounds": 3000, "end_probability": 0.001, "games": 2, "noise": 1},
        {"players": CLASSICS[3:], "payoffs": {"reward": 1e6, "sucker": -1e-4}},
        {"players": [{"name": f"p{i}", "strategy": "random"} for i in range(30)], "games": 1},
    ],
)
def test_unusual_runs_are_reported_without_a_stray_value(tmp_path, keys):
    run = StoredRun(make_run(tmp_path / "run", **keys))
    found = (report := report_of(run)).json
    write_page(run, report, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8").partition("<dialog")[0]
    print_summary(found, console := Console(file=io.StringIO(), width=80), "")
    summary = console.file.getvalue()
    assert len(summary.splitlines()) <= 60
    for text in json.dumps(found), printed(found), summary, latex_report(found), page:
        assert not re.search(r"\b(nan|NaN|inf|Infinity|None)\b", text)


def test_rounding_keeps_some_apart_from_none_and_all():
    rates = 0, 1e-5, 0.5, 1 - 1e-5, 1
    assert list(map(numbers.percent, rates)) == ["0.0%", "<0.1%", "50.0%", ">99.9%", "100.0%"]
    assert list(map(numbers.p_value, (1e-9, 0.0499, 0.0501))) == ["<0.001", "<0.050", ">0.050"]
    assert list(map(numbers.change, (0.004, -0.5, 0))) == ["+0.004", "-0.50", "0.00"]


@pytest.mark.parametrize(
    ("p", "bounds", "claim"),
    [
        (0.01, [-0.3, -0.1], "chose Cooperate less often"),
        (0.2, [-0.3, -0.1], "no clear change"),
        (0.01, [-0.5, 0.1], "no clear change"),
        (0.01, [-0.5, 0.1], "Holm p = 0.010, but the interval holds zero"),
        (None, None, "no test is possible"),
    ],
)
def test_a_finding_claims_only_what_test_and_interval_both_support(sure, p, bounds, claim):
    found = sure.report() | {"expected_effects": []}
    found["effects"][0] |= {"change": -0.2, "change_ci": bounds, "p_holm": p}
    found["effects"][0]["change_bounds"] = [-0.2, -0.2]
    assert claim in findings(found)[0]


def test_models_that_met_only_strategies_are_ranked_among_themselves(tmp_path):
    players = [MODEL, {"name": "n", "model": "lab/n"}, *CLASSICS[:2]]
    keys = {"pairings": "models-vs-classics", "prompts": ["plain"]}
    found = pdflow.load_run(make_run(tmp_path / "run", players=players, **keys)).report()
    first, second = sorted(found["summary"][:2], key=lambda row: -row["points"])
    order = [first["player"], second["player"], "defect", "cooperate"]
    assert [(t.title, [row[0].text for row in t.rows]) for t in tables(found)[1:3]] == [
        ("Ranking of the models under plain, as played", order[:2]),
        ("Ranking of the strategies under plain, as played", order[2:]),
    ]
    # The chart follows the short ranking and its finding, which go by expected values.
    drawn = charts(found)[1].panels[0].categories
    assert drawn == [*(row[0].text for row in tables(found)[0].rows), "defect", "cooperate"]
    [said] = [each for each in findings(found | {"expected": []}) if "scored most" in each]
    assert f"{order[0]} scored most of the models" in said
    assert f"{order[1]} was number 2 of 2" in said


def test_a_leader_is_named_with_all_whom_the_intervals_leave_near_it(sure):
    found = sure.report() | {"expected": []}
    spans = (3, [2.8, 3.2]), (2.9, None), (2.7, [2.65, 2.75]), (2.6, [2.3, 2.9])
    for row, (points, bounds) in zip(found["summary"], spans, strict=False):
        row |= {"points_per_round": points, "points_per_round_ci": bounds}
    said = next(sentence for sentence in findings(found) if "scored most" in sentence)
    assert f"apart from {ODD_NAMES[1]} and {ODD_NAMES[3]})" in said


def test_acting_on_a_prediction_is_stated_with_its_interval(sure):
    found = sure.report()
    found["prediction_use"][0] |= {"difference": 0.3, "difference_ci": [-0.1, 0.5]}
    assert "Defect (+30.0 percentage points [-10.0, +50.0])" in " ".join(findings(found))


def test_shortened_names_stay_apart():
    sizes = [f"DeepSeek-R1-Distill-{size}B-Instruct-abliterated-v2" for size in (7, 8)]
    names = [*sizes, "SmolLM2-135M-Instruct", "a" * 50 + "b" * 50]
    assert shortened(names) == [
        "DeepSeek…Distill-7B-Instruct-abli…",
        "DeepSeek…Distill-8B-Instruct-abli…",
        "SmolLM2-135M-Instruct",
        "a" * 16 + "…" + "b" * 17,
    ]


def test_charts_plot_the_results(odd):
    found = odd.report()
    drawn = {chart.name: chart for chart in charts(found)}
    panel, series = drawn["by-round"].panels[1], drawn["by-round"].legend.index("tom")
    assert [(point.place, point.low, point.value) for point in panel.series[series]] == [
        (row["round"], 100 * row["p_cooperate_ci"][0], 100 * row["p_cooperate"])
        for row in found["by_round"]
        if (row["player"], row["prompt"]) == (panel.title, "tom")
    ]
    points = {r["player"]: r["points_per_round"] for r in found["summary"] if r["prompt"] == "tom"}
    panel = drawn["ranking"].panels[0]
    assert {panel.categories[point.place]: point.value for point in panel.series[series]} == points


@pytest.mark.parametrize("ends", [(0, 100), (1.83, 2.95), (-0.11, 0.17), (3, 3), (0, 0), (-9e8, 1)])
def test_an_axis_spans_its_data(ends):
    ticks = nice_ticks(*ends)
    assert ticks[0] <= ends[0] <= ends[1] <= ticks[-1]
    assert 2 <= len(ticks) <= 8


@pytest.mark.filterwarnings("error")
def test_figures_are_written_as_pdf_and_png_whatever_the_names(odd, tmp_path):
    written = save_figures(figures(presented(odd.report())), tmp_path / "new" / "figures")
    names = "effects", "by-round", "predictions", "ranking", "regret", "conditional", "profile"
    names += "evolution", "head-to-head"
    assert [path.name for path in written] == [f"{n}.{e}" for n in names for e in ("pdf", "png")]
    assert {path.read_bytes()[:4] for path in written} == {b"%PDF", b"\x89PNG"}


def test_latex_is_escaped():
    assert escape("a_b & 5% é--") == r"a\_b \& 5\% \'{e}-{}-"
    assert escape("\\input{x}") == r"\textbackslash{}input\{x\}"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_within_the_margins(odd, tmp_path):
    (tmp_path / "tables.tex").write_text(cli("report", odd.path, "--latex").stdout, "utf-8")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}"
        r"\begin{document}\input{tables}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout[-2000:]
    assert b"too large" not in done.stdout
    assert b"in alignment" not in done.stdout
