"""Reduce a reply to an outline: plain lower-case text in which each label is one capital.

`**Action:** "Defect"` becomes `action: D`, so the rules need know nothing of labels or markup.
Labels are found whatever their script, case or normalisation.
"""

import functools
import re
import unicodedata
from collections.abc import Iterator, Sequence

import attrs

from pdflow.games.matrix import ACTIONS
from pdflow.parser import english

Span = tuple[int, int]
Spellings = tuple[tuple[str, ...], ...]
"""The label and its aliases, for C and then for D."""

# Dotted and dotless i fold together, since case folding cannot know that a text is Turkish.
_ALIKE = str.maketrans("ı‐‑’‘ʼ。、।؟،", "i--'''.,.?,", "\u0307\ufe0f\u200b\ufeff\u00ad\u2060")
# Latin, Greek and Cyrillic. Other scripts may join words, so a label there needs no boundary.
_LETTER = "[0-9a-z\u00df-\u052f]"
_INNER_BREAK = re.compile(r"\s+|(?<=[^\W_])[-_](?=[^\W_])")


def fold(text: str) -> str:
    """Remove differences of case and normalisation. The result holds no ASCII capital."""
    return text.lower() if text.isascii() else "".join(map(_fold_character, text))


def label_conflict(
    labels: tuple[str, str], aliases: Sequence[Sequence[str]] = ((), ())
) -> str | None:
    """The reason that the two moves cannot be told apart by these words, if there is one."""
    first, second = map(_comparable, labels)
    if not first or not second:
        return "a label is empty"
    if first == second:
        return f"{labels[0]!r} and {labels[1]!r} differ at most in case, spacing or normalisation"
    if first in second or second in first:
        inner, outer = labels if first in second else labels[::-1]
        return f"{inner!r} is part of {outer!r}"
    meanings = {first: 0, second: 1}
    for move, others in enumerate(aliases):
        for alias in others:
            if not (word := _comparable(alias)) or meanings.setdefault(word, move) != move:
                return f"the alias {alias!r} " + ("names both moves" if word else "is empty")
    return None


def mark_labels(text: str, spellings: Spellings) -> tuple[str, list[tuple[Span, bool]]]:
    """Fold a text and write C or D for each label. List each one's span, and if it is a noun."""
    folded, pieces, found, done = fold(text), [], [], 0
    origins: Sequence[int] = range(len(text) + 1)
    if not text.isascii():
        origins = [*(i for i, each in enumerate(text) for _ in _fold_character(each)), len(text)]
    pattern, meanings = _pattern(spellings)
    for match in pattern.finditer(folded):
        start, end = origins[match.start()], max(origins[match.end() - 1] + 1, origins[match.end()])
        # A label "A" must not claim the small "a" of a sentence.
        if text[start:end] != "a" or not re.search(r"\w a|a \w", text[max(0, start - 2) : end + 2]):
            action, is_noun = meanings[(match.lastindex or 1) - 1]
            pieces += [folded[done : match.start()], action]
            found.append(((start, end), is_noun))
            done = match.end()
    return "".join(pieces) + folded[done:], found


@functools.lru_cache(maxsize=4096)
def _fold_character(character: str) -> str:
    plain = unicodedata.normalize("NFKD", character).casefold()
    return unicodedata.normalize("NFKD", plain).translate(_ALIKE)


@functools.lru_cache(maxsize=256)
def _comparable(label: str) -> str:
    # Folding goes by character, so marks are put in their canonical order first.
    return _INNER_BREAK.sub("", fold(unicodedata.normalize("NFKD", label)))


@functools.lru_cache(maxsize=64)
def _pattern(spellings: Spellings) -> tuple[re.Pattern[str], list[tuple[str, bool]]]:
    # Plain before inflected and long before short, so that none is taken for part of another.
    words = [(x, action) for action, each in zip(ACTIONS, spellings, strict=True) for x in each]
    order = sorted((noun, -len(x), x, action) for noun in (False, True) for x, action in words)
    pattern = "|".join(f"({_spelling(x, noun)})" for noun, _, x, _ in order)
    return re.compile(pattern), [(action, noun) for noun, _, _, action in order]


def _spelling(label: str, inflected: bool) -> str:
    """A pattern for a label, which also takes "co-operate", or "cooperating" and "cooperation"."""
    words = [word for word in _INNER_BREAK.split(fold(label)) if word]
    if not words or (inflected and not re.fullmatch("[a-z]{4,}", words[0])):
        return "(?!)"
    parts = [("-?" if word.isalpha() else "").join(map(re.escape, word)) for word in words]
    if inflected:
        parts[0] = "-?".join(words[0].removesuffix("e")) + "(?:ing|ion)"
    label = "".join(words)
    before = f"(?<!{_LETTER})" if re.match(_LETTER, label[0]) else ""
    after = f"(?!{_LETTER})" if re.match(_LETTER, label[-1]) else ""
    if re.fullmatch("[a-z]", label):  # not the d of "I'd", nor the e of "e.g."
        before += r"(?<![a-z]['.])"
        after += r"(?!['.][a-z])"
    if label.isdecimal():  # not part of "1.5", nor the number of an item in a list
        before += r"(?<!\d\.)(?!(?<![^\n])\d+[.)] +\S)"
        after += r"(?!\.\d)"
    return before + r"[\s_-]{0,8}".join(parts) + after


REACH = 200
"""The distance that a rule looks from a label. It keeps the time linear in a reply's length."""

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
    """Find each label or list of labels: its span and each label's index. Alternatives get none."""
    for match in _LIST.finditer(text):
        places = [label.start() for label in LABEL.finditer(text, *match.span())]
        yield match.start(), match.end(), [] if re.search("[a-z/|]", match[0]) else places


def sentence_before(text: str, end: int, start: int = 0) -> str:
    """The part of `text[start:end]` that is in the sentence which `end` is in, on one line."""
    words = _SENTENCE_END.split(text[max(start, end - REACH) : end])[-1]
    cut = "~" if len(words) == REACH else ""  # half a word must not pass for a clause's start
    return cut + words.replace("\n", " ").replace("  ", " ").replace(": •", ": ")


def sentence_after(text: str, start: int) -> str:
    """The rest of the sentence that `start` is in."""
    return _SENTENCE_END.split(text[start : start + REACH], maxsplit=1)[0]
