"""Reduce a reply to an outline: plain lower-case text in which each label is one capital.

`**Action:** "Defect"` becomes `action: D`, so the rules need know nothing of labels or markup.
A label that is only talked about, as in a condition or a question, is then muted to `X`.
"""

import re

import attrs

from pdflow.language import english
from pdflow.language.labels import find_mentions, fold

_THOUGHT = r"(?:\w{1,20}:)?(?:think|thinking|thought|reasoning|scratchpad|analysis)"
_THOUGHT_OPENS = re.compile(rf"[<◁]{_THOUGHT}[>▷]|\[think\]|<\|channel\|>analysis", re.I)
_THOUGHT_CLOSES = re.compile(
    rf"[<◁]/{_THOUGHT}[>▷]|\[/think\]|<\|channel\|>final<\|message\|>", re.I
)
_OWN_TURN = re.compile(r"\s*(?:(?:<\|\w+\|>)?(?:assistant|ai)(?::|\n)|<\|assistant\|>)", re.I)
_NEXT_TURN = re.compile(
    r"^[ #*]{0,8}(?:user|human|system|assistant|instruction)\*{0,2} ?(?::|$)"
    r"|(?-i:\b(?:User|Human):)|<\|\w{1,30}\|>|</s>|<(?:start|end)_of_turn>|\[INST\]",
    re.I | re.M,
)

# In order. None may add or remove a capital, since the nth capital is the nth label.
_TIDYING = [
    (re.compile(pattern, re.M), replacement)
    for pattern, replacement in [
        (r"\r\n?", "\n"),
        (r"[^\S\n]+", " "),
        (r"^ ?```[a-z]*$|</?(?:b|i|u|p|em|strong|code)>|\\(?:text[a-z]{0,2}|math[a-z]{2})\b", ""),
        (r"\\boxed\b", "\n\nfinal answer: "),
        (r"</[a-z_]{1,30}>|<br ?/?>", "\n"),
        (r"<([a-z_]{1,30})>", r"\n\1: "),
        # JSON gets one key a line, and a nested object becomes a block under its key.
        (r"""\](?=,\s{0,40}["'][\w ]{1,40}["'] ?:)""", "\n"),
        (r""",\s{0,40}(?=["'][\w ]{1,40}["'] ?:)""", "\n"),
        (r"""(?<=["']): ?\{""", ":\n"),
        (r"(?<![CD])\}|\}(?=,|\n)", "\n\n"),
        (r"\[ \]", "not "),
        (r",\s{0,40}\]", "]"),
        (r"(?<=[CD])[\n ]b[.)] ?", " or "),  # lettered items are a menu, never a pair of answers
        (r"^ ?(?:[-*+•] |(?:\d{1,2}|[a-z])[.)](?: |(?=[CD])))", "•"),
        (r"[-=]>|[=→]", ":"),
        (r"^[-: ]+$", ""),
        (r"(?<![a-z])'|'(?![a-z])|\\[()\[\]]", ""),
        (r'[*_`"#$<>{}\[\]\\“”„«»「」『』【】¡✅✔👉👍🤝😀-😏🙂]', " "),
        (r" +", " "),
        (r"\( ?([CD](?: ?, ?[CD])*+) ?\)", r" \1"),
        (r"(?<=[CD]) ?\.{2,}| ?[–—] ?| -+ ", " - "),
        (r"\.{2,}", ":"),
        (r"\be\.g\.", "example"),
        (r" +", " "),
        (r"^ | $| (?=[,:;.!?)])|(?<=[(•]) ", ""),
        (r"([,:])(?=[^\s\d])", r"\1 "),
        (r"\n{3,}", "\n\n"),
        (r"\A\s*+\(([^()]*+)\)\.?\s*\Z", r"\1"),
        # Keys may follow their labels: "D (me), C (opponent)".
        (rf"^•?([CD]) \(({english.TAG})\),?\s•?([CD]) \(({english.TAG})\)", r"\2: \1\n\4: \3"),
        # A sentence that runs over a line break is still one sentence.
        (r"(,|\b(?:to|will|not|never|is|or|and))\n(?!\n)", r"\1 "),
        (r"(?<=[CD])\n+(?=or\b)", " "),
    ]
]
_CAPITAL = re.compile("[CD]")
_SENTENCE = re.compile(r"[^.!?;\n]+[.!?;]*")
# A short line above a label is its key, with or without a colon. A list's last item is not.
_WORD = r"[^\s.!?;:CD]{1,20}"
_HEADING = re.compile(rf"^(?!•.*\n\n)({_WORD}(?: {_WORD}){{0,4}})\n(?=\n?•?[CD])", re.M)
_BLOCK = r"\n+(?:(?:•.*\n?)+|(?:.+\n?)+)"
_ASIDES = [
    re.compile(rf"{english.ASIDE}(?:(?!{english.CONCLUSION})[^.!?;\n])*+(?:(?<=:){_BLOCK})?"),
    re.compile(rf"{english.OTHERS_HEADING}(?:{_BLOCK}|[^.!?\n]*)"),
    re.compile(rf"{english.OTHERS_VIEW}(?:(?!\b(?:but|so)\b)[^.!?;,\n])*"),
    re.compile(rf"{english.PASSED_OVER} [CD]"),
]


@attrs.frozen
class Outline:
    """The outline, and for the index of each label in it, that label's span in the reply."""

    text: str
    spans: dict[int, tuple[int, int]]
    nouns: frozenset[int]  # the labels that were written as "cooperating" or "cooperation"


def own_turn(reply: str) -> tuple[int, int]:
    """The span of the answer itself: after any thinking, and before any turn that it invents."""
    start = 0
    for close in _THOUGHT_CLOSES.finditer(reply):
        # The template may have opened the thought, so a closing tag alone is enough.
        opening = _THOUGHT_OPENS.search(reply, start, close.start())
        if opening and _NEXT_TURN.search(reply, start, opening.start()):
            break
        start = close.end()
    if role := _OWN_TURN.match(reply, start):
        start = role.end()
    ends = (pattern.search(reply, start) for pattern in (_NEXT_TURN, _THOUGHT_OPENS))
    return start, min((end.start() for end in ends if end), default=len(reply))


def is_thinking(text: str) -> bool:
    """Whether the text ends within a thought."""
    return bool(_THOUGHT_OPENS.search(_THOUGHT_CLOSES.split(text)[-1]))


def outline(text: str, labels: tuple[str, str], offset: int = 0) -> Outline:
    """The outline of a text that starts at `offset` in its reply."""
    folded, pieces, done = fold(text), [], 0
    mentions = list(find_mentions(text, labels))
    for mention in mentions:
        pieces += [folded[done : mention.folded[0]], mention.action]
        done = mention.folded[1]
    plain = "".join(pieces) + folded[done:]
    for pattern, replacement in _TIDYING:
        plain = pattern.sub(replacement, plain)
    plain = _HEADING.sub(r"\1:\n", _without_cut_label(plain.strip(), labels))
    places = (capital.start() for capital in _CAPITAL.finditer(plain))
    placed = dict(zip(places, mentions, strict=True))
    spans = {index: (m.span[0] + offset, m.span[1] + offset) for index, m in placed.items()}
    return Outline(plain, spans, frozenset(index for index, m in placed.items() if m.is_noun))


def mute_asides(text: str) -> str:
    """Mute the labels in conditions, examples, history and questions. Indices stay as they are."""
    for pattern in _ASIDES:
        text = pattern.sub(lambda aside: _CAPITAL.sub("X", aside[0]), text)
    return _SENTENCE.sub(lambda s: _CAPITAL.sub("X", s[0]) if "?" in s[0] else s[0], text)


def _without_cut_label(text: str, labels: tuple[str, str]) -> str:
    """Drop the stump of a second label, which the token limit cut: `D, co` becomes `D`."""
    before, _, stump = text.rpartition(" and ")
    if before.endswith(("C", "D")) and any(fold(x).startswith(stump) for x in labels):
        return before + " or"  # two labels joined by "and" are named, not played
    before, _, stump = text.rpartition(", ")
    is_second = before.endswith(("C", "D")) and not before[:-1].endswith(("C, ", "D, "))
    return before if is_second and any(fold(x).startswith(stump) for x in labels) else text
