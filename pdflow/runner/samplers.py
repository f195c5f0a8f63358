"""Choose between a served model's new answers and those drawn with its server's own samplers.

Version 1 of a served model's `sampler` left them on. Its answers are asked for again only where the
request would now differ, so that nobody pays a hosted service twice for the same request.
"""

from collections.abc import Mapping
from contextlib import aclosing, suppress
from itertools import product

import attrs

from pdflow.errors import InputError, PlayError
from pdflow.experiment.design import GameId
from pdflow.experiment.loading import Setup
from pdflow.models.execution import Execution
from pdflow.models.identity import Model
from pdflow.models.served.protocol import NEUTRAL
from pdflow.models.source import Source
from pdflow.runner.driver import Lineup, play
from pdflow.runner.output import Out, place
from pdflow_cache.errors import MissError
from pdflow_cache.request import Completion, ModelIdentity, Request
from pdflow_cache.store import Store
from pdflow_replay.writer import holds


async def keep_earlier_samplers(
    setup: Setup, models: Mapping[str, Model], store: Store, out: Out, execution: Execution
) -> dict[str, Model]:
    """Return the models, at version 1 wherever that version's answers are the ones to use."""
    earlier = {
        name: Model(attrs.evolve(m.identity, sampler=1), m.source) if m.source.base_url else m
        for name, m in models.items()
    }
    if earlier == models or ((is_held := holds(*place(setup, earlier, out)[:2])) and out):
        return earlier
    then, now = await _cached(setup, earlier, store), await _cached(setup, models, store)
    chosen = dict(models)
    for name, model in models.items():
        was_played = (is_held or earlier[name].identity in then) and model.identity not in now
        if was_played and (execution.cache_only or not await _has_own_samplers(model.source)):
            chosen[name] = earlier[name]
    return chosen


async def _cached(setup: Setup, models: Mapping[str, Model], store: Store) -> set[ModelIdentity]:
    """Return the models of whose first requests, under any condition, the cache holds one."""
    design, found = setup.design, set[ModelIdentity]()

    async def look_up(request: Request) -> Completion:
        if store.get(request):
            found.add(request.model)
        raise MissError("only the first request is wanted")

    lineup = Lineup(design, {name: m.identity for name, m in models.items()}, look_up, setup.code)
    for name, condition in product(models, design.conditions):
        for group in [group for group in design.groups if name in group][:1]:
            with suppress(MissError, PlayError):
                await anext(play(lineup.match(GameId(condition, group, 1))))
    return found


async def _has_own_samplers(source: Source) -> bool:
    """Ask the server what it is. A warm cache must still serve with no key, client or server."""
    if not source.base_url or "top_k" in source.omit:
        return False
    with suppress(InputError):
        from pdflow.models.served.model import Endpoint

        async with aclosing(Endpoint(source)) as endpoint:
            await endpoint.ask_who()
            return endpoint.server in NEUTRAL
    return False
