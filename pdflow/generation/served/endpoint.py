"""One request to an OpenAI-compatible server, carrying only what the experiment names."""

import asyncio
from typing import Any

import attrs

from pdflow.errors import missing_package
from pdflow.experiment.sources import Source
from pdflow.generation.served import fields, scoring
from pdflow.generation.served.failures import Failure, complaint, read_error
from pdflow.generation.served.keys import Keys
from pdflow.generation.served.replies import is_from_transformers, read_answer
from pdflow_cache.request import Completion, Request

try:
    import openai
except ImportError:
    raise missing_package("openai", "A served model") from None

Tokens = list[scoring.Token]


class Endpoint:
    """Failures are returned, not raised: the client's exceptions hold the key."""

    def __init__(self, source: Source) -> None:
        assert source.base_url
        self._source = source
        self._keys = Keys.of(source)
        self.is_transformers = False
        self._client = openai.AsyncOpenAI(
            base_url=source.base_url,
            api_key="set by _set_headers",
            # The client's own retries would not pass the throttle.
            max_retries=0,
            timeout=openai.Timeout(None, connect=10),
            http_client=openai.DefaultAsyncHttpxClient(
                follow_redirects=False,
                # A proxy could read plain HTTP, key and all. HTTPS it can only pass on.
                trust_env=source.base_url.startswith("https:"),
                event_hooks={"request": [self._set_headers]},
            ),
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

    async def _post(self, body: dict[str, Any]) -> tuple[Completion | Failure, str, bool]:
        """What the response says, its text, and whether `transformers serve` sent it."""
        keys, seconds = self._keys, self._source.timeout
        try:
            async with asyncio.timeout(seconds):
                # As text, since the client's types would accept any shape without a word.
                response = await self._client.post(
                    "/chat/completions", body=body, cast_to=openai.AsyncAPIResponse[str]
                )
                text = await response.text()
        except TimeoutError:
            remedy = "Raise timeout, lower --batch-size, or check the server."
            return Failure(f"gave no answer in {seconds:g} seconds", remedy, "slow"), "", False
        except openai.APIConnectionError as error:
            words = keys.quoted(str(error.__cause__ or "") or error.message)
            cause = f"could not be reached, or hung up ({words})"
            remedy = "Check base_url, and that the server is running."
            return Failure(cause, remedy, "passing"), "", False
        except openai.APIStatusError as error:
            said = error.response
            outcome = read_error(said.status_code, said.text, said.headers, keys)
            strict = "top_k" in body and "Unexpected fields in the request" in said.text
            return outcome, said.text, strict
        return read_answer(text, keys), text, is_from_transformers(text, response.headers)

    async def write(self, request: Request, refused: set[str]) -> Completion | Failure:
        """A free reply. A field that the server refuses, and that is spare, joins `refused`."""
        knew = self.is_transformers
        body, omitted = fields.reply_body(self._source, request, refused, is_transformers=knew)
        outcome, text, is_transformers = await self._post(body)
        if is_transformers and not knew:
            self.is_transformers = True
            return Failure("needs the settings of `transformers serve`", "", "mended")
        if isinstance(outcome, Completion):
            return attrs.evolve(outcome, omitted=omitted)
        if outcome.kind != "refused":
            return outcome
        if field := fields.to_leave_out(body, words := complaint(text)):
            refused.add(field)
            return attrs.evolve(outcome, kind="mended")
        return attrs.evolve(outcome, remedy=fields.remedy_for(body, words) or outcome.remedy)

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
