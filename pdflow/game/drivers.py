"""Stepping a game. Play, replay, what-if, audit and the page all go through `Match.step`."""

import asyncio
from collections.abc import AsyncIterator, Iterator

import attrs

from pdflow.game.draws import Draws, pick
from pdflow.game.matrix import OPPOSITE, Action
from pdflow.game.policy import Choice, Policy
from pdflow.game.rules import Rules
from pdflow.game.state import State, View


# Move and Round are not frozen, which would slow a long game by a fifth. Nothing changes them.
@attrs.define
class Move:
    choice: Choice
    answer: int
    """The index of the one that was drawn."""
    draw: float | None
    intended: Action
    played: Action
    """After noise."""


@attrs.define
class Round:
    moves: tuple[Move, Move]
    state: State
    """With this round played."""


@attrs.frozen
class Match:
    """Two policies, with the rules and the draws of one game."""

    policies: tuple[Policy, Policy]
    rules: Rules
    draws: Draws

    async def step(self, state: State) -> Round:
        """Both seats choose from the same state, so their moves are simultaneous."""
        (first, second), round = self.policies, state.rounds + 1
        if first.waits and second.waits:
            one, other = await self._at_once(state)
        else:
            one, other = await first.decide(View(state, 1)), await second.decide(View(state, 2))
        moves = self._move(one, round, 1), self._move(other, round, 2)
        return Round(moves, state.child(moves[0].played, moves[1].played))

    async def _at_once(self, state: State) -> list[Choice]:
        seats = enumerate(self.policies, 1)
        tasks = [asyncio.create_task(policy.decide(View(state, seat))) for seat, policy in seats]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    def _move(self, choice: Choice, round: int, seat: int) -> Move:
        answer, draw = 0, None
        if len(choice.actions) > 1:
            draw = self.draws.uniform(round, seat, "move")
            answer = pick(choice.chances, draw)
        action, noise = choice.actions[answer], self.rules.noise
        flipped = noise and self.draws.happens(noise, round, seat, "noise")
        return Move(choice, answer, draw, action, OPPOSITE[action] if flipped else action)

    @property
    def is_certain(self) -> bool:
        """Whether it takes the same course on any draws."""
        by_chance = self.rules.noise or self.rules.end_probability
        return not by_chance and self.policies[0].draws is self.policies[1].draws is False

    def is_over(self, state: State) -> bool:
        played, end = state.rounds, self.rules.end_probability
        return played >= self.rules.rounds or bool(
            end and played and self.draws.happens(end, played, 0, "end")
        )


async def sample(match: Match, state: State | None = None) -> AsyncIterator[Round]:
    """The rounds of a game, from its start or from `state` on."""
    state = state or State()
    while not match.is_over(state):
        round = await match.step(state)
        state = round.state
        yield round


async def deviate(match: Match, round: int, seat: int, action: Action) -> AsyncIterator[Round]:
    """The rounds of a game in which one move is replaced, after any noise."""
    state = State()
    while state.rounds + 1 < round:
        yield (before := await match.step(state))
        state = before.state
    moves = list((await match.step(state)).moves)
    moves[seat - 1] = attrs.evolve(moves[seat - 1], played=action)
    state = state.child(moves[0].played, moves[1].played)
    yield Round((moves[0], moves[1]), state)
    async for after in sample(match, state):
        yield after


def retrace(match: Match, actions: tuple[str, str], start: int = 0) -> Iterator[Round]:
    """What policies that never wait choose along a recorded game, after `start` rounds."""
    state = State.after(actions[0][:start], actions[1][:start])
    for first, second in zip(actions[0][start:], actions[1][start:], strict=True):
        try:
            match.step(state).send(None)
        except StopIteration as done:
            yield done.value
        else:
            raise RuntimeError("a policy waited")
        state = state.child(first, second)
