"""The one driver that plays a game: live, in a replay, for an audit and for a what-if."""

from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Callable,
    Hashable,
    Iterable,
    Mapping,
    Sequence,
)
from itertools import takewhile
from operator import itemgetter
from typing import Any

import attrs

from pdflow.concurrency import Pace, together
from pdflow.errors import PdflowError
from pdflow.experiment.design import Design, GameId
from pdflow.games.draws import Draws, pick
from pdflow.games.game import Action, Round
from pdflow.games.rules import Rules
from pdflow.games.view import Setting, View
from pdflow.players.agent import Choice, Decision, just
from pdflow.players.channel import Channel
from pdflow.players.context import Agent, Call, Context, Model, Reread, at_decision
from pdflow.runs.records import GameRecord
from pdflow_cache.request import Complete, ModelIdentity
from pdflow_replay.packing import Entries

Forced = Callable[[int, int], Action | None]
"""A function from the round and the turn's index to the action to play, whatever was chosen."""
MOVE, NOISE = "move", "noise"
"""The purposes of the draws that pick a seat's action, and that decide whether it slips."""


# Not frozen, which would slow a long game by a fifth. Nothing changes a move once it is yielded.
@attrs.define
class Move:
    """One seat's turn in one round."""

    choice: Choice
    draw: float | None
    intended: Action
    played: Action
    """The action after noise."""
    decision: Decision | None
    calls: Sequence[Call]


@attrs.frozen
class Seat:
    """One player in one game."""

    agent: Agent
    setting: Setting
    model: Model | None = None
    message: str = ""
    """The text that others hear in place of a message that it does not write."""
    waits: bool = False
    """Whether it may wait for a model or another seat, so that the others are asked meanwhile."""


@attrs.frozen
class Match:
    """One game, ready to be played."""

    game: GameId
    rules: Rules
    seats: tuple[Seat, ...]


@attrs.frozen
class Lineup:
    """A design, with what it cannot give by itself: its models, and its players' outside code."""

    design: Design
    models: Mapping[str, ModelIdentity]
    complete: Complete
    code: Mapping[str, Agent] = attrs.Factory(dict)

    def match(
        self, game: GameId, record: GameRecord | None = None, reread: Reread | None = None
    ) -> Match:
        """Seat a game's players. One whose code is not at hand repeats its moves in `record`."""
        condition, seats = self.design.conditions[game.condition], []
        players = [self.design.player[name] for name in game.players]
        for number, player in enumerate(players, 1):
            role, name = condition.roles.get(player.name), player.name
            model = Model(self.models[name], role, self.complete, game.id, reread) if role else None
            agent = self.code.get(name) or player.agent or recorded(record)
            setting = condition.setting(players, number, game.game)
            seats.append(Seat(agent, setting, model, player.message, player.deliberates))
        return Match(game, condition.rules, tuple(seats))


def recorded(record: GameRecord | None, *, talks: bool = True) -> Agent:
    """Return an agent that repeats the moves of a player which is not asked again.

    One that `talks` also sends its recorded messages, and returns its recorded probabilities.
    """

    async def agent(view: View, context: Context) -> Choice:
        legal = view.actions
        action = record.at(record.intended, view.round, view.turn) if record else None
        # In place of an illegal action it plays another, which a replay reports as a difference.
        choice = just(action if action is not None and action in legal else legal[0])
        place = view.round, view.seat, view.setting.rules.game.index(view.stage)
        if not (record and talks and (decision := record.decision_at.get(place))):
            return choice
        for step in decision.steps:
            await context.exchange(step.name, step.answer or "")
        actions, chances = choice.actions, tuple[float, ...]()
        if sum(p for _, p in decision.chances) and all(a in legal for a, _ in decision.chances):
            actions, chances = zip(*decision.chances, strict=True)
        return Choice(actions, chances, lambda _, draw: attrs.evolve(decision, draw=draw))

    return agent


def round_numbers(rules: Rules, draws: Draws, played: int = 0) -> Iterable[int]:
    """Return the rounds that a game has after the first `played`, before it ends by chance."""
    numbers, end = range(played + 1, rules.rounds + 1), rules.end_probability
    if not end:
        return numbers
    return takewhile(lambda n: n == 1 or not draws.happens(end, n - 1, 0, "end"), numbers)


async def play(
    match: Match, forced: Forced | None = None, history: Sequence[Round] = ()
) -> AsyncGenerator[list[Move], None]:
    """Play a game on from `history`, and yield each round's moves in the order of its turns."""
    game, past, seats = match.rules.game, list(history), dict(enumerate(match.seats, 1))
    draws = Draws(match.rules.seed, match.game.players, match.game.game)
    contexts = {n: Context(draws, View.after([], s.setting), s.model) for n, s in seats.items()}
    notes: dict[int, dict[int, Any]] = {number: {} for number in seats}
    standing = {number: seat.message for number, seat in seats.items()}

    async def decide(number: int, stage: str, earlier: Round, channel: Channel) -> Move:
        seat, context, round = seats[number], contexts[number], len(past) + 1
        view = View(seat.setting, past, round, stage, earlier, notes[number])
        context.begin(view, channel)
        try:
            choice = await seat.agent(view, context)
        except PdflowError as error:
            id = match.game.decision_id(round, number, game.suffixes[stage])
            raise at_decision(error, id) from error.__cause__
        draw = context.uniform(MOVE) if len(choice.actions) > 1 else None
        answer = 0 if draw is None else pick(choice.chances, draw)
        own = played = intended = choice.actions[answer]
        if match.rules.noise and context.uniform(NOISE) < match.rules.noise:
            played = _slip(intended, context)
        # A seat takes a forced move for its own, and knows that one made by noise is not.
        if forced and (action := forced(round, view.turn)) is not None and action != played:
            own = played = action
        if choice.notes:
            notes[number][round] = choice.notes(answer, own)
        if choice.record:
            decision: Decision | None = choice.record(answer, draw)
        else:
            decision = context.decision(draw=draw) if seat.waits else None
        channel.moved(number, played)
        return Move(choice, draw, intended, played, decision, context.calls)

    for _ in round_numbers(match.rules, draws, len(past)):
        moves: list[Move] = []
        played: Round = ()
        channel = Channel(standing)
        for stage in game.stages:
            channel.begin_stage(stage.seats)
            now = stage.name, game.earlier(played, stage.name), channel
            made = {n: await decide(n, *now) for n in stage.seats if not seats[n].waits}
            # These seats ask their models side by side, and may talk.
            if waiting := [n for n in stage.seats if n not in made]:
                decided = await together(*(decide(n, *now) for n in waiting))
                made.update(zip(waiting, decided, strict=True))
            moves += [made[n] for n in stage.seats]
            played = tuple([move.played for move in moves])
        past.append(played)
        yield moves


def _slip(intended: Action, context: Context) -> Action:
    """Return what noise plays in place of an action: any other legal one, each as likely."""
    others = [action for action in context.view.actions if action != intended] or [intended]
    return others[int(context.uniform("slip") * len(others)) if len(others) > 1 else 0]


@attrs.frozen
class Transcript:
    """A game that has been played, with the completions that it used."""

    record: GameRecord
    entries: Entries = attrs.Factory(Entries)
    """The entries in the order in which a replay first asks."""
    threads: dict[str, Hashable] = attrs.Factory(dict)
    """The turn and step that first asked, by an entry's key. One thread's prompts grow alike."""


async def transcribe(match: Match, rounds: AsyncIterable[list[Move]], pace: Pace) -> Transcript:
    """Make the record of a game from its rounds, sharing the event loop meanwhile."""
    intended, played, decisions = list[Action](), list[Action](), list[Decision]()
    entries, threads = Entries(), dict[str, Hashable]()
    await pace.pause()
    async for moves in rounds:
        calls = []
        for turn, move in enumerate(moves):
            intended.append(move.intended)
            played.append(move.played)
            if move.decision:
                decisions.append(move.decision)
                calls += [(move.decision.stage, call.phase, turn, call) for call in move.calls]
        for _, _, turn, call in sorted(calls, key=itemgetter(0, 1)):
            entries.add(call.entry, threads.setdefault(call.entry.request.key, (turn, call.step)))
        await pace.pause()
    record = GameRecord.of(match.game, match.rules.game, intended, played, decisions)
    return Transcript(record, entries, threads)
