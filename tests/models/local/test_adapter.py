"""LoRA adapters on tiny models, held against peft's own forward passes."""

import json
import shutil
import sys
from unittest.mock import Mock

import huggingface_hub
import pytest
import torch
from safetensors.torch import load_file, save_file

import pdflow
import tiny
from pdflow.models.cluster import remote
from pdflow.models.identity import Model
from pdflow.models.local import checkpoint
from pdflow.runs.stored import StoredRun
from support import call

checkpoint.import_bitsandbytes()
peft = pytest.importorskip("peft")


def lora(seed=1, kind="llama", dtype=torch.float32, **changes):
    base = tiny.network(kind, **changes).to(dtype)
    torch.manual_seed(seed)
    config = peft.LoraConfig(r=2, target_modules=["q_proj", "up_proj"], init_lora_weights=False)
    return peft.get_peft_model(base, config).eval()


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("base"))


@pytest.fixture
def tuned(tmp_path):
    lora().save_pretrained(tmp_path / "tuned")
    return tmp_path / "tuned"


def entries(run):
    return list(StoredRun(run.path).entries.values())


def test_an_adapter_and_its_base_each_score_as_themselves(play_as, base, tuned):
    scored = {"model": base, "mode": "choice"}
    run = play_as(scored, scored | {"adapter": tuned})
    assert len({entry.request.model for entry in entries(run)}) == 2
    for entry in entries(run):
        model = lora() if entry.request.model.adapter else tiny.network()
        prompt = entry.completion.rendered_prompt
        tokens = torch.tensor(tiny.tokenizer().encode(prompt + entry.request.answers[0]))
        each = model(tokens[None]).logits[0, :-1].log_softmax(-1).gather(1, tokens[1:, None])
        expected = each[entry.completion.prompt_tokens - 1 :].sum().item()
        assert entry.completion.scores[0] == pytest.approx(expected, abs=1e-3)


def test_in_bfloat16_nothing_of_it_is_rounded_away(tuned):
    found = checkpoint.adapted(tiny.network().bfloat16(), tuned)
    expected = peft.PeftModel.from_pretrained(tiny.network().bfloat16(), tuned)
    tokens = torch.arange(3, 30)[None]
    assert torch.equal(found(tokens).logits, expected(tokens).logits)


def test_one_for_a_whole_multimodal_model_fits_its_text_model(tmp_path):
    kind, changes = tiny.NEWER_NOT_SHARING["qwen3.5"]
    expected, tokens = lora(kind=kind, **changes), torch.arange(3, 30)[None]
    expected.save_pretrained(tmp_path / "tuned")
    folder = tiny.save(tmp_path / "base", kind, **changes)
    text_model = checkpoint.read_weights(folder, torch.float32, torch.device("cpu"))
    found = checkpoint.adapted(text_model, tmp_path / "tuned")
    torch.testing.assert_close(found(tokens).logits, expected(tokens).logits, atol=1e-4, rtol=0)


def test_it_is_known_by_its_files_and_found_again(play_as, regenerate, base, tuned, tmp_path):
    first = play_as({"model": base, "adapter": tuned})
    copy = shutil.move(tuned, tmp_path / "elsewhere")
    with pytest.raises(pdflow.InputError, match="does not say where"):
        regenerate(first)
    moved = play_as({"model": base, "adapter": copy}, name="moved")
    assert (moved.digest, moved.computed) == (first.digest, 0)
    assert str(tmp_path) not in (moved.path / "manifest.json").read_text()
    assert "set `adapter` to its folder" in call("init", first.path).stdout
    again = regenerate(first)
    assert (again.agreed, again.largest_drift) == (2, 0)
    lora(seed=2).save_pretrained(copy)
    assert play_as({"model": base, "adapter": copy}, name="changed").computed > 0
    stale = Model(entries(first)[0].request.model, Mock(folder=None, adapter_folder=copy))
    with pytest.raises(pdflow.InputError, match=r"adapter: its .* holds other weights"):
        remote._require_weights(stale)


def test_its_own_template_is_used(play_as, base, tuned):
    tiny.tokenizer("Tuned. " + tiny.CHATML).save_pretrained(tuned)
    run = play_as({"model": base, "adapter": tuned})
    assert entries(run)[0].completion.rendered_prompt.startswith("Tuned. ")


@pytest.fixture
def on_the_hub(tuned, tmp_path, monkeypatch):
    snapshot = shutil.copytree(tuned, tmp_path / ("c" * 40))

    def download(hub_id, name, revision):
        if not (snapshot / name).is_file():
            raise huggingface_hub.errors.RemoteEntryNotFoundError("404", response=Mock())
        return snapshot / name

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **__: snapshot)


def test_one_from_the_hub_is_known_by_its_commit(play_as, base, tuned, on_the_hub, monkeypatch):
    run, same = play_as({"model": base, "adapter": "lab/tuned"}), {"model": base, "adapter": tuned}
    assert entries(run)[0].request.model.adapter == "lab/tuned@" + "c" * 40
    scores = [[e.completion for e in entries(r)] for r in (run, play_as(same, name="folder"))]
    assert scores[0] == scores[1]
    monkeypatch.delattr(huggingface_hub, "hf_hub_download")
    assert play_as({"model": base, "adapter": "lab/tuned"}, name="warm").computed == 0


def test_it_is_never_played_as_its_bare_base(play_as, base, tuned, on_the_hub):
    beside_its_base = shutil.copytree(base, tuned.with_name("both"))
    shutil.copytree(tuned, beside_its_base, dirs_exist_ok=True)
    for model in (tuned, beside_its_base, "lab/tuned"):
        with pytest.raises(pdflow.InputError, match=r"holds a LoRA adapter\. Give it as `adapter`"):
            play_as({"model": model})


def _renamed(folder):
    file = folder / "adapter_model.safetensors"
    save_file({k.replace("layers", "blocks"): v for k, v in load_file(file).items()}, file)


def _with(**changes):
    def change(folder):
        file = folder / "adapter_config.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | changes))

    return change


@pytest.mark.filterwarnings("ignore:.*adapter keys", "ignore:.*aLoRA")
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (_renamed, "does not fit this model"),
        (lambda folder: lora(num_hidden_layers=3).save_pretrained(folder), "layers.2.* only one"),
        (lambda folder: lora(num_hidden_layers=1).save_pretrained(folder), "layers.1.* only one"),
        (lambda folder: lora(hidden_size=32).save_pretrained(folder), "size mismatch"),
        (_with(alora_invocation_tokens=[4, 5]), "no plain LoRA"),
        (lambda folder: peft.IA3Config().save_pretrained(folder), "no plain LoRA"),
        (lambda folder: (folder / "adapter_config.json").write_text("{"), "cannot read"),
        (lambda folder: (folder / "adapter_model.safetensors").unlink(), "lacks an"),
        (shutil.rmtree, "there is no folder"),
    ],
)
def test_one_that_cannot_be_applied_whole_is_refused(play_as, base, tuned, damage, message):
    damage(tuned)
    with pytest.raises(pdflow.InputError, match=f"adapter: .*{message}"):
        play_as({"model": base, "adapter": tuned})


def test_without_peft_the_extra_is_named(play_as, base, tuned, monkeypatch):
    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(pdflow.InputError, match="pip install peft"):
        play_as({"model": base, "adapter": tuned})


def test_a_server_takes_none(play_as, tuned):
    with pytest.raises(pdflow.InputError, match="adapter: the server loads it"):
        play_as({"model": "m", "base_url": "http://127.0.0.1:9/v1", "adapter": tuned})
