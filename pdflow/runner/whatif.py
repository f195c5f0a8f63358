"""The course that a stored game would have taken after another move."""

from collections.abc import Mapping
from contextlib import aclosing

import attrs

from pdflow import values
from pdflow.concurrency import Pace
from pdflow.errors import DivergenceError, InputError
from pdflow.experiment.loading import Setup
from pdflow.games.game import Action, Line
from pdflow.models.execution import Execution
from pdflow.players.context import Agent
from pdflow.runner.audit import find
from pdflow.runner.driver import Forced, Lineup, play, transcribe
from pdflow.runner.live import Warn, draining, quiet
from pdflow.runner.locating import RunModels
from pdflow.runner.replay import compared, recorded_readings, suspecting
from pdflow.runs.records import GameRecord
from pdflow.runs.rows import Place
from pdflow.runs.stored import StoredRun
from pdflow_cache.canonical import differences, to_json
from pdflow_cache.read_through import ReadThrough
from pdflow_cache.request import Complete, Completion, Request
from pdflow_cache.store import Store
from pdflow_replay.folder import GAMES


@attrs.frozen
class Course:
    actions: tuple[Line, ...]
    """The actions of each turn, round after round."""
    points: tuple[float, ...]


@attrs.frozen
class WhatIf:
    """A game as it was recorded, beside the same game with one move forced."""

    id: str
    play: Action
    players: tuple[str, ...]
    recorded: Course
    whatif: Course
    computed: int
    """The number of distinct requests that reached a model."""


async def explore(
    run: StoredRun,
    decision: str,
    word: str,
    own: Setup | None,
    execution: Execution,
    warn: Warn = quiet,
    agents: Mapping[str, Agent] = {},
) -> WhatIf:
    """Force the action that `word` names, and play on with the same draws.

    `own` is the user's experiment, which says where models are kept and holds any Axelrod player.
    `agents` are the user's own, by player.
    """
    place = find(run, decision)
    record = place.record
    with values.under("--play"):
        action = place.game.action_named(word, place.actions)
    code = dict(agents)
    for name in sorted(run.design.external.keys() & set(record.players) - code.keys()):
        player = run.design.player[name]
        if not (own and name in own.code and own.design.player[name] == player):
            remedy = "For an Axelrod strategy, give --experiment a file that has this player."
            if player.is_custom:
                remedy = f"If you trust that code, give --agent {name}=module:function."
            raise InputError(
                f"{name} plays by outside code ({player.label}), which a run cannot call up. "
                + remedy
            )
        code[name] = own.code[name]
    with Store(execution.cache) as store:
        async with (
            aclosing(await RunModels.locate(run, own, store, execution, warn)) as models,
            aclosing(ReadThrough(store, models.complete)) as cache,
            draining(models.drain),
        ):
            lineup = Lineup(run.design, run.manifest.models, cache.complete, code)
            other = await deviate(run, lineup, place, action)
    before, after = Course(record.actions, record.points), Course(other.actions, other.points)
    return WhatIf(place.id, action, record.players, before, after, cache.computed)


async def deviate(run: StoredRun, lineup: Lineup, place: Place, action: Action) -> GameRecord:
    """Play a stored game with one action forced. The lineup answers only what the run lacks."""
    record = place.record

    async def from_the_run_first(request: Request) -> Completion:
        return await (run.complete if request.key in run.entries else lineup.complete)(request)

    async def course(complete: Complete, forced: Forced | None) -> GameRecord:
        # A reply that the recorded game had in the same place keeps the reading that it had.
        reread = recorded_readings(record, [])
        match = attrs.evolve(lineup, complete=complete).match(record, reread=reread)
        rounds = play(match, forced) if forced else compared(play(match), record, place.game)
        return (await transcribe(match, rounds, Pace())).record

    # Unless the game repeats itself when left alone, a difference says nothing of the forced move.
    with suspecting(run.design.external.keys() & set(record.players)):
        unforced = await course(run.complete, None)
    for found in differences(to_json(record), to_json(unforced)):
        raise DivergenceError(GAMES, record.id, found.field, found.left, found.right)
    forced = {(place.round, place.turn): action}
    return await course(from_the_run_first, lambda round, turn: forced.get((round, turn)))
