"""`pdflow import`: what a log's rows come out as, and what is refused."""

import csv
import hashlib
import io
import json
import random
from functools import partial

import numpy as np
import pytest
from scipy import stats

import pdflow
from pdflow_replay.folder import RunFolder
from reports import heat_maps
from support import CLASSICS, call, call_json, make_run, reseal

BY_PLAYER = """player,subject,game,round,action,opponent_action,points
people,Zoë,1,1,C,C,3.5
people,Zoë,1,2,C,D,-1
people,Zoë,1,3,D,D,1
people,Zoë,10,1,D,C,5
people,Zoë,2,1,C,C,3.5
people,Al,1,1,D,D,1
people,Al,1,2,D,C,5
"""
BY_ROUND = """round,player1,player2,action1,action2,points1,points2
1,lab/a,b,C,D,0,5
2,lab/a,b,D,D,1,1
1,b,b,C,C,3,3
1,lab/a,b,D,C,5,0
"""


@pytest.fixture
def imported(tmp_path):
    def run(text, *flags):
        out = tmp_path / f"out-{len(list(tmp_path.iterdir()))}"
        (file := tmp_path / "log.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        run.said = call("import", file, "--out", out, *flags)
        return pdflow.load_run(out)

    return run


def picked(rows, keys):
    return [tuple(row[key] for key in keys.split()) for row in rows]


def summary(run, player):
    [row] = [row for row in run.report()["summary"] if row["player"] == player]
    return row


def without(text, column):
    rows = [line.split(",") for line in text.splitlines()]
    at = rows[0].index(column)
    return "".join(",".join(row[:at] + row[at + 1 :]) + "\n" for row in rows)


def test_one_row_a_player_with_ragged_games_and_no_opponent(imported):
    run = imported(BY_PLAYER)
    assert picked(run.rows(), "subject logged_game game round action opponent_action points") == [
        ("Al", "1", 1, 1, "D", "D", 1),
        ("Al", "1", 1, 2, "D", "C", 5),
        ("Zoë", "1", 2, 1, "C", "C", 3.5),
        ("Zoë", "1", 2, 2, "C", "D", -1),
        ("Zoë", "1", 2, 3, "D", "D", 1),
        ("Zoë", "2", 3, 1, "C", "C", 3.5),
        ("Zoë", "10", 4, 1, "D", "C", 5),
    ]
    assert set(picked(run.rows(), "player opponent")) == {("people", None)}
    report = run.report()
    found = picked(report["summary"], "player subjects games rounds points p_cooperate")
    assert found == [("people", 2, 4, 7, 18, 3 / 7)]
    assert picked(report["by_round"], "n p_cooperate") == [(4, 0.5), (2, 0.5), (1, 0)]
    assert picked(report["conditional"], "after n") == [("CC", 1), ("CD", 1), ("DC", 0), ("DD", 1)]
    assert report["head_to_head"] == []


def test_one_row_a_round_where_a_game_begins_as_the_round_starts_again(imported):
    run = imported(BY_ROUND)
    assert picked(run.rows(), "id action points") == [
        ("imported/b/b/1/1/1", "C", 3),
        ("imported/b/b/1/1/2", "C", 3),
        ("imported/lab/a/b/1/1/1", "C", 0),
        ("imported/lab/a/b/1/1/2", "D", 5),
        ("imported/lab/a/b/1/2/1", "D", 1),
        ("imported/lab/a/b/1/2/2", "D", 1),
        ("imported/lab/a/b/2/1/1", "D", 5),
        ("imported/lab/a/b/2/1/2", "C", 0),
    ]
    assert picked(run.report()["head_to_head"], "player opponent rounds points_per_round") == [
        ("b", "b", 2, 3),
        ("b", "lab/a", 3, 2),
        ("lab/a", "b", 3, 2),
    ]


@pytest.mark.parametrize("payoffs", ["prisoners-dilemma", "battle-of-the-sexes"])
def test_a_runs_export_imports_to_the_runs_own_figures(payoffs, imported, tmp_path):
    keys = {"rounds": 8, "games": 4, "end_probability": 0.2, "prompts": ["plain"]}
    run = make_run(tmp_path / "run", players=CLASSICS[4:], payoffs=payoffs, **keys)
    ours, theirs = imported(call("export", run).stdout), pdflow.load_run(run)
    columns = "id player opponent action opponent_action points"
    assert sorted(picked(ours.rows(), columns)) == sorted(picked(theirs.rows(), columns))
    for part, columns in (
        ("summary", "player games points points_per_round_ci p_cooperate_ci"),
        ("head_to_head", "player opponent points_per_round_ci p_cooperate_ci"),
        ("conditional", "player after n p_cooperate_ci"),
    ):
        mine, its = (sorted(picked(each.report()[part], columns)) for each in (ours, theirs))
        assert rounded(mine) == rounded(its)


def rounded(value):
    return json.loads(json.dumps(value), parse_float=lambda text: round(float(text), 9))


def test_the_subject_is_the_unit_of_intervals(imported):
    """Twelve people who each repeat one move say no more than twelve coins."""
    text = "player,opponent,subject,game,round,action,opponent_action\n" + "".join(
        f"people,{'xy'[game % 2]},{person},{game},1,{'CD'[person % 2]},C\n"
        for person in range(12)
        for game in range(40)
    )
    coins = list(stats.binomtest(6, 12).proportion_ci())
    report = imported(text).report()
    for part in ("summary", "by_round", "head_to_head"):
        assert report[part][0]["p_cooperate_ci"] == pytest.approx(coins)
    assert "the subject as the unit" in report["methods"]
    assert "intervals over subjects;" in call("report", imported(text).path, "--all").stdout
    as_games = imported(text, "--column", "subject=", "--column", "game=")
    assert np.ptp(summary(as_games, "people")["p_cooperate_ci"]) < 0.1


def test_opponents_with_no_rows_of_their_own_are_in_the_heat_map(imported, tmp_path):
    run = imported("player,opponent,round,action,opponent_action\nm,x,1,C,D\nm,y,1,D,D\n")
    [heat] = heat_maps(run.report())
    assert (heat.players, heat.opponents) == (["m"], ["x", "y"])
    call("report", run.path, "--html", page := tmp_path / "page.html")
    assert all(f'href="#games/imported/m/{name}"' in page.read_text("utf-8") for name in "xy")


@pytest.mark.parametrize("none", ["", "NA"])
def test_a_model_needs_no_subjects_beside_people(imported, none):
    run = imported(BY_PLAYER + f"model,{none},1,1,C,C,3.5\nmodel,{none},2,1,D,C,5\n")
    assert summary(run, "people")["subjects"] == 2
    assert "subjects" not in summary(run, "model")


@pytest.mark.parametrize(
    ("pairs", "warnings"),
    [
        ("ax ax bx bx", []),
        ("ab ab ba ba", []),
        ("ax ax by by", ["design"]),
        ("ax ax bx", ["no_interval"]),
    ],
)
def test_the_report_warns_of_what_a_log_cannot_show(pairs, warnings, imported):
    rows = [f"{player},{opponent},1,C,D" for player, opponent in pairs.split()]
    run = imported("\n".join(["player,opponent,round,action,opponent_action", *rows]))
    assert [row["kind"] for row in run.report()["warnings"]] == warnings


def test_points_come_from_the_columns_or_the_payoffs_or_nowhere(imported):
    bare, flag = without(BY_PLAYER, "points"), ("--payoffs", "3.5,-1,5,1")
    gappy = BY_PLAYER.replace("-1", "")
    ways = imported(BY_PLAYER), imported(bare, *flag), imported(BY_PLAYER, *flag)
    assert {run.digest for run in ways[1:]} == {imported(gappy, *flag).digest}
    assert ways[0].rows() == ways[1].rows()
    run = imported(bare)
    assert "no points" in imported.said.stdout
    assert {row["points"] for row in run.rows()} == {None}
    assert "points_per_round" not in json.dumps(run.report())
    assert (
        "Points"
        not in call("report", run.path, "--all").stdout + call("report", run.path, "--latex").stdout
    )


def test_points_that_no_matrix_tells_are_taken_as_written(imported):
    run = imported(BY_PLAYER.replace("2,1,C,C,3.5", "2,1,C,C,9"))
    assert "Rows 2 and 6 pay 3.5 and 9 for the same moves" in imported.said.stderr
    assert summary(run, "people")["points"] == sum(row["points"] for row in run.rows()) == 23.5
    run = imported(BY_ROUND.replace("1,b,b,C,C,3,3\n", ""))  # CC never came about
    assert (summary(run, "b")["points"], imported.said.stderr) == (6, "")


def test_each_condition_has_its_own_payoffs(imported):
    header, *rows = BY_ROUND.splitlines()
    lines = [f"{header},condition", *(f"{row},low" for row in rows)]
    lines += [f"{row.replace('5', '50')},high" for row in rows]
    found = picked(imported("\n".join(lines)).report()["summary"], "condition player points")
    assert found == [
        ("high", "b", 57),
        ("high", "lab/a", 51),
        ("low", "b", 12),
        ("low", "lab/a", 6),
    ]
    assert imported.said.stderr == ""


def rewritten(text, **dialect):
    csv.writer(out := io.StringIO(), **dialect).writerows(csv.reader(io.StringIO(text)))
    return out.getvalue()


def shuffled(text):
    header, *rows = text.splitlines(keepends=True)
    random.Random(0).shuffle(rows)
    return "".join([header, *rows])


SAVED = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16 with tabs": lambda text: text.replace(",", "\t").encode("utf-16"),
    "semicolons, decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "CRLF and quotes": lambda text: rewritten(text, quoting=csv.QUOTE_ALL),
    "CR": lambda text: text.replace("\n", "\r"),
    "a title": lambda text: f'sep=,\nThe "big study; by player, round\n,,,\n\n{text},,,,,,\n\n',
    "case": lambda text: text.replace("opponent_action", "Opponent Action").replace(",C", ",c"),
    "a wrapped heading": lambda text: text.replace("opponent_action", '"Opponent\r\naction"'),
    "a name's case": lambda text: text.replace("people", "People", 1),
    "words": lambda text: text.replace(",C", ",Cooperate").replace(",D", ",DEFECT"),
    "spaces": lambda text: text.replace(",", " ,\xa0"),
    "rows out of order": shuffled,
    "two files joined": lambda text: text.replace("people,Al", text.split()[0] + "\npeople,Al", 1),
    "an index column": lambda text: "".join(f",{line}" for line in text.splitlines(True)),
    "float rounds": lambda text: text.replace(",2,D", ",2.0,D").replace(",3,", ",3.00e+00,"),
    "six decimals": lambda text: text.replace(",2,D", ",2.000000,D").replace("3.5", "3.500000"),
    "a long reply in another encoding": lambda text: (
        text.replace("points", "points,reply").encode()[:-1] + b',"\xe9\n' + b"x" * 200_000 + b'"'
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_same_games(way, imported):
    assert imported(SAVED[way](BY_PLAYER)).digest == imported(BY_PLAYER).digest


def test_rows_need_no_order_where_each_pair_played_once(imported):
    once = BY_ROUND.replace("1,lab/a,b,D,C", "3,lab/a,b,D,C")
    header, *rows = once.splitlines()
    assert imported("\n".join([header, *rows[::-1]])).digest == imported(once).digest


def test_rounds_may_count_from_zero(imported):
    text = BY_ROUND.replace("\n1,", "\n0,").replace("\n2,", "\n1,")
    assert imported(text).digest == imported(BY_ROUND).digest


def test_flags_name_the_columns_and_labels(imported):
    text = BY_ROUND.replace("action", "answer").replace("C", "1").replace("D", "0")
    flags = ["--column", "action1=Answer1", "--column", "action2=answer2", "--labels", "1,0"]
    assert imported(text, *flags).digest == imported(BY_ROUND).digest
    # The log's `game` is our round, and so is not our game as well.
    run = imported(BY_ROUND.replace("round", "game"), "--column", "round=game")
    assert run.digest == imported(BY_ROUND).digest
    run = imported(BY_PLAYER.replace("player,subject", "team,player"), "--column", "subject=player")
    assert picked(run.report()["summary"], "player subjects") == [("Al", 1), ("Zoë", 1)]
    imported(BY_PLAYER.replace("points", "pay"))
    assert "Columns not read: pay." in imported.said.stdout


def edited(old, new, text=BY_PLAYER):
    assert old in text
    return text.replace(old, new, 1)


REFUSED = [
    (edited("1,3,D", "1,3,X"), "", "row 4, column 'action': 'X' is not a move|--labels"),
    ("Title\n\n" + edited("1,3,D", "1,3,"), "", "row 6, column 'action': an empty cell"),
    (BY_PLAYER, "--labels J,F", "row 2|'j' and 'f'"),
    (edited("round", "rounds"), "", "row 1|no column 'round'|--column round=rounds"),
    (BY_PLAYER, "--column subject=id", "no column 'id'|--column subject=NAME"),
    (without(BY_ROUND, "points2"), "", "no column 'points2'"),
    (edited("points", "Round"), "--column round=ROUND", "columns 4 and 7|--column round="),
    (edited("1,3,D", "1,4,D"), "", "row 4 has round 4 after round 2 in row 3|--column round="),
    (edited("10,1,", "10,2,"), "", "row 5 begins a game at round 2|subject Zoë, game 10"),
    (edited("1,3,D", "1,2,D"), "", "row 4 repeats round 2 of row 3|--column game="),
    (edited("1,3,D", "1,3.000,D"), "", "row 4, column 'round': '3.000'"),
    (edited("1,3,D", "1,2.5,D"), "", "row 4, column 'round'"),
    (BY_ROUND + "3,lab/a,b,C,C,3,3\n", "", "row 6 has round 3 after round 1|--column game="),
    (edited("2,lab", "1,lab", BY_ROUND) + "2,lab/a,b,C,C,3,3\n" * 2, "", "row 7 repeats round 2"),
    (BY_PLAYER, "--payoffs 3.5,0,5,1", "row 3 gives people -1 points for C against D|gives 0"),
    (BY_ROUND, "--payoffs 3,0,4,1", "row 2 gives b 5 points for D against C"),
    (edited("-1", ""), "", "row 3 has no points|--payoffs"),
    (edited("-1", "NA"), "", "row 3 has no points"),
    (edited("_action", '\naction"', edited("opp", '"opp', edited("1,3,D", "1,,D"))), "", "row 4,"),
    (edited("-1", "nan"), "", "row 3, column 'points': 'nan' is not a number"),
    (edited("-1", '"1,250"'), "", "row 3|decimal or a number of thousands"),
    (edited("-1", "1e400"), "", "row 3, column 'points'"),
    (edited("3.5", "3,5"), "", "row 2 has 8 cells"),
    (edited("Al", '"Al'), "", "row 7 is not CSV"),
    (edited("Al", "A\x1b[2Jl"), "", "row 7, column 'subject'"),
    (edited("Al,1,1", ",5,1"), "", "row 7, column 'subject': the cell names no subject"),
    (edited("people", ""), "", "row 2, column 'player'"),
    (BY_PLAYER.encode("cp1252"), "", "row 2|not in UTF-8"),
    (BY_PLAYER.split()[0], "", "no moves"),
    (b"", "", "no header"),
    (b"PK\x03\x04\x14\x00\x06\x00,\xff,\x00", "", "Save it as CSV"),
    ('{"player": "a", "round": 1}\n', "", "Save it as CSV"),
    (BY_PLAYER, "--column choice=action", "--column: |action=choice"),
    (BY_PLAYER, "--column action=a --column action1=b", "two different shapes"),
    (BY_PLAYER, "--labels c,C", "--labels: "),
    (BY_PLAYER, "--payoffs 3,0,5", "--payoffs: "),
]


@pytest.mark.parametrize(("text", "flags", "words"), REFUSED, ids=[each[2] for each in REFUSED])
def test_a_fault_is_named_and_leaves_no_folder(text, flags, words, tmp_path):
    (file := tmp_path / "log.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    said = call("import", file, "--out", tmp_path / "new" / "out", *flags.split(), code=2).stderr
    assert [word for word in words.split("|") if word not in said] == [], said
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize(
    "limit", ["tables.MAX_ROWS", "tables.MAX_BYTES", "tables.MAX_LINE", "rounds.MAX_PLAYERS"]
)
def test_a_log_past_a_limit_is_refused(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(f"pdflow.importer.{limit}", 1)
    (file := tmp_path / "log.csv").write_text(BY_ROUND)
    assert "may have 1" in call("import", file, "--out", tmp_path / "out", code=2).stderr


def test_replay_says_what_it_can_and_cannot_verify(imported):
    run, source = imported(BY_ROUND), hashlib.sha256(BY_ROUND.encode()).hexdigest()
    manifest = json.loads((run.path / "manifest.json").read_text())
    assert (manifest["kind"], manifest["source"]["digest"]) == ("imported", f"sha256:{source}")
    said = call("replay", run.path).stdout
    assert "3 imported games and 8 moves" in said and source in said
    assert "No move was played again" in said and "exactly" not in said
    assert call_json("replay", run.path)["digest"] == pdflow.replay(run).digest == run.digest


def edit_games(path, old, new):
    file = path / "games.jsonl"
    file.write_text(file.read_text().replace(old, new), newline="\n")


@pytest.mark.parametrize("command", ["replay", "report", "export"])
def test_an_edited_folder_gives_no_number(command, imported):
    path = imported(BY_ROUND).path
    edit_games(path, "CD", "CC")
    assert "games.jsonl differs" in call(command, path, code=1).stderr


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"CD"', '"CX"'),
        ('"CD"', '"C"'),
        ('"game":2', '"game":1'),
        ("[1,2]", "[3]"),
        ('"b"', "null"),
        ('"b"', '"\\ud800"'),
        ('"b"', '"-"'),
    ],
)
def test_games_that_no_import_writes_are_damage(old, new, imported, monkeypatch):
    monkeypatch.setattr("support.RunFolder", partial(RunFolder, kind=None))
    path = imported(BY_ROUND).path
    edit_games(path, old, new)
    reseal(path)
    assert "is damaged: line" in call("report", path, code=1).stderr


@pytest.mark.parametrize(
    "command",
    ["audit {}", "whatif {} a/b/b/1/1/1 --play D", "init {}", "replay {} --regenerate 1"],
)
def test_what_needs_an_experiment_says_so(command, imported):
    path = imported(BY_ROUND).path
    words = [path if word == "{}" else word for word in command.split()]
    assert "holds an imported log" in call(*words, code=2).stderr


def test_a_folder_is_never_overwritten(imported, tmp_path):
    log, file = imported(BY_ROUND), tmp_path / "log.csv"
    assert "3 games" in call("import", file, "--out", log.path).stdout
    run = make_run(tmp_path / "run", players=CLASSICS[:1])
    for out, flags in (log.path, ["--lower-is-better"]), (run, []), (tmp_path, []):
        assert "--out" in call("import", file, "--out", out, *flags, code=2).stderr
    assert pdflow.load_run(log.path).digest == log.digest
    pdflow.replay(run)
