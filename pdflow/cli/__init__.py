"""The `pdflow` command: its subcommands, streams and exit status."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer

from pdflow.cli import audit, cache, importing, probe, replay, report, run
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
    probe.probe,
    replay.replay,
    audit.audit,
    replay.whatif,
    report.report,
    report.export,
):
    app.command()(_command)
app.command("import")(importing.import_)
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


def execute(arguments: Sequence[str] | None = None) -> int:
    """Carry out a command, and return its exit status."""
    status = 0
    try:
        try:
            app(arguments, prog_name="pdflow")
        except SystemExit as ending:
            status = int(ending.code or 0)
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        return 1
    except (PdflowError, OSError) as error:
        print(f"error: {visible(error, lines=True)}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return status


def main() -> None:
    # Modules and records hold few cycles, and searching them, now or at exit, slows a warm run.
    gc.set_threshold(50_000)
    # A stream that was closed is None, and its number would go to the next file that is opened.
    sys.stdout = sys.stdout or Path(os.devnull).open("w")  # noqa: SIM115
    sys.stderr = sys.stderr or Path(os.devnull).open("w")  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    status = execute()
    try:
        sys.stdout.flush()
    except OSError:
        # What could not be written would be tried again at exit, and complained of.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    gc.freeze()
    sys.exit(status)
