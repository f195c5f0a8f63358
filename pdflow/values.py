"""Checks for single values and tables. Each error names its key, what is wrong and the remedy."""

import re
import reprlib
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import attrs

from pdflow.errors import InputError, suggest
from pdflow_cache.canonical import ADDED

T = TypeVar("T")
Check = Callable[[Any], Any]


def key(check: Check, default: Any = attrs.NOTHING, *, added: bool = False) -> Any:
    """Declare a field that an experiment sets by its name, with its check and its default.

    An `added` key came after a release. A run leaves it out at its default, so that released
    digests hold, and that default can then never change.
    """
    metadata = {"check": check, **ADDED} if added else {"check": check}
    return attrs.field(default=default, metadata=metadata)


def keys(kind: type) -> dict[str, Check]:
    """Return the checks of the keys that a class declares."""
    return {f.name: f.metadata["check"] for f in attrs.fields(kind) if "check" in f.metadata}


def make(kind: type[T], checked: Mapping[str, Any]) -> T:
    """Make an instance from the checked keys that its class declares, and ignore the others."""
    return kind(**{name: checked[name] for name in keys(kind) if name in checked})


def build(kind: type[T], given: Any, **checks: Check) -> T:
    """Check a table against a class's keys and any further `checks`, and make an instance."""
    checked = table(given, keys(kind) | checks)
    needed = (field.name for field in attrs.fields(kind) if field.default is attrs.NOTHING)  # type: ignore[arg-type]
    if missing := next((name for name in needed if name not in checked), None):
        raise InputError(f"{missing}: it is missing. Add it.")
    return kind(**checked)


@contextmanager
def under(place: object) -> Iterator[None]:
    """Put `place` before the message of any `InputError` that is raised in the block."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from None


def _wrong(value: object, wanted: str) -> InputError:
    try:
        shown = reprlib.repr(value)
    except ValueError:  # Python refuses to print a huge integer
        shown = "this value"
    unquote = isinstance(value, str) and re.fullmatch(r"(?i)\s*(-?[\d.]+|true|false)\s*", value)
    hint = ", without quotes" if unquote else ""
    return InputError(f"{shown} will not do. Write {wanted}{hint}.")


def _in_range(value: Any, low: float, high: float) -> bool:
    # Real takes in numpy's numbers, which a sweep in a notebook hands over.
    is_number: bool = isinstance(value, Real) and not isinstance(value, bool)
    return is_number and low <= value <= high


def whole(low: int, high: int) -> Callable[[Any], int]:
    def check(value: Any) -> int:
        if not _in_range(value, low, high) or value != int(value):
            raise _wrong(value, f"a whole number from {low:,} to {high:,}")
        return int(value)

    return check


def number(low: float, high: float) -> Callable[[Any], float]:
    def check(value: Any) -> float:
        if not _in_range(value, low, high):
            raise _wrong(value, f"a number from {low:,} to {high:,}")
        return float(value) + 0.0  # -0.0 would hash unlike 0.0

    return check


probability = number(0, 1)


def points(value: Any) -> float:
    """Check a payoff, and keep a whole one as an integer."""
    checked = number(-(10**9), 10**9)(value)
    return int(checked) if checked.is_integer() else checked


def flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise _wrong(value, "true or false")
    return value


def text(value: Any) -> str:
    if not isinstance(value, str) or len(value) > 20_000 or re.search("[\ud800-\udfff]", value):
        raise _wrong(value, "text in quotes, of at most 20,000 characters")
    return value


def prose(value: Any) -> str:
    """Check text for a model, and normalise it: editors store an accent in either of two ways."""
    return unicodedata.normalize("NFC", text(value))


def line(value: Any) -> str:
    """Check one line of text, and strip the space around it."""
    stripped = text(value).strip()
    if not stripped:
        raise _wrong(value, "one line of text, not an empty one")
    if any(unicodedata.category(c) in ("Cc", "Zl", "Zp") for c in stripped):
        raise _wrong(
            value, "one line without control characters (a Windows path goes in single quotes)"
        )
    return stripped


def is_visible(text: str) -> bool:
    """Tell whether a text prints as it is. Joiners are ordinary spelling in several scripts."""
    seen = re.sub("[\u200c\u200d]", "", text)
    return bool(seen) and seen.isprintable()


def name(value: Any) -> str:
    """Check a name that becomes part of a decision id."""
    checked = prose(line(value))
    is_flag = checked.lstrip("\u200c\u200d").startswith("-")
    if "/" in checked or len(checked) > 100 or not is_visible(checked) or is_flag:
        raise _wrong(value, "a name of at most 100 printable characters, with no / or leading -")
    return checked


def label(value: Any) -> str:
    """Check a label, which must be short since a prompt may repeat it thousands of times."""
    if len(checked := prose(line(value))) > 200:
        raise _wrong(value, "a label of at most 200 characters")
    return checked


def identifier(value: Any) -> str:
    """Check a name that can stand between braces."""
    checked = prose(line(value))
    # \w leaves out the vowel signs of Hindi, Thai and other scripts.
    if not (re.fullmatch(r"[^\W\d].{0,39}", checked) and checked.isidentifier()):
        raise _wrong(value, "a name of up to 40 letters, digits and _, such as my_note")
    return checked


def spelling(value: Any) -> str:
    """Return the one spelling of a word whose case and separators do not matter."""
    return re.sub(r"[\s_-]+", "-", prose(line(value)).casefold())


def one_of(*words: str) -> Callable[[Any], str]:
    """Make a check for one of `words`, whatever its case and separators."""

    def check(value: Any) -> str:
        if (word := spelling(value)) not in words:
            raise InputError(f"{reprlib.repr(value)} is unknown. {suggest(word, words)}")
        return word

    return check


def several(check: Callable[[Any], T], least: int, most: int) -> Callable[[Any], tuple[T, ...]]:
    """Make a check for a list of `least` to `most` entries, each of which passes `check`."""

    def check_all(values: Any) -> tuple[T, ...]:
        if isinstance(values, list | tuple) and least < most < len(values):
            raise InputError(f"there are {len(values):,}, and there may be {most}. Remove some.")
        if not isinstance(values, list | tuple) or not least <= len(values) <= most:
            count = least if least == most else f"{least} to {most}"
            raise _wrong(values, f"a list of {count} entries, in square brackets")
        return tuple(map(check, values))

    return check_all


def mapping(value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise _wrong(value, "a table of keys and values")
    return value


def table(value: Any, checks: Mapping[str, Check], elsewhere: Mapping[str, str] = {}) -> Any:
    """Check each key that a table gives. `elsewhere` tells where unknown keys belong."""
    checked = {}
    for key, given in mapping(value).items():
        if key not in checks:
            remedy = elsewhere.get(key) or suggest(key, checks)
            raise InputError(f"unknown key {reprlib.repr(key)}. {remedy}")
        if given is not None:
            with under(key):
                checked[key] = checks[key](given)
    return checked


def user_path(path: str | PathLike[str]) -> Path:
    """Return a path with `~` expanded. A shell leaves it alone in quotes and after `=`."""
    try:
        expanded = Path(path).expanduser()
        with suppress(FileNotFoundError, NotADirectoryError):
            expanded.stat()
    except RuntimeError:
        raise InputError(f"{path}: there is no such home folder. Write the path in full.") from None
    except (TypeError, ValueError, OSError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"{path!r:.100} is no usable path: {reason}.") from None
    return expanded


@lru_cache(maxsize=1024, typed=True)
def plain(number: float | Decimal, shift: int = 0) -> str:
    """Write a number with no exponent, trailing zero or binary rounding: 0.07 is 7 percent."""
    sign, digits, exponent = Decimal(str(number)).as_tuple()
    text = f"{Decimal((sign, digits, int(exponent) + shift)):f}"
    return text.rstrip("0").rstrip(".") if "." in text else text
