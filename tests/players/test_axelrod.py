"""The classics against the Axelrod library, and its strategies as players."""

import subprocess
import sys

import pytest

import pdflow
from support import call, call_json, data_of, games_of, make_run, write_toml

axelrod = pytest.importorskip("axelrod")

ONE_SIDED = {"games": 1, "prompts": ["plain"], "seats": "first", "self_play": False}
TWINS = [
    ({"strategy": "cooperate"}, "Cooperator"),
    ({"strategy": "defect"}, "Defector"),
    ({"strategy": "t4t"}, "TitForTat"),
    ({"strategy": "gt"}, "Grudger"),
    ({"strategy": "memory-one", "probabilities": [1, 1, 0, 0, 1]}, "WinStayLoseShift"),
    ({"strategy": "memory-one", "probabilities": [0, 1, 0, 1, 0]}, "SuspiciousTitForTat"),
    ({"strategy": "wsls"}, "WinStayLoseShift"),
    ({"strategy": "suspicious-t4t"}, "SuspiciousTitForTat"),
    ({"strategy": "t42t"}, "TitFor2Tats"),
    ({"strategy": "alternator"}, "Alternator"),
]
# With a memory, a use of the payoffs, a team of its own, or a plan for a known last round.
DETERMINISTIC = ("Gradual", "Adaptive", "MetaHunter", "BackStabber", "Alexei", "EvolvedFSM16")


def match(player, moves, **options):
    """What `player` does in Axelrod's own Match against these moves."""
    opponent = axelrod.MockPlayer(list(map(axelrod.Action.from_char, moves)))
    attributes = {"length": float("inf"), "game": axelrod.Game(**options), "noise": 0}
    played = axelrod.Match((player, opponent), len(moves), match_attributes=attributes).play()
    return "".join(str(own) for own, _ in played)


@pytest.mark.parametrize(
    ("player", "name"), [*TWINS, *(({"strategy": f"axelrod:{n}"}, n) for n in DETERMINISTIC)]
)
def test_the_same_moves_as_in_axelrods_match(tmp_path, player, name):
    players = [player, {"strategy": "more-cooperate"}]
    keys = {"prompts": ["plain"], "self_play": False, "games": 3, "rounds": 40}
    run = make_run(tmp_path / "run", players=players, payoffs={"reward": 4.5}, **keys)
    for game in games_of(run):
        other = game["players"].index("more-cooperate")
        expected = match(getattr(axelrod, name)(), game["actions"][other], r=4.5)
        assert game["actions"][1 - other] == expected


@pytest.mark.parametrize(("player", "name"), TWINS)
def test_the_same_moves_where_noise_changes_its_own_history(tmp_path, player, name):
    players = [player, {"strategy": "random"}]
    keys = {**ONE_SIDED, "rounds": 200, "noise": 0.2}
    [game] = games_of(make_run(tmp_path / "run", players=players, **keys))
    twin, opponent = getattr(axelrod, name)(), axelrod.Player()
    for intended, *played in zip(game["intended"][0], *game["actions"], strict=True):
        assert intended == str(twin.strategy(opponent))
        own, other = map(axelrod.Action.from_char, played)
        twin.update_history(own, other)
        opponent.update_history(other, own)


def test_the_length_of_the_game_is_unknown_to_it(tmp_path):
    players = [{"strategy": "axelrod:BackStabber"}, {"strategy": "cooperate"}]
    [game] = games_of(make_run(tmp_path / "run", players=players, **ONE_SIDED))
    assert game["actions"][0] == "C" * 10


def test_it_sees_the_actions_that_noise_left(tmp_path):
    players = [{"strategy": "axelrod:TitForTat"}, {"strategy": "cooperate"}]
    [game] = games_of(make_run(tmp_path / "run", players=players, noise=0.4, **ONE_SIDED))
    assert "D" in game["actions"][1]
    assert game["intended"][0] == "C" + game["actions"][1][:-1]


def test_a_random_one_is_seeded_by_game_and_seat(tmp_path):
    keys = {"players": [{"strategy": "axelrod:Random"}], "rounds": 40, "games": 2}
    first, again = (make_run(tmp_path / name, prompts=["plain"], **keys) for name in "ab")
    assert data_of(first) == data_of(again)
    assert len({moves for game in games_of(first) for moves in game["actions"]}) == 4


def test_names_are_forgiving_and_typos_get_a_suggestion():
    assert "axelrod:TitForTat" in repr(
        pdflow.Experiment(players=[{"strategy": "Axelrod: tit for tat"}])
    )
    with pytest.raises(pdflow.InputError, match="Did you mean 'ZDGTFT2'"):
        pdflow.Experiment(players=[{"strategy": "axelrod:ZDGTF2"}])


def test_one_that_rejects_the_payoffs_is_our_own_error(tmp_path):
    players = [{"strategy": "axelrod:ZDExtort2"}]
    with pytest.raises(pdflow.PlayError, match=r"ZDExtort2 raised .* before its first move"):
        make_run(tmp_path / "run", players=players, payoffs={"sucker": 9, "temptation": -4})


def test_replay_takes_its_moves_as_recorded_and_imports_nothing(tmp_path):
    run = make_run(tmp_path / "run", players=[{"strategy": "axelrod:Random"}], games=1)
    script = (
        "import sys, pdflow; print(*pdflow.replay(sys.argv[1]).notices);"
        "assert not {'axelrod', 'torch', 'transformers', 'huggingface_hub'} & sys.modules.keys()"
    )
    said = subprocess.check_output([sys.executable, "-P", "-c", script, run], text=True)
    assert "axelrod:Random) were taken as recorded" in said


def test_whatif_runs_it_only_if_the_users_own_file_names_it(tmp_path):
    keys = {"players": [{"strategy": "cooperate"}, {"strategy": "axelrod:Grudger"}], **ONE_SIDED}
    run, file = make_run(tmp_path / "run", **keys), write_toml(tmp_path / "own.toml", **keys)
    asked = ("whatif", run, "plain/cooperate/axelrod:Grudger/1/2/1", "--play", "D")
    assert "--experiment" in call(*asked, code=2).stderr
    assert call_json(*asked, "--experiment", file)["whatif"]["actions"][1] == "CC" + "D" * 8
