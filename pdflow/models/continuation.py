"""Join an answer to its prompt. Local and served scores share this, so they mean the same."""

from collections.abc import Sequence

from pdflow_cache.request import Message

SAMPLE_QUESTION = Message("user", "Well?")
SAMPLE_REPLY = Message("assistant", "Quite so")
"""A turn that shows what a chat template puts around a reply."""


def raw_text(messages: Sequence[Message], opening: str) -> str:
    """Write the prompt of a `raw` request, without its start token."""
    return "\n\n".join(message.content for message in messages) + opening


def gap_before_reply(prompt: str, answered: str) -> str:
    """Find the white space before `SAMPLE_REPLY` that a prompt lacks, as after `[/INST]`."""
    gap = answered.partition(SAMPLE_REPLY.content)[0].removeprefix(prompt)
    return gap if gap.isspace() else ""


def without_open_thought(prompt: str) -> str:
    """Close a thought that a template opens, or it would be scored or read as the answer."""
    return prompt + "\n</think>\n\n" if prompt.rstrip().endswith("<think>") else prompt


def joined(text: str, more: str, gap: str) -> str:
    """Append text as a model would write it: after the `gap`, or after a space behind a colon."""
    gap = gap or (" " if text.endswith(":") else "")
    return text + gap + more if more[:1].strip() else text + more


def unscored_length(prompt: Sequence[int], answered: Sequence[Sequence[int]]) -> int:
    """Count the prompt's tokens that stand before every answer.

    An answer's first token may swallow the prompt's last, which is then scored with each answer.
    """
    shared = len(prompt)
    while any(whole[:shared] != prompt[:shared] or len(whole) == shared for whole in answered):
        shared -= 1
    return shared
