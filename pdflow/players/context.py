"""An agent's only way out: asking its model, talking to the other seats, and drawing."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import attrs

from pdflow.errors import CacheError, DivergenceError, PdflowError, PlayError
from pdflow.games.draws import Draws, pick
from pdflow.games.game import Action
from pdflow.games.view import View
from pdflow.parser.parser import Reading, Reply
from pdflow.players.agent import Attempt, Choice, Decision
from pdflow.players.decoding import Role
from pdflow.prompts.rendering import Rendered
from pdflow_cache.request import Complete, Entry, Hint, ModelIdentity, Request, Sampling

Agent = Callable[[View, "Context"], Awaitable[Choice]]
"""The one signature of everything that moves."""
Read = Callable[[Reply], Reading]
Reread = Callable[[Reading, View, str, str], Reading]
"""Gives the reading to play, from the parser's own and the reply's view, step and key."""
FILTERED = "content filter"
"""The rule of a reading whose reply a content filter withheld."""


@attrs.frozen
class Model:
    """The model that a seat asks, and the seam through which it is reached."""

    identity: ModelIdentity
    role: Role
    complete: Complete
    game: str = ""
    """The game's id, which tells a back end whose prompts extend each other."""
    reread: Reread | None = None


@attrs.define
class Call:
    """One request of a decision, with its completion."""

    entry: Entry
    step: str
    """The name of the step that asked. Empty for the move."""
    phase: int
    """The number of times that the seat had waited for the others in this decision."""
    reading: Reading | None = None
    set_aside: bool = False
    """True of scores that held too little probability for `auto`. Such a call is no attempt."""

    @property
    def attempt(self) -> Attempt:
        return Attempt(self.entry.request.key, self.reading)

    @property
    def reply(self) -> str:
        return self.entry.completion.text or ""

    @property
    def scores(self) -> tuple[float, ...]:
        return tuple(self.entry.completion.scores or ())


Heard = tuple[dict[int, dict[str, str]], dict[int, Action]]
"""By seat, all that has been said in a stage, and the moves that have been made."""


class Channel:
    """Carries messages and moves between the seats of one stage, which advance in lockstep.

    No seat hears anything until every seat has either stopped to listen or moved. They then go on
    in seat order. So what a seat hears never depends on whose model answered first.
    """

    def __init__(self, standing: Mapping[int, str]) -> None:
        self.standing = standing
        """For each seat, what is heard in place of a message that it does not write."""
        self._said: dict[int, dict[str, str]] = {seat: {} for seat in standing}
        self._moves: dict[int, Action] = {}
        self._listening: dict[int, asyncio.Future[Heard]] = {}
        self._has_news = False

    def say(self, seat: int, name: str, text: str) -> None:
        self._said[seat] = {**self._said[seat], name: text}
        self._has_news = True

    def moved(self, seat: int, action: Action) -> None:
        self._moves[seat], self._has_news = action, True
        self._release_if_all_stopped()

    async def listen(self, seat: int) -> Heard:
        """Wait until every other seat listens too, or has moved."""
        if len(self._moves) == len(self.standing) - 1:
            return self._said, self._moves
        heard: asyncio.Future[Heard] = asyncio.get_running_loop().create_future()
        self._listening[seat] = heard
        self._release_if_all_stopped()
        return await heard

    def _release_if_all_stopped(self) -> None:
        if self._listening and len(self._listening) + len(self._moves) == len(self.standing):
            # Later, or the seat that stopped last would go on first.
            asyncio.get_running_loop().call_soon(self._release)

    def _release(self) -> None:
        listening, self._listening = self._listening, {}
        for _, heard in sorted(listening.items()):
            if heard.done():
                continue  # its game was cancelled
            if self._has_news:
                heard.set_result((dict(self._said), dict(self._moves)))
            else:
                heard.set_exception(PlayError("the seats wait for each other's move."))
        self._has_news = False


@attrs.define(eq=False)
class Context:
    """Serves one seat of one game, and records each call of the decision under way."""

    draws: Draws
    view: View
    """The view of the decision under way."""
    _model: Model | None = None
    memory: dict[str, Any] = attrs.Factory(dict)
    """The agent's own. It lasts for the game, and no other seat sees it."""
    calls: list[Call] = attrs.Factory(list)
    _channel: Channel = Channel({})
    _phase: int = 0

    def begin(self, view: View, channel: Channel) -> None:
        """Start a decision."""
        self.view, self.calls, self._channel, self._phase = view, [], channel, 0

    @property
    def model(self) -> Model:
        if not self._model:
            raise PlayError("this player has no model to ask. Give it the key `model`.")
        return self._model

    def decision(self, **fields: Any) -> Decision:
        """Return the record of this decision. By default it lists every call."""
        view = self.view
        stage = view.setting.rules.game.index(view.stage)
        if "attempts" not in fields:
            fields["attempts"] = tuple(call.attempt for call in self.calls)
        return Decision(view.round, view.seat, stage=stage, **fields)

    def _place(self, use: str, step: str = "") -> tuple[int, int, str]:
        """Address a draw. A step's go by its name, so that adding a step moves no other draw."""
        view = self.view
        stage = view.setting.rules.game.suffixes[view.stage]
        return view.round, view.seat, (f"step-{step}-{use}" if step else use) + stage

    def draw(self, use: str = "move") -> float:
        """Return this decision's number in [0, 1) for some use. All conditions share it."""
        view, setting = self.view, self.view.setting
        return self.draws.uniform(
            view.round, setting.seat, use + setting.rules.game.suffixes[view.stage]
        )

    def happens(self, probability: float, use: str) -> bool:
        return self.draw(use) < probability

    def pick(self, chances: tuple[float, ...], step: str) -> tuple[int, float]:
        """Draw one of a step's answers. Return its index, and the draw."""
        draw = self.draws.uniform(*self._place("answer", step))
        return pick(chances, draw), draw

    async def exchange(self, name: str, text: str) -> list[str]:
        """Send a message, and return the other seats' messages of that name, in seat order."""
        seat, channel = self.view.seat, self._channel
        channel.say(seat, name, text)
        said, _ = await self._listen()
        return [said[n].get(name, usual) for n, usual in channel.standing.items() if n != seat]

    async def moves_of_others(self) -> list[Action]:
        """Wait for the moves that the other seats play in this stage, as an oracle would."""
        while len(moves := (await self._listen())[1]) < len(self._channel.standing) - 1:
            pass
        return [moves[seat] for seat in sorted(moves)]

    async def _listen(self) -> Heard:
        self._phase += 1
        return await self._channel.listen(self.view.seat)

    async def score_answers(self, text: Rendered, answers: tuple[str, ...], step: str = "") -> Call:
        """Ask the model for the log-probability of each answer."""
        return await self._call(text, answers, None, step, "scores", 1)

    async def write(
        self, text: Rendered, read: Read, limit: int, step: str, use: str, attempt: int
    ) -> Call:
        """Ask the model for a free reply of at most `limit` tokens, and read it."""
        sampling = self._sampling(limit, step, use, attempt)
        call = await self._call(text, None, sampling, step, use, attempt)
        done, model = call.entry.completion, self.model
        at_limit = done.finish_reason == "length"
        # A server's template may have opened a thought, which a cut reply then never closes.
        cut = at_limit and model.identity.source == "served"
        before = done.rendered_prompt or text.opening
        reading = read(Reply(call.reply, before, self.view.round, at_limit, cut))
        if done.refusal or (done.finish_reason or "").startswith("content_filter"):
            # What a filter let through is no whole reply, however well it reads.
            reading = Reading(None, None, FILTERED, None)
        if model.reread:
            reading = model.reread(reading, self.view, step, call.entry.request.key)
        call.reading = reading
        return call

    async def _call(
        self,
        text: Rendered,
        answers: tuple[str, ...] | None,
        sampling: Sampling | None,
        step: str,
        use: str,
        attempt: int,
    ) -> Call:
        model = self.model
        identity, decoding = model.identity, model.role.decoding
        # Where a prompt may quote a model, a local tokenizer must take it for plain text.
        literal = identity.source != "served" and model.role.prompt.quotes_models
        limit = decoding.thought_tokens
        thought = self._sampling(limit, step, f"thought-{use}", attempt) if limit else None
        request = Request(
            identity, text.messages, text.opening, answers, sampling, literal, thought
        ).hinted(Hint(model.game, text.tail))
        completion = await model.complete(request)
        if completion.thought_cut and decoding.thinking is True:
            raise PlayError(
                f"the model was still thinking after {limit:,} tokens. Set thinking = {limit} to "
                "end such thoughts there and keep all that is cached, or set a higher number."
            )
        self.calls.append(call := Call(Entry(request, completion), step, self._phase))
        return call

    def _sampling(self, limit: int, step: str, use: str, attempt: int) -> Sampling:
        decoding = self.model.role.decoding
        if decoding.temperature == 0:
            return Sampling(0, 1, 0, limit, seed=None, attempt=None)
        seed = self.draws.seed(*self._place(f"{use}-{attempt}", step))
        return Sampling(decoding.temperature, decoding.top_p, decoding.top_k, limit, seed, attempt)


def at_decision(error: PdflowError, id: str) -> PdflowError:
    """Return an agent's error with the id of the decision in which it arose."""
    if isinstance(error, DivergenceError):
        return DivergenceError(error.file, id, error.field, error.recorded, error.expected)
    if not isinstance(error, CacheError | PlayError):
        return error
    named = type(error)(f"{id}: {error}")
    named.__cause__ = error.__cause__
    return named
