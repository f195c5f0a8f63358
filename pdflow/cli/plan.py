"""`pdflow plan`. Its imports wait until it runs, so that `--help` answers at once."""

import math
from typing import TYPE_CHECKING, Annotated

import typer

from pdflow.api import games_of, open_stored
from pdflow.cli.shared import AsJson, RunPath
from pdflow.errors import InputError
from pdflow.terminal import print_facts, print_json

if TYPE_CHECKING:
    from pdflow.analyses.planning import Plan


def plan(
    path: RunPath,
    change: Annotated[
        float,
        typer.Option(
            metavar="X", help="The least change worth finding. 0.1 is ten points of P(C)."
        ),
    ],
    power: Annotated[float, typer.Option(metavar="P", help="The chance of finding it.")] = 0.8,
    as_json: AsJson = False,
) -> None:
    """Say from a pilot run how many games a study needs, and what they cost.

    Example: pdflow plan runs/pilot --change 0.1
    """
    from pdflow.analyses import planning

    if not (change and math.isfinite(change)):
        raise InputError(f"--change: {change:g} will not do. Give a size, such as 0.1.")
    if not 0.5 <= power < 1:
        raise InputError(f"--power: {power:g} will not do. Give at least 0.5 and less than 1.")
    found = planning.plan(games_of(open_stored(path)), change, power)
    if as_json:
        print_json(found.row)
    else:
        _show(found)


def _show(found: "Plan") -> None:
    compared = f"{found.factor} {found.level} vs {found.baseline}"
    family = "tested alone" if found.tests == 1 else f"corrected for {found.tests} tests"
    print_facts(
        {
            "test": f"{found.player}: {compared}, in {found.measure} as played, {family}",
            "to find": f"a change of {found.change:g}, with a power of {100 * found.power:g}%",
            "games": f"{found.games:,} a pair (the pilot has {found.pilot_games:,})",
            "levels": found.across
            and f"{found.levels} of {found.across} (the pilot has {found.pilot_levels})",
            "requests": f"about {found.requests:,} more",
            "tokens": None if found.tokens is None else f"about {found.tokens:,} more",
        }
    )
    print()
    print_facts({"next": _advice(found)})


def _advice(found: "Plan") -> str:
    again = "and run it again with the same cache. Only the new games are paid for."
    more_games = f"Set games = {found.games}"
    if found.levels == found.pilot_levels:
        if found.games == found.pilot_games:
            return "The pilot is already large enough."
        helps = f"More games help more than more levels of {found.across}. " if found.across else ""
        return f"{helps}{more_games}, {again}"
    alone = f"would take {found.games_alone:,} a pair" if found.games_alone else "are never enough"
    first = "Add" if found.games == found.pilot_games else f"{more_games}, add"
    added = (found.levels or 0) - (found.pilot_levels or 0)
    return (
        f"More levels of {found.across} help: more games alone {alone}. "
        f"{first} {added} level{'s' if added > 1 else ''}, {again}"
    )
