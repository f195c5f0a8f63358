"""A tournament against a real server: `transformers serve`, with SmolLM2."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import pdflow
from pdflow.errors import PlayError
from served_support import free_port, real_server
from support import SMOL

pytest.importorskip("openai")
pytest.importorskip("uvicorn")
pytestmark = pytest.mark.model
SERVE = [Path(sys.executable).with_name("transformers"), "serve"]


@pytest.fixture(scope="module")
def context_limit():
    """The options that shorten the server's context. Older releases have none."""
    usage = subprocess.run([*SERVE, "--help"], capture_output=True, check=True).stdout
    return ["--max-model-len", "400"] if b"--max-model-len" in usage else []


@pytest.fixture(scope="module")
def url(tmp_path_factory, context_limit):
    port, log = free_port(), tmp_path_factory.mktemp("serve") / "log"
    command = [*SERVE, SMOL, "--host", "127.0.0.1", "--port", str(port), *context_limit]
    command += ["--device", "cpu", "--dtype", "float32"]
    with real_server(command, port, log) as address:
        yield address


def test_served_local_and_classic_players_meet_and_the_two_models_reply_alike(url, tmp_path):
    experiment = pdflow.Experiment(
        players=[
            {"name": "served", "model": SMOL, "base_url": url},
            {"name": "local", "model": SMOL},
            {"strategy": "defect"},
        ],
        decoding={
            "mode": "generate",
            "temperature": 0,
            "max_new_tokens": 4,
            "on_invalid": "defect",
        },
        prompts=["plain"],
        games=1,
        rounds=2,
        seats="first",
        self_play=False,
    )
    run = pdflow.run(experiment, out=tmp_path / "run", device="cpu")
    pdflow.replay(run)
    found = {"served": {}, "hub": {}}
    for line in (run.path / "completions.jsonl").read_text().splitlines():
        request, completion = (json.loads(line)[part] for part in ("request", "completion"))
        said = completion["text"].strip(), completion["prompt_tokens"]
        found[request["model"]["source"]][str(request["messages"])] = said
        if request["model"]["source"] == "served":
            assert SMOL in completion["served_model"]
    both = found["served"].keys() & found["hub"].keys()
    assert len(both) == 2
    assert all(found["served"][prompt] == found["hub"][prompt] for prompt in both)


@pytest.mark.parametrize(("top_k", "distinct"), [(0, 3), (1, 1)])
def test_the_server_really_samples(url, tmp_path, top_k, distinct):
    player = {
        "model": SMOL,
        "base_url": url,
        "temperature": 5,
        "top_k": top_k,
        "on_invalid": "random",
    }
    experiment = pdflow.Experiment(
        players=[player | {"max_new_tokens": 2, "retries": 0}, {"strategy": "defect"}],
        **{"prompts": ["plain"], "games": 3, "rounds": 1, "seats": "first", "self_play": False},
    )
    rows = pdflow.run(experiment, out=tmp_path / "run").rows()
    assert len({row["reply"] for row in rows if row["seat"] == 1}) == distinct


def test_a_prompt_beyond_the_servers_context_stops_the_run_at_once(url, context_limit, tmp_path):
    if not context_limit:
        pytest.skip("this transformers release serves without a limit on the context")
    experiment = pdflow.Experiment(players=[{"model": SMOL, "base_url": url}], games=1, rounds=40)
    with pytest.raises(PlayError, match=r"/1/1/[12]: .*The prompt is too long"):
        pdflow.run(experiment, out=tmp_path / "run")
