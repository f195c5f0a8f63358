"""A run shares its event loop. The clock is counted in calls, so no test here is timed."""

import asyncio
import itertools
from unittest import mock

import pytest

import pdflow
from pdflow import concurrency as pace
from support import CLASSICS, pinned, scripted_service

CALLS_A_SLICE = 20
SHAPES = {
    "many warm games": {"players": [pinned(), CLASSICS[4]], "games": 30, "rounds": 3},
    "one long warm game": {"players": [pinned()], "games": 1, "rounds": 100},
    "many classic games": {"players": CLASSICS[4:], "games": 30, "rounds": 1},
    "one long classic game": {"players": CLASSICS[4:5], "games": 1, "rounds": 5000},
    "one game of a function": {
        "players": [{"name": "own", "strategy": lambda own, other, draw: "C"}],
        "games": 1,
        "rounds": 100,
    },
}


@pytest.fixture
def clock():
    ticks = (n * pace.SLICE / CALLS_A_SLICE for n in itertools.count())
    with mock.patch.object(pace, "monotonic", side_effect=ticks) as clock:
        yield clock


@pytest.mark.parametrize("finished", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_other_tasks_keep_running_and_can_cancel(tmp_path, clock, shape, finished):
    experiment = pdflow.Experiment(prompts=["plain"], **SHAPES[shape])
    with scripted_service():
        digest = pdflow.run(experiment, out=tmp_path / "cold").digest
    out = tmp_path / ("cold" if finished else "warm")

    async def notebook():
        clock.reset_mock()
        task = asyncio.create_task(pdflow.run_async(experiment, out=out, cache_only=True))
        while clock.call_count < 3 * CALLS_A_SLICE and not task.done():
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(notebook())
    assert pdflow.run(experiment, out=out, cache_only=True).digest == digest


def test_a_turn_holds_one_slice_of_work_however_many_tasks_share_it(clock):
    async def main():
        shared, done, turns = pace.Pace(), [], []

        async def work():
            for _ in range(3):
                await shared.pause()
                done.append(1)

        tasks = asyncio.gather(*(work() for _ in range(200)))
        while not tasks.done():
            await asyncio.sleep(0)
            turns.append(len(done))
        return turns

    turns = asyncio.run(main())
    assert turns[-1] == 600
    assert max(b - a for a, b in itertools.pairwise([0, *turns])) <= 2 * CALLS_A_SLICE
