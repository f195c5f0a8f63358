"""`pdflow import`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from pdflow.cli.shared import expanded
from pdflow.errors import InputError
from pdflow.terminal import visible, warn


def import_(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="CSV, Excel, JSON, JSON Lines or Parquet."),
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
    sheet: Annotated[
        str | None, typer.Option(metavar="NAME", help="The sheet, if several hold a log.")
    ] = None,
    lower_is_better: Annotated[
        bool, typer.Option("--lower-is-better", help="The points are penalties.")
    ] = False,
    higher_is_better: Annotated[
        bool, typer.Option("--higher-is-better", help="The points are gains, whatever they seem.")
    ] = False,
) -> None:
    """Turn a log of moves into a folder that opens like a run.

    With one row a round, its columns are player1, player2, action1 and action2, and any of round,
    game, condition, points1 and points2.

    With one row a game, the moves are in actions1 and actions2, as CCDC or as a list.

    With one row a player and round, the columns are player and action, and any of
    opponent_action, round, game, opponent, seat, subject, condition and points.

    Example: pdflow import moves.csv --out runs/lab --column action=choice --payoffs 3,0,5,1
    """
    from pdflow.importer.importing import import_log

    if lower_is_better and higher_is_better:
        raise InputError("--lower-is-better and --higher-is-better contradict. Keep one.")
    command = ["pdflow", "import", *map(str, files), "--out", str(out)]
    for flag, text in ("--labels", labels), ("--payoffs", payoffs), ("--sheet", sheet):
        command += [flag, text] if text else []
    if told := lower_is_better or higher_is_better:
        command.append("--lower-is-better" if lower_is_better else "--higher-is-better")
    summary, warnings = import_log(
        files,
        out,
        columns=map(_rename, column or ()),
        labels=labels,
        payoffs=payoffs,
        lower_is_better=lower_is_better if told else None,
        sheet=sheet,
        command=command,
    )
    for warning in warnings:
        warn(warning)
    for line in *summary, f"Next: pdflow report {shlex.quote(str(out))}":
        print(visible(line))


def _rename(flag: str) -> tuple[str, str]:
    ours, equals, theirs = flag.partition("=")
    if not equals:
        raise InputError(f"{flag!r} will not do. Write OURS=THEIRS, such as action=choice.")
    return ours.strip(), theirs.strip()
