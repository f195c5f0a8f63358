"""Logs that could be misread: one side's points, penalties, totals and a round logged twice."""

import json
import random
import re
from itertools import accumulate
from pathlib import Path

import pytest

import pdflow
from support import call

DILEMMA = {"CC": 3, "CD": 0, "DC": 5, "DD": 1}
PRISON = {"CC": 1, "CD": 10, "DC": 0, "DD": 6}
SEXES = {"CC": 10, "CD": 0, "DC": 0, "DD": 7}
GAMES = [
    ("greedy", "kind", "DDDDD", "CCCDC"),
    ("kind", "greedy", "CCCDC", "DDCDD"),
    ("greedy", "greedy", "DDDDD", "DCDDD"),
    ("kind", "kind", "CCCCC", "CCDCC"),
]
RELEASED = Path(__file__).parents[1] / "fixtures" / "format-2" / "imported"


def log(paid, games=GAMES, *, written=list, sides=2):
    """Write a log of one or both sides. `written` turns a seat's points in a game into cells."""
    lines = [
        "game,round,player1,player2,action1,action2,points1,points2"
        if sides == 2
        else "game,round,player,opponent,action,opponent_action,points"
    ]
    for game, (first, second, own, other) in enumerate(games):
        seats = [(own, other), (other, own)][:sides]
        points = [written(paid[a + b] for a, b in zip(*seat, strict=True)) for seat in seats]
        for round, cells in enumerate(zip(own, other, *points, strict=False), 1):
            lines.append(",".join(map(str, [game, round, first, second, *cells])))
    return "\n".join(lines)


def random_games(seed, count=8, rounds=10):
    chance = random.Random(seed)
    return [
        ("a", "b", *("".join(chance.choices("CD", k=rounds)) for _ in range(2)))
        for _ in range(count)
    ]


@pytest.fixture
def attempt(tmp_path):
    """Import a log. Give the run, or with `code=2` the error."""

    def run(text, *flags, code=0):
        (file := tmp_path / "log.csv").write_text(text)
        out = tmp_path / f"out-{len(list(tmp_path.iterdir()))}"
        said = call("import", file, "--out", out, *flags, code=code)
        assert out.exists() == (code == 0)
        return " ".join(said.stderr.split()) if code else pdflow.load_run(out)

    return run


def page_of(folder, tmp_path):
    call("report", folder, "--html", page := tmp_path / "page.html")
    return page.read_text("utf-8")


def game_points(page):
    return [json.loads(each) for each in re.findall(r'"points": ?(\[[^\]]*\]), ?"seats"', page)]


def test_one_sides_points_give_the_opponent_none(attempt, tmp_path):
    run = attempt(log(SEXES, sides=1))
    report = run.report()
    assert [(row["payoffs"], row["equilibria"]) for row in report["conditions"]] == [(None, None)]
    assert {row["player"]: row["points"] for row in report["summary"]} == {"greedy": 35, "kind": 57}
    assert "the other side's points are unknown" in report["methods"]
    assert sorted(game_points(page_of(run.path, tmp_path))) == [[n, None] for n in (7, 17, 28, 40)]
    stored = json.loads((run.path / "manifest.json").read_text())
    assert stored["experiment"]["conditions"][0]["payoffs"] is None


def test_an_outcome_that_never_came_about_is_not_mirrored(attempt):
    [game] = attempt(log(DILEMMA, [("a", "b", "CCD", "CDD")])).report()["conditions"]
    assert game["payoffs"] is None


def test_payoffs_tell_both_sides(attempt, tmp_path):
    run = attempt(log(DILEMMA, GAMES[:1], sides=1), "--payoffs", "3,0,5,1")
    assert game_points(page_of(run.path, tmp_path)) == [[21, 1]]


def test_a_released_folders_mirrored_points_stay_unknown(tmp_path):
    run = pdflow.load_run(RELEASED)
    assert [row["payoffs"] for row in run.report()["conditions"]] == [None, None]
    fixed = [row for row in run.rows() if row["condition"] == "fixed"]
    assert [row["points"] for row in fixed] == [
        DILEMMA[row["action"] + row["opponent_action"]] for row in fixed
    ]
    assert [other for _, other in game_points(page_of(RELEASED, tmp_path))] == [None] * 12


PENALTIES = {
    "both sides": log(PRISON),
    "one side": log(PRISON, sides=1),
    "one outcome": log(PRISON, [("a", "b", "CC", "DD")]),
    "chicken": log({"CC": 1, "CD": 3, "DC": 0, "DD": 9}),
    "a slip": log(PRISON).replace("0,10", "0,9", 1),
    "swapped labels": log(DILEMMA).translate(str.maketrans("CD", "DC")),
}


@pytest.mark.parametrize("kind", PENALTIES)
def test_a_dilemma_only_as_penalties_is_asked_about(kind, attempt):
    said = attempt(PENALTIES[kind], code=2)
    assert all(flag in said for flag in ("--lower-is-better", "--higher-is-better", "--labels"))
    report = attempt(PENALTIES[kind], "--higher-is-better").report()
    assert not report["conditions"][0]["lower_is_better"]
    assert "penalties" not in json.dumps(report["warnings"])


def test_penalties_rank_the_lowest_first(attempt):
    run = attempt(log(PRISON), "--lower-is-better")
    report = run.report()
    assert [(row["game"], row["equilibria"]) for row in report["conditions"]] == [
        ("prisoner's dilemma", ["DD"])
    ]
    assert "greedy had the fewest penalty points" in str(report["findings"])
    assert "less is better" in report["methods"]
    assert [row["points"] for row in run.rows()][:4] == [6, 6, 0, 10]
    assert run.digest != attempt(log(PRISON), "--higher-is-better").digest


def test_penalties_need_no_matrix(attempt):
    report = attempt(log(PRISON, sides=1), "--lower-is-better").report()
    assert "greedy had the fewest penalty points" in str(report["findings"])
    assert [row["player"] for row in report["evolution"] if row["survives"]] == ["greedy"]


@pytest.mark.parametrize(("paid", "dilemma"), [(DILEMMA, True), (SEXES, False)])
def test_one_side_has_wins_only_in_a_dilemma(paid, dilemma, attempt):
    report = attempt(log(paid, sides=1)).report()
    assert report["conditions"][0]["cooperation"] == dilemma
    assert {"win_rate" in row for row in report["summary"]} == {dilemma}


def test_a_players_interval_allows_for_all_that_the_game_pays(attempt):
    text = log(DILEMMA, [*GAMES, *[("lucky", "kind", "CC", "CC")] * 2], sides=1)
    found, whole = (
        attempt(text, *flags).report()["summary"][-1] for flags in ([], ["--payoffs", "3,0,5,1"])
    )
    low, high = found["points_per_round_ci"]
    assert low < 3 < high
    assert [low, high] == pytest.approx(whole["points_per_round_ci"])


def test_payoffs_may_be_penalties(attempt):
    bare, flags = "player,round,action,opponent_action\na,1,C,D", ["--payoffs", "1,10,0,6"]
    assert "in --payoffs" in attempt(bare, *flags, code=2)
    assert attempt(bare, *flags, "--lower-is-better").report()["conditions"][0]["lower_is_better"]
    assert "no points" in attempt(bare, "--lower-is-better", code=2)
    assert "Keep one" in attempt(bare, "--lower-is-better", "--higher-is-better", code=2)


def test_swapped_labels_and_negated_penalties_need_no_flag(attempt):
    swapped = attempt(PENALTIES["swapped labels"], "--labels", "D,C")
    assert swapped.digest == attempt(log(DILEMMA)).digest
    run = attempt(log({outcome: -years for outcome, years in PRISON.items()}))
    assert "greedy scored most" in str(run.report()["findings"])


def test_a_folder_that_never_said_what_its_points_mean_says_so(attempt, monkeypatch):
    monkeypatch.setattr("pdflow.importer.games._refuse_penalties", lambda *_, **__: None)
    assert "Import the log again" in json.dumps(attempt(log(PRISON)).report()["warnings"])


def noisy(points):
    points = list(points)
    chance = random.Random(str(points))
    return [each + chance.randrange(100) / 16 for each in points]


TOTALS = {
    "from zero": accumulate,
    "from an endowment": lambda points: [100 + total for total in accumulate(points)],
    "before the round": lambda points: accumulate(points, initial=0),
    "of fractions": lambda points: [f"{total / 10:.2f}" for total in accumulate(points)],
    "of gains and losses": lambda points: accumulate(each - 2 for each in points),
    "with a random bonus": lambda points: accumulate(noisy(points)),
    "of the whole game": lambda points: [sum(points)] * 10,
}


@pytest.mark.parametrize("sides", [1, 2])
@pytest.mark.parametrize("kind", TOTALS)
def test_totals_are_refused(kind, sides, attempt):
    text = log(DILEMMA, random_games(0), written=TOTALS[kind], sides=sides)
    assert "running totals" in attempt(text, code=2)


def test_the_remedy_for_totals_gives_the_clean_games(attempt):
    text, flags = log(DILEMMA, written=accumulate), ["--payoffs", "3,0,5,1"]
    assert re.search(r"rows \d+ and \d+ give .*running totals", attempt(text, *flags, code=2))
    unread = "--column", "points1=", "--column", "points2="
    assert attempt(text, *flags, *unread).digest == attempt(log(DILEMMA)).digest
    steady = log(DILEMMA, [("a", "b", "CC", "CC")], written=accumulate)
    assert "rows 2 and 3 give 3 and 6" in attempt(steady, code=2)


def test_a_folder_that_holds_totals_says_so(attempt, monkeypatch):
    assert "totals" not in str(attempt(log(DILEMMA, written=noisy)).report()["warnings"])
    monkeypatch.setattr("pdflow.importer.games._refuse_totals", lambda *_: None)
    assert "running totals" in str(attempt(log(DILEMMA, written=accumulate)).report()["warnings"])


VARYING = {
    "a random bonus": noisy,
    "a growing bonus": lambda points: [each + n / 2 for n, each in enumerate(points, 1)],
    "a discount": lambda points: [each * 0.9**n for n, each in enumerate(points)],
}


@pytest.mark.parametrize("kind", VARYING)
def test_points_that_only_vary_are_no_totals(kind, attempt):
    steady = [("a", "b", move * 10, move * 10) for move in "CD"]
    for games in random_games(1), steady:
        run = attempt(log(DILEMMA, games, written=VARYING[kind], sides=1))
        first = VARYING[kind](DILEMMA[a + b] for a, b in zip(*games[0][2:], strict=True))
        assert [row["points"] for row in run.rows()][:10] == first


def restarting(rounds):
    """Write a log with no game column. A mark after a round gives it other moves."""
    rows = [f"a,{each[0]},C,{'C' if each[1:] else 'D'}" for each in re.findall(r"\d'?", rounds)]
    return "\n".join(["player,round,action,opponent_action", *rows])


@pytest.mark.parametrize(
    ("rounds", "row"),
    [("123 1123", 6), ("1123", 3), ("123 112", 6), ("123 11123", 6), ("123 1'123", 6)],
)
def test_a_first_round_logged_twice_is_refused(rounds, row, attempt):
    said = attempt(restarting(rounds), code=2)
    assert f"row {row} repeats round 1 of row {row - 1}" in said and "--column game=" in said


@pytest.mark.parametrize("rounds", ["123 123", "123 1", "1 1 1", "1 123 1' 12 1 1234"])
def test_real_games_of_one_round_are_kept(rounds, attempt):
    [row] = attempt(restarting(rounds)).report()["summary"]
    assert row["games"] == len(rounds.split())
