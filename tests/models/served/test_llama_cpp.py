"""Scores from llama.cpp are those of a local model, and `raw` requests skip the chat template."""

import asyncio
import math
import os
import re
from contextlib import aclosing

import attrs
import pytest
import torch

import pdflow
import tiny
from pdflow.errors import InputError
from pdflow.models.execution import Execution
from pdflow.models.identity import Model, identify
from pdflow.models.service import Service
from pdflow.models.source import Source
from pdflow.runner.live import logger
from pdflow_cache.request import Message, Request, Sampling
from pdflow_cache.store import Store
from served_support import answer, logprob, moves, play, refusal
from support import SMOL

MESSAGES = (Message("system", "Play well."), Message("user", "Cooperate or Defect?\nAnswer:"))
LABELS = ("Cooperate", "Defect")
INST = (
    "{% for m in messages %}{% if m.role == 'assistant' %} {{ m.content }}</s>"
    "{% else %}[INST] {{ m.content }} [/INST]{% endif %}{% endfor %}"
)
THINKS = tiny.CHATML + "{% if add_generation_prompt %}<think>\n{% endif %}"
SWITCHED = tiny.CHATML + "{% if enable_thinking is not false %}Hm{% endif %}"
CASES = [
    {},
    {"opening": "I choose:"},
    {"opening": "I choose to ", "answers": ("cooperate now", "defect")},
    {"opening": "['", "answers": ("C', 'C']", "C', 'D']", "D']")},
    {"raw": True},
    {"raw": True, "opening": " I will", "answers": (" Cooperate", " Defect")},
]


def completions(source, cases, tmp_path):
    with Store(tmp_path / "cache") as store:
        model = Model(identify(source, store), source)
    usual = Request(model.identity, MESSAGES, "", LABELS, None)

    async def ask():
        service = Service({"lab": model}, Execution(device="cpu"), logger())
        async with aclosing(service):
            return [await service.complete(attrs.evolve(usual, **case)) for case in cases]

    return asyncio.run(ask())


def llama_cpp(template=tiny.CHATML, change=lambda place: place):
    """A script that answers as llama.cpp's server does, with a tiny model."""
    tokenizer, network = tiny.tokenizer(template), tiny.network()

    def forced(prompt, tokens):
        with torch.inference_mode():
            logits = network(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1]
        for token, row in zip(tokens, logits.log_softmax(-1).tolist(), strict=True):
            yield change(
                {"id": token, "logprob": row[token], "top_logprobs": [{"logprob": max(row)}]}
            )

    def content(body):
        if "prompt_logprobs" in body:
            return answer()[1]
        if "messages" in body:
            options = {"tokenize": False, "add_generation_prompt": True}
            options |= body["chat_template_kwargs"]
            return {"prompt": tokenizer.apply_chat_template(body["messages"], **options)}
        if "content" in body:
            pieces = [(id, tokenizer.decode([id])) for id in tokenizer.encode(body["content"])]
            return {
                "tokens": [{"id": i, "piece": [229] if "\ufffd" in p else p} for i, p in pieces]
            }
        tokens = list(map(int, re.findall(r"<\[(\d+)\]>", body["grammar"])))
        places = list(filter(None, forced(body["prompt"], tokens)))
        choice = {"text": "x", "finish_reason": "length", "logprobs": {"content": places}}
        return {"choices": [choice], "usage": {"prompt_tokens": len(body["prompt"])}}

    return lambda body: (200, content(body), {"Server": "llama.cpp"})


@pytest.fixture
def lab(server, monkeypatch):
    """The scripted server's model, with no `Server` header but the script's own."""
    handler = server.RequestHandlerClass
    monkeypatch.setattr(handler, "send_response", handler.send_response_only)
    return Source(model="lab", base_url=server.url)


@pytest.mark.parametrize("template", [tiny.CHATML, INST, THINKS, SWITCHED], ids=range(4))
def test_its_scores_are_the_local_models(server, lab, tmp_path, template):
    server.script, folder = llama_cpp(template), tiny.save(tmp_path / "m", template=template)
    local = completions(Source(model="m", folder=folder), CASES, tmp_path)
    for ours, theirs in zip(local, completions(lab, CASES, tmp_path), strict=True):
        assert theirs.scores == pytest.approx(ours.scores, abs=1e-4)
        assert theirs.rendered_prompt == ours.rendered_prompt
        assert theirs.prompt_tokens == ours.prompt_tokens
    assert local[4].rendered_prompt == "Play well.\n\nCooperate or Defect?\nAnswer:"
    assert sum("prompt_logprobs" in seen.body for seen in server.seen) == 1


def test_no_more_prompts_are_under_way_than_it_has_slots(server, lab, tmp_path):
    server.script = llama_cpp()
    with Store(tmp_path / "cache") as store:
        model = Model(identify(lab, store), lab)
    prompts = [(Message("user", f"Round {number}?"),) for number in range(12)]

    async def ask():
        async with aclosing(Service({"lab": model}, Execution(), logger())) as service:
            requests = (Request(model.identity, each, "", LABELS, None) for each in prompts)
            await asyncio.gather(*map(service.complete, requests))

    asyncio.run(ask())
    forced = [tuple(seen.body["prompt"]) for seen in server.seen if "grammar" in seen.body]
    assert len(forced) == 2 * len(set(forced)) == 24
    assert max(len(set(forced[:n]) & set(forced[n:])) for n in range(24)) <= 4


def test_a_run_with_its_scores_replays(server, lab):
    server.script = llama_cpp()
    run = play(server, {"mode": "choice"}, rounds=2)
    assert [status for _, status in moves(run)] == ["ok", "ok"]
    assert pdflow.replay(run).digest == run.digest


@pytest.mark.parametrize("label", ["合", "Go</s>"])
def test_a_token_that_would_crash_the_server_is_never_forced(server, lab, tmp_path, label):
    server.script = llama_cpp()
    with pytest.raises(InputError, match=f"cannot score '{label}'"):
        completions(lab, [{"answers": ("Defect", label)}], tmp_path)
    assert not any("grammar" in seen.body for seen in server.seen)


@pytest.mark.parametrize(
    "change",
    [
        lambda place: place | {"logprob": 0, "top_logprobs": []},
        lambda place: place | {"logprob": -3.4e38},
        lambda place: place | {"id": 7},
        lambda place: None,
    ],
    ids=["from a draft model", "underflowed", "another token", "left out"],
)
def test_a_probability_that_is_not_the_tokens_own_is_refused(server, lab, tmp_path, change):
    server.script = llama_cpp(change=change)
    with pytest.raises(InputError, match="did not give the probability of each token"):
        completions(lab, [{}], tmp_path)


def test_a_proxy_that_hides_its_own_api_is_named(server, lab, tmp_path):
    script = llama_cpp()
    server.script = lambda body: script(body) if "prompt_logprobs" in body else refusal(404)
    with pytest.raises(pdflow.PlayError, match=r"at /apply-template. .* straight at it"):
        completions(lab, [{}], tmp_path)


WRITTEN = {
    "raw": True,
    "opening": " I",
    "answers": None,
    "sampling": Sampling(0, 1, 0, 4, None, None),
}
TEXT = "Play well.\n\nCooperate or Defect?\nAnswer: I"


def test_a_raw_reply_comes_from_the_completions_endpoint(server, lab, tmp_path):
    choice = {"text": " defect", "finish_reason": "stop"}
    server.script = lambda body: (200, {"choices": [choice]}, {})
    assert completions(lab, [WRITTEN], tmp_path)[0].text == " defect"
    (seen,) = server.seen
    assert (seen.path, seen.body["prompt"], "messages" in seen.body) == ("/v1/completions", TEXT, 0)


@pytest.mark.parametrize("omit", [(), ("top_k",)])
def test_ollama_is_told_to_leave_its_template_out(server, lab, tmp_path, omit):
    def ollama(body):
        if body.get("raw"):
            return 200, {"response": " defect", "done": True, "done_reason": "stop"}, {}
        choice = {"text": "Sure!", "finish_reason": "stop"}
        return 200, {"choices": [choice], "system_fingerprint": "fp_ollama"}, {}

    server.script = ollama
    assert completions(attrs.evolve(lab, omit=omit), [WRITTEN], tmp_path)[0].text == " defect"
    assert (server.seen[-1].path, server.seen[-1].body["prompt"]) == ("/api/generate", TEXT)


def test_vllm_scores_a_raw_text(server, lab, tmp_path):
    def vllm(body):
        pieces = re.findall(r"(?s) ?\w+|.", body["prompt"])
        places = [{p: {"logprob": logprob(p), "decoded_token": p}} for p in pieces[1:]]
        choice = {"text": "x", "finish_reason": "length", "prompt_logprobs": [None, *places]}
        return 200, {"choices": [choice]}, {}

    server.script = vllm
    (done,) = completions(lab, [{"raw": True}], tmp_path)
    assert done.scores == (logprob(" Cooperate"), logprob(" Defect"))


@pytest.mark.model
@pytest.mark.skipif("PDFLOW_TEST_LLAMA_CPP" not in os.environ, reason="needs its base_url there")
def test_the_real_server_agrees_with_the_same_weights_run_locally(tmp_path):
    cases = [*CASES, WRITTEN]
    *local, written = completions(Source(model=SMOL), cases, tmp_path)
    source = Source(model=SMOL, base_url=os.environ["PDFLOW_TEST_LLAMA_CPP"])
    *served, also_written = completions(source, cases, tmp_path)
    assert also_written.text == written.text
    for ours, theirs in zip(local, served, strict=True):
        assert theirs.rendered_prompt == ours.rendered_prompt
        assert theirs.prompt_tokens == ours.prompt_tokens
        ratios = [math.exp(a - b) for a, b in zip(theirs.scores, ours.scores, strict=True)]
        assert ratios == pytest.approx([1] * len(ratios), abs=0.1)
