"""Served models, against a scripted server."""

import json
import subprocess
import sys
import threading
import time
import traceback
from email.utils import formatdate

import pytest

from pdflow.errors import InputError, PlayError
from pdflow.models.served.responses import Keys, read_error
from served_support import (
    HANG_UP,
    KEY,
    answer,
    first,
    honest,
    moves,
    on_disk,
    play,
    records,
    refusal,
    scripted_server,
    tokens,
)

pytestmark = pytest.mark.filterwarnings("ignore:lab at http", "ignore:Waiting for the replies")


def test_every_setting_is_sent_and_what_the_server_reports_is_recorded(server):
    run = play(server, decoding={"temperature": 0.7, "max_new_tokens": 9})
    (seen,), (entry,) = server.seen, records(run, "completions.jsonl")
    assert seen.path == "/v1/chat/completions"
    assert seen.body == {
        "model": "lab",
        "messages": entry["request"]["messages"],
        "temperature": 0.7,
        "top_p": 1.0,
        "n": 1,
        "seed": entry["request"]["sampling"]["seed"],
        "max_tokens": 9,
    }
    reported = [entry["completion"][k] for k in ("prompt_tokens", "reply_tokens", "served_model")]
    assert reported == [tokens(seen.body), 2, "lab-7b-q4"]
    assert moves(run) == [("D", "ok")]


def test_top_k_is_sent_when_it_is_set(server):
    play(server, {"top_k": 5})
    assert server.seen[0].body["top_k"] == 5


@pytest.mark.parametrize(
    ("name", "number", "action"),
    [("lab/model@main", "", "C"), ("/a/folder", "7e57", "C"), ("/a/folder", "chatcmpl-7e57", "D")],
)
def test_a_reply_that_transformers_serve_did_not_sample_is_never_played(
    server, name, number, action
):
    def script(body):
        sampled = json.loads(body.get("generation_config", "{}")).get("do_sample")
        text = str(body["seed"]) if body["temperature"] > 2 else "Cooperate"
        status, content, _ = answer(text if sampled else "Defect", model=name)
        return status, content | {"id": number}, {"X_Request_ID": "7e57"}

    server.script = script
    assert moves(play(server, rounds=2)) == [(action, "ok")] * 2


def test_a_transformers_serve_that_cannot_sample_plays_only_greedy_moves(server):
    def script(body):
        status, content, headers = answer(model="lab/model@main")
        return status, content | {"id": "7e57"}, headers

    server.script = script
    for _ in range(2):  # nothing was cached the first time
        with pytest.raises(PlayError, match=r"ignores the temperature.*--continuous-batching"):
            play(server, games=3)
    assert moves(play(server, {"temperature": 0})) == [("D", "ok")]


def test_a_model_that_wants_max_completion_tokens_gets_it_from_then_on(server):
    wanted = refusal(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
    server.script = lambda body: wanted if "max_tokens" in body else honest(body)
    assert moves(play(server, rounds=2)) == [("D", "ok")] * 2
    assert [seen.body.get("max_completion_tokens") for seen in server.seen] == [None, 32, 32]


@pytest.mark.parametrize(
    "reply",
    [
        answer(None, "length", reasoning_content="Defect"),
        answer("", "length", reasoning="Defect"),
        answer([{"type": "thinking", "text": "Defect"}]),
    ],
)
def test_reasoning_is_never_the_answer(server, reply):
    server.script = lambda body: reply
    assert moves(play(server, {"on_invalid": "cooperate"})) == [("C", "fallback")]


def test_two_servers_that_share_a_model_name_share_no_answers(server):
    with scripted_server() as other:
        other.script = lambda body: answer("Cooperate")
        assert [moves(play(each)) for each in (server, other)] == [[("D", "ok")], [("C", "ok")]]


@pytest.mark.parametrize(
    "fault",
    [
        *(refusal(status) for status in (408, 429, 500, 502, 503)),
        HANG_UP,
        (200, '{"choices": [', {"Content_Length": 999}),
        (200, '{"choices": [', {}),
        (200, {"choices": []}, {}),
        refusal(200, "upstream failed"),
        *(answer("Cooperate", reason) for reason in ("abort", "aborted", "error")),
        answer("Cooperate", "insufficient_system_resource"),
        (200, {"error": {"code": 502, "message": "Provider returned error"}}, {}),
        answer(None, None),
        answer(7),
    ],
)
def test_a_passing_fault_is_tried_again_and_never_played(server, fault):
    server.script = first(fault, fault)
    assert moves(play(server, {"retries": 0})) == [("D", "ok")]
    assert [seen.body for seen in server.seen] == [server.seen[0].body] * 3


def test_a_time_out_is_tried_again(server):
    retried = threading.Event()

    def script(body):
        if len(server.seen) > 1:
            retried.set()
            return honest(body)
        retried.wait(30)
        return answer("Cooperate")

    server.script = script
    assert moves(play(server, {"timeout": 1})) == [("D", "ok")]


@pytest.mark.parametrize(
    ("fault", "tries", "words"),
    [
        (refusal(502, "loading"), 7, r"502 \(loading\), at the last of 7 tries"),
        (HANG_UP, 7, "hung up"),
        (refusal(429, Retry_After=86400), 1, "pause of 86,400 seconds"),
        (refusal(401), 1, "401.*api_key_env"),
        (refusal(400, "API key not valid. Please pass a valid API key."), 1, "400.*api_key_env"),
        (refusal(500, "Unknown error"), 7, "server's log"),
        (refusal(500, "Context size has been exceeded."), 7, "context is full.*history_window"),
        (refusal(404), 1, "404.*model's name"),
        (refusal(400, "maximum context length is 512 tokens"), 1, "too long.*history_window"),
        (refusal(500, "the request exceeds the available context size"), 1, "too long"),
        (refusal(422, "Unexpected fields: top_k"), 1, "422.*top_k"),
        ((200, "<html>Cooperate</html>", {}), 1, "no chat completion"),
    ],
)
def test_a_lasting_fault_stops_the_run_which_can_be_resumed(server, fault, tries, words):
    server.script = lambda body: honest(body) if len(server.seen) == 1 else fault
    with pytest.raises(PlayError, match=f"plain/lab/t4t/1/2/1: lab at {server.url} .*{words}"):
        play(server, rounds=3)
    assert len(server.seen) == 1 + tries
    server.script = honest
    run = play(server, rounds=3)
    assert (run.computed, moves(run)) == (2, [("D", "ok")] * 3)


def test_retry_after_holds_back_every_request(server):
    server.script = first(refusal(429, Retry_After=1.5))
    play(server, {"rate_limit": 2}, games=2)
    assert len(server.seen) == 3
    assert server.seen[1].at - server.seen[0].at >= 1.5


def test_retry_after_may_be_a_date_or_nonsense():
    def seconds(value):
        return read_error(429, "", {"retry-after": value}, Keys()).retry_after

    assert 50 < seconds(formatdate(time.time() + 60, usegmt=True)) <= 60
    assert [seconds(value) for value in ("soon", "-1", "nan", "inf", "")] == [0] * 5


def test_rate_limit_counts_retries(server):
    server.script = first(*[refusal(500)] * 5)
    began = time.monotonic()
    play(server, {"rate_limit": 10})
    assert len(server.seen) == 6
    assert server.seen[-1].at - began >= 0.5


def test_concurrency_is_bounded_and_used(server):
    three, inside, counts = threading.Barrier(3), [], []

    def script(body):
        inside.append(body)
        counts.append(len(inside))
        three.wait(30)
        time.sleep(0.05)
        inside.pop()
        return honest(body)

    server.script = script
    play(server, options={"batch_size": 3}, games=9)
    assert (len(counts), max(counts)) == (9, 3)


@pytest.mark.parametrize(
    "cut", [lambda n: min(n, 512), lambda n: n if n <= 512 else 256], ids=["to fit", "to half"]
)
def test_silent_truncation_is_found_before_the_first_move(server, cut):
    server.script = lambda body: answer(prompt_tokens=cut(tokens(body)))
    with pytest.raises(PlayError, match=r"/1/1/1: .*cuts long prompts.*history_window"):
        play(server, rounds=32)
    assert len(moves(play(server, rounds=25))) == 25


def test_truncation_by_a_tiny_context_is_found_too(server):
    server.script = lambda body: answer(prompt_tokens=min(tokens(body), 200))
    with pytest.raises(PlayError, match="cuts long prompts"):
        play(server, rounds=10)


@pytest.mark.parametrize("count", [None, 1, 100])
def test_counts_that_mean_nothing_are_logged_and_stop_nothing(server, count):
    server.script = lambda body: answer(prompt_tokens=count)
    log = records(play(server, rounds=25), "log.jsonl")
    assert [record["event"] for record in log].count("truncation_unchecked") == 1


@pytest.mark.parametrize("variable", [None, "LAB_KEY"])
def test_nothing_unnamed_is_sent(server, monkeypatch, variable):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: ambient\nX-Token: ambient")
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.delenv("NO_PROXY", raising=False)
    with scripted_server() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        monkeypatch.setenv("http_proxy", other.url.removesuffix("/v1"))
        play(server, {"api_key_env": variable} if variable else {})
    assert not other.seen
    assert "ambient" not in str(server.seen)
    assert server.seen[0].headers.get("authorization") == (variable and f"Bearer {KEY}")


def test_a_redirect_is_not_followed(server):
    with scripted_server() as other:
        server.script = lambda body: refusal(307, Location=f"{other.url}/chat/completions")
        with pytest.raises(PlayError, match=f"redirect to {other.url}"):
            play(server, {"api_key_env": "LAB_KEY"})
    assert not other.seen


@pytest.mark.parametrize(
    "echo",
    [
        refusal(401, f"Incorrect API key: {KEY}"),
        refusal(500, f"Bearer {KEY[:14]}..."),
        refusal(400, "x" * 390 + KEY),
        refusal(302, Location=f"/login?key={KEY}"),
        (200, f"<p>{KEY}</p>", {}),
    ],
)
def test_an_echoed_key_reaches_no_error_and_no_file(server, tmp_path, echo):
    server.script = lambda body: echo
    with pytest.raises(PlayError, match=r"\[key\]") as raised:
        play(server, {"api_key_env": "LAB_KEY"})
    error = raised.value
    while error:
        assert isinstance(error, PlayError)
        assert KEY[:8] not in "".join(traceback.format_exception(error))
        error = error.__cause__ or error.__context__
    server.script = lambda body: answer(f"Defect {KEY}", model=KEY)
    play(server, {"api_key_env": "LAB_KEY", "on_invalid": "random"})
    assert KEY[:8].encode() not in on_disk(tmp_path)


@pytest.mark.parametrize(("key", "words"), [("", "is unset"), (f"{KEY}\nmore", "holds a line")])
def test_an_unusable_key_is_refused_before_anything_is_sent(server, monkeypatch, key, words):
    monkeypatch.setenv("LAB_KEY", key)
    with pytest.raises(InputError, match=f"player lab: api_key_env: LAB_KEY {words}"):
        play(server, {"api_key_env": "LAB_KEY"})
    assert not server.seen


def test_served_runs_import_no_torch_and_warm_ones_need_no_key_client_or_server(
    server, monkeypatch
):
    players = [{"model": "lab", "base_url": server.url, "api_key_env": "LAB_KEY"}]
    experiment = f"pdflow.Experiment(players={players}, games=1, rounds=2)"

    def run_without(modules, out):
        code = (
            f"import sys; sys.modules.update(dict.fromkeys({modules})); import pdflow\n"
            f"print(pdflow.run({experiment}, out={out!r}, device='cpu,cpu').digest)"
        )
        return subprocess.run([sys.executable, "-c", code], capture_output=True, check=False)

    heavy = ["torch", "transformers", "distributed"]
    assert b"pip install openai" in run_without(["openai"], "cold").stderr
    cold = run_without(heavy, "cold")
    server.seen.clear()
    monkeypatch.delenv("LAB_KEY")
    warm = run_without([*heavy, "openai"], "warm")
    assert (cold.returncode, warm.returncode) == (0, 0), cold.stderr + warm.stderr
    assert (warm.stdout, server.seen) == (cold.stdout, [])
