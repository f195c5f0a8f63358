"""Running into a folder, by the API and the command, with a scripted model behind the cache."""

import asyncio
import json
import shutil
from unittest import mock

import pytest

import pdflow
from pdflow.errors import TooLongError
from support import (
    call,
    call_json,
    confident,
    data_of,
    identity,
    pinned,
    scripted_service,
    write_toml,
)

PLAYERS = [pinned(), pinned(name="talker", mode="generate"), {"strategy": "random"}]


@pytest.fixture(autouse=True)
def asked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with scripted_service() as asked:
        yield asked


def experiment(**keys):
    return pdflow.Experiment(**{"players": PLAYERS, "rounds": 2, "games": 1} | keys)


def failing(error):
    return scripted_service(mock.Mock(side_effect=error))


def test_a_warm_run_computes_nothing_and_gives_the_same_bytes(asked):
    cold = pdflow.run(experiment(), out="cold")
    assert cold.computed == len(asked) == len(set(asked)) > 0
    for out, options in ("warm", {}), ("only", {"cache_only": True}):
        warm = pdflow.run(experiment(), out=out, **options)
        assert (warm.computed, warm.digest, data_of(warm.path)) == (
            0,
            cold.digest,
            data_of(cold.path),
        )
    assert len(asked) == cold.computed


def test_the_command_reports_the_run_and_its_log(tmp_path, asked):
    file = write_toml(tmp_path / "my study.toml", PLAYERS, rounds=2, games=1)
    said = call_json("run", file)
    run = pdflow.load_run(said["run"])
    assert run.path.name.startswith("my-study-")
    assert (said["digest"], said["decisions"], said["computed"]) == (run.digest, 72, len(asked))
    log = [json.loads(line) for line in (run.path / "log.jsonl").read_text().splitlines()]
    assert [event["event"] for event in log] == ["run_started", "run_finished"]
    for name in ("manifest.json", "games.jsonl", "completions.jsonl"):
        assert tmp_path.name not in (run.path / name).read_text()


def test_the_default_folder_is_found_again_by_the_same_experiment_alone():
    first, again, other = (pdflow.run(experiment(seed=seed)) for seed in (0, 0, 1))
    assert first.path == again.path != other.path


def test_nothing_that_is_there_is_overwritten(tmp_path):
    before = data_of(pdflow.run(experiment(), out="run").path)
    with pytest.raises(pdflow.InputError, match=r"experiment\.seed is 0 there and 1 here"):
        pdflow.run(experiment(seed=1), out="run")
    assert data_of(tmp_path / "run") == before
    (tmp_path / "run" / "games.jsonl").write_text("")
    with pytest.raises(pdflow.InputError, match="never overwritten"):
        pdflow.run(experiment(), out="run")
    with pytest.raises(pdflow.InputError, match="holds other files"):
        pdflow.run(experiment(), out=tmp_path / "default-cache", cache="other")
    with pytest.raises(pdflow.InputError, match="cannot hold a run"):
        pdflow.run(experiment(), out="run/games.jsonl")


def test_a_failed_run_says_that_it_is_unfinished_and_resumes(tmp_path, asked):
    def until_round_2(request):
        if "Round 1" in request.messages[1].content:
            raise pdflow.PlayError("the model fell over")
        return confident(request)

    with scripted_service(until_round_2), pytest.raises(pdflow.PlayError, match=r"/1/2/\d: the"):
        pdflow.run(experiment(), out="run")
    for command in ("replay", "audit", "report", "export", "cache import"):
        assert "is unfinished" in call(*command.split(), "run", code=1).stderr
    resumed = pdflow.run(experiment(), out="run")
    unbroken = pdflow.run(experiment(), out="unbroken", cache=tmp_path / "other-cache")
    assert resumed.digest == unbroken.digest
    assert resumed.computed < unbroken.computed


@pytest.mark.parametrize("exists", [False, True])
def test_an_experiment_that_must_change_does_not_block_its_folder(tmp_path, exists):
    if exists:
        (tmp_path / "run").mkdir()
    with failing(TooLongError("too long")), pytest.raises(pdflow.InputError):
        pdflow.run(experiment(rounds=9), out="run")
    assert (tmp_path / "run").exists() == exists
    assert len(pdflow.run(experiment(), out="run").rows()) == 72


def test_a_cache_only_miss_names_the_decision_and_the_nearest_request(tmp_path, asked):
    pdflow.run(experiment(players=PLAYERS[1:]), out="first")
    asked.clear()
    with pytest.raises(pdflow.CacheError) as caught:
        pdflow.run(experiment(players=PLAYERS[1:], decoding={"top_k": 7}), cache_only=True)
    assert str(caught.value).startswith("plain/talker/random/1/1/1: ")
    assert "differs in:\n  sampling.top_k\n    cached: 0\n    wanted: 7\nRun" in str(caught.value)
    assert asked == []


def test_after_a_miss_the_advised_command_works(tmp_path):
    unpinned = experiment(players=[{"model": "lab/fake"}])
    with pytest.raises(pdflow.CacheError, match=r"plain/fake/fake/1/1/1: .*typo is empty"):
        pdflow.run(unpinned, out="run", cache="typo", cache_only=True)
    assert not (tmp_path / "typo").exists()
    with mock.patch("pdflow.models.identity._hub_commit", return_value=identity().revision):
        assert pdflow.run(unpinned, out="run").computed > 0


def test_a_run_needs_neither_its_cache_nor_its_place(tmp_path, monkeypatch):
    digest = pdflow.run(experiment(), out="run", cache="cache").digest
    shutil.rmtree("cache")
    moved = pdflow.load_run(shutil.move("run", "moved"))
    assert pdflow.replay(moved).digest == digest
    monkeypatch.chdir(tmp_path.parent)
    assert len(moved.rows()) == 72


def test_the_api_inside_a_running_loop():
    async def notebook():
        runs = await asyncio.gather(*(pdflow.run_async(experiment(), out=out) for out in "ab"))
        runs.append(pdflow.run(experiment(), out="c"))
        assert asyncio.all_tasks() == {asyncio.current_task()}
        return {pdflow.replay(run).digest for run in runs}

    assert asyncio.run(notebook()) == {pdflow.run(experiment()).digest}


def test_a_cancelled_run_frees_its_folder():
    async def notebook():
        began = asyncio.Event()

        async def hanging(request):
            began.set()
            await asyncio.sleep(60)

        with scripted_service(hanging):
            task = asyncio.create_task(pdflow.run_async(experiment(), out="run"))
            await began.wait()
            task.cancel()
            await asyncio.wait([task])
        assert asyncio.all_tasks() == {asyncio.current_task()}
        return await pdflow.run_async(experiment(), out="run")

    assert len(asyncio.run(notebook()).rows()) == 72


def test_a_tilde_means_home_in_every_path(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    run = pdflow.run(experiment(), out="~/run", cache="~/cache")
    assert {path.name for path in (tmp_path / "home").iterdir()} == {"run", "cache"}
    assert call_json("replay", "~/run")["digest"] == pdflow.load_run("~/run").digest == run.digest
    assert "in full" in call("replay", "~no-such-user/run", code=2).stderr


def test_a_cache_inside_the_run_folder_is_refused_before_either_is_made(tmp_path):
    with pytest.raises(pdflow.InputError, match="would hold the cache"):
        pdflow.run(experiment(), out="study", cache="study/cache")
    assert not (tmp_path / "study").exists()


@pytest.mark.parametrize("path", [{"rounds": 2}, 3, b"run", "a\0b", "a" * 5000], ids=type)
def test_what_is_no_path_is_bad_input(path):
    for use in (pdflow.run, pdflow.load_run, pdflow.replay):
        with pytest.raises(pdflow.InputError, match="no usable path"):
            use(path)
    with pytest.raises(pdflow.InputError, match="no usable path"):
        pdflow.run(experiment(), out=path)
