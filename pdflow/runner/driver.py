"""Stepping a game. Play, replay, what-if, audit and the page all go through `Match.step`."""

import asyncio
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Callable,
    Coroutine,
    Hashable,
    Iterator,
    Mapping,
)
from typing import Any, TypeVar

import attrs

from pdflow.concurrency import Pace
from pdflow.errors import PlayError
from pdflow.experiment.design import Design, GameId
from pdflow.games.draws import Draws, pick
from pdflow.games.matrix import OPPOSITE, Code, Matrix
from pdflow.games.rules import Rules
from pdflow.games.view import State, View
from pdflow.players.agent import Choice, Pause, Policy, StrategyPolicy
from pdflow.players.context import Reread
from pdflow.players.player import ModelPlayer
from pdflow.players.prompted import ModelChoice, ModelPolicy
from pdflow.runs.records import Decision, GameRecord
from pdflow_cache.request import Complete, ModelIdentity
from pdflow_replay.entries import Entries

T = TypeVar("T")
Forced = Mapping[int, Code]
"""By seat, the action to play whatever was chosen."""
_NONE: Forced = {}


# Move and Round are not frozen, which would slow a long game by a fifth. Nothing changes them.
@attrs.define
class Move:
    choice: Choice
    answer: int
    """The index of the one that was drawn."""
    draw: float | None
    intended: Code
    played: Code
    """After noise."""
    own: Code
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


async def deviate(match: Match, round: int, seat: int, action: Code) -> AsyncIterator[Round]:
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


Seat = Callable[[GameId, int], Policy]
"""Gives the policy for one seat of a game."""


@attrs.frozen
class Lineup:
    """A design, with the policies that it cannot give by itself."""

    design: Design
    models: Seat
    external: Seat

    def policy(self, game: GameId, seat: int) -> Policy:
        player = self.design.player[game.players[seat - 1]]
        if isinstance(player, ModelPlayer):
            return self.models(game, seat)
        machine = player.machine
        return StrategyPolicy(machine) if machine else self.external(game, seat)

    def match(self, game: GameId) -> Match:
        rules = self.design.conditions[game.condition].rules
        policies = self.policy(game, 1), self.policy(game, 2)
        return Match(policies, rules, Draws(rules.seed, game.players, game.game))


def asking(
    design: Design,
    identities: Mapping[str, ModelIdentity],
    complete: Complete,
    reread: Reread | None = None,
) -> Seat:
    """Seats models whose every request goes to `complete`."""

    def seat_model(game: GameId, seat: int) -> Policy:
        return ModelPolicy(design, game, seat, identities[game.players[seat - 1]], complete, reread)

    return seat_model


_QUICK_ROUNDS = 16
"""Machines play so many for each look at the clock. A bare action may come from slow code."""


@attrs.frozen
class Transcript:
    record: GameRecord
    entries: Entries = attrs.Factory(Entries)
    """In the order in which a replay first asks."""
    threads: dict[str, Hashable] = attrs.Factory(dict)
    """By an entry's key, the seat and step that first asked."""


def decision_of(move: Move, round: int, seat: int) -> Decision | None:
    return move.choice.decision(round, seat, move) if isinstance(move.choice, ModelChoice) else None


async def transcribe(
    game: GameId, payoffs: Matrix, rounds: AsyncIterable[Round], pace: Pace
) -> Transcript:
    first: list[str] = []
    second: list[str] = []
    decided: list[Decision] = []
    entries = Entries()
    threads: dict[str, Hashable] = {}
    await pace.pause()
    async for round in rounds:
        one, other = round.moves
        first.append(one.intended)
        second.append(other.intended)
        if not type(one.choice) is type(other.choice) is Choice:  # which two strategies give
            calls = []
            for seat, move in (1, one), (2, other):
                if isinstance(move.choice, ModelChoice):
                    decided.append(move.choice.decision(round.state.rounds, seat, move))
                    calls += [(seat, call) for call in move.choice.calls]
            calls.sort(key=lambda made: made[1].phase)
            for seat, call in calls:
                thread = threads.setdefault(call.entry.request.key, (seat, call.step))
                entries.add(call.entry, thread)
        elif one.choice.chances and other.choice.chances and len(first) % _QUICK_ROUNDS:
            continue
        if pace.due():
            await pace.pause()
    played = View(round.state, 1)
    record = GameRecord(
        game.condition,
        game.players,
        game.game,
        intended=("".join(first), "".join(second)),
        actions=(played.own, played.opponent),
        points=round.state.points(payoffs),
        decisions=tuple(decided),
    )
    return Transcript(record, entries, threads)
