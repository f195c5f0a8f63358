"""Signals, kills, a full disk, rivals and closed pipes, each with a real process."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import pdflow
from pdflow_cache.store import Store
from support import (
    CLASSICS,
    call,
    cli,
    command,
    confident,
    data_of,
    make_run,
    pinned,
    scripted_service,
    write_toml,
)

if os.name != "posix":
    pytest.skip("needs POSIX signals and limits", allow_module_level=True)

KEYS = {"players": [pinned(mode="choice"), {"strategy": "random"}], "rounds": 5, "games": 2}
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return pdflow.load_run(make_run(tmp_path_factory.mktemp("unbroken") / "run", confident, **KEYS))


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts `pdflow run`. See scripted_command.py for the options."""
    monkeypatch.chdir(tmp_path)
    write_toml(tmp_path / "study.toml", **KEYS)
    script, started = Path(__file__).parents[1] / "scripted_command.py", []

    def start(out="run", **options):
        arguments = ["run", "study.toml", "--out", out, "--cache", "cache", "--json"]
        line = [sys.executable, script, json.dumps(options), *arguments]
        started.append(subprocess.Popen(line, **PIPES))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def end(process):
    _, errors = process.communicate(timeout=120)
    assert "Traceback" not in errors, errors
    return process.returncode, errors


def resume(unbroken):
    """Finish the run. Returns the keys of the requests that this took."""
    with scripted_service() as asked:
        run = pdflow.run("study.toml", out="run", cache="cache")
    assert (run.digest, data_of(run.path)) == (unbroken.digest, data_of(unbroken.path))
    assert "entries are sound" in call("cache", "verify", "--cache", "cache").stdout
    return {request.key for request in asked}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_says_how_to_go_on_and_a_rival_is_refused_until_then(start, unbroken, number):
    process = start(journal="journal", hang_after=20)
    assert process.stdout.readline() == "hanging\n"
    assert "Another process" in call("run", "study.toml", "--out", "run", code=2).stderr
    process.send_signal(number)
    assert end(process) == (
        130,
        "Interrupted. Finished work is kept: repeat the command to go on.\n",
    )
    assert "is unfinished" in call("replay", "run", code=1).stderr
    # The last answers may still have been on their way to the cache, but not the first round's.
    assert not resume(unbroken) & set(Path("journal").read_text().split()[:4])


@pytest.mark.parametrize(
    ("function", "nth", "number"),
    [
        ("diskcache.Cache.reset", 20, signal.SIGKILL),  # while the cache is created
        ("pathlib.Path.replace", 1, signal.SIGKILL),  # before there is a manifest
        ("pdflow_cache.database.Writer.add_text", 30, signal.SIGKILL),  # within a commit
        ("pdflow_replay.writer.RunWriter.add_game", 9, signal.SIGKILL),
        ("pathlib.Path.replace", 2, signal.SIGKILL),  # with the data whole, and not yet marked so
        ("asyncio.Handle._run", 200, signal.SIGINT),  # where the loop would lose a task
    ],
)
def test_a_run_that_is_killed_resumes_and_redoes_only_what_was_in_flight(
    start, unbroken, function, nth, number
):
    status, _ = end(start(journal="journal", signal_at=[function, nth, number]))
    assert status == (130 if number == signal.SIGINT else -signal.SIGKILL)
    with pytest.raises(pdflow.PdflowError, match=r"is unfinished|is not a run"):
        pdflow.load_run("run")
    # Six games have a model, two of them in both seats, under each of two prompts.
    in_flight = 2 * (6 + 2)
    assert len(resume(unbroken) & set(Path("journal").read_text().split())) <= in_flight


@pytest.mark.parametrize(
    ("file_limit", "warm", "culprit"),
    [(1000, False, "The run"), (400_000, False, "The cache"), (None, True, "The run")],
)
def test_a_full_disk_is_an_error_and_costs_nothing(start, unbroken, file_limit, warm, culprit):
    if warm:
        # The cache can then be opened, and it is the run's own files that do not fit.
        call("cache", "import", unbroken.path, "--cache", "cache")
        file_limit = (unbroken.path / "completions.jsonl").stat().st_size - 1
    status, errors = end(start(file_limit=file_limit))
    assert status == 1
    assert culprit in errors and "disk has room" in errors
    with pytest.raises(pdflow.PdflowError, match=r"is unfinished|is not a run"):
        pdflow.load_run("run")
    assert bool(resume(unbroken)) != warm


def test_two_processes_on_one_cache_agree_though_their_models_do_not(start):
    Path("a.journal").touch()
    Path("b.journal").touch()
    processes = [
        start(out, journal=f"{out}.journal", partner=f"{other}.journal")
        for out, other in ("ab", "ba")
    ]
    assert [end(process)[0] for process in processes] == [0, 0]
    first, second = (set(Path(f"{out}.journal").read_text().split()) for out in "ab")
    assert first & second, "both must have answered some request, each in its own way"
    assert data_of(Path("a")) == data_of(Path("b"))
    with Store(Path("cache")) as store:
        assert {entry.request.key for entry in store.entries()} == first | second


@pytest.mark.parametrize("arguments", ["audit RUN", "export RUN", "replay RUN"])
def test_a_reader_that_leaves_early_causes_no_complaint(tmp_path, arguments):
    run = make_run(tmp_path / "run", players=CLASSICS[:3])
    words = [run if word == "RUN" else word for word in arguments.split()]
    buffered = {key: value for key, value in os.environ.items() if key != "PYTHONUNBUFFERED"}
    with subprocess.Popen(command(*words), env=buffered, **PIPES) as process:
        process.stdout.close()
        assert process.stderr.read() == ""


@pytest.mark.parametrize("stream", [1, 2])
def test_a_run_needs_no_open_stream(tmp_path, stream):
    file = write_toml(tmp_path / "study.toml", CLASSICS[:1])
    cli("run", file, "--out", tmp_path / "run", preexec_fn=lambda: os.close(stream))
    assert pdflow.replay(tmp_path / "run").games == 10


def test_a_warm_run_imports_no_back_end(start, unbroken):
    call("cache", "import", unbroken.path, "--cache", "cache")
    script = (
        "import sys, pdflow; print(pdflow.run('study.toml', cache='cache').digest);"
        "assert not {'torch', 'transformers', 'huggingface_hub', 'openai'} & sys.modules.keys()"
    )
    said = subprocess.check_output([sys.executable, "-P", "-c", script], text=True)
    assert said.strip() == unbroken.digest


def test_the_overview_names_every_command_and_imports_none():
    code = "import sys; from pdflow.cli import execute; execute(['--help']); print(*sys.modules)"
    said = subprocess.check_output([sys.executable, "-P", "-c", code], text=True)
    assert call(code=2).stderr.strip() in said
    assert "pdflow.api" not in said


def test_reading_a_run_imports_nothing_that_only_playing_needs(unbroken):
    code = (
        "import sys; from pdflow.cli import execute\n"
        "assert [execute([name, sys.argv[1]]) for name in ('audit', 'export')] == [0, 0]\n"
        "assert not {'structlog', 'filelock', 'numpy', 'pdflow.runner.run'} & sys.modules.keys()"
    )
    done = subprocess.run([sys.executable, "-P", "-c", code, unbroken.path], check=False, **PIPES)
    assert done.returncode == 0, done.stderr
