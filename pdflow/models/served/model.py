"""A served model: its free replies and scores, and the checks that they can be trusted."""

import asyncio
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import attrs
from structlog.typing import FilteringBoundLogger

from pdflow.errors import InputError, PdflowError, PlayError, missing_package
from pdflow.models.identity import SERVED_SAMPLER
from pdflow.models.served import protocol, scoring
from pdflow.models.served.delivery import Delivery, Slots
from pdflow.models.served.protocol import LLAMA_CPP, OLLAMA, TRANSFORMERS
from pdflow.models.served.responses import Failure, Keys, complaint, parsed, read_answer, read_error
from pdflow.models.served.truncation import TruncationCheck
from pdflow.models.source import Source
from pdflow.models.worker import Throttle
from pdflow_cache.request import Completion, Request, Sampling

try:
    import openai
except ImportError:
    raise missing_package("openai", "A served model") from None

_SHORT_ANSWER = 8
"""The limit in tokens up to which an answer may well end at the limit by itself."""


class Endpoint:
    """Single requests to a server. Failures are returned: the client's exceptions hold the key."""

    def __init__(self, source: Source) -> None:
        assert source.base_url
        self._source = source
        self._root = source.base_url.removesuffix("/v1")
        """The address under which a server has its own API."""
        self.keys = Keys.of(source)
        self.server: str | None = None
        """The known server that answers here, once a response has shown it."""
        try:
            http = openai.DefaultAsyncHttpxClient(
                follow_redirects=False,
                # A proxy could read plain HTTP, key and all. HTTPS it can only pass on.
                trust_env=source.base_url.startswith("https:"),
                event_hooks={"request": [self._set_headers]},
            )
        except (ImportError, ValueError):
            # The client's words are left out, since a proxy's address may hold a password.
            raise InputError(
                "the proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY cannot be used. For a SOCKS "
                "proxy, run `pip install socksio` and write it as socks5://. Or unset the "
                "variable, in lower case too."
            ) from None
        self._client = openai.AsyncOpenAI(
            base_url=source.base_url,
            api_key="set by _set_headers",
            # The client's own retries would not pass the throttle.
            max_retries=0,
            timeout=openai.Timeout(None, connect=10),
            http_client=http,
        )

    async def _set_headers(self, request: Any) -> None:
        """Replace all headers, since the client adds what it finds in OPENAI_* variables."""
        request.headers.clear()
        request.headers.update(
            {
                "Host": request.url.netloc.decode(),
                "User-Agent": "pdflow",
                "Accept": "application/json",
                "Content-Type": "application/json",
                "Content-Length": str(len(request.content)),
            }
        )
        if self.keys.bearer:
            request.headers["Authorization"] = f"Bearer {self.keys.bearer}"

    def _recognise(self, text: str, headers: Mapping[str, str]) -> str | None:
        sender = protocol.recognise(text, headers, self._source.model)
        self.server = self.server or sender
        return sender

    async def ask_who(self) -> None:
        """Recognise the server by its list of models, which costs nothing, if that names it."""
        with suppress(TimeoutError, openai.APIError):
            async with asyncio.timeout(10):
                listed = await self._client.get("/models", cast_to=openai.AsyncAPIResponse[str])
                self._recognise(await listed.text(), listed.headers)

    async def _post(
        self, body: dict[str, Any], own_path: str | None
    ) -> tuple[Completion | Failure, str, str | None]:
        """Post a body. Give what the response says, its text, and the known server that sent it."""
        path = "/chat/completions" if "messages" in body else "/completions"
        try:
            async with asyncio.timeout(seconds := self._source.timeout):
                # As text, since the client's types would accept any shape without a word.
                response = await self._client.post(
                    self._root + own_path if own_path else path,
                    body=body,
                    cast_to=openai.AsyncAPIResponse[str],
                )
                text = protocol.from_ollama(await response.text())
        except TimeoutError:
            remedy = "Raise timeout, lower --batch-size, or check the server."
            return Failure(f"gave no answer in {seconds:g} seconds", remedy, "slow"), "", None
        except openai.APIConnectionError as error:
            words = self.keys.quoted(str(error.__cause__ or "") or error.message)
            cause = f"could not be reached, or hung up ({words})"
            remedy = "Check base_url, and that the server is running."
            return Failure(cause, remedy, "passing"), "", None
        except openai.APIStatusError as error:
            said = error.response
            outcome = read_error(said.status_code, said.text, said.headers, self.keys)
            if own_path and isinstance(outcome, Failure) and said.status_code in (403, 404, 405):
                remedy = protocol.unreached(OLLAMA) if self.server == OLLAMA else scoring.UNREACHED
                outcome = Failure(f"{outcome.cause} at {own_path}", remedy)
            return outcome, said.text, self._recognise(said.text, said.headers)
        if own_path and self.server == LLAMA_CPP:  # a template or tokens, and no completion
            return Completion(), text, LLAMA_CPP
        return read_answer(text, self.keys), text, self._recognise(text, response.headers)

    def _addressed(self, request: Request) -> str | None:
        """Name the server whose own settings this request is to state, if any."""
        leaves_them = request.model.sampler < SERVED_SAMPLER or "top_k" in self._source.omit
        # Only Ollama's own API can do without the chat template.
        must_state = self.server == TRANSFORMERS or (request.raw and self.server == OLLAMA)
        return None if leaves_them and not must_state else self.server

    async def write(self, request: Request, refused: set[str]) -> Completion | Failure:
        """Ask for a free reply. A spare field that the server refuses joins `refused`."""
        server = self._addressed(request)
        body, omitted = protocol.reply_body(self._source, request, refused, server)
        sent = protocol.to_ollama(body) if server == OLLAMA else (body, None)
        outcome, text, sender = await self._post(*sent)
        if sender and self._addressed(request) != server:
            return Failure(f"needs the settings of {self.server}", "", "mended")
        if isinstance(outcome, Completion):
            # Some servers say "stop" at the limit too.
            limit = body.get("max_tokens") or body.get("max_completion_tokens")
            at_limit = outcome.reply_tokens == limit and (outcome.reply_tokens or 0) > _SHORT_ANSWER
            if at_limit and sender not in protocol.NEUTRAL and not outcome.refusal:
                outcome = attrs.evolve(outcome, finish_reason="length")
            return attrs.evolve(
                outcome, omitted=omitted, server=server if sender == server else None
            )
        if outcome.kind != "refused":
            return outcome
        if field := protocol.to_leave_out(body, words := complaint(text)):
            refused.add(field)
            return attrs.evolve(outcome, kind="mended")
        remedy = protocol.remedy_for(body, words, server)
        return attrs.evolve(outcome, remedy=remedy or outcome.remedy)

    async def ask(
        self, fields: dict[str, Any], own_path: str | None
    ) -> tuple[Completion, Any] | Failure:
        """Post one of the requests that a score takes."""
        body = {**json.loads(self._source.extra_body), "model": self._source.model, **fields}
        outcome, text, _ = await self._post(body, own_path)
        return outcome if isinstance(outcome, Failure) else (outcome, parsed(text))

    async def aclose(self) -> None:
        await self._client.close()


IN_FLIGHT = 16
_LLAMA_CPP_SLOTS = 4
"""llama.cpp's default. With more prompts under way, it computes each anew for every answer."""
_ONLY_REASONING = (
    "sent a whole reply as reasoning, which is never read as the answer. Turn off the server's "
    "reasoning parser (llama.cpp's --reasoning-format none, or vLLM without --reasoning-parser), "
    "and give the player a new revision."
)


class ServedModel:
    """One served model, which answers requests once its server has passed the checks."""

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
        self._llama_cpp = scoring.LlamaCppScorer(json.loads(source.extra_body))
        self._llama_cpp_slots = asyncio.Semaphore(in_flight or _LLAMA_CPP_SLOTS)
        self._to_score = next((request for request in longest if request.answers), None)
        self._refused: set[str] = set()
        self._said: set[str] = set()
        self._samples: bool | None = None
        self._probing = asyncio.Lock()
        self._has_asked_who = False

    async def complete(self, request: Request) -> Completion:
        # A slot is kept through pauses, so a server in trouble gets fewer requests and not more.
        async with self._slots.hold(request.hint.game):
            try:
                await self._prepare(request)
                if request.answers:
                    return await self._score(request, kept=True)
                return await self._checked_reply(request)
            except PdflowError as error:
                self._delivery.stop(error)
                raise

    async def _prepare(self, request: Request) -> None:
        """Find out what the server is, since a reply drawn with its own samplers is not played."""
        async with self._probing:
            if not self._has_asked_who:
                await self._endpoint.ask_who()
                self._has_asked_who = True
            # A server that cannot score is refused now, and not at the first unreadable reply.
            if self._to_score and not request.answers:
                await self._score(self._to_score)
            self._to_score = None

    async def _checked_reply(self, request: Request) -> Completion:
        assert request.sampling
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
        """Refuse a `transformers serve` that ignores sampling, as with continuous batching."""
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
            self._say("field_omitted", protocol.omission_notice(field), field)
        return done

    async def _score(self, request: Request, *, kept: bool = False) -> Completion:
        async def ask(fields: dict[str, Any], own_path: str | None) -> tuple[Completion, Any]:
            post = partial(self._endpoint.ask, fields, own_path)
            if isinstance(answer := await self._delivery.send(post, kept=kept), Failure):
                raise scoring.CannotScoreError(answer.cause)
            if not own_path:
                self._spend(answer[0])
            return answer

        try:
            if request.closed:
                raise scoring.CannotScoreError(
                    "cannot score the end of an answer, which tells 1 from 10",
                    'Ask for a form that ends itself, such as answer = "[{action}]", or set '
                    'mode = "generate".',
                )
            if self._endpoint.server != LLAMA_CPP:
                try:
                    return await scoring.by_prompt_logprobs(request, ask)
                except scoring.CannotScoreError:
                    if self._endpoint.server != LLAMA_CPP:  # which that answer may have shown
                        raise
            async with self._llama_cpp_slots:
                done = await self._llama_cpp.score(request, ask)
        except scoring.CannotScoreError as error:
            raise InputError(f"{self._where} {error}") from None
        shown = self._endpoint.keys.recordable(done.rendered_prompt)
        return attrs.evolve(done, rendered_prompt=shown)

    def stop(self) -> set[asyncio.Task[Any]]:
        """Send nothing new. Returns the tasks whose replies are paid for."""
        self._delivery.stop(PlayError("the run has stopped."))
        return set(self._delivery.paid)

    async def aclose(self) -> None:
        await self._endpoint.aclose()
