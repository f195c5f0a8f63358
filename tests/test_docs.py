"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import pdflow
from support import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    return [
        pytest.param(block, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, block in enumerate(
            re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
        )
    ]


@pytest.fixture
def clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("block", blocks("toml"))
def test_an_experiment_file_loads(block, clone):
    (clone / "e.toml").write_text(block, encoding="utf-8")
    assert pdflow.Experiment.load("e.toml")._setup.warnings == []


@pytest.mark.parametrize("block", blocks("python"))
def test_python_runs(block, clone):
    exec(block, {})


@pytest.mark.parametrize(
    "block", [b for b in blocks("sh") if re.search("(?m)^pdflow", b.values[0])]
)
def test_commands_run(block, clone):
    """Whatever would need a model, a GPU or a cluster is only planned."""
    (clone / "experiment.toml").write_text('[[players]]\nstrategy = "t4t"\n')
    for line in re.findall("(?m)^pdflow (.*)", block):
        typed, _, target = line.partition(" > ")
        words = shlex.split(typed, comments=True)
        done = cli(*words, *["--dry-run"] * (words[0] == "run"))
        assert done.stdout or done.stderr
        if target:
            (clone / target.split()[0]).write_text(done.stdout, encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text("utf-8")):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        if anchor:
            headings = re.findall("(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w-]", "", h.replace(" ", "-")) for h in headings], link


def test_ci_calls_the_readmes_test_command():
    (command,) = re.findall(r"(?m)^python3 .*/nox$", PAGES[0].read_text("utf-8"))
    for script in (".ci/run", ".github/workflows/checks.yml"):
        assert command in (ROOT / script).read_text("utf-8")
