"""Stepping a game. Play, replay, what-if, audit and the page all go through `Match.step`."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Iterator, Mapping
from typing import Any, TypeVar

import attrs

from pdflow.errors import PlayError
from pdflow.game.draws import Draws, pick
from pdflow.game.matrix import OPPOSITE, Action
from pdflow.game.policy import Choice, Pause, Policy
from pdflow.game.rules import Rules
from pdflow.game.state import State, View

T = TypeVar("T")
Forced = Mapping[int, Action]
"""By seat, the action to play whatever was chosen."""
_NONE: Forced = {}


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
    own: Action
    """What the seat takes for its move: a forced one, but never one that noise made."""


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

    async def step(self, state: State, forced: Forced = _NONE) -> Round:
        """Both seats choose from the same state, so their moves are simultaneous."""
        (first, second), round = self.policies, state.rounds + 1
        if first.waits and second.waits:
            one, other = await together(first.decide(View(state, 1)), second.decide(View(state, 2)))
        else:
            one, other = await first.decide(View(state, 1)), await second.decide(View(state, 2))
        if not (isinstance(one, Choice) and isinstance(other, Choice)):
            one, other = await self._converse({1: one, 2: other}, round, forced)
        a, b = self._move(one, round, 1, forced), self._move(other, round, 2, forced)
        notes = (_notes(a), _notes(b)) if one.notes or other.notes else None
        return Round((a, b), state.child(a.played, b.played, notes))

    async def _converse(
        self, seats: dict[int, Choice | Pause], round: int, forced: Forced
    ) -> tuple[Choice, Choice]:
        """Both seats come to a stop before either hears the other."""
        said: dict[int, dict[str, str]] = {1: {}, 2: {}}
        while not (isinstance(seats[1], Choice) and isinstance(seats[2], Choice)):
            paused, moves = {}, {}
            for seat, each in seats.items():
                if isinstance(each, Pause):
                    paused[seat], said[seat] = each, {**said[seat], **each.said}
                else:
                    moves[seat] = self._move(each, round, seat, forced).played
            if not moves and not any(each.said for each in paused.values()):
                raise PlayError("both seats wait for the other's move.")
            going = (each.resume(said[3 - n], moves.get(3 - n)) for n, each in paused.items())
            seats |= zip(paused, await together(*going), strict=True)
        return seats[1], seats[2]

    def _move(self, choice: Choice, round: int, seat: int, forced: Forced) -> Move:
        answer, draw = 0, None
        if len(choice.actions) > 1:
            draw = self.draws.uniform(round, seat, "move")
            answer = pick(choice.chances, draw)
        own = played = action = choice.actions[answer]
        if self.rules.noise and self.draws.happens(self.rules.noise, round, seat, "noise"):
            played = OPPOSITE[action]
        # To force the move that is played anyway changes nothing.
        if seat in forced and forced[seat] != played:
            own = played = forced[seat]
        return Move(choice, answer, draw, action, played, own)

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


def _notes(move: Move) -> object:
    return move.choice.notes and move.choice.notes(move.answer, move.own)


async def together(*work: Coroutine[Any, Any, T]) -> list[T]:
    """As tasks, so that their requests can share a batch."""
    if len(work) == 1:
        return [await work[0]]
    tasks = list(map(asyncio.create_task, work))
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


async def sample(match: Match) -> AsyncIterator[Round]:
    """The rounds of a game."""
    state = State()
    while not match.is_over(state):
        round = await match.step(state)
        state = round.state
        yield round


async def deviate(match: Match, round: int, seat: int, action: Action) -> AsyncIterator[Round]:
    """The rounds of a game in which one move is replaced, after any noise."""
    state = State()
    while not match.is_over(state):
        played = await match.step(state, {seat: action} if state.rounds + 1 == round else {})
        state = played.state
        yield played


def now(work: Coroutine[Any, Any, T]) -> T:
    """With no event loop, for policies that never really wait."""
    try:
        work.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise RuntimeError("a policy waited")


def retrace(match: Match, actions: tuple[str, str], start: int = 0) -> Iterator[Round]:
    """What the policies choose along a recorded game, after `start` rounds."""
    state = State.after(actions[0][:start], actions[1][:start])
    for first, second in zip(actions[0][start:], actions[1][start:], strict=True):
        yield now(match.step(state))
        state = state.child(first, second)
