"""A served model: its free replies and scores, and the checks that they can be trusted."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import attrs
from structlog.typing import FilteringBoundLogger

from pdflow.errors import InputError, PdflowError, PlayError
from pdflow.models.served import fields, scoring
from pdflow.models.served.delivery import Delivery
from pdflow.models.served.endpoint import Endpoint
from pdflow.models.served.failures import Failure
from pdflow.models.served.servers import TRANSFORMERS
from pdflow.models.served.slots import Slots
from pdflow.models.served.truncation import TruncationCheck
from pdflow.models.source import Source
from pdflow.models.throttle import Throttle
from pdflow_cache.request import Completion, Request, Sampling

IN_FLIGHT = 16
_ONLY_REASONING = (
    "sent a whole reply as reasoning, which is never read as the answer. Turn off the server's "
    "reasoning parser (llama.cpp's --reasoning-format none, or vLLM without --reasoning-parser), "
    "and give the player a new revision."
)


class ServedModel:
    def __init__(
        self,
        source: Source,
        throttle: Throttle,
        in_flight: int | None,
        longest: Sequence[Request],
        log: FilteringBoundLogger,
        spend: Callable[[Completion], None],
    ) -> None:
        self._where = f"{source.model} at {source.address}"
        self._endpoint = Endpoint(source)
        self._delivery = Delivery(self._where, throttle, source.patience, log)
        self._slots = Slots(in_flight or IN_FLIGHT)
        self._log = log
        self._spend = spend
        self._truncation = TruncationCheck(self._where, self._write, longest, log)
        self._to_score = next((request for request in longest if request.answers), None)
        self._refused: set[str] = set()
        self._said: set[str] = set()
        self._samples: bool | None = None
        self._probing = asyncio.Lock()

    async def complete(self, request: Request) -> Completion:
        # A slot is kept through pauses, so a server in trouble gets fewer requests and not more.
        async with self._slots.hold(request.hint.game):
            try:
                if request.answers:
                    self._to_score = None
                    return await self._score(request, kept=True)
                return await self._checked_reply(request)
            except PdflowError as error:
                self._delivery.stop(error)
                raise

    async def _checked_reply(self, request: Request) -> Completion:
        assert request.sampling
        async with self._probing:
            # A server that cannot score is refused now, and not at the first unreadable reply.
            if self._to_score:
                await self._score(self._to_score)
                self._to_score = None
        await self._truncation.before(request)
        done = await self._write(request, kept=True)
        await self._truncation.after(request, done)
        if self._endpoint.server == TRANSFORMERS and request.sampling.temperature:
            await self._require_sampling(request)
        if done.refusal:
            said = f"filtered a reply ({done.refusal}). Such a reply counts as unreadable."
            self._say("content_filter", said)
        elif done.finish_reason == "length" and not (done.text or "").strip():
            said = "used up its tokens before it answered, as a model that reasons does."
            self._say("no_room_to_answer", f"{said} Raise max_new_tokens.")
        elif done.reasoning and not (done.text or "").strip():
            self._say("only_reasoning", _ONLY_REASONING)
        return done

    def _say(self, event: str, words: str, field: str = "") -> None:
        if event + field not in self._said:
            self._said.add(event + field)
            details = {"field": field} if field else {}
            self._log.warning(event, notice=f"{self._where} {words}", **details)

    async def _require_sampling(self, request: Request) -> None:
        """With continuous batching, that server can ignore all that a request says of sampling."""
        async with self._probing:
            if self._samples is None:
                wild = (Sampling(100, 1, 0, 8, seed, 1) for seed in (1, 2))
                one, other = [await self._write(attrs.evolve(request, sampling=s)) for s in wild]
                self._samples = (one.reasoning, one.text) != (other.reasoning, other.text)
        if not self._samples:
            raise PlayError(
                f"{self._where} ignores the temperature. Start `transformers serve` without "
                "--continuous-batching, or set temperature = 0."
            )

    async def _write(self, request: Request, *, kept: bool = False) -> Completion:
        refused = set(self._refused)
        done = await self._delivery.send(partial(self._endpoint.write, request, refused), kept=kept)
        if isinstance(done, Failure):
            raise self._delivery.error(done)
        self._spend(done)
        # Only an answer shows that a field was the cause: an error may name it for any reason.
        self._refused.update(done.omitted)
        for field in done.omitted:
            self._say("field_omitted", fields.notice(field), field)
        return done

    async def _score(self, request: Request, *, kept: bool = False) -> Completion:
        answers, prompts = request.answers or (), []
        for answer in answers:
            post = partial(self._endpoint.score, request, answer)
            if isinstance(scored := await self._delivery.send(post, kept=kept), Failure):
                raise self._cannot_score(scored)
            done, tokens = scored
            self._spend(done)
            prompts.append(tokens)
        if isinstance(scores := scoring.scores(answers, prompts), Failure):
            raise self._cannot_score(scores)
        counted = done.prompt_tokens
        return Completion(scores=scores, prompt_tokens=counted, served_model=done.served_model)

    def _cannot_score(self, failure: Failure) -> InputError:
        return InputError(f"{self._where} {failure.cause}. {failure.remedy}")

    def stop(self) -> set[asyncio.Task[Any]]:
        """Send nothing new. Returns the tasks whose replies are paid for."""
        self._delivery.stop(PlayError("the run has stopped."))
        return set(self._delivery.paid)

    async def aclose(self) -> None:
        await self._endpoint.aclose()
