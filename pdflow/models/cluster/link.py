"""The driver's connection to a Dask scheduler, with Dask's failures put in pdflow's terms."""

import asyncio
import logging
import uuid
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress

from pdflow.errors import InputError, PdflowError, PlayError, missing_package
from pdflow.models.cluster import remote

try:
    from distributed import Client, KilledWorker
except ImportError:
    raise missing_package("distributed", "A cluster, or more than one device,") from None

CONNECT_TIMEOUT = 10
SILENCE_TIMEOUT = 45


class WorkerLostError(Exception):
    """The worker or the way to it is gone. Another can do the work."""


class Link:
    def __init__(self, client: Client, address: str) -> None:
        self._client = client
        self.address = address

    async def workers(self) -> set[str]:
        """Those that take work. One that Dask has paused for its memory may never go on."""
        if self._client.status == "running" and self._client.scheduler:
            with suppress(OSError, RuntimeError):
                async with asyncio.timeout(SILENCE_TIMEOUT):
                    found = await self._client.scheduler.identity(n_workers=-1)
                return {w for w, facts in found["workers"].items() if facts["status"] == "running"}
        raise PlayError(
            f"the Dask scheduler at {self.address} was lost. Start it again, and repeat the "
            "command. Finished work is kept."
        )

    async def greet(self, worker: str) -> None:
        """Not a task, since a worker without this code could not even unpack one."""
        try:
            versions = await self._client.run(remote.version, workers=[worker])
        except (OSError, CancelledError) as error:
            raise WorkerLostError from error
        except Exception as error:
            raise InputError(
                f"worker {worker}: it lacks this version of pdflow ({error!r}). Install pdflow "
                f"{remote.VERSION} there, and restart the worker."
            ) from None
        with _blamed_on(worker):
            remote.require_version(versions[worker], remote.VERSION)

    async def call(self, worker: str, order: remote.Order) -> remote.Outcome:
        """Dask waits for ever for a worker that has left, so the caller must then cancel this."""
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


@contextmanager
def quiet_dask() -> Iterator[None]:
    """Dask prints each connection, and a traceback for each failure that is handled here."""
    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("distributed", "distributed.client")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield


@asynccontextmanager
async def connect(address: str) -> AsyncIterator[Link]:
    client = None
    try:
        with _connecting_to(address):
            client = Client(
                address, asynchronous=True, set_as_default=False, timeout=CONNECT_TIMEOUT
            )
            await client
        yield Link(client, address)
    finally:
        if client:
            with suppress(Exception):
                await asyncio.wait_for(client.close(), 3)


@contextmanager
def _connecting_to(address: str) -> Iterator[None]:
    try:
        yield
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
