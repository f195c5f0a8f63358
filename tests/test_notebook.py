"""What a notebook's user does: run and interrupt in a real kernel, look, and make data frames."""

import asyncio
import csv
import io
import json
import signal
import threading
from html import unescape
from pathlib import Path

import pytest

import pdflow
from pdflow_cache.request import Completion
from support import call, make_run, pinned, scripted, scripted_service

EXAMPLES = Path(__file__).parents[1] / "examples"
SETUP = f"""
import asyncio, contextlib, sys, threading
sys.path.insert(0, {str(Path(__file__).parent)!r})
import pdflow
from support import pinned, scripted, scripted_service

async def answer(request):
    while stuck and "Round 2" in request.messages[-1].content:
        await asyncio.sleep(0.01)
    return scripted(request)

stuck, stack = True, contextlib.ExitStack()
stack.enter_context(scripted_service(answer))
experiment = pdflow.Experiment(players=[pinned(), {{"strategy": "t4t"}}], rounds=4, games=2)
"""


@pytest.fixture
def cell(tmp_path):
    """Runs code in a kernel. Gives its outputs, and interrupts it once one holds `until`."""
    manager = pytest.importorskip("jupyter_client").KernelManager(ip="127.0.0.1")
    manager.start_kernel(cwd=tmp_path)
    client = manager.client()

    def cell(code, until=None):
        outputs = []

        def keep(message):
            nonlocal until
            content = message["content"]
            if shown := content.get("data") or content.get("ename") or content.get("text"):
                outputs.append(shown)
                if until and until in str(shown):
                    until = None
                    manager.interrupt_kernel()

        client.execute_interactive(code, output_hook=keep, stop_on_error=False, timeout=300)
        return outputs

    try:
        client.start_channels()
        client.wait_for_ready(300)
        yield cell
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_a_kernel_runs_interrupts_resumes_and_shows(cell):
    assert cell(SETUP) == []
    *bars, error = cell("pdflow.run(experiment, out='run')", until="50% 0/16 games")
    assert error == "KeyboardInterrupt"
    assert bars[-1]["text/plain"].endswith("stopped") and "<progress" in bars[-1]["text/html"]

    *bars, run = cell("stuck = False\nrun = pdflow.run(experiment, out='run')\nrun")
    assert bars[-1]["text/plain"].startswith("100% 16 games")
    assert "Findings" in run["text/html"] and "Ranking" in run["text/html"]

    assert cell("print(pdflow.replay(run).games)") == ["16\n"]
    (figure,) = cell("run.figures()['ranking']")
    assert figure["image/png"].startswith("iVBORw0KGgo")


def test_an_interrupt_in_a_running_loop_frees_the_folder_and_leaves_no_task(tmp_path, capsys):
    experiment, tidied = pdflow.Experiment(players=[pinned()], games=1, prompts=["plain"]), []
    main = threading.get_ident()

    async def interrupting(request):
        if not tidied:
            tidied.append(False)
            try:
                signal.pthread_kill(main, signal.SIGINT)
                await asyncio.Event().wait()
            finally:
                tidied[0] = True
        return scripted(request)

    async def notebook():
        with scripted_service(interrupting):
            with pytest.raises(KeyboardInterrupt):
                pdflow.run(experiment, out=tmp_path / "run")
            assert tidied == [True]
            with pytest.raises(pdflow.InputError, match="device"):
                pdflow.run(experiment, device="abacus")
            return pdflow.run(experiment, out=tmp_path / "run")

    loop = asyncio.new_event_loop()  # asyncio.run would take the signal for itself
    run = loop.run_until_complete(notebook())
    loop.close()
    assert pdflow.replay(run).games == 1
    assert capsys.readouterr() == ("", "")


@pytest.fixture(scope="module")
def late(tmp_path_factory):
    """All that is no default comes after the first 100 rows."""

    def answer(request):
        if request.answers:
            return scripted(request)
        return Completion("", text="\ud800" if "Round 2" in str(request.messages) else "Defect")

    steps = [
        {"name": "note", "kind": "message", "user": "{history} Say something."},
        {"name": "guess", "kind": "prediction", "user": "{history} {opponent_note} Guess."},
    ]
    prompt = {
        "bare": {"user": "{history} {game}?"},
        "think": {"user": "{idea}?", "steps": [{"name": "idea", "kind": "thought", "user": "?"}]},
        "talk": {"user": "{history} {guess}?", "steps": steps},
    }
    players = [{"strategy": "t4t", "name": "<b>$t_$"}, {"strategy": "random"}]
    return pdflow.load_run(
        make_run(
            tmp_path_factory.mktemp("late") / "run",
            answer,
            players=[*players, {"model": "lab/m", "mode": "generate", "retries": 0}],
            prompts=["bare", "think", "talk"],
            prompt=prompt,
            vary={"temptation": [5, 4.5], "game": ["x"]},
            rounds=3,
            games=9,
        )
    )


@pytest.fixture(params=["late", "run", "tom-probe", "log"])
def any_run(request, tmp_path):
    if request.param == "late":
        return request.getfixturevalue("late")
    if request.param != "log":
        return pdflow.load_run(EXAMPLES / request.param)
    lines = [f"a,1,{n},C,D,,,1" for n in range(1, 120)] + ["b,1,1,D,D,c,s1,0.5"]
    head = "player,game,round,action,opponent_action,opponent,subject,points\n"
    (tmp_path / "log.csv").write_text(head + "\n".join(lines))
    call("import", tmp_path / "log.csv", "--out", tmp_path / "log")
    return pdflow.load_run(tmp_path / "log")


def test_columns_go_into_data_frames_whole(any_run):
    columns, rows = any_run.columns(), any_run.rows()
    assert list(columns) == next(csv.reader(io.StringIO(call("export", any_run.path).stdout)))
    assert pytest.importorskip("polars").DataFrame(columns).to_dict(as_series=False) == columns
    frame = pytest.importorskip("pandas").DataFrame(columns)
    assert frame.shape == (len(rows), len(columns))
    for name in rows[0].keys() - {"factors", "steps", "reply"}:
        assert columns[name] == [row[name] for row in rows]
        assert list(frame[name].dropna()) == [row[name] for row in rows if row[name] is not None]


def test_columns_hold_each_factor_and_step(late):
    columns, rows = late.columns(), late.rows()
    assert all(row["reply"] is None and not any(row["steps"].values()) for row in rows[:100])
    assert set(columns["status"]) == {"ok", "fallback"} and 4.5 in columns["points"]
    assert set(columns["reply"]) == {None, "Defect", "\\ud800"}
    assert columns["temptation"] == [row["factors"]["temptation"] for row in rows]
    assert set(columns["factor_game"]) == {"x"}
    for steps, row in zip(columns["steps"], rows, strict=True):
        assert steps == row["steps"] or "\ud800" in row["steps"].values()


def test_polars_loses_no_late_fraction_or_step_of_the_rows(late):
    exported = call("export", late.path, "--format", "jsonl").stdout.splitlines()
    unasked = dict.fromkeys(["idea", "note", "guess"])
    expected = [row | {"steps": unasked | row["steps"]} for row in map(json.loads, exported)]
    assert late.rows() == expected
    rows = [
        {"points": row["points"], "steps": row["steps"]}
        for row in late.rows()
        if "\ud800" not in row["steps"].values()
    ]
    assert all(row["points"] % 1 == 0 for row in rows[:100])
    assert any(row["points"] % 1 for row in rows) and any(row["steps"]["guess"] for row in rows)
    assert pytest.importorskip("polars").DataFrame(rows).to_dicts() == rows


def test_a_run_shows_its_findings_and_warnings(any_run):
    shown, report = unescape(any_run._repr_html_()), any_run.report()
    assert "<table>" in shown
    assert all(each["message"] in shown for each in report["warnings"])
    for each in (each for each in report.get("findings", []) if each["stated"]):
        claim, _, caveat = each["text"].partition(". Note that ")
        assert claim in shown and caveat in shown


def test_a_name_stays_text(late):
    assert "&lt;b&gt;$t_$" in (shown := late._repr_html_()) and "<b>$" not in shown


def test_the_figures_are_those_of_the_command(tmp_path):
    import matplotlib

    players = [{"strategy": "t4t", "name": "$t_$"}, {"strategy": "random"}]
    run = pdflow.run(pdflow.Experiment(players=players), out=tmp_path / "run")
    call("report", run.path, "--figures", tmp_path / "figures")
    with matplotlib.rc_context({"font.size": 20}):
        figures = run.figures()
        assert matplotlib.rcParams["font.size"] == 20
    assert {file.stem for file in (tmp_path / "figures").iterdir()} == set(figures)
    for name in "ranking", "head-to-head":
        figures[name].savefig(tmp_path / "own.pdf")  # as the command does: it moves the layout
        figures[name].savefig(tmp_path / "own.png", dpi=300)
        assert (tmp_path / "own.png").read_bytes() == (
            tmp_path / f"figures/{name}.png"
        ).read_bytes()
