"""A game of three seats, three actions and two stages, and a kind of player, all defined here."""

import csv
import io

import attrs
import pytest

import pdflow
from pdflow import values
from pdflow.games import rules
from pdflow.games.game import Game, Stage
from pdflow.players import kinds
from pdflow.players.agent import Choice
from pdflow.players.player import Player
from support import call, call_json, edit_lines, games_of, reseal

COLOURS = "red", "green", "blue"


@attrs.frozen
class OddOneOut(Game):
    """All name a colour. Seat 3 then stakes 1 to 3, which each seat with its own colour wins."""

    NAME = "odd-one-out"
    stages = Stage("colour", (1, 2, 3)), Stage("stake", (3,))

    prize: int = values.key(values.whole(1, 10), 1)

    def legal(self, stage, seat, earlier):
        return COLOURS if stage == "colour" else range(1, len(set(earlier)) + 1)

    def pay(self, round):
        *colours, stake = round
        return tuple(self.prize * stake * (colours.count(own) == 1) for own in colours)


@attrs.frozen(kw_only=True)
class Gambler(Player):
    """Repeats the next seat's last colour with some chance, and stakes all that it may."""

    KEY = "copies"

    copies: float = values.key(values.probability)

    @property
    def agent(self):
        async def agent(view, context):
            if view.stage == "stake":
                return Choice((view.actions[-1],))
            last = view.others[0][-1:] or COLOURS[:1]
            return Choice((*last, *COLOURS), (self.copies, *[(1 - self.copies) / 3] * 3))

        return agent


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(rules, "GAMES", [OddOneOut])
    monkeypatch.setattr(kinds, "KINDS", [*kinds.KINDS, Gambler])
    experiment = pdflow.Experiment(
        game={"name": "odd-one-out"},
        vary={"prize": [1, 10]},
        players=[{"name": "ape", "copies": 1}, {"name": "die", "copies": 0}],
        prompts=["plain"],
        rounds=6,
        games=2,
        noise=0.1,
    )
    return pdflow.run(experiment, out=tmp_path / "run").path


def test_it_plays_legal_actions_for_their_points(run):
    games = games_of(run)
    assert len(games) == 2 * 4 * 2
    assert {len(game["players"]) for game in games} == {3}
    for game in games:
        prize, rounds = (
            int(game["condition"].split("=")[1]),
            list(zip(*game["actions"], strict=True)),
        )
        assert all(1 <= stake <= len(set(colours)) for *colours, stake in rounds)
        for seat, total in enumerate(game["points"]):
            alone = [each for each in rounds if each[:3].count(each[seat]) == 1]
            assert total == prize * sum(each[3] for each in alone)
    assert {colour for game in games for colour in game["actions"][1]} == set(COLOURS)
    assert any(game["actions"] != game["intended"] for game in games)


def test_a_seat_sees_the_last_round_and_the_first_stage(run):
    for game in (game for game in games_of(run) if game["players"][0] == "ape"):
        assert game["intended"][0] == ["red", *game["actions"][1][:-1]]
        assert game["intended"][3] == [len(set(c)) for c in zip(*game["actions"][:3], strict=True)]


def test_it_replays_and_a_forged_move_is_named(run):
    assert pdflow.replay(run).decisions == 16 * 6 * 4

    def forge(games):
        games[0]["actions"][3][4] = 9

    edit_lines(run / "games.jsonl", forge)
    reseal(run)
    with pytest.raises(pdflow.DivergenceError, match="plain,prize=1/ape/ape/ape/1/5/3/stake"):
        pdflow.replay(run)
    with pytest.raises(pdflow.RecordError, match="legal action"):
        pdflow.load_run(run).rows()


def test_it_exports_a_row_for_each_move(run):
    rows, games = pdflow.load_run(run).rows(), games_of(run)
    assert [(row["stage"], row["seat"]) for row in rows[:4]] == list(OddOneOut().turns)
    assert [row["action"] for row in rows[:4]] == [line[0] for line in games[0]["actions"]]
    assert rows[1]["others"] == [rows[0]["action"], rows[2]["action"]]
    assert sum(row["points"] or 0 for row in rows) == sum(sum(game["points"]) for game in games)
    table = list(csv.DictReader(io.StringIO(call("export", run).stdout)))
    assert [row["action"] for row in table] == [str(row["action"]) for row in rows]


def test_it_audits_any_move(run):
    game = games_of(run)[2]
    id = "plain,prize=1/ape/die/die/1/4/2/colour"
    shown = call_json("audit", run, id)
    assert (shown["action"], shown["player"]) == (game["actions"][1][3], "die")
    assert shown["history"]["others"] == [game["actions"][0][:3], game["actions"][2][:3]]
    assert 0 <= shown["draw"] < 1
    assert id in call("audit", run, id).stdout
    listed = call_json("audit", run, "--action", "BLUE")
    assert listed and {row["action"] for row in listed} == {"blue"}
    assert "1/4/3/colour" in call("audit", run, id.replace("2/colour", "3"), code=2).stderr


def test_a_forced_move_changes_what_follows(run):
    id = "plain,prize=1/ape/die/die/1/2/2/colour"
    other = next(c for c in COLOURS if c != call_json("audit", run, id)["action"])
    found = call_json("whatif", run, id, "--play", other)
    assert found["whatif"]["actions"][1][1] == other
    assert [line[0] for line in found["whatif"]["actions"]] == [
        line[0] for line in found["recorded"]["actions"]
    ]
    assert "legal" in call("whatif", run, id, "--play", "pink", code=2).stderr


def test_its_experiment_is_written_back(run, tmp_path):
    (file := tmp_path / "again.toml").write_text(call("init", run).stdout)
    assert pdflow.run(file, out=tmp_path / "again").digest == pdflow.load_run(run).digest
