"""Importing a log into a folder."""

from contextlib import suppress
from importlib import metadata
from pathlib import Path

import attrs

from pdflow import values
from pdflow.errors import InputError, RecordError
from pdflow.games.matrix import Matrix
from pdflow.importer.cells import Labels
from pdflow.importer.columns import Renames
from pdflow.importer.games import games_of, sort
from pdflow.importer.points import payment
from pdflow.importer.rounds import rounds_of
from pdflow.importer.table import read_table
from pdflow.runs.logs import Log, LoggedCondition, LogSource
from pdflow.runs.stored import IMPORTED, StoredRun
from pdflow_cache.canonical import to_json
from pdflow_replay.folder import MANIFEST, RunFolder, Subject
from pdflow_replay.writer import RunWriter, claim


@attrs.frozen(kw_only=True)
class Imported:
    digest: str
    source: LogSource
    games: int
    players: int
    has_points: bool
    unread: list[str]
    """The headings of the columns that were not read."""
    warnings: list[str]


def import_log(
    file: Path,
    out: Path,
    renames: Renames,
    labels: Labels,
    payoffs: Matrix | None,
    lower_is_better: bool | None,
) -> Imported:
    """The whole file is checked before anything is written."""
    with values.under(file):
        table = read_table(file, renames)
        rounds = rounds_of(table, labels)
        order = sort(rounds)
        paid = payment(rounds, order, payoffs, lower_is_better)
    conditions = zip(rounds.condition.names[1:], paid.matrices, strict=True)
    log = Log(
        tuple(LoggedCondition(name, m.cells if m else None) for name, m in conditions),
        paid.has_points,
        bool(lower_is_better),
    )
    source = LogSource(
        digest=table.digest,
        rows=len(table.rows),
        columns={ours: table.heading(ours) for ours in table.places},
        labels=dict(labels),
        payoffs=payoffs.payoffs(1) if payoffs else None,
        lower_is_better=lower_is_better,
    )
    unread, games = table.unread, games_of(rounds, order, paid.matrices)
    del table  # the largest logs need its memory
    subject, count = Subject(to_json(log), {}, 1, IMPORTED), 0
    _refuse_another(out, source)
    with claim(out, subject, (Exception,)) as finished:
        if finished:
            _refuse_another(out, source)  # another process may have been here since
            digest, count = StoredRun(out).digest, sum(1 for _ in games)
        else:
            versions = {each.name: each.version for each in metadata.distributions(name="pdflow")}
            with RunWriter(out, subject, versions, to_json(source)) as writer:
                for game in games:
                    writer.add_game(to_json(game))
                    count += 1
                digest = writer.finish()
    return Imported(
        digest=digest,
        source=source,
        games=count,
        players=len(set(rounds.players.codes[rounds.counted].tolist())),
        has_points=paid.has_points,
        unread=unread,
        warnings=paid.warnings,
    )


def _refuse_another(out: Path, source: LogSource) -> None:
    if (out / MANIFEST).exists():
        with suppress(RecordError):  # `claim` says what is wrong with it
            there = RunFolder(out, kind=None, unfinished=True).manifest
            if there.kind == IMPORTED and there.source != to_json(source):
                raise InputError(
                    f"{out} holds an import of another file, or of this one with other flags. It "
                    "is never overwritten, so change --out or remove it."
                )
