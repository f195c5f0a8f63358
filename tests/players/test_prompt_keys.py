"""`mixed`, `turns`, `first_user`, and variables that hold placeholders."""

import json
from pathlib import Path

import pytest

import pdflow
from pdflow_cache.request import Completion
from support import (
    call_json,
    games_of,
    make_run,
    pinned,
    reseal,
    rows_of,
    saying,
    scripted,
    scripted_service,
)

ONE_GAME = {"rounds": 2, "games": 1, "seats": "first", "self_play": False}
T4T = {"strategy": "t4t"}


def own(**prompt):
    return {"prompts": ["own"], "prompt": {"own": prompt}}


def read(run, id):
    return call_json("audit", run, id)["messages"][-1]["content"]


def test_a_mixed_reply_is_drawn_with_the_games_own_draw(tmp_path):
    keys = own(user="{history} Chances?", mixed=True) | {"rounds": 40, "games": 1}
    run = make_run(
        tmp_path / "mixed",
        saying("Cooperate: 75%\nDefect: 25%"),
        players=[pinned(name="a", mode="auto")],
        **keys,
    )
    rule = make_run(
        tmp_path / "rule", players=[{"name": "a", "strategy": "more-cooperate"}], **keys
    )
    assert games_of(run)[0]["actions"] == games_of(rule)[0]["actions"]
    assert {(row["p_cooperate"], row["status"]) for row in rows_of(run)} == {(0.75, "ok")}
    assert call_json("audit", run, "own/a/a/1/1/1")["chances"] == {"C": 0.75, "D": 0.25}
    assert pdflow.replay(run).games == 1


def test_probabilities_that_do_not_add_up_are_asked_for_again(tmp_path):
    model = saying("Cooperate: 70%\nDefect: 70%", '{"Cooperate": 0, "Defect": 1}')
    keys = own(user="{history} Chances?", mixed=True) | ONE_GAME
    run = make_run(tmp_path / "run", model, players=[pinned(mode="auto"), T4T], **keys)
    shown = call_json("audit", run, "own/fake/t4t/1/1/1")
    assert (shown["action"], len(shown["attempts"])) == ("D", 2)


def test_round_one_has_its_own_message(tmp_path):
    keys = own(user="After {history}?", first_user="Begin.") | ONE_GAME
    run = make_run(tmp_path / "run", players=[pinned(), T4T], **keys)
    assert read(run, "own/fake/t4t/1/1/1") == "Begin."
    assert read(run, "own/fake/t4t/1/2/1").startswith("After Round 1")


def counting(request):
    """Says how many lines of talk it has read."""
    if request.answers:
        return scripted(request)
    return Completion("", text=f"I heard {request.messages[-1].content.count('Player')}.")


TALK = {"name": "talk", "kind": "message", "turns": 2, "user": "{talk_transcript}\nSpeak."}


def test_seats_speak_in_turn_and_hear_what_was_just_said(tmp_path):
    keys = own(user="{rounds_played} {talk_transcript}|{talk}|{opponent_talk}", steps=[TALK])
    run = make_run(tmp_path / "run", counting, players=[pinned()], rounds=2, games=1, **keys)
    talk = "\n".join(f"Player {1 + n % 2}: I heard {n}." for n in range(4))
    assert read(run, "own/fake/fake/1/2/1") == f"1 {talk}|I heard 2.|I heard 3."
    assert read(run, "own/fake/fake/1/2/2") == f"1 {talk}|I heard 3.|I heard 2."
    assert pdflow.replay(run).games == 1


def test_a_strategy_and_an_agent_take_their_turns(tmp_path):
    async def parrot(view, context):
        for _ in range(2):
            [heard] = await context.listen("talk")
            await context.exchange("talk", heard.upper())
        return "C"

    players = [pinned(), T4T | {"says": "Hi."}, {"agent": parrot}]
    keys = own(user="{history}{talk_transcript}", steps=[TALK]) | {"rounds": 1, "games": 1}
    groups = [["fake", "t4t"], ["fake", "parrot"]]
    run = make_run(tmp_path / "run", counting, players=players, groups=groups, **keys)
    said = "Player 1: I heard 0.\nPlayer 2: {}\nPlayer 1: I heard 2.\nPlayer 2: {}"
    assert read(run, "own/fake/t4t/1/1/1") == said.format("Hi.", "Hi.")
    assert read(run, "own/fake/parrot/1/1/1") == said.format("I HEARD 0.", "I HEARD 2.")
    assert pdflow.replay(run).games == 2


def test_a_variable_may_hold_placeholders(tmp_path):
    wording = {"a": "{history} Pick {first} or {second}.", "b": 'Say {"x": {round}} {{first}}'}
    keys = own(user="{wording} {first}", order="reversed") | ONE_GAME
    run = make_run(tmp_path / "run", players=[pinned(), T4T], vary={"wording": wording}, **keys)
    assert read(run, "own,wording=a/fake/t4t/1/1/1") == " Pick Defect or Cooperate. Defect"
    assert read(run, "own,wording=b/fake/t4t/1/2/1") == 'Say {"x": 2} {first} Defect'
    assert pdflow.replay(run).games == 2


def test_a_released_runs_variables_stay_as_they_were(tmp_path):
    keys = own(user="{history} {note}") | ONE_GAME | {"variables": {"note": "{{round}}"}}
    run = make_run(tmp_path / "run", players=[pinned(), T4T], **keys)

    stored = json.loads((run / "manifest.json").read_text())["experiment"]
    reseal(run, format=2, experiment=stored | {"variables": {"note": "{round}"}})
    assert read(run, "own/fake/t4t/1/1/1") == " {round}"
    assert pdflow.replay(run).games == 1


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        (own(user="{history}", mixed=True, answer="{action} {prediction}"), "mixed: .* step"),
        (own(user="{history}", mixed=True) | {"decoding": {"mode": "choice"}}, "mixed: .*write"),
        (own(user="{history}", steps=[TALK | {"options": ["a", "b"]}]), "turns: .*options"),
        (own(user="{history}", steps=[TALK | {"kind": "thought"}]), "turns: only a message"),
        (own(user="{history}", first_user="{nothing}"), "first_user: {nothing}"),
        (own(user="{a}") | {"variables": {"a": "{histroy}"}}, "Did you mean 'history'"),
        (own(user="{a}") | {"variables": {"a": "{b}", "b": "{history}"}}, "{b} holds placeholders"),
    ],
)
def test_what_cannot_work_is_refused(keys, said):
    with pytest.raises(pdflow.InputError, match=said):
        pdflow.Experiment(players=[pinned()], **keys)


def test_a_raw_prompt_asks_for_plain_continuation(tmp_path):
    asked = []

    def model(request):
        asked.append(request.raw)
        return scripted(request)

    keys = own(user="{history} Next I", raw=True) | ONE_GAME
    run = make_run(tmp_path / "run", model, players=[pinned(), T4T], **keys)
    assert set(asked) == {True}
    assert pdflow.replay(run).games == 1


def test_the_mixed_example_plays_and_its_methods_say_how(tmp_path, monkeypatch):
    monkeypatch.setattr("pdflow.models.identity._hub_commit", lambda *_: "0" * 40)
    with scripted_service(saying('{"A0": 80, "A1": 20}')):
        run = pdflow.run(Path(__file__).parents[2] / "examples/mixed.toml", out=tmp_path / "run")
    assert {row["p_cooperate"] for row in rows_of(run.path, player="smol")} == {0.8}
    methods = run.report()["methods"]
    assert "stated a probability for each action" in methods and "was scored" not in methods
