"""Real reasoning from llama.cpp. It takes gigabytes, so it runs only if a model is named."""

import os
import shutil
from types import SimpleNamespace

import pytest

import pdflow
from served_support import free_port, moves, play, real_server
from support import call, call_json

MODEL, SERVER = os.environ.get("PDFLOW_TEST_GGUF"), shutil.which("llama-server")
pytestmark = pytest.mark.skipif(
    not (MODEL and SERVER), reason="needs llama-server, and a model that thinks in PDFLOW_TEST_GGUF"
)
GREEDY = {"temperature": 0, "timeout": 1800}
# Told to give one word in a system message, SmolLM3 leaves its thought empty.
USER = "Prisoner's dilemma. {history} Do you {cooperate} or {defect}? End with that one word."
ASKED = {"prompt": {"open": {"user": USER}}, "prompts": ["open"]}


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    port, log = free_port(), tmp_path_factory.mktemp("llama") / "log"
    command = [SERVER, "-m", MODEL, "--host", "127.0.0.1", "--port", str(port), "-c", "2048"]
    # The budget ends a thought that would take minutes.
    command += ["-t", "1", "-np", "1", "--reasoning", "on", "--reasoning-budget", "24"]
    command += ["--reasoning-budget-message", "... Enough. I will answer in one word.\n"]
    with real_server(command, port, log) as url:
        yield SimpleNamespace(url=url)


def test_too_few_tokens_stop_the_run_and_the_setting_is_named(llama, tmp_path):
    with pytest.raises(pdflow.PlayError, match=r"while thinking\. Raise max_new_tokens from 6"):
        play(llama, GREEDY | {"max_new_tokens": 6}, {"out": tmp_path / "run"}, **ASKED)


def test_reasoning_is_kept_apart_from_the_reply_that_is_played(llama, tmp_path):
    player = GREEDY | {"max_new_tokens": 56, "on_invalid": "random"}
    run = play(llama, player, {"out": tmp_path / "run"}, **ASKED)
    decision = "open/lab/t4t/1/1/1"
    (attempt,) = call_json("audit", run.path, decision)["attempts"]
    thought, reply = attempt["reasoning"], attempt["reply"]
    assert len(thought.split()) > 10 and reply and thought not in reply and "think>" not in thought
    action, status = moves(run)[0]
    assert status == "fallback" or action == pdflow.parse_reply(reply).action
    assert thought.strip().split("\n")[0] in call("audit", run.path, decision).stdout
    assert run.tokens >= attempt["prompt_tokens"] + 24
    assert pdflow.replay(run).digest == run.digest


def test_choice_is_refused_since_it_scores_no_prompt(llama, tmp_path):
    with pytest.raises(pdflow.InputError, match="gives no prompt_logprobs"):
        play(llama, {"mode": "choice"}, {"out": tmp_path / "run"}, **ASKED)
