import asyncio
import time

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


def loads(tmp_path, models, room, games=1):
    """Count the loads in a ten-round round robin, on a device with room for so many models."""
    held, loaded = [], []

    async def answer(requests):
        model = requests[0].model
        held.remove(model) if model in held else loaded.append(model)
        held[:] = [*held, model][-room:]
        return await Device()(requests)

    worker = Worker(answer, 16, lambda model: len(loaded) > room and model not in held)
    players = [{"model": f"lab/{number}"} for number in range(models)]
    keys = {"games": games, "rounds": 10, "players": players, "prompts": ["plain"]}
    make_run(tmp_path / "run", worker.complete, concurrency=4096, **keys)
    return len(loaded)


@pytest.mark.parametrize(("models", "games"), [(2, 1), (3, 1), (3, 10), (4, 1), (5, 1)])
def test_with_room_for_one_model_loads_are_as_few_as_the_games_allow(tmp_path, models, games):
    # Ten rounds take 11 turns of a game's two models. So at most one model gets by on 5 loads,
    # unless a game meets a history that the cache already holds.
    assert loads(tmp_path, models, 1, games) <= 6 * models - 1


@pytest.mark.parametrize(("models", "room", "most"), [(3, 2, 6), (4, 2, 10), (4, 3, 7)])
def test_models_that_are_loaded_together_finish_their_games_first(tmp_path, models, room, most):
    assert loads(tmp_path, models, room) <= most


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
