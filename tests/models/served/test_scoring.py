"""`choice` mode on a server."""

import math

import pytest

import pdflow
from pdflow.errors import InputError
from pdflow.models.served.scoring import Token, scores
from served_support import answer, honest, logprob, moves, play, records, refusal, vllm

CHOICE = {"mode": "choice"}


@pytest.mark.parametrize(
    ("opening", "tokens"),
    [
        ("", [["Coo", "per", "ate"], ["Def", "ect"]]),
        ("I choose to", [[" Coo", "per", "ate"], [" Def", "ect"]]),
    ],
)
def test_an_answers_score_is_that_of_its_own_tokens(server, opening, tokens):
    server.script = vllm
    prompt = {"own": {"extends": "plain", "opening": opening}}
    run = play(server, CHOICE, prompt=prompt, prompts=["own"])
    c, d = expected = [sum(map(logprob, each)) for each in tokens]
    assert records(run, "completions.jsonl")[0]["completion"]["scores"] == expected
    assert run.rows()[0]["p_cooperate"] == pytest.approx(1 / (1 + math.exp(d - c)))
    assert pdflow.replay(run).digest == run.digest


def spelled(*texts):
    return [Token(text or "part", text, -1.0) for text in texts]


@pytest.mark.parametrize(
    ("answers", "prompts", "expected"),
    [
        (["'C'", "'D'"], [("a", ":'", "C", "'"), ("a", ":", "'D'")], (-3, -2)),
        ([" Go on", " No"], [("a", "Go", "on"), ("a", "No")], (-2, -1)),
        (["合", "背"], [("a", "", "合"), ("a", "", "", "背")], (-2, -3)),
    ],
    ids=["a token across the start", "spaces not decoded", "parts of a character"],
)
def test_all_answers_are_scored_from_one_place(answers, prompts, expected):
    assert scores(answers, [spelled(*each) for each in prompts]) == expected


@pytest.mark.parametrize("player", [CHOICE, {"on_invalid": "choice"}])
@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (honest, "gives no prompt_logprobs"),
        (lambda body: refusal(400, "Unknown parameter: 'prompt_logprobs'"), "Unknown parameter"),
        (lambda body: vllm(body, "<end>"), "does not end in the answer"),
    ],
)
def test_a_server_that_cannot_score_is_refused_before_any_move(server, player, script, reason):
    server.script = script
    with pytest.raises(InputError, match=f'{reason}.*exact probability.*mode = "generate"'):
        play(server, player, {"batch_size": 1}, games=3)
    assert all("prompt_logprobs" in seen.body for seen in server.seen)


def test_scores_can_stand_in_for_an_unreadable_reply(server):
    server.script = lambda body: vllm(body) if "prompt_logprobs" in body else answer("Hm")
    run = play(server, {"on_invalid": "choice"})
    assert moves(run)[0][1] == "fallback" and run.rows()[0]["valid_mass"] > 0
