"""Whole runs on tiny models in folders: identity, memory, and what is refused before play."""

import gc
import itertools
import json
import shutil
import threading
from unittest.mock import Mock

import pytest
import torch
from safetensors.torch import load_file, save_file

import pdflow
import tiny
from pdflow.models.local import checkpoint, hardware, host
from pdflow.models.local.attention import TreeAttention
from pdflow.models.local.host import Engine
from pdflow.models.worker import Throttle


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return [tiny.save(tmp_path_factory.mktemp("model"), seed=seed) for seed in range(3)]


@pytest.fixture
def play(tmp_path):
    def play(*models, name="run", cache=None, keys=(), **options):
        players = [{"name": f"m{i}", "model": m} for i, m in enumerate(models)]
        given = {"games": 1, "rounds": 3, "decoding": {"mode": "choice", "temperature": 20}}
        given |= dict(keys)
        experiment = pdflow.Experiment(players=[*players, {"strategy": "random"}], **given)
        cache = tmp_path / (cache or f"{name}-cache")
        return pdflow.run(
            experiment, out=tmp_path / name, cache=cache, **{"device": "cpu"} | options
        )

    return play


def events(run, name):
    lines = map(json.loads, (run.path / "log.jsonl").read_text().splitlines())
    return [event for event in lines if event["event"] == name]


def assert_same_rows(run, other):
    for mine, theirs in zip(run.rows(), other.rows(), strict=True):
        assert mine == {key: pytest.approx(value, abs=1e-4) for key, value in theirs.items()}


@pytest.mark.filterwarnings("ignore:.*shares no prefixes")
@pytest.mark.parametrize("mode", ["choice", "generate"])
def test_the_path_changes_neither_keys_nor_moves(play, folders, mode):
    keys = {"decoding": {"mode": mode, "max_new_tokens": 4, "retries": 1}}
    tree, plain = play(folders[0], keys=keys), play(folders[0], name="plain", keys=keys, pool_mb=0)
    assert (len(events(tree, "reference_path")), len(events(plain, "reference_path"))) == (0, 1)
    assert_same_rows(tree, plain)


@pytest.mark.filterwarnings("ignore:This CPU is faster")
@pytest.mark.parametrize(
    ("has_bfloat16", "after", "dtype", "times"),
    [
        (True, 0, "float32", 1),
        (False, 0, "float32", 0),
        (True, 1e9, "float32", 0),
        (True, 0, "bfloat16", 0),
    ],
)
def test_a_long_float32_run_says_once_that_bfloat16_is_faster(
    play_as, folders, monkeypatch, has_bfloat16, after, dtype, times
):
    monkeypatch.setattr(hardware, "cpu_has_bfloat16", lambda: has_bfloat16)
    monkeypatch.setattr(host, "LONG_RUN", after)
    run = play_as({"model": folders[0], "dtype": dtype})
    assert len(events(run, "faster_dtype")) == times


def test_a_folder_is_known_by_its_files_and_not_by_its_place(play, folders, tmp_path):
    first = play(folders[0], cache="shared")
    copy = shutil.copytree(folders[0], tmp_path / "a copy")
    moved = play(copy, name="moved", cache="shared")
    assert (moved.digest, moved.computed) == (first.digest, 0)
    assert str(tmp_path) not in (moved.path / "manifest.json").read_text()
    shutil.copy2(folders[1] / "model.safetensors", copy)
    assert play(copy, name="changed", cache="shared").computed > 0


def test_models_that_do_not_fit_together_take_turns(play, folders, monkeypatch):
    together = play(*folders, keys={"games": 4})
    monkeypatch.setattr(hardware, "free_bytes", lambda device: 0)
    monkeypatch.setattr(hardware, "release", lambda device: None)
    in_turn = play(*folders, name="in-turn", keys={"games": 4}, pool_mb=8)
    assert len(events(together, "model_loaded")) == 3
    assert 3 < len(events(in_turn, "model_loaded")) <= 2 * 3 + 1
    assert in_turn.digest == together.digest


def test_a_pool_that_is_not_filled_yet_is_not_free_memory(play, folders, monkeypatch):
    monkeypatch.setattr(hardware, "free_bytes", lambda device: 1024 * 2**20)
    run = play(*folders, keys={"rounds": 1})
    assert [event["pool_mb"] for event in events(run, "model_loaded")] == [256, 192, 144]


def test_out_of_memory_shrinks_the_batch_and_goes_on(play, folders, monkeypatch):
    unbroken, answer = play(folders[0], keys={"rounds": 8}), Engine.answer

    def cramped(self, requests):
        if len(requests) > 2:
            raise torch.OutOfMemoryError
        return answer(self, requests)

    monkeypatch.setattr(Engine, "answer", cramped)
    monkeypatch.setattr(hardware, "release", lambda device: None)
    squeezed = play(folders[0], name="squeezed", keys={"rounds": 8})
    # From 128 requests to 2, and never again.
    assert len(events(squeezed, "out_of_memory")) == 6
    assert squeezed.digest == unbroken.digest


@pytest.fixture
def two_threads(monkeypatch):
    """So that a run takes two lanes, even where the tests are held to one thread."""
    if not hardware.has_onednn(torch.float32):
        pytest.skip("needs oneDNN")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)


@pytest.mark.parametrize("failing", range(4))
def test_out_of_memory_in_one_lane_changes_no_move_and_leaves_no_thread(
    play, folders, monkeypatch, request, failing
):
    unbroken, attend = play(folders[0]), TreeAttention.__call__
    request.getfixturevalue("two_threads")
    threads, calls, earlier = set(), itertools.count(), set(threading.enumerate())

    def cramped(*arguments, **options):
        if (thread := threading.current_thread()).name.startswith("pdflow-lane"):
            threads.add(thread)
            if next(calls) == failing:
                raise torch.OutOfMemoryError
        return attend(*arguments, **options)

    monkeypatch.setattr(TreeAttention, "__call__", cramped)
    squeezed = play(folders[0], name="squeezed")
    assert len(events(squeezed, "out_of_memory")) == 1
    assert squeezed.digest == unbroken.digest
    for thread in set(threading.enumerate()) - earlier:
        if thread.name.startswith("pdflow-model"):
            thread.join(60)
    gc.collect()
    for thread in threads:
        thread.join(60)
        assert not thread.is_alive()


def test_a_model_that_can_never_fit_says_what_to_try(play, folders, monkeypatch):
    monkeypatch.setattr(checkpoint, "read_weights", lambda *_: torch.empty(2**60).byte())
    with pytest.raises(pdflow.PlayError, match="bfloat16"):
        play(folders[0])


@pytest.mark.parametrize(
    ("message", "is_memory"),
    [
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", True),
        ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", True),
        ("unable to mmap 9 bytes from file <model.safetensors>: Cannot allocate memory (12)", True),
        ("DefaultCPUAllocator: not enough memory: you tried to allocate 9 bytes.", True),
        ("Invalid buffer size: 40.00 GB", True),
        ("CUDA error: an illegal memory access was encountered", False),
    ],
)
def test_running_out_of_memory_is_known_by_its_words(message, is_memory):
    assert hardware.is_out_of_memory(RuntimeError(message)) is is_memory


@pytest.mark.parametrize(("limit", "has_room"), [("1000\n", False), ("max\n", True)])
def test_free_memory_ends_at_a_containers_limit(tmp_path, monkeypatch, limit, has_room):
    (tmp_path / "memory.max").write_text(limit)
    monkeypatch.setattr(hardware, "_CONTAINER_LIMIT", tmp_path / "memory.max")
    assert (hardware.free_bytes(torch.device("cpu")) > 0) is has_room


@pytest.mark.parametrize(("allocated", "free"), [(7, 3), (1, 5), (12, 0)])
def test_free_memory_on_mps_is_within_both_limits(monkeypatch, allocated, free):
    monkeypatch.setattr(hardware.psutil, "virtual_memory", lambda: Mock(available=5))
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 10)
    monkeypatch.setattr(torch.mps, "driver_allocated_memory", lambda: allocated)
    assert hardware.free_bytes(torch.device("mps")) == free


@pytest.mark.parametrize(
    ("cuda", "mps", "picked"),
    [(True, False, "cuda:0"), (False, True, "mps"), (False, False, "cpu")],
)
def test_only_a_gpu_that_torch_can_use_is_picked(monkeypatch, cuda, mps, picked):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert hardware.pick_device("auto") == torch.device(picked)


def test_a_model_runs_on_no_code_from_the_hub(tmp_path):
    config = tiny.save(tmp_path) / "config.json"
    wish = {"attn_implementation": "lab/kernel"}
    config.write_text(json.dumps(json.loads(config.read_text()) | wish))
    network = checkpoint.read_weights(tmp_path, torch.float32, torch.device("cpu"))
    assert (network.use_kernels, network.config._attn_implementation) == (False, "sdpa")


def test_the_rate_limit_holds_misses_alone(play, folders, monkeypatch):
    waits = []

    async def wait(self):
        waits.append(self)

    monkeypatch.setattr(Throttle, "wait", wait)
    cold = play(folders[0], cache="shared")
    play(folders[0], name="warm", cache="shared")
    assert len(waits) == cold.computed > 0


def test_a_game_too_long_for_any_model_is_refused_before_the_first_is_loaded(
    play, folders, tmp_path, monkeypatch
):
    short = tiny.save(tmp_path / "short", max_position_embeddings=700)
    monkeypatch.setattr(checkpoint, "read_weights", lambda *_: pytest.fail("weights were read"))
    with pytest.raises(pdflow.InputError, match=r"player m1: rounds: .* 700\. Lower rounds"):
        play(folders[0], short, keys={"rounds": 30})
    assert not (tmp_path / "run").exists()


def _drop_a_tensor(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["model.norm.weight"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (_drop_a_tensor, "lacks weights such as model.norm.weight"),
        (lambda folder: (folder / "model.safetensors").unlink(), "safetensors"),
        (lambda folder: (folder / "config.json").write_text("{"), "cannot open"),
        (lambda folder: [f.unlink() for f in folder.glob("tokenizer*")], "tokenizer"),
        (lambda folder: (folder / "chat_template.jinja").write_text("{% if"), "chat template"),
        (lambda folder: (folder / "chat_template.jinja").write_text("Hi"), "leaves out the prompt"),
        (lambda folder: (folder / "model.safetensors").write_text("version 1"), "git lfs pull"),
        (lambda folder: tiny.save(folder, "bert"), "bert is no causal language model"),
        (lambda folder: (folder / "config.json").write_text('{"model_type": "t5"}'), "no causal"),
    ],
)
def test_a_broken_folder_is_refused(play, folders, tmp_path, damage, message):
    broken = shutil.copytree(folders[0], tmp_path / "broken")
    damage(broken)
    with pytest.raises(pdflow.InputError, match=message):
        play(broken)


def test_an_absent_device_is_refused(play, folders):
    with pytest.raises(pdflow.InputError, match="finds no cuda:63"):
        play(folders[0], device="cuda:63")


@pytest.mark.gpu
def test_a_gpu_plays_the_moves_of_a_cpu(play, folders):
    on_cpu, on_gpu = play(folders[0]), play(folders[0], name="gpu", device="auto")
    assert events(on_gpu, "model_loaded")[0]["device"] == "cuda:0"
    assert_same_rows(on_gpu, on_cpu)


@pytest.mark.gpu
def test_a_gpu_that_really_runs_out_of_memory_goes_on(play, folders):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(400e6 / torch.cuda.mem_get_info()[1])
    try:
        run = play(folders[0], device="cuda", pool_mb=2000)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert events(run, "out_of_memory")
