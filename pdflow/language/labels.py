"""Find the two labels in a text, whatever their script, case or normalisation."""

import functools
import re
import unicodedata
from collections.abc import Iterator, Sequence

import attrs

from pdflow.game.matrix import ACTIONS, Action

# Dotted and dotless i fold together, since case folding cannot know that a text is Turkish.
_ALIKE = str.maketrans("ı‐‑’‘ʼ。、।؟،", "i--'''.,.?,", "\u0307\ufe0f\u200b\ufeff\u00ad\u2060")
# Latin, Greek and Cyrillic. Other scripts may join words, so a label there needs no boundary.
_LETTER = "[0-9a-z\u00df-\u052f]"
_INNER_BREAK = re.compile(r"\s+|(?<=[^\W_])[-_](?=[^\W_])")


@attrs.frozen
class Mention:
    """One label in a text: where it is in the folded text, and where in the original."""

    action: Action
    folded: tuple[int, int]
    span: tuple[int, int]
    is_noun: bool  # "cooperating" or "cooperation"


def fold(text: str) -> str:
    """The text without differences of case or normalisation. It holds no ASCII capital."""
    return text.lower() if text.isascii() else "".join(map(_fold_character, text))


def label_conflict(labels: tuple[str, str]) -> str | None:
    """The reason that two labels cannot be told apart, if there is one."""
    # Folding goes by character, so marks are put in their canonical order first.
    first, second = ("".join(_words(unicodedata.normalize("NFKD", label))) for label in labels)
    if not first or not second:
        return "a label is empty"
    if first == second:
        return f"{labels[0]!r} and {labels[1]!r} differ at most in case, spacing or normalisation"
    if first in second or second in first:
        inner, outer = labels if first in second else labels[::-1]
        return f"{inner!r} is part of {outer!r}"
    return None


def find_mentions(text: str, labels: tuple[str, str]) -> Iterator[Mention]:
    """Every label in the text, in order."""
    folded, origins = fold(text), _origins(text)
    for match in _pattern(labels).finditer(folded):
        start, end = match.span()
        span = origins[start], max(origins[end - 1] + 1, origins[end])
        if not _is_article(text, *span):
            inflected, label = divmod((match.lastindex or 1) - 1, 2)
            yield Mention(ACTIONS[label], (start, end), span, bool(inflected))


@functools.lru_cache(maxsize=4096)
def _fold_character(character: str) -> str:
    plain = unicodedata.normalize("NFKD", character).casefold()
    return unicodedata.normalize("NFKD", plain).translate(_ALIKE)


def _origins(text: str) -> Sequence[int]:
    """For each index of the folded text, and for its end, the index in the original."""
    if text.isascii():
        return range(len(text) + 1)
    return [*(i for i, character in enumerate(text) for _ in _fold_character(character)), len(text)]


def _words(label: str) -> list[str]:
    return [word for word in _INNER_BREAK.split(fold(label)) if word]


@functools.lru_cache(maxsize=64)
def _pattern(labels: tuple[str, str]) -> re.Pattern[str]:
    # Plain spellings go first, so that one label is never taken for the other's inflection.
    spellings = [_spelling(_words(x), inflected) for inflected in (False, True) for x in labels]
    return re.compile("|".join(f"({spelling})" for spelling in spellings))


def _spelling(words: list[str], inflected: bool) -> str:
    """A pattern for a label, which also takes "co-operate", or "cooperating" and "cooperation"."""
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


def _is_article(text: str, start: int, end: int) -> bool:
    """Whether this is the small "a" of a sentence, which a label "A" must not claim."""
    around = text[max(0, start - 2) : end + 2]
    return text[start:end] == "a" and re.search(r"\w a|a \w", around) is not None
