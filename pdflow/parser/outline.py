"""Reduce a reply to an outline: plain lower-case text in which each label is one capital.

`**Action:** "Defect"` becomes `action: D`, so the rules need know nothing of labels or markup.
"""

import re
from collections.abc import Iterator

import attrs

from pdflow.parser import english
from pdflow.parser.labels import Span, Spellings, fold, mark_labels

REACH = 200
"""How far a rule looks from a label. The bound keeps the time linear in a reply's length."""

# In order. None may add or remove a capital, since the nth capital is the nth label.
_TIDYING = [
    (re.compile(pattern, re.M), replacement)
    for pattern, replacement in [
        (r"\r\n?", "\n"),
        (r"[^\S\n]+", " "),
        (r"```json|^ ?```[a-z]*$|</?(?:[biup]|em|strong|code)>|\\(?:text|math)[a-z]{0,2}\b", ""),
        (r"\\boxed\b", "\n\nfinal answer: "),
        (r"</[a-z_]{1,30}>|<br ?/?>", "\n"),
        (r"<([a-z_]{1,30})>", r"\n\1: "),
        (r"""(?<=: )(?:\[\]|""|'')""", "none"),
        # JSON gets one key a line, and a nested object becomes a block under its key.
        (r"""\](?=,\s{0,40}["'][\w ]{1,40}["'] ?:)""", "\n"),
        (r""",\s{0,40}(?=["'][\w ]{1,40}["'] ?:)""", "\n"),
        (r"""(?<=["']): ?(?:\[\s{0,40})?\{""", ":\n"),
        (r"(?<![CD])\}|\}(?=,|\n)", "\n\n"),
        (r"\[ \]|❌ ?|~~(?=[CD])", "not "),
        (r"\b(my|next|final|opponent|predicted)(?=action|move|choice|decision|answer)", r"\1 "),
        (r",\s{0,40}\]", "]"),
        (r"(?<=[CD])[\n ]b[.)] ?", " or "),  # lettered items are a menu, never a pair of answers
        (r"^ ?(?:[-*+•] |(?:\d{1,2}|[a-z])[.)](?: |(?=[CD])))", "•"),
        (r"[-=]>|[=→]", ":"),
        (r"^[-: ]+$", ""),
        (r"(?<![a-z])'|'(?![a-z])|\\[()\[\]]", ""),
        (r'[*_`"#$<>{}\[\]\\“”„«»「」『』【】¡✅✔👉👍🤝😀-😏🙂]', " "),
        (r" +", " "),
        (rf"(^|[:•]|{english.TAKES}) ?\( ?([CD](?: ?, ?[CD])*+) ?\)", r"\1 \2"),
        (r"(?<=[CD]) ?\.{2,}| ?[–—] ?| -+ ", " - "),
        (r"\.{2,}", ":"),
        (r"\be\.g\.", "example"),
        (r" +", " "),
        (r"^ | $| (?=[,:;.!?)])|(?<=[(•]) ", ""),
        (r"([,:])(?=[^\s\d])", r"\1 "),
        (r"\n{3,}", "\n\n"),
        (r"\A\s*+\(([^()]*+)\)\.?\s*\Z", r"\1"),
        # A sentence that runs over a line break is still one sentence.
        (r"(,|\b(?:to|will|not|never|is|or|and))\n(?!\n)", r"\1 "),
        (r"(?<=[CD])\n+(?=or\b)", " "),
    ]
]
LABEL = re.compile("[CD]")
# A short line above a label may be its key without a colon. A list's last item is not.
_HEADING = re.compile(
    rf"^(?!•.*\n\n)(?=(?:[^\s.!?;:CD]{{1,20}} ?){{1,5}}+\n\n?•?[CD]).*{english.KEY_WORD}.*", re.M
)
# Labels alone on successive lines are one list, like those joined by commas.
_LIST = re.compile(
    r"(?<![^\n•])[CD](?:\n+•?[CD](?=\n|$))++|[CD](?:(?:,? (?:or |and |vs )?| ?[/|] ?)[CD])*+"
)
# A colon ties the next line to its sentence.
_SENTENCE_END = re.compile(r"[.!?;]|(?<!:)(?<!:\n)\n")


@attrs.frozen
class Outline:
    marked: str  # with its markup still in place
    text: str
    labels: dict[int, tuple[Span, bool]]  # by index in `text`: the span in the reply; if a noun


def outline(reply: str, spellings: Spellings) -> Outline:
    marked, found = mark_labels(reply, spellings)
    text = marked
    for pattern, replacement in _TIDYING:
        text = pattern.sub(replacement, text)
    text = _HEADING.sub(r"\g<0>:", text.strip())
    # The token limit may leave the stump of a second label: "D, co" is D, and "D and co" a menu.
    stump = re.search(r"(?<![CD], )[CD](, | and )([^CD]+)\Z", text)
    if stump and any(fold(each[0]).startswith(stump[2]) for each in spellings):
        text = text[: stump.start(1)] + ("" if stump[1] == ", " else " or")
    places = (label.start() for label in LABEL.finditer(text))
    return Outline(marked, text, dict(zip(places, found, strict=True)))


def lists(text: str) -> Iterator[tuple[int, int, list[int]]]:
    """The span of each label or list of labels, and the index of each. Alternatives have none."""
    for match in _LIST.finditer(text):
        places = [label.start() for label in LABEL.finditer(text, *match.span())]
        yield match.start(), match.end(), [] if re.search("[a-z/|]", match[0]) else places


def sentence_before(text: str, end: int, start: int = 0) -> str:
    """The part of `text[start:end]` that is in the sentence which `end` is in, on one line."""
    words = _SENTENCE_END.split(text[max(start, end - REACH) : end])[-1]
    cut = "~" * (len(words) == REACH)  # half a word must not pass for the start of a clause
    return cut + words.replace("\n", " ").replace("  ", " ").replace(": •", ": ")


def sentence_after(text: str, start: int) -> str:
    return _SENTENCE_END.split(text[start : start + REACH], maxsplit=1)[0]
