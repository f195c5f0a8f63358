"""A CSV file as columns. Each distinct cell is kept once, so that long logs fit in memory."""

import csv
import hashlib
import io
import json
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count, islice, product
from pathlib import Path
from typing import Any, TypeVar

import attrs
import numpy as np
from numpy.typing import NDArray

from pdflow import values
from pdflow.errors import InputError
from pdflow.importer.columns import Header, Renames, headers

T = TypeVar("T")
Codes = NDArray[np.int32]

MAX_BYTES = 2_000_000_000
MAX_ROWS = 5_000_000
MAX_LINE = 20_000_000
"""In characters, and of a cell too. A log may hold whole prompts and replies."""
HEADER_WITHIN = 50
_SEPARATORS = ",;\t|"
_MAX_HEADER = 100_000


@attrs.frozen(eq=False)
class Table:
    digest: str
    """Of the file's bytes."""
    header: Header
    separator: str
    places: dict[str, int]
    """Of each column that was read, by our name for it."""
    rows: Codes
    """Each row's number, as a spreadsheet shows it."""
    columns: dict[str, tuple[list[str], Codes]]
    """The distinct cells in the order of the file, and which of them each row has."""

    def heading(self, ours: str) -> str:
        return self.header.cells[self.places[ours]]

    @property
    def unread(self) -> list[str]:
        used = set(self.places.values())
        return [cell for i, cell in enumerate(self.header.cells) if cell and i not in used]

    def read(self, ours: str, parse: Callable[[str], T]) -> tuple[list[T], Codes]:
        """A column's distinct cells, parsed, and which of them each row has."""
        cells, codes = self.columns[ours]
        parsed: list[T] = []
        try:
            for cell in cells:
                parsed.append(parse(cell.strip()))
        except InputError as error:
            row = self.rows[np.argmax(codes == len(parsed))]
            raise InputError(f"row {row}, column {self.heading(ours)!r}: {error}") from None
        return parsed, codes

    def values(self, ours: str, parse: Callable[[str], object]) -> NDArray[Any]:
        """One for each row."""
        parsed, codes = self.read(ours, parse)
        return np.array(parsed)[codes]


def read_table(path: Path, renames: Renames) -> Table:
    try:
        if not path.is_file():
            raise InputError("there is no such file. Name a CSV file.")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"a log may have {MAX_BYTES:,} bytes. Drop the columns of text.")
        with path.open("rb") as file, _long_cells():
            digest = "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()
            file.seek(0)
            encoding = json.detect_encoding(file.peek())
            # Bytes of another encoding matter only in a cell that is read, which then says so.
            with io.TextIOWrapper(file, encoding, "surrogateescape", newline="") as text:
                return _table(_lines(text), renames, digest)
    except OSError as error:
        raise InputError(f"it cannot be read: {error.strerror or error}.") from None
    except UnicodeError:
        raise InputError("it is not text. Save it as CSV, in UTF-8.") from None


@contextmanager
def _long_cells() -> Iterator[None]:
    former = csv.field_size_limit(MAX_LINE)
    try:
        yield
    finally:
        csv.field_size_limit(former)


def _lines(text: io.TextIOWrapper) -> Iterator[str]:
    while line := text.readline(MAX_LINE + 1):
        if len(line) > MAX_LINE:
            raise InputError(f"a line may have {MAX_LINE:,} characters. Is it CSV?")
        yield line


def _header(lines: Sequence[str], renames: Renames) -> tuple[range, str, Header]:
    """The lines and separator that give the most of a shape's columns, or else the most cells.

    A heading in quotes may run over several lines.
    """
    short = [line if len(line) < _MAX_HEADER else "" for line in lines]
    found = []
    for index, separator in product(range(len(short)), _SEPARATORS):
        reader = csv.reader(short[index:], delimiter=separator, skipinitialspace=True)
        found += [
            (range(index, index + reader.line_num), separator, header)
            for header in headers(next(reader), renames)
            if sum(map(bool, header.cells)) > 1
        ]
    if not found or "\0" in lines[0] or lines[0].lstrip().startswith(("{", "[{")):
        raise InputError(
            f"no header is among its first {HEADER_WITHIN} rows. Save it as CSV, with commas, "
            "semicolons or tabs between the columns."
        )
    return max(found, key=lambda each: (each[2].fit, len(each[2].cells)))


def _table(text: Iterator[str], renames: Renames, digest: str) -> Table:
    lines = list(islice(text, HEADER_WITHIN))
    span, separator, header = _header(lines, renames)
    row = span.start + 1
    with values.under(f"row {row}"):
        places = header.places()
    width, rows = len(header.cells), array("i")
    columns = [(at, defaultdict[str, int](count().__next__), array("i")) for at in places.values()]
    # Strict, since a quote that is left open would swallow rows unseen.
    reader = csv.reader(
        chain(lines[span.stop :], text), delimiter=separator, skipinitialspace=True, strict=True
    )
    round_at = places["round"]
    try:
        for cells in reader:
            row += 1
            if len(cells) != width:
                cells = _fitted(cells, width, row)  # noqa: PLW2901
            if not cells[round_at].strip().isdecimal() and _holds_no_move(cells, header):
                continue
            if len(rows) == MAX_ROWS:
                raise InputError(f"a log may have {MAX_ROWS:,} rows. Split it by condition.")
            rows.append(row)
            for at, code, codes in columns:
                codes.append(code[cells[at]])
    except csv.Error as error:
        raise InputError(
            f"row {row + 1} is not CSV: {error}. Is a quote in it left open? Within quotes, "
            'write " twice.'
        ) from None
    if not rows:
        raise InputError(f"no moves are below the header in row {span.start + 1}.")
    read = {
        ours: (list(code), np.frombuffer(codes, np.int32))
        for ours, (_, code, codes) in zip(places, columns, strict=True)
    }
    return Table(digest, header, separator, places, np.frombuffer(rows, np.int32), read)


def _fitted(cells: list[str], width: int, row: int) -> list[str]:
    """Spreadsheets add or drop empty cells at a row's end."""
    if "".join(cells[width:]).strip():
        raise InputError(
            f"row {row} has {len(cells)} cells, and the header {width}. Put quotes around a cell "
            "that holds the separator, and give every column a heading."
        )
    return (cells + [""] * width)[:width]


def _holds_no_move(cells: Sequence[str], header: Header) -> bool:
    """An empty row, or the header again, as where files were joined."""
    stripped = [cell.strip().lstrip("\ufeff") for cell in cells]
    return not any(stripped) or stripped == header.cells
