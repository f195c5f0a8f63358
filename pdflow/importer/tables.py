"""Files of any format, and data frames, read as one table of text.

Libraries turn the bytes into rows. Only the log's own columns are kept, and each distinct cell
once, so that a long log fits in memory even if it holds whole prompts and replies. polars reads
only Parquet: for JSON, or to sort a log, it takes far more memory.
"""

import csv
import json
import math
import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, count, islice, product, starmap, takewhile
from pathlib import Path
from typing import Any, TextIO, TypeVar

import attrs
import numpy as np
from numpy.typing import NDArray

from pdflow import values
from pdflow.errors import InputError, suggest
from pdflow.importer.columns import BY_GAME, FILE, OTHER_SHAPES, Header, Options, Shape

T = TypeVar("T")
Codes = NDArray[np.int32]
Flags = NDArray[np.bool_]
Rows = Iterator[tuple[int, Any]]
"""Rows, each with its number as a spreadsheet or an editor shows it."""
Batches = Iterator[tuple[Sequence[int], Sequence[Any]]]
"""Some rows at a time, as their numbers and the rows. Python is slow cell by cell."""

MAX_BYTES = 2_000_000_000
MAX_ROWS = 5_000_000
MAX_LINE = 20_000_000
"""The most characters of a line of text, and of a cell."""
HEADER_WITHIN = 50
_MAX_HEADER = 100_000
_BATCH = 200
_SLICE = 50_000
"""The rows of a Parquet file that are in memory at once."""
_reader = partial(csv.reader, skipinitialspace=True)


@attrs.frozen(eq=False)
class Column:
    """A column as a list of cells, and which of them each row has."""

    cells: Sequence[str]
    codes: Codes

    def __getitem__(self, row: Any) -> str:
        return self.cells[int(self.codes[row])]

    def take(self, rows: NDArray[Any]) -> "Column":
        """Keep some rows, and only the cells that they have."""
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return Column([self.cells[code] for code in used.tolist()], codes.astype(np.int32))


@attrs.frozen(eq=False)
class Places:
    """The file and the row that each row of a table came from."""

    files: Column
    numbers: Codes

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: int | np.integer) -> str:
        """Give a row's number for a message, with its file if there are several."""
        file = f" of {self.files[index]}" if len(self.files.cells) > 1 else ""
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
    has_semicolons: bool = False

    def take(self, rows: NDArray[Any]) -> "Table":
        """Keep the rows that an array picks."""
        files = Column(self.rows.files.cells, self.rows.files.codes[rows])
        columns = {ours: column.take(rows) for ours, column in self.columns.items()}
        return attrs.evolve(self, columns=columns, rows=Places(files, self.rows.numbers[rows]))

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


def read_files(paths: Sequence[Path], options: Options) -> Table:
    """Read files as one table."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("a file is named twice, so its games would count twice. Keep one.")
    tables: list[Table] = []
    rows, stems = 0, set()
    for path in paths:
        with values.under(path):
            tables.append(table := _read_file(path, options))
            check_size(rows := rows + len(table.rows))
            if odd := table.columns.keys() ^ tables[0].columns.keys():
                raise InputError(
                    f"of this file and {paths[0]}, only one has the column {min(odd)!r}. Give all "
                    f"files the same columns, or leave it unread with --column {min(odd)}="
                )
            if path.stem in stems and FILE in table.headings.values():
                raise InputError(f"another file is named {path.stem!r} too. Rename one.")
            stems.add(path.stem)
    numbers = np.concatenate([each.rows.numbers for each in tables])
    return attrs.evolve(
        tables[0],
        columns={ours: _join([each.columns[ours] for each in tables]) for ours in table.columns},
        rows=Places(_join([each.rows.files for each in tables]), numbers),
        unread=list(dict.fromkeys(heading for each in tables for heading in each.unread)),
        has_semicolons=any(each.has_semicolons for each in tables),
    )


def _read_file(path: Path, options: Options) -> Table:
    try:
        if not path.is_file():
            raise InputError("there is no such file. Name a log, or several.")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"a log may have {MAX_BYTES:,} bytes. Drop columns of text.")
        return _FORMATS.get(path.suffix.lower(), _csv)(path, options)
    except OSError as error:
        raise InputError(f"it cannot be read: {error.strerror or error}.") from None
    except UnicodeError:
        raise InputError("it is not text. Save it in UTF-8.") from None


def _join(columns: Sequence[Column]) -> Column:
    cells: list[str] = []
    codes = []
    for column in columns:
        codes.append(column.codes + len(cells))
        cells += column.cells
    return Column(cells, np.concatenate(codes))


def read_rows(source: Any, options: Options) -> Table:
    """Read a list of dicts, or a data frame of pandas or polars."""
    path = Path("rows")
    if hasattr(source, "iter_rows"):
        rows = source.iter_rows()
    elif hasattr(source, "itertuples"):
        # After `groupby` or `set_index`, columns such as the game are levels of the index.
        source = source.reset_index([n for n in source.index.names if n and n not in source])
        rows = source.itertuples(index=False, name=None)
    elif isinstance(source, Iterable) and not isinstance(source, Mapping | bytes):
        records = list(source)
        return _records(path, options, lambda: _batches(enumerate(records, 1)))
    else:
        raise InputError("source will not do. Give a path, a list of dicts or a data frame.")
    return _table(path, _header(source.columns, options, "its columns"), enumerate(rows, 1))


def check_size(rows: int) -> None:
    """Refuse a log with too many rows, where each round of a game counts as one."""
    if rows > MAX_ROWS:
        raise InputError(f"a log may have {MAX_ROWS:,} rounds. Split it by condition.")


def _batches(rows: Rows) -> Batches:
    while batch := list(islice(rows, _BATCH)):
        numbers, contents = zip(*batch, strict=True)
        yield numbers, contents


def _table(path: Path, header: Header, rows: Rows) -> Table:
    """Check a header, and gather the log's columns from the rows below it."""
    sample = list(islice(rows, HEADER_WITHIN))
    header.check([list(map(_text, cells)) for _, cells in sample])
    numbers, codes = array("i"), {ours: array("i") for ours in header.found}
    code: dict[str, dict[object, int]] = {ours: defaultdict(count().__next__) for ours in codes}
    for numbered, lines in _batches(_body(header, chain(sample, rows))):
        columns = [*zip(*lines, strict=True), [path.stem] * len(lines)]
        for ours, places in header.found.items():
            cells: Iterable[object] = columns[places[0]]
            if header.is_numbered(ours):
                cells = map(_text, zip(*(columns[at] for at in places), strict=True))
            elif header.is_joined(ours):
                cells = map(_joined, *(columns[at] for at in places))
            elif header.shape is BY_GAME and ours in BY_GAME.moves:
                cells = map(partial(_listed, header.headings[ours]), numbered, cells)
            elif not set(map(type, cells)) <= {str, int}:
                cells = map(_text, cells)
            codes[ours].fromlist(list(map(code[ours].__getitem__, cells)))
        numbers.extend(numbered)
        check_size(len(numbers))
    return Table(
        shape=header.shape,
        columns={ours: Column([*map(str, code[ours])], np.asarray(codes[ours])) for ours in codes},
        headings=header.headings,
        rows=Places(Column([str(path)], np.zeros(len(numbers), np.int32)), np.asarray(numbers)),
        unread=header.unread,
    )


def _body(header: Header, rows: Rows) -> Rows:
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
        if str(cells[move]).strip().lstrip("\ufeff") in suspect:
            stripped = [_text(each).strip().lstrip("\ufeff") for each in cells]
            if not any(stripped) or stripped == header.cells:
                continue
        yield number, cells


def _joined(*cells: object) -> str:
    """Make one name of several cells, or none if a cell has none."""
    parts = [_text(cell).strip() for cell in cells]
    return "" if {"", "NA"} & set(parts) else " ".join(parts)


def _listed(heading: str, row: int, cell: object) -> str:
    """Write a game's moves as text. Refuse a number, which has dropped the zeros of 0011."""
    if type(cell) in (int, float) and _text(cell):
        raise InputError(
            f"row {row}, column {heading!r}: {_text(cell)} is stored as a number, and may have "
            "lost zeros at its start. Store a game's moves as text."
        )
    return _text(cell)


def _text(cell: Any) -> str:
    """Write a cell of any type as a CSV file would hold it."""
    if isinstance(cell, float):
        return "" if math.isnan(cell) else str(int(cell) if cell.is_integer() else cell)
    if cell is None or type(cell).__name__ == "NAType":  # pandas has an empty cell of its own
        return ""
    if isinstance(cell, (np.ndarray, np.generic)):
        return _text(cell.tolist())
    if isinstance(cell, (list, tuple)):
        return json.dumps(list(map(_text, cell)), ensure_ascii=False)
    return str(cell)


def _header(cells: Iterable[object], options: Options, place: str) -> Header:
    """Take a row as the header of the shape that it fits best."""
    texts = [_text(cell).strip() for cell in cells]
    headers = (Header(texts, shape, options, place) for shape in options.shapes)
    return max(headers, key=lambda header: header.fit)


# The formats


def _open(path: Path) -> TextIO:
    """Open a text file. Bytes of another encoding matter only in a cell that is read."""
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.peek())
    return path.open(encoding=encoding, errors="surrogateescape", newline="")


def _lines(text: TextIO) -> Iterator[str]:
    while line := text.readline(MAX_LINE + 1):
        if len(line) > MAX_LINE:
            raise InputError(f"a line may have {MAX_LINE:,} characters. Is it a log?")
        yield line


def _csv(path: Path, options: Options) -> Table:
    former = csv.field_size_limit(MAX_LINE)
    try:
        with _open(path) as text:
            top = list(islice(lines := _lines(text), HEADER_WITHIN))
            header, row, separator, below = _csv_header(top, options)
            # Strict, since a quote that is left open would swallow rows unseen.
            reader = _reader(chain(below, lines), delimiter=separator, strict=True)
            numbers = count(row + 1)
            table = _table(path, header, zip(numbers, reader, strict=False))
            return attrs.evolve(table, has_semicolons=separator == ";")
    except csv.Error as error:
        raise InputError(
            f"row {next(numbers) - 1} is not CSV: {error}. Is a quote in it left open? Within "
            'quotes, write " twice.'
        ) from None
    finally:
        csv.field_size_limit(former)


def _csv_header(top: list[str], options: Options) -> tuple[Header, int, str, list[str]]:
    """Try each line with each separator. Give the best header, its row and the lines below it."""
    short = [line if len(line) < _MAX_HEADER else "" for line in top]
    found = []
    for above, separator in product(range(len(top)), ",;\t|"):
        reader = _reader(short[above:], delimiter=separator)
        if sum(map(bool, cells := next(reader))) > 1:
            header = _header(cells, options, f"row {above + 1}")
            found.append((header, above + 1, separator, top[above + reader.line_num :]))
    if not found or "\0" in top[0] or re.match(r"\s*(\[\s*)?\{", "".join(short[:2])):
        raise InputError(
            f"no header is among its first {HEADER_WITHIN} rows. Save it as CSV, with commas, "
            "semicolons or tabs between the columns, or give it the ending of its format: "
            f"{', '.join(_FORMATS)}. {OTHER_SHAPES}"
        )
    return max(found, key=lambda each: each[0].fit)


def _workbook(path: Path, options: Options) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    found = []
    try:
        with CalamineWorkbook.from_path(path) as book:
            if options.sheet not in (None, *book.sheet_names):
                remedy = suggest(options.sheet or "", book.sheet_names)
                raise InputError(f"it has no sheet {options.sheet!r}. {remedy}")
            for name in [options.sheet] if options.sheet else book.sheet_names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                top = list(islice(rows := enumerate(sheet.iter_rows(), 1), HEADER_WITHIN))
                for row, cells in top:
                    header = _header(cells, options, f"sheet {name!r}, row {row}")
                    found.append((header, name, chain(top[row:], rows)))
    except CalamineError as error:
        raise InputError(
            f"it is not a workbook that can be read: {error}. If it is text, as z-Tree's .xls is, "
            "give it the ending .csv."
        ) from None
    if not found:
        raise InputError("no moves are in it: its sheets are empty.")
    if len(logs := {name: None for header, name, _ in found if header.is_complete}) > 1:
        raise InputError(
            f"several sheets hold a log: {', '.join(map(repr, logs))}. Name one with --sheet NAME."
        )
    header, _, below = max(found, key=lambda each: each[0].fit)
    return _table(path, header, below)


def _parquet(path: Path, options: Options) -> Table:
    import polars

    try:
        frame = polars.scan_parquet(path, glob=False)
        header = _header(frame.collect_schema(), options, "its columns")
        parts = (frame.slice(start, _SLICE).collect() for start in count(0, _SLICE))
        rows = chain.from_iterable(part.iter_rows() for part in takewhile(len, parts))
        return _table(path, header, enumerate(rows, 1))
    except polars.exceptions.PolarsError as error:
        raise InputError(f"it is not Parquet that can be read: {error}") from None


def _json(path: Path, options: Options) -> Table:
    """Read a list of records, or one record. JSON Lines often has this ending too."""
    try:
        with _open(path) as text:
            whole = json.load(text)
    except (ValueError, RecursionError) as error:
        if getattr(error, "msg", "") == "Extra data":
            return _json_lines(path, options)
        raise InputError(f"it is not JSON: {error}. Mend it there.") from None
    records = whole if isinstance(whole, list) else [whole]
    return _records(path, options, lambda: _batches(enumerate(records, 1)))


def _json_lines(path: Path, options: Options) -> Table:
    def batches() -> Batches:
        text.seek(0)
        filled = (row for row in enumerate(_lines(text), 1) if not row[1].isspace())
        for numbers, lines in _batches(filled):
            yield numbers, _parse_lines(numbers, lines)

    with _open(path) as text:
        return _records(path, options, batches)


def _parse_lines(numbers: Sequence[int], lines: Sequence[str]) -> list[object]:
    """Parse lines of JSON as one list, which takes half the time, or singly to find a fault."""
    with suppress(ValueError, RecursionError):
        if len(records := list(json.loads(f"[{','.join(lines)}]"))) == len(lines):
            return records
    records = []
    for number, line in zip(numbers, lines, strict=True):
        try:
            records.append(json.loads(line.lstrip("\ufeff")))
        except (ValueError, RecursionError) as error:
            raise InputError(f"row {number} is not JSON: {getattr(error, 'msg', error)}.") from None
    return records


def _records(path: Path, options: Options, batches: Callable[[], Batches]) -> Table:
    """Read records, of which any may lack some keys."""

    def read(leading: int | None) -> Table:
        keys = dict.fromkeys(key for each in islice(batches(), leading) for key in _keys(*each))
        if not keys:
            raise InputError("no moves are in it.")
        rows = chain.from_iterable(starmap(partial(_cells, keys), batches()))
        return _table(path, _header(keys, options, "its keys"), rows)

    # If the first records show all the keys, the others need not be parsed twice.
    with suppress(InputError):
        return read(1)
    return read(None)


def _keys(numbers: Sequence[int], records: Sequence[Any]) -> dict[object, object]:
    keys: dict[object, object] = {}
    for number, record in zip(numbers, records, strict=True):
        if not isinstance(record, (dict, Mapping)):  # the first test is the quick one
            raise InputError(f"row {number} is not a record with named fields. {OTHER_SHAPES}")
        keys.update(record)
    return keys


def _cells(keys: Mapping[object, None], numbers: Sequence[int], records: Sequence[Any]) -> Rows:
    if _keys(numbers, records).keys() - keys.keys():
        raise InputError("a record has a key that the first ones lack.")
    columns = ([record.get(key) for record in records] for key in keys)
    return zip(numbers, zip(*columns, strict=True), strict=True)


_FORMATS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), _workbook),
    ".json": _json,
    **dict.fromkeys((".jsonl", ".ndjson"), _json_lines),
    ".parquet": _parquet,
}
"""The reader for each ending. Any other file is CSV."""
