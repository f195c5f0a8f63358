"""A run's rows as CSV for spreadsheets, columns for data frames, or exact JSON Lines."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, TextIO

from pdflow.review.stored import Row

# Spreadsheets in East Asian locales take the full-width signs as formulas too.
_FORMULA = tuple("=+-@＝＋－＠")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?(e-?[0-9]+)?")


def _encodable(text: str) -> str:
    """A lone surrogate, which a server's reply may hold, is spelled out."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


@lru_cache(maxsize=1024)  # most cells repeat
def _inert(value: str) -> str:
    """Text that a spreadsheet would run gets a leading apostrophe."""
    runs = value.lstrip().startswith(_FORMULA) or value.startswith(("\t", "\r"))
    return "'" * runs + _encodable(value).replace("\0", "\\x00")


def _levels(row: Row) -> Iterator[tuple[str, str]]:
    """Each factor's level, under a name that no other column has."""
    taken = row.keys() - {"factors"}
    for name, level in row["factors"].items():
        column = name
        while column in taken or (column != name and column in row["factors"]):
            column = f"factor_{column}"
        taken.add(column)
        yield column, level


def _flat(row: Row) -> Row:
    """Each factor gets a column. Steps, which differ by prompt, and opponents are JSON."""
    flat = {name: cell for name, cell in row.items() if name != "factors"}
    for name in flat.keys() & {"steps", "opponents"}:
        flat[name] = json.dumps(row[name], ensure_ascii=False) if row[name] else None
    flat = {name: _inert(cell) if isinstance(cell, str) else cell for name, cell in flat.items()}
    for column, level in _levels(row):
        # A payoff of -1 names its level, and its column should hold numbers.
        flat[column] = level if _NUMBER.fullmatch(level) else _inert(level)
    return flat


def columns(rows: Iterable[Row]) -> dict[str, list[Any]]:
    """Those of the CSV, each of one type. Given rows, polars guesses types from the first 100."""
    table: dict[str, list[Any]] = {}
    for row in rows:
        for name, cell in row.items():
            if name != "factors":
                table.setdefault(name, []).append(cell)
        for name, level in _levels(row):
            table.setdefault(name, []).append(level)
    return {name: _alike(cells) for name, cells in table.items()}


def _alike(cells: list[Any]) -> list[Any]:
    kinds = set(map(type, cells))
    if float in kinds:
        return [None if cell is None else float(cell) for cell in cells]
    if str in kinds:
        return [cell and _encodable(cell) for cell in cells]
    if dict in kinds:
        names = list(dict.fromkeys(name for cell in cells for name in cell))
        answers = [_alike([cell.get(name) for cell in cells]) for name in names]
        return [
            {name: each[index] for name, each in zip(names, answers, strict=True)} if cell else None
            for index, cell in enumerate(cells)
        ]
    return cells


def write_csv(rows: Iterable[Row], file: TextIO) -> None:
    """`file` must be opened with `newline=""`."""
    writer = csv.writer(file)
    for number, row in enumerate(map(_flat, rows)):
        if not number:
            writer.writerow(row)
        writer.writerow(row.values())


def write_jsonl(rows: Iterable[Row], file: TextIO) -> None:
    file.writelines(json.dumps(row, allow_nan=False) + "\n" for row in rows)
