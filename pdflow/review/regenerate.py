"""Asking the live model again, past the cache, whether it really answers as recorded."""

import asyncio
import heapq

import attrs

from pdflow.formats.probes import calls
from pdflow.game.draws import Draws, mass, pick, shares
from pdflow.review.probe import Probe
from pdflow.review.stored import StoredRun
from pdflow.tournament.records import Decision, GameRecord
from pdflow_cache.request import Complete, Completion


@attrs.frozen
class Regeneration:
    sampled: int
    agreed: int
    largest_drift: float | None
    """In any answer's probability, or in `valid_mass`. None where nothing was scored."""
    disagreed: tuple[str, ...]


def sample(run: StoredRun, count: int) -> list[tuple[GameRecord, Decision]]:
    """Model decisions, drawn by the run's digest: an edit to the run draws other ones."""

    def rank(place: tuple[GameRecord, Decision]) -> float:
        game, decision = place
        draws = Draws(run.design.rules.seed, game.players, game.game)
        return draws.uniform(decision.round, decision.seat, f"{run.digest}/{game.condition}")

    places = ((game, decision) for game in run.games for decision in game.decisions)
    return heapq.nsmallest(count, places, key=rank)


async def regenerate(
    run: StoredRun, places: list[tuple[GameRecord, Decision]], compute: Complete
) -> Regeneration:
    """A decision agrees when its prompt, each reply and the drawn answer come out the same."""
    asked = [each for _, decision in places for _, each in decision.asked]
    keys = list(dict.fromkeys(attempt.key for each in asked for attempt in each.attempts))
    answers = await asyncio.gather(*(compute(run.entries[key].request) for key in keys))
    fresh = dict(zip(keys, answers, strict=True))
    drifts: list[float] = []
    disagreed = []
    for game, decision in places:
        temperature = run.role(game, decision.seat).decoding.temperature
        same = True
        for each, attempt in ((s, a) for _, s in decision.asked for a in s.attempts):
            old, new = run.entries[attempt.key].completion, fresh[attempt.key]
            same &= _agree(old, new, temperature, each.draw or 0.0)
            drifts += _drifts(old, new)
        if not same:
            disagreed.append(game.decision_id(decision.round, decision.seat))
    agreed = len(places) - len(disagreed)
    return Regeneration(len(places), agreed, max(drifts, default=None), tuple(disagreed))


async def regenerate_probe(probe: Probe, count: int, compute: Complete) -> Regeneration:
    """A probe draws nothing, so its digest gives the sample and a draw for each request."""
    draws = Draws(0, (probe.digest, ""), 0)
    places = {
        policy.seating.decision_id(history): (policy.seating.role.decoding.temperature, belief)
        for policy in probe.policies
        for history, belief in policy.beliefs.items()
    }
    asked = {
        id: [c.entry for node, _ in places[id][1] for each in node.branches for c in calls(each)]
        for id in heapq.nsmallest(count, places, key=lambda id: draws.uniform(0, 0, id))
    }
    requests = {entry.request.key: entry.request for each in asked.values() for entry in each}
    fresh = dict(zip(requests, await asyncio.gather(*map(compute, requests.values())), strict=True))
    drifts: list[float] = []
    disagreed = {}
    for id, entries in asked.items():
        for entry in entries:
            old, key = entry.completion, entry.request.key
            drifts += _drifts(old, fresh[key])
            if not _agree(old, fresh[key], places[id][0], draws.uniform(0, 0, key)):
                disagreed[id] = True
    return Regeneration(len(asked), len(asked) - len(disagreed), max(drifts), tuple(disagreed))


def _agree(old: Completion, new: Completion, temperature: float, draw: float) -> bool:
    drawn = {pick(shares(s, temperature), draw) for s in (old.scores, new.scores) if s}
    return (old.rendered_prompt, old.text) == (new.rendered_prompt, new.text) and len(drawn) < 2


def _drifts(old: Completion, new: Completion) -> list[float]:
    if not (old.scores and new.scores):
        return []
    before, after = ([*shares(s), mass(s)] for s in (old.scores, new.scores))
    return [abs(a - b) for a, b in zip(before, after, strict=True)]
