"""Find the two labels in a text, whatever their script, case or normalisation."""

import functools
import re
import unicodedata
from collections.abc import Sequence

from pdflow.games.matrix import ACTIONS

Span = tuple[int, int]
Spellings = tuple[tuple[str, ...], ...]
"""For C and then for D, the label and its aliases."""

# Dotted and dotless i fold together, since case folding cannot know that a text is Turkish.
_ALIKE = str.maketrans("ı‐‑’‘ʼ。、।؟،", "i--'''.,.?,", "\u0307\ufe0f\u200b\ufeff\u00ad\u2060")
# Latin, Greek and Cyrillic. Other scripts may join words, so a label there needs no boundary.
_LETTER = "[0-9a-z\u00df-\u052f]"
_INNER_BREAK = re.compile(r"\s+|(?<=[^\W_])[-_](?=[^\W_])")


def fold(text: str) -> str:
    """The text without differences of case or normalisation. It holds no ASCII capital."""
    return text.lower() if text.isascii() else "".join(map(_fold_character, text))


def label_conflict(
    labels: tuple[str, str], aliases: Sequence[Sequence[str]] = ((), ())
) -> str | None:
    """The reason that the two moves cannot be told apart by these words, if there is one."""
    first, second = map(_bare, labels)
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
            if not (word := _bare(alias)) or meanings.setdefault(word, move) != move:
                return f"the alias {alias!r} " + ("names both moves" if word else "is empty")
    return None


def mark_labels(text: str, spellings: Spellings) -> tuple[str, list[tuple[Span, bool]]]:
    """The folded text with C or D for each label, and for each its span and if it is a noun."""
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
def _bare(label: str) -> str:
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
