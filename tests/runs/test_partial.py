"""`--partial`: the finished games of an unfinished run."""

import asyncio
import json
import shutil
from pathlib import Path
from unittest import mock

import pytest

import pdflow
from pdflow.errors import PlayError, RecordError
from pdflow.runner.driver import transcribe
from served_support import honest, play, refusal
from support import CLASSICS, call, call_json, confident, edit_lines, pinned, scripted_service

KEYS = {"games": 2, "rounds": 3, "players": [pinned("lab/a"), pinned("lab/b"), *CLASSICS[1:4]]}


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    """The player `a`, whose game is the first, fails once the 28 games of `b` without it end."""
    folder, ended, all_ended = tmp_path_factory.mktemp("stopped"), [], asyncio.Event()

    async def counted(game, *rest):
        transcript = await transcribe(game, *rest)
        ended.append(game)
        if len(ended) == 28:
            all_ended.set()
        return transcript

    async def answer(request):
        if request.model.name == "lab/a":
            await all_ended.wait()
            raise PlayError("out of order")
        return confident(request)

    counting = mock.patch("pdflow.runner.scheduler.transcribe", counted)
    with counting, scripted_service(answer), pytest.raises(PlayError):
        pdflow.run(pdflow.Experiment(**KEYS), out=folder / "run", cache=folder / "cache")
    return folder / "run"


@pytest.fixture
def run(stopped, tmp_path):
    return shutil.copytree(stopped, tmp_path / "run")


def test_its_games_are_those_of_the_finished_run(run):
    rows = pdflow.load_run(run, partial=True).rows()
    assert all(row.pop("partial") for row in rows)
    with scripted_service():
        whole = pdflow.run(pdflow.Experiment(**KEYS), out=run).rows()
    assert rows == [row for row in whole if {row["player"], row["opponent"]} & {"a", "b"} == {"b"}]
    assert pdflow.load_run(run, partial=True).rows() == whole


@pytest.mark.parametrize(
    "arguments",
    ["report", "report --latex", "export", "audit", "audit tom/b/t4t/1/2/1", "report --json"],
)
def test_each_command_needs_the_flag_and_marks_what_it_shows(run, arguments):
    name, *rest = arguments.split()
    assert "--partial" in call(name, run, *rest, code=1).stderr
    done = call(name, run, *rest, "--partial")
    assert "unfinished, with 28 of its 100 games" in done.stderr
    assert name != "report" or "with 28 of its 100 games" in " ".join(done.stdout.split())


def test_the_page_and_the_json_are_marked(run, tmp_path):
    report = call_json("report", run, "--partial", "--html", tmp_path / "page.html")
    assert (report["partial"], report["effects"], report["findings"]) == (True, [], [])
    assert "with 28 of its 100 games" in (tmp_path / "page.html").read_text()
    assert "partial" in call("export", run, "--partial").stdout.partition("\n")[0]
    with pytest.raises(RecordError, match="unfinished"):
        pdflow.replay(run)


def test_every_figure_is_marked(run, tmp_path):
    with mock.patch("pdflow.report.figures.save_figures") as save:
        call("report", run, "--partial", "--figures", tmp_path)
    notes = {name: figure.get_supxlabel() for name, figure in save.call_args.args[0]}
    assert "head-to-head" in notes and len(notes) > 1
    assert all(note.startswith("UNFINISHED RUN") for note in notes.values())


@pytest.mark.parametrize("count", [1, 3, 15])
def test_any_number_of_games_gives_a_page(run, tmp_path, count):
    edit_lines(run / "games.jsonl", lambda games: games.__delitem__(slice(count, None)))
    call("report", run, "--partial", "--html", tmp_path / "page.html")
    assert f"with {count} of its 100 games" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("name", ["games.jsonl", "completions.jsonl"])
def test_a_file_torn_by_a_kill_loses_only_its_last_games(run, name):
    rows = pdflow.load_run(run, partial=True).rows()
    (run / name).write_bytes((run / name).read_bytes()[:-20])
    left = pdflow.load_run(run, partial=True).rows()
    assert 0 < len(left) < len(rows) and left == rows[: len(left)]


@pytest.mark.parametrize(
    "change", [lambda games: games.append(games[0]), lambda games: games[0].update(points=[0, 99])]
)
def test_damage_is_still_found(run, change):
    edit_lines(run / "games.jsonl", change)
    with pytest.raises(RecordError, match="damaged"):
        pdflow.load_run(run, partial=True)


def test_a_released_run_without_a_finished_game_says_so():
    run = Path(__file__).parents[1] / "fixtures" / "format-1" / "unfinished-served"
    assert "no finished game yet" in call("report", run, "--partial", code=1).stderr


def test_a_quota_buys_whole_games_and_not_the_start_of_every_game(server, tmp_path):
    server.script = lambda body: honest(body) if len(server.seen) <= 40 else refusal(402)
    options = {"out": tmp_path / "run", "batch_size": 2}
    with pytest.raises(PlayError, match="no quota"):
        play(server, {"on_invalid": "error"}, options, games=40, rounds=5)
    report = json.loads(call("report", tmp_path / "run", "--partial", "--json").stdout)
    assert report["partial"] and len(pdflow.load_run(options["out"], partial=True).rows()) >= 40
