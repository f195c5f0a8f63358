"""Files of any format, and data frames, read as one table of text.

Libraries turn the bytes into rows. Only the log's own columns are kept, and each distinct cell
once, so that a long log fits in memory even if it holds whole prompts and replies.
"""

import csv
import hashlib
import io
import json
import math
import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, count, islice, product, takewhile
from pathlib import Path
from typing import Any, TypeVar

import attrs
import numpy as np
from numpy.typing import NDArray

from pdflow import values
from pdflow.errors import InputError, suggest
from pdflow.importer.columns import BY_GAME, FILE, OTHER_SHAPES, Header, Options, Shape, best_header

T = TypeVar("T")
Codes = NDArray[np.int32]
Flags = NDArray[np.bool_]
Rows = Iterator[tuple[int, Sequence[Any]]]
"""Rows of cells, each with its number as a spreadsheet or an editor shows it."""

MAX_BYTES = 2_000_000_000
MAX_ROWS = 5_000_000
MAX_LINE = 20_000_000
"""The most characters of a line of text, and of a cell."""
HEADER_WITHIN = 50
_MAX_HEADER = 100_000
_BATCH = 200
_SLICE = 100_000
"""The rows of a Parquet file that are in memory at once."""


@attrs.frozen(eq=False)
class Column:
    """A column as its distinct cells, and which of them each row has."""

    cells: Sequence[str]
    codes: Codes

    def take(self, rows: NDArray[Any]) -> "Column":
        """Keep some rows, and only the cells that they have."""
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return Column([self.cells[code] for code in used.tolist()], codes.astype(np.int32))


@attrs.frozen(eq=False)
class Places:
    """The file and the row that each row of a table came from."""

    names: Sequence[str]
    files: Codes
    numbers: Codes

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: int | np.integer) -> str:
        """Give a row's number for a message, with its file if there are several."""
        file = f" of {self.names[self.files[index]]}" if len(self.names) > 1 else ""
        return f"{self.numbers[index]}{file}"


@attrs.frozen(kw_only=True, eq=False)
class Table:
    """The columns of a log, by our names for them."""

    shape: Shape
    columns: Mapping[str, Column]
    headings: Mapping[str, str]
    rows: Places
    unread: Sequence[str]
    """The headings of the other columns."""
    has_semicolons: bool

    def take(self, rows: NDArray[Any]) -> "Table":
        """Keep the rows that an array picks."""
        return attrs.evolve(
            self,
            columns={ours: column.take(rows) for ours, column in self.columns.items()},
            rows=Places(self.rows.names, self.rows.files[rows], self.rows.numbers[rows]),
        )

    def error(self, index: int | np.integer, ours: str, fault: object) -> InputError:
        """Make the error for one cell."""
        return InputError(f"row {self.rows[index]}, column {self.headings[ours]!r}: {fault}")

    def read(self, ours: str, parse: Callable[[str], T]) -> tuple[list[T], Codes]:
        """Parse a column's distinct cells, and say which of them each row has."""
        column = self.columns[ours]
        parsed: list[T] = []
        try:
            for cell in column.cells:
                parsed.append(parse(cell.strip()))
        except InputError as error:
            nested = f" {OTHER_SHAPES}" if cell.startswith(("[", "{")) else ""
            row = np.argmax(column.codes == len(parsed))
            raise self.error(row, ours, f"{error}{nested}") from None
        return parsed, column.codes

    def values(self, ours: str, parse: Callable[[str], object]) -> NDArray[Any]:
        """Parse a column into one value for each row."""
        parsed, codes = self.read(ours, parse)
        return np.array(parsed)[codes]


@attrs.frozen
class _Sheet:
    """A header, and the rows below it."""

    header: Header
    rows: Rows
    place: str = "its keys"
    separator: str = ""
    """The mark between the cells of a text file. Other formats have cells of any type."""


def read_files(paths: Sequence[Path], options: Options) -> tuple[Table, list[str]]:
    """Read files as one table, and give the digest of each."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("a file is named twice, so its games would count twice. Keep one.")
    gathered, digests = _Gatherer(options), []
    for path in paths:
        with values.under(path):
            try:
                if not path.is_file():
                    raise InputError("there is no such file. Name a log, or several.")
                if path.stat().st_size > MAX_BYTES:
                    raise InputError(f"a log may have {MAX_BYTES:,} bytes. Drop columns of text.")
                with path.open("rb") as file:
                    digests.append("sha256:" + hashlib.file_digest(file, "sha256").hexdigest())
                with _FORMATS.get(path.suffix.lower(), _csv)(path, options) as sheet:
                    gathered.add(sheet, path)
            except OSError as error:
                raise InputError(f"it cannot be read: {error.strerror or error}.") from None
            except UnicodeError:
                raise InputError("it is not text. Save it in UTF-8.") from None
    return gathered.table(), digests


def read_rows(source: Any, options: Options) -> tuple[Table, str]:
    """Read a list of dicts, or a data frame of pandas or polars. Give the digest of its cells."""
    if hasattr(source, "iter_rows") or hasattr(source, "itertuples"):
        sheet = _frame(source, options)
    elif isinstance(source, Iterable) and not isinstance(source, Mapping | bytes):
        records = list(source)
        sheet = _records(lambda: enumerate(records, 1), options)
    else:
        raise InputError("source will not do. Give a path, a list of dicts or a data frame.")
    gathered = _Gatherer(options)
    gathered.add(sheet, Path("rows"))
    table, digest = gathered.table(), hashlib.sha256()
    for column in table.columns.values():
        digest.update(json.dumps(column.cells).encode() + column.codes.astype("<i4").tobytes())
    return table, "sha256:" + digest.hexdigest()


class _Gatherer:
    """The columns of one sheet after another."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._paths: list[Path] = []
        self._sizes: list[int] = []
        self._numbers = array("i")
        self._columns: dict[str, tuple[dict[str, int], array[int]]] = {}
        self._headings: dict[str, str] = {}
        self._unread: dict[str, None] = {}
        self._file_names: set[str] = set()
        self._has_semicolons = False

    def add(self, sheet: _Sheet, path: Path) -> None:
        header, start = sheet.header, len(self._numbers)
        sample = list(islice(sheet.rows, HEADER_WITHIN))
        with values.under(sheet.place):
            header.check(self._options, [list(map(_text, cells)) for _, cells in sample])
        places = header.found
        self._admit(header, path)
        self._has_semicolons |= sheet.separator == ";"
        rows = _body(chain(sample, sheet.rows), header)
        # Column by column, a batch at a time, is faster than cell by cell.
        while batch := list(islice(rows, _BATCH)):
            numbers, lines = zip(*batch, strict=True)
            columns = [*zip(*lines, strict=True), [path.stem] * len(batch)]
            for ours, (code, codes) in self._columns.items():
                cells: Iterable[Any] = columns[places[ours][0]]
                if header.is_numbered(ours):
                    cells = map(_text, zip(*(columns[at] for at in places[ours]), strict=True))
                elif not sheet.separator:
                    if header.shape is BY_GAME and ours in BY_GAME.moves:
                        _refuse_numbers(zip(numbers, cells, strict=True), self._headings[ours])
                    cells = map(str if set(map(type, cells)) <= {str, int} else _text, cells)
                codes.fromlist(list(map(code.__getitem__, cells)))
            self._numbers.extend(numbers)
            if len(self._numbers) > MAX_ROWS:
                raise InputError(f"a log may have {MAX_ROWS:,} rows. Split it by condition.")
        self._paths.append(path)
        self._sizes.append(len(self._numbers) - start)

    def _admit(self, header: Header, path: Path) -> None:
        """Take the first file's columns, and hold the other files to them."""
        places, cells = header.found, [*header.cells, FILE]
        if not self._paths:
            self._shape = header.shape
            for ours, at in places.items():
                self._columns[ours] = defaultdict(count().__next__), array("i")
                numbered = header.is_numbered(ours)
                self._headings[ours] = header.renames[ours] if numbered else cells[at[0]]
        if odd := sorted(places.keys() ^ self._columns.keys()):
            raise InputError(
                f"of this file and {self._paths[0]}, only one has the column {odd[0]!r}. Give all "
                f"files the same columns, or leave it unread with --column {odd[0]}="
            )
        if [len(header.cells)] in places.values() and path.stem in self._file_names:
            raise InputError(f"another file is named {path.stem!r} too. Rename one.")
        self._file_names.add(path.stem)
        self._unread |= dict.fromkeys(header.unread)

    def table(self) -> Table:
        files = np.repeat(np.arange(len(self._sizes), dtype=np.int32), self._sizes)
        return Table(
            shape=self._shape,
            columns={
                ours: Column(list(code), np.frombuffer(codes, np.int32))
                for ours, (code, codes) in self._columns.items()
            },
            headings=self._headings,
            rows=Places(list(map(str, self._paths)), files, np.frombuffer(self._numbers, np.int32)),
            unread=list(self._unread),
            has_semicolons=self._has_semicolons,
        )


def _body(rows: Rows, header: Header) -> Rows:
    """Fit rows to the header. Skip empty ones, and the header again, as where files were joined."""
    width = len(header.cells)
    move = min(header.found[header.shape.moves[0]][0], width - 1)
    suspect = "", header.cells[move]
    for number, row in rows:
        cells = row
        if len(cells) != width:
            # Spreadsheets add or drop empty cells at a row's end.
            if "".join(cells[width:]).strip():
                raise InputError(
                    f"row {number} has {len(cells)} cells, and the header {width}. Put quotes "
                    "around a cell that holds the separator, and give every column a heading."
                )
            cells = [*cells, *[""] * width][:width]
        if isinstance(cell := cells[move], str) and cell.strip().lstrip("\ufeff") in suspect:
            stripped = [_text(each).strip().lstrip("\ufeff") for each in cells]
            if not any(stripped) or stripped == header.cells:
                continue
        yield number, cells


def _refuse_numbers(cells: Iterable[tuple[int, object]], heading: str) -> None:
    """Refuse a game's moves that were stored as a number, which drops the zeros of 0011."""
    for number, cell in cells:
        if type(cell) in (int, float) and _text(cell):
            raise InputError(
                f"row {number}, column {heading!r}: {_text(cell)} is stored as a number, and may "
                "have lost zeros at its start. Store a game's moves as text."
            )


def _text(cell: Any) -> str:
    """Write a cell of any type as a CSV file would hold it."""
    if isinstance(cell, str | int):
        return str(cell)
    if isinstance(cell, float):
        return "" if math.isnan(cell) else str(int(cell) if cell.is_integer() else cell)
    if cell is None or type(cell).__name__ == "NAType":  # pandas has an empty cell of its own
        return ""
    if isinstance(cell, np.ndarray | np.generic):
        return _text(cell.tolist())
    if isinstance(cell, list | tuple):
        return json.dumps(list(map(_text, cell)), ensure_ascii=False)
    return str(cell)


# The formats


def _rank(header: Header) -> tuple[bool, int, int]:
    """Rank rows as the header: by the log's columns that they have, or else by their cells."""
    return *header.fit, sum(map(bool, header.cells))


@contextmanager
def _lines(path: Path) -> Iterator[Iterator[str]]:
    """Open a text file. Bytes of another encoding matter only in a cell that is read."""

    def lines() -> Iterator[str]:
        while line := text.readline(MAX_LINE + 1):
            if len(line) > MAX_LINE:
                raise InputError(f"a line may have {MAX_LINE:,} characters. Is it a log?")
            yield line

    with path.open("rb") as file:
        encoding = json.detect_encoding(file.peek())
        with io.TextIOWrapper(file, encoding, "surrogateescape", newline="") as text:
            yield lines()


@contextmanager
def _csv(path: Path, options: Options) -> Iterator[_Sheet]:
    former = csv.field_size_limit(MAX_LINE)
    try:
        with _lines(path) as lines:
            top = list(islice(lines, HEADER_WITHIN))
            header, span, separator = _csv_header(top, options)
            rows = _csv_rows(chain(top[span.stop :], lines), separator, span.start + 1)
            yield _Sheet(header, rows, f"row {span.start + 1}", separator)
    finally:
        csv.field_size_limit(former)


def _csv_header(lines: Sequence[str], options: Options) -> tuple[Header, range, str]:
    """Find the header, its lines and the separator. A heading in quotes may have several lines."""
    short = [line if len(line) < _MAX_HEADER else "" for line in lines]
    found = []
    for index, separator in product(range(len(short)), ",;\t|"):
        reader = csv.reader(short[index:], delimiter=separator, skipinitialspace=True)
        if sum(map(bool, cells := next(reader))) > 1:
            span = range(index, index + reader.line_num)
            found.append((best_header(cells, options.renames), span, separator))
    if not found or "\0" in lines[0] or re.match(r"\s*(\[\s*)?\{", "".join(short[:2])):
        raise InputError(
            f"no header is among its first {HEADER_WITHIN} rows. Save it as CSV, with commas, "
            "semicolons or tabs between the columns, or give it the ending of its format: "
            f"{', '.join(_FORMATS)}. {OTHER_SHAPES}"
        )
    return max(found, key=lambda each: _rank(each[0]))


def _csv_rows(lines: Iterable[str], separator: str, above: int) -> Rows:
    numbers = count(above + 1)
    # Strict, since a quote that is left open would swallow rows unseen.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        yield from zip(numbers, reader, strict=False)
    except csv.Error as error:
        raise InputError(
            f"row {next(numbers) - 1} is not CSV: {error}. Is a quote in it left open? Within "
            'quotes, write " twice.'
        ) from None


@contextmanager
def _workbook(path: Path, options: Options) -> Iterator[_Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook

    sheets = {}
    try:
        with CalamineWorkbook.from_path(path) as book:
            if options.sheet not in (None, *book.sheet_names):
                remedy = suggest(options.sheet or "", book.sheet_names)
                raise InputError(f"it has no sheet {options.sheet!r}. {remedy}")
            for name in [options.sheet] if options.sheet else book.sheet_names:
                page = book.get_sheet_by_name(name, load_merged_cells=False)
                if rows := page.to_python(skip_empty_area=False):
                    top = [list(map(_text, row)) for row in rows[:HEADER_WITHIN]]
                    header = max((best_header(row, options.renames) for row in top), key=_rank)
                    at = [[cell.strip() for cell in row] for row in top].index(list(header.cells))
                    below = enumerate(rows[at + 1 :], at + 2)
                    sheets[name] = _Sheet(header, below, f"sheet {name!r}, row {at + 1}")
    except CalamineError as error:
        raise InputError(f"it is not a workbook that can be read: {error}.") from None
    if not sheets:
        raise InputError("no moves are in it: its sheets are empty.")
    if len(logs := [name for name, sheet in sheets.items() if sheet.header.fit[0]]) > 1:
        raise InputError(
            f"several sheets hold a log: {', '.join(map(repr, logs))}. Name one with --sheet NAME."
        )
    yield max(sheets.values(), key=lambda sheet: _rank(sheet.header))


@contextmanager
def _parquet(path: Path, options: Options) -> Iterator[_Sheet]:
    import polars

    try:
        frame = polars.scan_parquet(path, glob=False)
        header = best_header(frame.collect_schema().names(), options.renames)
        parts = (frame.slice(start, _SLICE).collect() for start in count(0, _SLICE))
        rows = chain.from_iterable(part.iter_rows() for part in takewhile(len, parts))
        yield _Sheet(header, enumerate(rows, 1), "its columns")
    except polars.exceptions.PolarsError as error:
        raise InputError(f"it is not Parquet that can be read: {error}") from None


def _frame(frame: Any, options: Options) -> _Sheet:
    rows = frame.iter_rows() if hasattr(frame, "iter_rows") else frame.itertuples(False, None)
    header = best_header(list(map(_text, frame.columns)), options.renames)
    return _Sheet(header, enumerate(rows, 1), "its columns")


@contextmanager
def _json(path: Path, options: Options) -> Iterator[_Sheet]:
    """Read a list of records, or one record. JSON Lines often has this ending too."""
    try:
        whole = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        if getattr(error, "msg", "") != "Extra data":
            raise InputError(f"it is not JSON: {error}. Mend it there.") from None
        with _json_lines(path, options) as sheet:
            yield sheet
    else:
        records = whole if isinstance(whole, list) else [whole]
        yield _records(lambda: enumerate(records, 1), options)


@contextmanager
def _json_lines(path: Path, options: Options) -> Iterator[_Sheet]:
    def records() -> Iterator[tuple[int, object]]:
        with _lines(path) as lines:
            for number, line in enumerate(lines, 1):
                try:
                    if line.strip():
                        yield number, json.loads(line.lstrip("\ufeff"))
                except (ValueError, RecursionError) as error:
                    fault = getattr(error, "msg", error)
                    raise InputError(f"row {number} is not JSON: {fault}.") from None

    yield _records(records, options)


def _records(records: Callable[[], Iterator[tuple[int, Any]]], options: Options) -> _Sheet:
    """Go through numbered records twice: first for their keys, since any may lack some."""
    keys: dict[object, object] = {}
    for number, record in records():
        if not isinstance(record, Mapping):
            raise InputError(f"row {number} is not a record with named fields. {OTHER_SHAPES}")
        keys.update(record)
    if not keys:
        raise InputError("no moves are in it.")
    rows = ((number, list(map(record.get, keys))) for number, record in records())
    return _Sheet(best_header(list(map(_text, keys)), options.renames), rows)


_FORMATS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), _workbook),
    ".json": _json,
    **dict.fromkeys((".jsonl", ".ndjson"), _json_lines),
    ".parquet": _parquet,
}
"""The reader for each ending. Any other file is CSV."""
