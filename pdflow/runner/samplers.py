"""Choosing between a served model's new answers and those drawn with its server's own samplers.

Version 1 of a served model's `sampler` left them on. Its answers are asked for again only where the
request would now differ, so that nobody pays a hosted service twice for the same request.
"""

from collections.abc import Mapping
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING

import attrs

from pdflow.errors import InputError
from pdflow.experiment.design import GameId
from pdflow.experiment.loading import Setup
from pdflow.models.execution import Execution
from pdflow.models.identity import Model
from pdflow.models.served.servers import NEUTRAL
from pdflow.models.source import Source
from pdflow.runner.live_placing import Out, place
from pdflow.runner.wording import _first
from pdflow_cache.store import Store
from pdflow_cache.threads import off_loop
from pdflow_replay.writer import holds

if TYPE_CHECKING:
    from pdflow.models.served.endpoint import Endpoint


async def keep_earlier_samplers(
    setup: Setup, models: Mapping[str, Model], store: Store, out: Out, execution: Execution
) -> dict[str, Model]:
    """Return the models, at version 1 wherever that version's answers are the ones to use."""
    earlier = {
        name: Model(attrs.evolve(model.identity, sampler=1), model.source)
        for name, model in models.items()
        if model.source.base_url
    }
    if not earlier:
        return dict(models)
    setups = [setup, *([attrs.evolve(setup, design=setup.former)] if setup.former else [])]
    is_held = any(holds(*place(each, {**models, **earlier}, out)[:2]) for each in setups)
    if is_held and out:
        return {**models, **earlier}

    def was_played(name: str) -> bool:
        then = is_held or any(_is_cached(each, name, earlier[name], store) for each in setups)
        return then and not _is_cached(setup, name, models[name], store)

    played = await off_loop(lambda: {earlier[n].identity: n for n in earlier if was_played(n)})
    kept = {
        identity
        for identity, name in played.items()
        if execution.cache_only or not await _has_own_samplers(models[name].source)
    }
    return {**models, **{name: each for name, each in earlier.items() if each.identity in kept}}


def _is_cached(setup: Setup, name: str, model: Model, store: Store) -> bool:
    """Judge by the player's first request under each condition."""
    design = setup.design
    pairs = [pair for pair in design.pairs if name in pair][:1]
    games = (GameId(each, pair, 1) for each in design.conditions for pair in pairs)
    return any(
        store.get(request) for game in games for request in _first(design, game, name, model)
    )


async def _has_own_samplers(source: Source) -> bool:
    """Ask the server what it is. A warm cache must still serve with no key, client or server."""

    def connect() -> "Endpoint":
        from pdflow.models.served.endpoint import Endpoint

        return Endpoint(source)

    with suppress(InputError):
        async with aclosing(await off_loop(connect)) as endpoint:
            return "top_k" not in source.omit and await endpoint.ask_who() in NEUTRAL
    return False
