"""The manual's examples run and print what it shows, and its links lead somewhere.

A model's answers come from the runs in `examples/` where those hold them, and are else scripted.
`transformers serve` and the cluster run a tiny model. To try llama.cpp, put `llama-server` on the
PATH, and a GGUF file's path in PDFLOW_TEST_GGUF.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest
import tomli_w

import pdflow
from pdflow.runs.stored import StoredRun
from served_support import free_port, real_server
from support import SMOL, call, confident, identity, scripted_service, write_toml

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```\n(?:\s*```text\n(.*?)^```\n)?")

NOT_RUN = {
    r"(?s)#!/bin/bash\n#SBATCH.*": "needs Slurm",
    r"pdflow run .* --device cuda.*|python benchmarks/gpu\.py": "needs GPUs",
    r"hf auth login": "needs an account on the Hub",
    r"pip install .*|\. \.venv/bin/activate": "changes the environment",
    r"nox .*|python3 .*/nox": "runs this suite, or the benchmarks",
    r"python benchmarks/.*": "takes minutes or hours",
}
"""The blocks and commands that no test runs, and why."""
SERVERS = ("llama-server", "transformers")
RECORDED = ("enemy.toml", "examples/told.toml")
"""The files whose real answers are in `examples/`. Any other is played at a small size."""
PLACEHOLDERS = {
    r" \[.*?\]": "",
    r"(run|probe) (FILE|EXPERIMENT)": r"\1 my.toml",
    r"FILE\.\.\.": "log.csv",
    r"whatif RUN DECISION": "whatif RUN DECISION --play D",
    "RUN": "examples/tutorial-run",
    "DECISION": "framed,other=enemy/smol/t4t/1/1/1",
    "PRESET": "quickstart",
    "NAME": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "FILE|DIR": "written",
    r"\bX\b": "0.1",
    r"\bN\b": "2",
}
"""What to type for each placeholder of a command that stands in a sentence or a table."""


class Block(NamedTuple):
    language: str
    code: str
    shown: str | None
    """The output that a `text` block directly below it shows."""


def text(page):
    return page.read_text("utf-8")


def blocks(page):
    return [Block(*found.groups()) for found in FENCE.finditer(text(page))]


def prose(page):
    return FENCE.sub("", text(page))


def named(name):
    return next(page for page in PAGES if page.stem == name)


def is_run(code):
    return not any(re.fullmatch(pattern, code.strip()) for pattern in NOT_RUN)


def page_id(page):
    return page.relative_to(ROOT).with_suffix("").as_posix().removeprefix("docs/")


INLINE = sorted(
    {
        " ".join(code.split())
        for page in PAGES
        for code in re.findall("`([^`]+)`", prose(page))
        if re.match(r"(pdflow|python3?|pip|nox|pytest|hf|dask|git|\.)\s", code)
    }
)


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


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A reader's folder, with the examples and a first experiment."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    write_toml(tmp_path / "my.toml", [{"model": SMOL}, {"strategy": "t4t"}], games=2, rounds=2)
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    sys.modules.pop("agents", None)


@pytest.fixture(scope="module")
def recordings():
    runs = [StoredRun(path) for path in ROOT.glob("examples/*run")]
    commits = {each.name: each.revision for run in runs for each in run.manifest.models.values()}
    return commits, {key: each.completion for run in runs for key, each in run.entries.items()}


@pytest.fixture
def models(recordings, monkeypatch):
    """Stand in for the Hub, and for every local or served model."""
    commits, answers = recordings
    monkeypatch.setattr(
        "pdflow.models.identity._hub_commit",
        lambda name, *_: commits.get(name) or identity(name).revision,
    )
    with scripted_service(lambda request: answers.get(request.key) or confident(request)):
        yield


def reduced(experiment):
    """Write a file or preset again with two games of two rounds at most, and return its path."""
    file = Path(experiment)
    keys = tomllib.loads(text(file) if file.exists() else call("init", experiment).stdout)
    keys |= {key: min(2, keys.get(key, 2)) for key in ("games", "rounds")}
    for player in keys["players"]:
        if "base_url" in player:
            player["on_invalid"] = "random"  # Or the scripted replies would stop the run.
    small = file.with_name(f"small-{file.stem}.toml")
    small.write_text(tomli_w.dumps(keys), encoding="utf-8")
    return small


def type_in(line):
    """Run one line as a shell would, and return what it shows on standard output."""
    typed, _, target = line.partition(" > ")
    program, *words = shlex.split(typed, comments=True)
    assert program == "pdflow", f"Nothing runs `{line}`. Make a test run it, or add it to NOT_RUN."
    if words[0] == "run" and words[1:] and not {*RECORDED, "--dry-run", "--help"} & {*words}:
        words[1] = reduced(words[1])
    done = call(*words)
    assert done.stdout or done.stderr
    if target:
        Path(target.split()[0]).write_text(done.stdout, encoding="utf-8")
    return "" if target else done.stdout


def play(experiment):
    assert call("run", experiment, "--dry-run").stderr == ""
    call("run", reduced(experiment), "--no-report")


def has_a_test_of_its_own(page, block):
    if block.language == "py":
        return page.stem == "architecture"  # in test_architecture.py
    return block in blocks(PAGES[0])[:2] or block.code.startswith((*SERVERS, "dask"))


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_a_pages_blocks_run_in_order_and_print_what_it_shows(page, clone, models, capsys):
    assert text(page).count("```") == sum(4 if each.shown else 2 for each in blocks(page))
    for block in blocks(page):
        printed = ""
        if has_a_test_of_its_own(page, block) or not is_run(block.code):
            assert block.shown is None
        elif block.language == "sh":
            printed = "".join(map(type_in, filter(is_run, block.code.splitlines())))
        elif block.language == "python":
            exec(block.code, {})
            printed = capsys.readouterr().out
        elif block.language == "toml":
            saved = re.search(r"`(\S+)`:\s+```toml\n" + re.escape(block.code), text(page))
            file = Path(saved[1] if saved else "block.toml")
            file.write_text(block.code, encoding="utf-8")
            if not saved:
                play(file)
        elif block.language == "csv":
            assert text(Path("examples/moves.csv")).startswith(block.code)
        else:
            pytest.fail(f"Nothing runs or checks this block:\n{block.code}")
        assert block.shown is None or matches(block.shown, printed), printed
    for written in re.findall(r"`((?:runs|figures)/[\w/]+\.(?:html|png))`", prose(page)):
        assert Path(written).exists(), written


@pytest.mark.parametrize("line", [line for line in INLINE if is_run(line)])
def test_a_command_in_a_sentence_runs(line, clone, models):
    Path("log.csv").write_text("player1,player2,action1,action2\na,b,C,D\n")
    if line.startswith("pdflow cache"):
        call("cache", "import", "examples/tutorial-run")
    for placeholder, value in PLACEHOLDERS.items():
        line = re.sub(placeholder, value, line)
    if re.fullmatch(r"pdflow (?!init|cache (stats|verify))[a-z ]+( --[a-z-]+)*", line):
        line += " --help"  # The sentence only names the command, and gives it nothing to work on.
    type_in(line)


@pytest.mark.parametrize("file", sorted(ROOT.glob("examples/*.toml")), ids=lambda file: file.stem)
def test_an_example_file_plays_and_the_manual_names_it(file, clone, models):
    play(f"examples/{file.name}")
    assert any(f"examples/{file.name}" in text(page) for page in PAGES)


def test_the_quickstart_prints_the_readmes_answer(clone, models):
    command, answer, *_ = blocks(PAGES[0])
    assert answer.code in type_in(command.code.rpartition("&& .venv/bin/")[2])


@pytest.mark.parametrize("name", ["tutorial", "tom"])
def test_a_worked_example_quotes_only_figures_that_its_output_shows(name):
    figure = re.compile(r"\d+\.\d+")
    shown = figure.findall("".join(block.shown or "" for block in blocks(named(name))))
    quoted = figure.findall(prose(named(name)).partition("a pilot")[0])
    assert quoted and set(quoted) <= set(shown)


def test_what_is_not_run_exists():
    code = [*INLINE, *(block.code.strip() for page in PAGES for block in blocks(page))]
    for pattern in NOT_RUN:
        assert any(re.fullmatch(pattern, each) for each in code), pattern
    manual = "".join(map(text, PAGES))
    for file in re.findall(r"\b(?:benchmarks|tests)/[\w/]+\.py", manual):
        assert (ROOT / file).exists(), file
    extras = tomllib.loads(text(ROOT / "pyproject.toml"))["project"]["optional-dependencies"]
    assert set(re.findall(r'"\.\[(\w+)\]"', manual)) <= extras.keys()


def lines_of_block(first_word):
    """The lines of the block that begins so, moved to a free port on loopback, and that port."""
    (code,) = (b.code for page in PAGES for b in blocks(page) if b.code.startswith(first_word))
    port = free_port()
    return re.sub("8000|8786", str(port), code).replace("node1", "127.0.0.1").splitlines(), port


def installed(program):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return shutil.which(program, path=path) or pytest.skip(f"needs {program}")


@pytest.fixture(scope="module")
def tiny_model(tmp_path_factory):
    import tiny

    return str(tiny.save(tmp_path_factory.mktemp("tiny")))


@pytest.mark.parametrize("index", range(len(lines_of_block(SERVERS)[0])))
@pytest.mark.filterwarnings("ignore:.*Loading model")
def test_a_server_starts_as_shown_and_plays(index, tiny_model, tmp_path):
    pytest.importorskip("openai")
    lines, port = lines_of_block(SERVERS)
    program, *words = shlex.split(lines[index], comments=True)
    if program == "transformers":
        pytest.importorskip("uvicorn")
        model = tiny_model
    else:
        model = os.environ.get("PDFLOW_TEST_GGUF") or pytest.skip("needs PDFLOW_TEST_GGUF")
    command = [installed(program), *(model if w in (SMOL, "model.gguf") else w for w in words)]
    with real_server(command, port, tmp_path / "log") as url:
        player = {"model": model, "name": "served", "base_url": url, "max_new_tokens": 2}
        players = [player | {"retries": 0, "on_invalid": "random"}, {"strategy": "t4t"}]
        small = {"prompts": ["plain"], "games": 1, "rounds": 1, "self_play": False}
        run = pdflow.run(pdflow.Experiment(players=players, **small), out=tmp_path / "run")
    assert run.computed == 2 and run.tokens > 0


def test_a_cluster_starts_as_shown_and_plays(tiny_model, clone, monkeypatch):
    pytest.importorskip("distributed")
    from cluster_support import LOOPBACK, events

    monkeypatch.setenv("DASK_TEMPORARY_DIRECTORY", str(clone))
    (*daemons, driver), _ = lines_of_block("dask")
    write_toml(clone / "my.toml", [{"name": "tiny", "model": tiny_model, "mode": "choice"}])
    with ExitStack() as stack:
        for line in daemons:
            command = ["env", *shlex.split(line, comments=True), *LOOPBACK]
            command[command.index("dask")] = installed("dask")
            if "worker" in command:
                command.append("--no-nanny")  # One process less to start.
            daemon = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(daemon.terminate)
        type_in(f"{driver} --out run --no-report")
    assert events(clone / "run", "batch")[0]["worker"].startswith("tcp://127.0.0.1")


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", text(page)):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        if anchor:
            headings = re.findall("(?m)^#+ (.*)", text(target).lower())
            assert anchor in [re.sub(r"[^\w-]", "", h.replace(" ", "-")) for h in headings], link


def test_ci_calls_the_readmes_test_command():
    (command,) = re.findall(r"(?m)^python3 .*/nox$", text(PAGES[0]))
    for script in (".ci/run", ".github/workflows/checks.yml"):
        assert command in text(ROOT / script)
