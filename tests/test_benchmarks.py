"""The benchmarks still fit the code. Nothing here is timed."""

import importlib
import runpy
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "benchmarks"


@pytest.fixture(autouse=True)
def on_the_path(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)


@pytest.mark.parametrize("name", ["cluster", "engine", "host", "llama_server", "scale", "stalls"])
def test_a_benchmark_finds_what_it_imports(name):
    assert callable(runpy.run_path(str(FOLDER / f"{name}.py"))["main"])


def test_the_gpu_benchmark_finds_its_tests_and_the_prompts_for_its_rival(tmp_path):
    gpu, playing = map(importlib.import_module, ("gpu", "playing"))
    assert any("mark.gpu" in file.read_text() for file in gpu.TESTS.glob("test_*.py"))
    tokenizer = gpu.own_tokenizer()
    model = playing.local(playing.random_model(tmp_path / "model", "tiny", tokenizer, "cpu"))
    decoding = playing.FREE | {"max_new_tokens": 1}
    run, _ = playing.play(tmp_path, [model], "cpu", decoding, games=1, rounds=2)
    # Two prompts, and two seats against each of seven strategies and itself.
    assert list(map(len, playing.tokens_by_round(run, tokenizer))) == [32, 32]
