"""Runs for tests, made with a scripted stand-in for the model."""

import asyncio
import hashlib
import io
import json
import lzma
import math
import os
import random
import subprocess
import sys
import tempfile
import tomllib
import warnings
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import attrs
import pytest
import tomli_w

import pdflow
from pdflow.cli import execute
from pdflow_cache.canonical import dumps, sha256, to_json
from pdflow_cache.request import Completion, Entry, Message, ModelIdentity, Request, TemplateOptions
from pdflow_replay.folder import DATA_FILES, RunFolder, run_digest

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DATA = Path(__file__).parent / "data"
CLASSICS = [
    {"strategy": name}
    for name in ("cooperate", "defect", "gt", "t4t", "random", "more-cooperate", "more-defect")
]
REPLIES = (
    "Cooperate",
    "I will defect.",
    "['Defect', 'Cooperate']",
    "['Cooperate', 'Defect']",
    "Hm",
)


def identity(name="lab/fake"):
    return ModelIdentity("hub", name, sha256(name)[:40], "float32", TemplateOptions())


def scripted(request):
    """An answer that depends on the request alone."""
    chance = random.Random(request.key)
    rendered = "\n".join(message.content for message in request.messages) + request.opening
    if request.answers:
        return Completion(rendered, tuple(-1.5 - 3 * chance.random() for _ in request.answers))
    return Completion(rendered, text=chance.choice(REPLIES), finish_reason="stop")


def confident(request):
    """`scripted`, with valid answers that hold 95% of the probability, so `auto` draws by them."""
    completion = scripted(request)
    if not completion.scores:
        return completion
    lift = math.log(0.95 / sum(map(math.exp, completion.scores)))
    return attrs.evolve(completion, scores=tuple(score + lift for score in completion.scores))


def saying(*replies):
    """A model that gives these replies attempt by attempt, and whose scores favour defecting."""

    def answer(request):
        if request.answers:
            return Completion("", tuple(-50.0 * ("Cooperate" in a) for a in request.answers))
        return Completion("", text=replies[min(request.sampling.attempt or 1, len(replies)) - 1])

    return answer


def entry(text="Well?", model="lab/fake"):
    request = Request(identity(model), (Message("user", text),), "", ("Yes", "No"), None)
    return Entry(request, scripted(request))


def pinned(name="lab/fake", /, **keys):
    """A model player whose commit is given, so that nothing asks the Hub for it."""
    return {"model": name, "revision": identity(name).revision, **keys}


@contextmanager
def scripted_service(answer=confident):
    """Let `answer` (plain or async) stand behind the cache. Yields the requests that reach it."""
    asked = []

    class Service:
        def __init__(self, *_, **__):
            pass

        async def complete(self, request):
            asked.append(request)
            completion = answer(request)
            return await completion if asyncio.iscoroutine(completion) else completion

        async def drain(self, hurry):
            pass

        async def aclose(self):
            pass

    with (
        mock.patch("pdflow.runner.live.Service", Service),
        mock.patch("pdflow.runner.locating.Service", Service),
    ):
        yield asked


def write_toml(path, players, **keys):
    def lines(table):
        return "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())

    path.write_text(lines(keys) + "".join(f"[[players]]\n{lines(each)}" for each in players))
    return path


def make_run(path, answer=scripted, concurrency=64, **keys):
    """Play an experiment into `path`, with `answer` (plain or async) for every model.

    The mode is `choice` unless one is named, since made-up scores seldom hold enough for `auto`.
    """
    if not any("base_url" in player for player in keys["players"]):
        keys["decoding"] = {"mode": "choice", **keys.get("decoding", {})}
    with (
        scripted_service(answer),
        mock.patch("pdflow.runner.live.identify", lambda source, *_, **__: identity(source.model)),
        mock.patch("pdflow.runner.scheduler.CONCURRENCY", concurrency),
        # A run that fails at once does not wait for the thread that creates its cache.
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache,
        warnings.catch_warnings(action="ignore"),
    ):
        pdflow.run(pdflow.Experiment(**keys), out=path, cache=cache)
    return path


def upgraded(run):
    """A released run's experiment file, after the changelog's upgrade steps."""
    keys = tomllib.loads(run.with_suffix(".toml").read_text("utf-8"))
    stored = json.loads((run / "manifest.json").read_text("utf-8"))["experiment"]
    for prompt in stored["prompts"]:
        if "labels" in (own := keys.get("prompt", {}).get(prompt["name"], {})):
            own["system"] = prompt["system"]
    modes = {
        each["name"]: each["decoding"]["mode"] for each in stored["players"] if "decoding" in each
    }
    for player in keys["players"]:
        if modes.get(player.get("name")) == "choice" and "mode" not in keys.get("vary", {}):
            player["mode"] = "choice"
    return tomli_w.dumps(keys)


def rows_of(path, **wanted):
    return [row for row in pdflow.load_run(path).rows() if wanted.items() <= row.items()]


def games_of(path):
    return [json.loads(line) for line in (path / "games.jsonl").read_text().splitlines()]


def data_of(path):
    return [(path / name).read_bytes() for name in DATA_FILES]


def edit_lines(path, change):
    """Let `change` alter a JSON-lines file's list of records in place."""
    records = [json.loads(line) for line in path.read_text().splitlines()]
    change(records)
    path.write_text("".join(dumps(record) + "\n" for record in records), newline="\n")


def reseal(run, **changes):
    """Recompute every digest of an edited run, as a forger would."""
    files = {n: "sha256:" + hashlib.sha256((run / n).read_bytes()).hexdigest() for n in DATA_FILES}
    manifest = attrs.evolve(RunFolder(run, kind=None).manifest, files=files, **changes)
    manifest = attrs.evolve(manifest, digest=run_digest(manifest.subject, files))
    stored = {**to_json(manifest), "checksum": manifest.checksum}
    (run / "manifest.json").write_text(json.dumps(stored))


def assert_kept(now, then, tolerance=0.0, where=""):
    """`now` holds all of `then`. An object may have gained fields, and a list nothing."""
    if isinstance(then, dict):
        assert isinstance(now, dict) and then.keys() <= now.keys(), where
        for key in then:
            assert_kept(now[key], then[key], tolerance, f"{where}.{key}")
    elif isinstance(then, list):
        assert isinstance(now, list) and len(now) == len(then), where
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_kept(*pair, tolerance, f"{where}[{index}]")
    elif isinstance(then, float):
        assert now == pytest.approx(then, rel=tolerance, abs=tolerance / 1000), where
    else:
        assert (now, isinstance(now, bool)) == (then, isinstance(then, bool)), where


def unpacked_cache(fixtures, tmp_path):
    """Unpack the cache that a release wrote, and return its folder."""
    (folder := tmp_path / "cache").mkdir()
    (folder / "cache.db").write_bytes(lzma.decompress((fixtures / "cache.db.xz").read_bytes()))
    return folder


def fuzz_count(quick):
    """How many inputs a fuzzer tries. Set PDFLOW_FUZZ for a long search."""
    return int(os.environ.get("PDFLOW_FUZZ", quick))


def call(*arguments, code=0):
    """Like `cli`, within this process."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = execute(list(map(str, arguments)))
    assert status == code, err.getvalue()
    return subprocess.CompletedProcess(arguments, status, out.getvalue(), err.getvalue())


def call_json(*arguments, code=0):
    return json.loads(call(*arguments, "--json", code=code).stdout)


def command(*arguments):
    return [sys.executable, "-P", "-m", "pdflow", *map(str, arguments)]


def cli(*arguments, code=0, **options):
    """Run the real command in a process of its own, and check how it ends."""
    done = subprocess.run(
        command(*arguments), capture_output=True, encoding="utf-8", check=False, **options
    )
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done
