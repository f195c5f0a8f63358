"""`pdflow probe`."""

from pathlib import Path
from typing import Annotated

import typer

from pdflow.api import report_of, write_own_page
from pdflow.cli.interrupt import run_to_end
from pdflow.cli.shared import (
    AsJson,
    BatchSize,
    CacheFolder,
    CacheOnly,
    Cluster,
    Device,
    Dtype,
    Models,
    PoolSize,
)
from pdflow.experiment.files import PRESETS
from pdflow.experiment.loading import load
from pdflow.models.execution import Execution
from pdflow.probe.plan import planned
from pdflow.probe.run import run_probe
from pdflow.probe.stored import Probe
from pdflow.runner.live import with_dtype
from pdflow.runner.progress import terminal_bar
from pdflow.terminal import console, print_facts, print_json, warn


def probe(
    experiment: Annotated[
        str, typer.Argument(help=f"An experiment file, or a preset: {', '.join(PRESETS)}.")
    ],
    rounds: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="The length of the game. Default: the experiment's."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder. Default: one under runs/.")
    ] = None,
    cache: CacheFolder = None,
    cache_only: CacheOnly = False,
    model: Models = None,
    device: Device = "auto",
    dtype: Dtype = None,
    cluster: Cluster = None,
    batch_size: BatchSize = None,
    pool_mb: PoolSize = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count the requests, and load nothing.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Ask the models at every history of a short game, and print exact figures.

    Example: pdflow probe quickstart --rounds 5 --out runs/policy
    """
    setup, seatings = planned(with_dtype(load(experiment, tuple(model or ())), dtype), rounds)
    execution = Execution(
        cache=cache,
        cache_only=cache_only,
        device=device,
        cluster=cluster,
        batch_size=batch_size,
        pool_mb=pool_mb,
    )
    for warning in setup.warnings:
        warn(warning)
    asked = [seating for seating in seatings if seating.is_model]
    if dry_run:
        most = sum(seating.requests() for seating in asked)
        print_json({"requests_at_most": most}) if as_json else print(f"At most {most:,} requests.")
        return
    with terminal_bar(setup.design, sum(seating.decisions() for seating in asked)) as show:
        work = run_probe(setup, seatings, out, execution, show, warn)
        done, computed = run_to_end(work, setup)
    _show_results(done, computed, as_json)


def _show_results(done: Probe, computed: int, as_json: bool) -> None:
    from pdflow.report.terminal import print_report

    report = report_of(done)
    page = write_own_page(done, report)
    facts = {
        "run": str(done.run.path),
        "report": page and str(page),
        "digest": done.run.digest,
        "computed": computed,
    }
    if as_json:
        print_json({**facts, **report.json})
        return
    print_report(report, console())
    print()
    print_facts(facts)
