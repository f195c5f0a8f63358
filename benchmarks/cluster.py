"""How a cluster scales: a second worker, and how much one driver can feed.

    python benchmarks/cluster.py [--quick]

Each measurement is a whole run with an empty cache, on workers that have their model loaded.
"""

import argparse
import json
import logging
import math
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from distributed import Client, LocalCluster

import pdflow
from pdflow.models.cluster import remote
from pdflow_cache.request import Completion

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@contextmanager
def workers(count: int) -> Iterator[Client]:
    """Dask's nanny holds each to one thread, by OMP_NUM_THREADS."""
    with (
        LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            memory_limit=0,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def measure(client: Client, games: int, rounds: int, **keys: object) -> dict[str, object]:
    # Against a random player few histories repeat, so nearly every late decision is a request.
    players = [{"name": "model", "model": MODEL, "mode": "choice"}, {"strategy": "random"}]
    experiment = pdflow.Experiment(
        players=players, games=games, rounds=rounds, seats="first", self_play=False, **keys
    )
    with tempfile.TemporaryDirectory() as folder:
        began, cpu = time.perf_counter(), time.process_time()
        run = pdflow.run(
            experiment,
            out=Path(folder, "run"),
            cache=Path(folder, "cache"),
            cluster=client.scheduler.address,
            device="cpu",
        )
        seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
        decisions = sum(row["player"] == "model" for row in run.rows())
    return {
        "decisions": decisions,
        "requests": run.computed,
        "seconds": round(seconds, 2),
        "driver_cpu_seconds": round(cpu, 2),
        "decisions_per_second": round(decisions / seconds, 1),
        "requests_per_second": round(run.computed / seconds, 1),
        "digest": run.digest,
    }


def scaling(games: int, rounds: int) -> dict[str, object]:
    results = []
    for count in (1, 2):
        with workers(count) as client:
            # Two prompts give each worker a request, and the measured prompt is neither.
            measure(client, 1, 1, prompts=["format-only", "predict-first"])
            results.append(measure(client, games, rounds, prompts=["tom"]))
    one, two = results
    return {
        "one_worker": one,
        "two_workers": two,
        "speed_up": round(one["seconds"] / two["seconds"], 2),
        "same_digest": one["digest"] == two["digest"],
    }


def simulate_model() -> None:
    """On a worker: answer at once, with as many bytes as a model would send."""

    def answer(model, requests):
        return [
            Completion(
                "\n".join(message.content for message in request.messages),
                tuple(math.log(1 / len(request.answers)) for _ in request.answers),
            )
            for request in requests
        ]

    host = SimpleNamespace(batch_size=1024, engines=(), check=lambda *_: None, answer=answer)
    remote.open_host = lambda *_: host


def feeding(games: int, rounds: int) -> dict[str, object]:
    with workers(2) as client:
        client.run(simulate_model)
        return measure(client, games, rounds, prompts=["tom"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="Only show that it works.")
    quick = parser.parse_args().quick
    results = {
        "SmolLM2-135M": scaling(*((2, 2) if quick else (32, 10))),
        "simulated model": feeding(*((50, 10) if quick else (2000, 20))),
    }
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
