"""One request to an OpenAI-compatible server, carrying only what the experiment names."""

import asyncio
import json
import os
from typing import Any

import attrs

from pdflow.errors import InputError, missing_extra
from pdflow.experiment.sources import Source
from pdflow.generation.served.replies import (
    Failure,
    hide,
    is_from_transformers,
    read_answer,
    read_refusal,
)
from pdflow_cache.request import Completion, Request, Sampling

try:
    import openai
except ImportError:
    raise missing_extra("openai", "A served model") from None

TIMEOUT = 300
"""Seconds for a whole reply, which includes its time in the server's queue."""


def _key(variable: str | None) -> str:
    if variable is None:
        return ""
    key = os.environ.get(variable, "").strip()
    # The name is not repeated, since a key may have been written in its place.
    if not key:
        named = variable if variable.isupper() else "the variable that it names"
        raise InputError(f"api_key_env: {named} is unset or empty. Put the server's key in it.")
    if not (key.isascii() and key.isprintable()):
        raise InputError(
            f"api_key_env: {variable} holds a line break or a character outside ASCII. "
            "Put only the key in it."
        )
    return key


class Endpoint:
    """Failures are returned, not raised: the client's exceptions hold the key."""

    def __init__(self, source: Source) -> None:
        assert source.base_url
        self._source = source
        self._key = _key(source.api_key_env)
        self._limit_name = "max_tokens"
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
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"

    def _body(self, request: Request) -> dict[str, Any]:
        sampling = request.sampling
        if sampling is None or request.opening:
            raise InputError(f"{request.model} is served, so it can only write free replies.")
        return {
            "model": self._source.model,
            "messages": [attrs.asdict(message) for message in request.messages],
            # Each server has its own default for what is left out.
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "n": 1,
            "seed": sampling.seed or 0,
            self._limit_name: sampling.max_new_tokens,
            **self._beyond_protocol(sampling),
        }

    def _beyond_protocol(self, sampling: Sampling) -> dict[str, Any]:
        """Only what is needed, since strict servers refuse a field that they do not know."""
        if not self.is_transformers:
            return {"top_k": sampling.top_k} if sampling.top_k else {}
        # Without this, `transformers serve` ignores the temperature for most small models.
        own = {"do_sample": True, "top_k": sampling.top_k, "repetition_penalty": 1.0}
        return {"generation_config": json.dumps(own)}

    async def send(self, request: Request) -> Completion | Failure:
        body = self._body(request)
        try:
            async with asyncio.timeout(TIMEOUT):
                # As text, since the client's types would accept any shape without a word.
                response = await self._client.post(
                    "/chat/completions", body=body, cast_to=openai.AsyncAPIResponse[str]
                )
                text = await response.text()
        except TimeoutError:
            remedy = "Check the server, or lower --batch-size."
            return Failure(f"gave no answer in {TIMEOUT} seconds", remedy, temporary=True)
        except openai.APIConnectionError as error:
            cause = hide(str(error.__cause__ or "") or error.message, self._key)
            remedy = "Check base_url, and that the server is running."
            return Failure(f"could not be reached, or hung up ({cause})", remedy, temporary=True)
        except openai.APIStatusError as error:
            refusal = error.response
            failure = read_refusal(refusal.status_code, refusal.text, refusal.headers, self._key)
            # Ollama knows only the old name, and some hosted models only the new one.
            if "max_tokens" in body and "max_completion_tokens" in failure.cause:
                self._limit_name = "max_completion_tokens"
                return attrs.evolve(failure, temporary=True)
            if "top_k" in body and "Unexpected fields in the request" in failure.cause:
                return self._turn_to_transformers()
            return failure
        if "generation_config" not in body and is_from_transformers(text, response.headers):
            return self._turn_to_transformers()
        return read_answer(text, self._key)

    def _turn_to_transformers(self) -> Failure:
        self.is_transformers = True
        return Failure("needs the settings of `transformers serve`", "Try again.", temporary=True)

    async def aclose(self) -> None:
        await self._client.close()
