"""Each format and shape of a log gives the games of the clean one, or names what is wrong."""

import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pytest

import pdflow
from support import call

CASES = Path(__file__).parent / "logs"
COMMANDS = json.loads((CASES / "commands.json").read_text())
CLEAN = (CASES / "clean.csv").read_text()
RECORDS = pl.read_csv(CASES / "clean.csv").to_dicts()
PAYOFFS = ("--payoffs", "3,0,5,1")
PEOPLE = "player,game,round,action\na,1,1,C\nb,1,1,D\na,1,2,D\nb,1,2,D\n"


@pytest.fixture(autouse=True)
def among_the_cases(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(CASES, tmp_path / "logs"))


def saved(text, name="log.csv"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return name


def imported(*words):
    shutil.rmtree("out", ignore_errors=True)
    imported.said = call("import", *words, "--out", "out").stdout
    return pdflow.load_run("out")


def games(*words):
    """Give the exported rows, without the log's own names for its games."""
    return [row | {"logged_game": None} for row in imported(*words).rows()]


def refused(*words):
    said = call("import", *words, "--out", "refused", code=2).stderr
    assert not Path("refused").exists()
    return said


def moves(*words):
    lines = (imported(*words).path / "games.jsonl").read_text().splitlines()
    return [" ".join(json.loads(line)["actions"]) for line in lines]


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, text in sheets.items():
        sheet = book.create_sheet(name)
        for row in csv.reader(text.splitlines()):
            sheet.append([int(cell) if cell.isdigit() else cell or None for cell in row])
    book.save("log.xlsx")
    return "log.xlsx"


@pytest.mark.parametrize("case", COMMANDS)
def test_each_case_gives_the_clean_games(case):
    assert games(*COMMANDS[case]) == games("clean.csv")


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("penalties.csv", "--lower-is-better"),
        ("running-totals.csv", "running totals"),
        ("round-logged-twice.csv", "row 8 repeats round 1 of row 7"),
    ],
)
def test_a_misleading_case_is_refused(case, words):
    assert words in refused(case)


def test_the_case_of_one_side_has_no_matrix():
    assert imported("one-side.csv").report()["conditions"][0]["payoffs"] is None


# Formats


def test_parquet_gives_the_clean_games(monkeypatch):
    monkeypatch.setattr("pdflow.importer.tables._SLICE", 7)
    frame = pl.DataFrame(RECORDS).with_columns(pl.col("game", "round").cast(pl.Float64))
    frame.write_parquet("log[1].parquet")
    assert imported("log[1].parquet").digest == imported("clean.csv").digest
    frame.group_by("game", "player1", "player2", maintain_order=True).agg(
        "points1", "points2", actions1="action1", actions2="action2"
    ).write_parquet("lists.parquet")
    assert imported("lists.parquet").digest == imported("clean.csv").digest


@pytest.mark.parametrize("make", [list, iter, pl.DataFrame, pd.DataFrame])
def test_rows_in_memory_give_the_clean_games(make):
    with pytest.warns(UserWarning, match="Left out 1 row"):
        run = pdflow.import_log(make([{"game": 99}, *RECORDS]), out="mine")
    assert run.digest == imported("clean.csv").digest
    with pytest.raises(pdflow.InputError, match="import of another"):
        pdflow.import_log(make(RECORDS[:5]), out="mine")


def test_python_takes_a_path_and_the_options_of_the_command():
    rows = [{"player1": "a", "player2": "b", "x": [True, False], "y": [True, True]}]
    options = {"columns": {"actions1": "x", "actions2": "y"}, "labels": (True, False)}
    run = pdflow.import_log(rows, out="mine", payoffs=(3, 0, 5, 1), **options)
    assert [row["points"] for row in run.rows()] == [3, 3, 5, 0]
    run = pdflow.import_log("penalties.csv", out="years", lower_is_better=True)
    assert run.digest == imported("penalties.csv", "--lower-is-better").digest


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("source", 3),
        ("out", None),
        ("columns", ["action=choice"]),
        ("labels", ["C"]),
        ("payoffs", 3),
        ("lower_is_better", "maybe"),
    ],
)
def test_a_wrong_argument_is_named(name, value):
    with pytest.raises(pdflow.InputError, match=f"^{name}"):
        pdflow.import_log(**{"source": RECORDS, "out": "mine", name: value})


@pytest.mark.parametrize("drop", [True, False])
def test_the_index_of_pandas_holds_columns_too(drop):
    frame = pd.DataFrame(RECORDS).set_index(["game", "round"], drop=drop)
    assert pdflow.import_log(frame, out="mine").digest == imported("clean.csv").digest


def test_the_empty_cells_of_pandas_are_empty():
    frame = pd.DataFrame([*RECORDS, {"game": 99}]).convert_dtypes()
    with pytest.warns(UserWarning, match="Left out 1 row with no move"):
        assert pdflow.import_log(frame, out="mine").digest == imported("clean.csv").digest


def test_json_lines_may_end_in_json():
    assert games(shutil.copy("lines.jsonl", "lines.json")) == games("clean.csv")


def test_a_key_that_only_late_records_have_is_read():
    first = {"player1": "a", "player2": "b", "actions1": "C", "actions2": "D"}
    lines = map(json.dumps, [*[first] * 600, first | {"condition": "late"}])
    assert "row 1, column 'condition'" in refused(saved("\n".join(lines), "log.jsonl"))


def test_records_may_lack_keys_until_late():
    late = saved("\n".join(map(json.dumps, [*[{"game": 99}] * 600, *RECORDS])), "log.jsonl")
    assert imported(late).digest == imported("clean.csv").digest


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_is_read_as_python_and_windows_write_it(encoding):
    records = [record | {"logprob": float("-inf"), "cost": float("nan")} for record in RECORDS]
    Path("log.json").write_text(json.dumps(records), encoding)
    Path("log.jsonl").write_text("\n\n".join(map(json.dumps, records)), encoding)
    assert len({imported(name).digest for name in ("log.json", "log.jsonl", "clean.csv")}) == 1


@pytest.mark.parametrize(
    ("case", "options", "words"),
    [
        ("penalties.csv", {}, "add lower_is_better=True.*in `labels`.*add lower_is_better=False"),
        ("running-totals.csv", {}, "columns={'points1': '', 'points2': ''}, and give payoffs="),
        ("round-logged-twice.csv", {}, "with columns={'game': 'NAME'}"),
        ("clean.csv", {"labels": ("x", "y")}, r"as in labels=\('J', 'F'\)"),
        ("clean.csv", {"payoffs": (3, 0, 4, 1)}, "and `payoffs` gives 4"),
        ("clean.csv", {"out": "."}, "`out`"),
    ],
)
def test_python_is_told_of_arguments_and_not_of_flags(case, options, words):
    with pytest.raises(pdflow.InputError, match=words) as caught:
        pdflow.import_log(case, **{"out": "mine", **options})
    assert " --" not in str(caught.value)


def test_a_sheet_is_named_only_if_several_hold_a_log():
    titled = "A study\n\n" + "".join(f",{line}\n" for line in CLEAN.splitlines())
    assert games(workbook(notes="round,of applause", log=titled)) == games("clean.csv")
    assert "row 5, column 'action1'" in refused(workbook(log=titled.replace("D,D", "X,D")))
    both = workbook(pilot=PEOPLE, main=CLEAN)
    assert "'pilot', 'main'. Name one with --sheet" in refused(both)
    assert games(both, "--sheet", "main") == games("clean.csv")
    assert pdflow.import_log(both, out="mine", sheet="main").digest == imported("clean.csv").digest
    assert "Did you mean 'main'" in refused(both, "--sheet", "mian")


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("log.xlsx", CLEAN, "not a workbook"),
        ("log.parquet", CLEAN, "not Parquet"),
        ("log.json", '[{"a": 1}', "not JSON"),
        ("log.json", "[" * 100_000, "not JSON"),
        ("log.json", "[]", "no moves"),
        ("log.jsonl", '{"a": 1}\n\n{"a"\n', "row 3 is not JSON"),
        ("log.jsonl", '{"a": 1}\n{"a": 1}, {"a": 2}\n', "row 2 is not JSON"),
        ("log.json", '[["C", "D"]]', "pdflow.import_log"),
        ("log.json", json.dumps({"games": RECORDS}), "pdflow.import_log"),
        ("log.json", pd.DataFrame(RECORDS).to_json(), "pdflow.import_log"),
        ("log.json", json.dumps(pd.DataFrame(RECORDS).to_dict("list")), "pdflow.import_log"),
    ],
    ids=range(11),
)
def test_a_file_that_is_not_read_says_why(name, text, words):
    assert words in refused(saved(text, name))


# Several files


@pytest.mark.parametrize("cut", [10, 12])
def test_a_log_may_be_cut_anywhere(cut):
    header, *rows = CLEAN.splitlines(keepends=True)
    parts = saved("".join([header, *rows[cut:]]), "b.csv"), "a.json"
    saved(json.dumps(RECORDS[:cut]), "a.json")
    assert imported(*parts).digest == imported("clean.csv").digest


def test_files_that_number_their_games_alike_hold_different_games():
    other = saved(PEOPLE.replace("C", "D"), "s10.csv")
    assert moves(other, saved(PEOPLE, "s2.csv")) == ["CD DD", "DD DD"]


def sessions(other):
    header = "player,subject,round,action,opponent_action\n"
    return saved(f"{header}p,1,1,C,C\n", "a.csv"), saved(f"{header}{other},1,D,C\n", "b.csv")


@pytest.mark.parametrize("other", ["p,2", "q,1"])
def test_files_with_other_people_are_one_log(other):
    assert moves(*sessions(other)) == ["C C", "D C"]


def test_files_that_may_number_their_people_anew_are_refused_until_they_are_told_apart():
    assert "--column subject=file+NAME" in refused(*sessions("p,1"))
    run = pdflow.import_log(list(sessions("p,1")), out="mine", columns={"subject": "file+subject"})
    assert [row["subject"] for row in run.rows()] == ["a 1", "b 1"]


def test_sessions_of_one_file_are_told_apart_by_two_columns():
    rows = [
        {"session": session, "group": 1, "round": 1, "player": player, "action": action}
        for session, actions in (("x", "CD"), ("y", "DD"))
        for player, action in zip("pq", actions, strict=True)
    ]
    with pytest.raises(pdflow.InputError, match="a group of 4"):
        pdflow.import_log(rows, out="mine", columns={"game": "group"})
    with pytest.raises(pdflow.InputError, match="no column 'sitting"):
        pdflow.import_log(rows, out="mine", columns={"game": "sitting+group"})
    run = pdflow.import_log(rows, out="mine", columns={"game": "session+group"})
    found = [(row["logged_game"], row["action"]) for row in run.rows()]
    assert found == [("x 1", "C"), ("x 1", "D"), ("y 1", "D"), ("y 1", "D")]


def test_a_number_with_a_point_names_the_same_subject_and_game():
    header = "player,subject,game,round,action,opponent_action\n"
    first = saved(header + "p,7,2,1,C,C\n", "a.csv")
    second = saved(header + "p,7.0,10.0,1,D,D\np,7.0,2.0,2,D,C\n", "b.csv")
    assert moves(first, second) == ["CD CC", "D D"]


def test_a_files_name_is_a_column():
    files = saved(CLEAN, "hot.csv"), saved(CLEAN, "cold.csv")
    report = imported(*files, "--column", "condition=file").report()
    assert [row["condition"] for row in report["conditions"]] == ["cold", "hot"]
    twin = saved(CLEAN, "old/hot.csv")
    assert "named 'hot' too" in refused(*files, twin, "--column", "condition=file")


def test_a_fault_among_several_files_names_its_file():
    assert "row 3 of log.csv, column" in refused("clean.csv", saved(CLEAN.replace("D,D", "X,D")))
    assert "only one has the column 'round'" in refused("clean.csv", "no-round.csv")
    assert "named twice" in refused("clean.csv", "./clean.csv")


# One row a game


def by_game(first, second="DDC", extra=""):
    return saved(f'player1,player2,actions1,actions2{extra}\na,b,"{first}",{second}\n')


BARE = "cdc", "C D C", "C, D, C", "C;D;C", "C|D|C", "C,D,C,", "Cooperate Defect Cooperate"
BRACKETED = "[C, D, C]", "['C' 'D' 'C']", "c('C', 'D', 'C')", "('C', 'D', 'C', None)"


@pytest.mark.parametrize("cell", BARE + BRACKETED)
def test_a_games_moves_are_read_however_they_are_listed(cell):
    assert moves(by_game(cell)) == ["CDC DDC"]


def test_labels_in_a_list_may_be_digits_or_several_words():
    assert moves(by_game("001", "000"), "--labels", "1,0") == ["DDC DDD"]
    assert moves(by_game("[1.0, 0.0]", "0 1"), "--labels", "1,0") == ["CD DC"]
    labels = "--labels", "stay silent,confess"
    assert moves(by_game("stay silent, confess", "confess;confess"), *labels) == ["CD DD"]
    assert moves(by_game("stay silent", "confess"), *labels) == ["C D"]


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("CD", "row 2, column 'actions2': it has 3 rounds, and 'actions1' 2"),
        ("C,,C", "row 2, column 'actions1': an empty cell"),
        ("CXC", "'X' is not a move"),
    ],
)
def test_a_gap_in_a_games_moves_is_refused(cell, words):
    assert words in refused(by_game(cell))


def test_moves_that_were_stored_as_a_number_are_refused():
    book = workbook(log="player1,player2,actions1,actions2\na,b,0011,0010")
    assert "11 is stored as a number" in refused(book, "--labels", "1,0")


def test_each_row_is_a_game_even_of_one_round():
    text = "player1,player2,actions1,actions2\na,b,C,D\na,b,CC,DD\na,b,,\na,b,[],[]\n"
    assert moves(saved(text)) == ["C D", "CC DD"]
    assert "Left out 2 rows" in imported.said


def test_a_games_total_is_not_its_points():
    run = imported(by_game("C", "D,7,9", ",points1,points2"))
    assert {row["points"] for row in run.rows()} == {None}
    assert "not read: points1, points2" in imported.said


def test_a_history_in_each_round_is_not_a_game():
    text = "round,player1,player2,actions1,actions2\n1,a,b,C,D\n2,a,b,CC,DD\n"
    assert "'round' seems to be the round" in refused(saved(text))
    assert moves("log.csv", "--column", "round=") == ["C D", "CC DD"]


def test_numbered_columns_go_by_their_numbers():
    flags = "--column", "actions1=a*", "--column", "actions2=b*"
    numbers = sorted(map(str, range(1, 12)))
    header = ",".join(["player1,player2", *(side + n for side in "ab" for n in numbers)])
    row = ",".join(["x,y", *(["D", "D", ""] + ["C"] * 8) * 2])
    assert moves(saved(f"{header}\n{row}"), *flags) == ["DCCCCCCCCD DCCCCCCCCD"]
    assert "round 5 of actions1" in refused(saved(f"{header.replace('a5', 'c')}\n{row}"), *flags)


# No round, and no move


def test_a_gap_inside_a_game_is_refused_with_or_without_rounds():
    for name in "clean.csv", "no-round.csv":
        gappy = Path(name).read_text().replace("D,D,1,1", ",,,", 1)
        assert "row 4 has round 3 after round 1" in refused(saved(gappy))


@pytest.mark.parametrize("slip", ["1,gredy,", "n/a,greedy,", "1,,"])
def test_a_slip_in_a_name_does_not_cut_a_game_in_two(slip):
    text = Path("no-round.csv").read_text().replace("1,greedy,", slip, 1)
    assert "row 2 would be a game of one round" in refused(saved(text))


def test_rows_without_moves_are_counted():
    run = imported("rows-without-moves.csv")
    assert "Imported 30 rows" in imported.said and "Left out 2 rows with no move" in imported.said
    assert json.loads((run.path / "manifest.json").read_text())["source"]["left_out"] == 2


def test_with_neither_rounds_nor_games_a_file_is_one_game():
    one = "player1,player2,action1,action2\na,b,C,D\na,b,D,D\n"
    assert moves(saved(one, "1.csv"), saved(one, "2.csv")) == ["CD DD"] * 2
    assert "row 5 seems to begin a game" in refused(saved(one + "\na,b,C,C\n"))
    assert "row 4 seems to begin a game" in refused(saved(one + "a,c,C,C\n"))
    assert moves("log.csv", "--column", "game=file") == ["CD DD", "C C"]


@pytest.mark.parametrize("heading", ["period", "Turn", "round_number", "subsession.round_number"])
def test_rounds_under_another_heading_are_not_taken_for_none(heading):
    assert f"round={heading}" in refused(saved(CLEAN.replace("round", heading)))
    assert games("log.csv", "--column", "round=") == games("clean.csv")


# One row a person


def test_partners_need_no_seats_rounds_or_order():
    header, *rows = PEOPLE.splitlines()
    assert moves(saved("\n".join([header, *rows[::-1]]))) == ["CD DD"]
    assert moves(saved("player,game,action\nb,1,D\na,1,C\na,1,D\nb,1,D\n")) == ["CD DD"]
    named = "player,opponent,round,action\na,b,1,C\na,c,1,D\nb,a,1,D\nc,a,1,C\n"
    assert moves(saved(named)) == ["C D", "D C"]


def test_partners_of_one_player_stay_its_subjects():
    text = (
        PEOPLE.replace("player", "player,subject").replace("\na", "\np,a").replace("\nb", "\np,b")
    )
    found = [
        (r["subject"], r["action"], r["opponent_action"]) for r in imported(saved(text)).rows()
    ]
    assert found == [("a", "C", "D"), ("a", "D", "D"), ("b", "D", "C"), ("b", "D", "D")]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (PEOPLE + "c,1,2,C\n", "row 4: game 1, round 2 is a group of 3"),
        (PEOPLE.replace("b,1,1,D", "b,1,1,"), "row 2: game 1, round 1 is a group of 1"),
        (PEOPLE.replace("b,", "a,"), "nothing tells apart"),
        (PEOPLE.replace("b,1,2", "c,1,2"), "round 2 has other players"),
    ],
)
def test_a_group_that_is_no_pair_is_named(text, words):
    assert words in refused(saved(text))


# The likely command


def renamed(header):
    return "\n".join([header, *CLEAN.splitlines()[1:]])


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (renamed("match,turn,Model A,Model B,choiceA,choiceB,score_a,score_b"), ()),
        (renamed("game,round,p1,p2,p1_move,p2_move,p1_payoff,p2_payoff"), ()),
        (renamed("game,round,player1,player2,answer1,answer2,x,y").replace(",C", ",J"), PAYOFFS),
        ((CASES / "numbered-columns.csv").read_text(), PAYOFFS),
        ((CASES / "lists-in-cells.csv").read_text(), PAYOFFS),
        ((CASES / "row-a-person.csv").read_text(), ()),
    ],
    ids=range(6),
)
def test_the_error_offers_a_command_that_works(text, flags):
    said = refused(saved(text, "my log.csv"), *flags)
    assert all(repr(heading) in said for heading in text.splitlines()[0].split(","))
    [command] = re.findall(r"(?m)^\s*pdflow (import .*)", said)
    call(*shlex.split(command))
    found = [row | {"logged_game": None} for row in pdflow.load_run("refused").rows()]
    assert found == games("clean.csv")


def test_an_empty_column_is_not_offered_as_the_player():
    text = PEOPLE.replace("player,", "participant.label,participant.code,")
    assert "player=participant.code" in refused(saved(re.sub(r"\n(?=.)", "\n,", text)))


def test_a_column_that_nothing_suggests_is_left_to_the_user():
    said = refused(saved(renamed("game,round,player1,player2,x,y,points1,points2")))
    assert "--column action1=NAME --column action2=NAME" in said and "pdflow.import_log" in said


def test_a_partners_move_under_another_heading_is_not_worked_out():
    text = "player,game,round,action,other.choice\na,1,1,C,C\nb,1,1,D,D\n"
    assert "--column opponent_action=other.choice" in refused(saved(text))


def test_python_is_offered_arguments():
    rows = [{"player1": "a", "player2": "b", "move1": 1, "move2": 0}]
    offered = "columns={'action1': 'move1', 'action2': 'move2'}, labels=('1', '0')"
    with pytest.raises(pdflow.InputError, match=re.escape(offered)):
        pdflow.import_log(rows, out="mine")
