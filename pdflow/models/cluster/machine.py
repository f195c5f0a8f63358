"""A cluster of this machine's devices, for one run: a scheduler here and a process for each.

Dask's LocalCluster starts workers by multiprocessing, which runs the user's script again in each
unless it has a `__main__` guard. It also changes this process's environment.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import attrs
import dask.config
from dask.system import CPU_COUNT
from distributed import Scheduler

from pdflow.errors import PlayError
from pdflow.models.cluster.link import WorkerLostError


@attrs.frozen
class Machine:
    scheduler: Scheduler
    devices: Sequence[str]
    processes: Sequence["subprocess.Popen[bytes]"]

    def device(self, worker: str) -> str:
        """As that worker sees it: each has only its own GPU."""
        if worker not in self.scheduler.workers:
            raise WorkerLostError
        return self.devices[int(str(self.scheduler.workers[worker].name))].partition(":")[0]

    def alive(self) -> int:
        codes = [process.poll() for process in self.processes]
        if None not in codes:
            raise PlayError(
                f"the processes for {', '.join(self.devices)} have all ended, with the codes "
                f"{codes}. If memory ran out, name fewer devices. Finished work is kept."
            )
        return codes.count(None)


def environment(device: str, count: int, inherited: Mapping[str, str]) -> dict[str, str]:
    """For the process of one among `count` devices."""
    variables = {"OMP_NUM_THREADS": str(max(1, CPU_COUNT // count)), **inherited}
    kind, _, index = device.partition(":")
    if kind == "cuda":
        # cuda:1 is the second of the GPUs that this process was given.
        given, number = inherited.get("CUDA_VISIBLE_DEVICES"), int(index or 0)
        own = [str(number)] if given is None else given.split(",")[number : number + 1]
        variables["CUDA_VISIBLE_DEVICES"] = "".join(own)
    return variables


@asynccontextmanager
async def start_machine(devices: Sequence[str]) -> AsyncIterator[Machine]:
    async with AsyncExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="pdflow-"))
        # Without a dashboard Dask still opens an HTTP port, by default on every interface.
        with dask.config.set({"distributed.scheduler.http.routes": []}):
            scheduler = Scheduler(
                host="127.0.0.1", port=0, dashboard=False, dashboard_address="127.0.0.1:0"
            )
        stack.push_async_callback(_close, scheduler)
        await scheduler
        command = [sys.executable, "-P", "-m", f"{__package__}.process", scheduler.address, scratch]
        processes = []
        for number, device in enumerate(devices):
            process = subprocess.Popen(
                [*command, str(number)],
                env=environment(device, len(devices), os.environ),
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                # Ctrl-C is for the driver, which then ends them.
                start_new_session=True,
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield Machine(scheduler, devices, processes)


async def _close(scheduler: Scheduler) -> None:
    with suppress(Exception):
        await asyncio.wait_for(scheduler.close(), 3)
