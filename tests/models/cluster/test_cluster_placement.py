"""Which worker gets which request."""

from hypothesis import given
from hypothesis import strategies as st

from pdflow.models.cluster.backend import PATIENCE, Placement
from pdflow.models.cluster.remote import Order, pack, unpack
from pdflow_cache.request import Hint, Message, Request
from support import identity

A, B = identity("lab/a"), identity("lab/b")


def request(game, model=A, round=1):
    messages = (Message("user", f"{game} {round}"),)
    return Request(model, messages, "", ("C", "D"), None, hint=Hint(str(game), "tail"))


def placement_of(*workers):
    placement = Placement()
    for worker in workers:
        placement.join(worker, 100, now=0)
    return placement


def play_round(placement, requests, now=0):
    """By worker, the games of its batch."""
    for each in requests:
        placement.add(each)
    batches = dict(placement.batches(now))
    for worker in batches:
        placement.answered(worker, placement.workers[worker].loaded)
        placement.free(worker, now)
    return {worker: {each.hint.game for each in batch} for worker, batch in batches.items()}


def test_games_are_shared_evenly_and_stay_where_they_began():
    placement = placement_of("x", "y", "z")
    first = play_round(placement, map(request, range(12)))
    assert [len(games) for games in first.values()] == [4, 4, 4]
    assert play_round(placement, map(request, reversed(range(12)))) == first


def test_a_newcomer_takes_over_its_share_and_keeps_it():
    placement = placement_of("x")
    play_round(placement, map(request, range(10)))
    placement.join("y", 100, now=0)
    shared = play_round(placement, map(request, range(10)))
    assert [len(games) for games in shared.values()] == [5, 5]
    assert play_round(placement, map(request, range(10))) == shared


def test_a_lone_game_does_not_wander():
    placement = placement_of("x", "y")
    assert {worker for _ in range(5) for worker in play_round(placement, [request(0)])} == {"x"}


def test_a_model_is_loaded_twice_only_after_a_worker_has_been_idle():
    placement = placement_of("x", "y")
    play_round(placement, [request(0, A), request(0, B)])
    assert [place.loaded for place in placement.workers.values()] == [{A}, {B}]
    assert list(play_round(placement, map(request, range(8)))) == ["x"]
    assert sorted(play_round(placement, map(request, range(8)), now=PATIENCE)) == ["x", "y"]


@given(
    st.lists(
        st.tuples(st.sampled_from(["add", "toggle", "finish", "deal"]), st.integers(0, 5)),
        min_size=20,
    )
)
def test_whoever_comes_and_goes_each_request_is_dealt_once_in_a_batch_of_its_model(steps):
    placement, added, dealt = Placement(), [], []

    def deal(now):
        for _, batch in placement.batches(now):
            assert len(batch) <= 2
            assert len({each.model for each in batch}) == 1
            dealt.extend(each.key for each in batch)

    def finish(worker):
        placement.answered(worker, placement.workers[worker].loaded)
        placement.free(worker, 0)

    for step, number in steps:
        worker = str(number % 3)
        if step == "add":
            added.append(request(number // 2, (A, B)[number % 2], round=len(added)))
            placement.add(added[-1])
        elif step == "deal":
            deal(now=0)
        elif worker not in placement.workers:
            placement.join(worker, 2, now=0)
        else:
            (finish if step == "finish" else placement.leave)(worker)
    placement.join("last", 2, now=0)
    for _ in added:
        for worker in placement.workers:
            finish(worker)
        deal(now=0)
    assert sorted(dealt) == sorted(each.key for each in added)


def test_a_request_keeps_its_hint_on_the_way_to_a_worker():
    (arrived,) = unpack(pack(Order("cpu", None, requests=[request(7)]))).requests
    assert (arrived.key, arrived.hint) == (request(7).key, Hint("7", "tail"))
