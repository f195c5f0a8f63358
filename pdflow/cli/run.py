"""`pdflow run`, `pdflow probe` and `pdflow init`."""

import asyncio
import os
import shlex
import sys
from collections.abc import Iterator
from itertools import product, takewhile
from operator import eq
from pathlib import Path
from typing import Annotated

import typer

from pdflow import values
from pdflow.api import report_of, write_page
from pdflow.cli.interrupt import run_to_end
from pdflow.cli.shared import AsJson, CacheFolder, Device
from pdflow.experiment.design import Condition, Design
from pdflow.experiment.loading import PRESETS, Setup, load
from pdflow.experiment.writing import experiment_file
from pdflow.models.execution import Execution, Usage, tokens
from pdflow.presentation.parts import Report
from pdflow.probe.plan import planned
from pdflow.probe.run import run_probe
from pdflow.prompts.rendering import Asked
from pdflow.runner.estimate import Estimate, estimate
from pdflow.runner.live import with_dtype
from pdflow.runner.progress import terminal_bar
from pdflow.runner.run import run_experiment
from pdflow.runs.stored import StoredRun, stored_design
from pdflow.terminal import console, print_facts, print_json, quote, visible, warn
from pdflow.values import user_path
from pdflow_cache.canonical import to_json
from pdflow_cache.request import Message
from pdflow_replay.folder import RunFolder

MAX_LISTED = 100
MAX_SHOWN = 12
_MADE_UP_ROUNDS = 2
Source = Annotated[
    str, typer.Argument(help=f"An experiment file, or a preset: {', '.join(PRESETS)}.")
]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The folder. Default: one under runs/.")
]
Dtype = Annotated[
    str | None,
    typer.Option(metavar="T", help="Run every local model in float32, bfloat16 or float16."),
]
CacheOnly = Annotated[
    bool, typer.Option("--cache-only", help="Fail where a model would be needed.")
]
Models = Annotated[
    list[str] | None,
    typer.Option(metavar="ID", help="Play this in place of the experiment's models. Repeatable."),
]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run the models on this Dask scheduler.")
]
BatchSize = Annotated[
    int | None, typer.Option(metavar="N", help="Requests per batch. Default: by device.")
]
PoolSize = Annotated[
    int | None,
    typer.Option(
        metavar="MB",
        help="Memory for each model's shared prefixes; 0 shares none. Default: by free memory.",
    ),
]


def run(
    experiment: Source = "quickstart",
    out: Out = None,
    cache: CacheFolder = None,
    cache_only: CacheOnly = False,
    model: Models = None,
    device: Device = "auto",
    dtype: Dtype = None,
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
    setup = with_dtype(load(experiment, tuple(model or ())), dtype)
    execution = Execution(
        cache=cache,
        cache_only=cache_only,
        device=device,
        cluster=cluster,
        batch_size=batch_size,
        pool_mb=pool_mb,
    )
    warn(*setup.warnings)
    if dry_run:
        _show_plan(setup, asyncio.run(estimate(setup.with_agents(), execution.cache)), as_json)
        return
    with terminal_bar(setup.design) as show:
        outcome = run_to_end(run_experiment(setup, out, execution, show, warn), setup)
    stored = StoredRun(outcome.path)
    page = None if no_report else _summarise(stored, quiet=as_json)
    facts = {
        "run": str(stored.path),
        "report": page,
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


def probe(
    experiment: Source,
    rounds: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="The length of the game. Default: the experiment's."),
    ] = None,
    out: Out = None,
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
    from pdflow.report.terminal import print_report

    setup, seatings = planned(with_dtype(load(experiment, tuple(model or ())), dtype), rounds)
    execution = Execution(
        cache=cache,
        cache_only=cache_only,
        device=device,
        cluster=cluster,
        batch_size=batch_size,
        pool_mb=pool_mb,
    )
    warn(*setup.warnings)
    asked = [seating for seating in seatings if seating.is_model]
    if dry_run:
        most = sum(seating.requests() for seating in asked)
        print_json({"requests_at_most": most}) if as_json else print(f"At most {most:,} requests.")
        return
    with terminal_bar(setup.design, sum(seating.decisions() for seating in asked)) as show:
        done, computed = run_to_end(run_probe(setup, seatings, out, execution, show, warn), setup)
    page = _write_own_page(done, report := report_of(done))
    facts = {"run": str(done.path), "report": page, "digest": done.digest, "computed": computed}
    if as_json:
        print_json({**facts, **report.json})
        return
    print_report(report, console())
    print()
    print_facts(facts)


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


def _summarise(stored: StoredRun, quiet: bool) -> str | None:
    """Print a run's summary, write its page, and return that page's path."""
    from pdflow.report.terminal import print_summary

    page = _write_own_page(stored, report := report_of(stored))
    if not quiet:
        print_summary(report, console(), f"pdflow report {shlex.quote(str(stored.path))} --all")
        print()
    return page


def _write_own_page(stored: StoredRun, report: Report) -> str | None:
    """Write the page into the folder itself, unless that is read-only. Return its path."""
    if not os.access(stored.path, os.W_OK):
        remedy = "`pdflow report RUN --html FILE` writes it elsewhere"
        print(f"notice: the run is read-only, so no page was written. {remedy}.", file=sys.stderr)
        return None
    page = stored.path / "report.html"
    # The folder may have come from someone else, with a link in this place.
    page.unlink(missing_ok=True)
    write_page(stored, report, page)
    return str(page)


def _split(count: Usage | Estimate) -> str:
    return f"{count.prompt_tokens:,} of prompts and {count.reply_tokens:,} of replies"


def _show_plan(setup: Setup, costs: dict[str, Estimate], as_json: bool) -> None:
    from pdflow.analyses.planning import too_few_games

    design = setup.design
    warn(*too_few_games(design))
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
    cost: dict[str, int | None] = {
        "cached": sum(each.cached for each in costs.values()),
        "requests_at_most": sum(each.requests_at_most for each in costs.values()),
        "tokens": sum(each.prompt_tokens + each.reply_tokens for each in costs.values()),
    }
    if as_json:
        if any(player.is_custom for player in design.models.values()):
            cost |= dict.fromkeys(("requests_at_most", "tokens"))  # an agent's calls are not known
        counts = {"decisions": decisions, "model_decisions": design.model_decisions}
        plan = {"conditions": list(design.conditions), "games": design.game_count}
        print_json({**plan, **counts, "models": models, **cost, "usage": to_json(costs)})
        return
    rules = [condition.rules for condition in design.conditions.values()]
    most = "at most " if any(each.end_probability for each in rules) else ""
    lengths = " or ".join(f"{n:,}" for n in sorted({each.rounds for each in rules}))
    print(f"prompts    {', '.join(design.prompt)}")
    if design.factors:
        print(f"conditions {len(design.conditions):,}")
        for name in list(design.conditions)[:MAX_LISTED]:
            print(f"           {visible(name)}")
    if (unlisted := len(design.conditions) - MAX_LISTED) > 0:
        print(f"           and {unlisted:,} more, which --json lists")
    print(f"players    {', '.join(design.player)}")
    print(f"games      {design.game_count:,} of {most}{lengths} rounds")
    print(f"decisions  {most}{decisions:,}, of which {design.model_decisions:,} by models")
    if most:
        share = sum(each.expected_rounds for each in rules) / sum(each.rounds for each in rules)
        print(f"           about {round(share * decisions):,} are expected, as games end by chance")
    for each in models:
        key = f"the key in {each['api_key_env']}" if each["api_key_env"] else "no key"
        served = f", at {each['base_url']} with {key}" if each["base_url"] else ""
        how = "an agent" if design.player[str(each["player"])].is_custom else f"{each['mode']} mode"
        print(visible(f"model      {each['player']}: {each['model']}, {how}{served}"))
    if costs:
        print(f"requests   {cost['cached']:,} cached, at most {cost['requests_at_most']:,} to send")
        print(f"tokens     about {cost['tokens']:,}, with no retry and each reply at its limit")
    for name, count in costs.items():
        if design.player[name].is_custom:
            print(f"{'':<10} {visible(name)}: an agent, whose new calls come on top of all this")
        elif cost["tokens"]:
            print(f"{'':<10} {visible(name)}: {_split(count)}")
    _print_messages(design)


def _print_messages(design: Design) -> None:
    """Print each wording once: in the first round, and in one after a made-up past."""
    seen: list[object] = []
    for condition, players, seat in _readers(design):
        seated, rules = [design.player[name] for name in players], condition.rules
        reader, setting = seated[seat - 1], condition.setting(seated, seat)
        # The reader opens with its first action and the others with their last, and then they swap.
        past = rules.game.made_up(_MADE_UP_ROUNDS, lambda round, n: -((round + (n != seat)) % 2))  # noqa: B023
        played = sorted({0, min(rules.rounds - 1, len(past))})
        rounds = [reader.preview(condition.roles[reader.name], setting, past[:n]) for n in played]
        wording = [[(step, text) for _, step, text in asked] for asked in rounds]
        if wording in seen or not any(rounds):
            continue
        if len(seen) == MAX_SHOWN:
            print(f"\nOnly the first {MAX_SHOWN} wordings are shown.")
            return
        seen.append(wording)
        others = ", ".join(players[: seat - 1] + players[seat:])
        who = f"{condition.name}: {reader.name} in seat {seat}, against {others}"
        for n, asked in zip(played, rounds, strict=True):
            print(f"\n== {visible(who)}, round {n + 1}{' of a made-up game' if n else ''}")
            _print_round(asked)


def _readers(design: Design) -> Iterator[tuple[Condition, tuple[str, ...], int]]:
    """List each model's first game, under each prompt and then under each further level.

    If the seats' payoffs differ, its first game in each seat is listed.
    """
    first = {factor.name: factor.levels[0].name for factor in design.factors}
    apart = {
        name: len(condition.levels.items() - first.items())
        for name, condition in design.conditions.items()
    }
    games: dict[str, dict[int, tuple[str, ...]]] = {model: {} for model in design.models}
    for seat, group in product(design.rules.game.seats, design.groups):
        games.get(group[seat - 1], {}).setdefault(seat, group)
    for name in sorted((name for name in apart if apart[name] <= 1), key=apart.__getitem__):
        condition = design.conditions[name]
        for by_seat in games.values():
            for seat in list(by_seat)[: 1 if condition.rules.game.is_symmetric else None]:
                yield condition, by_seat[seat], seat


def _print_round(asked: Asked) -> None:
    earlier: tuple[Message, ...] = ()
    for _, step, text in asked:
        if len(asked) > 1:
            print(f"\n-- {f'{step.kind} {visible(step.name)}' if step else 'move'}")
        same = len(list(takewhile(bool, map(eq, earlier, text.messages[:-1]))))
        if same:
            print(f"\n(the first {f'{same} messages' if same > 1 else 'message'} as above)")
        for message in text.messages[same:]:
            quote(f"{message.role} message", message.content)
        if text.opening:
            quote("opening of the reply", text.opening)
        earlier = text.messages
