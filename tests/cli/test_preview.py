"""A dry run shows the conditions, and the messages that would really be sent."""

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
