import asyncio
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import generators as some
import pdflow
from support import CLASSICS, data_of, make_run, pinned, scripted


@settings(max_examples=30)
@given(some.experiments, st.integers(1, 40), st.integers())
def test_any_concurrency_and_order_of_answers_give_the_same_bytes(
    tmp_path_factory, keys, concurrency, seed
):
    folder, chance = tmp_path_factory.mktemp("order"), random.Random(seed)

    async def dawdling(request):
        for _ in range(chance.randrange(20)):
            await asyncio.sleep(0)
        return scripted(request)

    in_turn = make_run(folder / "in-turn", concurrency=1, **keys)
    shuffled = make_run(folder / "shuffled", dawdling, concurrency, **keys)
    assert data_of(shuffled) == data_of(in_turn)
    assert pdflow.replay(shuffled).digest == pdflow.load_run(in_turn).digest


@pytest.mark.parametrize("concurrency", [1, 7])
def test_as_many_games_are_under_way_as_allowed_and_no_more(tmp_path, concurrency):
    waiting, seen = [], []

    async def counting(request):
        waiting.append(request)
        seen.append(len(waiting))
        await asyncio.sleep(0)
        waiting.pop()
        return scripted(request)

    # Free replies have a seed each, so no two games share a request.
    players = [pinned(mode="generate", retries=0), *CLASSICS[:3]]
    make_run(tmp_path / "run", counting, concurrency, players=players, rounds=2, self_play=False)
    assert max(seen) == concurrency


def test_a_failure_in_a_late_game_stops_the_earlier_ones(tmp_path):
    hanging, cancelled = [], []

    async def answer(request):
        if len(request.answers) == 4:
            raise pdflow.PlayError("the model fell over")
        hanging.append(request)
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            cancelled.append(request)
            raise

    with pytest.raises(pdflow.PlayError, match=r"tom/.*/1/1/\d: the model fell over"):
        make_run(tmp_path / "run", answer, players=[pinned(), CLASSICS[0]], games=1)
    assert len(cancelled) == len(hanging) == 2  # one distinct request for each seat
