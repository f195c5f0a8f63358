"""A run's rows as CSV for spreadsheets, or as JSON Lines with the exact text."""

import csv
import json
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import TextIO

from pdflow.review.stored import Row

# Spreadsheets in East Asian locales take the full-width signs as formulas too.
_FORMULA = tuple("=+-@＝＋－＠")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?(e-?[0-9]+)?")


@lru_cache(maxsize=1024)  # most cells repeat
def _inert(value: str) -> str:
    """Text that a spreadsheet would run gets a leading apostrophe."""
    runs = value.lstrip().startswith(_FORMULA) or value.startswith(("\t", "\r"))
    # Neither a lone surrogate nor NUL survives in a CSV file.
    text = value.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
    return "'" * runs + text


def _flat(row: Row) -> Row:
    """Each factor gets a column. Steps differ from prompt to prompt, and share one."""
    flat = dict(row)
    factors, steps = flat.pop("factors", {}), flat.get("steps")
    flat["steps"] = json.dumps(steps, ensure_ascii=False) if steps else None
    flat = {name: _inert(cell) if isinstance(cell, str) else cell for name, cell in flat.items()}
    for name, level in factors.items():
        column = name
        while column in flat or (column != name and column in factors):
            column = f"factor_{column}"
        # A payoff of -1 names its level, and its column should hold numbers.
        flat[column] = level if _NUMBER.fullmatch(level) else _inert(level)
    return flat


def write_csv(rows: Iterable[Row], file: TextIO) -> None:
    """`file` must be opened with `newline=""`."""
    writer = csv.writer(file)
    for number, row in enumerate(map(_flat, rows)):
        if not number:
            writer.writerow(row)
        writer.writerow(row.values())


def write_jsonl(rows: Iterable[Row], file: TextIO) -> None:
    file.writelines(json.dumps(row, allow_nan=False) + "\n" for row in rows)
