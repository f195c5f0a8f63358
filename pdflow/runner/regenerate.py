"""Ask the live model again, past the cache, to see whether it answers as recorded."""

import asyncio
import heapq
from collections.abc import Sequence
from contextlib import aclosing
from typing import NamedTuple

import attrs

from pdflow.errors import InputError
from pdflow.experiment.loading import Setup
from pdflow.games.draws import Draws, mass, pick, shares
from pdflow.models.execution import Execution
from pdflow.players.agent import Decision, StepRecord
from pdflow.players.decoding import ENOUGH_MASS, Decoding
from pdflow.runner.live import Warn, quiet
from pdflow.runner.locating import RunModels
from pdflow.runs.records import GameRecord
from pdflow.runs.stored import StoredRun
from pdflow_cache.request import Completion, Entry
from pdflow_cache.store import Store


@attrs.frozen
class Regeneration:
    """The agreement of a live model with a sample of recorded decisions."""

    sampled: int
    agreed: int
    largest_drift: float | None
    """The largest change in an answer's probability or in `valid_mass`. None if none was scored."""
    disagreed: tuple[str, ...]


class Check(NamedTuple):
    """A recorded request to send again, with what is needed to compare the two answers."""

    entry: Entry
    decoding: Decoding
    draw: float | None
    """The draw that picks among the scores. None where they were set aside."""


Sample = dict[str, list[Check]]
"""The requests to send again, by decision id."""


async def regenerate(
    run: StoredRun, asked: Sample, own: Setup | None, execution: Execution, warn: Warn = quiet
) -> Regeneration:
    """Ask again. A decision agrees when its prompt, replies and drawn answer come out the same."""
    if not run.design.models:
        raise InputError("--regenerate: no model played in this run. Leave the flag out.")
    requests = {entry.request.key: entry.request for each in asked.values() for entry, *_ in each}
    with Store(execution.cache) as store:
        async with aclosing(await RunModels.locate(run, own, store, execution, warn)) as models:
            answers = await asyncio.gather(*map(models.complete, requests.values()))
    fresh = dict(zip(requests, answers, strict=True))
    drifts: list[float] = []
    disagreed = {}
    for id, entries in asked.items():
        for entry, decoding, draw in entries:
            old, new = entry.completion, fresh[entry.request.key]
            drifts += _drifts(old, new)
            if not _agree(old, new, decoding, draw):
                disagreed[id] = True
    agreed = len(asked) - len(disagreed)
    return Regeneration(len(asked), agreed, max(drifts, default=None), tuple(disagreed))


def sample_decisions(run: StoredRun, count: int) -> Sample:
    """Sample model decisions by the run's digest: an edit to the run draws other ones."""

    def rank(place: tuple[GameRecord, Decision]) -> float:
        game, decision = place
        draws = Draws(run.design.rules.seed, game.players, game.game)
        return draws.uniform(decision.round, decision.seat, f"{run.digest}/{game.condition}")

    suffixes = {n: list(each.rules.game.suffixes.values()) for n, each in run.conditions.items()}
    places = (
        (game, decision)
        for game in run.games
        for decision in game.decisions
        if any(decision.keys())
    )
    return {
        game.decision_id(d.round, d.seat, suffixes[game.condition][d.stage]): [
            check
            for _, each in d.asked
            for check in _checks(run, each, run.role(game, d.seat).decoding)
        ]
        for game, d in heapq.nsmallest(count, places, key=rank)
    }


def _checks(run: StoredRun, asked: Decision | StepRecord, decoding: Decoding) -> list[Check]:
    keys = [attempt.key for attempt in asked.attempts]
    checks = [Check(run.entries[key], decoding, asked.draw or 0.0) for key in keys]
    if asked.low_scores:
        checks.insert(0, Check(run.entries[asked.low_scores], decoding, None))
    return checks


def _agree(old: Completion, new: Completion, decoding: Decoding, draw: float | None) -> bool:
    """Compare prompts, texts and drawn answers and, under `auto`, whether the model would write."""

    def outcome(scores: Sequence[float]) -> tuple[bool, int | None]:
        written = decoding.mode == "auto" and mass(scores) < ENOUGH_MASS
        return written, None if draw is None else pick(shares(scores, decoding.temperature), draw)

    drawn = {outcome(scores) for scores in (old.scores, new.scores) if scores}
    return (old.rendered_prompt, old.text) == (new.rendered_prompt, new.text) and len(drawn) < 2


def _drifts(old: Completion, new: Completion) -> list[float]:
    if not (old.scores and new.scores):
        return []
    before, after = ([*shares(s), mass(s)] for s in (old.scores, new.scores))
    return [abs(a - b) for a, b in zip(before, after, strict=True)]
