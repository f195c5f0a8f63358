"""Print to a terminal, where text from users and models must stay text."""

import io
import json
import sys
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any, TextIO, cast

from rich.console import Console

# Joiners are part of ordinary spelling in several scripts.
_HARMLESS = "\u200c\u200d"


def visible(text: object, *, lines: bool = False) -> str:
    """Spell out control codes, so that they are seen and not obeyed. `lines` keeps line breaks."""
    if (text := str(text)).isprintable():
        return text
    kept = _HARMLESS + "\n" if lines else _HARMLESS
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


def console() -> Console:
    """Make a console with markup off, since names and replies may hold some."""
    stream = sys.stdout
    return Console(
        # Its styles are control codes of our own. Whoever prints on it makes names `visible`.
        file=stream.stream if isinstance(stream, Terminal) else None,
        markup=False,
        emoji=False,
        highlight=False,
        # A pipe gets its lines unwrapped.
        width=None if stream.isatty() else 200,
    )


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_facts(facts: Mapping[str, object]) -> None:
    """Print a line for each fact that is not None."""
    for name, fact in facts.items():
        if fact is not None:
            print(f"{name:<10} {visible(fact)}")


def print_field(name: str, value: object) -> None:
    print(f"{name:<12} {visible(value)}")


def print_scores(title: str, answers: Iterable[Mapping[str, Any]]) -> None:
    """Print the table of a request's scored answers, and mark the one that was drawn."""
    print(f"\n{title}: scored answers\n  {'score':>9}  probability  at temperature")
    for answer in answers:
        mark = "  <- drawn" if answer.get("drawn") else ""
        print(
            f"  {answer['score']:>9.4f}  {answer['probability']:>11.4f}  "
            f"{answer['chance']:>14.4f}  {visible(answer['text'])}{mark}"
        )


def warn(*warnings: str | None) -> None:
    for warning in filter(None, warnings):
        print(f"warning: {visible(warning)}", file=sys.stderr)


def quote(title: str, text: str) -> None:
    """Print a text with each line marked as quoted, so that it cannot pass for pdflow's words."""
    print(f"\n{visible(title)}")
    for line in visible(text, lines=True).split("\n"):
        print(f"  | {line}")
