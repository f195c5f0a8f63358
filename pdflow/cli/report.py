"""`pdflow report`, `export` and `plan`. Each imports its own part, so that all start at once."""

import math
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pdflow import values
from pdflow.api import figures_of, open_stored, report_of, rows_of, write_page
from pdflow.cli.shared import AsJson, Partial, RunPath, expanded
from pdflow.errors import InputError
from pdflow.runs.stored import RUN, StoredRun
from pdflow.terminal import console, print_facts, print_json, visible, warn

if TYPE_CHECKING:
    from pdflow.analyses.planning import Plan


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
    warn(stored.caution)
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
    warn(stored.caution)
    rows = rows_of(stored)
    if out:
        with replacing(out) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            write(rows, file)
    else:
        write(rows, sys.stdout)


def plan(
    path: RunPath,
    change: Annotated[
        float,
        typer.Option(
            metavar="X", help="The least change worth finding. 0.1 is ten points of P(C)."
        ),
    ],
    power: Annotated[float, typer.Option(metavar="P", help="The chance of finding it.")] = 0.8,
    as_json: AsJson = False,
) -> None:
    """Say from a pilot run how many games a study needs, and what they cost.

    Example: pdflow plan runs/pilot --change 0.1
    """
    from pdflow.analyses import planning

    if not (change and math.isfinite(change)):
        raise InputError(f"--change: {change:g} will not do. Give a size, such as 0.1.")
    if not 0.5 <= power < 1:
        raise InputError(f"--power: {power:g} will not do. Give at least 0.5 and less than 1.")
    (pilot := StoredRun(path)).folder.require(RUN)
    found = planning.plan(pilot, change, power)
    if as_json:
        print_json(found.row)
        return
    compared = f"{found.factor} {found.level} vs {found.baseline}"
    family = "tested alone" if found.tests == 1 else f"corrected for {found.tests} tests"
    print_facts(
        {
            "test": f"{found.player}: {compared}, in {found.measure} as played, {family}",
            "to find": f"a change of {found.change:g}, with a power of {100 * found.power:g}%",
            "games": f"{found.games:,} a pair (the pilot has {found.pilot_games:,})",
            "levels": found.across
            and f"{found.levels} of {found.across} (the pilot has {found.pilot_levels})",
            "requests": f"about {found.requests:,} more",
            "tokens": None if found.tokens is None else f"about {found.tokens:,} more",
        }
    )
    print()
    print_facts({"next": _advice(found)})


def _advice(found: "Plan") -> str:
    again = "and run it again with the same cache. Only the new games are paid for."
    more_games = f"Set games = {found.games}"
    if found.levels == found.pilot_levels:
        if found.games == found.pilot_games:
            return "The pilot is already large enough."
        helps = f"More games help more than more levels of {found.across}. " if found.across else ""
        return f"{helps}{more_games}, {again}"
    alone = f"would take {found.games_alone:,} a pair" if found.games_alone else "are never enough"
    first = "Add" if found.games == found.pilot_games else f"{more_games}, add"
    added = (found.levels or 0) - (found.pilot_levels or 0)
    return (
        f"More levels of {found.across} help: more games alone {alone}. "
        f"{first} {added} level{'s' if added > 1 else ''}, {again}"
    )
