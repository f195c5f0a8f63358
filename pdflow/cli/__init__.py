"""The `pdflow` command: its subcommands, streams and exit status."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module, metadata
from pathlib import Path
from typing import Annotated

import typer

from pdflow.errors import InputError, PdflowError
from pdflow.terminal import guarded, visible

_COMMANDS = {
    "run": ("run", "run", "Play an experiment, or resume it."),
    "init": ("run", "init", "Print an experiment file to start from."),
    "plan": ("report", "plan", "Say from a pilot how many games a study needs."),
    "probe": ("run", "probe", "Get a model's exact policy in a short game."),
    "replay": ("replay", "replay", "Verify a run, with no model."),
    "audit": ("audit", "audit", "Show a run's decisions, one game, or one decision."),
    "whatif": ("replay", "whatif", "Force one move, and play on."),
    "report": ("report", "report", "Show a run's results, or write them for a paper."),
    "export": ("report", "export", "Write one row for each move."),
    "import": ("importing", "import_", "Open a log of games that were played elsewhere."),
    "cache": ("cache", "app", "Look after the cache of completions."),
}
"""Each command's module, its name there, and its line in `pdflow --help`."""


def application(first_word: str = "") -> typer.Typer:
    """Build the command line, importing only the commands that its first word may need."""
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        callback=_pdflow,
    )
    for name in [first_word] if first_word in _COMMANDS else _COMMANDS:
        module, attribute, summary = _COMMANDS[name]
        if first_word in ("--help", "--version"):  # Both end before any command starts.
            app.command(name, short_help=summary)(lambda: None)
            continue
        found = getattr(import_module(f"{__name__}.{module}"), attribute)
        if isinstance(found, typer.Typer):
            app.add_typer(found, name=name, short_help=summary)
        else:
            app.command(name, short_help=summary)(found)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        print(f"pdflow {metadata.version('pdflow')}")
        raise typer.Exit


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
    status, words = 0, sys.argv[1:] if arguments is None else arguments
    try:
        try:
            with redirect_stdout(guarded(sys.stdout)):
                application(*words[:1])(arguments, prog_name="pdflow")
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
