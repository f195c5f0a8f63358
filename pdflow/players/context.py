"""An agent's only way out: asking its model, talking to the other seats, and drawing."""

import asyncio
import inspect
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import attrs

from pdflow import values
from pdflow.errors import CacheError, DivergenceError, InputError, PdflowError, PlayError
from pdflow.games.draws import Draws, pick, shares
from pdflow.games.game import Action
from pdflow.games.view import View
from pdflow.parser.parser import Reading, needs_end
from pdflow.players.agent import Attempt, Choice, Decision
from pdflow.players.channel import Channel, Heard
from pdflow.players.decoding import Decoding, Role
from pdflow.prompts.rendering import Rendered, inert, one_line
from pdflow_cache.request import Complete, Entry, Hint, Message, ModelIdentity, Request, Sampling

Agent = Callable[[View, "Context"], Awaitable[Choice]]
"""The one signature of everything that moves."""
Reread = Callable[[Reading, View, str, str], Reading]
"""A function from the parser's reading, and the reply's view, step and key, to the one to play."""
Prompt = str | Sequence[Mapping[str, str]]
Number = tuple[int, ...]
K = TypeVar("K")
MAX_CALLS = 1_000
"""The most calls and draws of one decision."""
_PER_CALL = {
    n: values.keys(Decoding)[n] for n in ("temperature", "top_p", "top_k", "max_new_tokens")
}
_POSITION: ContextVar[tuple[object, Number]] = ContextVar("position")
"""The task that made the last call, and that call's number. A new task starts from a copy."""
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

    @property
    def is_served(self) -> bool:
        return self.identity.source == "served"


@attrs.define
class Call:
    """One request of a decision, with its completion."""

    entry: Entry
    step: str
    """The name of the step that asked. Empty for the move."""
    phase: int
    """The number of times that the seat had waited for the others in this decision."""
    number: Number = ()
    """The place of a user's agent's call among those of its decision."""
    reading: Reading | None = None
    set_aside: bool = False
    """Whether its scores held too little probability for `auto`. Such a call is no attempt."""

    @property
    def attempt(self) -> Attempt:
        return Attempt(self.entry.request.key, self.reading)

    @property
    def reply(self) -> str:
        return self.entry.completion.text or ""

    @property
    def is_filtered(self) -> bool:
        """Whether a content filter stopped the reply. What it let through is no whole reply."""
        done = self.entry.completion
        return bool(done.refusal) or (done.finish_reason or "").startswith("content_filter")

    @property
    def scores(self) -> tuple[float, ...]:
        return tuple(self.entry.completion.scores or ())


class Stop(BaseException):
    """An error of pdflow's on its way through an agent's code, past any `except Exception`.

    An agent that played on after a failed call would make a move that no model gave.
    """


@attrs.define(eq=False)
class _Tally:
    """The counts of a user's agent's calls in one decision."""

    started: int = 0
    under_way: int = 0
    is_listening: bool = False
    failure: PdflowError | None = None
    forks: Counter[Number] = attrs.Factory(Counter)
    """For each call's number, how many tasks were started after it and have made a call."""


@attrs.define(eq=False)
class Context:
    """One seat's way to its model and the other seats. It records each call of a decision.

    The manual promises `ask`, `score`, `exchange`, `listen`, `draw` and `memory`. The first two are
    short ways to `call`, which the prompted player uses as it is, to name its own seeds.
    """

    draws: Draws
    view: View
    """The view of the decision under way."""
    _model: Model | None = None
    memory: dict[str, Any] = attrs.Factory(dict)
    """The agent's own. It lasts for the game, and no other seat sees it."""
    calls: list[Call] = attrs.Factory(list)
    sent: list[tuple[str, str, int]] = attrs.Factory(list)
    """The name and text of each message of this decision, and the phase in which it was sent."""
    _channel: Channel = Channel({})
    _phase: int = 0
    _tally: _Tally | None = None

    def begin(self, view: View, channel: Channel) -> None:
        """Start a decision."""
        self.view, self._channel, self._phase = view, channel, 0
        self.calls, self.sent, self._tally = [], [], None

    async def ask(self, prompt: Prompt, **decoding: Any) -> str:
        """Return the model's reply to a text, or to a list of dicts with `role` and `content`.

        `temperature`, `top_p`, `top_k` and `max_new_tokens` replace the player's own for this call.
        """
        with self._counted() as number:
            changes = values.table(decoding, _PER_CALL)
            how = attrs.evolve(self.model.role.decoding, **changes)
            call = await self.call(_rendered(prompt), _use("ask", number), how, number=number)
        return "" if call.is_filtered else call.reply

    async def score(self, prompt: Prompt, options: Mapping[K, str] | Sequence[K]) -> dict[K, float]:
        """Return the model's probability of each option as its whole reply, among these alone.

        `options` gives each key's text. In a list, each is its own text. The probabilities are at
        the player's temperature, so an agent that returns them draws as a prompted model does.
        """
        with self._counted() as number:
            named = dict(options) if isinstance(options, Mapping) else {k: str(k) for k in options}
            texts = tuple(map(values.text, named.values()))
            if isinstance(options, str) or not all(texts) or not 2 <= len(set(texts)) == len(texts):
                raise InputError("give two or more options, each with a text of its own.")
            use, closed = _use("score", number), needs_end(texts)
            call = await self.call(_rendered(prompt), use, texts, closed=closed, number=number)
        chances = shares(call.scores, self.model.role.decoding.temperature)
        return dict(zip(named, chances, strict=True))

    def draw(self) -> float:
        """Return a new number in [0, 1). The seed and the place fix it, in every condition."""
        with self._counted() as number:
            return self.uniform(_use("draw", number))

    async def exchange(self, name: str, text: str) -> list[str]:
        """Send a message, and return the other seats' messages of that name, in seat order.

        Each is written before its seat hears this one, unless that seat used `listen`.
        """
        seat, channel = self.view.seat, self._channel
        if not (isinstance(name, str) and isinstance(text, str)):
            raise PlayError("exchange takes the name of a message and its text.")
        if self._tally:
            # A user's agent may pass on its model's words, which must forge no turn for another.
            text = inert(one_line(text))
        channel.say(seat, name, text)
        self.sent.append((name, text, self._phase))
        return await self._hear(
            name, channel.count(seat, name), [n for n in channel.standing if n != seat]
        )

    async def listen(self, name: str) -> list[str]:
        """Wait for this seat's turn to speak, and return what the seats before it just said."""
        seat = self.view.seat
        return await self._hear(name, self._channel.count(seat, name) + 1, range(1, seat))

    async def _hear(self, name: str, count: int, seats: Sequence[int]) -> list[str]:
        """Wait until each of some seats has sent `count` messages of a name, or never will."""
        channel = self._channel
        while seats:
            heard = await self._listen()
            sent = {seat: heard.said.get((seat, name), ())[count - 1 : count] for seat in seats}
            awaited = (n for n in seats if n in channel.seats and n not in heard.moves)
            if heard.is_stuck or all(sent[seat] for seat in awaited):
                return [sent[seat][0] if sent[seat] else channel.standing[seat] for seat in seats]
        return []

    async def moves_of_others(self) -> list[Action]:
        """Wait for the moves that the other seats play in this stage, as an oracle would."""
        while len((heard := await self._listen()).moves) < len(self._channel.seats) - 1:
            if heard.is_stuck:
                raise PlayError("the seats wait for each other's move.")
        return [heard.moves[seat] for seat in sorted(heard.moves)]

    async def _listen(self) -> Heard:
        self._phase += 1
        tally = self._tally or _Tally()
        if self._phase > MAX_CALLS or tally.is_listening:
            tally.failure = PlayError(
                f"a seat may wait for messages {MAX_CALLS:,} times, one at a time."
            )
            raise Stop(tally.failure)
        tally.is_listening = True
        try:
            return await self._channel.listen(self.view.seat)
        finally:
            tally.is_listening = False

    async def run(self, function: Callable[[View, "Context"], object]) -> object:
        """Return what a user's function gives for this decision, once its calls have all ended."""
        self._tally = tally = _Tally()
        _POSITION.set((asyncio.current_task(), (0,)))
        try:
            result = function(self.view, self)
            result = await result if inspect.isawaitable(result) else result
        except* Stop:  # a task group wraps it
            pass
        if tally.failure:
            raise tally.failure
        if tally.under_way:
            raise PlayError("it returned before all its calls had ended. Await each of them.")
        self.calls.sort(key=lambda call: (call.phase, call.number))
        return result

    @contextmanager
    def _counted(self) -> Iterator[Number]:
        """Number a call by its place in its task, and not by when it happened to start.

        A task's calls are 1, 2 and so on. The tasks started after call 2 have 2.1.1, 2.1.2, then
        2.2.1, and so on. Seeds and the record go by these, so no schedule can change them.
        """
        tally = self._tally = self._tally or _Tally()
        task = asyncio.current_task()
        owner, number = _POSITION.get((task, (0,)))
        if owner is not task:
            tally.forks[number] += 1
            number = (*number, tally.forks[number], 0)
        _POSITION.set((task, number := (*number[:-1], number[-1] + 1)))
        tally.started += 1
        tally.under_way += 1
        try:
            if tally.started > MAX_CALLS:
                raise PlayError(
                    f"it made over {MAX_CALLS:,} calls in one decision. Is it in a loop?"
                )
            yield number
        except PdflowError as error:
            is_ours = isinstance(error, CacheError | PlayError | DivergenceError)
            tally.failure = error if is_ours else PlayError(f"call {_use('', number)[1:]}: {error}")
            raise Stop(tally.failure) from None
        except asyncio.CancelledError:
            tally.failure = tally.failure or PlayError(
                "it cancelled a call, so its move would depend on timing. Await each call."
            )
            raise
        finally:
            tally.under_way -= 1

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

    def uniform(self, use: str) -> float:
        """Return this decision's number in [0, 1) for some use. All conditions share it."""
        view, setting = self.view, self.view.setting
        stage = setting.rules.game.suffixes[view.stage]
        return self.draws.uniform(view.round, setting.seat, use + stage)

    # A probe replaces these two, and the two that hear other seats, to take every branch.
    def happens(self, probability: float, use: str) -> bool:
        return self.uniform(use) < probability

    def pick(self, chances: tuple[float, ...], step: str) -> tuple[int, float]:
        """Draw one of a step's answers. Return its index, and the draw."""
        draw = self.uniform(_in_step(step, "answer"))
        return pick(chances, draw), draw

    async def call(
        self,
        text: Rendered,
        use: str,
        wanted: Decoding | tuple[str, ...],
        *,
        step: str = "",
        attempt: int = 1,
        closed: bool = False,
        number: Number = (),
    ) -> Call:
        """Ask the model for a free reply with some settings, or for the scores of some answers.

        `step`, `use` and `attempt` address the seeds. `closed` scores hold the turn's end too.
        """
        model, calls, phase = self.model, self.calls, self._phase
        role, limit = model.role, model.role.decoding.thought_tokens

        def sampling(how: Decoding, limit: int, use: str) -> Sampling:
            if how.temperature == 0:
                return Sampling(0, 1, 0, limit, seed=None, attempt=None)
            view = self.view
            stage = view.setting.rules.game.suffixes[view.stage]
            seed = self.draws.seed(view.round, view.seat, _in_step(step, f"{use}-{attempt}{stage}"))
            return Sampling(how.temperature, how.top_p, how.top_k, limit, seed, attempt)

        request = Request(
            model.identity,
            text.messages,
            text.opening,
            wanted if isinstance(wanted, tuple) else None,
            None if isinstance(wanted, tuple) else sampling(wanted, wanted.max_new_tokens, use),
            # Where a prompt may quote a model, a local tokenizer must take it for plain text.
            literal=not model.is_served and (role.is_free or role.prompt.quotes_models),
            thought=sampling(role.decoding, limit, f"thought-{use}") if limit else None,
            raw=role.prompt.raw,
            closed=closed,
            hint=Hint(model.game, text.tail),
        )
        completion = await model.complete(request)
        if completion.thought_cut and role.decoding.thinking is True:
            raise PlayError(
                f"the model was still thinking after {limit:,} tokens. Set thinking = {limit} to "
                "end such thoughts there and keep all that is cached, or set a higher number."
            )
        calls.append(call := Call(Entry(request, completion), step, phase, number))
        return call


def _in_step(step: str, use: str) -> str:
    """Address a step's draw by the step's name, so that adding a step moves no other draw."""
    return f"step-{step}-{use}" if step else use


def _use(kind: str, number: Number) -> str:
    return f"{kind}-{'.'.join(map(str, number))}"


def _rendered(prompt: Prompt) -> Rendered:
    """Turn an agent's text or list of messages into what a model is sent."""
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    if not (isinstance(messages, list | tuple) and messages and all(map(_is_message, messages))):
        raise InputError(
            'give a text, or a list of messages such as {"role": "user", "content": "Well?"}.'
        )
    return Rendered(tuple(Message(each["role"], each["content"]) for each in messages), "", "")


def _is_message(given: object) -> bool:
    return (
        isinstance(given, Mapping)
        and given.get("role") in ("system", "user", "assistant")
        and isinstance(given.get("content"), str)
    )


def at_decision(error: PdflowError, id: str) -> PdflowError:
    """Return an agent's error with the id of the decision in which it arose."""
    if isinstance(error, DivergenceError):
        return DivergenceError(error.file, id, error.field, error.recorded, error.expected)
    if not isinstance(error, CacheError | PlayError):
        return error
    named = type(error)(f"{id}: {error}")
    named.__cause__ = error.__cause__
    return named
