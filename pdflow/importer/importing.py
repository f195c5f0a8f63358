"""Import a log: check the options, read and check the whole log, then write its folder."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import nullcontext, suppress
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from pdflow import values
from pdflow.errors import InputError, RecordError
from pdflow.games.matrix import Matrix
from pdflow.importer.columns import FILE, Options, check_renames
from pdflow.importer.games import games_of, payment, sort
from pdflow.importer.rounds import LABELS, Labels, fold_label, in_order, keep_moves, read_rounds
from pdflow.importer.tables import Table, read_files, read_rows
from pdflow.presentation.text import counted
from pdflow.runs.logs import Log, LoggedGame, LogSource
from pdflow.runs.stored import IMPORTED, StoredRun
from pdflow_cache.canonical import text_sha256, to_json
from pdflow_replay.folder import MANIFEST, RunFolder, Subject
from pdflow_replay.writer import RunWriter, claim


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
) -> tuple[list[str], list[str]]:
    """Write a folder from a path, a list of paths, a list of dicts or a data frame.

    The options are those of `pdflow import`, and `command` is as `Options` has it. Give the lines
    of a summary, and any warnings.
    """
    with values.under("--column"):
        options = Options(check_renames(columns), sheet, labels is not None, command)
    with values.under("--labels"):
        words = LABELS if labels is None else _labels(labels)
    with values.under("--payoffs"):
        matrix = None if payoffs is None else _payoffs(payoffs)
    table, digest, files = _read(source, options)
    all_rows = len(table.rows)
    with values.under(table.rows.files.cells[0]) if len(files) == 1 else nullcontext():
        table = keep_moves(table, words)
        named = [part for heading in table.headings.values() for part in heading.split("+")]
        record = LogSource(
            digest=digest,
            rows=len(table.rows),
            columns=dict(table.headings),
            labels=dict(words),
            payoffs=matrix.payoffs(1) if matrix else None,
            lower_is_better=lower_is_better,
            files=files if len(files) > 1 or FILE in named else (),
            sheet=sheet,
            left_out=all_rows - len(table.rows),
        )
        rounds, unread = read_rounds(table, words), table.unread
        del table  # the largest logs need its memory
        order = sort(rounds)
        log, warnings = payment(rounds, order, matrix, lower_is_better)
    games = counted(_write(out, log, record, games_of(rounds, order, log)), "game")
    players = counted(len(np.unique(rounds.players.codes[rounds.counted])), "player")
    summary = [f"Imported {counted(record.rows, 'row')}: {games} of {players}."]
    if record.left_out:
        shown = summary if command else warnings  # a call from Python prints no summary
        shown.append(f"Left out {counted(record.left_out, 'row')} with no move.")
    if unread:
        summary.append(f"Columns not read: {', '.join(unread)}.")
    if not log.has_points:
        summary.append("It has no points. For figures of points, give --payoffs.")
    return summary, warnings


_ARGUMENTS = {
    r"^--column:": "columns:",
    r"^--(labels|payoffs):": r"\1:",
    r" --column (\w+)=(\w*) --column (\w+)=(\w*)": r" columns={'\1': '\2', '\3': '\4'}",
    r" --column (\w+)=([\w+]*)": r" columns={'\1': '\2'}",
    r" --column\b": " `columns`",
    r" --labels J,F": " labels=('J', 'F')",
    r" --payoffs R,S,T,P": " payoffs=(R, S, T, P)",
    r" --sheet NAME": " sheet='NAME'",
    r" --(labels|payoffs|out)\b": r" `\1`",
    r" --lower-is-better": " lower_is_better=True",
    r" --higher-is-better": " lower_is_better=False",
}


def for_python(message: str) -> str:
    """Write the flags that a message names as the arguments of `pdflow.import_log`."""
    for flag, argument in _ARGUMENTS.items():
        message = re.sub(flag, argument, message)
    return message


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
        table, whole = read_rows(source, options), hashlib.sha256()
        for column in table.columns.values():
            whole.update(json.dumps(column.cells).encode() + column.codes.astype("<i4").tobytes())
        return table, "sha256:" + whole.hexdigest(), ()
    # In the order of their names, since shells differ in the order that they give.
    paths = sorted(map(values.user_path, listed), key=lambda p: (p.parent, in_order(p.stem), p))
    table, files = read_files(paths, options), tuple(map(_name_and_digest, paths))
    digests = "".join(digest for _, digest in files)
    return table, "sha256:" + text_sha256(digests) if len(files) > 1 else digests, files


def _name_and_digest(path: Path) -> tuple[str, str]:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return path.name.encode(errors="replace").decode(), f"sha256:{digest}"


def _write(out: Path, log: Log, source: LogSource, games: Iterable[LoggedGame]) -> int:
    """Write the folder, unless it holds this very import. Give its number of games."""
    subject, count = Subject(to_json(log), {}, 1, IMPORTED), 0
    _refuse_another(out, source)
    with claim(out, subject, (Exception,)) as finished:
        if finished:
            _refuse_another(out, source)  # another process may have been here since
            StoredRun(out)  # checks its digests
            return sum(1 for _ in games)
        versions = {each.name: each.version for each in metadata.distributions(name="pdflow")}
        with RunWriter(out, subject, versions, to_json(source)) as writer:
            for game in games:
                writer.add_game(to_json(game))
                count += 1
            writer.finish()
    return count


def _refuse_another(out: Path, source: LogSource) -> None:
    if (out / MANIFEST).exists():
        with suppress(RecordError):  # `claim` says what is wrong with it
            there = RunFolder(out, kind=None, unfinished=True).manifest
            if there.kind == IMPORTED and there.source != to_json(source):
                raise InputError(
                    f"{out} holds an import of another file, or of this one with other options. It "
                    "is never overwritten, so change --out or remove it."
                )
