import asyncio
import time
from itertools import pairwise

import pytest

from pdflow.models.worker import Throttle, Worker
from pdflow_cache.request import Completion, Message, Request
from support import identity, make_run, scripted


def request(model, text):
    return Request(identity(model), (Message("user", str(text)),), "", ("C", "D"), None)


class Device:
    def __init__(self):
        self.batches = []

    async def __call__(self, requests):
        self.batches.append(requests)
        await asyncio.sleep(0)
        return [scripted(each) for each in requests]


def test_what_is_waiting_is_batched_by_model_and_each_gets_its_own_answer():
    device, requests = Device(), [request("ab"[i % 2], i) for i in range(14)]

    async def ask():
        return await asyncio.gather(*map(Worker(device, 5).complete, requests))

    assert asyncio.run(ask()) == list(map(scripted, requests))
    assert ["".join(r.model.name for r in batch) for batch in device.batches] == [
        *("aaaaa", "aa", "bbbbb", "bb")
    ]


@pytest.mark.parametrize("answer", [lambda: 1 / 0, lambda: [Completion()]], ids=["raises", "short"])
def test_a_failure_reaches_every_waiter(answer):
    async def fail(requests):
        return answer()

    async def ask():
        worker = Worker(fail, 2)
        waiters = (worker.complete(request("ab"[i % 2], i)) for i in range(7))
        return await asyncio.gather(*waiters, return_exceptions=True)

    assert [isinstance(each, Exception) for each in asyncio.run(ask())] == [True] * 7


def test_a_waiter_that_gave_up_is_not_computed():
    device = Device()

    async def ask():
        worker = Worker(device, 5)
        gone, kept = (asyncio.create_task(worker.complete(request("a", i))) for i in range(2))
        await asyncio.sleep(0)
        gone.cancel()
        await kept

    asyncio.run(ask())
    assert device.batches == [[request("a", 1)]]


@pytest.mark.parametrize(("games", "rounds"), [(1, 4), (20, 4), (1, 16)])
def test_model_swaps_grow_with_rounds_and_not_with_games(tmp_path, games, rounds):
    device = Device()
    players = [*({"model": f"lab/{name}"} for name in "abc"), {"strategy": "random"}]
    keys = {"games": games, "rounds": rounds, "players": players}
    make_run(tmp_path / "run", Worker(device, 16).complete, concurrency=4096, **keys)
    models = [batch[0].model for batch in device.batches]
    loads = 1 + sum(before != after for before, after in pairwise(models))
    assert rounds <= loads <= 2 * rounds + 1


def test_a_throttle_keeps_its_order_and_never_goes_faster_than_its_rate():
    starts = []

    async def start(throttle, number):
        await throttle.wait()
        starts.append((time.monotonic(), number))

    async def start_all():
        throttle = Throttle(62.5)
        await asyncio.gather(*(start(throttle, number) for number in range(10)))

    began = time.monotonic()
    asyncio.run(start_all())
    assert [number for _, number in starts] == list(range(10))
    assert starts[-1][0] - began >= 9 / 62.5


def test_requests_that_come_over_many_turns_share_a_batch():
    device = Device()

    async def ask():
        worker, waiters = Worker(device, 100), []
        for number in range(30):
            waiters.append(asyncio.create_task(worker.complete(request("a", number))))
            for _ in range(10):
                await asyncio.sleep(0)
        await asyncio.gather(*waiters)

    asyncio.run(ask())
    assert list(map(len, device.batches)) == [30]
