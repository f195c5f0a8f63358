"""Import a log: check the options, read and check the whole log, then write its folder."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import nullcontext, suppress
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Any

import attrs

from pdflow import values
from pdflow.errors import InputError, RecordError
from pdflow.games.matrix import Matrix
from pdflow.importer.columns import FILE, Options, check_renames
from pdflow.importer.games import games_of, payment, sort
from pdflow.importer.rounds import LABELS, Labels, fold_label, in_order, keep_moves, read_rounds
from pdflow.importer.tables import Table, read_files, read_rows
from pdflow.runs.logs import Log, LoggedCondition, LoggedGame, LogSource
from pdflow.runs.stored import IMPORTED, StoredRun
from pdflow_cache.canonical import to_json
from pdflow_replay.folder import MANIFEST, RunFolder, Subject
from pdflow_replay.writer import RunWriter, claim


@attrs.frozen(kw_only=True)
class Imported:
    """A summary of what an import read and wrote."""

    digest: str
    source: LogSource
    games: int
    players: int
    has_points: bool
    unread: Sequence[str]
    """The headings of the columns that were not read."""
    warnings: Sequence[str]


def import_log(
    source: object,
    out: Path,
    *,
    columns: Iterable[tuple[str, str]] = (),
    labels: str | Sequence[object] | None = None,
    payoffs: str | Sequence[float] | None = None,
    lower_is_better: bool | None = None,
    sheet: str | None = None,
    command: Sequence[str] = (),
) -> Imported:
    """Write a folder from a path, a list of paths, a list of dicts or a data frame.

    The options are those of `pdflow import`, and `command` is as `Options` has it.
    """
    with values.under("--column" if command else "columns"):
        options = Options(check_renames(columns), sheet, labels is not None, command)
    with values.under("--labels" if command else "labels"):
        words = LABELS if labels is None else _labels(labels)
    with values.under("--payoffs" if command else "payoffs"):
        matrix = None if payoffs is None else _payoffs(payoffs)
    table, digest, files = _read(source, options)
    all_rows = len(table.rows)
    with values.under(table.rows.names[0]) if len(files) == 1 else nullcontext():
        table = keep_moves(table, words)
        rows = len(table.rows)
        rounds, table = read_rounds(table, words)
        headings, unread = dict(table.headings), table.unread
        del table  # the largest logs need its memory
        order = sort(rounds)
        paid = payment(rounds, order, matrix, lower_is_better)
    conditions = zip(rounds.condition.names[1:], paid.matrices, strict=True)
    log = Log(
        tuple(LoggedCondition(name, each.cells if each else None) for name, each in conditions),
        paid.has_points,
        bool(lower_is_better),
    )
    record = LogSource(
        digest=digest,
        rows=rows,
        columns=headings,
        labels=dict(words),
        payoffs=matrix.payoffs(1) if matrix else None,
        lower_is_better=lower_is_better,
        files=files if len(files) > 1 or FILE in headings.values() else (),
        sheet=sheet,
        left_out=all_rows - rows,
    )
    digest, games = _write(out, log, record, games_of(rounds, order, paid.matrices))
    return Imported(
        digest=digest,
        source=record,
        games=games,
        players=len(set(rounds.players.codes[rounds.counted].tolist())),
        has_points=paid.has_points,
        unread=unread,
        warnings=paid.warnings,
    )


def _words(given: object) -> list[str]:
    """Split an option that is a list in Python, and words with commas in a command."""
    if isinstance(given, str):
        return [word.strip() for word in given.split(",")]
    return [str(each).strip() for each in given] if isinstance(given, list | tuple) else []


def _labels(given: object) -> Labels:
    words = list(map(fold_label, _words(given)))
    if len(words) != 2 or not all(words) or words[0] == words[1]:
        raise InputError(
            f"{given!r} will not do. Give the log's word for cooperating, then its word for "
            "defecting, such as J,F."
        )
    return dict(zip(words, "CD", strict=True))


def _payoffs(given: object) -> Matrix:
    try:
        reward, sucker, temptation, punishment = map(float, _words(given))
    except ValueError:
        raise InputError(
            f"{given!r} will not do. Give the reward, sucker's payoff, temptation and punishment, "
            "such as 3,0,5,1."
        ) from None
    return Matrix.symmetric(*map(values.points, (reward, sucker, temptation, punishment)))


def _read(source: object, options: Options) -> tuple[Table, str, tuple[tuple[str, str], ...]]:
    """Read a source. Give its digest too, and the name and digest of each of its files."""
    listed: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if not listed or not all(isinstance(each, str | PathLike) for each in listed):
        return *read_rows(source, options), ()
    # In the order of their names, since shells differ in the order that they give.
    paths = sorted(map(values.user_path, listed), key=lambda p: (p.parent, in_order(p.stem), p))
    table, digests = read_files(paths, options)
    files = tuple((_stored_name(path), each) for path, each in zip(paths, digests, strict=True))
    of_all = "sha256:" + hashlib.sha256("".join(digests).encode()).hexdigest()
    return table, of_all if len(paths) > 1 else digests[0], files


def _stored_name(path: Path) -> str:
    return path.name.encode(errors="replace").decode()


def _write(out: Path, log: Log, source: LogSource, games: Iterable[LoggedGame]) -> tuple[str, int]:
    """Write the folder, unless it holds this very import. Give its digest and number of games."""
    subject, count = Subject(to_json(log), {}, 1, IMPORTED), 0
    _refuse_another(out, source)
    with claim(out, subject, (Exception,)) as finished:
        if finished:
            _refuse_another(out, source)  # another process may have been here since
            return StoredRun(out).digest, sum(1 for _ in games)
        versions = {each.name: each.version for each in metadata.distributions(name="pdflow")}
        with RunWriter(out, subject, versions, to_json(source)) as writer:
            for game in games:
                writer.add_game(to_json(game))
                count += 1
            return writer.finish(), count


def _refuse_another(out: Path, source: LogSource) -> None:
    if (out / MANIFEST).exists():
        with suppress(RecordError):  # `claim` says what is wrong with it
            there = RunFolder(out, kind=None, unfinished=True).manifest
            if there.kind == IMPORTED and there.source != to_json(source):
                raise InputError(
                    f"{out} holds an import of another file, or of this one with other flags. It "
                    "is never overwritten, so change --out or remove it."
                )
