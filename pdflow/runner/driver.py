"""The one driver that plays a game: live, in a replay, for an audit and for a what-if."""

from collections.abc import AsyncGenerator, AsyncIterable, Callable, Hashable, Mapping, Sequence
from operator import attrgetter, itemgetter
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
from pdflow_replay.entries import Entries

Forced = Callable[[int, int], Action | None]
"""A function from the round and the turn's index to the action to play, whatever was chosen."""
_QUICK_ROUNDS = 16
"""The rounds that state machines play for each look at the clock."""
_PLAYED = attrgetter("played")


# Not frozen, which would slow a long game by a fifth. Nothing changes a move once it is yielded.
@attrs.define
class Move:
    """One seat's turn in one round."""

    choice: Choice
    draw: float | None
    intended: Action
    played: Action
    """The action after noise."""
    decision: Decision | None = None
    calls: Sequence[Call] = ()


@attrs.frozen
class Seat:
    """One player in one game."""

    agent: Agent
    setting: Setting
    model: Model | None = None
    draws: bool | None = None
    """Whether chance has a say in its moves. None if only its games can show that."""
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

    @property
    def is_certain(self) -> bool:
        """Whether the game takes the same course on any draws."""
        by_chance = self.rules.noise or self.rules.end_probability
        return not by_chance and all(seat.draws is False for seat in self.seats)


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
            seats.append(
                Seat(agent, setting, model, player.draws(role), player.message, player.deliberates)
            )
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


async def play(
    match: Match, forced: Forced | None = None, history: Sequence[Round] = ()
) -> AsyncGenerator[list[Move], None]:
    """Play a game on from `history`, and yield each round's moves in the order of its turns."""
    table, rules = _Table(match, forced, list(history)), match.rules
    ends, round = rules.end_probability, len(history)
    while round < rules.rounds:
        if ends and round and table.draws.happens(ends, round, 0, "end"):
            return
        round += 1
        yield await table.play_round(round)


class _Table:
    """A game under way."""

    def __init__(self, match: Match, forced: Forced | None, history: list[Round]) -> None:
        self._match, self._forced, self._history = match, forced, history
        self._game, self._noise = match.rules.game, match.rules.noise
        self.draws = Draws(match.rules.seed, match.game.players, match.game.game)
        self._notes: list[dict[int, Any]] = [{} for _ in match.seats]
        contexts = [Context(self.draws, View.after([], s.setting), s.model) for s in match.seats]
        places = list(zip(match.seats, contexts, self._notes, strict=True))
        self._stages = [(s.name, [places[n - 1] for n in s.seats]) for s in self._game.stages]
        self._standing = {seat.setting.seat: seat.message for seat in match.seats}
        self._move_uses = {stage: f"move{end}" for stage, end in self._game.suffixes.items()}
        self._waits = any(seat.waits for seat in match.seats)

    async def play_round(self, round: int) -> list[Move]:
        moves: list[Move] = []
        played: Round = ()
        history = self._history
        channel = Channel(self._standing) if self._waits else None
        for stage, places in self._stages:
            if played:
                played = self._game.earlier(played, stage)
            if channel:
                moves += await self._play_together(round, stage, played, places, channel)
            else:
                # The fast path: with nobody waiting, the seats need no channel and no tasks.
                for seat, context, notes in places:
                    view = context.view = View(seat.setting, history, round, stage, played, notes)
                    try:
                        choice = await seat.agent(view, context)
                    except PdflowError as error:
                        raise self._named(error, view) from error.__cause__
                    moves.append(self._move(choice, context))
            played = tuple(map(_PLAYED, moves))
        history.append(played)
        return moves

    async def _play_together(
        self,
        round: int,
        stage: str,
        earlier: Round,
        places: list[tuple[Seat, Context, Any]],
        channel: Channel,
    ) -> list[Move]:
        """Play a stage whose seats ask their models side by side, and may talk."""
        channel.begin_stage([seat.setting.seat for seat, _, _ in places])
        moves: dict[int, Move] = {}

        async def decide(seat: Seat, context: Context, notes: Any) -> None:
            view = View(seat.setting, self._history, round, stage, earlier, notes)
            context.begin(view, channel)
            try:
                choice = await seat.agent(view, context)
            except PdflowError as error:
                raise self._named(error, view) from error.__cause__
            moves[view.seat] = move = self._move(choice, context)
            channel.moved(view.seat, move.played)

        for place in places:
            if not place[0].waits:
                await decide(*place)
        await together(*(decide(*place) for place in places if place[0].waits))
        return [moves[seat] for seat in channel.seats]

    def _move(self, choice: Choice, context: Context) -> Move:
        """Draw among a choice's answers, and apply noise and any forced action."""
        answer, draw = 0, None
        if len(choice.actions) > 1:
            # The context's own draw, without its call: most of a long classic game is spent here.
            view = context.view
            draw = self.draws.uniform(view.round, view.setting.seat, self._move_uses[view.stage])
            answer = pick(choice.chances, draw)
        own = played = intended = choice.actions[answer]
        if self._noise and context.uniform("noise") < self._noise:
            played = _slip(intended, context)
        if self._forced:
            forced = self._forced(context.view.round, context.view.turn)
            # A seat takes a forced move for its own, and knows that one made by noise is not.
            if forced is not None and forced != played:
                own = played = forced
        if choice.notes:
            view = context.view
            self._notes[view.seat - 1][view.round] = choice.notes(answer, own)
        if choice.record:
            return Move(choice, draw, intended, played, choice.record(answer, draw), context.calls)
        if self._waits and self._match.seats[context.view.seat - 1].waits:
            return Move(choice, draw, intended, played, context.decision(draw=draw), context.calls)
        return Move(choice, draw, intended, played)

    def _named(self, error: PdflowError, view: View) -> PdflowError:
        suffix = self._game.suffixes[view.stage]
        return at_decision(error, self._match.game.decision_id(view.round, view.seat, suffix))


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
    game, turns = match.rules.game, len(match.rules.game.turns)
    intended, played, decisions = list[Action](), list[Action](), list[Decision]()
    entries, threads = Entries(), dict[str, Hashable]()
    is_quick = all(seat.draws is not None and not seat.waits for seat in match.seats)
    between_looks = _QUICK_ROUNDS * turns if is_quick else 1
    await pace.pause()
    async for moves in rounds:
        for move in moves:
            intended.append(move.intended)
            played.append(move.played)
        if not is_quick:
            made = [(turn, m.decision, m.calls) for turn, m in enumerate(moves) if m.decision]
            decisions += [decision for _, decision, _ in made]
            calls = [(d.stage, call.phase, turn, call) for turn, d, its in made for call in its]
            for _, _, turn, call in sorted(calls, key=itemgetter(0, 1)):
                entries.add(
                    call.entry, threads.setdefault(call.entry.request.key, (turn, call.step))
                )
        if not len(played) % between_looks and pace.due():
            await pace.pause()
    actions = tuple(game.line(played[turn::turns]) for turn in range(turns))
    record = GameRecord(
        match.game.condition,
        match.game.players,
        match.game.game,
        intended=tuple(game.line(intended[turn::turns]) for turn in range(turns)),
        actions=actions,
        points=game.totals(zip(*actions, strict=True)),
        decisions=tuple(decisions),
    )
    return Transcript(record, entries, threads)
