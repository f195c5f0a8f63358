"""Ctrl-C and SIGTERM end the command with one line, and leave no temporary file."""

import json
import os
import pkgutil
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import pdflow
from support import CLASSICS, call, write_toml

if os.name != "posix":
    pytest.skip("needs POSIX signals", allow_module_level=True)

ROOT = Path(__file__).parents[2]
RUN = ROOT / "tests" / "fixtures" / "format-1" / "choice"
LINE = "Interrupted. Finished work is kept: repeat the command to go on.\n"
SCRIPTS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["scripts"]
STARTS = {
    "module": ["-m", "pdflow"],
    "script": ["-c", "from {} import {} as main; main()".format(*SCRIPTS["pdflow"].split(":"))],
}
# Python runs this as it starts. It sends the signal at the first audit event that fits.
SITECUSTOMIZE = """
import os, sys
sent = []
def send(event, arguments):
    if not sent and "pdflow" in sys.modules and ({moment}):
        sent.append(True)
        os.kill(os.getpid(), {number})
sys.addaudithook(send)
"""


@pytest.fixture
def work(tmp_path, monkeypatch):
    """An empty folder that is both the working folder and the one for temporary files."""
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.fixture
def interrupt(tmp_path, work, monkeypatch):
    """Runs a command until `moment`. Returns what is then in the working folder."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)

    def interrupt(moment, *arguments, number=signal.SIGINT, start="module"):
        hook = SITECUSTOMIZE.format(moment=moment, number=int(number))
        (tmp_path / "sitecustomize.py").write_text(hook)
        line = [sys.executable, "-P", *STARTS[start], *arguments]
        done = subprocess.run(line, capture_output=True, text=True, check=False, timeout=120)
        assert (done.returncode, done.stderr) == (130, LINE)
        return {str(path.relative_to(work)) for path in work.rglob("*")}

    return interrupt


@pytest.fixture
def experiment(tmp_path):
    return write_toml(tmp_path / "study.toml", CLASSICS[:2], rounds=2, games=1)


def renaming(name):
    """The moment when a draft is whole, and about to become `name`."""
    return f"event == 'os.rename' and str(arguments[1]).endswith({name!r})"


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("module", ["!= 'pdflow.__main__'", "== 'typer'", "== 'pdflow_cache'"])
def test_while_importing(interrupt, start, number, module):
    moment = f"event == 'import' and arguments[0] {module}"
    assert interrupt(moment, "init", number=number, start=start) == set()


@pytest.mark.parametrize(
    ("arguments", "name", "left"),
    [
        ("report --html page.html", "page.html", set()),
        ("report --figures figures", ".pdf", {"figures"}),
        ("export --out rows.csv", "rows.csv", set()),
    ],
)
def test_while_writing_a_file(interrupt, arguments, name, left):
    assert interrupt(renaming(name), *arguments.split(), RUN, number=signal.SIGTERM) == left


def test_a_file_that_was_there_stays_as_it_was(interrupt, work):
    for name in ("rows.csv", ".mine.part"):
        (work / name).write_text("mine")
    left = interrupt(renaming("rows.csv"), "export", RUN, "--out", "rows.csv")
    assert {name: (work / name).read_text() for name in left} == dict.fromkeys(
        ("rows.csv", ".mine.part"), "mine"
    )


def test_a_file_that_was_only_read_stays(interrupt, work, experiment):
    experiment.rename(work / ".study.part")
    left = interrupt(renaming("manifest.json"), "run", ".study.part", "--out", "run")
    assert ".study.part" in left


@pytest.mark.parametrize("name", ["manifest.json", "report.html"])
def test_while_writing_a_run(interrupt, experiment, name):
    left = interrupt(renaming(name), "run", experiment, "--out", "run")
    assert "run" in left and not [path for path in left if path.endswith((".part", name))]
    call("run", experiment, "--out", "run")
    assert pdflow.replay("run").games == 8


def test_while_a_temporary_folder_is_in_use(interrupt):
    made = "__import__('tempfile').mkdtemp() + '/file'"
    moment = f"event == 'import' and arguments[0] == 'typer' and open({made}, 'w')"
    assert interrupt(moment, "init") == set()


def test_a_program_that_imports_pdflow_keeps_its_handlers():
    script = (
        "import json, signal\n"
        "handlers = lambda: [signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM)]\n"
        "before = handlers()\n"
        "import pdflow\n"
        "listed = dir(pdflow)\n"
        "from pdflow import *\n"
        f"replay({str(RUN)!r})\n"
        "assert handlers() == before\n"
        "print(json.dumps(listed))\n"
    )
    listed = json.loads(subprocess.check_output([sys.executable, "-P", "-c", script]))
    assert [name for name in listed if not name.startswith("__")] == sorted(pdflow.__all__)


def test_no_submodule_hides_a_public_name():
    assert not {module.name for module in pkgutil.iter_modules(pdflow.__path__)} & {*pdflow.__all__}
    with pytest.raises(AttributeError, match="no attribute 'rerun'"):
        _ = pdflow.rerun
