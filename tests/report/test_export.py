"""`export`, and the files that commands may and may not write."""

import csv
import io
import json
import shutil

import pytest

import pdflow
from pdflow.cli.report import export, report
from pdflow_cache.request import Completion
from support import cli, make_run

REPLIES = ["=1+1", " +cmd", "-2", "@SUM(A1)", "\tDefect", "＝1", 'a,"b"\r\nc 協力', "\ud800\0"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    def answer(request):
        return Completion("", text=REPLIES[request.messages[-1].content.count("Round ")])

    return make_run(
        tmp_path_factory.mktemp("export") / "run",
        answer,
        players=[{"name": "=m", "model": "lab/m"}, {"strategy": "defect"}],
        decoding={"mode": "generate", "on_invalid": "cooperate"},
        payoffs={"sucker": -1},
        rounds=len(REPLIES),
        games=1,
    )


def test_jsonl_keeps_the_exact_text(run, tmp_path):
    export(run, out=tmp_path / "rows.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "rows.jsonl").read_text().splitlines()]
    assert rows == pdflow.load_run(run).rows()
    assert {row["reply"] for row in rows} == {None, *REPLIES}


def test_csv_holds_no_formula_and_keeps_numbers(run, tmp_path):
    export(run, out=tmp_path / "rows.csv")
    rows = list(csv.DictReader(io.StringIO((tmp_path / "rows.csv").read_bytes().decode(), "")))
    assert [row["id"] for row in rows] == [row["id"] for row in pdflow.load_run(run).rows()]
    assert {row["player"] for row in rows} == {"'=m", "defect"}
    assert "-1" in {row["points"] for row in rows}
    expected = {"", *("'" + reply for reply in REPLIES[:6]), REPLIES[6], "\\ud800\\x00"}
    assert {row["reply"] for row in rows} == expected


def test_standard_output_is_utf8_in_any_locale(run, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "協力" in cli("export", run).stdout


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_rows_go_straight_into_a_data_frame(tmp_path, library):
    """The first rows hold no reply or prediction, which must not fix a column's type."""
    players = [{"strategy": "t4t"}, {"model": "lab/m", "mode": "generate"}]
    rows = pdflow.load_run(make_run(tmp_path / "run", players=players)).rows()
    options = {"infer_schema_length": None} if library == "polars" else {}
    frame = pytest.importorskip(library).DataFrame(rows, **options)
    assert frame.shape == (len(rows), len(rows[0]))
    assert frame["points"].sum() == sum(row["points"] for row in rows)


@pytest.mark.parametrize("name", ["games.jsonl", "completions.jsonl", "manifest.json", "log.jsonl"])
def test_a_runs_records_are_never_overwritten(run, tmp_path, name):
    before = (run / name).read_bytes()
    (tmp_path / "link").symlink_to(run / name)
    for path in run / name, run / ".." / run.name / name, tmp_path / "link":
        with pytest.raises(pdflow.InputError, match="own records"):
            export(run, out=path)
        with pytest.raises(pdflow.InputError, match="own records"):
            report(run, html=path)
    assert (run / name).read_bytes() == before


def test_a_link_in_the_outputs_place_is_replaced_and_not_followed(run, tmp_path):
    (tmp_path / "notes").write_text("mine")
    (tmp_path / "page.html").symlink_to(tmp_path / "notes")
    report(run, html=tmp_path / "page.html")
    assert (tmp_path / "notes").read_text() == "mine"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notes", "page.html"]


def test_bad_input_is_explained(run, tmp_path):
    (tmp_path / "file").touch()
    for call, message in (
        (lambda: export(run, format="xlsx"), "--format"),
        (lambda: export(run, out=tmp_path), "is a folder"),
        (lambda: export(run, out=tmp_path / "file" / "rows.csv"), "cannot be written"),
        (lambda: report(run, figures=tmp_path / "file"), "cannot be written"),
        (lambda: report(run, as_json=True, latex=True), "Give one of them"),
        (lambda: report(tmp_path), "is not a run"),
    ):
        with pytest.raises(pdflow.InputError, match=message):
            call()


def test_an_edited_run_gives_no_rows(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy")
    (copy / "games.jsonl").write_text((run / "games.jsonl").read_text().replace("DD", "CC", 1))
    assert cli("export", copy, code=1).stdout == ""


def test_a_factors_column_holds_no_formula_keeps_numbers_and_hides_no_other(tmp_path):
    keys = {"prompts": ["own"], "prompt": {"own": {"user": "{game} {factor_game}"}}, "games": 1}
    vary = {"sucker": [-1.5, 0], "game": ["@x", "-1+1"], "factor_game": ["y"]}
    run = make_run(tmp_path / "run", rounds=1, players=[{"model": "lab/m"}], vary=vary, **keys)
    export(run, out=tmp_path / "rows.csv")
    rows = list(csv.DictReader((tmp_path / "rows.csv").read_text().splitlines()))
    wanted = {
        "sucker": {"-1.5", "0"},
        "game": {"1"},
        "factor_game": {"y"},
        "factor_factor_game": {"'@x", "'-1+1"},
    }
    assert {column: {row[column] for row in rows} for column in wanted} == wanted
