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
GREEDY = {"temperature": 0}


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    port, log = free_port(), tmp_path_factory.mktemp("llama") / "log"
    command = [SERVER, "-m", MODEL, "--host", "127.0.0.1", "--port", str(port), "-c", "2048"]
    # The budget ends a thought that would take minutes.
    command += ["-t", "1", "-np", "1", "--reasoning", "on", "--reasoning-budget", "64"]
    with real_server(command, port, log) as url:
        yield SimpleNamespace(url=url)


def test_too_few_tokens_stop_the_run_and_the_setting_is_named(llama, tmp_path):
    with pytest.raises(pdflow.PlayError, match=r"while thinking\. Raise max_new_tokens from 32"):
        play(llama, GREEDY, {"out": tmp_path / "run"})


def test_reasoning_is_kept_apart_from_the_reply_that_is_played(llama, tmp_path):
    run = play(llama, GREEDY | {"max_new_tokens": 300}, {"out": tmp_path / "run"})
    decision = "plain/lab/t4t/1/1/1"
    (attempt,) = call_json("audit", run.path, decision)["attempts"]
    thought, reply = attempt["reasoning"], attempt["reply"]
    assert len(thought.split()) > 20 and thought not in reply and "think>" not in thought + reply
    assert moves(run) == [(attempt["action"], "ok")]
    assert thought.strip().split("\n")[0] in call("audit", run.path, decision).stdout
    assert run.tokens >= attempt["prompt_tokens"] + 64
    assert pdflow.replay(run).digest == run.digest


def test_choice_is_refused_since_it_scores_no_prompt(llama, tmp_path):
    with pytest.raises(pdflow.InputError, match="gives no prompt_logprobs"):
        play(llama, {"mode": "choice"}, {"out": tmp_path / "run"})
