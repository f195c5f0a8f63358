"""Newer kinds of checkpoint, loaded from a folder and held against bare forward passes."""

import io
import json
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, BitsAndBytesConfig, LlamaTokenizer

import pdflow
import tiny
from pdflow.models.local import checkpoint
from pdflow.models.local.chat import Chat, Job
from pdflow.models.local.host import Engine
from pdflow.runner.live import logger
from pdflow.runs.stored import StoredRun
from pdflow_cache.request import Sampling

CPU = torch.device("cpu")
TRUNK = [3 + (i * i + i // 7) % 11 for i in range(70)]
ANSWERS = [[4, 5, 6], [8]]


@torch.inference_mode()
def held_against(plain, folder, tolerance=2e-4):
    """Prompts that branch and outgrow a window. Returns the engine, and its log."""
    log, network = io.StringIO(), checkpoint.read_weights(folder, torch.float32, CPU)
    engine = Engine(network, Chat(tiny.tokenizer(), None, set()), 2**22, logger(log))

    def after(tokens):
        return plain(input_ids=torch.tensor([tokens]), use_cache=False).logits[0].log_softmax(-1)

    prompts = [[*TRUNK[:40], 20, 21], [*TRUNK, 22]]
    found = engine.run([Job("", each, len(each) - 2, ANSWERS, None) for each in prompts])
    for prompt, scores in zip(prompts, found, strict=True):
        rows = [after(prompt + answer)[len(prompt) - 1 : -1] for answer in ANSWERS]
        sums = [row[range(len(a)), a].sum().item() for row, a in zip(rows, ANSWERS, strict=True)]
        assert scores == pytest.approx(sums, abs=tolerance)
    (reply,) = engine.run([Job("", [*TRUNK, 23], 69, [], Sampling(0, 1, 0, 3, None, None))])
    assert reply.tokens == after([*TRUNK, 23, *reply.tokens])[-4:-1].argmax(-1).tolist()
    return engine, log.getvalue()


@pytest.mark.parametrize("name", tiny.NEWER_SHARING | tiny.NEWER_NOT_SHARING)
def test_a_newer_architecture_equals_bare_forward_passes(name, tmp_path):
    kind, changes = (tiny.NEWER_SHARING | tiny.NEWER_NOT_SHARING)[name]
    plain = tiny.network(kind, **changes)
    plain.save_pretrained(tmp_path)
    engine, log = held_against(plain, tmp_path)
    if name in tiny.NEWER_SHARING:
        assert engine.tree.tokens_computed < 2 * len(TRUNK)
    else:
        assert json.loads(log)["event"] == "reference_path"


def change_config(folder, **changes):
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    return folder


def test_experts_run_on_no_code_from_the_hub(tmp_path):
    change_config(tiny.save(tmp_path, "olmoe", num_experts=8), experts_implementation="sonicmoe")
    network = checkpoint.read_weights(tmp_path, torch.float32, CPU)
    assert network.config._experts_implementation != "sonicmoe"


def test_a_multimodal_model_plays_with_the_template_of_its_processor(tmp_path, play_as):
    kind, changes = tiny.NEWER_SHARING["mistral-small-3"]
    folder = tiny.save(tmp_path / "model", kind, template=None, **changes)
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": tiny.CHATML}))
    run = play_as({"model": folder})
    rendered = {entry.completion.rendered_prompt for entry in StoredRun(run.path).entries.values()}
    assert {text[-13:] for text in rendered} == {"<s>assistant\n"}


def test_a_tokenizer_class_that_loses_spaces_is_not_used(tmp_path, monkeypatch):
    wrong = LlamaTokenizer.from_pretrained(tiny.save(tmp_path))
    assert wrong.encode("Round 1: a b") != tiny.tokenizer().encode("Round 1: a b")
    monkeypatch.setattr(checkpoint.AutoTokenizer, "from_pretrained", lambda *_, **__: wrong)
    found = checkpoint.read_tokenizer(tmp_path, None)
    assert found.encode("Round 1: a b") == tiny.tokenizer().encode("Round 1: a b")


@pytest.mark.gpu
def test_weights_go_straight_to_a_gpu(tmp_path, monkeypatch):
    tiny.save(tmp_path)
    monkeypatch.setattr(torch.nn.Module, "to", lambda *_, **__: pytest.fail("moved afterwards"))
    network = checkpoint.read_weights(tmp_path, torch.float32, torch.device("cuda:0"))
    assert {parameter.device.type for parameter in network.parameters()} == {"cuda"}


def test_a_bitsandbytes_checkpoint_equals_its_own_forward_passes(tmp_path):
    checkpoint.import_bitsandbytes()
    pytest.importorskip("bitsandbytes")
    settings = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    whole = tiny.save(tmp_path / "whole")
    plain = AutoModelForCausalLM.from_pretrained(whole, quantization_config=settings)
    plain.save_pretrained(tmp_path / "small")
    engine, _ = held_against(plain, tmp_path / "small")
    assert engine.tree and engine.model.is_quantized


@pytest.mark.filterwarnings("ignore:MatMul8bitLt")
@torch.inference_mode()
def test_in_8_bits_a_score_does_not_depend_on_the_other_prompts(tmp_path):
    checkpoint.import_bitsandbytes()
    pytest.importorskip("bitsandbytes")
    settings = BitsAndBytesConfig(load_in_8bit=True, llm_int8_threshold=3.0)
    whole = tiny.save(tmp_path / "whole")
    plain = AutoModelForCausalLM.from_pretrained(whole, quantization_config=settings)
    plain.save_pretrained(tmp_path / "small")
    network = checkpoint.read_weights(tmp_path / "small", torch.float32, CPU)
    engine = Engine(network, Chat(tiny.tokenizer(), None, set()), 2**22, logger(None))
    prompts = [[5, 6, 20 + n, 40 + n] for n in range(6)]
    found = engine.run([Job("", each, 2, [[4]], None) for each in prompts])
    alone = [plain(torch.tensor([each]), logits_to_keep=1).logits[0, 0] for each in prompts]
    assert found == [[pytest.approx(each.log_softmax(-1)[4].item(), abs=1e-4)] for each in alone]


def test_bitsandbytes_finds_no_way_to_the_hubs_kernels(tmp_path, monkeypatch):
    (tmp_path / "bitsandbytes.py").write_text("import kernels")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "bitsandbytes", raising=False)
    monkeypatch.setitem(sys.modules, "kernels", json)
    with pytest.raises(ImportError, match="kernels"):
        checkpoint.import_bitsandbytes()
    assert sys.modules["kernels"] is json


def quantise(folder, stored):
    """Gives each projection the tensors of `stored(weight)`. Returns what they stand for."""
    plain, weights = tiny.network(), load_file(tiny.save(folder) / "model.safetensors")
    for name in [name for name in weights if name.endswith("proj.weight")]:
        tensors, meant = stored(weights.pop(name))
        weights |= {name + suffix: tensor for suffix, tensor in tensors.items()}
        plain.get_parameter(name).data = meant
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return plain


def test_an_fp8_checkpoint_is_unpacked(tmp_path):
    def stored(weight):
        small = (weight * 4).to(torch.float8_e4m3fn)
        scales = torch.full([size // 32 for size in weight.shape], 0.25)
        return {"": small, "_scale_inv": scales}, small.float() / 4

    plain = quantise(tmp_path, stored)
    settings = {"quant_method": "fp8", "weight_block_size": [32, 32]}
    held_against(plain, change_config(tmp_path, quantization_config=settings))
    config, size = checkpoint.read_config(tmp_path), (tmp_path / "model.safetensors").stat().st_size
    assert config.quantization_config["dequantize"]
    assert checkpoint.loaded_bytes(size, config, torch.float32) == 4 * size


def test_a_compressed_tensors_checkpoint_equals_the_weights_that_it_stands_for(tmp_path):
    pytest.importorskip("compressed_tensors")

    def stored(weight):
        small = (weight * 16).round().clamp(-7, 7).long()
        packed = ((small + 8).unflatten(1, (-1, 8)) << torch.arange(0, 32, 4)).sum(-1).int()
        scales, shape = torch.full([len(weight), 1], 1 / 16), torch.tensor(weight.shape)
        return {"_packed": packed, "_scale": scales, "_shape": shape}, small / 16

    plain = quantise(tmp_path, stored)
    scheme = {"targets": ["Linear"], "weights": {"num_bits": 4, "strategy": "channel"}}
    settings = {"quant_method": "compressed-tensors", "format": "pack-quantized"}
    settings |= {"config_groups": {"all": scheme}, "ignore": ["lm_head"]}
    settings |= {"quantization_status": "compressed"}
    held_against(plain, change_config(tmp_path, quantization_config=settings))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_mxfp4_checkpoint_is_unpacked(tmp_path, dtype):
    kind, changes = tiny.NEWER_NOT_SHARING["gpt-oss"]
    weights = load_file(tiny.save(tmp_path, kind, **changes) / "model.safetensors")
    for name in [name for name in weights if name.endswith(("up_proj", "down_proj"))]:
        experts, inner, outer = weights.pop(name).shape
        # Each half of a byte stands for 1.5, and each scale for a sixteenth.
        weights[f"{name}_blocks"] = torch.full((experts, outer, inner // 32, 16), 0x33).byte()
        weights[f"{name}_scales"] = torch.full((experts, outer, inner // 32), 123).byte()
    save_file(weights, tmp_path / "model.safetensors", {"format": "pt"})
    change_config(tmp_path, quantization_config={"quant_method": "mxfp4"})
    network = checkpoint.read_weights(tmp_path, dtype, CPU)
    assert network.model.layers[0].mlp.experts.down_proj.unique().tolist() == [1.5 / 16]
    assert network(torch.tensor([TRUNK])).logits.dtype == dtype


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"load_in_4bit": True}, "pip install bitsandbytes"),
        ({"quant_method": "compressed-tensors"}, "pip install compressed_tensors"),
        ({"quant_method": "gptq", "bits": 4}, "pip install gptqmodel optimum"),
        ({"quant_method": "awq"}, "pip install gptqmodel"),
        ({"quant_method": "aqlm"}, "needs another package.*aqlm"),
        ({"quant_method": "exl2"}, "'exl2', which pdflow cannot load"),
        ({"quant_method": "nvfp4"}, "'nvfp4', which pdflow cannot load"),
    ],
)
def test_a_quantised_checkpoint_names_what_it_needs(tmp_path, monkeypatch, settings, message):
    monkeypatch.setattr(checkpoint, "find_spec", lambda module: None)
    change_config(tiny.save(tmp_path), quantization_config=settings)
    with pytest.raises(pdflow.InputError, match=message):
        checkpoint.read_weights(tmp_path, torch.float32, CPU)
