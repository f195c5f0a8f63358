"""Keeping text from users and models as text on a terminal."""

import io
import unicodedata
from typing import TextIO, cast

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


class Terminal(io.TextIOBase):
    """A terminal's stream, on which every control code but the line break is spelled out."""

    encoding = "utf-8"

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        self.stream.write(visible(text.replace("\r\n", "\n"), lines=True))
        return len(text)

    def flush(self) -> None:
        if not self.stream.closed:
            self.stream.flush()

    def fileno(self) -> int:
        return self.stream.fileno()

    def isatty(self) -> bool:
        return True


def guarded(stream: TextIO) -> TextIO:
    """Wrap a terminal, so that it obeys no text. A file or a pipe gets the exact data."""
    return cast("TextIO", Terminal(stream)) if stream.isatty() else stream
