"""A dry run shows the conditions, and the messages that would really be sent."""

import pytest

from support import call, call_json

FILE = """
rounds = 3
games = 1
payoffs = "battle-of-the-sexes"
prompts = ["own"]
pairings = "models-vs-classics"
seats = "first"
[prompt.own]
user = "{mood} {points_CC} [{history}] {total}"
[vary]
mood = { calm = "Be calm.", wild = "Be \\u001b[31mwild." }
temperature = [0.5, 1.0]
[[players]]
strategy = "t4t"
[[players]]
model = "lab/fake"
"""


def test_it_lists_the_conditions_and_each_wording_from_the_seat_that_is_played(tmp_path):
    (file := tmp_path / "e.toml").write_text(FILE)
    names = [f"own,mood={m},temperature={t}" for m in ("calm", "wild") for t in (0.5, 1.0)]
    assert call_json("run", file, "--dry-run")["conditions"] == names
    shown = call("run", file, "--dry-run").stdout
    assert all(name in shown for name in names) and "\x1b" not in shown
    assert shown.count("\n== ") == 4
    assert "| Be calm. 7 [] 0" in shown
    assert "| Be calm. 7 [Round 1: Player 1: Defect, Player 2: Cooperate; Round 2:" in shown


def test_a_game_that_differs_between_the_seats_is_shown_from_both(tmp_path):
    (file := tmp_path / "e.toml").write_text(FILE.replace('"first"', '"both"'))
    shown = call("run", file, "--dry-run").stdout
    assert "| Be calm. 10 [] 0" in shown and "| Be calm. 7 [] 0" in shown
    file.write_text(file.read_text().replace("battle-of-the-sexes", "chicken"))
    assert "seat 2" not in call("run", file, "--dry-run").stdout


SERVED = '[[players]]\nmodel = "lab"\nbase_url = "http://127.0.0.1:9/v1"\napi_key_env = "%s"\n'


@pytest.mark.parametrize("flags", [[], ["--json"]])
@pytest.mark.parametrize(
    "key",
    ["hf_xQzLmNpRtVwYbCdFgHjKlMnPqRsTuVwX", "gsk_4f9Qx27Lm0Zr", "9f86d081884c7d65", "sk-4f9Qx27L"],
)
def test_a_key_in_place_of_its_variable_is_not_printed(tmp_path, key, flags):
    (file := tmp_path / "e.toml").write_text(SERVED % key)
    done = call("run", file, "--dry-run", *flags, code=2)
    assert "api_key_env" in done.stderr and key[4:] not in done.stdout + done.stderr


@pytest.mark.parametrize("name", ["OPENAI_API_KEY", "GPT4O_KEY_2", "my_key", "OpenAIKey", "_K8S"])
def test_the_name_of_an_unset_variable_is_printed(tmp_path, name):
    (file := tmp_path / "e.toml").write_text(SERVED % name)
    assert f"the key in {name}" in call("run", file, "--dry-run").stdout
