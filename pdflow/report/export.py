"""A run's rows as CSV for spreadsheets, or as JSON Lines with the exact text."""

import csv
import json
from collections.abc import Iterable
from typing import TextIO

from pdflow.review.stored import Row

# Spreadsheets in East Asian locales take the full-width signs as formulas too.
_FORMULA = tuple("=+-@＝＋－＠")


def _inert(value: object) -> object:
    """Text that a spreadsheet would run gets a leading apostrophe. Numbers stay numbers."""
    if not isinstance(value, str):
        return value
    runs = value.lstrip().startswith(_FORMULA) or value.startswith(("\t", "\r"))
    # Neither a lone surrogate nor NUL survives in a CSV file.
    text = value.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
    return "'" * runs + text


def write_csv(rows: Iterable[Row], file: TextIO) -> None:
    """`file` must be opened with `newline=""`."""
    writer = csv.writer(file)
    for number, row in enumerate(rows):
        if not number:
            writer.writerow(row)
        writer.writerow(map(_inert, row.values()))


def write_jsonl(rows: Iterable[Row], file: TextIO) -> None:
    file.writelines(json.dumps(row, allow_nan=False) + "\n" for row in rows)
