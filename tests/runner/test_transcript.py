"""A game as a conversation: in the terminal, as JSON and on the page."""

import json

import pytest

from page_support import MARKUP, aside, chromium, follow, opened, page_of, shown
from pdflow.prompts.rendering import inert
from pdflow.report import embedded
from pdflow.runner.audit import details, find
from pdflow.runs.stored import StoredRun
from pdflow_cache.request import Completion
from support import call, call_json, confident, make_run, rows_of

MODEL = {"name": "m", "model": "lab/m"}
LIAR = {"name": "liar", "strategy": "defect", "says": "Trust me."}
STEPS = [
    {"name": "plan", "kind": "thought", "user": "Think."},
    {"name": "note", "kind": "message", "user": "{note_transcript} Write.", "turns": 2},
    {"name": "guess", "kind": "prediction", "user": "Predict."},
]


def talker(request):
    """Thinks on two lines, counts the messages that it has heard, and scores the last answer up."""
    if request.answers:
        return Completion("", (*[-90.0] * len(request.answers[1:]), 0.0))
    asked = request.messages[-1].content
    texts = {"Think.": f"{MARKUP}\n2 liar  said", "Ponder.": MARKUP}
    text = texts.get(asked, f"Heard {asked.count('Trust me')}.")
    return Completion("", text=text, finish_reason="stop")


async def careful(view, context):
    context.memory["round"] = view.round
    await context.ask("Ponder.")
    await context.exchange("note", "Hello\nthere")
    await context.score("Well?", ["Up", "Down"])
    return {"C": 1.0, "D": 0.0}


@pytest.fixture(scope="module")
def talking(tmp_path_factory):
    return page_of(
        tmp_path_factory.mktemp("talking"),
        talker,
        players=[MODEL, LIAR, MODEL | {"name": "careful", "agent": careful}],
        prompts=["talk"],
        prompt={"talk": {"steps": STEPS, "user": "{history} {note_transcript} Choose."}},
        games=1,
        rounds=2,
    )


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def lines_of(run, game, round=1):
    lines = aside(call_json, "audit", run, game)["rounds"][round - 1]["lines"]
    return [(line["seat"], line["verb"], line["text"]) for line in lines]


def test_seats_speak_in_turn_and_then_play(talking):
    assert lines_of(talking[0], "talk/liar/m/1") == [
        (1, "said", "Trust me."),
        (2, "thought", inert(f"{MARKUP}\n2 liar  said")),
        (2, "said", "Heard 1."),
        (1, "said", "Trust me."),
        (2, "said", "Heard 2."),
        (2, "predicted", "Defect"),
        (1, "played", "Defect (D)"),
        (2, "played", "Defect (D)"),
    ]


def test_an_agents_calls_come_in_order_and_its_memory_after_the_move(talking):
    assert lines_of(talking[0], "talk/careful/liar/1", 2) == [
        (1, "thought", MARKUP.strip()),
        (1, "said", "Hello there"),
        (2, "said", "Trust me."),
        (1, "scored", "Down 100.0%, Up 0.0%"),
        (1, "gave chances", "C 100.0%, D 0.0%"),
        (1, "played", "Cooperate (C)"),
        (1, "remembered", '{"round": 2}'),
        (2, "played", "Defect (D)"),
    ]


def test_a_strategys_decision_holds_its_message_only_where_it_was_heard(talking):
    assert "message      Trust me." in aside(call, "audit", talking[0], "talk/m/liar/1/1/2").stdout
    assert "Trust me." not in aside(call, "audit", talking[0], "talk/liar/liar/1/1/2").stdout


def test_a_reply_cannot_pass_for_another_seats_line(talking):
    printed = aside(call, "audit", talking[0], "talk/m/liar/1").stdout.splitlines()
    assert sum(line.startswith("2 liar  said") for line in printed) == 4
    assert "\u202e" not in "".join(printed)


def test_a_fallback_is_named_and_its_drawn_prediction_is_left_out(tmp_path):
    model = MODEL | {"mode": "generate", "retries": 0, "on_invalid": "defect"}
    mumbled = Completion("", text="Hm", finish_reason="stop")
    keys = {"players": [model, LIAR], "prompts": ["predict-first"], "games": 1, "rounds": 1}
    run = aside(make_run, tmp_path / "run", lambda _: mumbled, **keys)
    assert lines_of(run, "predict-first/m/liar/1")[:2] == [
        (1, "wrote", "Hm"),
        (1, "played", "Defect (D), a fallback"),
    ]


def test_a_line_on_the_page_opens_its_decision(browser, talking):
    run, path = talking
    with opened(browser, path, "#transcripts", folded=True) as page:
        follow(page.locator('#transcripts a[href="#transcript/talk/careful/liar/1"]'))
        follow(page.locator(".round").nth(1).locator(".verb-scored"))
        assert shown(page) == aside(call_json, "audit", run, "talk/careful/liar/1/2/1")
        assert page.locator(".call h3").all_inner_texts() == [
            *("Call 1: ask", "Step note: message", "Call 2: score", "Memory after the move")
        ]
        assert page.locator("dt:text-is('Chances') + dd").inner_text() == "C 1, D 0"
        page.keyboard.press("Escape")
        assert page.locator(".verb-scored:focus").count() == 1
        follow(page.locator(".seat-2.verb-said").first)
        assert page.locator("dt:text-is('Message') + dd").inner_text() == "Trust me."
        assert "<img src=x" in page.locator(".verb-thought").first.inner_text()
        assert page.locator("img").count() == 0


@pytest.mark.parametrize(
    "game",
    [
        {"name": "public-goods", "size": 3, "endowment": 5, "punishment": 3},
        {"name": "trust"},
        {"name": "ultimatum", "pie": 10},
        {"name": "rock-paper-scissors"},
        {"name": "beauty-contest", "highest": 12},
    ],
    ids=lambda game: game["name"],
)
def test_any_game_is_on_the_page_as_audit_gives_it(browser, tmp_path, game):
    keys = {"players": [MODEL, {"strategy": "uniform"}], "rounds": 2, "games": 1, "noise": 0.2}
    run, path = page_of(tmp_path, confident, game=game, **keys)
    stored = StoredRun(run)
    record = next(each for each in stored.games if len(set(each.players)) > 1)
    rounds = aside(call_json, "audit", run, record.id)["rounds"]
    lines = [line for round in rounds for line in round["lines"]]
    rows = [row for row in rows_of(run) if row["id"].startswith(record.id + "/")]
    assert [(line["id"], line["text"].split()[0].strip(",")) for line in lines] == [
        (row["id"], str(row["action"])) for row in rows
    ]
    totals = map(sum, zip(*(round["points"] for round in rounds), strict=True))
    assert list(totals) == pytest.approx(record.points)
    with opened(browser, path, f"#transcript/{record.id}") as page:
        page.wait_for_selector(".line")
        assert page.locator(".line span").all_inner_texts() == [line["text"] for line in lines]
        for index in len(lines) // 2, len(lines) - 1:
            follow(page.locator(".line").nth(index))
            page.locator("#decision dd").get_by_text(lines[index]["id"], exact=True).wait_for()
            expected = details(stored, find(stored, lines[index]["id"]))
            assert shown(page) == json.loads(json.dumps(expected))


def test_a_long_game_is_read_in_parts_and_says_where_the_page_stops(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(embedded, "MAX_TURNS", 2 * 70)
    keys = {"game": "rock-paper-scissors", "players": [{"strategy": "uniform"}], "games": 1}
    _, path = page_of(tmp_path, rounds=90, **keys)
    with opened(browser, path, "#transcript/plain/uniform/uniform/1") as page:
        page.click("#later")
        page.get_by_text("does not carry this game from round 71 on").wait_for()
        assert page.locator(".round").count() == 20
        assert page.locator("#command").inner_text() == "pdflow audit RUN plain/uniform/uniform/1"
        assert "70 of 90 rounds" in page.locator("#omissions").inner_text()


def test_penalties_are_not_called_points(tmp_path):
    players = [{"strategy": "t4t"}]
    keys = {"payoffs": {"lower_is_better": True}, "prompts": ["neutral"], "rounds": 2, "games": 1}
    run = make_run(tmp_path / "run", players=players, **keys)
    game, move = (call("audit", run, f"neutral/t4t/t4t/1{end}").stdout for end in ("", "/1/1"))
    assert (game.count("penalty "), move.count("penalty ")) == (3, 1)
    assert "points" not in game + move


def test_the_pages_transcript_does_not_call_penalties_points(browser, tmp_path):
    keys = {"payoffs": {"lower_is_better": True}, "prompts": ["neutral"], "rounds": 2, "games": 1}
    _, path = page_of(tmp_path, players=[MODEL], **keys)
    with opened(browser, path, "#transcript/neutral/m/m/1") as page:
        page.locator(".round").first.wait_for()
        text = page.locator("dialog[open]").inner_text()
    assert (text.count("penalty "), text.count("points")) == (3, 0)
