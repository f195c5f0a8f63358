"""`pdflow run` and `pdflow init`."""

import asyncio
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from pdflow import values
from pdflow.cli.interrupt import run_to_end
from pdflow.cli.preview import print_conditions, print_messages
from pdflow.cli.shared import (
    AsJson,
    BatchSize,
    CacheFolder,
    CacheOnly,
    Cluster,
    Device,
    Models,
    PoolSize,
)
from pdflow.experiment.files import PRESETS
from pdflow.experiment.loading import Setup, load
from pdflow.experiment.writing import experiment_file
from pdflow.folders import RunRecord
from pdflow.models.execution import Execution
from pdflow.models.usage import Usage, tokens
from pdflow.runner.estimate import Estimate, estimate
from pdflow.runner.progress import terminal_bar
from pdflow.runner.run import Outcome, run_experiment
from pdflow.runs.stored import StoredRun, stored_design
from pdflow.terminal import console, print_facts, print_json, visible, warn
from pdflow.values import user_path
from pdflow_cache.canonical import to_json
from pdflow_replay.folder import RunFolder


def run(
    experiment: Annotated[
        str, typer.Argument(help=f"An experiment file, or a preset: {', '.join(PRESETS)}.")
    ] = "quickstart",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run folder. Default: one under runs/.")
    ] = None,
    cache: CacheFolder = None,
    cache_only: CacheOnly = False,
    model: Models = None,
    device: Device = "auto",
    cluster: Cluster = None,
    batch_size: BatchSize = None,
    pool_mb: PoolSize = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the plan and its cost. Ask no model.")
    ] = False,
    no_report: Annotated[
        bool, typer.Option("--no-report", help="Write no page, and print no summary.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Play an experiment, or resume it, and print its results.

    Example: pdflow run my-experiment.toml --out runs/first
    """
    setup = load(experiment, tuple(model or ()))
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
    if dry_run:
        _show_plan(setup, asyncio.run(estimate(setup, execution.cache)), as_json)
        return
    with terminal_bar(setup.design) as show:
        work = run_experiment(setup, out, execution, show, warn)
        outcome = run_to_end(work, setup)
    stored = StoredRun(outcome.path)
    page = None if no_report else _report(RunRecord(stored), quiet=as_json)
    _show_facts(stored, outcome, page, as_json)


def _report(record: RunRecord, quiet: bool) -> Path | None:
    """Prints the summary, and writes the page if it can."""
    from pdflow.report.summary import print_summary

    numbers = record.results()
    if not (page := record.write_own_page(numbers)):
        remedy = "`pdflow report RUN --html FILE` writes it elsewhere"
        print(f"notice: the run is read-only, so no page was written. {remedy}.", file=sys.stderr)
    if not quiet:
        print_summary(numbers, console(), f"pdflow report {shlex.quote(str(record.path))}")
        print()
    return page


def _show_facts(stored: StoredRun, outcome: Outcome, page: Path | None, as_json: bool) -> None:
    facts = {
        "run": str(stored.path),
        "report": page and str(page),
        "digest": stored.digest,
        "decisions": stored.decisions,
        "computed": outcome.computed,
        "tokens": tokens(outcome.usage),
    }
    if as_json:
        print_json(facts | {"usage": to_json(outcome.usage)})
        return
    print_facts(facts)
    for name, used in outcome.usage.items():
        print(f"{'':<10} {visible(name)}: {_split(used)}, in {used.requests:,} requests")


def _split(count: Usage | Estimate) -> str:
    return f"{count.prompt_tokens:,} of prompts and {count.reply_tokens:,} of replies"


def _show_plan(setup: Setup, costs: dict[str, Estimate], as_json: bool) -> None:
    design = setup.design
    models = [
        {
            "player": name,
            "model": str(source.folder or source.model),
            "mode": " or ".join(
                sorted({c.roles[name].decoding.mode for c in design.conditions.values()})
            ),
            "base_url": source.address,
            "api_key_env": source.api_key_env,
        }
        for name, source in setup.sources.items()
    ]
    decisions = design.decision_count
    cost = {
        "cached": sum(each.cached for each in costs.values()),
        "requests_at_most": sum(each.requests_at_most for each in costs.values()),
        "tokens": sum(each.prompt_tokens + each.reply_tokens for each in costs.values()),
    }
    if as_json:
        counts = {"decisions": decisions, "model_decisions": design.model_decisions}
        plan = {"conditions": list(design.conditions), "games": design.game_count}
        print_json({**plan, **counts, "models": models, **cost, "usage": to_json(costs)})
        return
    rules = [condition.rules for condition in design.conditions.values()]
    most = "at most " * any(each.end_probability for each in rules)
    lengths = " or ".join(f"{n:,}" for n in sorted({each.rounds for each in rules}))
    print(f"prompts    {', '.join(design.prompt)}")
    print_conditions(design)
    print(f"players    {', '.join(design.player)}")
    print(f"games      {design.game_count:,} of {most}{lengths} rounds")
    print(f"decisions  {most}{decisions:,}, of which {design.model_decisions:,} by models")
    if most:
        share = sum(each.expected_rounds for each in rules) / sum(each.rounds for each in rules)
        print(f"           about {round(share * decisions):,} are expected, as games end by chance")
    for each in models:
        key = f"the key in {each['api_key_env']}" if each["api_key_env"] else "no key"
        served = f", at {each['base_url']} with {key}" if each["base_url"] else ""
        print(visible(f"model      {each['player']}: {each['model']}, {each['mode']} mode{served}"))
    if costs:
        print(f"requests   {cost['cached']:,} cached, at most {cost['requests_at_most']:,} to send")
        print(f"tokens     about {cost['tokens']:,}, with no retry and each reply at its limit")
    for name, count in costs.items() if cost["tokens"] else ():
        print(f"{'':<10} {visible(name)}: {_split(count)}")
    print_messages(design)


def init(
    preset: Annotated[
        str, typer.Argument(help=f"A run folder, or one of: {', '.join(PRESETS)}.")
    ] = "quickstart",
) -> None:
    """Print an experiment file to start from: a preset's, or a stored run's.

    Example: pdflow init > my-experiment.toml
    """
    # A preset's name means the preset, whatever folders there are. ./NAME means the folder.
    if values.spelling(preset) not in PRESETS and (path := user_path(preset)).is_dir():
        folder = RunFolder(path, kind=None, unfinished=True)
        print(experiment_file(stored_design(folder), folder.manifest.models), end="")
    else:
        print(PRESETS[values.one_of(*PRESETS)(preset)].read_text(encoding="utf-8"), end="")
