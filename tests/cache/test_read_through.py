import asyncio
import gc
from contextlib import aclosing
from unittest import mock

import pytest

from pdflow_cache.read_through import ReadThrough
from pdflow_cache.request import Completion, Entry
from pdflow_cache.store import Store
from support import entry, scripted

REQUEST = entry().request


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "cache") as store:
        yield store


def ask(cache, requests):
    async def together():
        async with aclosing(cache):
            return await asyncio.gather(*map(cache.complete, requests), return_exceptions=True)

    return asyncio.run(together())


def test_equal_requests_are_computed_once_and_a_batch_is_one_commit(store):
    requests = [entry(str(number % 5)).request for number in range(20)]
    compute = mock.AsyncMock(side_effect=scripted)
    cache = ReadThrough(store, compute)
    with mock.patch.object(store, "add", wraps=store.add) as add:
        assert ask(cache, requests) == list(map(scripted, requests))
    assert (compute.await_count, cache.computed, cache.hits, add.call_count) == (5, 5, 15, 1)
    assert ask(ReadThrough(store, None), requests) == list(map(scripted, requests))


def test_a_failure_reaches_every_waiter_and_is_not_remembered(store):
    error = RuntimeError("out of memory")
    cache = ReadThrough(store, mock.AsyncMock(side_effect=[error, scripted(REQUEST)]))
    assert ask(cache, [REQUEST] * 3) == [error] * 3
    assert store.get(REQUEST.key) is None
    assert ask(cache, [REQUEST]) == [scripted(REQUEST)]


def test_an_answer_that_cannot_be_stored_is_not_played(store):
    error = OSError("No space left on device")
    cache = ReadThrough(store, mock.AsyncMock(side_effect=scripted))
    with mock.patch.object(store, "add", side_effect=error):
        assert ask(cache, [REQUEST, entry("Another").request]) == [error] * 2


def test_whoever_loses_a_race_plays_the_winners_answer(store):
    theirs = Completion(scores=(-1.0, -2.0))

    async def overtaken(request):
        store.add([Entry(request, theirs)])
        return scripted(request)

    assert ask(ReadThrough(store, overtaken), [REQUEST] * 2) == [theirs] * 2


async def abandon(store, outcome, waiters):
    """Cancel the first waiter while the model works. Returns what the others get."""
    began, release = asyncio.Event(), asyncio.Event()

    async def slow(request):
        began.set()
        await release.wait()
        return outcome(request)

    async with aclosing(ReadThrough(store, slow)) as cache:
        first, *others = (asyncio.create_task(cache.complete(REQUEST)) for _ in range(waiters))
        await began.wait()
        first.cancel()
        await asyncio.wait([first])
        release.set()
        await asyncio.sleep(0)
        return await asyncio.gather(*others) if others else []


def test_a_waiter_that_gives_up_leaves_the_answer_to_the_others(store):
    assert asyncio.run(abandon(store, scripted, 2)) == [scripted(REQUEST)]


def test_closing_keeps_what_was_answered(store):
    asyncio.run(abandon(store, scripted, 1))
    assert store.get(REQUEST.key) == entry()


def test_a_failure_that_nobody_waits_for_prints_nothing(store, caplog):
    asyncio.run(abandon(store, lambda request: 1 / 0, 1))
    gc.collect()
    assert caplog.text == ""
