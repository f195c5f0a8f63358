"""`report` and `export`. Their imports wait until they run, so that `--help` answers at once."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from pdflow import values
from pdflow.cli.shared import AsJson, Partial, RunPath, expanded
from pdflow.errors import InputError
from pdflow.folders import open_record
from pdflow.terminal import console, print_json, visible, warn


def report(
    path: RunPath,
    as_json: AsJson = False,
    html: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the self-contained page.", callback=expanded),
    ] = None,
    figures: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write the figures as PDF and PNG.", callback=expanded),
    ] = None,
    latex: Annotated[
        bool, typer.Option("--latex", help="Print booktabs tables and a methods paragraph.")
    ] = False,
    strategies: Annotated[
        str | None,
        typer.Option(
            metavar="A,B,C",
            help="The candidates for strategy shares. Default: defect, cooperate, gt-either, t4t, "
            "wsls and t2.",
        ),
    ] = None,
    partial: Partial = False,
) -> None:
    """Show a run's results, or write them for a paper.

    Example: pdflow report runs/first --html report.html
    """
    from pdflow.analyses.shares import candidates

    if as_json and latex:
        raise InputError("--json and --latex both print to standard output. Give one of them.")
    with values.under("--strategies"):
        names = None if strategies is None else candidates(strategies)
    record = open_record(path, partial=partial)
    warn(record.caution)
    found = record.results(names)
    written = []
    if html:
        record.write_page(found, html)
        written.append(html)
    if figures:
        written += record.write_figures(found, figures)
    if as_json:
        print_json(record.as_json(found))
    elif latex:
        print(record.as_latex(found), end="")
    elif not written:
        record.print_report(found, console())
    for file in written:
        print(f"Wrote {visible(file)}", file=sys.stderr)


def export(
    path: RunPath,
    format: Annotated[
        str | None,
        typer.Option(
            metavar="csv|jsonl", help="Default: jsonl if FILE ends in .jsonl, and else csv."
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Default: standard output.", callback=expanded),
    ] = None,
    partial: Partial = False,
) -> None:
    """Write one row for each player and round.

    Example: pdflow export runs/first --out rounds.csv
    """
    from pdflow.report.export import write_csv, write_jsonl
    from pdflow.report.output import replacing

    if format is None:
        format = "jsonl" if out and out.suffix.lower() == ".jsonl" else "csv"
    with values.under("--format"):
        write = write_csv if values.one_of("csv", "jsonl")(format) == "csv" else write_jsonl
    record = open_record(path, partial=partial)
    warn(record.caution)
    rows = record.rows()
    if out:
        with replacing(out) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            write(rows, file)
    else:
        write(rows, sys.stdout)
