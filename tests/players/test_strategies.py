import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

import generators as some
from pdflow.players.classics import CLASSICS, memory_one
from pdflow.players.context import Context
from pdflow.players.strategy import machine_agent
from support import games_of, make_run


def p_cooperate(strategy, view):
    return asyncio.run(machine_agent(strategy)(view, Context(None, view))).p_cooperate


@given(some.views)
def test_tit_for_tat_repeats_the_opponents_last_action(seen):
    assert p_cooperate(CLASSICS["t4t"], seen) == (seen.opponent[-1:] != "D")


@given(some.views)
def test_grim_trigger_never_forgives(seen):
    assert p_cooperate(CLASSICS["gt"], seen) == ("D" not in seen.opponent)


@given(some.views)
def test_gt_either_is_set_off_by_its_own_defection_too(seen):
    assert p_cooperate(CLASSICS["gt-either"], seen) == ("D" not in seen.own + seen.opponent)


@given(some.views)
def test_t2_answers_any_defection_twice_and_then_starts_afresh(seen):
    owed = 0
    for both in zip(seen.own, seen.opponent, strict=True):
        owed = owed - 1 if owed else 2 * ("D" in both)
    assert p_cooperate(CLASSICS["t2"], seen) == (owed == 0)


@given(st.lists(some.probabilities, min_size=5, max_size=5), some.courses)
def test_memory_one_goes_by_its_own_action_first(probabilities, course):
    index = 1 + 2 * (course[-1][0] == "D") + (course[-1][1] == "D") if course else 0
    assert p_cooperate(memory_one(probabilities), some.view(course)) == probabilities[index]


RATES = {"cooperate": 1, "defect": 0, "random": 0.5, "more-cooperate": 0.75, "more-defect": 0.25}


@given(some.views)
def test_the_others_ignore_the_history(seen):
    assert {name: p_cooperate(CLASSICS[name], seen) for name in RATES} == RATES


@pytest.mark.parametrize("name", RATES)
def test_they_cooperate_at_their_rate_and_each_seat_draws_alone(tmp_path, name):
    keys = {"rounds": 5000, "games": 1, "prompts": ["plain"]}
    [game] = games_of(make_run(tmp_path / "run", players=[{"strategy": name}], **keys))
    first, second = game["actions"]
    both = list(zip(first, second, strict=True)).count(("C", "C"))
    assert first.count("C") / 5000 == pytest.approx(RATES[name], abs=0.025)
    assert both / 5000 == pytest.approx(RATES[name] ** 2, abs=0.025)


def test_moves_are_simultaneous_and_games_start_afresh(tmp_path):
    suspicious = {"strategy": "memory-one", "probabilities": [0, 1, 0, 1, 0]}
    keys = {"rounds": 4, "games": 2, "prompts": ["plain"], "self_play": False}
    run = make_run(tmp_path / "run", players=[{"strategy": "t4t"}, suspicious], **keys)
    assert [g["actions"] for g in games_of(run)] == 2 * [["CDCD", "DCDC"]] + 2 * [["DCDC", "CDCD"]]
