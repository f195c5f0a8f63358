"""Making a model's words safe to put into a prompt.

These rules shape requests, so a change to one is a new format. The parser's may change, since a
run stores its readings.
"""

import re

# How special tokens begin: <|im_end|>, </s>, <start_of_turn>, [INST], [gMASK], [e~[ and ]~b].
_TOKEN_START = re.compile(r"[<＜﹤](?![\s\d=])|\[(?=/|g?[A-Z_]{3}[A-Z_]*\]|\w?~|\Z)|\](?=~)")
_LOOKALIKE = {"[": "⟦", "]": "⟧"}
_ROLE = re.compile(r"(?i)\b(user|human|system|assistant):")
_END_OF_THOUGHT = re.compile(r"</think>|<channel\|>|<\|channel\|>final<\|message\|>|assistantfinal")


def inert(text: str) -> str:
    """Neither a tokenizer nor a chat template that is plain text finds a turn in it."""
    whole = text.encode(errors="replace").decode()  # a tokenizer refuses a lone surrogate
    return _ROLE.sub(r"\1 -", _TOKEN_START.sub(lambda sign: _LOOKALIKE.get(sign[0], "‹"), whole))


def one_line(text: str) -> str:
    """A message cannot pass for further lines of its reader's prompt."""
    return " ".join(text.split())


def as_own_turn(reply: str) -> str:
    """What a chat keeps of an earlier reply: not the thinking before it."""
    return inert(_END_OF_THOUGHT.split(reply)[-1].strip())


def bare(text: str) -> str:
    """Without case, and the quotes, markup and full stop around it."""
    return one_line(text).strip(" \"'`*_.!“”‘’[]()").casefold()
