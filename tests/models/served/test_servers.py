"""What particular servers do unasked: sample their own way, cut prompts, and share a context."""

import itertools
import json
import sys
import threading
from unittest import mock

import pytest

import pdflow
from pdflow.errors import InputError, PlayError
from pdflow.models.served.protocol import recognise
from served_support import (
    SMALL,
    answer,
    honest,
    lab,
    moves,
    play,
    records,
    refusal,
    scripted_server,
    tokens,
)

pytestmark = pytest.mark.filterwarnings("ignore:lab at http", "ignore:Waiting for the replies")
CHAT = {"prompt": {"chat": {"extends": "plain", "conversation": True}}, "prompts": ["chat"]}
UNKNOWN = "penalty of its own is not known"


def with_fields(reply, **fields):
    return reply[0], reply[1] | fields, reply[2]


def llama_cpp(body):
    """Each of these three defects only with its own samplers off."""
    is_off = (body.get("top_k"), body.get("min_p"), body.get("repeat_penalty")) == (0, 0, 1)
    reply = answer("Defect" if is_off else "Cooperate", prompt_tokens=tokens(body))
    return with_fields(reply, timings={"predicted_n": 2})


def vllm(body):
    is_off = (body.get("top_k"), body.get("min_p"), body.get("repetition_penalty")) == (-1, 0, 1)
    reply = answer("Defect" if is_off else "Cooperate", prompt_tokens=tokens(body))
    reply[1]["choices"][0]["stop_reason"] = None
    return with_fields(reply, prompt_logprobs=None)


def ollama(body, context=4096):
    if "stream" not in body:
        reply = answer("Cooperate", prompt_tokens=min(tokens(body), context))
        return with_fields(reply, system_fingerprint="fp_ollama")
    if tokens(body) > context and body["truncate"] is False:
        return 400, {"error": "the input length exceeds the context length"}, {}
    is_off = (body["options"]["top_k"], body["options"]["repeat_penalty"]) == (0, 1)
    message = {"content": "Defect" if is_off else "Cooperate", "thinking": "Hm"}
    counts = {"prompt_eval_count": min(tokens(body), context), "eval_count": 2}
    return (
        200,
        {"model": "lab", "message": message, "done": True, "done_reason": "stop"} | counts,
        {},
    )


@pytest.mark.parametrize(
    ("script", "name"), [(llama_cpp, "llama.cpp"), (vllm, "vLLM"), (ollama, "Ollama")]
)
def test_a_known_servers_own_samplers_are_turned_off_unless_they_are_asked_for(
    server, script, name
):
    server.script = script
    run = play(server, games=3, rounds=2)
    assert moves(run) == [("D", "ok")] * 6
    methods = run.report()["methods"]
    assert "no top-k" in methods and f"{name}, with its own samplers turned off" in methods
    own = play(server, {"omit": ["top_k"]})
    assert moves(own) == [("C", "ok")] and UNKNOWN in own.report()["methods"]


@pytest.mark.parametrize(
    ("script", "owner"), [(llama_cpp, "llamacpp"), (vllm, "vllm"), (ollama, "library")]
)
def test_no_reply_is_thrown_away_if_the_list_of_models_names_the_server(server, script, owner):
    server.script, server.owner = script, owner
    assert moves(play(server, games=5)) == [("D", "ok")] * 5
    assert len(server.seen) == 5


def test_a_gateways_other_models_name_no_server():
    listed = [{"id": "big:latest", "owned_by": "library"}, {"id": "lab", "owned_by": "openai"}]
    found = [recognise(json.dumps({"data": listed}), {}, name) for name in ("big", "lab")]
    assert found == ["Ollama", None]


def test_the_users_settings_reach_ollamas_own_api(server):
    server.script = ollama
    extra = {"min_p": 0.1, "reasoning_effort": "none", "options": {"num_ctx": 999}, "stop": "."}
    run = play(server, {"top_k": 5, "temperature": 0.5, "extra_body": extra})
    sent = server.seen[-1]
    wanted = {"top_k": 5, "min_p": 0.1, "temperature": 0.5, "num_predict": 32, "num_ctx": 999}
    assert (sent.path, sent.body["think"]) == ("/api/chat", False)
    assert (wanted | {"stop": ["."]}).items() <= sent.body["options"].items()
    assert records(run, "completions.jsonl")[0]["completion"]["reasoning"] == "Hm"


@pytest.mark.parametrize(
    "script",
    [
        lambda body: refusal(404) if "options" in body else ollama(body),
        lambda body: refusal(400, "Unknown field: min_p") if "min_p" in body else llama_cpp(body),
    ],
)
def test_a_proxy_that_leaves_the_samplers_on_stops_the_run(server, script):
    server.script = script
    with pytest.raises(PlayError, match=r"cannot turn off the samplers.*omit"):
        play(server)


def test_the_methods_claim_nothing_of_an_unknown_server(server):
    methods = play(server).report()["methods"]
    assert UNKNOWN in methods and "no top-k" not in methods and "token limit" not in methods
    assert (
        "ignored the token limit in 1 of 1"
        in play(server, {"max_new_tokens": 1}).report()["methods"]
    )
    server.script = lambda body: answer()
    assert "no token counts for 1 of 1" in play(server, seed=1234).report()["methods"]


@pytest.mark.parametrize(
    ("owner", "options", "move"),
    [
        ("llamacpp", {"out": "new"}, "D"),
        ("llamacpp", {}, "D"),
        ("llamacpp", {"out": "new", "cache_only": True}, "C"),
        ("openai", {"out": "new"}, "C"),
    ],
)
@pytest.mark.filterwarnings("ignore:lab goes on from an earlier release")
def test_answers_drawn_with_a_servers_own_samplers_are_asked_again(server, owner, options, move):
    server.script = llama_cpp
    with mock.patch("pdflow.models.identity.SERVED_SAMPLER", 1):
        old = play(server)
    assert moves(old) == [("C", "ok")]
    server.owner, server.seen = owner, []
    run = play(server, options=options)
    assert (moves(run), bool(server.seen)) == ([(move, "ok")], move == "D")
    assert (UNKNOWN in run.report()["methods"]) == (move == "C")
    assert play(server, options={"out": old.path}).digest == pdflow.replay(old).digest


def dropping_turns(body, context=400):
    kept = list(body["messages"])
    while tokens({"messages": kept}) > context and len(kept) > 2:
        del kept[1]
    return answer(prompt_tokens=tokens({"messages": kept}))


@pytest.mark.parametrize("context", [400, 430, 460, 490])
def test_a_conversation_that_loses_its_oldest_turns_stops_the_run(server, context):
    server.script = lambda body: dropping_turns(body, context)
    with pytest.raises(PlayError, match="cuts long prompts"):
        play(server, rounds=30, **CHAT)


def test_ollama_is_told_to_refuse_what_it_would_cut(server):
    server.script = lambda body: ollama(body, context=200)
    with pytest.raises(PlayError, match=r"too long.*OLLAMA_CONTEXT_LENGTH"):
        play(server, rounds=10)


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize("turns", ["AB", "ABB", "AAB", "A" + "B" * 99])
def test_a_router_that_changes_provider_stops_nothing(server, is_named, turns):
    providers = itertools.cycle(turns)

    def script(body):
        provider = next(providers)
        reply = answer(prompt_tokens=tokens(body) + {"A": 40, "B": 0}[provider])
        return with_fields(reply, provider=provider) if is_named else reply

    server.script = script
    assert len(moves(play(server, rounds=25))) == 25


def test_one_provider_that_cuts_is_found_behind_a_router(server):
    def script(body):
        if len(server.seen) < 12:
            return with_fields(honest(body), provider="A")
        return with_fields(answer(prompt_tokens=min(tokens(body), 450)), provider="B")

    server.script = script
    with pytest.raises(PlayError, match="cuts long prompts"):
        play(server, rounds=32)


def test_a_shared_context_that_is_full_gets_one_request_at_a_time(server):
    all_four, alone = threading.Barrier(4), threading.Lock()
    arrivals, overlaps = itertools.count(), []

    def script(body):
        if next(arrivals) < 4:
            all_four.wait(30)
            return refusal(500, "Context size has been exceeded.")
        overlaps.append(alone.locked())
        with alone:
            threading.Event().wait(0.02)
            return honest(body)

    server.script = script
    assert moves(play(server, games=4, rounds=2)) == [("D", "ok")] * 8
    assert overlaps == [False] * 8


@pytest.mark.parametrize(
    ("reason", "count", "recorded"),
    [
        ("MAX_TOKENS", 2, "length"),
        ("model_length", 2, "length"),
        ("stop", 32, "length"),
        (None, 32, "length"),
        ("stop", 31, "stop"),
        ("stop", 90, "stop"),
    ],
)
def test_a_reply_that_was_cut_off_is_marked_so(server, reason, count, recorded):
    usage = {"prompt_tokens": 150, "completion_tokens": count}
    server.script = lambda body: with_fields(answer("Defect", reason), usage=usage)
    run = play(server, {"on_invalid": "defect"})
    assert records(run, "completions.jsonl")[0]["completion"]["finish_reason"] == recorded


def test_one_model_at_two_addresses_is_refused_until_they_are_told_apart(server):
    with scripted_server() as other:
        other.script = lambda body: answer("Cooperate")
        players = [lab(server, revision="a"), lab(other, name="second", revision="a")]
        with pytest.raises(InputError, match=r"player second: .*revision of its own"):
            pdflow.run(pdflow.Experiment(players=players, **SMALL))
        players[1]["revision"] = "b"
        run = pdflow.run(pdflow.Experiment(players=players, **SMALL))
    assert [row["action"] for row in run.rows()] == ["D", "C"]


def test_the_methods_tell_served_models_apart_by_name_and_server(server):
    with scripted_server() as other:
        players = [lab(server), lab(server, model="big"), lab(other, name="far")]
        methods = pdflow.run(pdflow.Experiment(players=players, **SMALL)).report()["methods"]
    for words in "lab was lab on server 1.", "big was big on server 1.", "far was lab on server 2.":
        assert words in methods


def test_a_reply_that_is_all_reasoning_stops_the_run_with_its_cause(server):
    server.script = lambda body: answer("", reasoning_content="Defect")
    with (
        pytest.warns(UserWarning, match="whole reply as reasoning.*reasoning parser"),
        pytest.raises(PlayError, match="could not be read"),
    ):
        play(server, {"temperature": 0}, games=200, rounds=2)
    assert len(server.seen) <= 6


@pytest.mark.parametrize("scheme", ["socks5", "socks"])
def test_a_socks_proxy_that_cannot_be_used_is_named(server, monkeypatch, scheme):
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setenv("all_proxy", f"{scheme}://me:hunter2@127.0.0.1:{server.server_port}")
    for name in "no_proxy", "NO_PROXY":
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(InputError, match=r"player lab: .*ALL_PROXY.*socksio") as raised:
        play(server, {"base_url": server.url.replace("http:", "https:")})
    assert "hunter2" not in str(raised.value)


def test_a_token_in_the_path_reaches_no_error(server):
    server.script = lambda body: refusal(404, f"Cannot POST {server.seen[-1].path}")
    url = server.url.replace("/v1", "/t0k3n-9fKq27/v1")
    with pytest.raises(PlayError, match=rf"{server.server_port}/\.\.\./v1 answered 404") as raised:
        play(server, {"base_url": url})
    assert server.seen[0].path.startswith("/t0k3n") and "t0k3n" not in str(raised.value)
