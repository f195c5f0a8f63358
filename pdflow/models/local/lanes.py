"""Two forward passes at once on a CPU, each on half of the threads.

Python and a model's small operations use one core, and leave the rest idle. A second pass fills it.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

import torch

COUNT = 2
T = TypeVar("T")
Turn = Callable[[], None]
"""A pass calls it in each layer, between writing its keys and reading those of earlier passes."""


class Lanes:
    def __init__(self) -> None:
        threads, ready = torch.get_num_threads(), threading.Barrier(COUNT)

        def share_threads() -> None:
            torch.get_num_threads()  # a thread's first call resets its number
            torch.set_num_threads(max(1, threads // COUNT))
            ready.wait()

        self._pool = ThreadPoolExecutor(COUNT, "pdflow-lane")
        try:
            wait([self._pool.submit(share_threads) for _ in range(COUNT)])
        finally:
            # A thread left waiting for one that never started would keep Python from exiting.
            ready.abort()
        # The number is each thread's own, but the last one set is also where new threads start.
        torch.set_num_threads(threads)

    def run(self, passes: Sequence[Callable[[Turn], T]], layers: int) -> list[T]:
        """No pass overtakes the one before it, and none is still running when this returns."""
        written = [threading.Semaphore(0) for _ in passes]
        failures: list[BaseException] = []

        @torch.inference_mode()
        def work(index: int) -> T:
            def turn() -> None:
                if index:
                    written[index - 1].acquire()
                if failures:
                    raise failures[0]
                written[index].release()

            try:
                return passes[index](turn)
            except BaseException as error:
                failures.append(error)
                raise
            finally:
                written[index].release(layers)

        futures = [self._pool.submit(work, index) for index in range(len(passes))]
        wait(futures)
        return [future.result() for future in futures]
