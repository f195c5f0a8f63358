"""The `pdflow` command: its subcommands, and how it ends."""

import io
import os
import signal
import sys
from importlib import metadata
from typing import Annotated, NoReturn

import typer

from pdflow.cli import audit, cache, replay, report, run
from pdflow.errors import InputError, PdflowError
from pdflow.report.text import visible

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for _command in (
    run.run,
    run.init,
    replay.replay,
    audit.audit,
    replay.whatif,
    report.report,
    report.export,
):
    app.command()(_command)
app.add_typer(cache.app, name="cache")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"pdflow {metadata.version('pdflow')}")
        raise typer.Exit


@app.callback()
def _pdflow(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Replayable prisoner's dilemma tournaments between language models and classic strategies.

    Example: pdflow run quickstart
    """


def _interrupt(*_: object) -> NoReturn:
    raise KeyboardInterrupt


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    try:
        app(prog_name="pdflow")
    except (PdflowError, OSError) as error:
        print(f"error: {visible(error, lines=True)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except SystemExit as ending:
        if ending.code == 130:
            # A model's thread cannot be interrupted within a download or a forward pass, and
            # Python would wait for it. Everything that was finished is on disk.
            sys.stderr.flush()
            os._exit(130)
        raise
