"""One request to an OpenAI-compatible server, carrying only what the experiment names."""

import asyncio
from contextlib import suppress
from typing import Any

import attrs

from pdflow.errors import InputError, missing_package
from pdflow.models.served import fields, scoring, servers
from pdflow.models.served.failures import Failure, complaint, read_error
from pdflow.models.served.keys import Keys
from pdflow.models.served.replies import read_answer
from pdflow.models.source import Source
from pdflow.models.versions import SERVED_SAMPLER
from pdflow_cache.request import Completion, Request

try:
    import openai
except ImportError:
    raise missing_package("openai", "A served model") from None

Tokens = list[scoring.Token]

_CHAT = "/chat/completions"
_SHORT_ANSWER = 8
"""In tokens. Under a limit up to this, an answer may well end at the limit by itself."""


class Endpoint:
    """Failures are returned, not raised: the client's exceptions hold the key."""

    def __init__(self, source: Source) -> None:
        assert source.base_url
        self._source = source
        self._keys = Keys.of(source)
        self.server: str | None = None
        """The known server that answers here, once an answer has shown it."""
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
        """Replace them all, since the client adds whatever it finds in OPENAI_* variables."""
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
        if self._keys.bearer:
            request.headers["Authorization"] = f"Bearer {self._keys.bearer}"

    async def ask_who(self) -> str | None:
        """Name the server by its list of models, which costs nothing. None if it does not say."""
        with suppress(TimeoutError, openai.APIError):
            async with asyncio.timeout(10):
                listed = await self._client.get("/models", cast_to=openai.AsyncAPIResponse[str])
                return servers.recognise(await listed.text(), listed.headers)
        return None

    async def _post(
        self, body: dict[str, Any], server: str | None = None
    ) -> tuple[Completion | Failure, str, str | None]:
        """What the response says, its text, and the known server that sent it."""
        keys, seconds, path = self._keys, self._source.timeout, _CHAT
        if is_ollama := server == servers.OLLAMA:
            path = f"{str(self._source.base_url).removesuffix('/v1')}/api/chat"
            body = servers.to_ollama(body)
        try:
            async with asyncio.timeout(seconds):
                # As text, since the client's types would accept any shape without a word.
                response = await self._client.post(
                    path, body=body, cast_to=openai.AsyncAPIResponse[str]
                )
                text = await response.text()
        except TimeoutError:
            remedy = "Raise timeout, lower --batch-size, or check the server."
            return Failure(f"gave no answer in {seconds:g} seconds", remedy, "slow"), "", None
        except openai.APIConnectionError as error:
            words = keys.quoted(str(error.__cause__ or "") or error.message)
            cause = f"could not be reached, or hung up ({words})"
            remedy = "Check base_url, and that the server is running."
            return Failure(cause, remedy, "passing"), "", None
        except openai.APIStatusError as error:
            said = error.response
            outcome = read_error(said.status_code, said.text, said.headers, keys)
            if is_ollama and isinstance(outcome, Failure) and said.status_code in (403, 404, 405):
                outcome = Failure(f"{outcome.cause} at /api/chat", fields.unreached(server))
            strict = "top_k" in body and "Unexpected fields in the request" in said.text
            return outcome, said.text, servers.TRANSFORMERS if strict else None
        text = servers.from_ollama(text) if is_ollama else text
        return read_answer(text, keys), text, servers.recognise(text, response.headers)

    def _addressed(self, request: Request) -> str | None:
        """The server whose own settings this request is to state, if any."""
        leaves_them = request.model.sampler < SERVED_SAMPLER or "top_k" in self._source.omit
        return None if leaves_them and self.server != servers.TRANSFORMERS else self.server

    async def write(self, request: Request, refused: set[str]) -> Completion | Failure:
        """A free reply. A field that the server refuses, and that is spare, joins `refused`."""
        server = self._addressed(request)
        body, omitted = fields.reply_body(self._source, request, refused, server)
        outcome, text, sender = await self._post(body, server)
        self.server = self.server or sender
        if sender and self._addressed(request) != server:
            return Failure(f"needs the settings of {self.server}", "", "mended")
        if isinstance(outcome, Completion):
            # Some servers say "stop" at the limit too.
            limit = body.get("max_tokens") or body.get("max_completion_tokens")
            at_limit = outcome.reply_tokens == limit and (outcome.reply_tokens or 0) > _SHORT_ANSWER
            if at_limit and sender not in servers.NEUTRAL and not outcome.refusal:
                outcome = attrs.evolve(outcome, finish_reason="length")
            return attrs.evolve(
                outcome, omitted=omitted, server=server if sender == server else None
            )
        if outcome.kind != "refused":
            return outcome
        if field := fields.to_leave_out(body, words := complaint(text)):
            refused.add(field)
            return attrs.evolve(outcome, kind="mended")
        remedy = fields.remedy_for(body, words, server)
        return attrs.evolve(outcome, remedy=remedy or outcome.remedy)

    async def score(self, request: Request, answer: str) -> tuple[Completion, Tokens] | Failure:
        """The prompt's tokens, with `answer` at its end."""
        outcome, text, _ = await self._post(scoring.score_body(self._source, request, answer))
        if isinstance(outcome, Failure):
            refused = outcome.kind == "refused"
            return attrs.evolve(outcome, remedy=scoring.INSTEAD) if refused else outcome
        tokens = scoring.read_tokens(text)
        return tokens if isinstance(tokens, Failure) else (outcome, tokens)

    async def aclose(self) -> None:
        await self._client.close()
