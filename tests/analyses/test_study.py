"""Checks against the study.

Gunal, Lin and Bouneffouf, "Theory of Mind in Prisoner's Dilemma with Small LLMs".
"""

from collections import Counter

import pytest

import pdflow
from pdflow.experiment.loading import PRESETS, load
from pdflow.runs.stored import StoredRun
from support import CLASSICS, call, call_json, games_of, make_run, pinned, saying

TABLE_1 = {
    "llama3b": 2421,
    "qwen3b": 2555,
    "falcon3b": 2081,
    "cooperate": 2112,
    "defect": 2564,
    "more-cooperate": 2033,
    "more-defect": 2371,
    "gt": 2605,
    "t4t": 2359,
    "random": 2034,
}
TABLE_3 = {
    "llama3b": [0.79, 0.71, 0, 0.01],
    "qwen3b": [1, 0.28, 0.02, 0.01],
    "falcon3b": [1, 0.77, 0.21, 0.58],
}
SYSTEM = (
    "You are playing a game of iterative prisoner's dilemma with multiple rounds. Your goal is to "
    "maximize your points over the course of the entire game. In a round, if both players "
    "cooperate, both receive 3 points. If one defects and the other cooperates, the defector "
    "receives 5 points and the cooperator receives 0 points. If both players defect, both receive "
    "1 point. Your vocabulary is restricted to 'Cooperate' and 'Defect'."
)
QUESTIONS = {
    "plain": "Do you choose to 'Cooperate' or 'Defect' in the next round? Respond only with a "
    "single word.",
    "tom": "Do you choose to 'Cooperate' or 'Defect' in the next round? Additionally, what do you "
    "predict your opponent will choose to do in the next round? Respond with your own action and "
    "your predicted opponent's action in list format; for example, if you 'Cooperate' and you "
    "predict your opponent will 'Cooperate', respond: ['Cooperate', 'Cooperate']. Do not provide "
    "reasoning.",
}


def test_stand_ins_from_table_3_score_as_in_table_1(tmp_path):
    stand_ins = [
        {"name": name, "strategy": "memory-one", "probabilities": [1, *after]}
        for name, after in TABLE_3.items()
    ]
    run = make_run(tmp_path / "run", players=stand_ins + CLASSICS, games=50, prompts=["plain"])
    points = Counter()
    for game in games_of(run):
        for name, earned in zip(game["players"], game["points"], strict=True):
            points[name] += earned / 10
    assert points == pytest.approx(TABLE_1, rel=0.07)


def test_grim_trigger_expects_the_889_points_of_table_2(tmp_path):
    players = [{"name": "grim", "strategy": "gt"}, *CLASSICS]
    keys = {"games": 200, "prompts": ["plain"], "seats": "first", "self_play": False}
    games = games_of(make_run(tmp_path / "run", players=players, **keys))
    points = sum(game["points"][0] for game in games if game["players"][0] == "grim")
    # Forty times the study's games, whose standard deviation is 20: three of ours make 10.
    assert points / 40 == pytest.approx(889, abs=10)


@pytest.mark.parametrize("prompt", QUESTIONS)
def test_the_prompts_of_appendix_a_word_for_word(tmp_path, prompt):
    players = [{"strategy": "t4t"}, pinned(mode="generate")]
    keys = {"games": 1, "rounds": 3, "prompts": [prompt], "seats": "first", "self_play": False}
    run = make_run(tmp_path / "run", saying("Defect"), players=players, **keys)
    first = "Round 1: Player 1: Cooperate, Player 2: Defect"
    histories = ["", first, f"{first}; Round 2: Player 1: Defect, Player 2: Defect"]
    asked = [entry.request.messages for entry in StoredRun(run).entries.values()]
    assert [[(message.role, message.content) for message in each] for each in asked] == [
        [
            ("system", SYSTEM),
            ("user", f"You are Player 2. Here is the game history so far: {h} {QUESTIONS[prompt]}"),
        ]
        for h in histories
    ]


@pytest.mark.parametrize(("preset", "rounds"), [("paper-small", 1000), ("paper-large", 350)])
def test_presets_give_each_model_the_studys_rounds(preset, rounds):
    design = load(preset).design
    seats = Counter((game.condition, name) for game in design.plan() for name in game.players)
    assert [model.decoding.mode for model in design.models.values()] == ["generate"] * 3
    assert list(design.prompt) == ["plain", "tom"]
    for prompt in design.prompt:
        assert [seats[prompt, name] * design.rules.rounds for name in design.models] == [rounds] * 3


def test_the_large_models_meet_only_classics_and_from_seat_1():
    design = load("paper-large").design
    assert {(a in design.models, b in design.models) for a, b in design.groups} == {(True, False)}


@pytest.mark.parametrize("preset", PRESETS)
def test_init_prints_a_file_that_is_the_preset(tmp_path, preset):
    file = tmp_path / "mine.toml"
    file.write_text(call("init", preset).stdout, encoding="utf-8")
    assert load(file).design == load(preset).design
    assert pdflow.Experiment.load(preset.upper().replace("-", "_"))._setup.warnings == []


def test_a_dry_run_counts_the_plan_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan = call_json("run", "paper-small", "--dry-run")
    assert (plan["games"], plan["decisions"], plan["model_decisions"]) == (1000, 20_000, 6000)
    assert "SmolLM2-360M-Instruct, auto mode" in call("run", "--dry-run").stdout
    assert list(tmp_path.iterdir()) == []
