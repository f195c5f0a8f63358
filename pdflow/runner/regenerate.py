"""Asking the live model again, past the cache, whether it really answers as recorded."""

import asyncio
import heapq
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import attrs

from pdflow.games.draws import Draws, mass, pick, shares
from pdflow.players.player import ENOUGH_MASS, Decoding
from pdflow.probe.records import calls
from pdflow.probe.stored import Probe
from pdflow.runner.audit import low_entry
from pdflow.runs.records import Decision, GameRecord, StepRecord
from pdflow.runs.stored import StoredRun
from pdflow_cache.request import Complete, Completion, Entry


@attrs.frozen
class Regeneration:
    sampled: int
    agreed: int
    largest_drift: float | None
    """In any answer's probability, or in `valid_mass`. None where nothing was scored."""
    disagreed: tuple[str, ...]


class Check(NamedTuple):
    entry: Entry
    decoding: Decoding
    draw: float | None
    """What picks among its scores. None where they were set aside."""


Asked = dict[str, list[Check]]
"""By decision id."""


async def regenerate(run: StoredRun | Probe, count: int, compute: Complete) -> Regeneration:
    """A decision agrees when its prompt, each reply and the drawn answer come out the same."""
    asked = _of_probe(run, count) if isinstance(run, Probe) else _of_run(run, count)
    requests = {entry.request.key: entry.request for each in asked.values() for entry, *_ in each}
    fresh = dict(zip(requests, await asyncio.gather(*map(compute, requests.values())), strict=True))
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


def _of_run(run: StoredRun, count: int) -> Asked:
    """Model decisions, drawn by the run's digest: an edit to the run draws other ones."""

    def rank(place: tuple[GameRecord, Decision]) -> float:
        game, decision = place
        draws = Draws(run.design.rules.seed, game.players, game.game)
        return draws.uniform(decision.round, decision.seat, f"{run.digest}/{game.condition}")

    places = ((game, decision) for game in run.games for decision in game.decisions)
    return {
        game.decision_id(d.round, d.seat): [
            check
            for _, each in d.asked
            for check in _checks(run, each, run.role(game, d.seat).decoding)
        ]
        for game, d in heapq.nsmallest(count, places, key=rank)
    }


def _checks(run: StoredRun, asked: Decision | StepRecord, decoding: Decoding) -> list[Check]:
    keys = [attempt.key for attempt in asked.attempts]
    checks = [Check(run.entries[key], decoding, asked.draw or 0.0) for key in keys]
    low = low_entry(run, asked)
    return [Check(low, decoding, None), *checks] if low else checks


def _of_probe(probe: Probe, count: int) -> Asked:
    """A probe draws nothing, so its digest gives the sample and a draw for each request."""
    draw = partial(Draws(0, (probe.digest, ""), 0).uniform, 0, 0)
    places = (
        (policy.seating.decision_id(history), policy.seating.role.decoding, belief)
        for policy in probe.policies
        for history, belief in policy.beliefs.items()
    )
    return {
        id: [
            Check(call.entry, decoding, draw(call.entry.request.key))
            for node, _ in belief
            for branch in node.branches
            for call in calls(branch)
        ]
        for id, decoding, belief in heapq.nsmallest(count, places, key=lambda p: draw(p[0]))
    }


def _agree(old: Completion, new: Completion, decoding: Decoding, draw: float | None) -> bool:
    """Under `auto`, scores must also fall on the same side of the mass that it asks for."""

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
