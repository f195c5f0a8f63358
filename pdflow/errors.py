"""Every error that pdflow raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches

from pdflow_cache.errors import CacheError as CacheError
from pdflow_cache.errors import InputError as InputError
from pdflow_cache.errors import PdflowError as PdflowError
from pdflow_replay.errors import DivergenceError as DivergenceError
from pdflow_replay.errors import RecordError as RecordError


class PlayError(PdflowError):
    """A model or a strategy failed to give a move. Nothing was played or cached in its place."""


for _error in (PdflowError, InputError, PlayError, CacheError, RecordError, DivergenceError):
    _error.__module__ = "pdflow"  # a traceback should show the name to catch, not a private one


class FallbackError(PlayError):
    """Most of a model's replies cannot be read, and nobody asked for a fallback."""


class TooLongError(InputError):
    """A prompt and its answer exceed a model's context."""


def suggest(word: str, known: Iterable[str]) -> str:
    """Return the remedy for a name that is not among the known ones."""
    names = list(known)
    folded = {name.casefold(): name for name in names}
    if near := get_close_matches(word[:100].casefold(), folded, n=1):
        return f"Did you mean {folded[near[0]]!r}?"
    return f"Use one of: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}."


def missing_package(package: str, purpose: str) -> InputError:
    """Make the error for an optional package that is not installed.

    It names no extra, since an install from a wheel or a URL has no folder to add one from.
    """
    return InputError(f"{purpose} needs {package}. Run `pip install {package}`.")
