"""What a single cell of a log means, and the flags that say how to read it."""

import math
import re
import reprlib
import unicodedata
from collections.abc import Mapping

from pdflow import values
from pdflow.errors import InputError
from pdflow.games.matrix import Matrix
from pdflow.runs.logs import MAX_NAME

MAX_ROUND = 1_000_000
_MISSING = "NA"
"""What R writes in an empty cell."""

Labels = Mapping[str, str]
"""From each label, folded, to C or D."""
LABELS: Labels = {"c": "C", "d": "D", "cooperate": "C", "defect": "D"}

# Not three zeros, which may be thousands.
_WHOLE = re.compile(r"[+-]?[0-9]{1,15}(?:[.,](?!000$)0+|(?:[.,][0-9]+)?[eE]\+?0*[0-9])?")
_DECIMAL = re.compile(r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")


def _whole(cell: str) -> int | None:
    """A data frame with a gap in a column writes all its numbers as 1.0, and numpy as 1.0e+00."""
    if not _WHOLE.fullmatch(cell := _narrow(cell)):
        return None
    return int(number) if (number := float(cell.replace(",", "."))).is_integer() else None


def _narrow(cell: str) -> str:
    """East Asian keyboards type letters and digits at full width."""
    return unicodedata.normalize("NFKC", cell)


def spelling(name: str) -> str:
    """The same for all the ways to type one name."""
    return _narrow(name).casefold().removesuffix(".") or name


def _text(cell: str) -> str:
    if not cell.isascii() and re.search("[\ud800-\udfff]", cell):
        raise InputError("the file is not in UTF-8. Save it as CSV UTF-8.")
    return " ".join(unicodedata.normalize("NFC", cell).split())


def _folded(cell: str) -> str:
    return spelling(_text(cell)) if (whole := _whole(cell)) is None else str(whole)


def labels(flag: str) -> Labels:
    """From the words of `--labels`."""
    words = [_folded(word.strip()) for word in flag.split(",")]
    if len(words) != 2 or not all(words) or words[0] == words[1]:
        raise InputError(
            f"{flag!r} will not do. Write the log's word for cooperating, a comma, and its word "
            "for defecting, such as J,F."
        )
    return dict(zip(words, "CD", strict=True))


def payoffs(flag: str) -> Matrix:
    """From the words of `--payoffs`."""
    words = [word.strip() for word in flag.split(",")]
    if len(words) != 4 or not all(map(_DECIMAL.fullmatch, words)):
        raise InputError(
            f"{flag!r} will not do. Write the reward, sucker's payoff, temptation and punishment, "
            "such as 3,0,5,1."
        )
    return Matrix.symmetric(*(values.points(float(word)) for word in words))


def _shown(cell: str) -> str:
    return reprlib.repr(cell) if cell else "an empty cell"


def action(labels: Labels, cell: str) -> str:
    if (found := labels.get(_folded(cell))) is None:
        known = " and ".join(map(repr, labels)) if labels != LABELS else "C and D"
        raise InputError(
            f"{_shown(cell)} is not a move, where the labels "
            f"are {known}. Mend the cell, or give the log's words for cooperating and "
            "defecting, in that order, as in --labels J,F."
        )
    return found


def round(cell: str) -> int:
    if (found := _whole(cell)) is None or not 0 <= found <= MAX_ROUND:
        raise InputError(
            f"{_shown(cell)} is not a round. Write a whole number up to {MAX_ROUND:,}, or "
            "name the right column with --column round=NAME."
        )
    return found


def seat(cell: str) -> int:
    if (found := _whole(cell)) not in (1, 2):
        raise InputError(
            f"{_shown(cell)} is not a seat. Write 1 or 2, or leave the column unread with "
            "--column seat="
        )
    return found or 1


def name(cell: str) -> str:
    """Empty where the cell names nobody."""
    text = _text(cell)
    if len(text) > MAX_NAME or not (text.isprintable() or values.is_visible(text)):
        raise InputError(
            f"{reprlib.repr(cell)} will not do. Write a name of at most {MAX_NAME} printable "
            "characters."
        )
    return "" if text == "-" else text


def subject(cell: str) -> str:
    """All who lack one must not pass for one person."""
    return "" if cell == _MISSING else name(cell)


def points(separator: str, cell: str) -> float:
    """NaN for an empty cell."""
    if (cell := _narrow(cell).replace("\N{MINUS SIGN}", "-")) in ("", _MISSING):
        return math.nan
    if not _DECIMAL.fullmatch(cell):
        raise InputError(
            f"{reprlib.repr(cell)} is not a number. Mend the cell, or name the column of each "
            "round's points with --column."
        )
    # Where semicolons part the cells, a point is the usual mark of thousands.
    if (found := _THOUSANDS.fullmatch(cell)) and (found[1] == "," or separator == ";"):
        raise InputError(
            f"{cell!r} could be a decimal or a number of thousands. Save the column without "
            "thousands separators, or with four decimals."
        )
    return values.points(float(cell.replace(",", ".")))
