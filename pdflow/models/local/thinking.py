"""How models mark the thought that comes before their answer."""

from typing import Any

import attrs


@attrs.frozen
class Thought:
    written: str
    """All that stands between the opening mark and the answer."""
    text: str
    is_cut: bool


@attrs.frozen
class Marks:
    start: str
    end: str
    """The answer follows it."""
    sign: str
    """Shows in the template or the vocabulary of a model that uses these marks."""
    gap: str = ""
    """The usual white space after the end."""

    def opened(self, prompt: str) -> str:
        """Some templates write the opening mark, and the others leave it to the model."""
        return prompt if prompt.rstrip().endswith(self.start.strip()) else prompt + self.start

    def is_over(self, tail: str) -> bool:
        """Whether the answer has begun. The white space before it is the model's to choose."""
        return bool(tail.partition(self.end)[2].strip())

    def closed(self, written: str, at_limit: bool) -> Thought:
        """What the model wrote, ended for it if it ran out of tokens or ended its turn."""
        text, end, after = written.partition(self.end)
        gap = after.removesuffix(after.lstrip()) if after.strip() else self.gap
        last = "" if end else self.gap[:1]
        return Thought(text + last + self.end + gap, text.strip(), at_limit and not end)


HARMONY = Marks(
    "<|channel|>analysis<|message|>",
    "<|end|><|start|>assistant<|channel|>final<|message|>",
    "<|channel|>",
)
"""gpt-oss, which writes a channel's name before anything else."""
_KNOWN = (
    HARMONY,
    Marks("<|channel>thought\n", "<channel|>", "<|channel>"),  # Gemma 4
    Marks("<think>", "</think>", "</think>", "\n\n"),  # Qwen3, SmolLM3, DeepSeek-R1
    Marks("[THINK]", "[/THINK]", "[THINK]"),  # Magistral, Ministral 3
)


def marks_of(tokenizer: Any, prompt: str) -> Marks | None:
    """`prompt` asks for no thought. If it ends with an empty one, that shows the gap."""
    added = " ".join(token.content for token in tokenizer.added_tokens_decoder.values())
    places = (str(tokenizer.chat_template), added)
    found = next((marks for place in places for marks in _KNOWN if marks.sign in place), None)
    if found and prompt.rstrip().endswith(found.end):
        return attrs.evolve(found, gap=prompt.rpartition(found.end)[2])
    return found
