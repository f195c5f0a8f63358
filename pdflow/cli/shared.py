"""What several commands share: their output and their options."""

import json
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from pdflow.report.text import Terminal, visible
from pdflow.values import user_path


def console(*, stderr: bool = False) -> Console:
    """Markup is off, since names and replies may hold some. A pipe gets lines unwrapped."""
    stream = sys.stderr if stderr else sys.stdout
    return Console(
        # Its styles are control codes of our own. Whoever prints on it makes names `visible`.
        file=stream.stream if isinstance(stream, Terminal) else None,
        stderr=stderr,
        markup=False,
        emoji=False,
        highlight=False,
        width=None if stream.isatty() else 200,
    )


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_facts(facts: Mapping[str, object]) -> None:
    for name, fact in facts.items():
        if fact is not None:
            print(f"{name:<10} {visible(fact)}")


def print_field(name: str, value: object) -> None:
    print(f"{name:<12} {visible(value)}")


def print_scores(title: str, answers: Iterable[Mapping[str, Any]]) -> None:
    print(f"\n{title}: scored answers\n  {'score':>9}  probability  at temperature")
    for answer in answers:
        mark = "  <- drawn" if answer.get("drawn") else ""
        print(
            f"  {answer['score']:>9.4f}  {answer['probability']:>11.4f}  "
            f"{answer['chance']:>14.4f}  {visible(answer['text'])}{mark}"
        )


def warn(warning: str | None) -> None:
    if warning:
        print(f"warning: {visible(warning)}", file=sys.stderr)


def expanded(path: Path | None) -> Path | None:
    return path and user_path(path)


RunPath = Annotated[
    Path, typer.Argument(metavar="RUN", help="A run folder.", callback=expanded, show_default=False)
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Partial = Annotated[
    bool, typer.Option("--partial", help="Open the finished games of an unfinished run.")
]
CacheFolder = Annotated[
    Path | None,
    typer.Option(
        "--cache",
        metavar="DIR",
        callback=expanded,
        help="The cache. Default: PDFLOW_CACHE, or your user cache folder.",
    ),
]
Device = Annotated[
    str, typer.Option(metavar="D", help="auto, cpu, mps, cuda, cuda:1, or several: cuda:0,cuda:1.")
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
ExperimentFile = Annotated[
    str | None,
    typer.Option(
        "--experiment",
        metavar="FILE",
        help="Your own experiment file, to say where the run's folder models and servers are.",
    ),
]


def quote(title: str, text: str) -> None:
    """Each line is marked as quoted, so a reply cannot pass for pdflow's own words."""
    print(f"\n{visible(title)}")
    for line in visible(text, lines=True).split("\n"):
        print(f"  | {line}")
