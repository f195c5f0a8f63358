"""Keeping text from users and models as text on a terminal."""

import unicodedata

# Joiners are part of ordinary spelling in several scripts.
_HARMLESS = "\u200c\u200d"


def visible(text: object, *, lines: bool = False) -> str:
    """Spell out control codes, so that they are seen and not obeyed. `lines` keeps line breaks."""
    if (text := str(text)).isprintable():
        return text
    kept = _HARMLESS + "\n" * lines
    return "".join(
        character
        if character in kept
        or unicodedata.category(character) not in ("Cc", "Cf", "Cs", "Zl", "Zp")
        else character.encode("unicode_escape").decode()
        for character in text
    )
