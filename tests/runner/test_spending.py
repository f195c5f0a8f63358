"""Nothing is paid twice, and the bill is known: draining, the dry run and the tokens used."""

import os
import signal
import subprocess
import threading

import pytest

import pdflow
from pdflow.errors import PlayError
from served_support import SMALL, answer, honest, lab, refusal, scripted_server, tokens, vllm
from support import call, call_json, command, pinned, saying, scripted_service, write_toml

T4T = {"strategy": "t4t"}


@pytest.mark.parametrize("rounds", [1, 14], ids=["short", "with a check for cut prompts"])
def test_replies_on_their_way_are_kept_when_another_player_fails(server, rounds):
    sent, failed = threading.Barrier(4), threading.Event()

    def is_opening(body):
        return tokens(body) < 250 and not failed.is_set()

    def slow(body):
        if is_opening(body):
            sent.wait(30)
            failed.wait(30)
        return honest(body)

    with scripted_server() as other:
        server.script = slow
        other.script = lambda body: (sent.wait(30), refusal(402))[1]
        players = [lab(server), lab(other, name="broke", temperature=0), T4T]
        keys = SMALL | {"games": 3, "rounds": rounds, "pairings": "models-vs-classics"}
        experiment = pdflow.Experiment(players=players, **keys)
        # The replies come only once the run says that it waits for them.
        with pytest.MonkeyPatch.context() as patch, pytest.raises(PlayError, match="no quota"):
            patch.setattr("warnings.warn", released_by(failed))
            pdflow.run(experiment)
        paid = [seen.body for seen in server.seen if tokens(seen.body) < 250]
        other.script, server.seen = honest, []
        pdflow.run(experiment)
    assert len(paid) == 3 and not [seen for seen in server.seen if seen.body in paid]


def released_by(event):
    return lambda notice, **_: "on their way" in notice and event.set()


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize(("presses", "cached"), [(1, 3), (2, 0)])
def test_a_first_ctrl_c_keeps_what_is_paid_for_and_a_second_ends_at_once(
    server, tmp_path, presses, cached
):
    sent, answer_now = threading.Barrier(4), threading.Event()
    server.script = lambda body: (sent.wait(60), answer_now.wait(60), honest(body))[2]
    file = write_toml(tmp_path / "study.toml", [lab(server), T4T], **SMALL | {"games": 5})
    line = command("run", file, "--batch-size", 3)
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        sent.wait(60)
        process.send_signal(signal.SIGINT)
        assert "Waiting for the replies on their way (3)" in process.stderr.readline()
        answer_now.set() if presses == 1 else process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read()[:12]) == (130, "Interrupted.")
    answer_now.set()
    assert (call_json("run", file, "--dry-run")["cached"], len(server.seen)) == (cached, 3)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_a_first_ctrl_c_keeps_a_what_ifs_reply_too(server, tmp_path):
    file = study(tmp_path, lab(server))
    whatif = ("whatif", pdflow.run(file).path, "plain/lab/t4t/1/1/1", "--play", "C")
    sent, answer_now = threading.Barrier(2), threading.Event()
    server.script = lambda body: (sent.wait(60), answer_now.wait(60), honest(body))[2]
    line = command(*whatif, "--experiment", file)
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        sent.wait(60)
        process.send_signal(signal.SIGINT)
        said = process.stderr.readline()
        answer_now.set()
        assert ("on their way (1)" in said, process.wait(60)) == (True, 130)
    assert call_json(*whatif)["computed"] == 0


TALK = """
[prompt.talk]
extends = "plain"
conversation = true
steps = [
  { name = "plan", kind = "thought", user = "Think." },
  { name = "note", kind = "message", user = "Say.", options = ["Yes", "No", "Maybe"] },
  { name = "guess", kind = "prediction", user = "Will they {cooperate}?" },
  { name = "sum", kind = "question", user = "Points?", expect = "{total}" },
]
"""


def study(tmp_path, player, prompt="plain", **keys):
    file = tmp_path / "study.toml"
    write_toml(file, [player, T4T], **SMALL | {"prompts": [prompt], "rounds": 2} | keys)
    if prompt == "talk":
        file.write_text(file.read_text() + TALK)
    return file


@pytest.mark.parametrize("prompt", ["tom", "talk"])
@pytest.mark.parametrize("is_served", [True, False])
@pytest.mark.parametrize(
    "decoding",
    [
        {"mode": "choice"},
        {"mode": "generate", "on_invalid": "defect", "temperature": 0},
        {"mode": "generate", "on_invalid": "choice", "retries": 1},
        {"mode": "generate", "on_invalid": "ask", "retries": 1},
    ],
    ids=str,
)
def test_a_model_that_never_answers_takes_just_the_most_requests(
    server, tmp_path, monkeypatch, prompt, is_served, decoding
):
    monkeypatch.setattr("pdflow.runner.fallbacks.FallbackMonitor.check", lambda _: None)
    server.script = lambda body: vllm(body) if "prompt_logprobs" in body else answer("")
    file = study(tmp_path, (lab(server) if is_served else pinned()) | decoding, prompt)
    plan = call_json("run", file, "--dry-run")
    if is_served:
        done, sent = pdflow.run(file), server.seen
    else:
        with scripted_service(saying("")) as sent:
            done = pdflow.run(file)
    assert (plan["cached"], plan["requests_at_most"]) == (0, len(sent))
    warm = call_json("run", file, "--dry-run")
    assert (warm["cached"], warm["requests_at_most"], warm["tokens"]) == (done.computed, 0, 0)


@pytest.mark.parametrize(
    "keys", [{"rounds": 16}, {"rounds": 16, "history_window": 3}, {"end_probability": 0.3}], ids=str
)
def test_the_plan_foretells_what_a_stopped_run_still_takes(server, tmp_path, keys):
    server.script = lambda body: honest(body) if len(server.seen) <= 6 else refusal(402)
    player = lab(server, retries=0, max_new_tokens=2)
    file = study(tmp_path, player, **{"games": 4, "rounds": 9} | keys)
    call("run", file, "--batch-size", 1, code=1)
    server.script, server.seen = honest, []
    plan, done = call_json("run", file, "--dry-run"), call_json("run", file)
    assert plan["cached"] > 0 and plan["requests_at_most"] == len(server.seen)
    assert done["tokens"] == sum(tokens(seen.body) + 2 for seen in server.seen)
    assert done["usage"]["lab"]["reply_tokens"] == 2 * len(server.seen)
    assert plan["tokens"] == pytest.approx(done["tokens"], rel=0.15)


def test_a_dry_run_needs_no_key_and_makes_no_file(server, tmp_path):
    file = study(tmp_path, lab(server, api_key_env="UNSET"))
    assert "0 cached, at most 6 to send" in call("run", file, "--dry-run").stdout
    assert (list(tmp_path.iterdir()), server.seen) == ([file], [])


def test_reasoning_that_only_the_total_counts_is_counted(server, tmp_path):
    usage = {"prompt_tokens": 100, "completion_tokens": 2, "total_tokens": 402}
    server.script = lambda body: (200, answer()[1] | {"usage": usage}, {})
    file = study(tmp_path, lab(server), rounds=1)
    assert [pdflow.run(file, out=out).tokens for out in ("cold", "warm")] == [402, 0]
