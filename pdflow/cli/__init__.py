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
    "run": ("run", "run"),
    "init": ("run", "init"),
    "plan": ("plan", "plan"),
    "probe": ("probe", "probe"),
    "replay": ("replay", "replay"),
    "audit": ("audit", "audit"),
    "whatif": ("replay", "whatif"),
    "report": ("report", "report"),
    "export": ("report", "export"),
    "import": ("importing", "import_"),
    "cache": ("cache", "app"),
}
"""Each one's module and its name there."""


def application(command: str = "") -> typer.Typer:
    """With that command alone, if it is one, so that it waits for no other's imports."""
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        callback=_pdflow,
    )
    for name in [command] if command in _COMMANDS else _COMMANDS:
        module, attribute = _COMMANDS[name]
        found = getattr(import_module(f"{__name__}.{module}"), attribute)
        if isinstance(found, typer.Typer):
            app.add_typer(found, name=name)
        else:
            app.command(name)(found)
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
