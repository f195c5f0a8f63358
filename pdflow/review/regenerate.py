"""Asking the live model again, past the cache, whether it really answers as recorded."""

import asyncio
import heapq

import attrs

from pdflow.game.draws import Draws, mass, pick, shares
from pdflow.review.stored import StoredRun
from pdflow.tournament.records import Decision, GameRecord
from pdflow_cache.request import Complete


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
    drifts, disagreed = [], []
    for game, decision in places:
        temperature = run.role(game, decision.seat).decoding.temperature
        same = True
        for each, attempt in ((s, a) for _, s in decision.asked for a in s.attempts):
            old, new = run.entries[attempt.key].completion, fresh[attempt.key]
            same &= (old.rendered_prompt, old.text) == (new.rendered_prompt, new.text)
            if old.scores and new.scores:
                before, after = ([*shares(s), mass(s)] for s in (old.scores, new.scores))
                drifts += [abs(a - b) for a, b in zip(before, after, strict=True)]
                draw = each.draw or 0.0
                same &= (
                    len({pick(shares(s, temperature), draw) for s in (old.scores, new.scores)}) == 1
                )
        if not same:
            disagreed.append(game.decision_id(decision.round, decision.seat))
    agreed = len(places) - len(disagreed)
    return Regeneration(len(places), agreed, max(drifts, default=None), tuple(disagreed))
