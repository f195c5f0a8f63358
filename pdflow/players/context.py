"""Putting one question to a model: scoring its answers, or asking until a reply can be read."""

from collections.abc import Callable, Iterable
from functools import lru_cache

import attrs

from pdflow.errors import PlayError
from pdflow.experiment.design import GameId
from pdflow.games.draws import Draws, mass, shares
from pdflow.parser.answers import Reply
from pdflow.parser.parser import Reading
from pdflow.players.player import ENOUGH_MASS, Decoding
from pdflow.prompts.rendering import Rendered
from pdflow.prompts.steps import Step
from pdflow.runs.records import Attempt
from pdflow_cache.request import Complete, Entry, Hint, ModelIdentity, Request, Sampling

FILTERED = "content filter"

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
    set_aside: bool = False
    """True of scores that held too little for `auto`. Such a call is no attempt."""

    @property
    def attempt(self) -> Attempt:
        return Attempt(self.entry.request.key, self.reading)

    @property
    def reply(self) -> str:
        return self.entry.completion.text or ""


def attempts(calls: Iterable[Call]) -> tuple[Attempt, ...]:
    return tuple(call.attempt for call in calls if not call.set_aside)


def low_scores(calls: Iterable[Call]) -> str | None:
    return next((call.entry.request.key for call in calls if call.set_aside), None)


# Exact arithmetic is slow, and many games meet the same scores.
@lru_cache(maxsize=4096)
def _holds_enough(scores: tuple[float, ...]) -> bool:
    return mass(scores) >= ENOUGH_MASS


@attrs.frozen
class Caller:
    """One model in one seat of one game."""

    game: GameId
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
        known = next((call.entry for call in self.calls if call.set_aside), None)
        entry = known or await self._ask(self.text, answers, None, "scores", 1)
        self.calls.append(Call(entry, None, self.name, self.phase))
        return tuple(shares(entry.completion.scores or (), self.caller.decoding.temperature))

    async def chances(self, answers: tuple[str, ...]) -> tuple[float, ...] | None:
        """The chances to draw by, or None where the player's mode has the model write instead."""
        mode = self.caller.decoding.mode
        if mode == "generate":
            return None
        chances = await self.score(answers)
        if mode == "choice" or _holds_enough(tuple(self.calls[-1].entry.completion.scores or ())):
            return chances
        self.calls[-1] = attrs.evolve(self.calls[-1], set_aside=True)
        return None

    async def write(self, read: Read, is_read: Callable[[Reading], object]) -> Reading | None:
        """The reading of the first reply that has one."""
        d = self.caller.decoding
        for attempt in range(1, d.retries + 2 if d.temperature else 2):
            if is_read(reading := await self._reply(self.text, read, "reply", attempt)):
                return reading
        return None

    async def follow_up(self, request: str, read: Read) -> Reading:
        """Show the model its last reply, and put `request` to it."""
        text = self.text.followed_by(self.calls[-1].reply, request)
        return await self._reply(text, read, "ask", 1)

    async def _reply(self, text: Rendered, read: Read, use: str, attempt: int) -> Reading:
        limit = self.caller.decoding.reply_tokens(self.step)
        entry = await self._ask(text, None, self._sampling(use, attempt, limit), use, attempt)
        done, caller = entry.completion, self.caller
        before = done.rendered_prompt or text.opening
        at_limit = done.finish_reason == "length"
        is_thought = self.step is not None and self.step.kind == "thought"
        cut = at_limit and caller.model.source == "served" and not is_thought
        reading = read(Reply(done.text or "", before, self.round, at_limit, cut))
        if done.refusal or (done.finish_reason or "").startswith("content_filter"):
            # What a filter let through is no whole reply, however well it reads.
            reading = Reading(None, None, FILTERED, None)
        if caller.reread:
            reading = caller.reread(reading, self.round, caller.seat, self.name, entry.request.key)
        self.calls.append(Call(entry, reading, self.name, self.phase))
        return reading

    async def _ask(
        self,
        text: Rendered,
        answers: tuple[str, ...] | None,
        sampling: Sampling | None,
        use: str,
        attempt: int,
    ) -> Entry:
        model, literal, d = self.caller.model, self.caller.literal, self.caller.decoding
        limit = d.thought_tokens
        thought = self._sampling(f"thought-{use}", attempt, limit) if limit else None
        request = Request(model, text.messages, text.opening, answers, sampling, literal, thought)
        request = request.hinted(Hint(self.caller.game.id, text.tail))
        completion = await self.caller.complete(request)
        if completion.thought_cut and d.thinking is True:
            raise PlayError(
                f"the model was still thinking after {limit:,} tokens. Set thinking = {limit} to "
                "end such thoughts there and keep all that is cached, or set a higher number."
            )
        return Entry(request, completion)

    def _sampling(self, use: str, attempt: int, limit: int) -> Sampling:
        d = self.caller.decoding
        if d.temperature == 0:
            return Sampling(0, 1, 0, limit, seed=None, attempt=None)
        purpose = self.purpose(f"{use}-{attempt}")
        seed = self.caller.draws.seed(self.round, self.caller.seat, purpose)
        return Sampling(d.temperature, d.top_p, d.top_k, limit, seed, attempt)
