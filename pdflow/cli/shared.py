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
