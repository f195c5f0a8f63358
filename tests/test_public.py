"""What a release has offered stays. Add to these lists, and never take from them."""

import inspect
import json
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import pdflow
from pdflow.cli import application
from pdflow.experiment.experiment import DECODING_KEYS, PROMPT_KEYS, TOP_KEYS
from pdflow.experiment.files import PRESETS
from pdflow.experiment.sources import SOURCE_KEYS
from pdflow.game.strategies import ALIASES, CLASSICS
from pdflow.language.builtin import BUILT_IN
from support import call, call_json, scripted_service

FIXTURES = Path(__file__).parent / "fixtures" / "format-1"
RUN_OPTIONS = (
    "experiment, *, out=None, cache=None, cache_only=False, device='auto', cluster=None, "
    "batch_size=None, pool_mb=None"
)
SIGNATURES = {
    "Experiment": "**keys",
    "load_run": "path, *, partial=False",
    "parse_reply": "text, *, prediction=False, labels=('Cooperate', 'Defect'), answer=None, "
    "aliases=None",
    "replay": "path",
    "run": RUN_OPTIONS,
    "run_async": RUN_OPTIONS,
}
ERRORS = "CacheError DivergenceError InputError PdflowError PlayError RecordError"
FLAGS = {
    "": "--version",
    "run": "--out --cache --cache-only --model --device --cluster --batch-size --pool-mb "
    "--dry-run --no-report --json",
    "init": "",
    "replay": "--regenerate --experiment --cache --device --json",
    "audit": "--prompt --player --opponent --game --round --action --status --wrong-prediction "
    "--closest --json --condition --partial",
    "whatif": "--play --experiment --cache --device --json",
    "report": "--json --html --figures --latex --strategies --partial",
    "export": "--format --out --partial",
    "probe": "--rounds --out --cache --cache-only --model --device --cluster --batch-size "
    "--pool-mb --dry-run --json",
    "import": "--out --column --labels --payoffs",
    "cache": "",
    "cache stats": "--cache --json",
    "cache verify": "--cache --repair",
    "cache import": "--cache",
    "cache prune": "--model --cache",
}
WORDS = [
    (
        TOP_KEYS,
        "seed rounds games pairings seats self_play noise end_probability history_window payoffs "
        "prompts prompt decoding players baseline variables vary",
    ),
    (DECODING_KEYS, "mode temperature max_new_tokens top_p top_k retries on_invalid thinking"),
    (
        SOURCE_KEYS,
        "model base_url api_key_env revision dtype rate_limit omit extra_body timeout patience "
        "adapter",
    ),
    (
        PROMPT_KEYS,
        "system user answer opening history_line history_separator labels history_empty order "
        "aliases conversation steps",
    ),
    (
        CLASSICS,
        "cooperate defect gt t4t random more-cooperate more-defect wsls suspicious-t4t t42t "
        "alternator t2 gt-either",
    ),
    (ALIASES, "tit-for-tat grim-trigger"),
    (BUILT_IN, "plain tom format-only tom-defect-example predict-first neutral"),
    (PRESETS, "quickstart paper-small paper-large tom-controls tom-steps people"),
]


def commands(command, name=""):
    yield name, command
    for word, below in getattr(command, "commands", {}).items():
        yield from commands(below, f"{name} {word}".strip())


COMMANDS = dict(commands(typer.main.get_command(application())))


def test_the_names():
    types = ["Reading", "Run", "Verification"]
    assert sorted(pdflow.__all__) == sorted([*SIGNATURES, *ERRORS.split(), *types])
    assert all(issubclass(getattr(pdflow, name), pdflow.PdflowError) for name in ERRORS.split())


@pytest.mark.parametrize("name", SIGNATURES)
def test_the_arguments(name):
    parameters = inspect.signature(getattr(pdflow, name)).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    assert str(bare) == f"({SIGNATURES[name]})"


def test_the_attributes():
    with pytest.raises(pdflow.DivergenceError) as caught:
        pdflow.replay(FIXTURES / "divergent")
    for value, names in (
        (pdflow.Experiment, "load"),
        (pdflow.load_run(FIXTURES / "choice"), "path digest computed tokens rows report"),
        (pdflow.replay(FIXTURES / "choice"), "digest games decisions notices"),
        (pdflow.parse_reply("Defect"), "action prediction rule span"),
        (caught.value, "file decision field recorded expected"),
    ):
        assert set(names.split()) <= set(dir(value))


def test_the_commands_and_flags():
    found = {
        name: {flag for each in command.params for flag in each.opts if flag.startswith("-")}
        for name, command in COMMANDS.items()
    }
    assert found == {name: set(flags.split()) for name, flags in FLAGS.items()}


@pytest.mark.parametrize("name", FLAGS)
def test_help_shows_an_example(name):
    assert f"Example: pdflow {name}" in " ".join(call(*name.split(), "--help").stdout.split())


def test_help_loads_no_heavy_library():
    script = "import sys, pdflow.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split()
    assert not {"torch", "transformers", "numpy", "scipy", "matplotlib", "openai"} & set(loaded)


@pytest.mark.parametrize(("offered", "words"), WORDS)
def test_the_words_of_an_experiment_file(offered, words):
    assert set(offered) == set(words.split())


def key_paths(value, path=""):
    if isinstance(value, dict):
        for key, below in value.items():
            yield f"{path}{key}"
            yield from key_paths(below, f"{path}{key}.")
    elif isinstance(value, list):
        for item in value:
            yield from key_paths(item, path)


def json_keys(folder):
    """Of every command's output, over runs that between them fill each part."""
    study = ["run", "paper-large", "--model", "Qwen/Qwen2-7B-Instruct"]
    (folder / "e.toml").write_text(
        (FIXTURES / "choice.toml").read_text("utf-8").replace('"prison"]', '"predict-first"]'),
        encoding="utf-8",
    )
    choice, free, own = FIXTURES / "choice", FIXTURES / "generate", folder / "own"
    with scripted_service():
        call(*study, "--out", folder / "study")
        outputs = {
            "run": call_json("run", folder / "e.toml", "--out", own),
            "run --dry-run": call_json(*study, "--dry-run"),
            "replay": call_json("replay", own, "--regenerate", 1),
            "replay, diverging": call_json("replay", FIXTURES / "divergent", code=1),
            "audit": call_json("audit", choice),
            "audit DECISION": [
                call_json("audit", choice, "tom/smol/smol/1/1/1"),
                call_json("audit", free, "tom/smol/more-defect/1/1/1"),
                call_json("audit", free, "tom/smol/more-defect/1/1/2"),
            ],
            "whatif": call_json("whatif", own, "tom/smol/smol/1/1/1", "--play", "D"),
            "report": [call_json("report", run) for run in (own, folder / "study")],
            "cache stats": call_json("cache", "stats"),
        }
    return {name: sorted(set(key_paths(output))) for name, output in outputs.items()}


def test_the_keys_of_json_output(tmp_path, monkeypatch):
    monkeypatch.setattr("pdflow.generation.identity._hub_commit", lambda *_: "0" * 40)
    pinned = json.loads((FIXTURES.parent / "json-keys.json").read_text())
    found = json_keys(tmp_path)
    assert {name: set(keys.split()) - set(found[name]) for name, keys in pinned.items()} == {
        name: set() for name in found
    }
