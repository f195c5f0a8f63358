"""Making a model's words safe to put into a prompt.

These rules shape requests, so a change to one is a new format. The parser's may change, since a
run stores its readings.
"""

import re

# How special tokens begin: <|im_end|>, </s>, <start_of_turn>, [INST], [gMASK], [e~[ and ]~b].
_TOKEN_START = re.compile(r"[<＜﹤](?![\s\d=])|\[(?=/|g?[A-Z_]{3}[A-Z_]*\]|\w?~|\Z)|\](?=~)")
_LOOKALIKE = {"[": "⟦", "]": "⟧"}
_ROLE = re.compile(r"(?i)\b(user|human|system|assistant):")
_END_OF_THOUGHT = re.compile(
    r"</think>|\[/THINK\]|◁/think▷|<channel\|>|<\|channel\|>final<\|message\|>|assistantfinal"
)
_TAG = re.compile(r"</?(\w{2,40}>)|(\[\w{2,40}\])")


def inert(text: str, asked: str = "") -> str:
    """Neither a tokenizer nor a chat template that is plain text finds a turn in it.

    Tags that `asked` names stay as they are.
    """
    named = {tag.groups() for tag in _TAG.finditer(asked)}

    def altered(sign: re.Match[str]) -> str:
        tag = _TAG.match(sign.string, sign.start())
        return sign[0] if tag and tag.groups() in named else _LOOKALIKE.get(sign[0], "‹")

    whole = text.encode(errors="replace").decode()  # a tokenizer refuses a lone surrogate
    return _ROLE.sub(r"\1 -", _TOKEN_START.sub(altered, whole))


def one_line(text: str) -> str:
    """A message cannot pass for further lines of its reader's prompt."""
    return " ".join(text.split())


def as_own_turn(reply: str, asked: str) -> str:
    """What a chat keeps of an earlier reply: not the thinking before it.

    It keeps the form that was `asked` for, since the model will copy it.
    """
    return inert(_END_OF_THOUGHT.split(reply)[-1].strip(), asked)


def bare(text: str) -> str:
    """Without case, and the quotes, markup and full stop around it."""
    return one_line(text).strip(" \"'`*_.!“”‘’[]()").casefold()
