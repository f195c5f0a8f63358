"""Putting one question to a model: scoring its answers, or asking until a reply can be read."""

from collections.abc import Callable, Iterator

import attrs

from pdflow.experiment.design import Game
from pdflow.experiment.players import Decoding
from pdflow.game.draws import Draws, shares
from pdflow.language.answers import Reply
from pdflow.language.parser import Reading
from pdflow.language.rendering import Rendered
from pdflow.language.steps import Step
from pdflow.tournament.records import Attempt
from pdflow_cache.request import Complete, Entry, Hint, ModelIdentity, Request, Sampling

Read = Callable[[Reply], Reading]
Reread = Callable[[Reading, int, int, str, str], Reading]
"""The reading to play, given the parser's own and the reply's round, seat, step and key."""


@attrs.frozen
class Call:
    entry: Entry
    reading: Reading | None
    step: str
    """Empty for the move."""
    phase: int
    """How often the seat had paused in this round."""

    @property
    def attempt(self) -> Attempt:
        return Attempt(self.entry.request.key, self.reading)

    @property
    def reply(self) -> str:
        return self.entry.completion.text or ""


@attrs.frozen
class Caller:
    """One model in one seat of one game."""

    game: Game
    seat: int
    model: ModelIdentity
    decoding: Decoding
    draws: Draws
    complete: Complete
    reread: Reread | None
    literal: bool
    """Whether the tokenizer must take the messages for plain text."""


@attrs.define
class Question:
    """A step or the move, with the calls that it has taken so far."""

    caller: Caller
    text: Rendered
    round: int
    phase: int
    step: Step | None = None
    calls: list[Call] = attrs.Factory(list)

    @property
    def name(self) -> str:
        return self.step.name if self.step else ""

    def purpose(self, use: str) -> str:
        """A step's draws go by its name, so that adding a step moves no other draw."""
        return f"step-{self.name}-{use}" if self.step else use

    async def score(self, answers: tuple[str, ...]) -> tuple[float, ...]:
        """The chance of each answer, at the player's temperature."""
        entry = await self._ask(self.text, answers, None)
        self.calls.append(Call(entry, None, self.name, self.phase))
        return tuple(shares(entry.completion.scores or (), self.caller.decoding.temperature))

    async def write(self, read: Read, is_read: Callable[[Reading], object]) -> Reading | None:
        """The reading of the first reply that has one."""
        for sampling in self._samplings("reply"):
            if is_read(reading := await self._reply(self.text, sampling, read)):
                return reading
        return None

    async def follow_up(self, request: str, read: Read) -> Reading:
        """Show the model its last reply, and put `request` to it."""
        text = self.text.followed_by(self.calls[-1].reply, request)
        return await self._reply(text, next(self._samplings("ask")), read)

    async def _reply(self, text: Rendered, sampling: Sampling, read: Read) -> Reading:
        entry = await self._ask(text, None, sampling)
        done, caller = entry.completion, self.caller
        before = done.rendered_prompt or text.opening
        reading = read(Reply(done.text or "", before, self.round, done.finish_reason == "length"))
        if caller.reread:
            reading = caller.reread(reading, self.round, caller.seat, self.name, entry.request.key)
        self.calls.append(Call(entry, reading, self.name, self.phase))
        return reading

    async def _ask(
        self, text: Rendered, answers: tuple[str, ...] | None, sampling: Sampling | None
    ) -> Entry:
        model, literal = self.caller.model, self.caller.literal
        request = Request(model, text.messages, text.opening, answers, sampling, literal)
        request = request.hinted(Hint(self.caller.game.id, text.tail))
        return Entry(request, await self.caller.complete(request))

    def _samplings(self, use: str) -> Iterator[Sampling]:
        """One for each free reply that may be asked for."""
        d, seat = self.caller.decoding, self.caller.seat
        limit = (self.step and self.step.max_new_tokens) or d.max_new_tokens
        if d.temperature == 0:
            yield Sampling(0, 1, 0, limit, seed=None, attempt=None)
            return
        for attempt in range(1, d.retries + 2):
            seed = self.caller.draws.seed(self.round, seat, self.purpose(f"{use}-{attempt}"))
            yield Sampling(d.temperature, d.top_p, d.top_k, limit, seed, attempt)
