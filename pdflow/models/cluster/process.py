"""The worker process for one of this machine's devices."""

import asyncio
import logging
import os
import shutil
import sys
import threading

import dask.config
from distributed import Worker


def _end_with_driver(scratch: str) -> None:
    """The driver holds standard input open, until it ends in whatever way."""
    os.read(0, 1)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


async def _work(scheduler: str, scratch: str, name: str) -> None:
    async with Worker(
        scheduler,
        name=name,
        host="127.0.0.1",
        dashboard=False,
        dashboard_address="127.0.0.1:0",
        nthreads=1,
        # Dask would pause a worker for the memory that its weights take.
        memory_limit=0,
        local_directory=scratch,
    ) as worker:
        await worker.finished()


if __name__ == "__main__":
    scheduler, scratch, name = sys.argv[1:]
    threading.Thread(target=_end_with_driver, args=[scratch], daemon=True).start()
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    dask.config.set({"distributed.worker.http.routes": []})
    asyncio.run(_work(scheduler, scratch, name))
