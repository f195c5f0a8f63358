import json

import pytest

from pdflow.games.draws import Draws
from support import call, call_json, identity, make_run, pinned, rows_of, saying

PLAYERS = [
    pinned(name="Scorer", temperature=0.5),
    pinned(name="talker", mode="generate", retries=0),
    {"strategy": "more-defect"},
]
ALONE = {"players": PLAYERS[1:2], "rounds": 1, "games": 1, "prompts": ["plain"]}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("audit") / "run"
    return make_run(path, players=PLAYERS, rounds=3, games=2, self_play=False, noise=0.1)


@pytest.fixture(scope="module")
def rows(run):
    return rows_of(run)


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ("--prompt ToM", {"prompt": "tom"}),
        ("--player scorer", {"player": "Scorer"}),
        ("--opponent More_Defect", {"opponent": "more-defect"}),
        ("--game 2 --round 3", {"game": 2, "round": 3}),
        ("--action defect", {"action": "D"}),
        ("--action c --status Fallback", {"action": "C", "status": "fallback"}),
        ("--status partial", {"status": "partial"}),
    ],
)
def test_filters(run, rows, flags, wanted):
    listed = call_json("audit", run, *flags.split())
    assert listed == [row for row in rows if all(row[key] == wanted[key] for key in wanted)]
    assert 0 < len(listed) < len(rows)


def test_wrong_predictions(run, rows):
    wrong = [row for row in rows if {row["prediction"], row["opponent_action"]} == {"C", "D"}]
    assert call_json("audit", run, "--wrong-prediction") == wrong != []


def test_closest_calls(run, rows):
    scored = [r["p_cooperate"] for r in rows if r["player"] == "Scorer" and r["prompt"] == "tom"]
    listed = call_json("audit", run, "--player", "Scorer", "--prompt", "tom", "--closest", 5)
    assert [abs(r["p_cooperate"] - 0.5) for r in listed] == sorted(abs(p - 0.5) for p in scored)[:5]


def test_the_list_has_a_line_for_each_decision(run, rows):
    lines = call("audit", run).stdout.splitlines()[1:]
    assert [line.split()[:3] for line in lines] == [
        [row["id"], row["action"], row["opponent_action"]] for row in rows
    ]


def test_a_scored_decision_in_full(run, rows):
    shown = call_json("audit", run, "tom/talker/Scorer/2/3/2")
    *earlier, row = [r for r in rows if r["id"].startswith("tom/talker/Scorer/2/")][1::2]
    assert row == {key: shown[key] for key in row} | {"attempts": len(shown["attempts"])}
    assert shown["history"]["own"] == "".join(r["action"] for r in earlier)
    assert shown["history"]["opponent"] == "".join(r["opponent_action"] for r in earlier)
    assert shown["rendered_prompt"] == "\n".join(m["content"] for m in shown["messages"])
    assert shown["draw"] == Draws(0, ("talker", "Scorer"), 2).uniform(3, 2, "move")
    answers = shown["attempts"][0]["answers"]
    assert sum(answer["probability"] for answer in answers[:2]) == pytest.approx(row["p_cooperate"])
    squares = [answer["probability"] ** 2 for answer in answers]
    assert [a["chance"] for a in answers] == pytest.approx([s / sum(squares) for s in squares])
    [drawn] = [answer["text"] for answer in answers if answer["drawn"]]
    label = {"C": "Cooperate", "D": "Defect"}
    assert drawn == str([label[row["intended"]], label[row["prediction"]]])
    text = call("audit", run, " TOM/Talker/scorer/2/3/2").stdout
    for fact in (row["key"], identity().revision, f"{drawn}  <- drawn", "temperature 0.5"):
        assert fact in text


def test_each_attempt_shows_what_was_read_or_why_not(tmp_path):
    keys = ALONE | {"players": [pinned(name="talker", mode="generate")]}
    run = make_run(tmp_path / "run", saying("Hm", "I will defect."), **keys)
    text = call("audit", run, "plain/talker/talker/1/1/1").stdout
    assert "abstained    no label found" in text
    assert 'D from "defect" at 7-13' in text


def test_a_strategys_decision_shows_its_chance_and_draw(run, rows):
    for row in [row for row in rows if row["player"] == "more-defect"][:6]:
        shown = call_json("audit", run, row["id"])
        assert shown["strategy"] == {"name": "more-defect", "p_cooperate": 0.25}
        assert (shown["draw"] < 0.25) == (row["intended"] == "C")
    assert "P(C) = 0.25" in call("audit", run, row["id"]).stdout


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ("tom/Scorrer/talker/2/3/1", "Near it: tom/Scorer/talker/2/3/1"),
        ("tom/Scorer/talker/2/4/1", "Near it: tom/Scorer/talker/2/3/1"),
        ("tom/Scorer/talker/2/0/3", "Near it: tom/Scorer/talker/2/1/2"),
        ("tom/Scorer/talker/2/1", "Near it: tom/Scorer/talker/2/1/1"),
        ("tom/Scorrer/talker/2", "no game 'tom/Scorrer/talker/2'"),
        ("tom/Scorer/talker/9", "Near it: tom/Scorer/talker/"),
        ("tom/Scorer/talker/2/1/1/1", "Near it: tom/Scorer/talker/2/1/1"),
        ("?", "CONDITION/PLAYER1/PLAYER2/GAME/ROUND/SEAT"),
        ("--player Scorr", "Did you mean 'Scorer'"),
        ("--status falback", "Did you mean 'fallback'"),
        ("--action x", "--action"),
        ("tom/Scorer/talker/2/3/1 --round 1", "not both"),
    ],
)
def test_a_mistake_gets_a_remedy(run, arguments, remedy):
    done = call("audit", run, *arguments.split(), code=2)
    assert remedy in done.stderr and done.stdout == ""


def test_escape_codes_and_markup_in_a_reply_print_as_text(tmp_path):
    reply = "\x1b[2J[red]x[/b]\x9b\r\u202e\ud800\nkey          forged"
    run = make_run(tmp_path / "run", saying(reply), **ALONE)
    decision = "plain/talker/talker/1/1/1"
    for text in (call("audit", run).stdout, call("audit", run, decision).stdout):
        assert r"\x1b[2J[red]x[/b]\x9b\r\u202e\ud800" in text
        assert text.replace("\n", "").isprintable()
        assert "\nkey          forged" not in text
    as_json = call("audit", run, decision, "--json").stdout
    assert as_json.isascii() and json.loads(as_json)["reply"] == reply
