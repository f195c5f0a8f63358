"""The short cut for two state machines gives what the driver gives."""

import asyncio

from hypothesis import given
from hypothesis import strategies as st

import generators as some
from pdflow.concurrency import Pace
from pdflow.experiment.design import Design, GameId, Schedule
from pdflow.games.matrix import Matrix
from pdflow.games.rules import Rules
from pdflow.players.classics import CLASSICS
from pdflow.players.strategy import StrategyPlayer
from pdflow.prompts.prompt import Prompt
from pdflow.runner.driver import Lineup, play, transcribe
from pdflow.runner.machines import chances_and_draws, play_machines

GAME = GameId("p", ("a", "b"), 3)
chances = st.sampled_from([0, 0.3, 1]) | some.probabilities
strategies = st.one_of(
    st.fixed_dictionaries({"strategy": st.sampled_from(list(CLASSICS))}),
    st.fixed_dictionaries(
        {"strategy": st.just("memory-one"), "probabilities": st.tuples(*[chances] * 5)}
    ),
)
rules = st.builds(
    Rules,
    seed=some.seeds,
    rounds=st.integers(1, 70),
    noise=chances,
    end_probability=st.sampled_from([0, 0.05, 1]),
    game=some.matrices | st.just(Matrix.symmetric(0.3, 0.1, 0.7, 0.2)),
)


def design_of(one, two, rules):
    players = StrategyPlayer(name="a", **one), StrategyPlayer(name="b", **two)
    return Design(rules=rules, schedule=Schedule(), prompts=(Prompt("p", "?"),), players=players)


@given(st.builds(design_of, strategies, strategies, rules))
def test_the_record_chances_and_draws_are_the_drivers(design):
    match = Lineup(design, {}, None).match(GAME)

    async def both_ways():
        record = (await transcribe(match, play(match), Pace())).record
        assert repr(await play_machines(design, GAME, Pace())) == repr(record)
        return record, [moves async for moves in play(match)]

    record, rounds = asyncio.run(both_ways())
    for seat, player in enumerate(design.players, 1):
        moves = [round[seat - 1] for round in rounds]
        assert list(chances_and_draws(record, design.rules, player.machine, seat)) == [
            (move.choice.p_cooperate, move.draw) for move in moves
        ]


def test_a_seat_without_a_machine_is_left_to_the_driver():
    design = design_of({"strategy": "t4t"}, {"strategy": "uniform"}, Rules())
    assert asyncio.run(play_machines(design, GAME, Pace())) is None
