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


def _flat(row: Row) -> Row:
    """Each factor gets a column. Steps differ from prompt to prompt, and share one."""
    flat = dict(row)
    factors, steps = flat.pop("factors", {}), flat.get("steps")
    flat["steps"] = json.dumps(steps, ensure_ascii=False) if steps else None
    for name, level in factors.items():
        column = name
        while column in flat or (column != name and column in factors):
            column = f"factor_{column}"
        flat[column] = level
    return flat


def write_csv(rows: Iterable[Row], file: TextIO) -> None:
    """`file` must be opened with `newline=""`."""
    writer = csv.writer(file)
    for number, row in enumerate(map(_flat, rows)):
        if not number:
            writer.writerow(row)
        writer.writerow(map(_inert, row.values()))


def write_jsonl(rows: Iterable[Row], file: TextIO) -> None:
    file.writelines(json.dumps(row, allow_nan=False) + "\n" for row in rows)
