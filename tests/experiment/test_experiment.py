"""The experiment loader: bad input, files as people save them, and limits."""

import unicodedata

import numpy as np
import pytest

import pdflow
from pdflow.experiment.loading import load
from support import call, call_json, pinned, write_toml

T4T = '\n[[players]]\nstrategy = "t4t"\n'
MODEL = '\n[[players]]\nmodel = "lab/fake"\n'
SERVED = MODEL + 'base_url = "http://127.0.0.1:9/v1"\n'
BAD = [
    ("round = 3" + T4T, "'round'", "Did you mean 'rounds'"),
    ("Rounds = 3" + T4T, "'Rounds'", "Did you mean 'rounds'"),
    ('rounds = "3"' + T4T, "rounds", "without quotes"),
    ("rounds = 2.5" + T4T, "rounds", "whole number"),
    ("rounds = true" + T4T, "rounds", "whole number"),
    ("rounds = 0" + T4T, "rounds", "from 1 to"),
    ("noise = nan" + T4T, "noise", "from 0 to 1"),
    ("noise = 5" + T4T, "noise", "from 0 to 1"),
    ("self_play = 0" + T4T, "self_play", "true or false"),
    ("self_play = false" + T4T, "players", "Add a player"),
    ('seats = "frist"' + T4T, "seats", "Did you mean 'first'"),
    ('prompts = "tom"' + T4T, "prompts", "square brackets"),
    ('prompts = ["tomm"]' + T4T, "prompts", "Did you mean 'tom'"),
    ('prompts = ["tom", "ToM"]' + T4T, "prompts", "two are named 'tom'"),
    ("temperature = 1" + T4T, "'temperature'", "under [decoding]"),
    ("[decoding]\ntemperature = -1" + T4T, "decoding: temperature", "from 0 to"),
    ("[payoffs]\nreward = inf" + T4T, "payoffs: reward", "a number"),
    ('[prompt.tom]\nuser = "?"' + T4T, "prompt.tom", "Choose another"),
    ("[prompt.own]" + T4T, "prompt.own", "extends"),
    ("rounds = 3", "players", "Add [[players]]"),
    (T4T + "rounds = 3", "players[1]", "top of the file"),
    (T4T + "temperature = 1", "players[1]", "Only a player with `model`"),
    (T4T + 'model = "lab/fake"', "players[1]", "Put [[players]] between"),
    (T4T + T4T + 'name = "T4T"', "players", "name of its own"),
    (T4T + 'name = "a/b"', "name", "no /"),
    (T4T + 'name = "a\\nb"', "name", "one line"),
    (T4T + 'name = " "', "name", "one line"),
    (T4T + 'name = "--json"', "name", "leading -"),
    (T4T + "probabilities = [1, 1, 1, 1, 1]", "probabilities", "memory-one"),
    (T4T.replace("t4t", "memory-one"), "probabilities", "needs five"),
    (T4T.replace("t4t", "tit-for-tot"), "strategy", "Did you mean 'tit-for-tat'"),
    (T4T.replace("t4t", "python"), "strategy", "is unknown"),
    ('[[players]]\nname = "a"', "players[1]", "it needs strategy"),
    (MODEL.replace("lab/fake", "./no/such/folder"), "model", "Give a model's folder"),
    (MODEL.replace("lab/fake", "models\\tiny"), "model", "single quotes"),
    (MODEL + 'dtype = "float33"', "dtype", "Did you mean 'float32'"),
    (MODEL + "rate_limit = 0", "rate_limit", "a number from"),
    (MODEL + 'api_key_env = "KEY"', "api_key_env", "Add base_url"),
    (MODEL + 'base_url = "localhost:9"', "base_url", "such as http://"),
    (SERVED + 'omit = ["sead"]', "omit", "Did you mean 'seed'?"),
    ("rounds = 3\nprompts = [“tom”]", "line 2", "curly quotes"),
    (MODEL.replace("lab/fake", "C:\\Users\\me"), "line 3", "backslash"),
    ("rounds\xa0= 3", "line 1", "non-breaking"),
    ("self_play = True\n", "line 1", "lower case"),
    ("noise = 0,1\n", "line 1", "with a point"),
    ("seats = first\n", "line 1", "in quotes"),
    (T4T + 'strategy = "gt"\n', "line 4", "[[players]] line missing"),
    ("seed = 1\rgames = 2", "line 1", "bare CR"),
    ("```toml" + T4T, "line 1", "Remove the ```"),
    (T4T.encode("utf-16"), "line 1", "UTF-16"),
    (T4T.encode("utf-16-le"), "line", "UTF-16"),
    ("\n# é".encode("cp1252"), "line 2", "save it as UTF-8"),
]
LONG = f'"{"a" * 200}"'
OWN = 'rounds = 5000\nprompts = ["own"]\n[prompt.own]\nextends = "plain"\n'
NOTE = '[[prompt.own.steps]]\nname = "v"\nkind = "message"\nuser = "?"\n'
SHORT = '[variables]\nv = "a"'
OWN_LONG = f"\nvariables = {{ v = {LONG} }}"
LONG_HISTORIES = [
    f'{OWN}history_line = "{{v}}"\n{SHORT}{MODEL}{MODEL}name = "second"{OWN_LONG}',
    f'{OWN}history_line = "{{opponent_v}}"\n{SHORT}{MODEL}{T4T}{OWN_LONG}',
    f'{OWN}history_line = "{{opponent_v}}"\n{NOTE}{MODEL}{T4T}\nsays = {LONG}',
    f'{OWN}history_line = "{{v}}"\n{NOTE}options = ["b", {LONG}]{MODEL}',
    f'{OWN}{NOTE}system = "{"{history}" * 5}"{MODEL}',
    f'{OWN}conversation = true\nuser = "{{v}}"{MODEL}{OWN_LONG}',
]
PAST_THE_LIMITS = [
    *((content, "rounds", "1,000,000 characters") for content in LONG_HISTORIES),
    ("rounds = 1_000_001" + T4T, "rounds", "to 1,000,000"),
    ("rounds = 10_001" + MODEL, "rounds", "10,000 rounds"),
    ("games = 100_001" + T4T, "games", "to 100,000"),
    ("games = 100_000\nrounds = 1000" + T4T, "games", "200,000,000 rounds in all"),
    (T4T * 201, "players", "there are 201, and there may be 200"),
    (MODEL + "max_new_tokens = 32_769", "max_new_tokens", "to 32,768"),
    (f'[prompt.own]\nuser = "{"a" * 20_001}"' + T4T, "user", "20,000 characters"),
    (
        f'rounds = 1000\nprompts = ["own"]\n[prompt.own]\nuser = "{"{history}" * 100}"' + MODEL,
        "rounds",
        "set history_window",
    ),
    ("#" * 1_000_001, "file", "1,000,000 bytes"),
    ("a." * 400_000 + "a = 1", "line 1", "no key is that long"),
    ("\n[" + '"a=" . ' * 100_000 + "a]", "line 2", "no key is that long"),
    ("seed = " + "[" * 100_000, "TOML", "not valid"),
    ("seed = " + "9" * 100_000, "TOML", "not valid"),
    (f"seed = [0x{'f' * 100_000}]" + T4T, "seed", "whole number"),
]


@pytest.mark.parametrize(
    ("content", "key", "remedy"), BAD + PAST_THE_LIMITS, ids=lambda value: repr(value[:25])
)
def test_bad_input_exits_2_naming_file_key_and_remedy(tmp_path, content, key, remedy):
    file = tmp_path / "mine.toml"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    done = call("run", file, "--dry-run", code=2)
    assert done.stderr.startswith(f"error: {file}: ")
    said = done.stderr.removeprefix(f"error: {file}: ")
    assert key in said and remedy in said
    assert said.count("\n") == 1 and len(said) < 500


@pytest.mark.parametrize(
    "line", ['base_url = "http://me:sk-secret@127.0.0.1/v1"', 'api_key_env = "sk-secret"']
)
def test_a_secret_in_the_wrong_place_is_not_repeated(tmp_path, line):
    (tmp_path / "mine.toml").write_text(MODEL + line)
    assert "sk-secret" not in call("run", tmp_path / "mine.toml", "--dry-run", code=2).stderr


def test_what_is_no_file(tmp_path):
    assert "Did you mean 'quickstart'" in call("run", "quikstart", code=2).stderr
    assert "a folder, not a file" in call("run", tmp_path, code=2).stderr


CLEAN = '''rounds = 4
noise = 0.0
prompts = ["tom-defect-example", "café"]
pairings = "models-vs-classics"
[payoffs]
reward = 3
[decoding]
mode = "generate"
temperature = 1.0
[prompt."café"]
user = """Déjà joué : {history}
Alors ?"""
labels = ["Coopérer", "Trahir"]
[[players]]
name = "Zoë"
model = "lab/fake"
[[players]]
strategy = "t4t"
[[players]]
strategy = "more-defect"
'''
RESAVED = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "no last line end": CLEAN.rstrip(),
    "numbers": CLEAN.replace("1.0", "1").replace("= 4", "= 4.0").replace("= 3", "= 3.0"),
    "negative zero": CLEAN.replace("0.0", "-0.0"),
    "case": CLEAN.replace("generate", "GENERATE").replace("tom-defect-ex", "ToM Defect_Ex"),
    "spaces": CLEAN.replace('"Zoë"', '" Zoë "').replace('fake"', 'fake "').replace('"Tr', '" Tr'),
    "long names": CLEAN.replace("t4t", "Tit for Tat").replace("more-defect", " More_Defect"),
}


@pytest.mark.parametrize("how", RESAVED)
def test_a_file_saved_another_way_is_the_same_experiment(tmp_path, how):
    (tmp_path / "clean.toml").write_bytes(CLEAN.encode())
    (tmp_path / "other.toml").write_bytes(RESAVED[how].encode())
    clean, other = load(tmp_path / "clean.toml"), load(tmp_path / "other.toml")
    # By repr, in which 1 is not 1.0: the digest would tell them apart.
    assert repr((other.design, other.sources)) == repr((clean.design, clean.sources))


def test_folders_are_relative_to_the_file_or_to_home(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    folder = tmp_path / "my study" / "my model"
    folder.mkdir(parents=True)
    players = [{"model": "my model"}, {"name": "b", "model": "~/my study/my model"}]
    write_toml(folder.parent / "mine.toml", players)
    sources = load("~/my study/mine.toml").sources
    assert {name: s.folder for name, s in sources.items()} == {"my model": folder, "b": folder}


def test_a_linked_folder_keeps_the_name_that_was_written(tmp_path):
    (tmp_path / "step-500").mkdir()
    (tmp_path / "best").symlink_to(tmp_path / "step-500")
    file = write_toml(tmp_path / "mine.toml", [{"model": "best/"}])
    assert list(load(file).sources) == ["best"]
    assert list(load("quickstart", (str(tmp_path / "best"),)).sources) == ["best"]


def test_the_model_flag_takes_the_models_place_and_so_their_seat(tmp_path):
    players = [{"strategy": "t4t"}, pinned(), {"strategy": "gt"}, pinned("lab/other")]
    file = write_toml(tmp_path / "mine.toml", players, seats="first")
    assert list(load(file, ("lab/a", "lab/b")).design.player) == ["t4t", "a", "b", "gt"]


def test_models_of_one_name_are_sent_to_a_file():
    said = call("run", "--model", "a/final", "--model", "b/Final", "--dry-run", code=2).stderr
    assert "--model: two end in the same name" in said


def test_the_model_flag_is_relative_to_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "tuned").mkdir()
    monkeypatch.chdir(tmp_path)
    [model] = call_json("run", "--model", "tuned", "--dry-run")["models"]
    assert (model["player"], model["model"]) == ("tuned", str(tmp_path / "tuned"))
    assert "--model" in call("run", "--model", "", "--dry-run", code=2).stderr


def test_a_served_model_gets_defaults_that_a_server_can_meet(tmp_path):
    (tmp_path / "mine.toml").write_text(SERVED)
    decoding = load(tmp_path / "mine.toml").design.models["fake"].decoding
    assert (decoding.mode, decoding.on_invalid) == ("generate", "random")


def test_a_name_may_hold_a_joiner_but_not_only_that():
    assert "می\u200cبخشد" in repr(pdflow.Experiment(players=[pinned(name="می\u200cبخشد")]))
    with pytest.raises(pdflow.InputError, match="printable"):
        pdflow.Experiment(players=[pinned(name="\u200c")])


def test_numpys_numbers_are_numbers():
    plain = pdflow.Experiment(players=[pinned()], seed=3, noise=0.5)
    swept = pdflow.Experiment(players=[pinned()], seed=np.int64(3), noise=np.float32(0.5))
    assert repr(swept._setup.design) == repr(plain._setup.design)
