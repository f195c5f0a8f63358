"""A real Dask cluster on loopback, started by Dask's own commands."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack

from distributed import Client

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.02)
    return found


def events(run, name):
    """Those of a run's log, which may still be growing."""
    log = run / "log.jsonl"
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return [event for event in map(json.loads, lines) if event["event"] == name]


class Dask(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.workers = {}

    def __enter__(self):
        file = self.folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file)
        text = wait_until(lambda: file.exists() and file.read_text())
        self.address = json.loads(text)["address"]
        return self

    def _start(self, *arguments):
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *map(str, arguments), *LOOPBACK],
            env={**os.environ, "OMP_NUM_THREADS": "1", "DASK_TEMPORARY_DIRECTORY": self.folder},
            stderr=subprocess.DEVNULL,
        )
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def client(self):
        return Client(self.address, set_as_default=False)

    def start_worker(self, preload=None):
        """`preload` is code that it runs as it starts."""
        options = ["--no-nanny", "--nthreads", "1", "--memory-limit", "0"]
        return self._start(
            "worker", self.address, *options, *["--preload", preload] * bool(preload)
        )

    def add_workers(self, count, preload=None):
        """Wait for them to join, and return their addresses."""
        started = [self.start_worker(preload) for _ in range(count)]
        by_pid = {process.pid: process for process in started}
        with self.client() as client:
            wait_until(lambda: by_pid.keys() <= set(client.run(os.getpid).values()))
            new = {w: by_pid[pid] for w, pid in client.run(os.getpid).items() if pid in by_pid}
        self.workers |= new
        return list(new)
