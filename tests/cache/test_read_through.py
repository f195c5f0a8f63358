import asyncio
import gc
import sqlite3
from contextlib import aclosing, closing
from unittest import mock

import pytest

from pdflow import CacheError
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
    assert store.get(REQUEST) is None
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
    assert store.get(REQUEST) == scripted(REQUEST)


def test_a_failure_that_nobody_waits_for_prints_nothing(store, caplog):
    asyncio.run(abandon(store, lambda request: 1 / 0, 1))
    gc.collect()
    assert caplog.text == ""


def test_the_loop_runs_while_another_process_holds_the_lock(store):
    async def wait_for_lock(rival):
        async def compute(request):
            rival.execute("BEGIN IMMEDIATE")
            asyncio.get_running_loop().call_later(0.1, rival.rollback)
            return scripted(request)

        return await ReadThrough(store, compute).complete(REQUEST)

    store.open_for_writing()
    with closing(sqlite3.connect(store.folder / "cache.db")) as rival:
        assert asyncio.run(wait_for_lock(rival)) == store.get(REQUEST) == scripted(REQUEST)


def test_explaining_a_miss_can_be_cancelled_half_way(store, monkeypatch):
    store.add(entry(str(number)) for number in range(200))
    monkeypatch.setattr("pdflow_cache.read_through._SLICE", -1)
    rows = store.unchecked_requests()
    monkeypatch.setattr(store, "unchecked_requests", lambda: rows)

    async def cancel():
        async with aclosing(ReadThrough(store, None)) as cache:
            miss = asyncio.create_task(cache.complete(REQUEST))
            for _ in range(10):
                await asyncio.sleep(0)
            miss.cancel()

    asyncio.run(cancel())
    assert 180 < len(list(rows)) < 200


def test_a_long_miss_is_explained_by_the_nearest_long_request(store):
    rounds = "Round. " * 500
    store.add([entry(rounds + "Your move?"), entry(rounds * 2 + "Go?"), entry("Round. ")])
    first, second = ask(ReadThrough(store, None), [entry(rounds + "Your turn?").request, REQUEST])
    assert isinstance(second, CacheError) and "nearest" not in str(second)
    assert all(words in str(first) for words in ("messages.end", "Your move?", "Your turn?"))
