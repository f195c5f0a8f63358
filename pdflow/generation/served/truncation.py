"""Catching a server that cuts long prompts without a word, as Ollama does.

Only its token counts give it away: a prompt was read whole if a longer one counts as longer.
"""

import asyncio
from collections.abc import Sequence

import attrs
from structlog.typing import FilteringBoundLogger

from pdflow.errors import PlayError
from pdflow.generation.served.failures import SHORTEN
from pdflow_cache.request import Complete, Completion, Message, Request

_LONG = 1500
"""In bytes. A shorter prompt fits a context of 512, so it is tested only if its count looks cut."""
_FEWEST = 64
"""No context is smaller. A lower count is a placeholder, or leaves out a cached prefix."""
_PADDING = " more" * 16
_GROWTH = 8
"""The fewest tokens that the padding can add."""
_AT_THE_START = 4
"""How many of the longest prompts are tested. Bytes say only roughly which has the most tokens."""


def _size(messages: Sequence[Message]) -> int:
    return sum(len(message.content.encode(errors="replace")) for message in messages)


def tested_first(longest: Sequence[Request]) -> list[tuple[Message, ...]]:
    """The prompts that are sent twice before the first move."""
    prompts = dict.fromkeys(request.messages for request in longest if request.sampling)
    return sorted((each for each in prompts if _size(each) >= _LONG), key=_size)[-_AT_THE_START:]


class TruncationCheck:
    def __init__(
        self, where: str, ask: Complete, longest: Sequence[Request], log: FilteringBoundLogger
    ) -> None:
        self._where = where
        self._ask = ask
        self._log = log
        self._untested = tested_first(longest)
        self._whole = 0
        """The size up to which prompts are known to be read whole."""
        self._sizes: dict[int, int] = {}
        """By token count, the size of the first prompt that had it."""
        self._blind = False
        self._lock = asyncio.Lock()

    async def before(self, request: Request) -> None:
        """Fail before the first move on what would be cut in the last round."""
        async with self._lock:
            while self._untested and not self._blind:
                last = attrs.evolve(request, messages=self._untested[-1])
                await self._test(last, (await self._ask(last)).prompt_tokens or 0)
                self._untested.pop()

    async def after(self, request: Request, completion: Completion) -> None:
        """Raise unless the completion can be taken as an answer to the whole prompt."""
        size, tokens = _size(request.messages), completion.prompt_tokens or 0
        if not tokens and (completion.refusal or not completion.text):
            return  # a filter's answer, or an error that stands for an empty one, has no counts
        stalled = size - self._sizes.setdefault(tokens, size) > 30
        if size >= _LONG or stalled or size > 6 * tokens:
            async with self._lock:
                if size > self._whole and not self._blind:
                    await self._test(request, tokens)

    async def _test(self, request: Request, tokens: int) -> None:
        *start, last = request.messages
        if tokens >= _FEWEST:
            padded = await self._count(request, *start, Message(last.role, last.content + _PADDING))
            if padded >= tokens + _GROWTH:
                self._whole = max(self._whole, _size(request.messages))
                return
            # A count that is the same for one word is no count.
            if padded >= _FEWEST and await self._count(request, Message("user", "Hi")) < tokens:
                raise PlayError(
                    f"{self._where} cuts long prompts short: it read {tokens:,} tokens of one, and "
                    f"{padded:,} of a longer one. {SHORTEN} For Ollama, set OLLAMA_CONTEXT_LENGTH."
                )
        self._blind = True
        self._log.warning("truncation_unchecked", reason="the server's token counts are unusable")

    async def _count(self, request: Request, *messages: Message) -> int:
        return (await self._ask(attrs.evolve(request, messages=messages))).prompt_tokens or 0
