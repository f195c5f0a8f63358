"""The tree against the reference path, and the reference path against bare forward passes."""

import copy
import functools
import gc
import io
import json
import math
import threading
import time

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import tiny
from pdflow.models.local import attention, forward, hardware
from pdflow.models.local.chat import Chat, Job
from pdflow.models.local.host import Engine
from pdflow.runner.live import logger
from pdflow_cache.request import Sampling

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
PLENTY = 2**24
# Many ends, so that replies finish at different steps.
CHAT = Chat(tiny.tokenizer(), None, set(range(0, tiny.VOCABULARY, 9)))

tokens = st.integers(3, 8)
samplings = st.builds(
    Sampling,
    st.sampled_from([0.0, 0.7, 1.0]),
    st.sampled_from([1.0, 0.8]),
    st.sampled_from([0, 5]),
    st.integers(1, 6),
    st.integers(0, 3),
    st.just(1),
)


@st.composite
def jobs(draw):
    """Prompts that branch off one trunk, some of them past the end of a block."""
    trunk = [3 + (i * i + i // 7) % 11 for i in range(700)]
    start = draw(st.sampled_from([1, 30, 60, 64, 125, 508, 636]))
    prompt = trunk[:start] + draw(st.lists(tokens, max_size=8))
    reusable = draw(st.integers(max(0, len(prompt) - 12), len(prompt) - 1))
    if draw(st.booleans()):
        return Job("", prompt, reusable, [], draw(samplings))
    answers = st.lists(st.lists(tokens, min_size=1, max_size=5), min_size=2, max_size=4)
    return Job("", prompt, reusable, draw(answers), None)


batches = st.lists(st.lists(jobs(), min_size=1, max_size=6), min_size=1, max_size=4)


@functools.cache
def network(name, device="cpu", dtype=torch.float32):
    kind, changes = (tiny.SHARING | tiny.NOT_SHARING)[name]
    return tiny.network(kind, **changes).to(device, dtype)


def engine(model, budget, log=None):
    made = Engine(copy.deepcopy(model), CHAT, budget, logger(log))
    if made.tree:
        with torch.inference_mode():
            for layer in made.tree.forward.pool.values():
                layer.fill_(math.nan)  # so that reading a slot that was never written shows
    return made


def run(engine, batches):
    with torch.inference_mode():
        return [result for batch in batches for result in engine.run(batch)]


def assert_same(found, expected, tolerance=1e-4):
    for mine, theirs in zip(found, expected, strict=True):
        assert mine == (pytest.approx(theirs, abs=tolerance) if type(mine) is list else theirs)


def test_every_sharing_architecture_is_tested():
    """The newer ones are in test_checkpoint.py."""
    tested = (tiny.SHARING | tiny.NEWER_SHARING).values()
    kinds = {kind for kind, _ in tested} | {changes.get("inside") for _, changes in tested}
    assert kinds - {None} == set(forward.SHARING)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", tiny.SHARING)
@settings(max_examples=12)
@given(batches, st.sampled_from([100, 160, 700, 5000]), st.sampled_from([8, 100, 1024]))
def test_the_tree_equals_the_reference(name, device, batches, slots, pass_tokens):
    model = network(name, device)
    roomy = engine(model, PLENTY)
    if name.startswith("falcon") and not model._can_set_attn_implementation():
        pytest.skip("this transformers release does not let the attention be replaced")
    fast = engine(model, PLENTY // roomy.tree.trie.capacity * slots)
    fast.tree.pass_tokens = pass_tokens
    assert_same(run(fast, batches), run(engine(model, 0), batches))


def in_lanes(made):
    made.tree.forward.lanes, made.tree.forward.fewest_for_lanes = hardware.Lanes(), 0
    return made


@pytest.mark.parametrize("name", tiny.SHARING | tiny.NEWER_SHARING)
def test_two_passes_at_once_give_what_one_at_a_time_does(name):
    kind, changes = (tiny.SHARING | tiny.NEWER_SHARING)[name]
    alone, both = (engine(tiny.network(kind, **changes), PLENTY) for _ in range(2))
    if not alone.tree:
        pytest.skip("this transformers release does not let the attention be replaced")
    alone.tree.forward.lanes, both.tree.pass_tokens = None, 64
    written = [Job("", job.tokens, 60, [], Sampling(1.0, 1, 0, 4, 1, 1)) for job in _many(8)]
    assert_same(run(in_lanes(both), [_many(8), written]), run(alone, [_many(8), written]))


def test_a_pass_waits_for_the_keys_of_the_one_before():
    second_began, order = threading.Event(), []

    def first(turn):
        second_began.wait()
        for layer in range(3):
            time.sleep(0.01)
            order.append(("written", layer))
            turn()

    def second(turn):
        second_began.set()
        for layer in range(3):
            turn()
            order.append(("read", layer))

    threads = torch.get_num_threads()
    hardware.Lanes().run([first, second], 3)
    assert all(order.index(("written", n)) < order.index(("read", n)) for n in range(3))
    assert torch.get_num_threads() == threads


def test_a_failed_pass_stops_those_that_would_read_its_keys():
    read = []
    with pytest.raises(ZeroDivisionError):
        hardware.Lanes().run([lambda _: 1 / 0, *[lambda turn: read.append(turn())] * 3], 2)
    assert not read


def test_a_lane_does_not_wait_for_one_that_cannot_start(monkeypatch):
    started, start = [], threading.Thread.start

    def only_one(thread):
        if started:
            raise RuntimeError("can't start new thread")
        started.append(thread)
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", only_one)
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    with pytest.raises(RuntimeError, match="new thread"):
        hardware.Lanes()
    gc.collect()
    started[0].join(60)
    assert not started[0].is_alive()


def shaped_as_on_a_gpu(made):
    made.tree.forward.on_cpu = False
    return made


@pytest.mark.parametrize("name", ["llama", "gemma3"])
@settings(max_examples=12)
@given(batches)
def test_padding_all_runs_to_one_shape_as_on_a_gpu_changes_no_result(name, batches):
    found = run(shaped_as_on_a_gpu(engine(network(name), PLENTY)), batches)
    assert_same(found, run(engine(network(name), 0), batches))


@pytest.mark.parametrize("kernel", ["fused", "by_products", "in_place", "head_by_head"])
@pytest.mark.parametrize("name", ["llama", "gemma3"])
def test_each_kernel_equals_the_reference_whichever_this_cpu_prefers(name, kernel, monkeypatch):
    if kernel == "head_by_head" and not hardware.has_onednn(torch.float32):
        pytest.skip("needs oneDNN")

    def choose(dtype, height, width, **_):
        return (
            attention.fused if kernel == "in_place" and height > 1 else getattr(attention, kernel)
        )

    monkeypatch.setattr(attention, "choose_kernel", choose)
    written = [Job("", job.tokens, 70, [], Sampling(1.0, 1, 0, 6, 1, 1)) for job in _many(5)]
    jobs = [_many(5), written]
    assert_same(run(engine(network(name), PLENTY), jobs), run(engine(network(name), 0), jobs))


@pytest.mark.parametrize("broken", [lambda *_: torch.ops.mkldnn.gone(), lambda rows, *_: rows])
def test_private_operations_that_are_gone_or_wrong_are_not_used(broken, monkeypatch):
    monkeypatch.setattr(hardware, "product", broken)
    monkeypatch.setattr(hardware, "has_onednn", hardware.has_onednn.__wrapped__)
    jobs = [[Job("", [3 + i % 13 for i in range(600)], 590, [[4, 5], [6]], None)]]
    fast = engine(network("llama"), PLENTY)
    assert fast.tree
    assert_same(run(fast, jobs), run(engine(network("llama"), 0), jobs))


def test_the_last_layer_computes_only_rows_that_need_logits():
    fast, rows = engine(network("llama"), PLENTY), []
    fast.tree.forward.lanes = None
    for layer in fast.model.model.layers:
        layer.mlp.down_proj.register_forward_pre_hook(lambda _, x: rows.append(x[0].shape[1]))
    run(fast, [[Job("", list(range(10, 110)), 90, [[4], [5]], None)]])
    assert rows == [100, 16]


@settings(max_examples=25)
@given(batches, st.sampled_from([700, 5000]))
def test_on_a_cpu_not_one_bit_depends_on_the_batch(batches, slots):
    model = network("llama")
    alone = [run(engine(model, 512 * 700), [[job]])[0] for batch in batches for job in batch]
    assert run(engine(model, 512 * slots), batches) == alone
    assert run(in_lanes(engine(model, 512 * slots)), batches) == alone


@pytest.mark.parametrize("name", ["llama", "falcon", "gpt2", *tiny.NOT_SHARING])
def test_the_reference_equals_bare_forward_passes(name):
    model = network(name)
    prompts, answers = [[5, 9, 4, 7], [6, 6, 8, 3], [7, 3]], [[4, 5, 6], [8]]
    greedy = Sampling(0, 1, 0, 4, None, None)

    def after(tokens):
        return model(torch.tensor([tokens])).logits[0, -1].log_softmax(-1)

    scored = run(engine(model, 0), [[Job("", prompt, 0, answers, None) for prompt in prompts]])
    written = run(engine(model, 0), [[Job("", prompt, 0, [], greedy) for prompt in prompts]])
    for prompt, scores, reply in zip(prompts, scored, written, strict=True):
        sums = [sum(after(prompt + a[:i])[t].item() for i, t in enumerate(a)) for a in answers]
        assert scores == pytest.approx(sums, abs=1e-4)
        expected = []
        while len(expected) < 4 and (token := after(prompt + expected).argmax().item()) % 9:
            expected.append(token)
        assert reply.tokens == expected
        assert reply.finish_reason == ("length" if len(expected) == 4 else "stop")


@pytest.mark.parametrize("name", tiny.NOT_SHARING)
def test_an_unsafe_architecture_takes_the_reference_path_and_says_why(name):
    log = io.StringIO()
    assert engine(network(name), PLENTY, log).tree is None
    assert name in json.loads(log.getvalue())["reason"]


def test_the_checkpoints_own_decoding_settings_are_ignored():
    job = Job("", [5, 9, 5, 9, 5], 0, [], Sampling(1.0, 1, 0, 8, 1, 1))
    model = tiny.network()
    model.generation_config.update(repetition_penalty=50.0, suppress_tokens=list(range(3, 400)))
    assert run(engine(model, 0), [[job]]) == run(engine(network("llama"), PLENTY), [[job]])


def test_a_prefix_is_computed_once_and_the_question_is_dropped():
    fast = engine(network("llama"), PLENTY)
    history, question = list(range(10, 110)), [3, 4, 5]
    run(fast, [[Job("", history + question, 100, [[6, 7], [8]], None)] * 2])
    assert (fast.tree.tokens_computed, len(fast.tree.trie)) == (100 + 3 + 2, 100)
    run(fast, [[Job("", [*history, 9, *question], 101, [[6, 7], [8]], None)]])
    assert (fast.tree.tokens_computed, len(fast.tree.trie)) == (105 + 1 + 3 + 1, 101)


def test_finished_replies_leave_the_batch():
    fast = engine(network("llama"), PLENTY)
    jobs = [Job("", [10 + i], 0, [], Sampling(1.0, 1, 0, 30, i, 1)) for i in range(20)]
    replies = run(fast, [jobs])
    assert len({len(reply.tokens) for reply in replies}) > 5
    assert fast.tree.tokens_computed == sum(min(30, len(reply.tokens) + 1) for reply in replies)


def test_a_failed_batch_leaves_no_unfilled_prefix_behind():
    model = network("llama")
    fast, job = engine(model, PLENTY), Job("", list(range(10, 40)), 25, [[4], [5]], None)
    hook = fast.model.register_forward_pre_hook(lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run(fast, [[job]])
    hook.remove()
    assert_same(run(fast, [[job]]), run(engine(model, 0), [[job]]))


def _many(count):
    prompts = [[5] * 70 + [10 + i, 20 + i % 7] + [6] * (i % 30) for i in range(count)]
    return [Job("", prompt, 70, [[4, 5, 6], [8, 9]], None) for prompt in prompts]


@pytest.mark.parametrize("device", DEVICES)
def test_in_bf16_the_tree_is_as_near_to_fp32_as_the_reference_is(device):
    def scores(dtype, budget):
        return torch.tensor(run(engine(network("llama", device, dtype), budget), [_many(100)]))

    exact = scores(torch.float32, 0)
    tree, reference = ((scores(torch.bfloat16, b) - exact).abs().mean() for b in (PLENTY, 0))
    assert 0 < tree < 1.5 * reference


@pytest.mark.parametrize("sampled", [False, True])
def test_in_bf16_large_biases_do_not_drown_the_attention_scores(sampled, monkeypatch):
    """As in Qwen 2, they add to each score thousands that the softmax takes away again."""
    monkeypatch.setattr(attention, "cpu_has_bfloat16", lambda: True)
    monkeypatch.setattr("pdflow.models.local.tree.fetched", lambda _: [4])
    logits, prompt = [], list(range(10, 30))
    job = Job("", prompt, 0, [], Sampling(0, 1, 0, 2, None, None))
    job = job if sampled else Job("", prompt, 0, [[4], [5]], None)

    def last_logits(bias):
        # The last dimension of a head hardly turns with the position.
        model = tiny.network("qwen2", rope_parameters={"rope_type": "default", "rope_theta": 1e30})
        for layer in model.model.layers:
            for projection in layer.self_attn.q_proj, layer.self_attn.k_proj:
                projection.weight.data[15::16], projection.bias.data[15::16] = 0, bias
        fast = engine(model.bfloat16(), PLENTY)
        fast.model.register_forward_hook(lambda _, __, output: logits.append(output.logits[0, 0]))
        run(fast, [[job]])
        return logits[-1].float()

    assert (last_logits(128) - last_logits(0)).abs().max() < 0.1


class Calls(torch.overrides.TorchFunctionMode):
    count = 0

    def __torch_function__(self, function, types, arguments=(), options=None):
        self.count += 1
        return function(*arguments, **options or {})


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("sampled", [False, True])
def test_on_a_gpu_more_prompts_take_no_more_operations(device, sampled):
    def operations(count):
        fast, jobs = engine(network("llama", device, torch.bfloat16), PLENTY), _many(count)
        fast.tree.pass_tokens = fast.tree.forward.gathered = 2**20
        if sampled:
            jobs = [
                Job("", job.tokens, job.reusable, [], Sampling(1.0, 0.9, 0, 3, seed, 1))
                for seed, job in enumerate(jobs)
            ]
        with Calls() as calls:
            run(shaped_as_on_a_gpu(fast), [jobs])
        return calls.count

    assert operations(300) == operations(10) > 0
