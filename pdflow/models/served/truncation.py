"""Catch a server that cuts long prompts without a word.

Only its token counts give it away: a prompt was read whole if padding makes it count as longer.
"""

import asyncio
from collections.abc import Sequence

import attrs
from structlog.typing import FilteringBoundLogger

from pdflow.errors import PlayError
from pdflow.models.served.responses import SHORTEN
from pdflow_cache.request import Complete, Completion, Message, Request

_LONG = 1500
"""The bytes below which a prompt fits a context of 512, and is tested only if it looks cut."""
_PER_TURN = 30
"""The bytes that stand for the tokens which a template adds to each earlier turn of a chat."""
_FEWEST = 64
"""The smallest context. A lower count is a placeholder, or leaves out a cached prefix."""
_PADDING = " more" * 16
_GROWTH = 8
"""The fewest tokens that the padding can add."""
_AT_THE_START = 4
"""The number of longest prompts to test. Bytes say only roughly which has the most tokens."""
_PADDED_OR_NOT = True, True, False, False, True
"""The tries. A router's providers count differently, so a count that did not grow is retaken."""


def _turns(messages: Sequence[Message]) -> list[int]:
    return [place for place, message in enumerate(messages) if message.role != "system"]


def _size(messages: Sequence[Message]) -> int:
    text = sum(len(message.content.encode(errors="replace")) for message in messages)
    return text + _PER_TURN * len(_turns(messages)[1:])


def _padded(messages: Sequence[Message]) -> tuple[Message, ...]:
    """Pad the oldest turn, since a server that drops it has room left for padding in the last."""
    place = next(iter(_turns(messages)), 0)
    longer = Message(messages[place].role, messages[place].content + _PADDING)
    return *messages[:place], longer, *messages[place + 1 :]


def tested_first(longest: Sequence[Request]) -> list[tuple[Message, ...]]:
    """List the prompts that are sent twice before the first move."""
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
        self._whole: dict[str | None, int] = {}
        """The size up to which prompts are known to be read whole, by served model and provider."""
        self._sizes: dict[int, int] = {}
        """The size of the first prompt that had each token count."""
        self._blind = self._logged = False
        self._lock = asyncio.Lock()

    async def before(self, request: Request) -> None:
        """Fail before the first move on what would be cut in the last round."""
        async with self._lock:
            while self._untested and not self._logged:
                last = attrs.evolve(request, messages=self._untested[-1])
                await self._test(last, await self._ask(last))
                self._untested.pop()

    async def after(self, request: Request, completion: Completion) -> None:
        """Raise unless the completion can be taken as an answer to the whole prompt."""
        size, tokens = _size(request.messages), completion.prompt_tokens or 0
        if not tokens and (completion.refusal or not completion.text):
            return  # a filter's answer, or an error that stands for an empty one, has no counts
        stalled = size - self._sizes.setdefault(tokens, size) > 30
        if size >= _LONG or stalled or size > 6 * tokens:
            async with self._lock:
                if size > self._whole.get(completion.served_model, 0) and not self._blind:
                    await self._test(request, completion)

    async def _test(self, request: Request, done: Completion) -> None:
        tokens, longest, provider = done.prompt_tokens or 0, 0, done.served_model
        if tokens < _FEWEST:
            return self._unchecked()
        padded = attrs.evolve(request, messages=_padded(request.messages))
        for is_padded in _PADDED_OR_NOT:
            again = await self._ask(padded if is_padded else request)
            if again.served_model != provider or (count := again.prompt_tokens or 0) < _FEWEST:
                continue
            if is_padded:
                longest = max(longest, count)
            else:
                tokens = min(tokens, count)
            if longest >= tokens + _GROWTH:
                self._whole[provider] = max(self._whole.get(provider, 0), _size(request.messages))
                return None
        if not longest:
            return self._unchecked()
        # A count that is the same for one word is no count.
        word = await self._ask(attrs.evolve(request, messages=(Message("user", "Hi"),)))
        if (word.prompt_tokens or 0) < tokens:
            raise PlayError(
                f"{self._where} cuts long prompts short: it read {tokens:,} tokens of one, and "
                f"{longest:,} of a longer one. {SHORTEN}"
            )
        self._blind = True
        return self._unchecked()

    def _unchecked(self) -> None:
        if not self._logged:
            self._log.warning("truncation_unchecked", reason="its token counts are unusable")
        self._logged = True
