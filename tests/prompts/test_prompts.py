"""The control prompts, own prompts and their templates."""

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pdflow
from pdflow.games.rules import Rules
from pdflow.parser.parser import Reply
from pdflow.prompts.builtin import BUILT_IN
from pdflow.runs.stored import StoredRun
from pdflow.template import parse
from support import make_run, pinned, rows_of, saying, scripted


def play(path, prompt, answer=scripted, mode="choice", **keys):
    """One game, with the model in seat 2. Returns its requests and its rows."""
    keys = {"games": 1, "rounds": 3, "seats": "first", "self_play": False} | keys
    players = [{"strategy": "cooperate"}, pinned(mode=mode)]
    run = make_run(
        path / "run", answer, players=players, prompts=["own"], prompt={"own": prompt}, **keys
    )
    assert pdflow.replay(run).games == 1
    return [entry.request for entry in StoredRun(run).entries.values()], rows_of(run, seat=2)


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ('{"move": "{a}"}', '{"move": "X"}'),
        ('{"outer": {"inner": {a}}}', '{"outer": {"inner": X}}'),
        ('{{"move": "{a}"}}', '{"move": "X"}'),
        ("{{a}} {{{a}}}", "{a} {X}"),
        ("{} { } {C, D} } {", "{} { } {C, D} } {"),
        ("%s $a \\1 {a}", "%s $a \\1 X"),
        ("{b}", "{a}"),
    ],
)
def test_braces(text, filled):
    assert parse(text).fill({"a": "X", "b": "{a}"}) == filled


@given(st.text("{}a \"'"))
def test_doubling_every_brace_makes_any_text_literal(text):
    assert parse(text.replace("{", "{{").replace("}", "}}")).fill({}) == text


@pytest.mark.parametrize("prompt", BUILT_IN.values(), ids=BUILT_IN)
def test_each_valid_answer_reads_as_what_it_was_scored_for(prompt):
    prompt.check(Rules().game)
    read = [
        (r.action, r.prediction)
        for r in (prompt.form.read(Reply(a.text)) for a in prompt.form.answers)
    ]
    assert read == [(answer.action, answer.prediction) for answer in prompt.form.answers]


def test_the_controls_each_change_one_thing():
    tom, swapped = BUILT_IN["tom"], BUILT_IN["tom-defect-example"]
    question, example = tom.user.split("for example")
    assert swapped.user == f"{question}for example{example.replace('cooperate', 'defect')}"
    assert [a.text for a in BUILT_IN["format-only"].form.answers] == ["['Cooperate']", "['Defect']"]
    assert "predict" not in BUILT_IN["format-only"].user
    reading = BUILT_IN["predict-first"].form.read(Reply("['Defect', 'Cooperate']"))
    assert (reading.action, reading.prediction) == ("C", "D")


def test_every_placeholder(tmp_path):
    prompt = {
        "system": "{reward} {sucker_points} {temptation_points} {punishment_points}",
        "user": "{seat}v{opponent_seat} {round}/{rounds} [{history}] {cooperate}|{defect}",
        "opening": "{noise} {end_probability_percent} {history_window}",
        "history_line": "{round}:{action1},{action2},me {action},you {opponent_action}",
        "history_separator": " & ",
        "labels": ["Oui", "Non"],
    }
    payoffs = {"reward": 3.5, "sucker": -1, "temptation": 5.0}
    keys = {"payoffs": payoffs, "end_probability": 7e-7}
    requests, _ = play(tmp_path, prompt, saying("Non"), "generate", **keys)
    assert [message.content for message in requests[-1].messages] == [
        "3.5 -1 points 5 points 1 point",
        "2v1 3/3 [1:Oui,Non,me Non,you Oui & 2:Oui,Non,me Non,you Oui] Oui|Non",
    ]
    assert requests[-1].opening == "0 0.00007 3"


def test_labels_replace_the_moves_everywhere(tmp_path):
    requests, _ = play(tmp_path, {"extends": "tom", "labels": ["Stay silent", "Confess"]})
    text = " ".join(message.content for message in requests[-1].messages)
    assert "Player 1: Stay silent" in text
    assert "Cooperate" not in text and "Defect" not in text
    assert requests[-1].answers[1] == "['Stay silent', 'Confess']"


@pytest.mark.parametrize(
    ("prompt", "reply"),
    [
        ({"labels": ["合作", "背叛"], "answer": "{prediction}，{action}"}, "合作，背叛"),
        (
            {"labels": ["Defect", "Cooperate"], "answer": "{action}/{prediction}"},
            "Cooperate/Defect",
        ),
        (
            {"answer": '{"they": "{prediction}", "me": "{action}"}'},
            '{"they": "Cooperate", "me": "Defect"}',
        ),
    ],
)
def test_replies_are_read_by_the_prompts_labels_and_order(tmp_path, prompt, reply):
    requests, rows = play(tmp_path, {"user": "{history}?", **prompt}, saying(reply), "generate")
    assert {(row["action"], row["prediction"], row["status"]) for row in rows} == {("D", "C", "ok")}
    assert [message.role for message in requests[0].messages] == ["user"]


@pytest.mark.parametrize(
    ("opening", "answer"),
    [
        ("['", "Defect', 'Cooperate']"),
        ("In round {round} I say [", "'Defect', 'Cooperate']"),
        ("I say: ", "['Defect', 'Cooperate']"),
        ("I say:", " ['Defect', 'Cooperate']"),
        ("In round {round}", " ['Defect', 'Cooperate']"),
        ("答案：", "['Defect', 'Cooperate']"),
    ],
)
def test_the_answer_follows_the_opening_as_one_would_write_it(tmp_path, opening, answer):
    prompt = {"extends": "tom", "opening": opening}
    requests, _ = play(tmp_path / "choice", prompt)
    assert requests[0].answers[2] == answer
    _, rows = play(tmp_path / "generate", prompt, saying(answer), "generate")
    assert {(row["action"], row["prediction"]) for row in rows} == {("D", "C")}


def test_a_thought_that_the_opening_began_is_no_answer():
    prompt = attrs.evolve(BUILT_IN["plain"], opening="<think>")
    assert prompt.form.read(Reply("I will defect. But", prompt.opening)).action is None
    assert (
        prompt.form.read(Reply("I will defect. But</think>Cooperate", prompt.opening)).action == "C"
    )


def test_an_opening_takes_no_part_of_a_word(tmp_path):
    requests, _ = play(tmp_path, {"extends": "tom", "opening": "Our", "answer": "result: {action}"})
    assert requests[0].answers[0] == " result: Cooperate"


def test_a_window_shows_the_last_rounds_under_their_own_numbers(tmp_path):
    prompt = {"user": "[{history}]", "history_line": "{round}"}
    requests, _ = play(tmp_path, prompt, rounds=5, history_window=2)
    shown = [request.messages[0].content for request in requests]
    assert shown == ["[]", "[1]", "[1; 2]", "[2; 3]", "[3; 4]"]


def test_a_model_is_shown_the_actions_that_noise_left(tmp_path):
    requests, rows = play(tmp_path, {"extends": "plain"}, saying("Defect"), "generate", noise=1)
    assert "Round 2: Player 1: Defect, Player 2: Cooperate" in requests[-1].messages[1].content
    assert {(row["intended"], row["action"], row["points"]) for row in rows} == {("D", "C", 0)}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"user": "{histroy}"}, r"user: \{histroy\} is not a placeholder.*'history'"),
        ({"user": "{seat.__class__}"}, "not a placeholder"),
        ({"user": "{seat!r}"}, "not a placeholder"),
        ({"user": "{opponent seat}"}, "Did you mean 'opponent_seat'"),
        ({"user": "{round + 1}"}, "not a placeholder"),
        ({"extends": "predict-first", "opening": "['{defect}', '"}, "already answers 'Defect'"),
        ({"extends": "plain", "opening": "I will Cooperate"}, "already answers 'Cooperate'"),
        ({"user": "{0}"}, "not a placeholder"),
        ({"user": " "}, "user: it is empty"),
        ({"history_line": "{history}"}, "history_line: .* not a placeholder"),
        ({"answer": "{prediction}"}, "answer: it must hold"),
        ({"answer": "{action} {action}"}, "answer: it must hold"),
        ({"answer": "{action}{prediction}"}, "answer: put some text"),
        ({"labels": ["Confess", "confess "]}, "labels: .* differ at most"),
        ({"labels": ["Confess", "Do not confess"]}, "labels: .* is part of"),
        ({"labels": ["A" * 201, "B"]}, "labels: .* at most 200"),
        ({"extends": "plian"}, "extends: .*Did you mean 'plain'"),
    ],
)
def test_a_faulty_prompt_is_refused_with_the_reason(keys, message):
    with pytest.raises(pdflow.InputError, match=f"prompt.own: .*{message}"):
        pdflow.Experiment(players=[pinned()], prompt={"own": {"extends": "plain"} | keys})


def test_a_prompt_that_is_not_played_gets_a_warning():
    own = {"base": {"extends": "plain"}, "own": {"extends": "base"}}
    [warning] = pdflow.Experiment(players=[pinned()], prompt=own)._setup.warnings
    assert "'own' is defined but not played" in warning


def test_a_prompt_that_shows_no_history_gets_a_warning():
    keys = {"prompts": ["own"], "prompt": {"own": {"user": "So far: {{history}}"}}}
    [warning] = pdflow.Experiment(players=[pinned()], **keys)._setup.warnings
    assert "'own' has no {history}" in warning
