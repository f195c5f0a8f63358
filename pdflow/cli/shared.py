"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from pdflow.values import user_path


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
ExperimentFile = Annotated[
    str | None,
    typer.Option(
        "--experiment",
        metavar="FILE",
        help="Your own experiment file, to say where the run's folder models and servers are.",
    ),
]
