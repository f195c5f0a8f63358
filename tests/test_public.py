"""What a release has offered stays. Add to these lists, and never take from them.

Log events are no promise. tests/formats pins what is stored.
"""

import inspect
import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer

import pdflow
from pdflow import values
from pdflow.cli import application
from pdflow.experiment.loading import PRESETS, PROMPT_KEYS, TOP_KEYS
from pdflow.games.matrix import NAMED, PAYOFF_KEYS
from pdflow.importer.columns import BY_GAME, BY_PLAYER, BY_ROUND
from pdflow.models.source import SOURCE_KEYS
from pdflow.players.classics import ALIASES, CLASSICS
from pdflow.players.model import DECODING_KEYS, ModelPlayer
from pdflow.players.strategy import StrategyPlayer
from pdflow.prompts.builtin import BUILT_IN
from pdflow.prompts.placeholders import IN_LINES, MESSAGE_NAMES
from pdflow.prompts.prompt import Step
from support import call, call_json, make_run, pinned, scripted, scripted_service

ROOT = Path(__file__).parents[1]
FIXTURES, NEWER = (ROOT / "tests" / "fixtures" / name for name in ("format-1", "format-2"))
JSON_KEYS = json.loads((FIXTURES.parent / "json-keys.json").read_text())
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
RUN_OPTIONS = (
    "experiment, *, out=None, cache=None, cache_only=False, device='auto', dtype=None, "
    "cluster=None, batch_size=None, pool_mb=None"
)
SIGNATURES = {
    "Experiment": "**keys",
    "import_log": "source, *, out, columns=None, labels=None, payoffs=None, lower_is_better=None, "
    "sheet=None",
    "load_run": "path, *, partial=False",
    "parse_reply": "text, *, prediction=False, labels=('Cooperate', 'Defect'), answer=None, "
    "aliases=None",
    "replay": "path, *, agents=None",
    "run": RUN_OPTIONS,
    "run_async": RUN_OPTIONS,
}
METHODS = {
    "rows": "",
    "columns": "",
    "to_polars": "",
    "estimate": "measure, by=('condition', 'player')",
    "compare": "measure",
    "report": "*, strategies=None",
    "figures": "",
}
ATTRIBUTES = {
    "Experiment": "load",
    "Run": f"path digest computed tokens {' '.join(METHODS)}",
    "Verification": "digest games decisions notices",
    "Reading": "action prediction rule span chances",
    "DivergenceError": "file decision field recorded expected",
}
OF_AN_AGENT = {
    "View": "game round seat stage actions earlier own opponent others points condition factors "
    "variables",
    "Context": "ask score exchange listen draw memory",
}
ERRORS = "CacheError DivergenceError InputError PdflowError PlayError RecordError"
FLAGS = {
    "": "--version",
    "run": "--out --cache --cache-only --model --device --cluster --batch-size --pool-mb "
    "--dtype --dry-run --no-report --json",
    "init": "",
    "plan": "--change --power --json",
    "replay": "--regenerate --experiment --cache --device --json",
    "audit": "--prompt --player --opponent --game --round --action --status --wrong-prediction "
    "--closest --json --condition --partial",
    "whatif": "--play --agent --experiment --cache --device --json",
    "report": "--all --json --html --figures --latex --strategies --partial",
    "export": "--format --out --partial",
    "probe": "--rounds --out --cache --cache-only --model --device --cluster --batch-size "
    "--pool-mb --dtype --dry-run --json",
    "import": "--out --column --labels --payoffs --sheet --lower-is-better --higher-is-better",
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
        "prompts prompt decoding players baseline variables vary across primary game groups",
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
        "aliases conversation steps first_user mixed raw stage_user",
    ),
    (
        CLASSICS,
        "cooperate defect gt t4t random more-cooperate more-defect wsls suspicious-t4t t42t "
        "alternator t2 gt-either",
    ),
    (ALIASES, "tit-for-tat grim-trigger"),
    (BUILT_IN, "plain tom format-only tom-defect-example predict-first neutral"),
    (
        PRESETS,
        "quickstart paper-small paper-large tom-controls tom-steps reworded people public-goods "
        "rock-paper-scissors",
    ),
    (values.keys(ModelPlayer), "name variables"),
    (values.keys(StrategyPlayer), "name strategy probabilities variables says action"),
    (values.keys(Step), "name kind user system max_new_tokens options given expect turns"),
    (PAYOFF_KEYS, "reward sucker temptation punishment CC CD DC DD lower_is_better"),
    (NAMED, "prisoners-dilemma stag-hunt chicken harmony battle-of-the-sexes matching-pennies"),
    (
        MESSAGE_NAMES,
        "history seat opponent_seat round rounds rounds_played rounds_left rounds_shown "
        "history_window cooperate defect first second higher_or_lower reward sucker temptation "
        "punishment reward_points sucker_points temptation_points punishment_points points_CC "
        "points_CD points_DC points_DD opponent_points_CC opponent_points_CD opponent_points_DC "
        "opponent_points_DD total opponent_total cooperations opponent_cooperations defections "
        "opponent_defections last_action opponent_last_action noise noise_percent end_probability "
        "end_probability_percent",
    ),
    (
        IN_LINES,
        "round action opponent_action action1 action2 points opponent_points points1 points2 total "
        "opponent_total",
    ),
    (
        BY_PLAYER.columns,
        "player round action opponent_action game opponent seat subject condition points",
    ),
    (BY_GAME.columns, "player1 player2 actions1 actions2 game condition points1 points2"),
    (BY_ROUND.columns, "player1 player2 round action1 action2 game condition points1 points2"),
    (PROJECT["optional-dependencies"], "axelrod cluster lora openai quantized all"),
]


def commands(command, name=""):
    yield name, command
    for word, below in getattr(command, "commands", {}).items():
        yield from commands(below, f"{name} {word}".strip())


COMMANDS = dict(commands(typer.main.get_command(application())))


def test_the_names():
    types = ["Reading", "Run", "Verification", *OF_AN_AGENT]
    assert sorted(pdflow.__all__) == sorted([*SIGNATURES, *ERRORS.split(), *types])
    assert all(issubclass(getattr(pdflow, name), pdflow.PdflowError) for name in ERRORS.split())


@pytest.mark.parametrize("name", SIGNATURES | METHODS)
def test_the_arguments(name):
    owner = pdflow if name in SIGNATURES else pdflow.load_run(FIXTURES / "choice")
    parameters = inspect.signature(getattr(owner, name)).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    assert str(bare) == f"({(SIGNATURES | METHODS)[name]})"


def test_the_attributes():
    with pytest.raises(pdflow.DivergenceError) as caught:
        pdflow.replay(FIXTURES / "divergent")
    for value in (
        pdflow.Experiment.load("quickstart"),
        pdflow.load_run(FIXTURES / "choice"),
        pdflow.replay(FIXTURES / "choice"),
        pdflow.parse_reply("Defect"),
        caught.value,
    ):
        names = {name for name in dir(value) if name[0] != "_"} - set(dir(Exception))
        names -= {"advice", "manifest_edited", "summary", "has_move", "unread"}  # in no manual
        assert names == set(ATTRIBUTES[type(value).__name__].split())


@pytest.mark.parametrize("name", OF_AN_AGENT)
def test_what_an_agent_is_given(name):
    assert set(OF_AN_AGENT[name].split()) <= set(dir(getattr(pdflow, name)))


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
def test_the_keys_placeholders_columns_and_extras(offered, words):
    assert set(offered) == set(words.split())


BY_LEVEL = "changes", "changes_ci"


def key_paths(value, path=""):
    """Yield the path of each key, without those that are a user's own names."""
    if isinstance(value, dict):
        for key, below in value.items():
            yield f"{path}{key}"
            if key not in ("factors", "steps", "own_prompts", "heard", "says", *BY_LEVEL):
                yield from key_paths(below, f"{path}{key}.")
    elif isinstance(value, list):
        for item in value:
            yield from key_paths(item, path)


def used(output):
    """With its `usage`, which goes by player, as a list."""
    return output | {"usage": list(output["usage"].values())}


ACROSS_TWO_MODELS = {
    "rounds": 2,
    "games": 2,
    "vary": {"seed": [1, 2]},
    "across": ["seed"],
    "primary": {"level": "tom"},
    "players": [pinned("lab/a"), pinned("lab/b"), {"strategy": "t4t"}],
}


def json_keys(folder):
    """Of every command's output, over runs that between them fill each part."""
    study = ["run", "paper-large", "--model", "Qwen/Qwen2-7B-Instruct"]
    (folder / "e.toml").write_text(
        (FIXTURES / "choice.toml").read_text("utf-8").replace('"prison"]', '"predict-first"]'),
        encoding="utf-8",
    )
    choice, free, own = FIXTURES / "choice", FIXTURES / "generate", folder / "own"
    newer = [NEWER / name for name in ("served", "scored", "local", "unfinished", "imported")]
    newer.append(ROOT / "examples" / "tom-run")
    with scripted_service(scripted):  # whose low valid mass gives warnings
        probe = call_json("probe", folder / "e.toml", "--rounds", 2, "--out", folder / "p")
    with scripted_service():
        call(*study, "--out", folder / "study", "--no-report")
        call("run", "people", "--out", folder / "people", "--no-report")
        newer.append(make_run(folder / "across", **ACROSS_TWO_MODELS))
        outputs = {
            "run": used(call_json("run", folder / "e.toml", "--out", own)),
            "run --dry-run": used(call_json(*study, "--dry-run")),
            "plan": call_json("plan", ROOT / "examples" / "run", "--change", 0.1),
            "probe": probe,
            "probe --dry-run": call_json("probe", folder / "e.toml", "--rounds", 2, "--dry-run"),
            "audit PROBE DECISION": call_json("audit", NEWER / "probe", "short/smol/1/CD"),
            "export": pdflow.load_run(NEWER / "unfinished", partial=True).rows(),
            "export PROBE": pdflow.load_run(NEWER / "probe").rows(),
            "export LOG": pdflow.load_run(NEWER / "imported").rows(),
            "replay": call_json("replay", own, "--regenerate", 1),
            "replay, diverging": call_json("replay", FIXTURES / "divergent", code=1),
            "audit": call_json("audit", choice),
            "audit DECISION": [
                call_json("audit", choice, "tom/smol/smol/1/1/1"),
                call_json("audit", free, "tom/smol/more-defect/1/1/1"),
                call_json("audit", free, "tom/smol/more-defect/1/1/2"),
                *(
                    call_json("audit", NEWER / name, row["id"])
                    for name in ("served", "scored", "local")
                    for row in pdflow.load_run(NEWER / name).rows()[:12:2]
                ),
            ],
            "whatif": call_json("whatif", own, "tom/smol/smol/1/1/1", "--play", "D"),
            "report": [
                call_json("report", run, "--partial")
                for run in (own, folder / "study", folder / "people", *newer)
            ],
            "cache stats": call_json("cache", "stats"),
        }
    return {name: sorted(set(key_paths(output))) for name, output in outputs.items()}


def test_the_keys_of_json_output(tmp_path, monkeypatch):
    monkeypatch.setattr("pdflow.models.identity._hub_commit", lambda *_: "0" * 40)
    found = json_keys(tmp_path)
    assert found == {name: keys.split() for name, keys in JSON_KEYS.items()}


def test_the_manual_has_every_name():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    code = re.findall(r"(?s)```.*?```|`.*?`", "".join(page.read_text("utf-8") for page in pages))
    lists = [*FLAGS.values(), *ATTRIBUTES.values(), *OF_AN_AGENT.values()]
    lists += [words for _, words in WORDS]
    names = {*pdflow.__all__, *re.split("[ .]", " ".join([*lists, *JSON_KEYS.values()]))}
    # One sentence gives the rule for these endings.
    names = {re.sub("_(ci|bounds|n)$", "", name) for name in names - {""}}
    assert names - set(re.findall(r"[\w-]+", " ".join(code))) == set()
