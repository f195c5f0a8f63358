"""`report` and `export`. Their imports wait until they run, so that `--help` answers at once."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from pdflow import values
from pdflow.api import figures_of, folder_of, open_stored, report_of, rows_of, write_page
from pdflow.cli.shared import AsJson, Partial, RunPath, expanded
from pdflow.errors import InputError
from pdflow.terminal import console, print_json, visible, warn


def report(
    path: RunPath,
    everything: Annotated[
        bool, typer.Option("--all", help="Print every table, finding and warning.")
    ] = False,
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
    from pdflow.analyses.strategies import candidates
    from pdflow.report.latex import latex_report
    from pdflow.report.terminal import print_report, print_summary

    if as_json and latex:
        raise InputError("--json and --latex both print to standard output. Give one of them.")
    with values.under("--strategies"):
        names = None if strategies is None else candidates(strategies)
    stored = open_stored(path, partial=partial)
    warn(folder_of(stored).caution)
    found = report_of(stored, names)
    written = []
    if html:
        write_page(stored, found, html)
        written.append(html)
    if figures:
        from pdflow.report.figures import save_figures

        written += save_figures(figures_of(stored, found), figures)
    if as_json:
        print_json(found.json)
    elif latex:
        print(latex_report(found), end="")
    elif everything or (found.unfolded == found.sections and not written):
        print_report(found, console())
    elif not written:
        command = ["pdflow", "report", str(path), "--all", *(["--partial"] if partial else [])]
        print_summary(found, console(), shlex.join(command))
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
    from pdflow.report.export import replacing, write_csv, write_jsonl

    if format is None:
        format = "jsonl" if out and out.suffix.lower() == ".jsonl" else "csv"
    with values.under("--format"):
        write = write_csv if values.one_of("csv", "jsonl")(format) == "csv" else write_jsonl
    stored = open_stored(path, partial=partial)
    warn(folder_of(stored).caution)
    rows = rows_of(stored)
    if out:
        with replacing(out) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            write(rows, file)
    else:
        write(rows, sys.stdout)
