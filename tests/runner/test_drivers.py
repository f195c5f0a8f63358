"""States, and the drivers over states and policies."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

import generators as some
from pdflow.games.draws import Draws
from pdflow.games.rules import Rules
from pdflow.games.view import State, View
from pdflow.players.agent import StrategyPolicy
from pdflow.players.classics import CLASSICS
from pdflow.runner.driver import Match, deviate, retrace, sample

strategies = st.sampled_from(list(CLASSICS.values()))
rules = st.builds(
    Rules,
    rounds=st.integers(1, 12),
    noise=st.sampled_from([0, 0.3]),
    end_probability=st.sampled_from([0, 0.2]),
)
matches = st.builds(
    Match,
    st.tuples(*[strategies.map(StrategyPolicy)] * 2),
    rules,
    st.builds(Draws, some.seeds, st.just(("a", "b")), st.just(1)),
)


def course(rounds):
    async def collect():
        return [round.moves async for round in rounds]

    return asyncio.run(collect())


def letters(moves, seat):
    return "".join(round[seat - 1].played for round in moves)


@given(st.lists(st.tuples(st.integers(0, 99), some.actions, some.actions), max_size=40))
def test_no_child_changes_its_parent_or_its_siblings(steps):
    states = [(State(), "", "")]
    for parent, first, second in steps:
        state, own, other = states[parent % len(states)]
        states.append((state.child(first, second), own + first, other + second))
    for state, own, other in states:
        one, two = View(state, 1), View(state, 2)
        assert (one.own, one.opponent, two.own, two.opponent) == (own, other, other, own)
        assert View(State.after(own, other), 1).outcomes() == one.outcomes()


@given(strategies, st.lists(some.courses, max_size=4), st.randoms())
def test_a_policy_depends_on_its_view_alone(strategy, courses, chance):
    states = [State()]
    for each in courses:
        state = states[0]
        states += [state := state.child(*moves) for moves in each]
    chance.shuffle(states)
    used = StrategyPolicy(strategy)

    async def compare():
        for view in (View(state, 2) for state in states):
            assert await used.decide(view) == await StrategyPolicy(strategy).decide(view)

    asyncio.run(compare())


@pytest.mark.parametrize("name", CLASSICS)
def test_a_strategy_says_whether_it_draws(name):
    match = Match((StrategyPolicy(CLASSICS[name]),) * 2, Rules(rounds=1), Draws(0, ("a", "b"), 1))
    [(move, _)] = course(sample(match))
    assert match.policies[0].draws == (move.draw is not None)
    assert match.policies[0].draws == (name in ("random", "more-cooperate", "more-defect"))


@given(matches, st.integers(0, 11))
def test_retracing_a_game_gives_the_moves_that_were_sampled(match, start):
    moves = course(sample(match))
    again = retrace(match, (letters(moves, 1), letters(moves, 2)), start)
    assert [round.moves for round in again] == moves[start:]


@given(matches, st.data())
def test_a_deviation_keeps_the_past_and_the_length(match, data):
    moves = course(sample(match))
    round, action = data.draw(st.integers(1, len(moves))), data.draw(some.actions)
    other = course(deviate(match, round, 2, action))
    assert letters(other, 2)[:round] == letters(moves, 2)[: round - 1] + action
    assert (len(other), letters(other, 1)[:round]) == (len(moves), letters(moves, 1)[:round])
    assert (other == moves) == (moves[round - 1][1].played == action)
