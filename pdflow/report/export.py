"""A run's rows as CSV, columns or JSON Lines, and the safe writing of a file that a user named."""

import csv
import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TextIO, cast

from pdflow.errors import InputError
from pdflow.terminal import guarded
from pdflow_cache.database import is_cache_file
from pdflow_replay.folder import DATA_FILES, LOG, MANIFEST

_RECORDS = (MANIFEST, LOG, *DATA_FILES)

# Spreadsheets in East Asian locales take the full-width signs as formulas too.
_FORMULA = tuple("=+-@＝＋－＠")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?(e-?[0-9]+)?")


def _encodable(text: str) -> str:
    """Spell out any lone surrogate, which a server's reply may hold."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


@lru_cache(maxsize=1024)  # most cells repeat
def _inert(value: str) -> str:
    """Text that a spreadsheet would run gets a leading apostrophe."""
    runs = value.lstrip().startswith(_FORMULA) or value.startswith(("\t", "\r"))
    return ("'" if runs else "") + _encodable(value).replace("\0", "\\x00")


def _levels(row: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Each factor's level, under a name that no other column has."""
    taken = row.keys() - {"factors"}
    for name, level in row["factors"].items():
        column = name
        while column in taken or (column != name and column in row["factors"]):
            column = f"factor_{column}"
        taken.add(column)
        yield column, level


def _flat(row: Mapping[str, Any]) -> dict[str, Any]:
    """Give each factor a column. Steps, which differ by prompt, and opponents become JSON."""
    flat = {name: cell for name, cell in row.items() if name != "factors"}
    for name in flat.keys() & {"steps", "opponents", "others"}:
        flat[name] = json.dumps(row[name], ensure_ascii=False) if row[name] else None
    flat = {name: _inert(cell) if isinstance(cell, str) else cell for name, cell in flat.items()}
    for column, level in _levels(row):
        # A payoff of -1 names its level, and its column should hold numbers.
        flat[column] = level if _NUMBER.fullmatch(level) else _inert(level)
    return flat


def uniform(rows: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Make rows alike in type and shape. polars goes by the first 100, and would cut the rest."""
    every = cast("list[dict[str, Any]]", list(rows))
    fractional = {name for row in every for name, cell in row.items() if isinstance(cell, float)}
    unasked = dict.fromkeys(name for row in every for name in row.get("steps", ()))
    for row in every:
        row.update({name: float(row[name]) for name in fractional if row[name] is not None})
        if unasked:
            row["steps"] = unasked | row["steps"]
    return every


def columns(rows: Iterable[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Return the CSV's columns, from all of whose cells a data frame then finds their types."""
    table: dict[str, list[Any]] = {}
    for row in uniform(rows):
        own = (item for item in row.items() if item[0] != "factors")
        for name, cell in (*own, *_levels(row)):
            table.setdefault(name, []).append(cell)
    return {name: _of_one_type(list(map(_storable, cells))) for name, cells in table.items()}


def _of_one_type(cells: list[Any]) -> list[Any]:
    """Write numbers as text in a column that has both, such as offers and their answers."""
    items = (item for cell in cells for item in (cell if isinstance(cell, list) else [cell]))
    if not {int, str} <= set(map(type, items)):
        return cells
    return [
        list(map(str, cell)) if isinstance(cell, list) else None if cell is None else str(cell)
        for cell in cells
    ]


def _storable(cell: Any) -> Any:
    if isinstance(cell, dict):
        return {name: _storable(answer) for name, answer in cell.items()} or None
    return _encodable(cell) if isinstance(cell, str) else cell


def write_csv(rows: Iterable[Mapping[str, Any]], file: TextIO) -> None:
    """Write rows to a file that was opened with `newline=""`."""
    writer = csv.writer(file)
    for number, row in enumerate(map(_flat, rows)):
        if not number:
            writer.writerow(row)
        writer.writerow(row.values())


def write_jsonl(rows: Iterable[Mapping[str, Any]], file: TextIO) -> None:
    file.writelines(json.dumps(row, allow_nan=False) + "\n" for row in rows)


def _is_record(path: Path) -> bool:
    real = Path(os.path.realpath(path))
    return real.name.casefold() in _RECORDS and (real.parent / MANIFEST).exists()


@contextmanager
def _stream(path: Path) -> Iterator[Path]:
    """Yield where to write. What is meant for a terminal goes by way of a file, to be guarded."""
    if not path.is_char_device():
        yield path
        return
    with path.open("w", encoding="utf-8") as device, tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "draft") if device.isatty() else path
        yield draft
        if draft != path:
            guarded(device).write(draft.read_bytes().decode(errors="backslashreplace"))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield where to write, and put that in place of `path` once it is whole.

    A link is replaced and not followed, since a run folder from elsewhere may hold one.
    """
    draft = path.parent / f".pdflow-{os.getpid()}.part"
    try:
        if _is_record(path):
            raise InputError(f"{path} is one of a run's own records. Choose another name.")
        if is_cache_file(path):
            raise InputError(f"{path} has the name of a cache's database. Choose another name.")
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file.")
        if path.is_fifo() or str(path.absolute().parent) in ("/dev", "/dev/fd"):
            with _stream(path) as stream:  # such as /dev/stdout
                yield stream
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.unlink(missing_ok=True)
        yield draft
        draft.replace(path)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror or error}. Choose another place."
        ) from None
    finally:
        with suppress(OSError):
            draft.unlink()
