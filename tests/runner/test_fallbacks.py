"""A coin never plays for a model unasked: the run stops, or the model is asked again."""

import asyncio
import random

import pytest

import pdflow
from pdflow_cache.request import Completion
from support import CLASSICS, call, call_json, rows_of, scripted_service, write_toml

SERVED = {"model": "lab", "base_url": "http://127.0.0.1:1/v1"}


def run(folder, code, *flags, **keys):
    file = write_toml(folder / "e.toml", [SERVED | keys, *CLASSICS])
    return call("run", file, "--out", folder / "run", *flags, code=code)


@pytest.mark.parametrize(
    ("text", "finish", "cause", "setting"),
    [
        ("<think>Let me see", "length", "cut off while thinking", "max_new_tokens"),
        ("", "length", "cut off while thinking", "max_new_tokens"),
        ("好的，我现在需要考虑", "length", "cut off before it answered", "max_new_tokens"),
        ("Betray", "stop", "words other than 'Cooperate'", "aliases"),
        ("我选择合作", "stop", "another language", 'on_invalid = "ask"'),
    ],
)
def test_a_run_of_unreadable_replies_stops_early(text, finish, cause, setting, tmp_path):
    with scripted_service(lambda _: Completion(text=text, finish_reason=finish)) as sent:
        said = run(tmp_path, 1).stderr
        assert repr(text) in said and cause in said and setting in said
        assert 0 < (paid := len(sent)) < 300
        assert run(tmp_path, 1).stderr == said and len(sent) == paid


@pytest.mark.parametrize(
    ("game", "cause"),
    [("rock-paper-scissors", "none of the game's actions"), ("trust", "one move plainly")],
)
def test_the_stop_fits_any_game(game, cause, tmp_path):
    def experiment(**keys):
        file = write_toml(tmp_path / "e.toml", [SERVED | keys, {"strategy": "uniform"}], rounds=2)
        file.write_text(f'game.name = "{game}"\n{file.read_text()}')
        return file

    with scripted_service(lambda _: Completion(text="Betray")):
        said = call("run", experiment(), "--out", tmp_path / "run", code=1).stderr
        assert cause in said and "aliases" not in said and "Cooperate" not in said
        call("run", experiment(on_invalid="random"), "--out", tmp_path / "run")
    named = said.partition("The reply at ")[2].partition(": ")[0]
    assert named in {row["id"] for row in pdflow.load_run(tmp_path / "run").rows()}


def test_the_stop_names_every_model_at_fault_and_no_other(tmp_path):
    said = {"one": "Betray", "two": "Defect", "three": "<think>Well"}
    file = write_toml(tmp_path / "e.toml", [SERVED | {"model": name} for name in said], rounds=2)
    with scripted_service(lambda request: Completion(text=said[request.model.name])):
        error = call("run", file, "--out", tmp_path / "run", code=1).stderr
    assert "one: " in error and "three: " in error and "two: " not in error
    assert "words other than" in error and "cut off while thinking" in error


def test_whether_it_stops_does_not_depend_on_the_schedule(tmp_path):
    async def answer(request):
        for _ in range(delays.randrange(20)):
            await asyncio.sleep(0)
        return Completion(text="Defect" if random.Random(request.key).random() < 0.4 else "Hm")

    said = set()
    for seed in range(3):
        delays = random.Random(seed)
        with scripted_service(answer):
            said.add(run(tmp_path, 1, "--cache", tmp_path / str(seed)).stderr)
    assert len(said) == 1


def play(folder, answer, player, **keys):
    experiment = pdflow.Experiment(
        players=[SERVED | player, {"strategy": "t4t"}],
        **{"rounds": 2, "games": 1, "prompts": ["plain"], "pairings": "models-vs-classics"} | keys,
    )
    with scripted_service(answer) as sent:
        return pdflow.run(experiment, out=folder / "run").path, sent


def test_a_chosen_coin_plays_on(tmp_path):
    path, _ = play(tmp_path, lambda _: Completion(text="Hm"), {"on_invalid": "random"})
    assert {row["status"] for row in rows_of(path, player="lab")} == {"fallback"}


@pytest.mark.parametrize(("second", "status"), [("Defect", "asked"), ("Non", "fallback")])
def test_ask_shows_the_model_its_reply(second, status, tmp_path):
    def answer(request):
        return Completion(text=second if len(request.messages) > 2 else "Je le trahis.")

    path, sent = play(tmp_path, answer, {"on_invalid": "ask", "retries": 1})
    asked = next(request for request in sent if len(request.messages) > 2)
    assert [m.role for m in asked.messages] == ["system", "user", "assistant", "user"]
    assert asked.messages[2].content == "Je le trahis."
    assert "'Cooperate' or 'Defect'" in asked.messages[3].content
    rows = rows_of(path, player="lab")
    assert {row["status"] for row in rows} == {status}
    assert status == "fallback" or {row["action"] for row in rows} == {"D"}
    assert pdflow.replay(path).games == 2
    attempts = call_json("audit", path, rows[0]["id"])["attempts"]
    assert [bool(each["follow_up"]) for each in attempts] == [False, False, True]
    assert len(call_json("audit", path, "--status", status)) == 4


def test_a_relabelled_prompt_states_the_rules_in_its_labels_alone(tmp_path):
    own = {"own": {"extends": "plain", "labels": ["Kiwi", "Plum"]}}
    _, sent = play(tmp_path, lambda _: Completion(text="Kiwi"), {}, prompts=["own"], prompt=own)
    text = " ".join(message.content for request in sent for message in request.messages).lower()
    assert "if both players choose 'kiwi', both receive 3 points" in text
    assert "cooperat" not in text and "defect" not in text
