"""`pdflow cache`."""

import asyncio
from typing import Annotated

import typer

from pdflow.cli import upkeep
from pdflow.cli.shared import AsJson, CacheFolder, RunPath
from pdflow.errors import CacheError
from pdflow.models.execution import cache_folder
from pdflow.terminal import print_json, visible

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Look after the cache of completions.\n\nExample: pdflow cache stats",
)


@app.command()
def stats(cache: CacheFolder = None, as_json: AsJson = False) -> None:
    """Count the entries of each model.

    Example: pdflow cache stats
    """
    folder = cache_folder(cache)
    models = upkeep.stats(folder)
    if as_json:
        print_json({"cache": str(folder), "models": models})
        return
    print(f"{visible(folder)}\n{'scored':>9} {'replies':>9} {'MB':>8}  model")
    for row in models:
        name = visible(f"{row['model']} ({row['dtype'] or 'served'})")
        print(f"{row['scored']:>9,} {row['replies']:>9,} {row['bytes'] / 1e6:>8.1f}  {name}")


@app.command()
def verify(
    cache: CacheFolder = None,
    repair: Annotated[
        bool, typer.Option("--repair", help="Drop damaged entries, to be computed again.")
    ] = False,
) -> None:
    """Check every entry against its key and checksum.

    Example: pdflow cache verify --repair
    """
    sound, damaged = upkeep.verify(cache_folder(cache), repair=repair)
    for key in damaged:
        print(f"{'dropped' if repair else 'damaged'}: {visible(key)}")
    print(f"{sound:,} entries are sound.")
    if damaged and not repair:
        raise CacheError(f"Damaged entries: {len(damaged):,}. Drop them by adding --repair.")


@app.command("import")
def import_run(run: RunPath, cache: CacheFolder = None) -> None:
    """Verify a run, then add its completions. Nothing in the cache is overwritten.

    Example: pdflow cache import runs/from-a-colleague
    """
    result = asyncio.run(upkeep.import_run(run, cache_folder(cache)))
    for key in result["conflicts"]:
        print(f"conflict: {key} has another answer in the cache, which was kept")
    for pin in result["pinned"]:
        print(f"notice: in this cache, {visible(pin['model'])} now stands for {pin['revision']}.")
    for other in result["other_commits"]:
        print(
            f"notice: this cache pins another commit of {visible(other['model'])}. To use its "
            f'answers, give that player revision = "{other["revision"]}".'
        )
    print(
        f"{result['added']:,} added, {result['present']:,} already there, "
        f"{len(result['conflicts']):,} in conflict."
    )


@app.command()
def prune(
    model: Annotated[
        str,
        typer.Option(metavar="NAME", help="A model's name, or NAME@REVISION as stats shows it."),
    ],
    cache: CacheFolder = None,
) -> None:
    """Drop every entry of one model.

    Example: pdflow cache prune --model HuggingFaceTB/SmolLM2-135M-Instruct
    """
    print(f"{upkeep.prune(cache_folder(cache), model.strip()):,} entries dropped.")
