"""The manual's examples run and print what it shows, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from support import call

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"


def blocks(language, pages=PAGES):
    """Each example, with the output that a `text` block directly below it shows, if one does."""
    body = r"((?:(?!```).*\n)*)```\n"
    pattern = rf"(?m)^```{language}\n{body}(?:\s*```text\n{body})?"
    return [
        pytest.param(*found.groups(), id=f"{page.stem}-{number}")
        for page in pages
        for number, found in enumerate(re.finditer(pattern, page.read_text("utf-8")))
    ]


COMMANDS = [
    example
    for example in blocks("sh", [page for page in PAGES if page != TUTORIAL])
    if re.search("(?m)^pdflow", example.values[0])
]
LESSONS = blocks("sh", [TUTORIAL])


def matches(shown, printed):
    """`...` stands for the rest of a line, or any part of it. Alone, it stands for any lines."""
    pattern = "".join(
        r"(?:.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in map(str.rstrip, shown.splitlines())
    )
    return bool(re.fullmatch(pattern, "".join(f"{x.rstrip()}\n" for x in printed.splitlines())))


@pytest.mark.parametrize(
    ("shown", "same"),
    [
        ("a 1.5\n\nb\n", True),
        ("a ...\n...\n", True),
        ("...\na 1.5\n...\nb\n", True),
        ("a 1.5\n", False),
        ("a ...\nb\n", False),
        ("a ..5\n...\n", False),
        ("...\nb\n...\na 1.5\n", False),
    ],
)
def test_shown_output_must_match_but_for_its_dots(shown, same):
    assert matches(shown, "a 1.5  \n\nb\n") == same


def test_all_shown_output_is_compared():
    below = [re.findall(r"```\s*```text\n", page.read_text("utf-8")) for page in PAGES]
    shown = [example for example in (*COMMANDS, *LESSONS, *blocks("python")) if example.values[1]]
    assert len(shown) == sum(map(len, below)) > 0


@pytest.fixture
def clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(("block", "_"), blocks("toml"))
def test_an_experiment_file_loads(block, _, clone):
    (clone / "e.toml").write_text(block, encoding="utf-8")
    assert call("run", "e.toml", "--dry-run").stderr == ""


@pytest.mark.parametrize(("block", "shown"), blocks("python"))
def test_python_runs(block, shown, clone, capsys):
    exec(block, {})
    printed = capsys.readouterr().out
    assert shown is None or matches(shown, printed), printed


@pytest.mark.parametrize("file", sorted(ROOT.glob("examples/*.toml")), ids=lambda file: file.stem)
def test_an_example_file_loads_and_the_manual_names_it(file):
    assert call("run", file, "--dry-run").stderr == ""
    assert any(f"examples/{file.name}" in page.read_text("utf-8") for page in PAGES)


def check_commands(block, shown, flag_of_run):
    printed = ""
    for line in re.findall("(?m)^pdflow (.*)", block):
        typed, _, target = line.partition(" > ")
        words = shlex.split(typed, comments=True)
        done = call(*words, *[flag_of_run] * (words[0] == "run"))
        assert done.stdout or done.stderr
        if target:
            Path(target.split()[0]).write_text(done.stdout, encoding="utf-8")
        else:
            printed += done.stdout
    assert shown is None or matches(shown, printed), printed


@pytest.mark.parametrize(("block", "shown"), COMMANDS)
def test_commands_run(block, shown, clone):
    """`run` could need a model, a GPU or a cluster, so it is only planned."""
    (clone / "experiment.toml").write_text('[[players]]\nstrategy = "t4t"\n')
    check_commands(block, shown, "--dry-run")


def test_the_tutorial_plays_on_its_recorded_answers(clone):
    """Its commands build on each other. Only regeneration needs the model itself."""
    (experiment,) = blocks("toml", [TUTORIAL])
    (clone / "enemy.toml").write_text(experiment.values[0], encoding="utf-8")
    call("cache", "import", "examples/tutorial-run")
    for block, shown in (lesson.values for lesson in LESSONS):
        if "--regenerate" not in block:
            check_commands(block, shown, "--cache-only")
    assert (clone / "figures" / "effects.png").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text("utf-8")):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        if anchor:
            headings = re.findall("(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w-]", "", h.replace(" ", "-")) for h in headings], link


def test_the_readmes_answer_is_that_of_the_recorded_quickstart(clone):
    (answer,) = blocks("text", PAGES[:1])
    assert answer.values[0] in call("report", "examples/run").stdout


def test_ci_calls_the_readmes_test_command():
    (command,) = re.findall(r"(?m)^python3 .*/nox$", PAGES[0].read_text("utf-8"))
    for script in (".ci/run", ".github/workflows/checks.yml"):
        assert command in (ROOT / script).read_text("utf-8")
