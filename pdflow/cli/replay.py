"""`pdflow replay` and `pdflow whatif`."""

import asyncio
from pathlib import Path
from typing import Annotated

import attrs
import typer

from pdflow import api, values
from pdflow.cli.interrupt import run_to_end
from pdflow.cli.shared import AsJson, CacheFolder, Device, RunPath
from pdflow.errors import DivergenceError, InputError, PlayError
from pdflow.experiment.loading import load
from pdflow.models.execution import Execution
from pdflow.players.custom import import_agent
from pdflow.probe import run as probe_run
from pdflow.probe.stored import Probe
from pdflow.runner import regenerate as regeneration
from pdflow.runner.replay import check_agents
from pdflow.runner.whatif import WhatIf, explore
from pdflow.runs.stored import IMPORTED, PROBE, RUN, StoredRun
from pdflow.terminal import print_json, visible, warn
from pdflow_cache.canonical import to_json

ExperimentFile = Annotated[
    str | None,
    typer.Option(
        "--experiment",
        metavar="FILE",
        help="Your own experiment file, to say where the run's folder models and servers are.",
    ),
]
Agents = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=module:function", help="The code of an agent. Repeatable."),
]
_VERIFIED = {
    RUN: "Replayed {games:,} games and {decisions:,} decisions exactly.",
    IMPORTED: "Checked {games:,} imported games and {decisions:,} moves against their digest.",
    PROBE: "Replayed the {decisions:,} decisions of a probe exactly.",
}


def replay(
    run: RunPath,
    regenerate: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Also ask the live models again for N decisions."),
    ] = None,
    experiment: ExperimentFile = None,
    cache: CacheFolder = None,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Verify a run by playing it again, with no model.

    Example: pdflow replay runs/first --regenerate 20
    """
    if experiment and not regenerate:
        raise InputError("--experiment: only --regenerate uses it. Add that, or leave it out.")
    execution = Execution(cache=cache, device=device)
    try:
        verified = api.replay(run)
    except DivergenceError as error:
        if as_json:
            print_json({"ok": False, "divergence": error.summary()})
        raise
    again = None
    if regenerate:
        own = load(experiment) if experiment else None
        if isinstance(stored := api.open_stored(run), Probe):
            asked = probe_run.sample_decisions(stored, regenerate)
        else:
            asked = regeneration.sample_decisions(stored, regenerate)
        again = asyncio.run(regeneration.regenerate(stored, asked, own, execution, warn))
    agrees = not (again and again.disagreed)
    if as_json:
        regenerated = again and attrs.asdict(again)
        print_json({"ok": agrees, **attrs.asdict(verified), "regenerated": regenerated})
    else:
        print(_VERIFIED[api.kind_of(run)].format_map(attrs.asdict(verified)))
        for notice in verified.notices:
            print(f"notice: {visible(notice)}")
        if again:
            print(
                f"Asked the live models again: {again.agreed} of {again.sampled} decisions agree."
            )
            if again.largest_drift is not None:
                print(f"The largest drift in probability is {again.largest_drift:.2g}.")
        print(verified.digest)
    if again and not agrees:
        raise PlayError(
            f"The models answer differently at {', '.join(again.disagreed[:10])}. Rounding on "
            "other hardware explains a few close calls, and a server need not repeat itself."
        )


def whatif(
    run: RunPath,
    decision: Annotated[str, typer.Argument(help="A decision id, as `audit` lists them.")],
    play: Annotated[str, typer.Option(metavar="ACTION", help="The action to force, such as D.")],
    agent: Agents = None,
    experiment: ExperimentFile = None,
    cache: CacheFolder = None,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Force one move, and play on with the same draws.

    Example: pdflow whatif runs/first tom/smol/t4t/1/3/1 --play D
    """
    own = load(experiment) if experiment else None
    execution = Execution(cache=cache, device=device)
    stored = StoredRun(run)
    # Only the functions that the user names are imported, and never those that the run does.
    named = dict(flag.partition("=")[::2] for flag in agent or ())
    with values.under("--agent"):
        check_agents(stored.design, named)
        code = {name: import_agent(reference, Path.cwd()) for name, reference in named.items()}
    found = run_to_end(explore(stored, decision, play, own, execution, warn, code), own)
    print_json(to_json(found)) if as_json else _show_courses(found)


def _show_courses(found: WhatIf) -> None:
    courses = found.recorded, found.whatif
    forced = int(found.id.split("/")[len(found.players) + 2])
    unit = "pair" if len(found.recorded.actions) == 2 else "round"
    print(f"{found.id} plays {found.play}. Each {unit} is {', '.join(found.players)}.")
    rounds = [[" ".join(map(str, each)) for each in zip(*c.actions, strict=True)] for c in courses]
    width = max(14, *(len(each) for course in rounds for each in course))
    print(f"\n{'round':>6}  {'recorded':<{width}}  what if")
    for round, (then, now) in enumerate(zip(*rounds, strict=True), 1):
        mark = "forced" if round == forced else "differs" if then != now else ""
        print(f"{round:>6}  {then:<{width}}  {now:<{width}}  {mark}".rstrip())
    points = [" ".join(f"{p:.10g}" for p in course.points) for course in courses]
    print(f"points  {points[0]:<{width}}  {points[1]}")
