"""What is found out about a device before any weights are fetched, on a simulated card."""

import json
import shutil
import subprocess
from types import SimpleNamespace

import huggingface_hub
import pytest
import torch
from safetensors.torch import load_file, save_file

import pdflow
import tiny
from pdflow.models.local import checkpoint, hardware
from pdflow.models.local.host import Engine
from support import call, pinned, write_toml

CHOICE = {"mode": "choice"}
SHORT = {"games": 1, "rounds": 1, "prompts": ["plain"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("model"))


@pytest.fixture
def hub(folder, tmp_path, monkeypatch):
    """A Hub whose models have weights of the sizes in `.sizes`. `.fetched` lists downloads."""
    small = shutil.copytree(folder, tmp_path / "small", ignore=lambda *_: ["model.safetensors"])
    hub = SimpleNamespace(sizes={}, fetched=[])

    def snapshot_download(name, allow_patterns, dry_run=False, **_):
        if dry_run:
            return [SimpleNamespace(file_size=size) for size in hub.sizes[name]]
        if "*.safetensors" not in allow_patterns:
            return small
        hub.fetched.append(name)
        return folder

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    return hub


@pytest.fixture
def t4(monkeypatch):
    monkeypatch.setattr(hardware, "pick_device", lambda name: torch.device("cuda:0"))
    monkeypatch.setattr(hardware, "try_out", lambda device: None)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Tesla T4")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 5))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (15.5e9, 15.8e9))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 0)


@pytest.mark.parametrize(
    ("sizes", "dtype", "message"),
    [
        ([4e9], "bfloat16", r"cuda:0 \(Tesla T4\) has no bfloat16. Use --dtype float16"),
        ([16e9, 16e9], "float16", "take 16.0 GB in float16, .* room for 15.5 GB. Use a quantised"),
        ([16e9], "float32", "take 16.0 GB in float32, .* Use --dtype float16, which halves"),
        ([], "float16", "has no .safetensors weights"),
    ],
)
def test_a_model_that_cannot_run_stops_the_first_download(play_as, hub, t4, sizes, dtype, message):
    hub.sizes = {"lab/fits": [1e9], "lab/other": sizes}
    with pytest.raises(pdflow.InputError, match=f"player m1: .*{message}"):
        play_as(pinned("lab/fits", dtype="float16"), pinned("lab/other", dtype=dtype))
    assert hub.fetched == []


def test_a_model_whose_answers_are_cached_need_not_fit(play_as, hub):
    hub.sizes = {"lab/a": [1], "lab/b": [1]}
    play_as(pinned("lab/a", **CHOICE))
    hub.sizes["lab/a"] = [1e18]
    play_as(pinned("lab/a", **CHOICE), pinned("lab/b", **CHOICE), name="both")
    assert hub.fetched == ["lab/a", "lab/b"]


def test_dtype_replaces_each_local_models_own(play_as, folder):
    given = play_as({"model": folder, "dtype": "bfloat16", **CHOICE}, dtype="float16")
    written = play_as({"model": folder, "dtype": "float16", **CHOICE}, name="written")
    assert (written.digest, written.computed) == (given.digest, 0)


@pytest.mark.parametrize("command", ["run", "probe"])
def test_a_command_takes_a_dtype_and_names_its_device(folder, tmp_path, command):
    players = [{"model": str(folder), **CHOICE}, {"strategy": "t4t"}]
    file, manifests = write_toml(tmp_path / "e.toml", players, **SHORT), []
    for name, said in [("cold", 1), ("warm", 0)]:
        flags = "--dtype", "bfloat16", "--device", "cpu", "--json"
        done = call(command, file, "--out", tmp_path / name, *flags)
        assert (done.returncode, done.stderr.splitlines().count("device: cpu")) == (0, said)
        manifests.append(json.loads((tmp_path / name / "manifest.json").read_text()))
    cold, warm = manifests
    assert [model["dtype"] for model in cold["models"].values()] == ["bfloat16"]
    assert (cold["devices"], "devices" in warm, cold["digest"]) == (["cpu"], False, warm["digest"])


@pytest.mark.parametrize(("dtype", "message"), [("half", "float16"), ("float16", "has none")])
def test_a_dtype_that_cannot_apply_is_refused(play_as, dtype, message):
    with pytest.raises(pdflow.InputError, match=f"dtype: .*{message}"):
        play_as({"strategy": "defect"}, dtype=dtype, top={"pairings": "all"})


@pytest.mark.parametrize("mode", ["choice", "generate"])
def test_an_overflow_of_float16_stops_the_run_and_is_not_cached(play_as, folder, tmp_path, mode):
    loud = shutil.copytree(folder, tmp_path / "loud")
    weights = load_file(loud / "model.safetensors")
    weights["model.layers.0.mlp.down_proj.weight"] *= 50_000
    save_file(weights, loud / "model.safetensors", {"format": "pt"})
    player = {"model": loud, "mode": mode, "max_new_tokens": 2, "on_invalid": "defect"}
    for _ in range(2):
        with pytest.raises(pdflow.PlayError, match=r"not finite\. If float16 overflowed"):
            play_as(player, dtype="float16")
    assert play_as(player, name="wide").computed


@pytest.mark.parametrize(
    "place",
    [(hardware, "try_out"), (checkpoint.AutoModelForCausalLM, "from_pretrained"), (Engine, "run")],
    ids=["at the start", "while loading", "in a batch"],
)
def test_a_cuda_error_is_the_devices(play_as, folder, monkeypatch, place):
    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging consider")

    monkeypatch.setattr(*place, fail)
    with pytest.raises(pdflow.PlayError, match=r"cpu failed: CUDA error: .* available\. Check"):
        play_as({"model": folder})


def test_weights_that_run_out_of_memory_get_no_advice_on_the_pool(play_as, folder, monkeypatch):
    monkeypatch.setattr(checkpoint, "read_weights", lambda *_: torch.empty(2**60))
    with pytest.raises(pdflow.PlayError, match=r"the weights of .* cpu\. Use a quantised"):
        play_as({"model": folder, "dtype": "bfloat16"})


@pytest.mark.parametrize(("cuda", "why"), [(None, "built without CUDA"), ("13.0", "for CUDA 13.0")])
def test_a_gpu_that_torch_cannot_use_is_named(folder, tmp_path, monkeypatch, cuda, why):
    monkeypatch.setattr(subprocess, "check_output", lambda *_, **__: b"GPU 0: Tesla T4 (UUID: 1)")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    experiment = pdflow.Experiment(players=[{"model": folder, **CHOICE}], **SHORT)
    with pytest.warns(UserWarning, match=rf"run on the CPU.*\(Tesla T4\).*{why}"):
        pdflow.run(experiment, out=tmp_path / "run")
    with pytest.raises(pdflow.InputError, match=f"finds no cuda.*{why}"):
        hardware.pick_device("cuda")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not hardware.unusable_gpu()


def test_a_reply_after_low_scores_reuses_the_scored_prompt(play_as, folder, tmp_path, monkeypatch):
    engines, answer, computed, moves = set(), Engine.answer, {}, {}
    monkeypatch.setattr(Engine, "answer", lambda e, asked: engines.add(e) or answer(e, asked))
    for mode in ("generate", "auto"):
        player = {"model": folder, "mode": mode, "retries": 0, "on_invalid": "random"}
        run = play_as(player, name=mode, top={"rounds": 10}, cache=tmp_path / f"{mode}-cache")
        computed[mode] = engines.pop().tree.tokens_computed
        moves[mode] = [(row["action"], row["reply"]) for row in run.rows()]
    assert moves["auto"] == moves["generate"]
    assert computed["auto"] < 1.2 * computed["generate"]
