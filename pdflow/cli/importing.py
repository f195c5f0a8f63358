"""`pdflow import`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from pdflow import values
from pdflow.cli.shared import expanded
from pdflow.errors import InputError
from pdflow.terminal import visible, warn


def import_(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A CSV file of moves.", callback=expanded)
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.", callback=expanded)],
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="OURS=THEIRS", help="The log's heading for a column. Repeatable."),
    ] = None,
    labels: Annotated[
        str | None,
        typer.Option(metavar="C,D", help="The log's words for cooperating and for defecting."),
    ] = None,
    payoffs: Annotated[
        str | None,
        typer.Option(metavar="R,S,T,P", help="Reward, sucker's payoff, temptation, punishment."),
    ] = None,
    lower_is_better: Annotated[
        bool, typer.Option("--lower-is-better", help="The points are penalties.")
    ] = False,
    higher_is_better: Annotated[
        bool, typer.Option("--higher-is-better", help="The points are gains, whatever they seem.")
    ] = False,
) -> None:
    """Turn a table of moves into a folder that opens like a run.

    With one row a player and round, its columns are player, round, action and opponent_action,
    and any of game, opponent, seat, subject, condition and points.

    With one row a round, they are player1, player2, round, action1 and action2, and any of game,
    condition, points1 and points2.

    Example: pdflow import moves.csv --out runs/lab --column action=choice --payoffs 3,0,5,1
    """
    from pdflow.importer import cells, columns
    from pdflow.importer.importing import import_log
    from pdflow.presentation.text import counted

    if lower_is_better and higher_is_better:
        raise InputError("--lower-is-better and --higher-is-better contradict. Keep one.")
    told = lower_is_better if lower_is_better or higher_is_better else None
    with values.under("--column"):
        renames = columns.renames(column or ())
    with values.under("--labels"):
        words = cells.LABELS if labels is None else cells.labels(labels)
    with values.under("--payoffs"):
        matrix = None if payoffs is None else cells.payoffs(payoffs)
    done = import_log(file, out, renames, words, matrix, told)
    for warning in done.warnings:
        warn(warning)
    lines = [
        f"Imported {counted(done.source.rows, 'row')}: {counted(done.games, 'game')} of "
        f"{counted(done.players, 'player')}.",
        *[f"Columns not read: {', '.join(done.unread)}."] * bool(done.unread),
        *["It has no points. For figures of points, give --payoffs."] * (not done.has_points),
        f"Next: pdflow report {shlex.quote(str(out))}",
    ]
    print("\n".join(map(visible, lines)))
