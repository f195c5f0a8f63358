"""The driver's one short cut: a 2x2 game between two state machines, with no views and no agents.

The driver defines how a game goes. A property test holds both functions to what it gives.
"""

from collections.abc import Iterator

from pdflow.concurrency import Pace
from pdflow.experiment.design import Design, GameId
from pdflow.games.draws import Draws
from pdflow.games.matrix import MIRRORED, OUTCOME_FOR, OUTCOMES
from pdflow.games.rules import Rules
from pdflow.players.classics import Strategy
from pdflow.runner.driver import MOVE, NOISE, round_numbers
from pdflow.runs.records import GameRecord

_ROUNDS_A_LOOK = 64
"""The rounds that are played for each look at the clock."""


async def play_machines(design: Design, game: GameId, pace: Pace) -> GameRecord | None:
    """Play a game, sharing the event loop meanwhile. Return None unless two machines meet in it."""
    one, two = (design.player[name].machine for name in game.players[:2])
    if not (one and two):
        return None
    rules = design.conditions[game.condition].rules
    draws, noise = Draws(rules.seed, game.players, game.game), rules.noise
    first = second = 0  # the two states
    meant, played = list[str](), list[str]()
    await pace.pause()
    for round in round_numbers(rules, draws):
        # An index into OUTCOMES has a bit for each seat, which is set if it defects.
        outcome = 0 if draws.happens(one.p_cooperate[first], round, 1, MOVE) else 2
        outcome |= 0 if draws.happens(two.p_cooperate[second], round, 2, MOVE) else 1
        meant.append(OUTCOMES[outcome])
        if noise:
            outcome ^= 2 if draws.happens(noise, round, 1, NOISE) else 0
            outcome ^= 1 if draws.happens(noise, round, 2, NOISE) else 0
        played.append(OUTCOMES[outcome])
        first, second = one.after[first][outcome], two.after[second][MIRRORED[outcome]]
        if not round % _ROUNDS_A_LOOK:
            await pace.pause()
    return GameRecord.of(game, rules.game, "".join(meant), "".join(played))


def chances_and_draws(
    record: GameRecord, rules: Rules, machine: Strategy, seat: int
) -> Iterator[tuple[float, float | None]]:
    """Yield a seat's P(C) in each round of a stored game, with its draw if chance had a say."""
    draws, state = Draws(rules.seed, record.players, record.game), 0
    for round, played in enumerate(record.history(), 1):
        chance = machine.p_cooperate[state]
        yield chance, draws.uniform(round, seat, MOVE) if 0 < chance < 1 else None
        state = machine.after[state][OUTCOME_FOR[seat][played]]
