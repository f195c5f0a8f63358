"""`pdflow replay` and `pdflow whatif`."""

import asyncio
from itertools import zip_longest
from typing import Annotated, Any

import attrs
import typer

from pdflow import api
from pdflow.cli.interrupt import run_to_end
from pdflow.cli.shared import (
    AsJson,
    CacheFolder,
    Device,
    ExperimentFile,
    RunPath,
    parse_action,
    print_json,
    warn,
)
from pdflow.errors import DivergenceError, InputError, PlayError
from pdflow.experiment.loading import load
from pdflow.folders import kind_of, with_completions
from pdflow.models.execution import Execution
from pdflow.report.text import visible
from pdflow.runner import locating as revisit
from pdflow.runs.stored import StoredRun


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
        again = asyncio.run(
            revisit.regenerate(with_completions(run), regenerate, own, execution, warn)
        )
    agrees = not (again and again.disagreed)
    if as_json:
        regenerated = again and attrs.asdict(again)
        print_json({"ok": agrees, **attrs.asdict(verified), "regenerated": regenerated})
    else:
        print(kind_of(run).VERIFIED.format(games=verified.games, decisions=verified.decisions))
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
    play: Annotated[str, typer.Option(metavar="C|D", help="The action to force.")],
    experiment: ExperimentFile = None,
    cache: CacheFolder = None,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Force one move, and play on with the same draws.

    Example: pdflow whatif runs/first tom/smol/t4t/1/3/1 --play D
    """
    action = parse_action("--play", play)
    own = load(experiment) if experiment else None
    execution = Execution(cache=cache, device=device)
    work = revisit.explore(StoredRun(run), decision, action, own, execution, warn)
    courses = run_to_end(work, own)
    if as_json:
        print_json(courses)
    else:
        _show_courses(courses)


def _show_courses(courses: dict[str, Any]) -> None:
    recorded, other = courses["recorded"], courses["whatif"]
    forced = int(courses["id"].split("/")[-2])
    print(f"{courses['id']} plays {courses['play']}. Each pair is {', '.join(courses['players'])}.")
    print(f"\n{'round':>6}  {'recorded':<14}  what if")
    rounds = zip_longest(*(zip(*course["actions"], strict=True) for course in (recorded, other)))
    for round, (then, now) in enumerate(rounds, 1):
        mark = "forced" if round == forced else "differs" if then != now else ""
        print(f"{round:>6}  {' '.join(then):<14}  {' '.join(now):<14}  {mark}".rstrip())
    points = [" ".join(f"{p:.10g}" for p in course["points"]) for course in (recorded, other)]
    print(f"points  {points[0]:<14}  {points[1]}")
