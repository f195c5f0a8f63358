"""SmolLM2-135M-Instruct from the Hub, through the real command."""

import json
import os
import subprocess
import sys
from unittest.mock import Mock

import huggingface_hub
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import pdflow
from pdflow.models.identity import Model, fetch, identify
from pdflow.runs.stored import StoredRun
from pdflow_cache.store import Store
from support import SMOL, cli

EXPERIMENT = f"""
rounds = 3
games = 1
pairings = "models-vs-classics"

[[players]]
name = "scored"
model = "{SMOL}"
mode = "choice"

[[players]]
name = "free"
model = "{SMOL}"
mode = "generate"
temperature = 0
max_new_tokens = 8

[[players]]
strategy = "more-defect"
"""


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    home = tmp_path_factory.mktemp("real")
    (home / "e.toml").write_text(EXPERIMENT)
    done = cli("run", "e.toml", "--out", "run", "--cache", "cache", "--json", cwd=home)
    return home, json.loads(done.stdout)


@pytest.mark.model
def test_both_modes_give_what_transformers_alone_gives(played):
    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    model = AutoModelForCausalLM.from_pretrained(SMOL, dtype="float32")
    entries = list(StoredRun(played[0] / "run").entries.values())
    scored = [entry for entry in entries if entry.request.answers][::4]
    written = [entry for entry in entries if entry.request.sampling][::4]
    assert {len(entry.request.answers) for entry in scored} == {2, 4}
    assert len(written) > 1
    for entry in scored + written:
        messages = [{"role": m.role, "content": m.content} for m in entry.request.messages]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        assert tokenizer.decode(prompt) == entry.completion.rendered_prompt
        if entry.request.sampling:
            whole = model.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=8)[0]
            reply = tokenizer.decode(whole[len(prompt) :], skip_special_tokens=True)
            assert entry.completion.text == reply
            continue
        for answer, score in zip(entry.request.answers, entry.completion.scores, strict=True):
            tokens = tokenizer.encode(answer, add_special_tokens=False)
            with torch.no_grad():
                logits = model(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1]
            plain = logits.log_softmax(-1)[range(len(tokens)), tokens].sum().item()
            assert score == pytest.approx(plain, abs=1e-4)


@pytest.mark.model
def test_an_amounts_score_is_that_of_its_digits_and_the_end_of_the_turn(tmp_path):
    experiment = pdflow.Experiment(
        game={"name": "ultimatum", "pie": 12},
        players=[{"model": SMOL, "mode": "choice"}, {"strategy": "best-reply"}],
        **{"rounds": 1, "games": 1, "seats": "first", "pairings": "models-vs-classics"},
    )
    pdflow.run(experiment, out=tmp_path / "run", cache=tmp_path / "cache")
    (entry,) = StoredRun(tmp_path / "run").entries.values()
    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    model = AutoModelForCausalLM.from_pretrained(SMOL, dtype="float32")
    prompt = tokenizer.encode(entry.completion.rendered_prompt)
    for amount in 1, 10:
        tokens = tokenizer.encode(f"{amount}<|im_end|>")
        with torch.no_grad():
            logits = model(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1]
        plain = logits.log_softmax(-1)[range(len(tokens)), tokens].sum().item()
        assert entry.completion.scores[amount] == pytest.approx(plain, abs=1e-4)


@pytest.mark.model
def test_a_warm_run_needs_no_torch_hub_or_weights_and_writes_the_same_bytes(played, tmp_path):
    home, cold = played
    arguments = ["run", "e.toml", "--out", tmp_path / "run", "--cache", "cache", "--json"]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "pdflow", *arguments],
        env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")},
        cwd=home,
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "diskcache" in imported
    assert not imported & {"torch", "transformers", "huggingface_hub"}
    warm = json.loads(done.stdout)
    assert (warm["digest"], warm["computed"]) == (cold["digest"], 0)
    for name in ("games.jsonl", "completions.jsonl"):
        assert (tmp_path / "run" / name).read_bytes() == (home / "run" / name).read_bytes()
    then, now = (json.loads((p / "run/manifest.json").read_text()) for p in (home, tmp_path))
    assert then.pop("devices") == ["cpu"]
    assert now | {"checksum": None} == then | {"checksum": None}


@pytest.mark.model
def test_files_that_are_here_already_draw_no_download_bar(played, capsys, monkeypatch):
    source = pdflow.Experiment.load(played[0] / "e.toml")._setup.sources["scored"]
    with Store(played[0] / "cache") as store:
        model = Model(identify(source, store), source)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr("tqdm.std.time", lambda: 0.0)
    assert (fetch(model, weights=True) / "config.json").exists()
    assert capsys.readouterr().err == ""


@pytest.mark.model
def test_the_model_answers_again_as_recorded(played):
    done = cli("replay", played[0] / "run", "--regenerate", 6, "--json")
    again = json.loads(done.stdout)["regenerated"]
    assert again["agreed"] == again["sampled"] == 6
    assert again["largest_drift"] < 1e-5


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        ("GatedRepoError", "is gated. Accept its licence"),
        ("RepositoryNotFoundError", "Check its spelling"),
        ("RevisionNotFoundError", "no such branch"),
        ("HfHubHTTPError", "your connection"),
    ],
)
def test_a_model_that_the_hub_refuses_is_bad_input(tmp_path, monkeypatch, error, remedy):
    def refuse(*_, **__):
        raise getattr(huggingface_hub.errors, error)("refused", response=Mock(headers={}))

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(pdflow.InputError, match=f"paper-small: player llama3b: .*{remedy}"):
        pdflow.run("paper-small", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("error", [OSError(28, "No space left"), RuntimeError("No space left")])
def test_a_download_that_fails_gives_its_cause(tmp_path, monkeypatch, error):
    monkeypatch.setattr(huggingface_hub, "snapshot_download", Mock(side_effect=error))
    experiment = pdflow.Experiment(players=[{"model": "lab/model", "revision": "a" * 40}])
    with pytest.raises(pdflow.InputError, match=r"lab/model .*No space left.*HF_HOME"):
        pdflow.run(experiment, out=tmp_path / "run", device="cpu")
