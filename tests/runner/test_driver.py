"""The driver, on strategies alone."""

import asyncio

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

import generators as some
from pdflow.experiment.design import GameId
from pdflow.games.rules import Rules
from pdflow.games.view import Setting
from pdflow.players.classics import CLASSICS
from pdflow.players.context import Context
from pdflow.players.strategy import machine_agent
from pdflow.runner.driver import Match, Seat, play


def match_of(pair, rules):
    seats = (Seat(machine_agent(each), Setting(rules, n)) for n, each in enumerate(pair, 1))
    return Match(GameId("plain", ("a", "b"), 1), rules, tuple(seats))


strategies = st.sampled_from(list(CLASSICS.values()))
rules = st.builds(
    Rules,
    seed=some.seeds,
    rounds=st.integers(1, 12),
    noise=st.sampled_from([0, 0.3]),
    end_probability=st.sampled_from([0, 0.2]),
)
matches = st.builds(match_of, st.tuples(strategies, strategies), rules)


def course(rounds):
    async def collect():
        return [moves async for moves in rounds]

    return asyncio.run(collect())


def letters(moves, seat):
    return "".join(round[seat - 1].played for round in moves)


@given(some.courses, some.courses)
def test_a_view_stays_as_it_was_when_its_game_goes_on(history, later):
    own, other = ("".join(round[seat] for round in history) for seat in (0, 1))
    one, two = some.view(history, 1), some.view(history, 2)
    history += later
    assert (one.own, one.opponent, two.own, two.opponent) == (own, other, other, own)


@given(strategies, some.courses)
def test_a_strategy_chooses_alike_whether_or_not_it_followed_the_game(strategy, history):
    agent, followed = machine_agent(strategy), Context(None, None)

    async def compare():
        for view in (some.view(history[:n], 2) for n in range(len(history) + 1)):
            assert await agent(view, followed) == await agent(view, Context(None, view))

    asyncio.run(compare())


@pytest.mark.parametrize("name", CLASSICS)
def test_a_strategy_says_whether_it_draws(name):
    [(move, _)] = course(play(match_of([CLASSICS[name]] * 2, Rules(rounds=1))))
    assert CLASSICS[name].draws == (move.draw is not None)
    assert CLASSICS[name].draws == (name in ("random", "more-cooperate", "more-defect"))


@given(matches, st.integers(0, 11))
def test_playing_on_from_a_history_gives_the_same_moves(match, start):
    moves = course(play(match))
    history = [tuple(move.played for move in round) for round in moves[:start]]
    assert course(play(match, history=history)) == moves[start:]


@given(matches)
def test_seats_that_wait_play_as_those_that_do_not(match):
    waiting = tuple(attrs.evolve(seat, waits=True) for seat in match.seats)
    slow, quick = (
        [(m.choice, m.draw, m.intended, m.played) for round in course(play(each)) for m in round]
        for each in (attrs.evolve(match, seats=waiting), match)
    )
    assert slow == quick


@given(matches, st.data())
def test_a_forced_move_keeps_the_past_and_the_length(match, data):
    moves = course(play(match))
    round, action = data.draw(st.integers(1, len(moves))), data.draw(some.actions)
    other = course(play(match, lambda *place: action if place == (round, 1) else None))
    assert letters(other, 2)[:round] == letters(moves, 2)[: round - 1] + action
    assert (len(other), letters(other, 1)[:round]) == (len(moves), letters(moves, 1)[:round])
    assert (other == moves) == (moves[round - 1][1].played == action)
