"""No command lets a terminal obey a text, or writes over a cache."""

import io
import os
import re
import sys
from contextlib import redirect_stdout

import pytest

import pdflow
from pdflow.cli import execute
from pdflow_cache.request import Completion
from support import call, pinned, scripted_service

CODES = "\x1b]0;title\x07\x1b[2J\x9b2J\u202e"
DECISION = "odd/m/defect/1/1/1"


class Screen(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("output")
    experiment = pdflow.Experiment(
        players=[pinned(name="m", mode="generate"), {"strategy": "defect"}],
        prompts=["odd"],
        prompt={"odd": {"user": "{history} \x9b2J\u202e Your move?"}},
        rounds=2,
        games=1,
    )
    with scripted_service(lambda _: Completion("", text=f"{CODES}\nDefect")):
        pdflow.run(experiment, out=folder / "run", cache=folder / "cache")
    return folder


@pytest.mark.parametrize(
    "words",
    [
        ["export"],
        ["export", "--format", "jsonl"],
        ["init"],
        ["audit"],
        ["audit", DECISION],
        ["report"],
        ["report", "--latex"],
        ["report", "--help"],
    ],
)
def test_a_terminal_gets_no_control_code_but_our_own_styles(folder, words):
    with redirect_stdout(Screen()) as screen:
        assert execute([words[0], str(folder / "run"), *words[1:]]) == 0
    shown = re.sub("\x1b\\[[0-9;]*m", "", screen.getvalue())
    assert shown.replace("\n", "").isprintable()
    assert shown.count("\n") > 3
    assert "\\x1b[1m" not in shown and "\\r\n" not in shown


def test_pipes_and_files_keep_the_exact_text(folder, tmp_path):
    assert CODES in call("export", folder / "run").stdout
    assert "\x9b2J\u202e" in call("init", folder / "run").stdout
    call("export", folder / "run", "--out", tmp_path / "rows.csv")
    assert CODES in (tmp_path / "rows.csv").read_text(encoding="utf-8")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_that_is_named_as_a_file_is_guarded_too(folder):
    ours, theirs = os.openpty()
    try:
        call("export", folder / "run", "--out", f"/dev/fd/{theirs}")
        os.set_blocking(ours, False)
        shown = os.read(ours, 4096).decode()
    finally:
        os.close(ours)
        os.close(theirs)
    assert "\\x1b]0;title\\x07" in shown and "\x1b" not in shown


@pytest.mark.parametrize("name", ["cache.db", "cache.db-wal", "cache.db-shm/within"])
@pytest.mark.parametrize("flag", ["export --out", "report --html", "report --figures"])
def test_no_flag_writes_over_a_cache(folder, tmp_path, flag, name):
    (tmp_path / "link").symlink_to(cache := folder / "cache")
    before = {file: file.read_bytes() for file in cache.iterdir()}
    command, option = flag.split()
    done = call(command, folder / "run", option, tmp_path / "link" / name, code=2)
    assert "a cache's database" in done.stderr
    assert {file: file.read_bytes() for file in cache.iterdir()} == before


def test_no_run_takes_the_name_of_a_cache_file(folder, tmp_path):
    (file := tmp_path / "e.toml").write_text('[[players]]\nstrategy = "t4t"\n')
    done = call("run", file, "--out", folder / "cache" / "cache.db-wal", code=2)
    assert "a cache needs that name" in done.stderr
