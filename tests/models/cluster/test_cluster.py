"""The cluster back end, on real processes."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import pdflow
import tiny
from pdflow.errors import InputError, PlayError, TooLongError
from served_support import free_port
from support import command

pytest.importorskip("distributed")

from cluster_support import Dask, events, wait_until
from pdflow.models.cluster import backend, connection
from pdflow.models.cluster.connection import environment

# A host without torch, for faults that need no model. It starts seconds sooner.
STAND_IN = """
import os, time, types
from pdflow.models.cluster import remote
def answer(model, requests):
    {}
host = types.SimpleNamespace(batch_size=8, engines=(), check=lambda *_: None, answer=answer)
remote.open_host = lambda *_: host
"""


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return [tiny.save(tmp_path_factory.mktemp("model"), seed=seed) for seed in (1, 2)]


@pytest.fixture(scope="module")
def experiment(models, tmp_path_factory):
    file = tmp_path_factory.mktemp("experiment") / "tiny.toml"
    file.write_text(f"""
        rounds = 5
        games = 2
        decoding = {{ mode = "choice", temperature = 20 }}
        players = [
            {{ name = "a", model = {json.dumps(str(models[0]))} }},
            {{ name = "b", model = {json.dumps(str(models[1]))} }},
            {{ strategy = "random" }},
        ]
    """)
    return file


@pytest.fixture(scope="module")
def local(experiment, tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    run = pdflow.run(experiment, out=folder / "run", cache=folder / "cache", device="cpu")
    assert {row["action"] for row in run.rows() if row["player"] == "a"} == {"C", "D"}
    return run


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with Dask(tmp_path_factory.mktemp("dask")) as dask:
        dask.add_workers(2)
        yield dask


@pytest.fixture
def empty(tmp_path):
    with Dask(tmp_path) as dask:
        yield dask


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"


def play(experiment, out, dask, **options):
    return pdflow.run(experiment, out=out, cluster=dask.address, device="cpu", **options)


def busy_workers(out):
    return {event["worker"] for event in events(out, "batch")}


def test_a_cluster_gives_the_local_run_byte_for_byte(experiment, local, pair, out):
    run = play(experiment, out, pair)
    assert (run.digest, run.computed) == (local.digest, local.computed)
    assert sum(event["requests"] for event in events(out, "batch")) == run.computed
    assert len(busy_workers(out)) == 2
    assert not events(out, "worker_lost")
    assert not events(out, "reference_path")


def test_free_replies_are_the_local_ones_too(models, pair, tmp_path):
    player = {"model": models[0], "mode": "generate", "max_new_tokens": 3}
    experiment = pdflow.Experiment(players=[player], games=2, rounds=2, prompts=["plain"])
    local = pdflow.run(experiment, out=tmp_path / "a", cache=tmp_path / "cache", device="cpu")
    assert play(experiment, tmp_path / "b", pair).digest == local.digest


def test_a_game_too_long_for_the_model_is_refused_before_any_batch(models, pair, out):
    with pytest.raises(TooLongError, match="context holds 2,048"):
        play(pdflow.Experiment(players=[{"model": models[0]}], rounds=300), out, pair)
    assert not events(out, "batch")


def test_a_worker_with_other_weights_stops_the_run(models, pair, out, tmp_path, monkeypatch):
    folder = shutil.copytree(models[0], tmp_path / "model")
    start = backend.Cluster.start

    async def swap_weights_and_start(self):
        shutil.copy(models[1] / "model.safetensors", folder)
        await start(self)

    monkeypatch.setattr(backend.Cluster, "start", swap_weights_and_start)
    with pytest.raises(InputError, match=r"worker tcp://127.0.0.1:\d+: .* holds other weights"):
        play(pdflow.Experiment(players=[{"model": folder}]), out, pair)
    assert not events(out, "batch")


def test_a_worker_killed_midway_costs_its_batch_and_one_that_joins_gets_work(
    experiment, local, pair, out
):
    with ThreadPoolExecutor(1) as thread, pair.client() as client:
        running = thread.submit(play, experiment, out, pair, batch_size=2)
        wait_until(lambda: len(busy_workers(out)) == 2 or running.done())
        victim, survivor = pair.workers
        # Frozen, the survivor keeps the run from ending before the newcomer has started.
        frozen = psutil.Process(pair.workers[survivor].pid)
        frozen.suspend()
        try:
            pair.workers.pop(victim).kill()
            wait_until(lambda: victim not in client.nthreads())
            pair.start_worker()
            wait_until(lambda: len(busy_workers(out)) == 3 or running.done())
        finally:
            frozen.resume()
        run = running.result(180)
    assert (run.digest, len(busy_workers(out))) == (local.digest, 3)
    (lost,) = events(out, "worker_lost")
    assert lost["worker"] == victim
    assert lost["requests"] <= 2
    assert sum(event["requests"] for event in events(out, "batch")) == local.computed


def test_no_workers_is_an_error(experiment, empty, out, monkeypatch):
    monkeypatch.setattr(backend, "WAIT_FOR_WORKERS", 0.5)
    with pytest.raises(PlayError, match=f"no running worker.*dask worker {empty.address}"):
        play(experiment, out, empty)


def test_no_scheduler_is_an_error(experiment, out, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_TIMEOUT", 0.5)
    with pytest.raises(PlayError, match="no Dask scheduler answers"):
        pdflow.run(experiment, out=out, cluster=f"tcp://127.0.0.1:{free_port()}")
    with pytest.raises(InputError, match="--cluster: Dask cannot use"):
        pdflow.run(experiment, out=out, cluster="pigeon://127.0.0.1:1")
    with pytest.raises(InputError, match="Name the certificates"):
        pdflow.run(experiment, out=out, cluster=f"tls://127.0.0.1:{free_port()}")


def test_a_lost_scheduler_is_an_error(experiment, empty, out, tmp_path):
    began = tmp_path / "began"
    empty.add_workers(1, STAND_IN.format(f"open({str(began)!r}, 'w'); time.sleep(300)"))
    arguments = command("run", experiment, "--out", out, "--cluster", empty.address)
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as driver:
        wait_until(lambda: began.exists() or driver.poll())
        empty.scheduler.kill()
        said = driver.communicate(timeout=120)[1]
    assert (driver.returncode, said.count("\n")) == (1, 1), said
    assert f"scheduler at {empty.address} was lost" in said


@pytest.mark.parametrize(
    ("preload", "words"),
    [
        ("from pdflow.models.cluster import remote; remote.VERSION = '0.0.1'", "has pdflow 0"),
        ("import sys; sys.modules['pdflow'] = None", "lacks this version of pdflow"),
    ],
)
def test_a_worker_with_another_pdflow_is_an_error(experiment, empty, out, preload, words):
    (worker,) = empty.add_workers(1, preload)
    with pytest.raises(InputError, match=f"worker {worker}: it {words}"):
        play(experiment, out, empty)


def test_a_batch_that_kills_every_worker_is_given_up(models, empty, out, monkeypatch):
    monkeypatch.setattr(backend, "_LOSSES", 2)
    empty.add_workers(2, STAND_IN.format("os._exit(1)"))
    players = [{"model": models[0]}, {"strategy": "t4t"}]
    one = pdflow.Experiment(players=players, prompts=["plain"], seats="first", self_play=False)
    with pytest.raises(PlayError, match="2 workers were lost while running"):
        play(one, out, empty)


def test_several_devices_need_no_set_up_not_even_a_main_guard(experiment, local, out, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, pdflow, psutil\n"
        "run = pdflow.run(sys.argv[1], out=sys.argv[2], device='cpu,cpu')\n"
        "print(run.digest, psutil.Process().children(), 'torch' in sys.modules)\n"
    )
    arguments = [sys.executable, script, experiment, out]
    done = subprocess.run(arguments, capture_output=True, text=True, check=False)
    assert (done.stdout, done.stderr) == (f"{local.digest} [] False\n", "")
    assert len(busy_workers(out)) == 2


@pytest.mark.skipif(os.name == "nt", reason="Windows has neither signal")
@pytest.mark.parametrize(("ending", "code"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_several_devices_listen_on_loopback_and_leave_no_process(experiment, out, ending, code):
    def ports(processes):
        return [c.laddr.ip for p in processes for c in p.net_connections() if c.status == "LISTEN"]

    def gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    arguments = command("run", experiment, "--out", out, "--device", "cpu,cpu")
    with psutil.Popen(arguments, stderr=subprocess.PIPE, text=True) as driver:
        wait_until(lambda: len(ports(driver.children())) >= 4)
        children = driver.children()
        addresses = set(ports([driver, *children]))
        driver.send_signal(getattr(signal, ending))
        said = driver.communicate(timeout=120)[1]
    assert (driver.returncode, addresses) == (code, {"127.0.0.1"})
    assert "Traceback" not in said
    assert wait_until(lambda: all(map(gone, children)))


def test_each_devices_process_sees_only_its_gpu():
    def visible(device, **inherited):
        return environment(device, 2, inherited)["CUDA_VISIBLE_DEVICES"]

    assert [visible("cuda"), visible("cuda:1")] == ["0", "1"]
    assert visible("cuda:1", CUDA_VISIBLE_DEVICES="4,6") == "6"
    assert [visible("cuda:1", CUDA_VISIBLE_DEVICES=given) for given in ("4", "")] == ["", ""]


def test_a_cluster_takes_one_device(experiment, out):
    with pytest.raises(InputError, match="with --cluster, name one"):
        pdflow.run(experiment, out=out, cluster="tcp://127.0.0.1:1", device="cpu,cpu")


def test_only_a_miss_needs_the_extra(experiment, local, out, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    for module in (backend, connection):
        monkeypatch.delitem(sys.modules, module.__name__)
    options = {"cluster": f"tcp://127.0.0.1:{free_port()}"}
    with pytest.raises(InputError, match="pip install distributed"):
        pdflow.run(experiment, out=out, **options)
    warm = pdflow.run(experiment, out=out, cache=local.path.parent / "cache", **options)
    assert warm.digest == local.digest
