"""Counting what models were asked, for whoever pays."""

from collections.abc import Mapping

import attrs

from pdflow_cache.request import Completion


@attrs.define
class Usage:
    requests: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    """Reasoning included."""

    def add(self, completion: Completion) -> None:
        self.requests += 1
        self.prompt_tokens += completion.prompt_tokens or 0
        self.reply_tokens += completion.reply_tokens or 0


def tokens(usage: Mapping[str, Usage]) -> int:
    return sum(each.prompt_tokens + each.reply_tokens for each in usage.values())
