"""Reach a Dask scheduler, or start one for this machine's devices.

Run as a module, this is the worker process of one such device. Dask's LocalCluster would start it
by multiprocessing, which runs the user's script again unless that has a `__main__` guard, and
which changes this process's environment.
"""

import asyncio
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import AsyncExitStack, contextmanager, suppress
from typing import Any

from pdflow.errors import InputError, PdflowError, PlayError, missing_package
from pdflow.models.cluster import remote
from pdflow.models.execution import Execution

try:
    import dask.config
    from dask.system import CPU_COUNT
    from distributed import Client, KilledWorker, Scheduler, Worker
except ImportError:
    raise missing_package("distributed", "A cluster, or more than one device,") from None

CONNECT_TIMEOUT = 10
SILENCE_TIMEOUT = 45
_LOOPBACK: dict[str, Any] = {
    "host": "127.0.0.1",
    "dashboard": False,
    "dashboard_address": "127.0.0.1:0",
}
Processes = list["subprocess.Popen[bytes]"]


class WorkerLostError(Exception):
    """The worker or the way to it is gone. Another can do the work."""


class Link:
    """The driver's connection to a scheduler, with Dask's failures put in pdflow's terms."""

    def __init__(self, client: Client, address: str, devices: list[str], own: Processes) -> None:
        """Take the run's `devices`, and its `own` process for each if it started the cluster."""
        self._client = client
        self.address = address
        self._devices = devices
        self._own = own
        self._names: dict[str, str] = {}

    def device(self, worker: str) -> str:
        """Name a worker's device as that worker sees it: one of our own has only its GPU."""
        if not self._own:
            return self._devices[0]
        return self._devices[int(self._names[worker])].partition(":")[0]

    def own_alive(self) -> int:
        """Count the run's own processes, which may not have joined yet."""
        codes = [process.poll() for process in self._own]
        if codes and None not in codes:
            raise PlayError(
                f"the processes for {', '.join(self._devices)} have all ended, with the codes "
                f"{codes}. If memory ran out, name fewer devices. Finished work is kept."
            )
        return codes.count(None)

    async def workers(self) -> set[str]:
        """List the running workers. One that Dask has paused for its memory may never go on."""
        if self._client.status == "running" and self._client.scheduler:
            with suppress(OSError, RuntimeError):
                async with asyncio.timeout(SILENCE_TIMEOUT):
                    found = (await self._client.scheduler.identity(n_workers=-1))["workers"]
                self._names |= {worker: facts["name"] for worker, facts in found.items()}
                return {worker for worker, facts in found.items() if facts["status"] == "running"}
        raise PlayError(
            f"the Dask scheduler at {self.address} was lost. Start it again, and repeat the "
            "command. Finished work is kept."
        )

    async def greet(self, worker: str) -> None:
        """Check that a worker has pdflow. Without it, it could not unpack a task."""
        try:
            await self._client.run(remote.version, workers=[worker])
        except (OSError, CancelledError) as error:
            raise WorkerLostError from error
        except Exception as error:
            raise InputError(
                f"worker {worker}: it lacks this version of pdflow ({error!r}). Install pdflow "
                f"{remote.VERSION} there, and restart the worker."
            ) from None

    async def call(self, worker: str, order: remote.Order) -> remote.Outcome:
        """Have a worker carry out an order. Cancel this if it leaves, or Dask waits for ever."""
        with _blamed_on(worker):
            if self._client.status != "running":
                raise WorkerLostError
            future = self._client.submit(
                remote.carry_out,
                remote.VERSION,
                remote.pack(order),
                key=f"pdflow-{uuid.uuid4().hex}",
                workers=[worker],
            )
            try:
                outcome: remote.Outcome = remote.unpack(await future)
            except Exception as error:
                # An error of the task itself has this status. All others are the connection's.
                if isinstance(error, KilledWorker) or future.status != "error":
                    raise WorkerLostError from error
                raise
            finally:
                future.release()
        return outcome


@contextmanager
def _blamed_on(worker: str) -> Iterator[None]:
    try:
        yield
    except WorkerLostError:
        raise
    except PdflowError as error:
        raise type(error)(f"worker {worker}: {error}") from None
    except Exception as error:
        raise PlayError(
            f"worker {worker} failed: {error!r}. See its log, and check that it and the scheduler "
            "have the driver's Python environment."
        ) from error


async def connect(execution: Execution, stack: AsyncExitStack) -> Link:
    """Connect to the run's cluster, or else start one for its devices. `stack` ends it all."""
    # Dask would print each connection, and each failure that is handled here.
    for logger in map(logging.getLogger, ("distributed", "distributed.client")):
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
    address, devices = execution.cluster, execution.devices
    address, own = (address, []) if address else await _start_machine(devices, stack)
    try:
        client = Client(address, asynchronous=True, set_as_default=False, timeout=CONNECT_TIMEOUT)
        stack.push_async_callback(_close, client)
        await client
    except (ValueError, TypeError) as error:
        remedy = "Write one such as tcp://node1:8786."
        if address.startswith("tls://"):
            remedy = "Name the certificates in Dask's settings, under distributed.comm.tls."
        raise InputError(f"--cluster: Dask cannot use {address} ({error}). {remedy}") from None
    except Exception as error:
        raise PlayError(
            f"no Dask scheduler answers at {address} ({str(error) or 'timed out'}). "
            "Start one with `dask scheduler`, or check --cluster."
        ) from None
    return Link(client, address, devices, own)


def environment(device: str, count: int, inherited: Mapping[str, str]) -> dict[str, str]:
    """Give the environment for the process of one among `count` devices."""
    variables = {"OMP_NUM_THREADS": str(max(1, CPU_COUNT // count)), **inherited}
    kind, _, index = device.partition(":")
    if kind == "cuda":
        # cuda:1 is the second of the GPUs that this process was given.
        given, number = inherited.get("CUDA_VISIBLE_DEVICES"), int(index or 0)
        own = [str(number)] if given is None else given.split(",")[number : number + 1]
        variables["CUDA_VISIBLE_DEVICES"] = "".join(own)
    return variables


async def _start_machine(devices: Sequence[str], stack: AsyncExitStack) -> tuple[str, Processes]:
    """Start a scheduler, and a worker for each device, named by the device's place in the list."""
    scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="pdflow-"))
    # Without a dashboard Dask still opens an HTTP port, by default on every interface.
    with dask.config.set({"distributed.scheduler.http.routes": []}):
        scheduler = Scheduler(port=0, **_LOOPBACK)
    stack.push_async_callback(_close, scheduler)
    await scheduler
    processes = []
    for number, device in enumerate(devices):
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, scheduler.address, scratch, str(number)],
            env=environment(device, len(devices), os.environ),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            # Ctrl-C is for the driver, which then ends them.
            start_new_session=True,
        )
        processes.append(stack.enter_context(process))
        stack.callback(process.kill)
    return scheduler.address, processes


async def _close(node: Client | Scheduler) -> None:
    with suppress(Exception):
        await asyncio.wait_for(node.close(), 3)


def _end_with_driver(scratch: str) -> None:
    """Exit when standard input closes, which the driver holds open for as long as it lives."""
    os.read(0, 1)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


async def _serve(scheduler: str, scratch: str, name: str) -> None:
    # With a memory limit, Dask would pause a worker for the memory that its weights take.
    async with Worker(
        scheduler, name=name, nthreads=1, memory_limit=0, local_directory=scratch, **_LOOPBACK
    ) as worker:
        await worker.finished()


if __name__ == "__main__":
    scheduler, scratch, name = sys.argv[1:]
    threading.Thread(target=_end_with_driver, args=[scratch], daemon=True).start()
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    dask.config.set({"distributed.worker.http.routes": []})
    asyncio.run(_serve(scheduler, scratch, name))
